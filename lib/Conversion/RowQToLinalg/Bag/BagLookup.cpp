//===- BagLookup.cpp - Which rows are in which bag ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "BagParts.h"
#include "rowq/Support/Fault.h"

using namespace mlir;
using namespace mlir::rowq;

Value Lookup::getOffset(TileBuilder &b, Value bag) const {
  if (!offsets)
    return b.mul(bag, bagLength);
  Value position = b.add(firstBag, bag);
  if (hasLastOffset)
    return b.toIndex(b.read(offsets, position));
  Value last = b.sub(b.size(offsets, 0), 1);
  Value stored = b.toIndex(b.read(offsets, b.min(position, last)));
  return b.select(b.gt(position, last), b.size(indices, 0), stored);
}

Value Lookup::getSafeStart(TileBuilder &b, Value bag) const {
  return b.clamp(getOffset(b, bag), 0, b.size(indices, 0));
}

std::pair<Value, Value> Lookup::getRange(TileBuilder &b, Value bag) const {
  if (!offsets) {
    Value begin = getOffset(b, bag);
    return {begin, b.add(begin, bagLength)};
  }
  Value count = b.size(indices, 0);
  Value position = b.add(firstBag, bag);
  Value begin = b.toIndex(b.read(offsets, position));
  Value end = getOffset(b, b.add(bag, 1));
  Value isBad = b.bitOr(b.below(count, end), b.below(end, begin));
  b.reportLazily(isBad, Fault::Offset, [&]() -> Values {
    Value beginIsBad = b.below(count, begin);
    return {b.select(beginIsBad, position, b.add(position, 1)),
            b.select(beginIsBad, begin, end), count};
  });
  // Arithmetic on a bad offset could wrap, even in an empty range.
  return {b.select(isBad, b.index(0), begin), b.select(isBad, b.index(0), end)};
}

Value Lookup::isOneHot(TileBuilder &b, Value begin, Value end) const {
  Value first = getOffset(b, begin), last = getOffset(b, end);
  Value count = b.sub(end, begin);
  Value isInOrder = b.bitAnd(b.below(first, last),
                             b.bitNot(b.below(b.size(indices, 0), last)));
  Value mayBe = b.bitAnd(isInOrder, b.eq(b.sub(last, first), count));
  // Without an early exit, LLVM vectorizes this. It is skipped for most others.
  Value strays = b.loop(
      0, b.select(mayBe, count, 0), 1, b.index(0),
      [&](Value at, ValueRange before) -> Values {
        Value stored = b.read(offsets, b.add(b.add(firstBag, begin), at));
        return {
            b.bitOr(before[0], b.bitXor(b.toIndex(stored), b.add(first, at)))};
      })[0];
  return b.bitAnd(mayBe, b.eq(strays, 0));
}

/// `size` in the type of `stored`, for comparing the two as unsigned.
static Value getLimit(TileBuilder &b, Value stored, Value size) {
  if (stored.getType().isInteger(32))
    size = b.min(size, int64_t{1} << 31);
  return b.convert(size, stored.getType());
}

static Value isInside(TileBuilder &b, Value stored, Value size) {
  return b.below(stored, getLimit(b, stored, size));
}

Value rowq::clampRow(TileBuilder &b, Value row, Value numRows) {
  Value last = b.sub(getLimit(b, row, numRows), 1);
  return b.toIndex(arith::MinUIOp::create(b, row, last), /*isUnsigned=*/true);
}

Value Lookup::getIndexLimit(TileBuilder &b, Value numRows) const {
  if (mapSize)
    return b.select(b.eq(mapSize, 0), numRows, mapSize);
  return rowMap ? b.size(rowMap, 0) : numRows;
}

Lookup::Entry Lookup::resolve(TileBuilder &b, Value index, Value numRows,
                              Value isUsed) const {
  bool isChecked = bounds != Bounds::Unchecked;

  Entry entry;
  entry.row = index;
  entry.isPadding =
      paddingIndex ? b.eq(b.toIndex(index), *paddingIndex) : b.truth(false);
  Value isWanted = b.bitNot(entry.isPadding);
  if (isUsed)
    isWanted = b.bitAnd(isWanted, isUsed);
  if (mapSize) {
    Value isMapped = isInside(b, index, mapSize);
    Value mapped = b.readIf(b.bitAnd(isWanted, isMapped), rowMap,
                            b.add(mapStart, b.toIndex(index)), -2);
    Value isKept = b.eq(mapSize, 0);
    if (allowPruned)
      isKept = b.bitOr(isKept, b.eq(index, -1));
    Type wide =
        mapped.getType().isInteger(64) ? mapped.getType() : index.getType();
    entry.row =
        b.select(isKept, b.convert(index, wide), b.convert(mapped, wide));
  } else if (rowMap) {
    Value isMapped =
        isChecked ? isInside(b, index, b.size(rowMap, 0)) : b.truth(true);
    // Anything negative but -1 will do for an index outside the map.
    entry.row =
        b.readIf(b.bitAnd(isWanted, isMapped), rowMap, b.toIndex(index), -2);
  }
  Value isPruned = rowMap || allowPruned ? b.eq(entry.row, -1) : b.truth(false);
  if (mapSize && !allowPruned)
    isPruned = b.bitAnd(isPruned, b.gt(mapSize, 0));
  Value isPresent = b.bitAnd(isWanted, b.bitNot(isPruned));
  entry.isValid = isChecked
                      ? b.bitAnd(isWanted, isInside(b, entry.row, numRows))
                      : isPresent;
  entry.isBad = bounds == Bounds::Error ? isPresent : b.truth(false);
  return entry;
}

