//===- rowq-compile.cpp - Compiles a module ahead of time -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "AheadOfTime.h"
#include "Source.h"
#include "rowq/Compiler/Compiler.h"
#include "rowq/Compiler/Tunings.h"
#include "rowq/Limits/Limits.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"

using namespace mlir;
using namespace mlir::rowq;
namespace cl = llvm::cl;
using llvm::createStringError;
using llvm::Error;

namespace {
/// A stage of the compiler, or what this tool makes after the last.
enum class Output : uint8_t {
  Shared = uint8_t(Stage::Object) + 1,
  Launcher,
  Header,
  Description
};
} // namespace

static cl::OptionCategory category("rowq-compile options");
static cl::opt<std::string> sourcePath(cl::Positional, cl::Required,
                                       cl::desc("<file>"), cl::cat(category));
static cl::opt<std::string> outputPath("o", cl::init("-"), cl::cat(category),
                                       cl::value_desc("file"),
                                       cl::desc("Where to write the output"));
static cl::opt<std::string>
    target("target", cl::init("cpu"), cl::cat(category),
           cl::desc("cpu (this machine, the default), cpu:x86-64-v3, "
                    "cpu:aarch64, cuda:sm_90, rocm:gfx942, vulkan and so on"));
static cl::opt<Output> output(
    "emit", cl::desc("What to write"), cl::init(Output(Stage::Assembly)),
    cl::cat(category),
    cl::values(
        clEnumValN(Stage::Fused, "fused", "rowq ops, after fusion"),
        clEnumValN(Stage::Linalg, "linalg", "Loops over linalg ops"),
        clEnumValN(Stage::Vector, "vector", "Loops over vectors"),
        clEnumValN(Stage::Lowered, "lowered", "The LLVM or device dialect"),
        clEnumValN(Stage::LLVMIR, "llvm", "LLVM IR"),
        clEnumValN(Stage::Assembly, "asm", "Assembly or PTX (the default)"),
        clEnumValN(Stage::Object, "obj", "An object file or a device image"),
        clEnumValN(Output::Shared, "shared",
                   "A shared library, for a CPU or CUDA"),
        clEnumValN(Output::Launcher, "launcher",
                   "An object file that holds and launches CUDA kernels"),
        clEnumValN(Output::Header, "header", "The C header, for a CPU or CUDA"),
        clEnumValN(Output::Description, "description",
                   "Bindings and dispatches as JSON, for Vulkan")));
static cl::opt<std::string>
    headerPath("header", cl::value_desc("file"), cl::cat(category),
               cl::desc("Also write the C header here"));
static cl::opt<std::string>
    symbolPrefix("symbol-prefix", cl::value_desc("text"), cl::cat(category),
                 cl::desc("What exported symbols and the header's functions "
                          "start with"));
static cl::opt<bool> noFuse("no-fuse", cl::cat(category),
                            cl::desc("Compile the ops as they are written"));
static cl::opt<std::string>
    tuningsPath("tunings", cl::value_desc("file"), cl::cat(category),
                cl::desc("What `rowq tune` has stored, or none (default: the "
                         "file beside the kernel cache)"));
static cl::opt<bool>
    openmp("openmp", cl::cat(category),
           cl::desc("Use several threads; the code then needs LLVM's libomp"));
static cl::opt<bool> verifyEach("verify-each", cl::cat(category),
                                cl::desc("Verify the IR after each pass"));
static cl::opt<std::string>
    driver("cc", cl::init("cc"), cl::value_desc("program"), cl::cat(category),
           cl::desc("The C compiler that links a shared library"));
static cl::list<std::string>
    linkFlags("link-flag", cl::value_desc("flag"), cl::cat(category),
              cl::desc("One more argument for that compiler"));

static bool isForCPU() { return StringRef(target).split(':').first == "cpu"; }
static bool isForCUDA() { return StringRef(target).split(':').first == "cuda"; }

static SmallString<128> resolve(StringRef path) {
  SmallString<128> resolved;
  if (llvm::sys::fs::real_path(path, resolved)) {
    resolved = path;
    std::ignore = llvm::sys::fs::make_absolute(resolved);
    llvm::sys::path::remove_dots(resolved, /*remove_dot_dot=*/true);
  }
  return resolved;
}

/// Whether two paths name one file, which need not exist yet.
static bool isSameFile(StringRef a, StringRef b) {
  return !a.empty() && !b.empty() && a != "-" && b != "-" &&
         resolve(a) == resolve(b);
}

