//===- Excess.h - What the checks of limits share ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_LIMITS_EXCESS_H
#define ROWQ_LIB_LIMITS_EXCESS_H

#include "rowq/Limits/Limits.h"

namespace mlir::rowq {

/// Says that `what` is past `limit`.
inline llvm::Error makeExcess(const Twine &what, int64_t limit) {
  return llvm::createStringError(what + " is past the limit of " +
                                 Twine(limit));
}

inline llvm::Error makeRegionExcess() {
  return makeExcess("the nesting of regions", kMaxRegionDepth);
}

inline llvm::Error makeAttributeExcess() {
  return makeExcess("the nesting of a type, attribute or location",
                    kMaxAttributeDepth);
}

/// Like `checkText`. Gives the number of types and attributes in `bytes`.
llvm::Expected<uint64_t> checkBytecode(StringRef bytes);

} // namespace mlir::rowq

#endif // ROWQ_LIB_LIMITS_EXCESS_H
