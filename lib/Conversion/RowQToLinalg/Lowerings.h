//===- Lowerings.h - One lowering for each op -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_LOWERINGS_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_LOWERINGS_H

#include "TileBuilder.h"
#include "rowq/Dialect/IR/RowQOps.h"

namespace mlir::rowq {

// Each fills `outputs`, which have the op's result types, and returns them in
// those types or as views made by `TileBuilder::flatten` or `asMatrix`.

Values lower(TileBuilder &b, QuantizeOp op, ValueRange outputs);
Values lower(TileBuilder &b, DequantizeOp op, ValueRange outputs);
Values lower(TileBuilder &b, MulOp op, ValueRange outputs);
Values lower(TileBuilder &b, MulScalarOp op, ValueRange outputs);

Values lower(TileBuilder &b, ChooseQParamsOp op, ValueRange outputs);
Values lower(TileBuilder &b, DynamicQuantizeOp op, ValueRange outputs);

Values lower(TileBuilder &b, QuantizeRowwiseOp op, ValueRange outputs);
Values lower(TileBuilder &b, DequantizeRowwiseOp op, ValueRange outputs);
Values lower(TileBuilder &b, PackRowsOp op, ValueRange outputs);
Values lower(TileBuilder &b, UnpackRowsOp op, ValueRange outputs);
Values lower(TileBuilder &b, RepackRowsOp op, ValueRange outputs);

Values lower(TileBuilder &b, EmbeddingBagOp op, ValueRange outputs);
Values lower(TileBuilder &b, ScaledEmbeddingBagOp op, ValueRange outputs);
Values lower(TileBuilder &b, BatchedEmbeddingBagOp op, ValueRange outputs);

Values lower(TileBuilder &b, ScaledMatmulOp op, ValueRange outputs);
Values lower(TileBuilder &b, ScaledTopKOp op, ValueRange outputs);

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_LOWERINGS_H
