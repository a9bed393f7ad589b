//===- Kinds.h - Which tables of a batch share code -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_KINDS_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_KINDS_H

#include "../Table/TableReader.h"

namespace mlir::rowq {

/// Sorts the features of a batch into kinds. There is code for each kind, and
/// data for each feature.
class Kinds {
public:
  Kinds(BatchedEmbeddingBagOp op, kernel::TilingAttr tiling);

  int64_t size() const { return llvm::range_size(kinds); }
  /// The format of the first table of `kind`.
  RowFormatAttr getFormat(int64_t kind) const { return kinds[kind].format; }
  /// The kind of `feature`.
  Value find(TileBuilder &b, Value feature) const;
  /// The width of `feature`, unless all tables of `kind` have the same format.
  std::optional<OpenWidth> getWidth(TileBuilder &b, int64_t kind,
                                    Value feature) const;

private:
  struct Kind {
    RowFormatAttr format;
    /// The pieces in a step, or 0 for a format that can share with no other.
    int64_t pieces;
    bool isMixed = false;
  };

  SmallVector<Kind> kinds;
  /// For each feature.
  SmallVector<int64_t> kindOf, columnsOf, rowBytesOf, paramShiftOf, stepsOf;
};

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_KINDS_H
