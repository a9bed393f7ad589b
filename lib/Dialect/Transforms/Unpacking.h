//===- Unpacking.h - Codes that are cut out of bytes ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_DIALECT_TRANSFORMS_UNPACKING_H
#define ROWQ_LIB_DIALECT_TRANSFORMS_UNPACKING_H

#include "mlir/IR/Value.h"
#include "rowq/Dialect/IR/Layout.h"

namespace mlir::rowq::detail {

/// Integer arithmetic that takes several codes out of each byte of a tensor.
struct Unpacking {
  /// Matches `codes`, whose elements are read with the sign `isUnsigned`.
  static std::optional<Unpacking> match(Value codes, bool isUnsigned);

  int64_t getCodesPerByte() const { return 8 / bits; }

  /// Where the codes lie in a row of `columns`, if each row has bytes of its
  /// own and a format can say so.
  std::optional<Field> getField(int64_t columns) const;

  Value bytes;
  Number number;
  int64_t bits;
  bool isHighFirst;
  /// So many consecutive codes are the same bits of consecutive bytes.
  int64_t run;
};

} // namespace mlir::rowq::detail

#endif // ROWQ_LIB_DIALECT_TRANSFORMS_UNPACKING_H
