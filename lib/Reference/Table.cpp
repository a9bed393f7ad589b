//===- Table.cpp - The interpreter's decoder of tables --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Table.h"

#include <cmath>

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::reference;
using llvm::divideCeilSigned;

//===----------------------------------------------------------------------===//
// Numbers
//===----------------------------------------------------------------------===//

int64_t reference::toInteger(const Field &field, uint64_t bits) {
  if (!field.values.empty())
    return field.values[bits];
  if (field.number == Number::Signed)
    return llvm::SignExtend64(bits, field.getBits());
  int64_t excess =
      field.number == Number::Centered ? -llvm::minIntN(field.getBits()) : 0;
  return static_cast<int64_t>(bits) - excess;
}

uint64_t reference::fromInteger(const Field &field, int64_t value) {
  int64_t count = int64_t{1} << field.getBits();
  int64_t least = field.number == Number::Unsigned ? 0 : -count / 2;
  value = std::clamp(value, least, least + count - 1);
  return field.number == Number::Signed ? value & (count - 1) : value - least;
}

float reference::toFloat(const Field &field, uint64_t bits) {
  auto read = [](const llvm::fltSemantics &semantics, uint64_t stored) {
    APInt word(APFloat::getSizeInBits(semantics), stored);
    return static_cast<float>(APFloat(semantics, word).convertToDouble());
  };
  switch (field.number) {
  case Number::Unsigned:
    if (field.values.empty())
      return static_cast<float>(bits);
    [[fallthrough]];
  case Number::Signed:
  case Number::Centered:
    return static_cast<float>(toInteger(field, bits));
  case Number::E2M1:
    return read(APFloat::Float4E2M1FN(), bits);
  case Number::E4M3:
    return read(APFloat::Float8E4M3FN(), bits);
  case Number::E5M2:
    return read(APFloat::Float8E5M2(), bits);
  case Number::E8M0:
    return bits == 0xff ? NAN : std::ldexp(1.0F, static_cast<int>(bits) - 127);
  case Number::HalfE8M0:
    return std::ldexp(1.0F, static_cast<int>(bits) - 128);
  case Number::HalfUE4M3:
    if (bits % 0x80 == 0x7f)
      return bits == 0x7f ? 0 : 240;
    return read(APFloat::Float8E4M3FN(), bits % 0x80) / 2;
  case Number::HFP8: {
    int64_t width = 7 - field.exponentBits, unit = int64_t{1} << width;
    auto magnitude = static_cast<int64_t>(bits % 0x80);
    int64_t exponent = std::max<int64_t>(magnitude / unit, 1);
    float value =
        std::ldexp(static_cast<float>(magnitude - (exponent - 1) * unit),
                   static_cast<int>(exponent - field.exponentBias - width));
    return bits < 0x80 ? value : -value;
  }
  case Number::F16:
    return read(APFloat::IEEEhalf(), bits);
  case Number::BF16:
    return read(APFloat::BFloat(), bits);
  case Number::F32:
    return llvm::bit_cast<float>(static_cast<uint32_t>(bits));
  case Number::F64:
    return static_cast<float>(llvm::bit_cast<double>(bits));
  }
  llvm_unreachable("unknown kind of number");
}

//===----------------------------------------------------------------------===//
// Geometry
//===----------------------------------------------------------------------===//

Geometry::Geometry(RowFormatAttr format)
    : layout(format.getLayout()),
      blockColumns(layout.block == kWholeDim ? layout.columns : layout.block) {
  SmallVector<const Field *> fields = layout.getParams();
  fields.push_back(&layout.codes);
  int64_t end = 0;
  for (const Field *field : fields) {
    if (field->place != Place::Row)
      continue;
    for (const Plane &plane : field->planes)
      for (int64_t column = 0; column < blockColumns;
           column += getColumnsPerEntry(*field))
        end = std::max(end, getBit(*field, plane, column) + plane.bits);
  }
  blockBytes = divideCeilSigned(end, 8);
}

int64_t Geometry::getColumnsPerEntry(const Field &field) const {
  if (field.group != kWholeDim)
    return field.group;
  return field.place == Place::Row ? blockColumns : layout.columns;
}

int64_t Geometry::getRowBytes(const Field &field) const {
  if (field.place == Place::Row)
    return static_cast<int64_t>(llvm::alignTo(
        layout.columns / blockColumns * blockBytes, layout.align));
  int64_t entries = divideCeilSigned(layout.columns, getColumnsPerEntry(field));
  return divideCeilSigned(entries * field.getBits(), 8);
}

int64_t Geometry::getBit(const Field &field, const Plane &plane,
                         int64_t column) const {
  int64_t bit = plane.start;
  if (field.place == Place::Row) {
    bit += column / blockColumns * blockBytes * 8;
    column %= blockColumns;
  }
  int64_t entry = column / getColumnsPerEntry(field);
  if (plane.digits.empty())
    return bit + entry * plane.bits;
  for (Digit digit : plane.digits) {
    if (digit.size == kWholeDim)
      return bit + entry * digit.stride;
    bit += entry % digit.size * digit.stride;
    entry /= digit.size;
  }
  return bit;
}

//===----------------------------------------------------------------------===//
// Table
//===----------------------------------------------------------------------===//

static int64_t getElementBytes(const Array &array) {
  return getWidthInBits(array.getElementType()) / 8;
}

/// The view lives as long as the frame that holds `array`.
static Array asBytes(const Array &array) {
  return {IntegerType::get(array.getElementType().getContext(), 8),
          array.getNumElements() * getElementBytes(array), array.getData()};
}

