//===- RowRecipes.cpp - How a row chooses its parameters and codes --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Recipes.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <limits>

using namespace mlir;
using namespace mlir::rowq;

static RowRecipe getByteRecipe(TileBuilder &b, Extremes row) {
  Value span = b.sub(row.greatest, row.least);
  Value factor = b.div(b.constant(b.getF32Type(), 255), b.add(span, 1e-8));
  return {{b.div(span, 255), row.least}, b.isFinite(span), row.least, factor};
}

static RowRecipe getHalfRecipe(TileBuilder &b, Extremes row, CodeType code) {
  Value bias = b.convert(row.least, b.getF16Type());
  Value offset = b.toF32(bias);
  Value step = b.div(b.sub(row.greatest, offset), getRange(code).max);
  Value rounded = b.toF32(b.convert(step, b.getF16Type()));
  Value one = b.constant(b.getF32Type(), 1);
  Value scale = b.select(b.eq(rounded, 0), one, rounded);
  // A bias that is not finite makes the scale so too.
  return {{b.convert(scale, b.getF16Type()), bias},
          b.isFinite(scale),
          offset,
          b.div(one, scale)};
}

static RowRecipe getFp8Recipe(TileBuilder &b, Value magnitude, Value upperBound,
                              CodeType code) {
  Value bounded = b.max(magnitude, 1e-12);
  if (upperBound)
    bounded = b.min(b.read(upperBound, {}), bounded);
  Value factor = b.div(b.constant(b.getF32Type(), getRange(code).max), bounded);
  Value isRepresentable = b.bitAnd(
      b.isFinite(magnitude), b.bitAnd(b.gt(bounded, 0), b.isFinite(factor)));
  Value scale = b.div(b.constant(b.getF32Type(), 1), factor);
  return {{scale}, isRepresentable, Value(), factor};
}

RowRecipe RowRecipe::get(TileBuilder &b, RowFormatAttr format, Extremes row,
                         Value upperBound) {
  CodeType code = format.getCode();
  if (isFp8(code))
    return getFp8Recipe(b, row.greatest, upperBound, code);
  return format.getParamType().isF16() ? getHalfRecipe(b, row, code)
                                       : getByteRecipe(b, row);
}

RowRecipe RowRecipe::getForRange(TileBuilder &b, RowFormatAttr format,
                                 Extremes found, Extremes given, Value hasData,
                                 Value upperBound) {
  Value isUsable = b.bitNot(b.gt(given.least, given.greatest));
  for (Value x : {found.least, found.greatest, given.least, given.greatest})
    isUsable = x ? b.bitAnd(isUsable, b.isFinite(x)) : isUsable;
  if (!found.least)
    given = {Value(),
             b.max(math::AbsFOp::create(b, given.least),
                   math::AbsFOp::create(b, given.greatest).getResult())};
  // A row without data stays zeros, whatever range it is given.
  if (hasData) {
    isUsable = b.bitOr(isUsable, b.bitNot(hasData));
    given = {given.least ? b.select(hasData, given.least, 0) : Value(),
             b.select(hasData, given.greatest, 0)};
  }
  RowRecipe recipe = get(b, format, given, upperBound);
  recipe.isRepresentable = b.bitAnd(recipe.isRepresentable, isUsable);
  return recipe;
}

Value RowRecipe::encode(TileBuilder &b, RowFormatAttr format, Value x,
                        bool saturates) const {
  CodeType code = format.getCode();
  Value y = b.toF32(x);
  if (offset)
    y = b.sub(y, offset);
  y = b.mul(y, factor);
  Value stored;
  if (isFp8(code)) {
    stored = Quantizer{code, getRange(code)}.round(b, y, Value());
  } else if (b.getTiling().getPacks()) {
    // A bias is at most 16 from the least value, and a scale at least 2^-24.
    Quantizer quantizer{code, getRange(code)};
    quantizer.maySeeNaN = false;
    quantizer.maySeeHuge = saturates;
    stored = quantizer.round(b, y, Value());
  } else {
    if (saturates || format.getParamType().isF16())
      y = b.clampNumber(y, 0, getRange(code).max);
    stored = b.convert(roundToLowBits(b, y), b.getI8Type());
  }
  return b.bitcast(b.select(isRepresentable, b.bits(stored), 0),
                   stored.getType());
}

// Only a row with a bias has an offset.
Values RowRecipe::flatten() const {
  Values values = {isRepresentable, factor};
  if (offset)
    values.push_back(offset);
  values.append(params);
  return values;
}

RowRecipe RowRecipe::unflatten(ValueRange values) {
  bool hasOffset = values.size() > 3;
  return {values.drop_front(hasOffset ? 3 : 2), values[0],
          hasOffset ? values[2] : Value(), values[1]};
}

Values rowq::markUnrepresentable(TileBuilder &b, Values params,
                                 Value isRepresentable) {
  params[0] = b.select(isRepresentable, params[0],
                       std::numeric_limits<double>::quiet_NaN());
  if (params.size() > 1)
    params[1] = b.select(isRepresentable, params[1], 0);
  return params;
}

Value rowq::convertParams(TileBuilder &b, Values &params, Type type) {
  Value isFinite = b.truth(true);
  for (Value &param : params) {
    param = b.convert(param, type);
    isFinite = b.bitAnd(isFinite, b.isFinite(b.toF32(param)));
  }
  params = markUnrepresentable(b, params, isFinite);
  return isFinite;
}

Value rowq::saturateCodes(TileBuilder &b, Value codes, CodeType code) {
  if (!isInteger(code) || getBitWidth(code) >= 8)
    return codes;
  CodeRange range = getRange(code);
  return b.map(codes, [&](Value stored) -> Value {
    if (!isUnsigned(code))
      return b.clamp(stored, range.min, range.max);
    return arith::MinUIOp::create(b, stored,
                                  b.constant(stored.getType(), range.max));
  });
}
