//===- Reshapes.h - Tensors with the same elements in order -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_DIALECT_TRANSFORMS_RESHAPES_H
#define ROWQ_LIB_DIALECT_TRANSFORMS_RESHAPES_H

#include "mlir/IR/Builders.h"

namespace mlir::rowq::detail {

inline ArrayRef<int64_t> getShape(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getShape();
}

/// The earliest tensor that `tensor` is a reshape of. Where the two have
/// several dynamic sizes, those are the same ones.
Value skipReshapes(Value tensor);

/// Undoes `skipReshapes`, also on a tensor whose rows have another length:
/// gives `tensor` the shape `shape`, which has as many elements. `sizes` gives
/// the dynamic ones, in case the shapes do not tell.
Value reshape(OpBuilder &builder, Location loc, Value tensor,
              ArrayRef<int64_t> shape,
              function_ref<SmallVector<OpFoldResult>()> sizes = {});

/// How many of the first dimensions of `shape` leave `rowSize` elements to the
/// others, which are static. Of several answers it gives the greatest.
std::optional<unsigned> splitRows(ArrayRef<int64_t> shape, int64_t rowSize);

/// The product of `sizes`, if they are static and it is from 1 to the most
/// columns in a table.
std::optional<int64_t> getRowSize(ArrayRef<int64_t> sizes);

/// The block size in a dimension that is collapsed from ones with `sizes` and
/// `block`, if each block is one run of it.
std::optional<int64_t> collapseBlock(ArrayRef<int64_t> sizes,
                                     ArrayRef<int64_t> block);

/// Whether `size` is known to be the size of dimension `dim` of `tensor`.
bool isSizeOf(Value size, Value tensor, int64_t dim);

} // namespace mlir::rowq::detail

#endif // ROWQ_LIB_DIALECT_TRANSFORMS_RESHAPES_H
