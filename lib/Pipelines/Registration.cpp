//===- Registration.cpp - Everything a host needs -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rowq/Pipelines/Registration.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "rowq/Dialect/IR/RowQDialect.h"
#include "rowq/Dialect/Transforms/Passes.h"

using namespace mlir;

void rowq::registerCompilerDialects(DialectRegistry &registry) {
  registry.insert<RowQDialect>();
  registerAllDialects(registry);
  registerAllExtensions(registry);
}

void rowq::registerPassesAndPipelines() { registerRowQTransformsPasses(); }
