//===- Module.cpp - Parsing, transforming and compiling from C ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Listing.h"
#include "Support.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/IR/Verifier.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "rowq/Compiler/Compiler.h"
#include "rowq/Compiler/Tunings.h"
#include "rowq/Dialect/IR/RowQDialect.h"
#include "rowq/Limits/Limits.h"
#include "rowq/Pipelines/Registration.h"
#include "rowq/Reference/Interpreter.h"
#include "rowq/Runtime/FloatMode.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SourceMgr.h"

#include <mutex>

using namespace mlir;
using namespace mlir::rowq;

static_assert(RowqStageObject == static_cast<int>(Stage::Object));

/// A context without threads, so that the process can fork.
static std::shared_ptr<MLIRContext> createContext() {
  return std::make_shared<MLIRContext>(MLIRContext::Threading::DISABLED);
}

static RowqSeverity getSeverity(const Diagnostic &diagnostic) {
  switch (diagnostic.getSeverity()) {
  case DiagnosticSeverity::Error:
    return RowqSeverityError;
  case DiagnosticSeverity::Warning:
    return RowqSeverityWarning;
  case DiagnosticSeverity::Remark:
    return RowqSeverityRemark;
  case DiagnosticSeverity::Note:
    return RowqSeverityNote;
  }
  llvm_unreachable("unknown severity");
}

static void record(capi::Diagnostics &records, const Diagnostic &diagnostic) {
  RowqSeverity severity = getSeverity(diagnostic);
  if (auto at = diagnostic.getLocation()->findInstanceOf<FileLineColRange>())
    records.add(severity, at.getFilename(), at.getStartLine(),
                at.getStartColumn(), diagnostic.str());
  else
    records.add(severity, "", 0, 0, diagnostic.str());
  for (const Diagnostic &note : diagnostic.getNotes())
    record(records, note);
}

struct RowqModule {
  explicit RowqModule(MLIRContext *borrowed)
      : ownContext(borrowed ? nullptr : createContext()),
        context(borrowed ? borrowed : ownContext.get()) {
    if (ownContext)
      context->printOpOnDiagnostic(false);
    rowqRegisterDialects(context);
  }

  ~RowqModule() {
    runOnLargeStack([&] { op = nullptr; });
  }

  /// Runs `action`, and keeps its diagnostics.
  RowqError *diagnose(llvm::function_ref<LogicalResult()> action) {
    // MLIR and LLVM fold some constants with this thread's own arithmetic.
    StandardFloatMode mode;
    diagnostics.clear();
    records = {};
    llvm::raw_string_ostream os(diagnostics);
    SourceMgrDiagnosticHandler handler(sources, context, os);
    // The later handler comes first, and passes each one on by failing.
    ScopedDiagnosticHandler recorder(context, [&](Diagnostic &diagnostic) {
      record(records, diagnostic);
      return failure();
    });
    if (succeeded(computeOnLargeStack(action)))
      return nullptr;
    return capi::fail(RowqErrorCompile, StringRef(diagnostics).rtrim(),
                      records);
  }

  std::shared_ptr<MLIRContext> ownContext;
  MLIRContext *context;
  llvm::SourceMgr sources;
  OwningOpRef<ModuleOp> op;
  std::string diagnostics;
  capi::Diagnostics records;
  std::string tunings;
  /// Null until it is asked for.
  std::unique_ptr<capi::Listing> listing;
};

void rowqRegisterDialects(void *mlirContext) {
  DialectRegistry registry;
  registerCompilerDialects(registry);
  auto *context = static_cast<MLIRContext *>(mlirContext);
  context->appendDialectRegistry(registry);
  context->loadDialect<RowQDialect>();
}

RowqError *rowqModuleParse(void *mlirContext, const char *source, size_t size,
                           RowqModule **module) {
  auto result =
      std::make_unique<RowqModule>(static_cast<MLIRContext *>(mlirContext));
  if (RowqError *error = result->diagnose([&] {
        result->op = readModule(
            llvm::MemoryBuffer::getMemBufferCopy({source, size}, "input"),
            result->sources, result->context);
        return success(static_cast<bool>(result->op));
      }))
    return error;
  *module = result.release();
  return nullptr;
}

RowqError *rowqModuleCopyFromMlir(const void *mlirModule, RowqModule **module) {
  ModuleOp original = ModuleOp::getFromOpaquePointer(mlirModule);
  auto result = std::make_unique<RowqModule>(original.getContext());
  if (RowqError *error = result->diagnose([&]() -> LogicalResult {
        if (llvm::Error excess = checkNesting(original))
          return emitError(UnknownLoc::get(result->context),
                           llvm::toString(std::move(excess)));
        if (failed(verify(original)))
          return failure();
        result->op = original.clone();
        return success();
      }))
    return error;
  *module = result.release();
  return nullptr;
}

const void *rowqModuleGetMlir(RowqModule *module) {
  return module->op->getAsOpaquePointer();
}

void rowqModuleDestroy(RowqModule *module) { delete module; }

const char *rowqModuleGetDiagnostics(const RowqModule *module) {
  return module->diagnostics.c_str();
}

const RowqDiagnostic *rowqModuleGetDiagnostic(const RowqModule *module,
                                              size_t index) {
  return module->records.get(index);
}

