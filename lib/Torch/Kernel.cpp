//===- Kernel.cpp - From the operands of an op to a call ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Kernel.h"

#include "llvm/ADT/StringExtras.h"

#include <stdexcept>

using namespace llvm;
using namespace rowq::torch;

static void check(RowqError *error) {
  if (!error)
    return;
  std::unique_ptr<RowqError, void (*)(RowqError *)> owner(error,
                                                          rowqErrorDestroy);
  std::string message = std::string("RowQ: ") + rowqErrorGetMessage(error);
  if (rowqErrorGetKind(error) == RowqErrorIndex)
    throw std::out_of_range(message);
  throw std::invalid_argument(message);
}

//===----------------------------------------------------------------------===//
// Format
//===----------------------------------------------------------------------===//

Format Format::parse(const json::Value &json) {
  const json::Array *parts = json.getAsArray();
  std::string name;
  int64_t columns = 0, align = 0;
  json::Path::Root root;
  if (!parts || parts->size() != 3 || !fromJSON((*parts)[0], name, root) ||
      !fromJSON((*parts)[1], columns, root) ||
      !fromJSON((*parts)[2], align, root) ||
      name.find_first_of("<>/\n") != std::string::npos)
    refuse(
        formatv("expected a format as [name, columns, align], got {0}", json));
  std::string text =
      formatv("<{0}, columns = {1}, align = {2}>", name, columns, align);
  const RowqFormat *parsed = nullptr;
  check(rowqFormatParse(("#rowq.row_format" + text).c_str(), &parsed));
  Format format{
      text, columns, parsed->rowBytes, {parsed, rowqFormatDestroy}, {}};
  while (const RowqField *field =
             rowqFormatGetSeparate(parsed, format.separate.size()))
    format.separate.push_back(*field);
  return format;
}

const Format &Format::get(StringRef json) {
  static auto &known = *new Memo<Format>;
  return known.get(json, [&] {
    Expected<json::Value> value = json::parse(json);
    if (!value)
      refuse("bad format " + json + ": " + toString(value.takeError()));
    return parse(*value);
  });
}

//===----------------------------------------------------------------------===//
// Kernel
//===----------------------------------------------------------------------===//

Kernel::Kernel(StringRef ir) {
  RowqModule *module = nullptr;
  check(rowqModuleParse(nullptr, ir.data(), ir.size(), &module));
  RowqExecutable *compiled = nullptr;
  RowqError *error = rowqModuleCompile(module, {}, &compiled);
  rowqModuleDestroy(module);
  check(error);
  executable = {compiled, rowqExecutableDestroy};
  if (size_t count = rowqExecutableGetNumFunctions(compiled); count != 1)
    refuse("expected IR with one function, got " + Twine(count));
}

const Kernel &Kernel::get(StringRef ir) {
  // Never destroyed, because other threads may run on while the process exits.
  static auto &known = *new Memo<Kernel>;
  return known.get(ir, [&] { return Kernel(ir); });
}

static RowqCall describe(ArrayRef<RowqTensor> arguments,
                         MutableArrayRef<RowqTensor> results) {
  RowqCall call{};
  call.numArguments = arguments.size();
  call.arguments = arguments.data();
  call.numResults = results.size();
  call.results = results.data();
  return call;
}

SmallVector<RowqTensor, 1> Kernel::infer(ArrayRef<RowqTensor> arguments) const {
  SmallVector<RowqTensor, 1> results(
      rowqExecutableGetSignature(executable.get(), 0)->numResults);
  RowqCall call = describe(arguments, results);
  check(rowqExecutableInferResults(executable.get(), &call));
  return results;
}

void Kernel::run(ArrayRef<RowqTensor> arguments,
                 MutableArrayRef<RowqTensor> results) const {
  RowqCall call = describe(arguments, results);
  check(rowqExecutableInvoke(executable.get(), &call));
}

Tensors Kernel::run(ArrayRef<RowqTensor> arguments) const {
  SmallVector<RowqTensor, 1> results = infer(arguments);
  Tensors tensors;
  for (RowqTensor &result : results) {
    tensors.push_back(Tensor::allocate(
        result.type, {result.sizes, result.sizes + result.rank}));
    result = tensors.back().view();
  }
  run(arguments, results);
  return tensors;
}

//===----------------------------------------------------------------------===//
// Call
//===----------------------------------------------------------------------===//

static std::string spellType(RowqElementType type, int rank,
                             ArrayRef<int64_t> known) {
  static constexpr StringLiteral kNames[RowqF64 + 1] = {
      "i1",  "i8",       "i8",     "i16", "i16",  "i32", "i32", "i64",
      "i64", "f8E4M3FN", "f8E5M2", "f16", "bf16", "f32", "f64"};
  std::string text = "tensor<";
  for (auto dim = static_cast<int>(known.size()); dim < rank; ++dim)
    text += "?x";
  for (int64_t size : known)
    text += size == ROWQ_DYNAMIC ? "?x" : std::to_string(size) + "x";
  return text.append(kNames[type]).append(">");
}

Call &Call::operator<<(const Twine &text) {
  syntax += text.str();
  return *this;
}

Call &Call::keyword(StringRef word) {
  if (!all_of(word, isAlnum))
    refuse("expected one word, got '" + word + "'");
  return *this << " <" + word + ">";
}

Call &Call::operand(const RowqTensor &tensor, ArrayRef<int64_t> known) {
  // The dialect reads these as signed.
  if (is_contained({RowqU16, RowqU32, RowqU64}, tensor.type))
    refuse(Twine("no op takes ") + rowqElementTypeGetName(tensor.type));
  std::string name = "%a" + std::to_string(arguments.size());
  std::string type = spellType(tensor.type, tensor.rank, known);
  const char *comma = arguments.empty() ? "" : ", ";
  parameters += comma + name + ": " + type;
  types += comma + type;
  arguments.push_back(tensor);
  return *this << name;
}

Call &Call::clause(StringRef name, const RowqTensor &tensor,
                   ArrayRef<int64_t> known) {
  return (*this << " " + name + "(").operand(tensor, known) << ")";
}

Call &Call::clause(StringRef name, OptionalTensor &tensor) {
  return tensor ? clause(name, tensor->view()) : *this;
}

Call &Call::table(Tensor &rows, Tensors &params, const Format &format) {
  if (params.size() != format.separate.size())
    refuse("the format " + format.text + " has " +
           Twine(format.separate.size()) + " separate tensors, got " +
           Twine(params.size()));
  (*this << " ").operand(rows.view(), {ROWQ_DYNAMIC, format.rowBytes});
  *this << " format " + format.text;
  // The scale of the whole table shares a clause with the other scale.
  StringRef open;
  for (auto [field, param] : zip_equal(format.separate, params)) {
    StringRef name = field.place;
    name.consume_front("tensor_");
    if (name == open)
      *this << ", ";
    else
      *this << (open.empty() ? " " : ") ") + name + "(";
    open = name;
    int64_t sizes[] = {field.height == ROWQ_DYNAMIC ? 1 : ROWQ_DYNAMIC,
                       field.width};
    operand(param.view(), ArrayRef(sizes).take_front(field.rank));
  }
  return *this << (open.empty() ? "" : ")");
}

const Kernel &Call::compile(RowqElementType type, int rank,
                            int64_t width) const {
  std::string result = spellType(type, rank, width);
  return Kernel::get("func.func @op(" + parameters + ") -> " + result +
                     " {\n  %r = " + syntax + " : (" + types + ") -> " +
                     result + "\n  return %r : " + result + "\n}\n");
}
