//===- Compiler.h - From a module to machine code ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_COMPILER_COMPILER_H
#define ROWQ_COMPILER_COMPILER_H

#include "mlir/IR/BuiltinOps.h"
#include "rowq/Runtime/Program.h"

namespace mlir::rowq {

class RowFormatAttr;

/// The points at which compilation can be shown, in order.
enum class Stage : uint8_t {
  Fused,
  Linalg,
  Vector,
  /// The LLVM dialect, and for a GPU its device dialect.
  Lowered,
  LLVMIR,
  /// For CUDA, PTX.
  Assembly,
  /// For a GPU, the device image.
  Object,
};

struct CompileOptions {
  /// "cpu" (this machine), "cpu:x86-64-v3", "cpu:aarch64", "cuda" (the first
  /// device), "cuda:sm_90", "rocm:gfx942", "vulkan" and so on.
  std::string target = "cpu";
  bool fuse = true;
  /// Whether CPU code calls OpenMP.
  bool threads = true;
  /// Whether CPU code is for a program without RowQ's runtime.
  bool standalone = false;
  /// Whether to verify the IR after each pass. A build with sanitizers always
  /// does.
  bool verifyEach = false;
  /// Goes before each symbol that `emit` exports from CPU code, or that
  /// `emitLauncher` does, so that one program can link several modules.
  std::string symbolPrefix = {};
  /// Measured tilings for a CPU, with commas between them. See Tunings.h.
  std::string tunings = {};
};

// The context needs what `registerCompilerDialects` adds. These leave `module`
// as it is, and report failures as diagnostics.

FailureOr<Program> compile(ModuleOp module, const CompileOptions &options = {});

FailureOr<std::string> emit(ModuleOp module, Stage stage,
                            const CompileOptions &options = {});

/// For CUDA, a host object file that holds the kernels and launches them with
/// the driver alone, as docs/abi.md describes.
FailureOr<std::string> emitLauncher(ModuleOp module,
                                    const CompileOptions &options);

/// Fails unless `prefix` is empty or can start a name in C.
llvm::Error checkSymbolPrefix(StringRef prefix);

/// For Vulkan, the bindings, push constants and workgroup size of each kernel,
/// and the dispatches of each function, as the JSON of docs/vulkan.md.
FailureOr<std::string> describeKernels(ModuleOp module,
                                       const CompileOptions &options);

/// The `rowq-opt` pass pipeline that `compile` runs, for repeating a failure.
std::string getPipelineText(const CompileOptions &options);

/// The public functions with a body. An integer result is unsigned if a rowq op
/// made it as packed rows or unsigned codes.
FailureOr<std::vector<Signature>> getSignatures(ModuleOp module);

/// Spells `format` without its alignment, which a tensor's sizes already tell.
std::string getLayoutName(RowFormatAttr format);

/// Resolves "cpu" and "cuda" to the chip at hand, so that the result can key a
/// cache. Fails on a target that does not exist.
llvm::Expected<std::string> resolveTarget(StringRef target);

} // namespace mlir::rowq

#endif // ROWQ_COMPILER_COMPILER_H
