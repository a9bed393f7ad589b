//===- Recipes.cpp - How values become codes and parameters ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Recipes.h"

#include "Codes.h"

#include <cmath>

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::reference;

static SmallVector<uint64_t, 2> encodeParams(RowFormatAttr format, float scale,
                                             float bias) {
  SmallVector<uint64_t, 2> params = {encodeFloat(format.getParamType(), scale)};
  if (format.hasBias())
    params.push_back(encodeFloat(format.getParamType(), bias));
  return params;
}

SmallVector<uint64_t, 2> reference::getNaNParams(RowFormatAttr format) {
  return encodeParams(format, NAN, 0);
}

static float getTop(RowFormatAttr format) {
  return static_cast<float>(llvm::maxUIntN(format.getLayout().codes.getBits()));
}

static float getMagnitude(Extremes extremes) {
  return std::max(std::abs(extremes.min), std::abs(extremes.max));
}

//===----------------------------------------------------------------------===//
// Rows
//===----------------------------------------------------------------------===//

static std::optional<Encoded>
encodeIntegers(RowFormatAttr format, ArrayRef<float> values, Extremes row) {
  Type type = format.getParamType();
  float top = getTop(format);
  auto bias = static_cast<float>(roundTo(type, row.min));
  float span = row.max - bias;
  auto scale = static_cast<float>(roundTo(type, span / top));
  if (!std::isfinite(scale) || !std::isfinite(bias))
    return std::nullopt;

  float multiplier = top / (span + 1e-8F);
  if (type.isF16()) {
    scale = scale == 0 ? 1 : scale;
    multiplier = 1 / scale;
  }
  Encoded encoded{{}, encodeParams(format, scale, bias)};
  for (float x : values)
    encoded.codes.push_back(static_cast<uint64_t>(
        std::clamp(std::nearbyint((x - bias) * multiplier), 0.0F, top)));
  return encoded;
}

static std::optional<Encoded> encodeFp8(RowFormatAttr format,
                                        ArrayRef<float> values, Extremes row,
                                        float bound) {
  Code code(format.getContext(), format.getCode());
  float largest = std::max(getMagnitude(row), 1e-12F);
  float multiplier = static_cast<float>(code.max) / std::min(largest, bound);
  if (!(bound > 0) || !std::isfinite(multiplier))
    return std::nullopt;

  Encoded encoded{{}, encodeParams(format, 1 / multiplier, 0)};
  for (float x : values)
    encoded.codes.push_back(code.toFp8(x * multiplier));
  return encoded;
}

//===----------------------------------------------------------------------===//
// Blocks
//===----------------------------------------------------------------------===//

static Encoded encodeNearest(const Layout &layout, ArrayRef<float> values,
                             float amax) {
  float exponent = std::floor(static_cast<float>(std::log2(double{amax})));
  Encoded encoded{{}, {static_cast<uint64_t>(std::max(exponent + 125, 0.0F))}};
  float scale = toFloat(layout.scale.front(), encoded.params.front());
  ArrayRef<int8_t> levels = layout.codes.values;
  for (float x : values) {
    auto getError = [&](float level) { return std::abs(level * scale - x); };
    auto isNearer = [&](float a, float b) { return getError(a) < getError(b); };
    encoded.codes.push_back(llvm::min_element(levels, isNearer) -
                            levels.begin());
  }
  return encoded;
}

static std::optional<Encoded> encodeSteps(RowFormatAttr format,
                                          BlockRecipe recipe,
                                          ArrayRef<float> values,
                                          Extremes block) {
  float top = getTop(format), half = (top + 1) / 2, amax = getMagnitude(block);
  float peak =
      *llvm::find_if(values, [&](float x) { return std::abs(x) == amax; });
  float d = recipe == BlockRecipe::AbsMax ? amax / (half - 1)
            : recipe == BlockRecipe::Peak ? peak / -half
                                          : (block.max - block.min) / top;
  float r = std::isfinite(1 / d) ? 1 / d : 0;
  Encoded encoded{{}, encodeParams(format, d, block.min)};
  for (uint64_t param : encoded.params)
    if (!std::isfinite(decodeFloat(format.getParamType(), param)))
      return std::nullopt;

  for (float x : values) {
    float lifted = recipe == BlockRecipe::Peak ? x * r + (half + 0.5F)
                                               : (x - block.min) * r + 0.5F;
    encoded.codes.push_back(
        recipe == BlockRecipe::AbsMax
            ? fromInteger(format.getLayout().codes, std::lround(x * r))
            : static_cast<uint64_t>(std::min(lifted, top)));
  }
  return encoded;
}

/// Orders finite values with -0 before +0.
static bool isBelow(float a, float b) {
  return a < b || (a == b && std::signbit(a) && !std::signbit(b));
}

std::optional<Encoded> reference::encode(RowFormatAttr format,
                                         BlockRecipe recipe,
                                         ArrayRef<float> values,
                                         std::optional<Extremes> given,
                                         float bound) {
  if (!llvm::all_of(values, [](float x) { return std::isfinite(x); }))
    return std::nullopt;
  Extremes extremes =
      given.value_or(Extremes{*llvm::min_element(values, isBelow),
                              *llvm::max_element(values, isBelow)});
  if (!std::isfinite(extremes.min) || !std::isfinite(extremes.max) ||
      extremes.min > extremes.max)
    return std::nullopt;

  if (recipe == BlockRecipe::PowerOf2)
    return encodeNearest(format.getLayout(), values, getMagnitude(extremes));
  if (recipe != BlockRecipe::None)
    return encodeSteps(format, recipe, values, extremes);
  return format.getLayout().codes.isInteger()
             ? encodeIntegers(format, values, extremes)
             : encodeFp8(format, values, extremes, bound);
}
