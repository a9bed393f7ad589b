//===- Compiler.cpp - From a module to machine code -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rowq/Compiler/Compiler.h"

#include "Backend.h"
#include "DeviceImages.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/OpenMP/OpenMPDialect.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Conversion/QuantToRowQ/Passes.h"
#include "rowq/Dialect/Transforms/Passes.h"
#include "rowq/Pipelines/Pipelines.h"
#include "rowq/Runtime/Device.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::rowq;

static void buildPipeline(OpPassManager &pm, Stage stage, const Target &target,
                          const CompileOptions &options) {
  LoweringOptions lowering;
  lowering.target = target.name;
  lowering.fuse = options.fuse;
  lowering.threads = options.threads;
  lowering.standalone = options.standalone;
  lowering.entryPoints = stage > Stage::Linalg;
  for (StringRef tuning : llvm::split(options.tunings, ','))
    if (!tuning.empty())
      lowering.tunings.push_back(tuning.str());
  if (stage == Stage::Fused) {
    pm.addPass(createConvertQuantToRowQPass());
    if (options.fuse)
      pm.addPass(createFusePass());
  } else if (stage == Stage::Linalg) {
    buildLowerToLinalgPipeline(pm, lowering);
  } else if (stage == Stage::Vector) {
    buildLowerToVectorPipeline(pm, lowering);
  } else if (target.kind == Target::Kind::CPU) {
    buildLowerToCPUPipeline(pm, lowering);
  } else {
    buildLowerToGPUPipeline(pm, lowering);
  }
}

namespace {
/// A copy of a module, lowered for a target.
struct Lowered {
  Target target;
  OwningOpRef<ModuleOp> module;
  std::vector<Signature> functions = {};

  /// The module of kernels, or null for a CPU.
  gpu::GPUModuleOp getDeviceModule() {
    auto all = module->getOps<gpu::GPUModuleOp>();
    return all.empty() ? gpu::GPUModuleOp() : *all.begin();
  }
};
} // namespace

/// Names a host op that no conversion took, before LLVM meets its casts.
static LogicalResult checkIsLowered(ModuleOp module) {
  auto check = [](Operation *op) -> WalkResult {
    if (isa<gpu::GPUModuleOp>(op))
      return WalkResult::skip();
    if (isa_and_present<BuiltinDialect, LLVM::LLVMDialect, omp::OpenMPDialect>(
            op->getDialect()))
      return WalkResult::advance();
    return op->emitOpError("cannot be compiled: it has no lowering to LLVM");
  };
  return failure(module.walk<WalkOrder::PreOrder>(check).wasInterrupted());
}

/// Like `Target::parse`, but "cuda" is the calling thread's current device.
static llvm::Expected<Target> findTarget(StringRef text) {
  if (text != "cuda")
    return Target::parse(text);
  llvm::Expected<int> ordinal = Device::getCurrentOrdinal(text);
  llvm::Expected<Device *> device =
      ordinal ? Device::get(text, *ordinal) : ordinal.takeError();
  return device ? Target::parse((*device)->getTarget()) : device.takeError();
}

static FailureOr<Lowered> lower(ModuleOp module, Stage stage,
                                const CompileOptions &options) {
  llvm::Expected<Target> target = findTarget(options.target);
  if (!target)
    return emitError(module.getLoc(), llvm::toString(target.takeError()));
  if (llvm::Error error = checkSymbolPrefix(options.symbolPrefix))
    return emitError(module.getLoc(), llvm::toString(std::move(error)));
  if (failed(verify(module)))
    return failure();
  Lowered lowered{*target, module.clone()};
  if (stage > Stage::Linalg) {
    FailureOr<std::vector<Signature>> functions = getSignatures(module);
    if (failed(functions))
      return failure();
    lowered.functions = std::move(*functions);
  }

  PassManager pm(module.getContext());
  pm.enableVerifier(options.verifyEach || LLVM_ADDRESS_SANITIZER_BUILD);
  buildPipeline(pm, stage, *target, options);
  if (failed(pm.run(*lowered.module)) || failed(verify(*lowered.module)))
    return failure();
  if (stage > Stage::Lowered && failed(checkIsLowered(*lowered.module)))
    return failure();
  return lowered;
}

static FailureOr<std::string> emitKernels(gpu::GPUModuleOp device,
                                          const Target &target, Stage stage) {
  if (target.kind == Target::Kind::Vulkan)
    return emitSPIRV(device, stage);
  FailureOr<std::string> code = runBackend(device, target, stage);
  if (succeeded(code) && target.kind == Target::Kind::ROCm &&
      stage == Stage::Object)
    return linkCodeObject(device.getLoc(), *code);
  return code;
}

