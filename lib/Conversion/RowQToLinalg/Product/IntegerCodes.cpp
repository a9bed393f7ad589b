//===- IntegerCodes.cpp - A table as small unsigned integers --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "IntegerCodes.h"

using namespace mlir;
using namespace mlir::rowq;

IntegerCodes::IntegerCodes(const Product &product)
    : b(product.b), table(product.table),
      bits(table.getCodes().isUnsigned() ? table.getLayout().codes.getBits()
                                         : 8) {
  if (product.queries.getCodeBits() == 8 &&
      bits <= product.tiling.getByteBits())
    perWord = 4;
}

std::optional<IntegerCodes> IntegerCodes::get(const Product &product) {
  const Layout &layout = product.table.getLayout();
  if (!product.tiling.getIntegers() || product.metric != Metric::Dot ||
      product.queries.getCodeBits() == 0 || !product.table.isLinear() ||
      !layout.codes.isInteger() || layout.codes.getBits() > 8)
    return std::nullopt;
  IntegerCodes codes(product);
  for (const Field *param : layout.getParams()) {
    if (layout.getNumEntries(*param) == 1)
      continue;
    // With so few columns to a scale, applying it is most of the work.
    constexpr int64_t kLeastGroup = 16;
    int64_t group = layout.getGroup(*param);
    if (group < kLeastGroup || !llvm::isPowerOf2_64(group))
      return std::nullopt;
    codes.group = std::min(codes.group, group);
  }
  return codes;
}

int64_t IntegerCodes::getCentre() const {
  if (!table.getCodes().isUnsigned())
    return getExcess();
  return int64_t{1} << (table.getCodeBits() - 1);
}

int64_t IntegerCodes::getExcess() const {
  return table.getCodes().isUnsigned() ? table.getCodes().getExcess() : 128;
}

bool IntegerCodes::hasOffset() const {
  const Layout &layout = table.getLayout();
  return getExcess() != getCentre() || !layout.zero.empty() ||
         !layout.bias.empty();
}

Value IntegerCodes::convert(Value stored) const {
  return b.map(stored, [&](Value x) {
    if (!table.getCodes().isUnsigned())
      x = b.bitXor(x, 0x80);
    return b.convert(x, getType(), /*isUnsigned=*/true);
  });
}

Value IntegerCodes::dot(Value codes, Value query, Value sums) const {
  return kernel::DotOp::create(b, codes, query, sums, bits);
}

IntegerCodes::Params IntegerCodes::readParams(Value row, Piece span) const {
  TableReader::Params params = table.readParams(row, span);
  Value scale = params.scale ? params.scale : b.constant(b.getF32Type(), 1);
  if (!hasOffset())
    return {scale, Value()};
  return {
      scale, b.map({scale, params.zero, params.bias}, [&](ArrayRef<Value> v) {
        Value middle = b.constant(b.getF32Type(), getCentre() - getExcess());
        if (v[1])
          middle = b.sub(middle, v[1]);
        return v[2] ? b.fma(middle, v[0], v[2]) : b.mul(middle, v[0]);
      })};
}

Value IntegerCodes::addScaled(Value sum, Value exact, Params params,
                              Value queryScale, Value querySum) const {
  return b.map({sum, exact, params.scale, params.offset, queryScale, querySum},
               [&](ArrayRef<Value> v) {
                 Value products = b.toF32(v[1]);
                 Value result =
                     b.fma(v[2] ? b.mul(products, v[2]) : products, v[4], v[0]);
                 return v[3] ? b.fma(v[3], v[5], result) : result;
               });
}

std::function<Value(Value, Value)>
IntegerCodes::prepareRows(ValueRange rows) const {
  Values scales, offsets;
  for (Value row : rows) {
    Params params = readParams(row, b.getPiece(0, 1));
    scales.push_back(params.scale);
    offsets.push_back(params.offset);
  }
  Value scale = b.interleave(scales);
  Value offset = hasOffset() ? b.interleave(offsets) : Value();
  return [&b = b, scale, offset](Value sums, Value total) {
    return b.map({sums, scale, offset, total}, [&](ArrayRef<Value> v) {
      Value scaled = b.mul(v[0], v[1]);
      return v[2] ? b.fma(v[2], v[3], scaled) : scaled;
    });
  };
}
