//===- Header.cpp - The C header of a compiled module ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "AheadOfTime.h"

#include "rowq/Runtime/Program.h"
#include "rowq/Support/Fault.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

using namespace llvm;
using namespace mlir::rowq;

//===----------------------------------------------------------------------===//
// What all headers share
//===----------------------------------------------------------------------===//

namespace {
struct Status {
  StringRef name;
  int value;
  /// With {0}, {1} and {2} in place of the details.
  StringRef message;
};
} // namespace

static StringRef getStatusName(Fault fault) {
  switch (fault) {
  case Fault::None:
    return "Ok";
  case Fault::Index:
    return "Index";
  case Fault::MappedRow:
    return "MappedRow";
  case Fault::Offset:
    return "Offset";
  case Fault::ZeroPoint:
    return "ZeroPoint";
  case Fault::UnrepresentableRow:
    return "UnrepresentableRow";
  case Fault::TableExtent:
    return "TableExtent";
  case Fault::SizeMismatch:
    return "SizeMismatch";
  case Fault::SizeMultiple:
    return "SizeMultiple";
  case Fault::SliceBounds:
    return "SliceBounds";
  case Fault::Assertion:
    return "Assertion";
  case Fault::OutOfMemory:
    return "OutOfMemory";
  case Fault::LoopLimit:
    return "LoopLimit";
  case Fault::DivisionByZero:
    return "DivisionByZero";
  case Fault::DivisionOverflow:
    return "DivisionOverflow";
  case Fault::AffineDivisor:
    return "AffineDivisor";
  case Fault::LoopStep:
    return "LoopStep";
  case Fault::LoopOverflow:
    return "LoopOverflow";
  case Fault::NegativeSize:
    return "NegativeSize";
  case Fault::SizeOverflow:
    return "SizeOverflow";
  case Fault::TooFewRows:
    return "TooFewRows";
  case Fault::TooManyRows:
    return "TooManyRows";
  }
  llvm_unreachable("unknown fault");
}

/// What kernels report, then what the header's own checks do.
static SmallVector<Status> getStatuses() {
  SmallVector<Status> statuses;
  for (int value : seq_inclusive(0, static_cast<int>(Fault::Last))) {
    auto fault = static_cast<Fault>(value);
    statuses.push_back(
        {getStatusName(fault), value, getMessageTemplate(fault)});
  }
  statuses.append(
      {{"BadSize", 100,
        "dimension {1} of operand {0} has size {2}, which is negative or too "
        "large"},
       {"BadAddress", 101, "operand {0} is null or not aligned to {1} bytes"},
       {"ResultSize", 102, "operand {0}, a result, has size {1}, expected {2}"},
       {"Overlap", 103, "operand {0}, a result, overlaps operand {1}"},
       {"Driver", 104, "the CUDA driver gave error {0}"}});
  return statuses;
}

/// Prints the format and the values that `snprintf` takes for `message`.
static void printFormat(raw_ostream &os, StringRef message) {
  std::string values;
  os << '"';
  for (; !message.empty(); message = message.drop_front()) {
    if (!message.consume_front("{")) {
      os << message.front();
      continue;
    }
    os << "%lld";
    values += formatv(", (long long)fault->details[{0}]", message.front());
    message = message.drop_front();
  }
  os << '"' << values;
}

static constexpr StringLiteral kHelpers = R"(
typedef struct RowqOperand {
  const void *data;
  int64_t width;
  int rank;
  int64_t sizes[8];
} RowqOperand;

static inline RowqStatus rowqSetFault(RowqFault *fault, RowqStatus status,
                                      int64_t a, int64_t b, int64_t c) {
  fault->claimed = 0;
  fault->status = (int32_t)status;
  fault->details[0] = a;
  fault->details[1] = b;
  fault->details[2] = c;
  return status;
}

