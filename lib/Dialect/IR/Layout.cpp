//===- Layout.cpp - Where the fields of a row lie -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rowq/Dialect/IR/Layout.h"

#include "mlir/IR/Builders.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

using namespace mlir;
using namespace mlir::rowq;
using llvm::divideCeilSigned;

StringRef rowq::stringifyPlace(Place place) {
  static constexpr StringLiteral kNames[] = {"row", "scale", "tensor_scale",
                                             "zero_point", "bias"};
  return kNames[static_cast<size_t>(place)];
}

namespace {
struct NumberInfo {
  StringLiteral name;
  int64_t bits;
};
} // namespace

static constexpr NumberInfo kNumbers[] = {
    {"u", 0},    {"i", 0},     {"u", 0},         {"e2m1", 4},       {"e4m3", 8},
    {"e5m2", 8}, {"e8m0", 8},  {"half_e8m0", 8}, {"half_ue4m3", 8}, {"hfp8", 8},
    {"f16", 16}, {"bf16", 16}, {"f32", 32},      {"f64", 64}};

StringRef rowq::stringifyNumber(Number number) {
  return kNumbers[static_cast<size_t>(number)].name;
}

int64_t rowq::getBitWidth(Number number) {
  return kNumbers[static_cast<size_t>(number)].bits;
}

llvm::hash_code rowq::hash_value(const Layout &layout) {
  llvm::hash_code hash =
      llvm::hash_combine(layout.columns, layout.align, layout.block,
                         layout.codes.number, layout.codes.getBits());
  for (const Field *param : layout.getParams())
    hash = llvm::hash_combine(hash, param->number, param->place, param->group);
  return hash;
}

//===----------------------------------------------------------------------===//
// Field
//===----------------------------------------------------------------------===//

Field Field::get(Number number, int64_t bits, int64_t byte) {
  return {number, {Plane{bits, 8 * byte}}};
}

std::optional<Field> Field::get(Type type, bool isUnsigned) {
  if (type.isInteger())
    return get(isUnsigned ? Number::Unsigned : Number::Signed,
               type.getIntOrFloatBitWidth());
  for (Number number : {Number::E4M3, Number::E5M2, Number::F16, Number::BF16,
                        Number::F32, Number::F64})
    if (Field field = get(number, getBitWidth(number));
        field.getStorageType(type.getContext()) == type)
      return field;
  return std::nullopt;
}

int64_t Field::getBits() const {
  int64_t bits = 0;
  for (const Plane &plane : planes)
    bits += plane.bits;
  return bits;
}

Type Field::getStorageType(MLIRContext *context) const {
  Builder b(context);
  switch (number) {
  case Number::E4M3:
    return b.getType<Float8E4M3FNType>();
  case Number::E5M2:
    return b.getType<Float8E5M2Type>();
  case Number::F16:
    return b.getF16Type();
  case Number::BF16:
    return b.getBF16Type();
  case Number::F32:
    return b.getF32Type();
  case Number::F64:
    return b.getF64Type();
  default:
    return b.getIntegerType(std::max<int64_t>(getBits(), 8));
  }
}

//===----------------------------------------------------------------------===//
// Layout
//===----------------------------------------------------------------------===//

SmallVector<const Field *> Layout::getParams() const {
  return llvm::to_vector(
      llvm::make_pointer_range(llvm::concat<const Field>(zero, scale, bias)));
}

const Field *Layout::getSeparate(Place place) const {
  for (const Field *param : getParams())
    if (param->place == place)
      return param;
  return nullptr;
}

SmallVector<const Field *> Layout::getSeparate() const {
  SmallVector<const Field *> fields;
  for (Place place : kSeparatePlaces)
    if (const Field *field = getSeparate(place))
      fields.push_back(field);
  return fields;
}

int64_t Layout::getBlockColumns() const {
  return block == kWholeDim ? columns : block;
}

int64_t Layout::getGroup(const Field &field) const {
  if (field.group != kWholeDim)
    return std::min(field.group, columns);
  return field.place == Place::Row ? getBlockColumns() : columns;
}

