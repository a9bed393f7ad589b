//===- ElementReader.cpp - One element of any table -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ElementReader.h"

#include "../Formulas.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::portable;

static bool readsAsUnsigned(const Field &field) {
  return field.number == Number::Unsigned && field.values.empty();
}

ElementReader::ElementReader(GenericBuilder &b, const TableRef &table)
    : b(b), layout(table.format.getLayout()), roundTo(table.roundTo) {
  storages.front() = {table.data};
  for (auto [field, tensor] :
       llvm::zip_equal(layout.getSeparate(), table.separate))
    storages[static_cast<size_t>(field->place)] = {tensor};
}

ElementReader::ElementReader(GenericBuilder &b, RowFormatAttr format,
                             Value buffer, ValueRange bases)
    : b(b), layout(format.getLayout()) {
  storages.front() = {buffer, bases.front()};
  for (auto [field, base] :
       llvm::zip_equal(layout.getSeparate(), bases.drop_front()))
    storages[static_cast<size_t>(field->place)] = {buffer, base};
}

Value ElementReader::readElement(const Field &field, ValueRange row,
                                 Value element) const {
  Storage storage = getStorage(field);
  Values indices = join(row, element);
  if (!row.empty())
    indices[0] =
        field.height == kWholeDim ? b.index(0) : b.div(row[0], field.height);
  if (storage.base) {
    Value start =
        b.add(b.mul(indices[0], layout.getRowBytes(field)), storage.base);
    return b.read(storage.data, b.add(start, element));
  }
  // A tensor with one entry for a row, or for all rows, lacks those dimensions.
  indices.truncate(getShape(storage.data).size());
  return b.load(storage.data, indices);
}

/// The bits of `entry` in `plane`, as an integer of at least 8 bits.
Value ElementReader::readPlane(const Field &field, const Plane &plane,
                               ValueRange row, Value entry) const {
  Value byte = b.index(plane.start / 8), bit = b.index(plane.start % 8);
  for (Stride stride : layout.getStrides(field, plane)) {
    Value times = b.div(entry, stride.period);
    if (stride.count != kWholeDim &&
        stride.period * stride.count < layout.getNumEntries(field))
      times = b.rem(times, stride.count);
    byte = b.add(b.mul(times, stride.step.byte), byte);
    bit = b.add(b.mul(times, stride.step.bit), bit);
  }
  auto readWord = [&](ValueRange offsets) {
    Type type = b.getIntegerType(8 * offsets.size());
    Value word = b.constant(type, 0);
    for (auto [i, offset] : llvm::enumerate(offsets)) {
      Value part = b.convert(readElement(field, row, b.add(byte, offset)), type,
                             /*isUnsigned=*/true);
      word = b.bitOr(b.shl(part, static_cast<int64_t>(8 * i)), word);
    }
    return word;
  };
  if (plane.bits >= 8)
    return readWord(llvm::map_to_vector(llvm::seq(plane.bits / 8),
                                        [&](int64_t i) { return b.index(i); }));

  // Only codes that follow each other cross bytes. One that does not reads its
  // byte twice, since the next may lie outside the table.
  Values offsets = {b.index(0)};
  if (&field == &layout.codes && plane.digits.empty() &&
      !llvm::isPowerOf2_64(plane.bits)) {
    offsets = {b.div(bit, 8), b.div(b.add(bit, plane.bits - 1), 8)};
    bit = b.rem(bit, 8);
  }
  Value word = readWord(offsets);
  word = b.shr(word, b.convert(bit, word.getType()));
  return b.bitAnd(b.convert(word, b.getI8Type()), (1 << plane.bits) - 1);
}

Value ElementReader::readEntry(const Field &field, ValueRange row,
                               Value column) const {
  Value entry = layout.getNumEntries(field) == 1
                    ? b.index(0)
                    : b.div(column, layout.getGroup(field));
  if (!getElementTypeOrSelf(getStorage(field).data).isInteger(8))
    return readElement(field, row, entry);

  Value bits = readPlane(field, field.planes[0], row, entry);
  if (field.planes.size() > 1)
    bits = b.bitOr(bits, b.shl(readPlane(field, field.planes[1], row, entry),
                               field.planes[0].bits));
  if (!field.values.empty()) {
    auto type =
        RankedTensorType::get(llvm::range_size(field.values), b.getI8Type());
    Value list = arith::ConstantOp::create(
        b, DenseElementsAttr::get(type, ArrayRef(field.values)));
    return b.read(list, b.toIndex(bits, /*isUnsigned=*/true));
  }
  int64_t width = field.getBits();
  if (field.number == Number::Centered)
    return b.sub(bits, 1 << (width - 1));
  if (field.number == Number::Signed && width < 8)
    return b.shrSigned(b.shl(bits, 8 - width), 8 - width);
  return b.bitcast(bits, field.getStorageType(b.getContext()));
}

Value ElementReader::readNumber(const Field &field, ValueRange row,
                                Value column) const {
  Value stored = readEntry(field, row, column);
  if (field.isInteger())
    return b.toF32(stored, readsAsUnsigned(field));
  return widenFloat(
      b, field, field.number == Number::E2M1 ? widenE2M1(b, stored) : stored);
}

/// Null if there are no `factors`.
Value ElementReader::multiply(ArrayRef<Field> factors, ValueRange row,
                              Value column) const {
  Value product;
  for (const Field &factor : factors) {
    Value number = readNumber(factor, row, column);
    product = product ? b.mul(product, number) : number;
  }
  return product;
}

Value ElementReader::decode(ValueRange row, Value column) const {
  const Field &codes = layout.codes;
  Value x;
  if (codes.isInteger() && codes.getBits() == 32 && !layout.zero.empty() &&
      layout.zero[0].isInteger()) {
    // f32 cannot hold a 32-bit code, so an integer is taken from it first.
    auto widen = [&](const Field &field) {
      return b.convert(readEntry(field, row, column), b.getI64Type(),
                       readsAsUnsigned(field));
    };
    x = widen(codes);
    x = b.toF32(b.sub(x, widen(layout.zero[0])));
  } else {
    x = readNumber(codes, row, column);
    if (Value zero = multiply(layout.zero, row, column))
      x = b.sub(x, zero);
  }
  Value scale = multiply(layout.scale, row, column);
  Value bias = multiply(layout.bias, row, column);
  if (layout.isBiasNegated)
    bias = arith::NegFOp::create(b, bias);
  return applyParams(b, layout, x, scale, bias, roundTo);
}