Table::Table(const TableRef &table, const Frame &frame)
    : Geometry(table.format), valueType(table.roundTo) {
  Array bytes = asBytes(frame.get(table.data));
  getStorage(Place::Row) = {bytes};
  numRows = bytes.getNumElements() / getRowBytes(layout.codes);
  for (auto [field, tensor] : llvm::zip(layout.getSeparate(), table.separate))
    getStorage(field->place) = {asBytes(frame.get(tensor))};
  if (layout.rounding)
    formulaType =
        Field{*layout.rounding}.getStorageType(table.format.getContext());
}

Table Table::find(const TableRef &table, const Array &extents, int64_t index,
                  uint64_t align, Frame &frame) {
  Table found(table, frame);
  Array buffer = found.getStorage(Place::Row).bytes;
  int64_t size = buffer.getNumElements();
  int64_t rows = extents.getSigned(extents.getPosition({index, 1}));
  auto place = [&](const Field &field, int64_t column) {
    int64_t start = extents.getSigned(extents.getPosition({index, column}));
    int64_t own =
        field.height == kWholeDim ? 1 : divideCeilSigned(rows, field.height);
    if (start < 0 || start > size || start % align != 0 || rows < 0 ||
        own > (size - start) / found.getRowBytes(field))
      frame.report(Fault::TableExtent, {index, start, rows});
    found.getStorage(field.place) = {buffer, start};
  };
  place(found.layout.codes, 0);
  int64_t column = 2;
  for (const Field *field : found.layout.getSeparate())
    place(*field, column++);
  found.numRows = rows;
  return found;
}

void Table::checkSizes(const TableRef &table, Frame &frame) {
  if (table.separate.empty())
    return;
  Geometry geometry(table.format);
  for (auto [field, tensor] :
       llvm::zip_equal(geometry.layout.getSeparate(), table.separate)) {
    // A tensor with one entry for each row may lack the last dimension.
    Shape shape = frame.getShape(table.data);
    shape.back() =
        geometry.getRowBytes(*field) / getElementBytes(frame.get(tensor));
    int64_t &rows = shape.front();
    if (field->height != kWholeDim && rows % field->height != 0)
      frame.report(Fault::SizeMultiple, {rows, field->height, 0});
    rows = field->height == kWholeDim ? 1 : rows / field->height;
    frame.expectShape(tensor, shape);
  }
}

std::pair<const Array &, int64_t> Table::getRow(const Field &field,
                                                int64_t row) const {
  const Storage &storage = storages[static_cast<size_t>(field.place)];
  int64_t own = field.height == kWholeDim ? 0 : row / field.height;
  return {storage.bytes, storage.start + own * getRowBytes(field)};
}

uint64_t Table::getBits(const Field &field, int64_t row, int64_t column) const {
  auto [bytes, start] = getRow(field, row);
  uint64_t bits = 0;
  int64_t done = 0;
  for (const Plane &plane : field.planes) {
    int64_t at = getBit(field, plane, column);
    for (int64_t end = at + plane.bits; at < end;) {
      int64_t count = std::min(end - at, 8 - at % 8);
      uint64_t part = bytes.getBits(start + at / 8) >> (at % 8);
      bits |= (part & llvm::maxUIntN(count)) << done;
      at += count;
      done += count;
    }
  }
  return bits;
}

void Table::setBits(const Field &field, int64_t row, int64_t column,
                    uint64_t bits) {
  int64_t start = getRow(field, row).second;
  Array &bytes = getStorage(field.place).bytes;
  for (const Plane &plane : field.planes) {
    int64_t at = getBit(field, plane, column);
    for (int64_t end = at + plane.bits; at < end; ++at, bits >>= 1) {
      int64_t byte = start + at / 8;
      bytes.setBits(byte, bytes.getBits(byte) | ((bits & 1) << (at % 8)));
    }
  }
}

Values Table::multiply(ArrayRef<Field> factors, int64_t row) const {
  Values product(layout.columns, 1);
  for (const Field &factor : factors) {
    int64_t group = getColumnsPerEntry(factor);
    float entry = 0;
    for (int64_t column : llvm::seq(layout.columns)) {
      if (column % group == 0)
        entry = toFloat(factor, getBits(factor, row, column));
      product[column] *= entry;
    }
  }
  return product;
}

Values Table::readCodesLessZero(int64_t row) const {
  const Field &codes = layout.codes;
  Values values = multiply(codes, row);
  if (layout.zero.empty())
    return values;
  const Field &zero = layout.zero.front();
  // f32 cannot hold a 32-bit code, so an integer is taken from it first.
  bool isExact = codes.isInteger() && codes.getBits() == 32 && zero.isInteger();
  auto read = [&](const Field &field, int64_t column) -> uint64_t {
    return toInteger(field, getBits(field, row, column));
  };
  Values zeros = multiply(zero, row);
  for (int64_t column : llvm::seq(layout.columns))
    values[column] = isExact ? static_cast<float>(static_cast<int64_t>(
                                   read(codes, column) - read(zero, column)))
                             : values[column] - zeros[column];
  return values;
}

Values Table::decode(int64_t row) const {
  auto round = [](Type type, float x) {
    return type ? static_cast<float>(roundTo(type, x)) : x;
  };
  Values values = readCodesLessZero(row);
  Values scales = multiply(layout.scale, row);
  Values biases = multiply(layout.bias, row);
  for (auto [x, scale, product] : llvm::zip_equal(values, scales, biases)) {
    float bias = layout.isBiasNegated ? -product : product;
    if (formulaType)
      x = round(formulaType, round(formulaType, x * scale) + bias);
    else
      x = layout.bias.empty() ? x * scale : std::fma(x, scale, bias);
    x = round(valueType, x);
  }
  return values;
}
