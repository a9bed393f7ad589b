//===- FieldReader.cpp - Loads the entries of one field -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// No format has code here. The layout says where each entry of a piece lies,
// and those positions pick one of three ways to load them:
//
//   whole bytes, in order      one load
//   the same bits of a few     one load, then a shift and a mask for each
//     consecutive bytes          strand: (bytes >> 4) & 15
//   anything else              a word for every few entries, broadcast and then
//                                shifted by a constant vector
//
// A position is a part that the loop over steps decides plus a constant. Pieces
// that share bytes, such as the two halves of a Q4_0 block, so get the same
// loads, and CSE leaves one.

#include "FieldReader.h"

#include "../Formulas.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;
using namespace mlir::rowq;
using llvm::divideCeilSigned;

struct FieldReader::Run {
  int64_t bits;
  /// What is not constant: elements of the tensor, and bits or else null.
  Value element, shift;
  /// What each entry adds to that.
  SmallVector<BitOffset, 16> offsets;

  int64_t size() const { return llvm::range_size(offsets); }

  /// How many entries share each byte, if all are in consecutive bytes that are
  /// laid out alike, and else 0.
  int64_t getPerByte() const {
    int64_t perByte = llvm::count_if(
        offsets, [&](BitOffset at) { return at.byte == offsets[0].byte; });
    for (int64_t i : llvm::seq(size()))
      if (offsets[i].byte != offsets[0].byte + i / perByte ||
          offsets[i].bit != offsets[i % perByte].bit ||
          offsets[i].bit + bits > 8)
        return 0;
    return size() % perByte == 0 ? perByte : 0;
  }
};

/// The first entry for the columns of `piece`, less any part that the loop over
/// steps decides. That part goes to `start`, and is a multiple of `unit`.
static int64_t splitFirstEntry(TileBuilder &b, Piece piece, int64_t group,
                               int64_t numEntries, Value &start,
                               int64_t &unit) {
  if (numEntries == 1)
    return 0;
  if (!piece.start)
    return piece.offset / group;
  if (piece.unit % group != 0) {
    start = b.div(group % piece.unit == 0 ? piece.start : piece.column, group);
    return 0;
  }
  start = b.div(piece.start, group);
  unit = piece.unit / group;
  return piece.offset / group;
}

FieldReader::Run FieldReader::locate(const Plane &plane, Piece piece) const {
  int64_t group = layout.getGroup(field), unit = 1;
  Value start;
  int64_t first = splitFirstEntry(b, piece, group, layout.getNumEntries(field),
                                  start, unit);
  Run run{plane.bits, b.index(0), Value(), {}};
  for (int64_t i : llvm::seq(divideCeilSigned(piece.width, group))) {
    BitOffset at = layout.locate(field, plane, first + i);
    run.offsets.push_back({at.byte + at.bit / 8, at.bit % 8});
  }
  if (!start)
    return run;
  for (Stride stride : layout.getStrides(field, plane)) {
    bool wraps = stride.count != kWholeDim;
    if (wraps && unit % (stride.period * stride.count) == 0)
      continue;
    Value times = b.div(start, stride.period);
    if (wraps)
      times = b.rem(times, stride.count);
    run.element =
        b.add(run.element,
              b.mul(times, stride.step.byte / getElementBytes(storage.data)));
    if (stride.step.bit != 0)
      run.shift = b.add(b.mul(times, stride.step.bit),
                        run.shift ? run.shift : b.index(0));
  }
  return run;
}

Values FieldReader::getIndices(Value row, Value element) const {
  row = field.height == kWholeDim ? b.index(0) : b.div(row, field.height);
  if (storage.base) {
    Term stride =
        storage.stride ? Term(storage.stride) : layout.getRowBytes(field);
    return {b.add(b.add(storage.base, b.mul(row, stride)), element)};
  }
  Values indices = {row, element};
  indices.truncate(cast<ShapedType>(storage.data.getType()).getRank());
  return indices;
}

