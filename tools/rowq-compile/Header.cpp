//===- Header.cpp - The C header of a compiled module ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "AheadOfTime.h"

#include "rowq/Runtime/Program.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

using namespace llvm;
using namespace mlir::rowq;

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
  printPreamble(os, prefix, hasLauncher);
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
