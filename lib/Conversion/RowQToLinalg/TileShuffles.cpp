//===- TileShuffles.cpp - Moves the elements of tiles about ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "TileBuilder.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::rowq;

static bool isTile(Value value) { return isa<TensorType>(value.getType()); }

static RankedTensorType withWidth(Value tile, int64_t width) {
  return RankedTensorType::get({width}, getElementTypeOrSelf(tile));
}

Value TileBuilder::reinterpret(Value tile, Type element) {
  int64_t bytes = element.getIntOrFloatBitWidth() / 8;
  auto toElement = [&](Value x) { return bitcast(x, element); };
  if (getElementTypeOrSelf(tile) == element)
    return tile;
  if (bytes == getElementBytes(tile))
    return map(tile, toElement);
  if (bytes > 1 && getElementBytes(tile) > 1)
    tile = reinterpret(tile, getI8Type());

  if (!getElementTypeOrSelf(tile).isInteger())
    tile = map(tile, [&](Value x) { return bits(x); });
  if (!isTile(tile))
    tile = tensor::FromElementsOp::create(*this, tile);
  int64_t width = getWidth(tile) * getElementBytes(tile) / bytes;
  tile = kernel::ReinterpretOp::create(
      *this, RankedTensorType::get({width}, getIntegerType(8 * bytes)), tile);
  if (width == 1)
    tile = read(tile, index(0));
  return element.isInteger() ? tile : map(tile, toElement);
}

Value TileBuilder::interleave(ArrayRef<Value> tiles) {
  if (tiles.size() == 1)
    return tiles.front();
  if (!isTile(tiles.front()))
    return tensor::FromElementsOp::create(*this, ValueRange(tiles));
  Values halves[2];
  for (auto [i, tile] : llvm::enumerate(tiles))
    halves[i % 2].push_back(tile);
  Value even = interleave(halves[0]), odd = interleave(halves[1]);
  return kernel::InterleaveOp::create(
      *this, withWidth(even, 2 * getWidth(even)), even, odd);
}

Value TileBuilder::element(Value tile, Term at) {
  return isTile(tile) ? read(tile, index(at)) : tile;
}

Value TileBuilder::shuffle(Value low, Value high, ArrayRef<int64_t> positions) {
  int64_t split = getWidth(low), width = llvm::range_size(positions);
  if (llvm::equal(positions, llvm::seq(split)))
    return low;
  if (width == 1 || split == 1)
    return interleave(llvm::map_to_vector(positions, [&](int64_t at) {
      return at < split ? element(low, at) : element(high, at - split);
    }));
  return kernel::ShuffleOp::create(*this, withWidth(low, width), low,
                                   high ? high : low, positions);
}

static SmallVector<int64_t> getPositions(int64_t first, int64_t count) {
  return llvm::to_vector(llvm::seq(first, first + count));
}

Values TileBuilder::regroup(ArrayRef<Value> tiles, int64_t width) {
  int64_t own = getWidth(tiles.front());
  Values results;
  if (own >= width) {
    for (Value tile : tiles)
      for (int64_t first = 0; first < own; first += width)
        results.push_back(shuffle(tile, Value(), getPositions(first, width)));
    return results;
  }
  for (size_t i = 0; i < tiles.size(); i += 2)
    results.push_back(
        shuffle(tiles[i], tiles[i + 1], getPositions(0, 2 * own)));
  return regroup(results, width);
}

Values TileBuilder::fit(Value tile, int64_t width) {
  Value zeros = splat(constant(getElementTypeOrSelf(tile), 0), getWidth(tile));
  Values parts(std::max<int64_t>(1, width / getWidth(tile)), zeros);
  parts.front() = tile;
  return regroup(parts, width);
}

Value TileBuilder::stretch(Value tile, int64_t width) {
  return shuffle(tile, Value(),
                 llvm::map_to_vector(llvm::seq(width), [&](int64_t i) {
                   return i * getWidth(tile) / width;
                 }));
}

Value TileBuilder::sumEach(ArrayRef<Value> tiles) {
  // Each round adds neighbours, and packs the sums of two tiles into one. The
  // first two stay inside runs of 128 bits, where shuffles are cheapest.
  constexpr int64_t kRun = 4;
  int64_t width = getWidth(tiles.front()), run = std::min(width, kRun);
  Values current(tiles);
  for (int64_t summed = 1; summed < width; summed *= 2) {
    bool isInside = summed < run, isLone = current.size() == 1;
    int64_t own = getWidth(current.front());
    auto take = [&](size_t first, int64_t side) {
      SmallVector<int64_t> positions;
      for (int64_t i : llvm::seq(isLone && !isInside ? own / 2 : own)) {
        int64_t inRun = i % run, start = i - inRun;
        positions.push_back(isInside ? 2 * inRun / run * own + start +
                                           2 * inRun % run + side
                                     : 2 * start + side * run + inRun);
      }
      return shuffle(current[first], current[isLone ? first : first + 1],
                     positions);
    };
    Values next;
    for (size_t i = 0; i < current.size(); i += 2)
      next.push_back(addTiles(take(i, 0), take(i, 1)));
    current = next;
  }
  return regroup(current, llvm::range_size(tiles)).front();
}
