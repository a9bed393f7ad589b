//===- Passes.h - From linalg to machine-level dialects ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_CODEGEN_PASSES_H
#define ROWQ_CODEGEN_PASSES_H

#include "mlir/Pass/Pass.h"
#include "rowq/Support/Target.h"

namespace mlir {
class ModuleOp;
} // namespace mlir

namespace mlir::rowq {

#define GEN_PASS_DECL
#include "rowq/Codegen/Passes.h.inc"

#define GEN_PASS_REGISTRATION
#include "rowq/Codegen/Passes.h.inc"

/// Marks the functions that `--rowq-create-entry-points` makes.
inline constexpr StringLiteral kEntryAttr = "rowq_kernel.entry";
/// Lists a module's GPU kernels, in the order that launches number them.
inline constexpr StringLiteral kKernelsAttr = "rowq_kernel.kernels";

/// Like `Target::parse`, but reports failure as a diagnostic at `op`.
FailureOr<Target> parseTarget(Operation *op, StringRef text);

/// What `--rowq-check-sizes` does.
void insertSizeChecks(Operation *root, bool foreignOps);

/// Replaces each `rowq_kernel.report` in `root` with a `cf.assert`.
void convertReportsToAsserts(Operation *root);

/// Adds patterns that spell conversions to and from fp8 in integer, f16 and f32
/// arithmetic, on scalars and vectors.
void populateExpandFp8Patterns(RewritePatternSet &patterns);

/// Adds a pattern that spells `rowq_kernel.to_byte` in f32 and integer
/// arithmetic, on scalars and vectors.
void populateExpandToBytePatterns(RewritePatternSet &patterns);

/// Adds a pattern of the lowest benefit that spells `rowq_kernel.lookup` in
/// selects and shifts, on scalars and vectors.
void populateExpandLookupPatterns(RewritePatternSet &patterns);

/// Adds a pattern of the lowest benefit that spells `rowq_kernel.dot` on
/// vectors in shuffles and 32-bit arithmetic.
void populateExpandDotPatterns(RewritePatternSet &patterns);

/// Adds the patterns for a target on which each task has one thread.
void populateSingleLanePatterns(RewritePatternSet &patterns);

} // namespace mlir::rowq

#endif // ROWQ_CODEGEN_PASSES_H
