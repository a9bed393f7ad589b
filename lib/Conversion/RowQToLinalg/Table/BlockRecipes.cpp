//===- BlockRecipes.cpp - How a block chooses its parameters and codes ----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../Formulas.h"
#include "Recipes.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::rowq;

static Value getMagnitude(TileBuilder &b, Value x) {
  return math::AbsFOp::create(b, x);
}

/// The first element of `tiles` whose magnitude is `largest`.
static Value findPeak(TileBuilder &b, ValueRange tiles, Value largest) {
  // The least of twice the position plus the sign bit gives that sign.
  Value first = b.constant(b.getI32Type(), INT32_MAX);
  int64_t column = 0;
  for (Value tile : tiles) {
    SmallVector<int64_t> doubled;
    while (llvm::range_size(doubled) < static_cast<size_t>(getWidth(tile)))
      doubled.push_back(2 * column++);
    Value keys = b.map(
        {tile, b.constants(b.getI32Type(), doubled)}, [&](ArrayRef<Value> v) {
          return b.select(b.eq(getMagnitude(b, v[0]), largest),
                          b.add(v[1], b.shr(b.bits(v[0]), 31)), INT32_MAX);
        });
    first =
        b.reduce(keys, first, [&](Value x, Value y) { return b.min(x, y); });
  }
  return b.bitcast(b.bitOr(b.bits(largest), b.shl(first, 31)), b.getF32Type());
}

/// floor(log2(`x`)), where the logarithm is first rounded to f32. That lifts a
/// number just under a power of two to that power.
static Value floorOfLog2(TileBuilder &b, Value x) {
  Value bits = b.bits(x);
  Value above = b.sub(b.shr(bits, 23), 126);
  Value fraction =
      b.bitcast(b.bitOr(b.bitAnd(bits, 0x7fffff), 0x3f000000), b.getF32Type());
  // Near 1, log2(fraction) is (fraction - 1) * log2(e).
  Value power = b.toF32(above);
  Value logarithm =
      b.add(power, b.mul(b.sub(fraction, 1), llvm::numbers::log2e));
  return b.select(b.eq(logarithm, power), above, b.sub(above, 1));
}

/// The lowest code whose value is nearest to `x`.
static Value findNearest(TileBuilder &b, Value x, ValueRange candidates) {
  Value best = b.constant(b.getI32Type(), 0), least;
  for (auto [code, value] : llvm::enumerate(candidates)) {
    Value error = getMagnitude(b, b.sub(value, x));
    if (least) {
      Value isBetter = b.lt(error, least);
      best = b.select(isBetter,
                      b.constant(best.getType(), static_cast<int64_t>(code)),
                      best);
      error = b.select(isBetter, error, least);
    }
    least = error;
  }
  return best;
}

static Value roundHalfAway(TileBuilder &b, Value x) {
  Value whole = b.convert(x, b.getI32Type());
  Value rest = b.sub(x, b.toF32(whole));
  return b.add(whole, b.convert(b.add(rest, rest), b.getI32Type()));
}

BlockEncoder::BlockEncoder(TileBuilder &b, RowFormatAttr format, Extremes block,
                           Value peak)
    : b(b), recipe(format.getBlockRecipe()),
      top((1 << format.getLayout().codes.getBits()) - 1), least(block.least) {
  Value largest = block.greatest;
  if (recipe == BlockRecipe::PowerOf2) {
    isRepresentable = b.isFinite(largest);
    params = {b.convert(b.max(b.add(floorOfLog2(b, largest), 125), 0),
                        b.getI8Type())};
    Value scale = widenFloat(b, format.getLayout().scale[0], params[0]);
    for (int8_t value : format.getLayout().codes.values)
      candidates.push_back(b.mul(scale, int64_t{value}));
    return;
  }

  int64_t half = (top + 1) / 2;
  Value scale = recipe == BlockRecipe::AbsMax ? b.div(largest, half - 1)
                : recipe == BlockRecipe::Peak
                    ? b.div(peak, -half)
                    : b.div(b.sub(largest, least), top);
  factor = b.div(b.constant(b.getF32Type(), 1), scale);
  factor = b.select(b.isFinite(factor), factor, 0);
  params = {scale};
  if (least)
    params.push_back(least);
  isRepresentable = convertParams(b, params, b.getF16Type());
}

Value BlockEncoder::encode(Value x) const {
  Value code;
  if (recipe == BlockRecipe::PowerOf2) {
    code = findNearest(b, x, candidates);
  } else if (recipe == BlockRecipe::AbsMax) {
    code = roundHalfAway(b, b.mul(x, factor));
  } else {
    // Without a bias, half of the codes lie below zero.
    Value shifted =
        least ? b.add(b.mul(b.sub(x, least), factor), 0.5)
              : b.add(b.mul(x, factor), static_cast<double>(top) / 2 + 1);
    code = b.min(b.convert(shifted, b.getI32Type()), top);
  }
  return b.select(isRepresentable, code, 0);
}

EncodedBlock rowq::encodeBlock(TileBuilder &b, RowFormatAttr format,
                               ValueRange tiles) {
  BlockRecipe recipe = format.getBlockRecipe();
  int64_t width = getWidth(tiles.front());
  Cut whole{width, format.getLayout().block, 1, /*overlap=*/false, /*lanes=*/1};
  Extremes extremes = findExtremes(
      b, b.index(1), b.index(whole.step), whole, recipe != BlockRecipe::MinMax,
      [&](Value, Piece piece) { return tiles[piece.offset / width]; });
  BlockEncoder encoder(b, format, extremes,
                       recipe == BlockRecipe::Peak
                           ? findPeak(b, tiles, extremes.greatest)
                           : Value());
  Values codes = llvm::map_to_vector(tiles, [&](Value tile) {
    return b.map(tile, [&](Value x) { return encoder.encode(x); });
  });
  return {{encoder.params, codes}, encoder.isRepresentable};
}
