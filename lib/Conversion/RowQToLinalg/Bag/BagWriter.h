//===- BagWriter.h - What the bags of one thread share ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_BAGWRITER_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_BAGWRITER_H

#include "Prefetcher.h"

namespace mlir::rowq {

/// Where a bag is written.
struct ResultRow {
  Value slice, row;
};

/// What all ways for one thread to pool a bag have in common.
class BagWriter {
public:
  BagWriter(TileBuilder &b, const Lookup &lookup, const TableReader &table,
            Pooling mode, const Epilogue &epilogue)
      : b(b), lookup(lookup), table(table), mode(mode),
        prefetcher(b, lookup, table), epilogue(epilogue.prepare(b)) {}

protected:
  /// Gives an f32 tile for each piece of a step.
  using PoolStep = function_ref<Values(ArrayRef<Piece>)>;

  Lookup::Entry resolve(Value position) const {
    return lookup.resolve(b, b.read(lookup.indices, position),
                          table.getNumRows());
  }

  Visit visit(Value position, const Lookup::Entry &entry) const {
    return {b.toIndex(entry.row, /*isUnsigned=*/true),
            lookup.weights ? b.toF32(b.read(lookup.weights, position))
                           : Value(),
            Value()};
  }

  std::unique_ptr<Accumulator> createAccumulator(const TableReader &reader,
                                                 ArrayRef<Piece> pieces) const {
    return Accumulator::create(b, mode, lookup.weights != nullptr, reader,
                               pieces);
  }

  /// Gives the slice with all steps of the row in it.
  Value writeSteps(const ResultRow &out, PoolStep poolStep) const {
    auto writeStep = [&](ArrayRef<Piece> pieces, ValueRange before) {
      Value written = before[0];
      for (auto [piece, tile] : llvm::zip_equal(pieces, poolStep(pieces)))
        written = b.write(epilogue(tile), written, {out.row, piece.column});
      return Values{written};
    };
    return table.forEachStep(out.slice, writeStep)[0];
  }

  TileBuilder &b;
  const Lookup &lookup;
  const TableReader &table;
  Pooling mode;
  Prefetcher prefetcher;

private:
  std::function<Value(Value)> epilogue;
};

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_BAGWRITER_H
