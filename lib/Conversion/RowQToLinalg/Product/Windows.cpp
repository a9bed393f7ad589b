//===- Windows.cpp - Rows on their way through shared memory --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Windows.h"

using namespace mlir;
using namespace mlir::rowq;
using llvm::divideCeilSigned;

/// What the memory system moves at once.
static constexpr int64_t kSector = 32;

bool Windows::suits(const Layout &layout) {
  // Longer blocks would not fit.
  constexpr int64_t kMostBlockBytes = 272;
  if (layout.block != kWholeDim)
    return llvm::isPowerOf2_64(layout.block) &&
           layout.getBlockBytes() <= kMostBlockBytes;
  // Codes must fill one byte after the other, in any order inside it.
  const Plane &plane = layout.codes.planes[0];
  ArrayRef<Digit> digits = plane.digits;
  return layout.codes.planes.size() == 1 &&
         (digits.empty() ? plane.start % 8 == 0
                         : digits.size() == 2 && digits[1].stride == 8 &&
                               digits[0].size * plane.bits == 8 &&
                               std::abs(digits[0].stride) == plane.bits);
}

Windows::Windows(const Product &product, int64_t rows, int64_t step,
                 int64_t bytes)
    : product(product), b(product.b), numRows(rows) {
  const Layout &layout = product.table.getLayout();
  auto countBytes = [&](int64_t width) {
    return layout.block == kWholeDim
               ? divideCeilSigned(width * layout.codes.getBits(), 8)
               : width / layout.block * layout.getBlockBytes();
  };
  if (layout.block == kWholeDim)
    beginByte = layout.codes.planes[0].start / 8;
  endByte = beginByte + countBytes(layout.columns);

  // There are as few windows as the size allows, all about as wide.
  int64_t unit = std::max(step, layout.block);
  int64_t units = divideCeilSigned(layout.columns, unit);
  int64_t most =
      std::max<int64_t>(1, llvm::divideNearest(bytes, countBytes(unit)));
  count = divideCeilSigned(units, most);
  columns = divideCeilSigned(units, count) * unit;
  windowBytes = countBytes(columns);

  numChunks = divideCeilSigned(windowBytes + kSector - 1, kChunk);
  // With an odd number of chunks, eight rows start in different banks.
  pitch = (numChunks | 1) * kChunk;
}

void Windows::start(Value shared, Span all, bool isOneRound, bool isExact,
                    Value ownLane, int64_t lanes) {
  memory = shared;
  positions = all;
  hasRounds = !isOneRound;
  takesWhole = !isExact && !product.candidates;
  lane = ownLane;
  numLanes = lanes;
  perRow = std::max(numLanes / numRows, kQuad);
  fetch(b.index(0));
}

Value Windows::getBuffer(Value turn) const {
  return b.mul(b.rem(turn, 2), getBufferBytes());
}

/// A GPU divides words far faster than indices.
static Value getRound(TileBuilder &b, Value turn, int64_t count) {
  return b.toIndex(b.div(b.convert(turn, b.getI32Type()), count),
                   /*isUnsigned=*/true);
}

Value Windows::getStart(Value turn) const {
  if (hasRounds)
    turn = b.sub(turn, b.mul(getRound(b, turn, count), count));
  return b.add(b.mul(turn, windowBytes), beginByte);
}

Value Windows::getFirst(Value turn) const {
  if (!hasRounds)
    return positions.begin;
  return b.add(positions.begin, b.mul(getRound(b, turn, count), numRows));
}

Value Windows::getAddress(Value turn, Value place) const {
  Value first = getFirst(turn);
  Value row = product.candidates ? product.getRow({first, positions.end}, place)
                                 : b.add(first, place);
  return b.add(kernel::AddressOp::create(b, product.table.getData(), row),
               getStart(turn));
}

Value Windows::locate(Value turn, Value place) const {
  return b.add(getBuffer(turn), b.mul(place, pitch));
}

/// Whether it does no harm to copy all chunks of all rows, even past the end of
/// a row or of the round.
Value Windows::isInside(Value turn) const {
  int64_t reach = beginByte + (count - 1) * windowBytes + numChunks * kChunk;
  int64_t rows = numRows + divideCeilSigned(reach, endByte) - 1;
  Value inside =
      b.lt(b.add(getFirst(turn), rows - 1), product.table.getNumRows());
  // Any byte is a number as an integer code, which a query's zero cancels.
  const Layout &layout = product.table.getLayout();
  if (layout.codes.isInteger() || count * columns == layout.columns)
    return inside;
  return b.bitAnd(inside, b.lt(getStart(turn), endByte - windowBytes));
}

/// Calls `body` with each byte that starts a chunk, counted from the lane's
/// first.
void Windows::forEachChunk(function_ref<void(int64_t)> body) const {
  for (int64_t at = 0; at < numChunks; at += perRow)
    b.when(b.lt(b.rem(lane, perRow), numChunks - at),
           [&] { body(at * kChunk); });
}

void Windows::fetchWhole(Value turn) const {
  Value own = b.mul(b.rem(lane, perRow), kChunk), place = b.div(lane, perRow);
  auto getRowAddress = [&](int64_t row) -> Value {
    return kernel::AddressOp::create(b, product.table.getData(), b.index(row));
  };
  Value address = getAddress(turn, place), to = b.add(locate(turn, place), own);
  Values sources;
  for (int64_t i = 0; i < numRows; i += numLanes / perRow) {
    Value further = b.add(address, b.sub(getRowAddress(i), getRowAddress(0)));
    sources.push_back(b.add(b.bitAnd(further, -kSector), own));
  }
  forEachChunk([&](int64_t at) {
    for (int64_t i : llvm::seq<int64_t>(llvm::range_size(sources)))
      kernel::FetchOp::create(b, b.add(sources[i], at),
                              b.constant(b.getI32Type(), kChunk), memory,
                              b.add(to, i * numLanes / perRow * pitch + at));
  });
}

/// No byte past the window is read, and zeros stand in for those.
void Windows::fetchExactly(Value turn) const {
  Value own = b.mul(b.rem(lane, perRow), kChunk);
  Value length = b.min(b.sub(b.index(endByte), getStart(turn)), windowBytes);
  Value rows = b.min(b.sub(positions.end, getFirst(turn)), numRows);
  b.loop(b.div(lane, perRow), rows, numLanes / perRow, {},
         [&](Value place, ValueRange) {
           Value address = getAddress(turn, place);
           Value from = b.add(b.bitAnd(address, -kSector), own);
           Value to = b.add(locate(turn, place), own);
           Value left =
               b.convert(b.sub(b.add(b.rem(address, kSector), length), own),
                         b.getI32Type());
           forEachChunk([&](int64_t at) {
             kernel::FetchOp::create(b, b.add(from, at),
                                     b.clamp(b.sub(left, at), 0, kChunk),
                                     memory, b.add(to, at));
           });
           return Values();
         });
}

void Windows::fetch(Value turn) const {
  b.when(hasRounds ? b.lt(getFirst(turn), positions.end) : b.lt(turn, count),
         [&] {
           if (!takesWhole)
             return fetchExactly(turn);
           b.branch(
               isInside(turn),
               [&] {
                 fetchWhole(turn);
                 return Values();
               },
               [&] {
                 fetchExactly(turn);
                 return Values();
               });
         });
}

TableReader Windows::getReader(Value turn, Value place) const {
  Value at =
      b.add(locate(turn, place), b.rem(getAddress(turn, place), kSector));
  return product.table.withCopy(memory, b.sub(at, getStart(turn)));
}
