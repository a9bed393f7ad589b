//===- Lowerings.h - One portable lowering for each op ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_PORTABLE_LOWERINGS_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_PORTABLE_LOWERINGS_H

#include "GenericBuilder.h"
#include "rowq/Dialect/IR/RowQOps.h"

namespace mlir::rowq::portable {

// Each fills `outputs`, which have the op's result types, and returns them.

Values lower(GenericBuilder &b, QuantizeOp op, ValueRange outputs);
Values lower(GenericBuilder &b, DequantizeOp op, ValueRange outputs);
Values lower(GenericBuilder &b, MulOp op, ValueRange outputs);
Values lower(GenericBuilder &b, MulScalarOp op, ValueRange outputs);
Values lower(GenericBuilder &b, ChooseQParamsOp op, ValueRange outputs);
Values lower(GenericBuilder &b, DynamicQuantizeOp op, ValueRange outputs);

Values lower(GenericBuilder &b, QuantizeRowwiseOp op, ValueRange outputs);
Values lower(GenericBuilder &b, DequantizeRowwiseOp op, ValueRange outputs);
Values lower(GenericBuilder &b, PackRowsOp op, ValueRange outputs);
Values lower(GenericBuilder &b, UnpackRowsOp op, ValueRange outputs);
Values lower(GenericBuilder &b, RepackRowsOp op, ValueRange outputs);

Values lower(GenericBuilder &b, EmbeddingBagOp op, ValueRange outputs);
Values lower(GenericBuilder &b, ScaledEmbeddingBagOp op, ValueRange outputs);
Values lower(GenericBuilder &b, BatchedEmbeddingBagOp op, ValueRange outputs);

Values lower(GenericBuilder &b, ScaledMatmulOp op, ValueRange outputs);
Values lower(GenericBuilder &b, ScaledTopKOp op, ValueRange outputs);

} // namespace mlir::rowq::portable

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_PORTABLE_LOWERINGS_H
