//===- rowq-opt.cpp - Runs passes on MLIR with the rowq dialect -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Source.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/DialectRegistry.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "rowq/Limits/Limits.h"
#include "rowq/Pipelines/Registration.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/ToolOutputFile.h"

using namespace mlir;
using namespace mlir::rowq;
using llvm::MemoryBuffer;

/// Upstream's driver parses for itself, so each module is first parsed here, in
/// silence, to see that it is within the limits.
static llvm::Error checkLimits(const MemoryBuffer &input, StringRef marker,
                               const DialectRegistry &registry) {
  SmallVector<StringRef> parts = {input.getBuffer()};
  if (!isBytecode(input) && !marker.empty())
    parts = llvm::to_vector(llvm::split(input.getBuffer(), marker));
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.allowUnregisteredDialects();
  ScopedDiagnosticHandler silence(&context, [](Diagnostic &) {});
  for (StringRef part : parts) {
    llvm::SourceMgr sources;
    sources.AddNewSourceBuffer(MemoryBuffer::getMemBufferCopy(part), SMLoc());
    if (llvm::Error error = parseWithinLimits(sources, &context).takeError())
      return error;
  }
  return llvm::Error::success();
}

static LogicalResult run(int argc, char **argv, DialectRegistry &registry) {
  auto [inputPath, outputPath] = registerAndParseCLIOptions(
      argc, argv, "RowQ optimizer driver\n", registry);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return MlirOptMain(argc, argv, inputPath, outputPath, registry);

  llvm::InitLLVM init(argc, argv);
  std::string message;
  std::unique_ptr<MemoryBuffer> input = openInputFile(inputPath, &message);
  if (!input)
    return report(llvm::createStringError(message));
  if (failed(report(dropByteOrderMark(std::move(input)).moveInto(input))) ||
      failed(report(checkLimits(*input, config.inputSplitMarker(), registry))))
    return failure();
  std::unique_ptr<llvm::ToolOutputFile> output =
      openOutputFile(outputPath, &message);
  if (!output)
    return report(llvm::createStringError(message));
  if (failed(MlirOptMain(output->os(), std::move(input), registry, config)))
    return failure();
  output->keep();
  return success();
}

int main(int argc, char **argv) {
  registerAllPasses();
  registerPassesAndPipelines();

  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerCompilerDialects(registry);
  return asMainReturnCode(
      computeOnLargeStack([&] { return run(argc, argv, registry); }));
}