/* Sets bytes[i] to the size of operand i, for each of the first `count`. */
static inline RowqStatus rowqMeasure(const RowqOperand *operands, int count,
                                     uint64_t *bytes, RowqFault *fault) {
  for (int i = 0; i < count; ++i) {
    int64_t product = operands[i].width;
    int isEmpty = 0;
    for (int d = 0; d < operands[i].rank; ++d) {
      int64_t size = operands[i].sizes[d];
      if (size < 0 || (size > 0 && product > INT64_MAX / size))
        return rowqSetFault(fault, RowqStatusBadSize, i, d, size);
      isEmpty |= size == 0;
      product *= size == 0 ? 1 : size;
    }
    bytes[i] = isEmpty ? 0 : (uint64_t)product;
  }
  return RowqStatusOk;
}

static inline RowqStatus rowqCheckAddresses(const RowqOperand *operands,
                                            int firstResult, int count,
                                            const uint64_t *bytes,
                                            RowqFault *fault) {
  for (int i = 0; i < count; ++i) {
    uintptr_t start = (uintptr_t)operands[i].data;
    if (bytes[i] == 0)
      continue;
    if (start == 0 || start % (uintptr_t)operands[i].width != 0)
      return rowqSetFault(fault, RowqStatusBadAddress, i, operands[i].width, 0);
    for (int j = 0; i >= firstResult && j < i; ++j) {
      uintptr_t other = (uintptr_t)operands[j].data;
      if (bytes[j] != 0 && (start - other < bytes[j] || other - start < bytes[i]))
        return rowqSetFault(fault, RowqStatusOverlap, i, j, 0);
    }
  }
  return RowqStatusOk;
}

static inline RowqStatus rowqAddDriverResult(RowqFault *fault, int result) {
  return result == 0 ? (RowqStatus)fault->status
                     : rowqSetFault(fault, RowqStatusDriver, result, 0, 0);
}

static inline uint64_t rowqToWord(const void *value, size_t size) {
  uint64_t word = 0;
  memcpy(&word, value, size);
  return word;
}
)";