/// With a launcher, the host object has no need of the rest of the program.
static FailureOr<Program> build(ModuleOp module, const CompileOptions &options,
                                bool withLauncher) {
  FailureOr<Lowered> lowered = lower(module, Stage::Object, options);
  if (failed(lowered))
    return failure();
  Program program;
  program.target = lowered->target.name;
  program.functions = std::move(lowered->functions);

  if (gpu::GPUModuleOp device = lowered->getDeviceModule()) {
    FailureOr<std::string> image =
        emitKernels(device, lowered->target, Stage::Object);
    if (failed(image))
      return failure();
    if (lowered->target.kind == Target::Kind::Vulkan)
      *image = getDescription(device).str() + '\0' + *image;
    device.erase();
    program.driver = StringRef(program.target).split(':').first;
    program.deviceImage = std::move(*image);
    if (auto names = (*lowered->module)->getAttrOfType<ArrayAttr>(kKernelsAttr))
      for (StringRef name : names.getAsValueRange<StringAttr>())
        program.kernels.push_back(name.str());
  }

  BackendOptions backend;
  if (withLauncher)
    backend = {/*standalone=*/true, options.symbolPrefix, &program};
  FailureOr<std::string> object = runBackend(
      *lowered->module, lowered->target.getHost(), Stage::Object, backend);
  if (failed(object))
    return failure();
  program.hostObject = std::move(*object);
  return program;
}

FailureOr<Program> rowq::compile(ModuleOp module,
                                 const CompileOptions &options) {
  return build(module, options, /*withLauncher=*/false);
}

FailureOr<std::string> rowq::emitLauncher(ModuleOp module,
                                          const CompileOptions &options) {
  if (StringRef(options.target).split(':').first != "cuda")
    return emitError(module.getLoc())
           << "only CUDA kernels have a launcher, but the target is '"
           << options.target << "'";
  CompileOptions standalone = options;
  standalone.standalone = true;
  FailureOr<Program> program = build(module, standalone, /*withLauncher=*/true);
  if (failed(program))
    return failure();
  return std::move(program->hostObject);
}

llvm::Error rowq::checkSymbolPrefix(StringRef prefix) {
  if (prefix.empty() ||
      (!llvm::isDigit(prefix.front()) && llvm::all_of(prefix, [](char c) {
        return llvm::isAlnum(c) || c == '_';
      })))
    return llvm::Error::success();
  return llvm::createStringError(
      "expected a symbol prefix of letters, digits and '_' that starts with "
      "no digit, found '" +
      prefix + "'");
}

FailureOr<std::string> rowq::emit(ModuleOp module, Stage stage,
                                  const CompileOptions &options) {
  FailureOr<Lowered> lowered = lower(module, stage, options);
  if (failed(lowered))
    return failure();
  if (stage > Stage::Lowered) {
    gpu::GPUModuleOp device = lowered->getDeviceModule();
    return device ? emitKernels(device, lowered->target, stage)
                  : runBackend(*lowered->module, lowered->target, stage,
                               {options.standalone, options.symbolPrefix});
  }
  std::string text;
  llvm::raw_string_ostream(text) << *lowered->module << "\n";
  return text;
}

FailureOr<std::string> rowq::describeKernels(ModuleOp module,
                                             const CompileOptions &options) {
  FailureOr<Lowered> lowered = lower(module, Stage::Lowered, options);
  if (failed(lowered))
    return failure();
  if (lowered->target.kind != Target::Kind::Vulkan)
    return emitError(module.getLoc())
           << "only Vulkan kernels have a description, but the target is '"
           << options.target << "'";
  return getDescription(lowered->getDeviceModule()).str();
}

std::string rowq::getPipelineText(const CompileOptions &options) {
  bool isCPU = StringRef(options.target).starts_with("cpu");
  return llvm::formatv("builtin.module(rowq-lower-to-{0}{{target={1} fuse={2} "
                       "threads={3} entry-points=true})",
                       isCPU ? "cpu" : "gpu", options.target, options.fuse,
                       options.threads);
}

llvm::Expected<std::string> rowq::resolveTarget(StringRef target) {
  llvm::Expected<Target> parsed = findTarget(target);
  if (!parsed)
    return parsed.takeError();
  return parsed->name;
}
