//===- Product.h - A product while it is being fused ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_DIALECT_TRANSFORMS_PRODUCT_H
#define ROWQ_LIB_DIALECT_TRANSFORMS_PRODUCT_H

#include "Output.h"
#include "Table.h"

namespace mlir::rowq::detail {

/// The operands and attributes of `scaled_matmul`.
struct Product {
  struct Query {
    Value data, scale, zeroPoint;
    CodeTypeAttr code;
    Precision precision = Precision::Float32;
  };

  static Product get(ScaledMatmulOp op);

  ScaledMatmulOp create(OpBuilder &builder, Location loc) const;

  Table table;
  Query query;
  Value rows, addend;
  Activation activation = Activation::None;
  Output output;
};

/// Makes `query` stand for the op that produces its data. This changes no IR.
LogicalResult absorbProducer(Product::Query &query, const Table &table,
                             Refuse refuse);

/// Fuses the scale, the addend and the activation that follow a product.
void populateFuseScoresPatterns(RewritePatternSet &patterns);

} // namespace mlir::rowq::detail

#endif // ROWQ_LIB_DIALECT_TRANSFORMS_PRODUCT_H