Value FieldReader::load(Value row, const Run &run, int64_t byte,
                        int64_t bytes) const {
  int64_t size = getElementBytes(storage.data);
  return b.read(storage.data, getIndices(row, b.add(run.element, byte / size)),
                bytes / size);
}

/// Entries of 8 bits or more, in the field's own type.
Value FieldReader::readWide(Value row, const Run &run) const {
  Type type = field.getStorageType(b.getContext());
  int64_t bytes = run.bits / 8, first = run.offsets[0].byte;
  // Two halves side by side are read as one word, which is one load.
  auto isHalfInRow = [](const Field &some) {
    return some.getBits() == 16 && some.place == Place::Row &&
           some.group == kWholeDim;
  };
  for (const Field *other : layout.getParams()) {
    int64_t gap = other->planes[0].start - field.planes[0].start;
    if (!isHalfInRow(field) || !isHalfInRow(*other) || std::abs(gap) != 16 ||
        run.size() > 1)
      continue;
    Value word = b.reinterpret(load(row, run, first - (gap < 0 ? 2 : 0), 4),
                               b.getI32Type());
    return b.bitcast(b.convert(b.shr(word, gap < 0 ? 16 : 0), b.getI16Type()),
                     type);
  }
  if (llvm::all_of(llvm::seq(run.size()), [&](int64_t i) {
        return run.offsets[i].byte == first + i * bytes;
      }))
    return b.reinterpret(load(row, run, first, run.size() * bytes), type);
  return b.interleave(llvm::map_to_vector(run.offsets, [&](BitOffset at) {
    return b.reinterpret(load(row, run, at.byte, bytes), type);
  }));
}

/// The strands of a run that has them, as integers of `type`. With `inWords`,
/// each of those is instead four entries, a byte each.
Values FieldReader::readShifted(Value row, const Run &run, Type type,
                                bool inWords) const {
  int64_t perByte = run.getPerByte();
  Value bytes = load(row, run, run.offsets[0].byte, run.size() / perByte);
  int64_t mask = (1 << run.bits) - 1;
  if (inWords) {
    bytes = b.reinterpret(bytes, type);
    mask *= 0x01010101;
  }
  return llvm::map_to_vector(llvm::seq(perByte), [&](int64_t strand) {
    Value shift = b.constant(type, run.offsets[strand].bit);
    if (run.shift)
      shift = b.add(b.convert(run.shift, type), shift);
    return b.map(bytes, [&](Value x) {
      return b.bitAnd(b.shr(b.convert(x, type, /*isUnsigned=*/true), shift),
                      mask);
    });
  });
}

/// Any run, as i32. No byte is read that lies outside it.
Value FieldReader::readWindows(Value row, const Run &run) const {
  int64_t begin = INT64_MAX, end = 0;
  auto getEnd = [&](BitOffset at) {
    return at.byte + divideCeilSigned(at.bit + run.bits, 8);
  };
  for (BitOffset at : run.offsets) {
    begin = std::min(begin, at.byte);
    end = std::max(end, getEnd(at));
  }
  int64_t size = std::min<int64_t>(4, floorToPowerOf2(end - begin));
  int64_t window = end;
  Values words;
  SmallVector<int64_t> shifts;
  for (BitOffset at : run.offsets) {
    if (at.byte >= window && getEnd(at) <= window + size) {
      words.push_back(words.back());
    } else {
      window = std::min(at.byte, end - size);
      Value word = b.reinterpret(load(row, run, window, size),
                                 b.getIntegerType(8 * size));
      word = b.convert(word, b.getI32Type(), /*isUnsigned=*/true);
      words.push_back(word);
    }
    shifts.push_back(8 * (at.byte - window) + at.bit);
  }
  Value extra = run.shift ? b.convert(run.shift, b.getI32Type()) : Value();
  return b.map({b.interleave(words), b.constants(b.getI32Type(), shifts)},
               [&](ArrayRef<Value> v) {
                 Value shift = extra ? b.add(v[1], extra) : v[1];
                 return b.bitAnd(b.shr(v[0], shift), (1 << run.bits) - 1);
               });
}

