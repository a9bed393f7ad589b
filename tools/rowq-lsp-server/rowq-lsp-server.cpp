//===- rowq-lsp-server.cpp - Editor support for rowq IR -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"
#include "rowq/Limits/Limits.h"
#include "rowq/Pipelines/Registration.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::rowq::registerCompilerDialects(registry);
  return mlir::failed(mlir::rowq::computeOnLargeStack(
      [&] { return mlir::MlirLspServerMain(argc, argv, registry); }));
}
