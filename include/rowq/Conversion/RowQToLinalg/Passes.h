//===- Passes.h - From rowq to linalg ---------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_CONVERSION_ROWQTOLINALG_PASSES_H
#define ROWQ_CONVERSION_ROWQTOLINALG_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::rowq {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "rowq/Conversion/RowQToLinalg/Passes.h.inc"

/// Adds a pattern for each rowq op. They suit any rewrite driver.
void populateRowQToLinalgPatterns(RewritePatternSet &patterns);

} // namespace mlir::rowq

#endif // ROWQ_CONVERSION_ROWQTOLINALG_PASSES_H