/// The strands of the bits as they are stored.
Values FieldReader::readBits(Value row, Piece piece, unsigned bits) const {
  auto runs = llvm::map_to_vector<2>(
      field.planes, [&](const Plane &plane) { return locate(plane, piece); });
  if (runs[0].bits >= 8)
    return {readWide(row, runs[0])};
  if (storage.isReadInOrder && runs.size() == 1)
    return {readWindows(row, runs[0])};

  // Two planes can be joined only if both give their entries in order.
  auto isShifted = [&](const Run &run) {
    return runs.size() == 1 ? run.getPerByte() > 0 : run.getPerByte() == 1;
  };
  bool areShifted = llvm::all_of(runs, isShifted);
  // Work that is more than one mask is done on four bytes at a time.
  bool isLookedUp = !field.values.empty() || field.number == Number::E2M1;
  bool inWords = areShifted && runs[0].size() / runs[0].getPerByte() >= 4 &&
                 (runs.size() > 1 || isLookedUp || runs[0].shift);
  Type type = b.getIntegerType(inWords || !areShifted ? 32 : bits);
  auto readPlane = [&](const Run &run) {
    return isShifted(run) ? readShifted(row, run, type, inWords)
                          : Values{readWindows(row, run)};
  };
  Values strands = readPlane(runs[0]);
  if (runs.size() > 1)
    strands[0] =
        b.map({strands[0], readPlane(runs[1])[0]}, [&](ArrayRef<Value> v) {
          return b.bitOr(v[0], b.shl(v[1], runs[0].bits));
        });
  for (Value &strand : strands)
    strand = inWords ? b.reinterpret(strand, b.getI8Type()) : strand;
  return strands;
}

int64_t FieldReader::getNumStrands(Piece piece) const {
  if (field.planes.size() > 1 || field.getBits() >= 8 || storage.isReadInOrder)
    return 1;
  return std::max<int64_t>(1, locate(field.planes[0], piece).getPerByte());
}

int64_t FieldReader::getNumStrands(int64_t step, int64_t piece) const {
  auto counts = llvm::map_to_vector(llvm::seq(step / piece), [&](int64_t i) {
    return getNumStrands(b.getPiece(i * piece, piece));
  });
  return llvm::all_equal(counts) ? counts.front() : 0;
}

Values FieldReader::readStrands(Value row, Piece piece, unsigned bits) const {
  auto finish = [&](Value x) -> Value {
    if (!field.values.empty())
      return kernel::LookupOp::create(b, b.convert(x, b.getI8Type()),
                                      field.values);
    if (field.number == Number::E2M1)
      return widenE2M1(b, b.convert(x, b.getI8Type()));
    // With its top bit flipped, two's complement is a number with an excess.
    if (field.number == Number::Signed)
      return b.bitXor(x, getExcess());
    return field.isInteger() ? x
                             : b.bitcast(b.convert(x, b.getI8Type()),
                                         field.getStorageType(b.getContext()));
  };
  Values strands = readBits(row, piece, bits);
  bool isFinished =
      field.planes[0].bits >= 8 || (field.values.empty() && field.isInteger() &&
                                    field.number != Number::Signed);
  for (Value &strand : strands)
    strand = isFinished ? strand : b.map(strand, finish);
  return strands;
}

Value FieldReader::read(Value row, Piece piece) const {
  return b.interleave(readStrands(row, piece, 8));
}

Value FieldReader::readUnpacked(Value row, Piece piece) const {
  Value tile = b.interleave(readBits(row, piece, 8));
  if (field.getBits() >= 8)
    return tile;
  return b.map(tile, [&](Value x) {
    return b.sub(b.convert(x, b.getI8Type()), getExcess());
  });
}

