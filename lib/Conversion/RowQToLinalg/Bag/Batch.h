//===- Batch.h - Where the tables of a batch lie ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_BATCH_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_BATCH_H

#include "BagParts.h"
#include "rowq/Dialect/IR/RowQOps.h"

namespace mlir::rowq {

/// Reads entry `at` of a constant list: data, so it adds no code per entry.
Value lookUp(TileBuilder &b, ArrayRef<int64_t> list, Value at);

/// One table in the buffer of a batch.
struct Extent {
  /// Where its rows start, and then where each of its separate tensors does.
  Values bases;
  Value rows;
  /// If so, nothing may be read.
  Value isBad;
};

/// The extent of table number `at` in `buffer`. With `reports`, a bad one is
/// reported. `rowBytes`, if not null, stands for those of a plain `format`.
Extent readExtent(TileBuilder &b, BatchedEmbeddingBagOp op,
                  RowFormatAttr format, Value buffer, Value at, bool reports,
                  Value rowBytes = {});

/// The row maps of `op` as bags, one for each feature.
Lookup getMaps(TileBuilder &b, BatchedEmbeddingBagOp op);

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_BATCH_H