RowqBytes rowqModulePrint(RowqModule *module, bool generic) {
  StandardFloatMode mode;
  std::string text;
  llvm::raw_string_ostream os(text);
  runOnLargeStack([&] {
    module->op->print(os, OpPrintingFlags().printGenericOpForm(generic));
  });
  return capi::copyBytes(text);
}

RowqError *rowqModuleWriteBytecode(RowqModule *module, RowqBytes *bytecode) {
  return module->diagnose([&] {
    std::string bytes;
    llvm::raw_string_ostream os(bytes);
    if (failed(writeBytecodeToFile(*module->op, os)))
      return failure();
    *bytecode = capi::copyBytes(bytes);
    return success();
  });
}

const RowqFunctionInfo *rowqModuleGetFunction(RowqModule *module,
                                              size_t index) {
  if (!module->listing)
    runOnLargeStack([&] {
      module->listing = std::make_unique<capi::Listing>(*module->op);
    });
  return module->listing->get(index);
}

static RowqError *runPipeline(RowqModule *module, const char *pipeline) {
  static std::once_flag registered;
  std::call_once(registered, [] {
    registerAllPasses();
    registerPassesAndPipelines();
  });

  StringRef text = StringRef(pipeline).trim();
  if (text.ends_with(")") && text.consume_front("builtin.module("))
    text = text.drop_back();
  PassManager manager(module->context, ModuleOp::getOperationName(),
                      PassManager::Nesting::Implicit);
  std::string message;
  llvm::raw_string_ostream os(message);
  if (failed(parsePassPipeline(text, manager, os)))
    return capi::fail(RowqErrorValue, "bad pipeline '" + Twine(pipeline) +
                                          "': " + StringRef(message).rtrim());

  return module->diagnose([&] {
    OwningOpRef<ModuleOp> copy = module->op->clone();
    if (failed(manager.run(*copy)))
      return failure();
    module->op = std::move(copy);
    module->listing = nullptr;
    return success();
  });
}

RowqError *rowqModuleRunPipeline(RowqModule *module, const char *pipeline) {
  // Pipelines nest as well.
  if (llvm::Error excess = checkText(pipeline))
    return capi::fail(RowqErrorValue,
                      "bad pipeline: " + llvm::toString(std::move(excess)));
  return computeOnLargeStack([&] { return runPipeline(module, pipeline); });
}

static CompileOptions unwrap(RowqCompileOptions options) {
  CompileOptions result;
  result.target = capi::getTarget(options);
  result.fuse = !options.disableFusion;
  return result;
}

/// Names the chip while still on the caller's thread, whose current device
/// decides it. The compiler reports a target that is bad.
static CompileOptions resolve(RowqModule *module, RowqCompileOptions options) {
  CompileOptions result = unwrap(options);
  result.tunings = module->tunings;
  result.target = llvm::expectedToOptional(resolveTarget(result.target))
                      .value_or(result.target);
  return result;
}

RowqBytes rowqGetCacheDirectory() {
  return capi::copyBytes(getCacheDirectory());
}

RowqBytes rowqReadStoredTunings() {
  return capi::copyBytes(readStoredTunings());
}

void rowqModuleSetTunings(RowqModule *module, const char *tunings) {
  module->tunings = tunings;
}

RowqBytes rowqGetPipelineText(RowqCompileOptions options) {
  return capi::copyBytes(getPipelineText(unwrap(options)));
}

RowqError *rowqModuleEmit(RowqModule *module, RowqStage stage,
                          RowqCompileOptions options, RowqBytes *output) {
  if (static_cast<unsigned>(stage) > RowqStageObject)
    return capi::fail(RowqErrorValue,
                      "there is no stage " + Twine(static_cast<int>(stage)));
  CompileOptions resolved = resolve(module, options);
  return module->diagnose([&] {
    FailureOr<std::string> emitted =
        emit(*module->op, static_cast<Stage>(stage), resolved);
    if (failed(emitted))
      return failure();
    *output = capi::copyBytes(*emitted);
    return success();
  });
}

static RowqError *compileModule(RowqModule *module, RowqCompileOptions options,
                                FailureOr<Program> &program) {
  CompileOptions resolved = resolve(module, options);
  return module->diagnose([&]() -> LogicalResult {
    program = compile(*module->op, resolved);
    return program;
  });
}

RowqError *rowqModuleCompileToProgram(RowqModule *module,
                                      RowqCompileOptions options,
                                      RowqBytes *program) {
  FailureOr<Program> compiled;
  if (RowqError *error = compileModule(module, options, compiled))
    return error;
  *program = capi::copyBytes(compiled->serialize());
  return nullptr;
}

RowqError *rowqModuleCompile(RowqModule *module, RowqCompileOptions options,
                             RowqExecutable **executable) {
  if (capi::getTarget(options) == "interpreter")
    return module->diagnose([&] {
      auto interpreter = createInterpreter(*module->op);
      if (failed(interpreter))
        return failure();
      *executable = capi::wrap(std::move(*interpreter), module->ownContext);
      return success();
    });

  FailureOr<Program> compiled;
  if (RowqError *error = compileModule(module, options, compiled))
    return error;
  return capi::load(std::move(*compiled), executable);
}