bool FieldReader::isUnsigned() const {
  return field.values.empty() &&
         (field.number != Number::Signed || getExcess() != 0);
}

int64_t FieldReader::getExcess() const {
  bool hasExcess = field.number == Number::Centered ||
                   (field.number == Number::Signed && field.planes[0].bits < 8);
  return hasExcess ? int64_t{1} << (field.getBits() - 1) : 0;
}

Value FieldReader::toNumber(Value stored) const {
  if (!field.isInteger())
    return widenFloat(b, field, stored);
  Value number = b.toF32(stored, isUnsigned());
  return getExcess() ? b.sub(number, getExcess()) : number;
}

//===----------------------------------------------------------------------===//
// Prefetching
//===----------------------------------------------------------------------===//

void FieldReader::touch(Value row, Value first, int64_t elements,
                        bool isFar) const {
  auto touchOne = [&](int64_t at) {
    kernel::PrefetchOp::create(b, storage.data,
                               getIndices(row, b.add(first, at)), isFar);
  };
  // Rows may start anywhere in a line, so the last element counts too.
  int64_t line = b.getTiling().getLine() / getElementBytes(storage.data);
  for (int64_t at = 0; at < elements - 1; at += line)
    touchOne(at);
  touchOne(elements - 1);
}

void FieldReader::prefetchRow(Value row, int64_t bytes, bool isFar) const {
  // Allocators align tensors to this. Rows start at multiples of `align`, so no
  // line starts in their last so many bytes.
  constexpr int64_t kUsualAlignment = 16;
  int64_t align = std::gcd(layout.getRowBytes(field), kUsualAlignment);
  int64_t last = (bytes - 1) / align * align;
  touch(row, b.index(0), last / getElementBytes(storage.data) + 1, isFar);
}

void FieldReader::stream(Value row, Piece piece, bool toEnd, bool isFar) const {
  auto getBytes = [&](int64_t columns) {
    return layout.block == kWholeDim
               ? divideCeilSigned(columns * field.getBits(), 8)
               : divideCeilSigned(columns * layout.getBlockBytes(),
                                  layout.block);
  };
  Run run = locate(field.planes[0], piece);
  int64_t size = getElementBytes(storage.data);
  int64_t bytes = toEnd ? layout.getUsedBytes() - getBytes(piece.offset)
                        : getBytes(piece.width);
  for (int64_t at = 0; at < bytes; at += b.getTiling().getLine())
    kernel::PrefetchOp::create(
        b, storage.data,
        getIndices(row, b.add(run.element, (run.offsets[0].byte + at) / size)),
        isFar);
}

void FieldReader::streamRows(Value row, Value done, int64_t count) const {
  int64_t size = getElementBytes(storage.data);
  int64_t elements = layout.getRowBytes(field) / size;
  Value first = b.div(b.mul(done, elements), layout.columns);
  for (int64_t at = 0; at * layout.columns < count * elements;
       at += b.getTiling().getLine() / size)
    kernel::PrefetchOp::create(b, storage.data,
                               getIndices(row, b.add(first, at)),
                               /*far=*/b.getTiling().getFarPrefetch() > 0);
}

void FieldReader::prefetch(Value row, Value first, int64_t columns,
                           bool isFar) const {
  if (field.place == Place::Row && layout.block != kWholeDim) {
    int64_t bytes = layout.getBlockBytes();
    return touch(row, b.mul(b.div(first, layout.block), bytes),
                 divideCeilSigned(columns, layout.block) * bytes, isFar);
  }
  Run run = locate(field.planes[0], Piece{first, 1, first});
  int64_t size = getElementBytes(storage.data);
  int64_t entries = divideCeilSigned(columns, layout.getGroup(field));
  touch(row, b.add(run.element, run.offsets[0].byte / size),
        entries == 1 ? 1 : divideCeilSigned(entries * run.bits, 8 * size),
        isFar);
}
