//===- Math.h - Arithmetic on sizes -----------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_SUPPORT_MATH_H
#define ROWQ_SUPPORT_MATH_H

#include "llvm/ADT/bit.h"

#include <algorithm>
#include <cstdint>

namespace mlir::rowq {

/// The greatest power of two that is at most `x`, and at least 1.
inline int64_t floorToPowerOf2(int64_t x) {
  return static_cast<int64_t>(
      llvm::bit_floor<uint64_t>(std::max<int64_t>(x, 1)));
}

} // namespace mlir::rowq

#endif // ROWQ_SUPPORT_MATH_H
