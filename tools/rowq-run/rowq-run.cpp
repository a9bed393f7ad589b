//===- rowq-run.cpp - Compiles or interprets a function, and runs it ------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Call.h"
#include "Source.h"
#include "rowq/Compiler/Compiler.h"
#include "rowq/Compiler/Tunings.h"
#include "rowq/Limits/Limits.h"
#include "rowq/Reference/Interpreter.h"
#include "rowq/Runtime/Threads.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InitLLVM.h"

#include <chrono>
#include <cmath>
#include <fstream>

using namespace mlir;
using namespace mlir::rowq;
namespace cl = llvm::cl;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

static cl::OptionCategory category("rowq-run options");
static cl::opt<std::string> sourcePath(cl::Positional, cl::Required,
                                       cl::desc("<file>"), cl::cat(category));
static cl::opt<std::string>
    functionName("function", cl::desc("The function, if there are several"),
                 cl::value_desc("name"), cl::cat(category));
static cl::list<std::string> inputTexts(
    "input", cl::value_desc("value"), cl::cat(category),
    cl::desc("The next argument: a .npy file, or an attribute such as "
             "'dense<[1, 2]> : tensor<2xi32>'"));
static cl::list<std::string> outputPaths(
    "output", cl::value_desc("file"), cl::cat(category),
    cl::desc(
        "The .npy file for the next result; without any, they are printed"));
static cl::opt<std::string>
    target("target", cl::desc("cpu (the default), cuda, vulkan and so on"),
           cl::init("cpu"), cl::cat(category));
static cl::opt<bool> interpret("interpret", cl::cat(category),
                               cl::desc("Use the interpreter, not a target"));
static cl::opt<bool> noFuse("no-fuse", cl::cat(category),
                            cl::desc("Compile the ops as they are written"));
static cl::opt<int> threads("num-threads", cl::cat(category),
                            cl::desc("The most CPU threads to use"));
static cl::opt<bool>
    check("check", cl::cat(category),
          cl::desc("Fail unless the interpreter gives the same results"));
static cl::opt<double>
    tolerance("tolerance", cl::init(0), cl::cat(category),
              cl::desc("The absolute difference that --check allows"));
static cl::opt<unsigned>
    repeat("repeat", cl::value_desc("count"), cl::init(0), cl::cat(category),
           cl::desc("Time this many more calls, and report time and memory"));

//===----------------------------------------------------------------------===//
// Measuring
//===----------------------------------------------------------------------===//

/// A figure such as "VmHWM:" from Linux's status file.
static std::optional<int64_t> readKibibytes(StringRef key) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;)
    if (int64_t value = 0; word == key && status >> value)
      return value;
  return std::nullopt;
}

/// Makes the first call, and reports how far it raised the resident memory.
static Error measureMemory(Call &call) {
  bool wasPeakReset = static_cast<bool>(std::ofstream("/proc/self/clear_refs")
                                        << "5" << std::flush);
  std::optional<int64_t> before = readKibibytes("VmRSS:");
  if (Error error = call.run())
    return error;
  std::optional<int64_t> peak = readKibibytes("VmHWM:");
  if (!wasPeakReset || !before || !peak)
    llvm::outs() << "memory: cannot be measured on this system\n";
  else
    llvm::outs() << llvm::formatv(
        "memory: {0:f1} MiB at its peak, beyond inputs and results\n",
        static_cast<double>(std::max<int64_t>(*peak - *before, 0)) / 1024);
  return Error::success();
}

static Error measureTime(Call &call) {
  std::vector<double> times;
  for (unsigned i = 0; i < repeat; ++i) {
    auto start = std::chrono::steady_clock::now();
    if (Error error = call.run())
      return error;
    times.push_back(std::chrono::duration<double, std::milli>(
                        std::chrono::steady_clock::now() - start)
                        .count());
  }
  llvm::sort(times);
  llvm::outs() << llvm::formatv(
      "time: {0:f3} ms median, {1:f3} ms best, of {2} calls\n",
      times[times.size() / 2], times.front(), times.size());
  return Error::success();
}

//===----------------------------------------------------------------------===//
// Checking
//===----------------------------------------------------------------------===//

static Error compare(size_t index, const HostTensor &actual,
                     const HostTensor &expected) {
  if (actual.ref.getShape() != expected.ref.getShape())
    return createStringError(
        llvm::formatv("result {0} is {1}, but the interpreter gives {2}", index,
                      toString(actual.ref.type, actual.ref.getShape()),
                      toString(expected.ref.type, expected.ref.getShape())));
  double largest = 0;
  for (int64_t i = 0, count = actual.getNumElements(); i < count; ++i) {
    long double a = actual.getElement(i), b = expected.getElement(i);
    if (a == b || (std::isnan(a) && std::isnan(b)))
      continue;
    auto difference = static_cast<double>(std::abs(a - b));
    if (!(difference <= tolerance))
      return createStringError(llvm::formatv(
          "element {0} of result {1} is {2}, but the interpreter gives {3} "
          "(--tolerance is {4})",
          i, index, llvm::format("%.9Lg", a), llvm::format("%.9Lg", b),
          llvm::format("%g", tolerance.getValue())));
    largest = std::max(largest, difference);
  }
  llvm::outs() << "check: result " << index << " is within "
               << llvm::format("%.2g", largest) << " of the interpreter's\n";
  return Error::success();
}

