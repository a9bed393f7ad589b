//===- DeviceImages.cpp - Images that LLVM alone cannot make --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DeviceImages.h"

#include "mlir/Dialect/SPIRV/IR/SPIRVOps.h"
#include "mlir/Target/SPIRV/Serialization.h"
#include "rowq/Codegen/SPIRV/Passes.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"

using namespace mlir;
using namespace mlir::rowq;

FailureOr<std::string> rowq::emitSPIRV(gpu::GPUModuleOp module, Stage stage) {
  spirv::ModuleOp shader = *module.getOps<spirv::ModuleOp>().begin();
  if (stage == Stage::LLVMIR)
    return emitError(module.getLoc(), "Vulkan code never becomes LLVM IR");
  if (stage == Stage::Assembly) {
    std::string text;
    llvm::raw_string_ostream(text)
        << OpWithFlags(shader, OpPrintingFlags().useLocalScope()) << "\n";
    return text;
  }
  SmallVector<uint32_t, 0> words;
  if (failed(spirv::serialize(shader, words)))
    return failure();
  return std::string(reinterpret_cast<const char *>(words.data()),
                     words.size_in_bytes());
}

StringRef rowq::getDescription(gpu::GPUModuleOp module) {
  return module->getAttrOfType<StringAttr>(kDescriptionAttr);
}

FailureOr<std::string> rowq::linkCodeObject(Location loc, StringRef object) {
  // An older linker may not know this version of the code object's ABI.
  std::string versioned = "ld.lld-" + std::to_string(LLVM_VERSION_MAJOR);
  llvm::ErrorOr<std::string> linker = llvm::sys::findProgramByName(versioned);
  if (!linker)
    linker = llvm::sys::findProgramByName("ld.lld");
  if (!linker)
    return emitError(loc) << "an AMD code object needs " << versioned
                          << " or ld.lld on the PATH";

  // The linker replaces its input.
  SmallString<128> path;
  if (std::error_code code =
          llvm::sys::fs::createTemporaryFile("rowq", "hsaco", path))
    return emitError(loc, "cannot create a temporary file: ") << code.message();
  llvm::FileRemover remover(path);
  if (llvm::Error error = llvm::writeToOutput(path, [&](raw_ostream &os) {
        os << object;
        return llvm::Error::success();
      }))
    return emitError(loc, llvm::toString(std::move(error)));
  if (llvm::sys::ExecuteAndWait(
          *linker, {*linker, "-shared", "--no-undefined", path, "-o", path}))
    return emitError(loc) << *linker << " could not link the code object";
  auto linked = llvm::MemoryBuffer::getFile(path);
  if (!linked)
    return emitError(loc, "cannot read the code object: ")
           << linked.getError().message();
  return (*linked)->getBuffer().str();
}