void Lookup::report(TileBuilder &b, Value begin, Value end,
                    Value numRows) const {
  Value position = b.loop(begin, end, 1, end, [&](Value at, ValueRange first) {
    Entry entry = resolve(b, b.read(indices, at), numRows);
    return Values{b.select(b.bitAnd(entry.isBad, b.bitNot(entry.isValid)),
                           b.min(first[0], at), first[0])};
  })[0];
  b.when(b.lt(position, end), [&] {
    Value index = b.read(indices, position);
    Value limit = getIndexLimit(b, numRows);
    Value isKnown = isInside(b, index, limit);
    b.reportIf(b.bitNot(isKnown), Fault::Index, {position, index, limit});
    if (rowMap)
      b.reportIf(isKnown, Fault::MappedRow,
                 {index, resolve(b, index, numRows).row, numRows});
  });
}

Values rowq::startCounters(TileBuilder &b) {
  return {b.constant(b.getI32Type(), 0), b.index(0)};
}

Values rowq::countSkipped(TileBuilder &b, ValueRange counters,
                          const Lookup::Entry &entry, Value isSkipped) {
  Value numPadding = counters[NumPadding];
  return {b.select(b.bitAnd(isSkipped, entry.isBad),
                   b.constant(b.getI32Type(), 1), counters[SawBad]),
          b.select(b.bitAnd(isSkipped, entry.isPadding), b.add(numPadding, 1),
                   numPadding)};
}

Values rowq::concludeBag(TileBuilder &b, const Lookup &lookup, Value numRows,
                         Pooling mode, ValueRange state, Value begin,
                         Value end) {
  if (lookup.bounds == Bounds::Error)
    b.when(b.gt(state[SawBad], 0),
           [&] { lookup.report(b, begin, end, numRows); });

  Values tiles = state.drop_front(NumCounters);
  if (mode != Pooling::Mean)
    return tiles;
  Value count = b.max(b.sub(b.sub(end, begin), state[NumPadding]), 1);
  Value divisor = b.toF32(b.convert(count, b.getI64Type()));
  for (Value &tile : tiles)
    tile = b.map(tile, [&](Value x) { return b.div(x, divisor); });
  return tiles;
}

std::pair<Value, Value> Lookup::split(TileBuilder &b, Value part,
                                      Value numParts, Value grain) const {
  auto getWorkBefore = [&](Value bag) {
    return b.add(getSafeStart(b, bag), b.mul(bag, b.getTiling().getBagCost()));
  };
  Value before = getWorkBefore(b.index(0));
  Value work = b.max(b.sub(getWorkBefore(numBags), before), 1);
  Value used = b.min(b.ceilDiv(work, grain), numParts);
  Value share = b.ceilDiv(work, used);

  // A binary search rises with its target even where the offsets do not, so the
  // runs always cover each bag once.
  auto search = [&](Value boundary) {
    Value target = b.add(before, b.mul(boundary, share));
    Value steps = b.bitWidth(numBags);
    return b.loop(0, steps, 1, b.index(0), [&](Value step, ValueRange found) {
      Value stride = b.shl(b.index(1), b.sub(b.sub(steps, 1), step));
      Value next = b.min(b.add(found[0], stride), numBags);
      return Values{
          b.select(b.gt(getWorkBefore(next), target), found[0], next)};
    });
  };
  auto getBoundary = [&](Value boundary) {
    Value isFirst = b.eq(boundary, 0);
    return b.branch(
        b.bitOr(isFirst, b.bitNot(b.lt(boundary, used))),
        [&] { return Values{b.select(isFirst, boundary, numBags)}; },
        [&] { return search(boundary); })[0];
  };
  Value begin = getBoundary(part);
  return {begin, getBoundary(b.add(part, 1))};
}
