//===- FragmentQueries.h - Queries for tensor cores -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_PRODUCT_FRAGMENTQUERIES_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_PRODUCT_FRAGMENTQUERIES_H

#include "Windows.h"

namespace mlir::rowq {

/// Which columns a lane gives to which `rowq_kernel.mma`.
///
/// A *block* is the columns whose products are summed before any scale applies.
/// The lanes of a quad take its pieces in turn, and each mma takes four of a
/// lane's codes, in the order in which they unpack.
struct FragmentCut {
  /// A block has at most `mostColumns`. Fails if the table's codes do not come
  /// in such blocks and pieces.
  static std::optional<FragmentCut> get(const Product &product,
                                        int64_t mostColumns);

  /// A lane's pieces of the block at `start` + `offset`, as for `getPiece`.
  SmallVector<Piece> getPieces(TileBuilder &b, Value lane, Value start,
                               int64_t offset) const;
  /// Turns the strands of those pieces, as f32, into an operand for each mma.
  static Values toFragments(TileBuilder &b, ArrayRef<Value> strands);

  int64_t block, piece, strands;
};

/// The queries as operands of `rowq_kernel.mma`, eight to a *tile*.
///
/// A query keeps its precision. bf16 has the range of f32 and a third of its
/// digits, so a number is the exact sum of up to three *terms* of that type,
/// apart from digits below 2^-133.
class FragmentQueries {
public:
  /// Builds the kernel that lays them out, for tasks of `numTiles` tiles.
  FragmentQueries(const Product &product, FragmentCut cut, int64_t numTiles);

  /// What one block of one tile takes. It is a multiple of 16.
  static int64_t getBytes(const Product &product, FragmentCut cut);
  /// A matrix of bytes with a row for each block of each tile. A task's tiles
  /// lie side by side, and its blocks one after the other.
  Value getMatrix() const { return matrix; }
  /// The row with the first tile of the task whose queries start at `query`.
  Value getRow(Value query, Value block) const;

  /// What a lane needs of a block of a tile.
  struct Block {
    /// For each term, the least first, an operand for each mma.
    SmallVector<Values> terms;
    /// For each sum of an mma, the sum of its query's values, and the scale
    /// that the terms lack, or null.
    Value totals, scales;
  };
  /// `lane` counts within a warp. `load` gives so many bytes of the row.
  Block read(Value lane, function_ref<Value(Value, int64_t)> load) const;
  /// Just the sums of the values of the lane's two queries.
  Value readTotals(Value lane, function_ref<Value(Value, int64_t)> load) const;

private:
  Values readStrands(Value lane, Value query, Value start) const;
  Value arrange(Value task, Value at, Value slice) const;
  Value locate(Value lane, int64_t term, int64_t load) const;
  Value locateFacts(Value lane) const;

  const Product &product;
  TileBuilder &b;
  FragmentCut cut;
  int64_t numTiles, numTerms, numBlocks;
  /// The elements in one of a lane's loads, and its loads for a term.
  int64_t loadWidth, numLoads;
  Value matrix;
};

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_PRODUCT_FRAGMENTQUERIES_H