static Error checkResults(const Executable &interpreter, size_t function,
                          ArrayRef<HostTensor> inputs,
                          ArrayRef<HostTensor> results) {
  Call call(interpreter, function, /*device=*/nullptr);
  std::vector<HostTensor> expected;
  if (Error error = call.prepare(inputs))
    return error;
  if (Error error = call.run())
    return error;
  if (Error error = call.takeResults().moveInto(expected))
    return error;
  for (size_t i = 0; i < results.size(); ++i)
    if (Error error = compare(i, results[i], expected[i]))
      return error;
  return Error::success();
}

//===----------------------------------------------------------------------===//
// Running
//===----------------------------------------------------------------------===//

static Expected<size_t> findFunction(ArrayRef<Signature> functions) {
  SmallVector<StringRef> names;
  for (const Signature &signature : functions) {
    if (functionName.empty() ? functions.size() == 1
                             : signature.name == functionName)
      return names.size();
    names.push_back(signature.name);
  }
  if (names.empty())
    return createStringError("the module has no public function");
  return createStringError(llvm::formatv(
      "--function is '{0}', expected one of: {1}", functionName.getValue(),
      llvm::make_range(names.begin(), names.end())));
}

static Expected<std::vector<HostTensor>> readInputs(const Signature &signature,
                                                    MLIRContext *context) {
  if (inputTexts.size() != signature.arguments.size())
    return createStringError(llvm::formatv(
        "'{0}' takes {1} arguments, but got {2} of --input", signature.name,
        signature.arguments.size(), inputTexts.size()));
  if (!outputPaths.empty() && outputPaths.size() != signature.results.size())
    return createStringError(llvm::formatv(
        "'{0}' has {1} results, but got {2} of --output", signature.name,
        signature.results.size(), outputPaths.size()));
  std::vector<HostTensor> inputs;
  for (auto [text, spec] : llvm::zip(inputTexts, signature.arguments)) {
    Expected<HostTensor> input = StringRef(text).ends_with(".npy")
                                     ? readNpy(text, spec.type)
                                     : HostTensor::parse(text, context);
    if (Error error = std::move(input).moveInto(inputs.emplace_back()))
      return error;
  }
  return inputs;
}

static Error writeResults(ArrayRef<HostTensor> results) {
  for (auto [index, result] : llvm::enumerate(results)) {
    if (outputPaths.empty()) {
      result.print(llvm::outs() << "result " << index << ": ");
      llvm::outs() << '\n';
    } else if (Error error = writeNpy(outputPaths[index], result.ref)) {
      return error;
    }
  }
  return Error::success();
}

/// Runs `program`, or the interpreter if there is none.
static Error execute(std::optional<Program> program,
                     const Executable *interpreter, MLIRContext *context) {
  Device *device = nullptr;
  std::unique_ptr<Executable> compiled;
  if (program && !program->driver.empty())
    if (Error error = Device::get(program->driver).moveInto(device))
      return error;
  if (program)
    if (Error error = Executable::load(std::move(*program)).moveInto(compiled))
      return error;
  const Executable &executable = compiled ? *compiled : *interpreter;

  size_t function = 0;
  std::vector<HostTensor> inputs, results;
  if (Error error = findFunction(executable.getFunctions()).moveInto(function))
    return error;
  if (Error error = readInputs(executable.getFunctions()[function], context)
                        .moveInto(inputs))
    return error;

  Call call(executable, function, device);
  if (Error error = call.prepare(inputs))
    return error;
  if (Error error = repeat > 0 && !device ? measureMemory(call) : call.run())
    return error;
  if (Error error = repeat > 0 ? measureTime(call) : Error::success())
    return error;
  if (Error error = call.takeResults().moveInto(results))
    return error;
  if (Error error = writeResults(results))
    return error;
  return check ? checkResults(*interpreter, function, inputs, results)
               : Error::success();
}

static Error applyOptions() {
  if (interpret && (check || noFuse || target.getNumOccurrences() > 0))
    return createStringError(
        "--interpret excludes --check, --no-fuse and --target");
  if (threads.getNumOccurrences() == 0)
    return Error::success();
  if (threads < 1 || threads > kMaxThreads)
    return createStringError(
        llvm::formatv("--num-threads is {0}, expected 1 to {1}",
                      threads.getValue(), kMaxThreads));
  setNumThreads(threads);
  return Error::success();
}

static LogicalResult run() {
  Source source;
  if (failed(report(applyOptions())) || failed(source.load(sourcePath)))
    return failure();
  ModuleOp module = source.getModule();

  std::unique_ptr<Executable> interpreter;
  if (interpret || check) {
    auto created = createInterpreter(module);
    if (failed(created))
      return failure();
    interpreter = std::move(*created);
  }
  std::optional<Program> program;
  if (!interpret) {
    CompileOptions options{target, !noFuse};
    options.tunings = readStoredTunings();
    FailureOr<Program> compiled = compile(module, options);
    if (failed(compiled))
      return failure();
    program = std::move(*compiled);
  }
  return report(
      execute(std::move(program), interpreter.get(), module.getContext()));
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(argc, argv, "Runs a function of an MLIR file\n");
  return failed(computeOnLargeStack(run)) ? EXIT_FAILURE : EXIT_SUCCESS;
}
