//===- Source.cpp - The module that a tool works on -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Source.h"

#include "mlir/Support/FileUtilities.h"
#include "rowq/Limits/Limits.h"
#include "rowq/Pipelines/Registration.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace mlir::rowq;

Source::Source()
    : context(MLIRContext::Threading::DISABLED), handler(manager, &context) {
  DialectRegistry registry;
  registerCompilerDialects(registry);
  context.appendDialectRegistry(registry);
  context.printOpOnDiagnostic(false);
}

LogicalResult Source::load(StringRef path) {
  std::string message;
  std::unique_ptr<llvm::MemoryBuffer> file = openInputFile(path, &message);
  if (!file)
    return report(llvm::createStringError(message));
  module = readModule(std::move(file), manager, &context);
  return success(static_cast<bool>(module));
}

LogicalResult rowq::report(llvm::Error error) {
  if (!error)
    return success();
  llvm::WithColor::error() << llvm::toString(std::move(error)) << '\n';
  return failure();
}