/// Whether the target has what the other options ask for.
static Error checkTargetSuits() {
  if (openmp && !isForCPU())
    return createStringError("--openmp is for CPUs, but the target is '" +
                             target + "'");
  bool isForC = output == Output::Shared || output == Output::Header;
  bool namesSymbols = !headerPath.empty() || !symbolPrefix.empty();
  if (isForCUDA() && namesSymbols && !isForC && output != Output::Launcher)
    return createStringError("for CUDA, --header and --symbol-prefix describe "
                             "the launcher; add --emit=launcher");
  if (!isForCPU() && !isForCUDA() && (isForC || namesSymbols))
    return createStringError("shared libraries, headers and symbol prefixes "
                             "are for CPUs and CUDA, but the target is '" +
                             target + "'");
  return Error::success();
}

static Error checkOptions() {
  if (Error error = checkTargetSuits())
    return error;
  if (Error error = checkSymbolPrefix(symbolPrefix))
    return error;
  bool isBinary = output == Output(Stage::Object) || output == Output::Shared ||
                  output == Output::Launcher;
  if (isBinary && outputPath == "-" &&
      llvm::sys::Process::StandardOutIsDisplayed())
    return createStringError("the output is binary; name a file with -o");
  if (headerPath == outputPath || isSameFile(headerPath, outputPath))
    return createStringError("--header and -o are both '" + headerPath + "'");
  if (isSameFile(sourcePath, outputPath) || isSameFile(sourcePath, headerPath))
    return createStringError("the output would replace the input '" +
                             sourcePath + "'");
  return resolveTarget(target).takeError();
}

static FailureOr<std::string> orReport(llvm::Expected<std::string> text) {
  if (!text)
    return report(text.takeError());
  return std::move(*text);
}

static llvm::Expected<std::string> findTunings() {
  if (tuningsPath.getNumOccurrences() == 0)
    return readStoredTunings();
  if (tuningsPath == "none")
    return "";
  return readTunings(tuningsPath);
}

static FailureOr<std::string> produce(ModuleOp module, Output what) {
  if (what == Output::Header) {
    FailureOr<std::vector<Signature>> signatures = getSignatures(module);
    if (failed(signatures))
      return failure();
    return orReport(generateHeader(*signatures, symbolPrefix, isForCUDA()));
  }

  CompileOptions options;
  options.target = target;
  options.fuse = !noFuse;
  options.threads = openmp;
  options.standalone = isForCPU();
  options.verifyEach = verifyEach;
  options.symbolPrefix = symbolPrefix;
  if (failed(report(findTunings().moveInto(options.tunings))))
    return failure();
  if (what == Output::Launcher)
    return emitLauncher(module, options);
  if (what == Output::Description)
    return describeKernels(module, options);
  if (what != Output::Shared)
    return emit(module, Stage(what), options);
  FailureOr<std::string> object = isForCUDA()
                                      ? emitLauncher(module, options)
                                      : emit(module, Stage::Object, options);
  if (failed(object))
    return failure();
  std::vector<std::string> flags = linkFlags;
  if (openmp)
    flags.emplace_back("-l:libomp.so.5");
  if (isForCUDA())
    flags.emplace_back("-l:libcuda.so.1");
  return orReport(linkShared(*object, driver, flags));
}

/// Replaces the file whole or not at all.
static LogicalResult write(StringRef path, StringRef bytes) {
  return report(llvm::writeToOutput(path, [&](raw_ostream &os) {
    os << bytes;
    return Error::success();
  }));
}

static LogicalResult run() {
  Source source;
  if (failed(report(checkOptions())) || failed(source.load(sourcePath)))
    return failure();
  FailureOr<std::string> header =
      headerPath.empty() ? std::string()
                         : produce(source.getModule(), Output::Header);
  if (failed(header))
    return failure();
  FailureOr<std::string> bytes = produce(source.getModule(), output);
  // The output comes last, so that any failure leaves it as it was.
  if (failed(bytes) ||
      (!headerPath.empty() && failed(write(headerPath, *header))))
    return failure();
  return write(outputPath, *bytes);
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(argc, argv, "Compiles an MLIR file\n");
  return failed(computeOnLargeStack(run)) ? EXIT_FAILURE : EXIT_SUCCESS;
}
