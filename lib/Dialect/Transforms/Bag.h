//===- Bag.h - A bag while it is being fused --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_DIALECT_TRANSFORMS_BAG_H
#define ROWQ_LIB_DIALECT_TRANSFORMS_BAG_H

#include "Rewriting.h"
#include "rowq/Dialect/IR/RowQOps.h"

namespace mlir::rowq::detail {

/// The operands and attributes of `scaled_embedding_bag`, of which
/// `embedding_bag` is the case of float codes.
struct Bag {
  struct Table {
    Value data, scale, zeroPoint, bias;
    /// The second of `scale(...)`.
    Value secondScale;
    RowFormatAttr format;
    /// Without `format`.
    std::optional<CodeType> code;
    DenseI64ArrayAttr block;
    Type roundTo;
  };

  struct Lookup {
    Value indices, offsets, weights, rowMap;
    Pooling mode;
    bool includeLastOffset;
    IntegerAttr paddingIdx;
    Bounds bounds;
  };

  struct Output {
    RankedTensorType type;
    Type roundTo;
    Value scale, zeroPoint;
    CodeTypeAttr code;
    DenseI64ArrayAttr range;
    Formula formula = Formula::Reciprocal;
  };

  /// Fails unless `op` is one of the two.
  static std::optional<Bag> get(Operation *op);

  ScaledEmbeddingBagOp create(OpBuilder &builder, Location loc) const;

  Table table;
  Lookup lookup;
  Output output;
};

// These change no IR. They are shared by the patterns and the remarks.

/// Makes `table` stand for the op that produces its data.
LogicalResult absorbProducer(Bag::Table &table, Refuse refuse);

/// Makes `output`, which describes `bag`, stand for the only user of `bag`.
LogicalResult absorbUser(Bag::Output &output, Operation *bag, Refuse refuse);

/// Whether `bag`, which a `tensor.concat` uses, can be a feature of a batch.
LogicalResult checkBatchable(Operation *bag, Refuse refuse);

} // namespace mlir::rowq::detail

#endif // ROWQ_LIB_DIALECT_TRANSFORMS_BAG_H