static void printCommonPart(raw_ostream &os) {
  SmallVector<Status> statuses = getStatuses();
  os << "#ifndef ROWQ_KERNEL_SUPPORT\n#define ROWQ_KERNEL_SUPPORT\n\n"
     << "typedef enum RowqStatus {\n";
  for (const Status &status : statuses)
    os << "  RowqStatus" << status.name << " = " << status.value << ",\n";
  os << R"(} RowqStatus;

typedef struct RowqFault {
  int32_t claimed;
  int32_t status;
  int64_t details[3];
} RowqFault;

/* Writes the message for `fault`, as snprintf does. */
static inline int rowqFormatFault(char *text, size_t size,
                                  const RowqFault *fault) {
  switch (fault->status) {
)";
  for (const Status &status : statuses) {
    os << "  case RowqStatus" << status.name
       << ":\n    return snprintf(text, size, ";
    printFormat(os, status.message);
    os << ");\n";
  }
  os << "  default:\n    return snprintf(text, size, \"unknown fault\");\n  "
        "}\n}\n"
     << kHelpers << "\n#endif /* ROWQ_KERNEL_SUPPORT */\n";
}

//===----------------------------------------------------------------------===//
// The launcher of CUDA kernels
//===----------------------------------------------------------------------===//

/// With {0} for the prefix. Each module has a type of its own, so that C
/// refuses to launch its kernels from another's.
static constexpr const char *kLauncher = R"(
/* These functions run on an NVIDIA GPU, and their tensors are device memory.
 * f_run only queues the work. Bad input in a tensor is reported by the next
 * {0}rowqWait or {0}rowqClose.
 *
 * A launcher serves one stream, and one thread at a time. The CUDA context that
 * was current when it was opened must be current in every call on it.
 */
typedef struct {0}RowqLauncher {{
  void *module;
  void *stream;
  RowqFault *record;
  int32_t hasPools;
} {0}RowqLauncher;

int {0}rowq_cuda_open({0}RowqLauncher *launcher, void *stream);
int {0}rowq_cuda_wait({0}RowqLauncher *launcher, RowqFault *fault);
int {0}rowq_cuda_close({0}RowqLauncher *launcher, RowqFault *fault);

/* Loads the kernels. `stream` is a CUstream, or null for the default one. */
static inline RowqStatus {0}rowqOpen({0}RowqLauncher *launcher, void *stream,
    RowqFault *fault) {{
  RowqFault unseen;
  fault = fault ? fault : &unseen;
  rowqSetFault(fault, RowqStatusOk, 0, 0, 0);
  return rowqAddDriverResult(fault, {0}rowq_cuda_open(launcher, stream));
}

/* Waits for the stream, and gives the first fault since the last wait. */
static inline RowqStatus {0}rowqWait({0}RowqLauncher *launcher,
    RowqFault *fault) {{
  RowqFault unseen;
  fault = fault ? fault : &unseen;
  return rowqAddDriverResult(fault, {0}rowq_cuda_wait(launcher, fault));
}

/* Waits likewise, and unloads the kernels. A launcher that is closed, or that
 * failed to open, stays so. */
static inline RowqStatus {0}rowqClose({0}RowqLauncher *launcher,
    RowqFault *fault) {{
  RowqFault unseen;
  fault = fault ? fault : &unseen;
  return rowqAddDriverResult(fault, {0}rowq_cuda_close(launcher, fault));
}
)";

//===----------------------------------------------------------------------===//
// One function
//===----------------------------------------------------------------------===//

/// A float that C lacks is its bits.
static std::string getCType(ElementType type) {
  if (type == ElementType::F32 || type == ElementType::F64)
    return type == ElementType::F32 ? "float" : "double";
  return formatv("{0}int{1}_t", getName(type).starts_with("int") ? "" : "u",
                 8 * getByteWidth(type));
}

namespace {
using Texts = SmallVector<std::string>;

/// An argument or a result, and how it is spelled in C.
struct Operand {
  std::string getSize(size_t dim) const {
    return spec.shape[dim] == TensorSpec::kDynamic
               ? formatv("{0}Size{1}", name, dim).str()
               : std::to_string(spec.shape[dim]);
  }

  SmallVector<size_t> getDynamicDims() const {
    return filter_to_vector(seq(spec.shape.size()), [&](size_t dim) {
      return spec.shape[dim] == TensorSpec::kDynamic;
    });
  }

  bool isByValue() const { return spec.isScalar && !isResult; }

  void addParameters(Texts &parameters, bool withData) const {
    std::string type = getCType(spec.type);
    // The IR does not say whether bytes are signed.
    if (isByValue())
      parameters.push_back(type + " " + name);
    else if (withData && isResult)
      parameters.push_back(type + " *" + name);
    else if (withData)
      parameters.push_back("const " +
                           (spec.type == ElementType::I8 ? "void" : type) +
                           " *" + name);
    for (size_t dim : getDynamicDims())
      parameters.push_back((isResult && !withData ? "int64_t *" : "int64_t ") +
                           getSize(dim));
  }

  /// What the entry points take; see docs/abi.md.
  void addWords(Texts &words, bool withData) const {
    if (isByValue())
      words.push_back(formatv("rowqToWord(&{0}, sizeof({0}))", name));
    else
      words.push_back(withData ? "(uintptr_t)" + name : "0");
    for (size_t dim : getDynamicDims())
      words.push_back("(uint64_t)" + getSize(dim));
  }

  /// A `RowqOperand`.
  std::string getInitializer(bool withData) const {
    Texts sizes = map_to_vector(seq(spec.shape.size()),
                                [&](size_t dim) { return getSize(dim); });
    return formatv("{{{0}, {1}, {2}, {{{3}}}",
                   withData ? (isByValue() ? "&" : "") + name : "NULL",
                   getByteWidth(spec.type), sizes.size(),
                   sizes.empty() ? "0" : join(sizes, ", "));
  }

  const TensorSpec &spec;
  std::string name;
  bool isResult;
};

class FunctionPrinter {
public:
  FunctionPrinter(raw_ostream &os, const Signature &signature, StringRef prefix,
                  bool hasLauncher)
      : os(os), name(signature.name), prefix(prefix), hasLauncher(hasLauncher),
        numArguments(signature.arguments.size()) {
    for (auto [index, spec] : enumerate(signature.arguments))
      operands.push_back({spec, formatv("arg{0}", index), /*isResult=*/false});
    for (auto [index, spec] : enumerate(signature.results))
      operands.push_back(
          {spec, formatv("result{0}", index), /*isResult=*/true});
  }

  void print() {
    os << "\n/* " << name << '\n';
    for (const Operand &operand : operands)
      os << " *   " << operand.name << ": "
         << toString(operand.spec.type, operand.spec.shape) << '\n';
    os << " */\n\nvoid " << prefix << getShapesSymbol(name)
       << "(const uint64_t *words);\n";
    if (hasLauncher)
      os << "int " << getLaunchSymbol() << "(" << getLauncherParameter()
         << ", const uint64_t *words);\n";
    else
      os << "void " << prefix << getRunSymbol(name)
         << "(const uint64_t *words);\n";
    printShapes();
    printRun();
  }

private:
  ArrayRef<Operand> getArguments() const {
    return ArrayRef(operands).take_front(numArguments);
  }
  ArrayRef<Operand> getResults() const {
    return ArrayRef(operands).drop_front(numArguments);
  }

  std::string getLaunchSymbol() const {
    return formatv("{0}rowq_cuda_run_{1}", prefix, name);
  }
  std::string getLauncherParameter() const {
    return formatv("{0}RowqLauncher *launcher", prefix);
  }

  void printArray(StringRef declaration, const Texts &elements) {
    os << "  " << declaration << " = {\n      " << join(elements, ",\n      ")
       << "};\n";
  }

  /// Opens a function, and checks the sizes of `described`.
  void printStart(StringRef suffix, ArrayRef<Operand> described,
                  bool withData) {
    Texts parameters, initializers;
    if (hasLauncher && withData)
      parameters.push_back(getLauncherParameter());
    for (const Operand &operand : operands)
      operand.addParameters(parameters, withData);
    parameters.push_back("RowqFault *fault");
    for (const Operand &operand : described)
      initializers.push_back(operand.getInitializer(withData));
    // C has no empty arrays.
    if (initializers.empty())
      initializers.push_back("{NULL, 0, 0, {0}}");

    os << "\nstatic inline RowqStatus " << prefix << name << suffix << "(\n    "
       << join(parameters, ",\n    ") << ") {\n";
    printArray("const RowqOperand operands[]", initializers);
    os << "  uint64_t bytes[" << initializers.size() << "];\n"
       << "  RowqFault unseen;\n  fault = fault ? fault : &unseen;\n"
       << "  rowqSetFault(fault, RowqStatusOk, 0, 0, 0);\n";
    printCheck(
        formatv("rowqMeasure(operands, {0}, bytes, fault)", described.size()));
  }

  void printCheck(const Twine &status) {
    os << "  if (" << status << " != RowqStatusOk)\n"
       << "    return (RowqStatus)fault->status;\n";
  }

  /// Calls the entry point that fills `sizes`.
  void printShapesCall() {
    size_t count = 1;
    Texts words;
    for (const Operand &argument : getArguments())
      argument.addWords(words, /*withData=*/false);
    for (const Operand &result : getResults())
      count += result.spec.shape.size();
    words.append({"(uintptr_t)sizes", "(uintptr_t)fault"});
    os << "  int64_t sizes[" << count << "] = {0};\n";
    printArray("const uint64_t shapeWords[]", words);
    os << "  " << prefix << getShapesSymbol(name) << "(shapeWords);\n";
    printCheck("fault->status");
  }

  /// Passes each dynamic size of a result, with its operand's number and its
  /// position in `sizes`.
  void forEachResultSize(function_ref<void(StringRef, size_t, size_t)> visit) {
    size_t position = 0;
    for (auto [index, result] : enumerate(getResults())) {
      for (size_t dim : result.getDynamicDims())
        visit(result.getSize(dim), numArguments + index, position + dim);
      position += result.spec.shape.size();
    }
  }

  void printShapes() {
    printStart("_shapes", getArguments(), /*withData=*/false);
    printShapesCall();
    forEachResultSize([&](StringRef size, size_t, size_t position) {
      os << "  *" << size << " = sizes[" << position << "];\n";
    });
    os << "  return RowqStatusOk;\n}\n";
  }

  void printRun() {
    printStart("_run", operands, /*withData=*/true);
    printShapesCall();
    forEachResultSize([&](StringRef size, size_t operand, size_t position) {
      os << formatv("  if ({0} != sizes[{2}])\n    return rowqSetFault(fault, "
                    "RowqStatusResultSize, {1}, {0}, sizes[{2}]);\n",
                    size, operand, position);
    });
    printCheck(formatv("rowqCheckAddresses(operands, {0}, {1}, bytes, fault)",
                       numArguments, operands.size()));
    Texts words;
    for (const Operand &operand : operands)
      operand.addWords(words, /*withData=*/true);
    words.push_back(hasLauncher ? "(uintptr_t)launcher->record"
                                : "(uintptr_t)fault");
    printArray("const uint64_t words[]", words);
    if (hasLauncher)
      os << "  return rowqAddDriverResult(fault, " << getLaunchSymbol()
         << "(launcher, words));\n}\n";
    else
      os << "  " << prefix << getRunSymbol(name) << "(words);\n"
         << "  return (RowqStatus)fault->status;\n}\n";
  }

  raw_ostream &os;
  StringRef name, prefix;
  bool hasLauncher;
  size_t numArguments;
  SmallVector<Operand> operands;
};
} // namespace

static bool isIdentifier(StringRef name) {
  return !name.empty() && !isDigit(name.front()) &&
         all_of(name, [](char c) { return isAlnum(c) || c == '_'; });
}

static constexpr StringLiteral kIntroduction =
    R"(/* Generated by rowq-compile.
 *
 * For each function f, f_shapes gives the dynamic sizes of the results, and
 * f_run fills them. Tensors are dense and row-major, and each is followed by its
 * dynamic sizes. Both return RowqStatusOk, or else say what was wrong and put the
 * details in `fault`, which may be null; the results then hold nothing of use.
 * Messages number the operands from 0: first the arguments, then the results.
 */
)";

Expected<std::string> mlir::rowq::generateHeader(ArrayRef<Signature> functions,
                                                 StringRef prefix,
                                                 bool hasLauncher) {
  std::string body;
  raw_string_ostream os(body);
  printCommonPart(os);
  if (hasLauncher)
    os << formatv(kLauncher, prefix);
  for (const Signature &signature : functions) {
    if (!isIdentifier(signature.name))
      return createStringError("cannot declare the function '" +
                               signature.name +
                               "' in C: its name is no identifier");
    FunctionPrinter(os, signature, prefix, hasLauncher).print();
  }
  return formatv(
      "{0}\n#ifndef ROWQ_KERNELS_{1}\n#define ROWQ_KERNELS_{1}\n\n"
      "#include <stdint.h>\n#include <stdio.h>\n#include <string.h>\n\n"
      "#ifdef __cplusplus\nextern \"C\" {{\n#endif\n\n{2}\n"
      "#ifdef __cplusplus\n}\n#endif\n\n#endif\n",
      kIntroduction, utohexstr(xxh3_64bits(body)), body);
}