int64_t Layout::getNumEntries(const Field &field) const {
  return divideCeilSigned(columns, getGroup(field));
}

int64_t Layout::getRun() const {
  int64_t run = block;
  auto limit = [&](int64_t size) {
    size &= -size;
    run = run == kWholeDim ? size : std::min(run, size);
  };
  for (const Field *param : getParams())
    if (getGroup(*param) > 1 && getGroup(*param) < columns)
      limit(getGroup(*param));
  for (const Plane &plane : codes.planes)
    if (plane.digits.size() > 1 && plane.digits[0].stride >= 8)
      limit(plane.digits[0].size);
  return run;
}

/// The strides of `plane` inside a block of `entries`. Each adds whole bytes,
/// or else so few bits that adding them never carries into the next byte.
static SmallVector<Stride> getStridesInBlock(const Plane &plane,
                                             int64_t entries) {
  SmallVector<Stride> strides;
  int64_t period = 1;
  auto append = [&](int64_t count, int64_t bits) {
    if (period < entries)
      strides.push_back({period, count, {bits / 8, bits % 8}});
    period *= count;
  };
  Digit sequential{kWholeDim, plane.bits};
  for (Digit digit :
       plane.digits.empty() ? ArrayRef(sequential) : ArrayRef(plane.digits)) {
    // So many steps make whole bytes again.
    int64_t cycle = 8 / std::gcd<int64_t>(8, digit.stride);
    if (cycle > 1 && (digit.size == kWholeDim || digit.size > cycle)) {
      append(cycle, digit.stride);
      digit = {digit.size == kWholeDim ? kWholeDim : digit.size / cycle,
               digit.stride * cycle};
    }
    append(digit.size, digit.stride);
  }
  return strides;
}

static BitOffset addStrides(const Plane &plane, ArrayRef<Stride> strides,
                            int64_t entry) {
  BitOffset offset{plane.start / 8, plane.start % 8};
  for (Stride stride : strides) {
    int64_t times = entry / stride.period;
    if (stride.count != kWholeDim)
      times %= stride.count;
    offset.byte += times * stride.step.byte;
    offset.bit += times * stride.step.bit;
  }
  return offset;
}

/// The byte after the last that `entries` of `field` touch.
static int64_t getEnd(const Field &field, int64_t entries) {
  int64_t end = 0;
  for (const Plane &plane : field.planes) {
    // No stride goes back a whole byte, so the last entry is in the last byte.
    BitOffset last =
        addStrides(plane, getStridesInBlock(plane, entries), entries - 1);
    end = std::max(end, last.byte + divideCeilSigned(last.bit + plane.bits, 8));
  }
  return end;
}

int64_t Layout::getBlockBytes() const {
  int64_t bytes = getEnd(codes, getBlockColumns());
  for (const Field *param : getParams())
    if (param->place == Place::Row)
      bytes =
          std::max(bytes, getEnd(*param, divideCeilSigned(getBlockColumns(),
                                                          getGroup(*param))));
  return bytes;
}

int64_t Layout::getUsedBytes() const {
  return columns / getBlockColumns() * getBlockBytes();
}

int64_t Layout::getRowBytes() const {
  return divideCeilSigned(getUsedBytes(), align) * align;
}

int64_t Layout::getRowBytes(const Field &field) const {
  return field.place == Place::Row ? getRowBytes()
                                   : getEnd(field, getNumEntries(field));
}

SmallVector<Stride> Layout::getStrides(const Field &field,
                                       const Plane &plane) const {
  if (field.place != Place::Row || getBlockColumns() == columns)
    return getStridesInBlock(plane, getNumEntries(field));
  int64_t entries = block / getGroup(field);
  SmallVector<Stride> strides = getStridesInBlock(plane, entries);
  if (!strides.empty())
    strides.back().count = entries / strides.back().period;
  strides.push_back({entries, kWholeDim, {getBlockBytes(), 0}});
  return strides;
}

BitOffset Layout::locate(const Field &field, const Plane &plane,
                         int64_t entry) const {
  return addStrides(plane, getStrides(field, plane), entry);
}
