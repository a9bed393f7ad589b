//===- Limits.h - How large and how deep IR may be --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// MLIR recurses over IR without a bound. So input is measured before MLIR reads
// it, and what passes is handled on a stack that is large enough for it.
// docs/limits.md states these limits for users.
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIMITS_LIMITS_H
#define ROWQ_LIMITS_LIMITS_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

namespace llvm {
class MemoryBuffer;
class SourceMgr;
} // namespace llvm

namespace mlir::rowq {

inline constexpr int64_t kMaxRegionDepth = 256;
/// For types, attributes and locations. A location may hold a whole Python
/// stack.
inline constexpr int64_t kMaxAttributeDepth = 4096;
/// For one type, attribute or location, with shared parts counted at each use.
inline constexpr int64_t kMaxAttributeParts = 1 << 22;
inline constexpr int64_t kMaxIntegerDigits = 1024;
inline constexpr int64_t kMaxAffineOperators = 256;
inline constexpr int64_t kMaxAffineDivisionDepth = 8;
inline constexpr int64_t kMaxCallDepth = 256;
/// The ops that inlining may add to a module.
inline constexpr int64_t kMaxInlinedOps = 1 << 18;

/// Runs `action` to its end on a stack that holds any IR within the limits,
/// whatever stack the caller has. That may be another thread's.
void runOnLargeStack(function_ref<void()> action);

template <typename Action>
auto computeOnLargeStack(const Action &action) {
  std::optional<decltype(action())> result;
  runOnLargeStack([&] { result.emplace(action()); });
  return std::move(*result);
}

/// Drops the byte order mark of UTF-8 text. Fails on UTF-16 and UTF-32.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
dropByteOrderMark(std::unique_ptr<llvm::MemoryBuffer> source);

/// Whether MLIR's parser can safely be given `text`, which need not be valid.
llvm::Error checkText(StringRef text);

/// Parses the main buffer of `sources` without verifying it. Input past a limit
/// is an error. Any other mistake is a diagnostic, and gives a null module.
llvm::Expected<OwningOpRef<ModuleOp>>
parseWithinLimits(llvm::SourceMgr &sources, MLIRContext *context);

/// Adds `source`, which is text or bytecode, to the empty `sources`, and parses
/// and verifies it. After any failure there is a diagnostic and no module.
OwningOpRef<ModuleOp> readModule(std::unique_ptr<llvm::MemoryBuffer> source,
                                 llvm::SourceMgr &sources,
                                 MLIRContext *context);

/// Checks the nesting of regions, types, attributes and locations in `root`.
llvm::Error checkNesting(Operation *root);

/// Refuses recursion, and calls that are too deep or too many to inline, in all
/// that the public functions reach.
LogicalResult checkCalls(ModuleOp module);

} // namespace mlir::rowq

#endif // ROWQ_LIMITS_LIMITS_H
