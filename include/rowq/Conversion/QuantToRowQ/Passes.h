//===- Passes.h - Import from the quant dialect -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_CONVERSION_QUANTTOROWQ_PASSES_H
#define ROWQ_CONVERSION_QUANTTOROWQ_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir {
class RewritePatternSet;
} // namespace mlir

namespace mlir::rowq {

#define GEN_PASS_DECL
#include "rowq/Conversion/QuantToRowQ/Passes.h.inc"

/// Apply these with folding turned off: `quant.dcast` folds away the rounding
/// of a `quant.qcast` before it.
void populateQuantToRowQPatterns(RewritePatternSet &patterns);

#define GEN_PASS_REGISTRATION
#include "rowq/Conversion/QuantToRowQ/Passes.h.inc"

} // namespace mlir::rowq

#endif // ROWQ_CONVERSION_QUANTTOROWQ_PASSES_H
