//===- BagParts.h - The independent parts of a bag kernel -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_BAGPARTS_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_BAGPARTS_H

#include "../Epilogue.h"
#include "../Table/TableReader.h"

namespace mlir::rowq {

/// Which rows are in which bag. It knows nothing of what rows hold.
struct Lookup {
  /// All of rank 1. Only the indices are always there.
  Value indices = {}, offsets = {}, weights = {}, rowMap = {};
  /// Without offsets, the length of every bag.
  Value bagLength = {};
  /// The bags are those at these positions of the offsets.
  Value firstBag = {}, numBags = {};
  std::optional<int64_t> paddingIndex = std::nullopt;
  Bounds bounds = Bounds::Error;
  bool allowPruned = false;
  /// Whether an offset follows that of the last bag.
  bool hasLastOffset = false;
  /// If given, only so many entries of `rowMap` count, from `mapStart` on.
  /// Without any, indices are rows.
  Value mapStart = {}, mapSize = {};

  /// What an index refers to.
  struct Entry {
    /// In the type that it was stored in, which may be cheaper than an index.
    Value row;
    Value isPadding;
    /// Whether `row` is to be read. If not, it may be anything.
    Value isValid;
    /// For an entry that is not valid, whether that is an error.
    Value isBad;
  };

  /// The first position of `bag`, and the one past its last. If its offsets are
  /// bad, reports that and gives an empty range.
  std::pair<Value, Value> getRange(TileBuilder &b, Value bag) const;
  /// The offset of `bag`; past the last offset, the number of indices.
  Value getOffset(TileBuilder &b, Value bag) const;
  /// Near where `bag` starts, but inside the indices whatever the offsets are.
  Value getSafeStart(TileBuilder &b, Value bag) const;

  /// Whether the bags from `begin` up to `end` have good offsets and one row
  /// each.
  Value isOneHot(TileBuilder &b, Value begin, Value end) const;

  /// Whether an index may stand for no row without being an error.
  bool maySkip() const {
    return paddingIndex || rowMap || allowPruned || bounds == Bounds::Skip;
  }
  /// How many values an index may take.
  Value getIndexLimit(TileBuilder &b, Value numRows) const;
  /// Where `isUsed` is given and false, the entry is not valid.
  Entry resolve(TileBuilder &b, Value index, Value numRows,
                Value isUsed = {}) const;
  /// Reports the first bad entry from `begin` up to `end`, if there is one.
  void report(TileBuilder &b, Value begin, Value end, Value numRows) const;

  /// Cuts the bags into at most `numParts` runs of equal work and gives the
  /// bounds of run `part`, using no more runs than have `grain` rows each.
  std::pair<Value, Value> split(TileBuilder &b, Value part, Value numParts,
                                Value grain) const;
};

/// `row` as an index, or the last of `numRows` if it is not among them.
Value clampRow(TileBuilder &b, Value row, Value numRows);

inline bool sums(Pooling mode) {
  return mode == Pooling::Sum || mode == Pooling::Mean;
}

/// A row that goes into a bag.
struct Visit {
  Value row;
  /// A factor, or null.
  Value weight;
  /// If not null, the row is read in any case but counts only if this holds.
  Value isValid;
  /// Those of a rowwise table, if they were read before the loop over steps.
  std::optional<TableReader::Params> params = std::nullopt;
};

/// Combines the rows of one bag in some pieces. Its state stays in registers.
class Accumulator {
public:
  static std::unique_ptr<Accumulator> create(TileBuilder &b, Pooling mode,
                                             bool isWeighted,
                                             const TableReader &table,
                                             ArrayRef<Piece> pieces);
  virtual ~Accumulator() = default;

  virtual Values start() = 0;
  /// The bits of `start` and then `add`, perhaps in fewer instructions.
  virtual Values startWith(Visit row) { return add(start(), row); }
  /// Adds `rows`, in order.
  virtual Values add(ValueRange state, ArrayRef<Visit> rows) = 0;
  /// Whether two rows at once take fewer instructions than one after the other.
  virtual bool gainsFromPairs() const { return false; }
  /// One f32 tile for each piece.
  virtual Values finish(ValueRange state) = 0;
};

/// The loops over a bag carry these, and then the accumulator's state.
enum Counter : uint8_t { SawBad, NumPadding, NumCounters };
Values startCounters(TileBuilder &b);
/// The counters after `entry`, which changes them only if it `isSkipped`.
Values countSkipped(TileBuilder &b, ValueRange counters,
                    const Lookup::Entry &entry, Value isSkipped);
/// Takes the counters and the tiles of the bag from `begin` up to `end`,
/// reports any bad row, and gives the result.
Values concludeBag(TileBuilder &b, const Lookup &lookup, Value numRows,
                   Pooling mode, ValueRange state, Value begin, Value end);

/// Pools the bags from `begin` up to `end` into the rows of `slice`. With
/// `isStrided`, other columns lie between one of those rows and the next.
Value buildBags(TileBuilder &b, const Lookup &lookup, const TableReader &table,
                Pooling mode, const Epilogue &epilogue, Value begin, Value end,
                Value slice, bool isStrided = false);

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_BAGPARTS_H
