//===- Bag.h - A bag while it is being fused --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_DIALECT_TRANSFORMS_BAG_H
#define ROWQ_LIB_DIALECT_TRANSFORMS_BAG_H

#include "Output.h"
#include "Table.h"

namespace mlir::rowq::detail {

/// The operands and attributes of `scaled_embedding_bag`, of which
/// `embedding_bag` is the case of float codes.
struct Bag {
  struct Lookup {
    Value indices, offsets, weights, rowMap;
    Pooling mode = Pooling::None;
    bool includeLastOffset = false;
    IntegerAttr paddingIdx;
    Bounds bounds = Bounds::Error;
  };

  /// Fails unless `op` is one of the two.
  static std::optional<Bag> get(Operation *op);

  /// Whether it gives the floats of one row for each index, or reports that.
  bool isGather() const {
    return lookup.mode == Pooling::None && !lookup.rowMap &&
           !lookup.paddingIdx && lookup.bounds == Bounds::Error &&
           !output.code && !llvm::is_contained(output.type.getShape(), 0);
  }

  /// Lets the table round its values as the result did, which becomes f32.
  LogicalResult moveRoundingToTable(Refuse refuse);

  ScaledEmbeddingBagOp create(OpBuilder &builder, Location loc) const;

  Table table;
  Lookup lookup;
  Output output;
};

/// Whether `bag`, which a `tensor.concat` uses, can be a feature of a batch.
LogicalResult checkBatchable(Operation *bag, Refuse refuse);

} // namespace mlir::rowq::detail

#endif // ROWQ_LIB_DIALECT_TRANSFORMS_BAG_H
