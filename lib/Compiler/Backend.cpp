//===- Backend.cpp - From the LLVM dialect to machine code ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Backend.h"

#include "FloatModeGuard.h"
#include "Launcher.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ScalarEvolution.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Scalar/EarlyCSE.h"
#include "llvm/Transforms/Scalar/SeparateConstOffsetFromGEP.h"
#include "llvm/Transforms/Utils/CodeExtractor.h"
#include "llvm/Transforms/Utils/Local.h"

using namespace mlir;
using namespace mlir::rowq;

namespace {
/// Keeps errors, on which LLVM would otherwise end the process.
struct ErrorCollector : llvm::DiagnosticHandler {
  explicit ErrorCollector(std::string &text) : stream(text) {}

  bool handleDiagnostics(const llvm::DiagnosticInfo &info) override {
    if (info.getSeverity() == llvm::DS_Error) {
      llvm::DiagnosticPrinterRawOStream printer(stream);
      info.print(printer);
    }
    return true;
  }

  llvm::raw_string_ostream stream;
};

/// PTX splits a load into parts as small as its known alignment. LLVM's own
/// inference gives up six operations deep, short of where a row's block starts.
struct AlignLoads : llvm::PassInfoMixin<AlignLoads> {
  static llvm::PreservedAnalyses run(llvm::Function &function,
                                     llvm::FunctionAnalysisManager &analyses) {
    constexpr uint32_t kMostZeros = 4;
    auto &evolution =
        analyses.getResult<llvm::ScalarEvolutionAnalysis>(function);
    for (llvm::Instruction &instruction : llvm::instructions(function))
      if (auto *load = dyn_cast<llvm::LoadInst>(&instruction)) {
        uint32_t zeros = evolution.getMinTrailingZeros(
            evolution.getSCEV(load->getPointerOperand()));
        load->setAlignment(std::max(
            load->getAlign(), llvm::Align(1U << std::min(zeros, kMostZeros))));
      }
    return llvm::PreservedAnalyses::all();
  }
};
} // namespace

/// For each loop, LLVM takes time in proportion to the whole function. So where
/// many nests lie side by side, be they kernels or the kinds of table in a
/// batch, each gets a function.
static void outlineManyLoops(llvm::Function &function) {
  constexpr size_t kMostLoops = 32;
  llvm::DominatorTree dominators(function);
  llvm::LoopInfo loops(dominators);
  SmallVector<SmallVector<llvm::BasicBlock *>> nests;
  SmallVector<ArrayRef<llvm::Loop *>> families = {loops.getTopLevelLoops()};
  while (!families.empty()) {
    ArrayRef<llvm::Loop *> siblings = families.pop_back_val();
    for (llvm::Loop *loop : siblings) {
      if (siblings.size() <= kMostLoops)
        families.push_back(loop->getSubLoops());
      else if (loop->isOutermost() || !loop->isInnermost())
        nests.emplace_back(loop->getBlocks());
    }
  }
  if (nests.empty())
    return;

  // Otherwise a nest would take whole descriptors, and lose their constants.
  for (llvm::BasicBlock *block : llvm::ReversePostOrderTraversal(&function))
    llvm::SimplifyInstructionsInBlock(block);
  llvm::CodeExtractorAnalysisCache cache(function);
  for (ArrayRef<llvm::BasicBlock *> nest : nests)
    if (llvm::Function *outlined =
            llvm::CodeExtractor(nest).extractCodeRegion(cache))
      outlined->addFnAttr(llvm::Attribute::NoInline);
}

static void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  if (!machine.getTargetTriple().isGPU())
    for (llvm::Function *function :
         llvm::to_vector(llvm::make_pointer_range(module)))
      if (!function->isDeclaration())
        outlineManyLoops(*function);

  // Kernels come tiled and unrolled. Only other dialects' loops are scalar.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopUnrolling = false;
  tuning.LoopInterleaving = false;
  tuning.SLPVectorization = false;

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine, tuning);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraphs);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraphs, modules);
  // Keeps one address for a row, in place of a register for each of its pieces.
  builder.registerOptimizerLastEPCallback([&](llvm::ModulePassManager &passes,
                                              auto...) {
    llvm::FunctionPassManager last;
    last.addPass(llvm::SeparateConstOffsetFromGEPPass());
    last.addPass(llvm::EarlyCSEPass());
    if (machine.getTargetTriple().isNVPTX())
      last.addPass(AlignLoads());
    passes.addPass(llvm::createModuleToFunctionPassAdaptor(std::move(last)));
  });
  builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O2)
      .run(module, modules);
}

static llvm::Error addPrefix(llvm::Module &module, StringRef prefix) {
  // One symbol's new name may be another's old one, so all of those go first.
  SmallVector<std::pair<llvm::GlobalValue *, std::string>> renamed;
  for (llvm::GlobalValue &global : module.global_values())
    if (!global.isDeclaration() && !global.hasLocalLinkage()) {
      renamed.emplace_back(&global, (prefix + global.getName()).str());
      global.setName("");
    }
  for (auto &[global, name] : renamed) {
    global->setName(name);
    if (global->getName() != name)
      return llvm::createStringError("the symbol '" + name +
                                     "' is taken; choose another prefix");
  }
  return llvm::Error::success();
}

/// Takes `module` from its translation to what the code emitter is to see.
static llvm::Error finish(llvm::Module &module, llvm::TargetMachine &machine,
                          const BackendOptions &options) {
  module.setTargetTriple(machine.getTargetTriple());
  module.setDataLayout(machine.createDataLayout());
  if (options.launched)
    if (llvm::Error error = addLauncher(module, *options.launched))
      return error;
  for (llvm::Function &function : module)
    function.setDoesNotThrow();
  optimize(module, machine);
  if (options.standalone)
    guardFloatMode(module);
  if (options.launched)
    hideRunFunctions(module, *options.launched);
  return options.symbolPrefix.empty() ? llvm::Error::success()
                                      : addPrefix(module, options.symbolPrefix);
}

FailureOr<std::string> rowq::runBackend(Operation *module, const Target &target,
                                        Stage stage,
                                        const BackendOptions &options) {
  std::string errors;
  llvm::LLVMContext context;
  context.setDiagnosticHandler(std::make_unique<ErrorCollector>(errors));
  std::unique_ptr<llvm::Module> translated =
      translateModuleToLLVMIR(module, context, "rowq");
  if (!translated)
    return failure();
  std::unique_ptr<llvm::TargetMachine> machine = target.createMachine();
  if (llvm::Error error = finish(*translated, *machine, options))
    return emitError(module->getLoc(), llvm::toString(std::move(error)));

  SmallString<0> output;
  llvm::raw_svector_ostream stream(output);
  if (stage == Stage::LLVMIR) {
    stream << *translated;
  } else {
    // The driver assembles PTX.
    bool isText = stage == Stage::Assembly || target.kind == Target::Kind::CUDA;
    // Comments mark the loops and the spills.
    machine->Options.MCOptions.AsmVerbose =
        isText && target.kind == Target::Kind::CPU;
    llvm::legacy::PassManager passes;
    if (machine->addPassesToEmitFile(passes, stream, nullptr,
                                     isText
                                         ? llvm::CodeGenFileType::AssemblyFile
                                         : llvm::CodeGenFileType::ObjectFile))
      errors = "it has no code emitter";
    else
      passes.run(*translated);
  }
  if (!errors.empty())
    return emitError(module->getLoc())
           << "LLVM could not compile for " << target.name << ": " << errors;
  return output.str().str();
}
