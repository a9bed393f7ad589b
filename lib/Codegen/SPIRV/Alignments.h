//===- Alignments.h - What offsets in a kernel are multiples of -*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CODEGEN_SPIRV_ALIGNMENTS_H
#define ROWQ_LIB_CODEGEN_SPIRV_ALIGNMENTS_H

#include "Views.h"

namespace mlir::rowq {

/// A load, store or exchange, at `position` elements into the buffer of
/// `memref`.
struct Access {
  Operation *op;
  Value memref, position;
  int64_t elementBytes, totalBytes;
};

/// For each argument of a kernel, how many low bits are taken to be zero.
using Assumptions = SmallVector<unsigned>;

class Alignments {
public:
  Alignments(const Views &views, ValueRange arguments,
             const Assumptions &assumptions);

  /// The bytes that the offset of `access` is surely a multiple of.
  int64_t get(const Access &access) {
    return access.elementBytes << countZeroBits(access.position);
  }

private:
  unsigned countZeroBits(Value value);
  unsigned deriveZeroBits(Value value);

  const Views &views;
  DenseMap<Value, unsigned> zeroBits;
};

/// The weakest assumptions that widen `accesses` as far as any do.
Assumptions findUsefulAssumptions(const Views &views, ValueRange arguments,
                                  ArrayRef<Access> accesses);

} // namespace mlir::rowq

#endif // ROWQ_LIB_CODEGEN_SPIRV_ALIGNMENTS_H
