//===- Executable.cpp - The checks around every call ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Tiny calls spend most of their time here, so nothing allocates on success.
//
//===----------------------------------------------------------------------===//

#include "rowq/Runtime/Executable.h"

#include "rowq/Runtime/FloatMode.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir::rowq;
using llvm::ArrayRef;
using llvm::Error;
using Kind = RuntimeError::Kind;

char TensorError::ID;

static std::string describe(TensorError::Id id) {
  return llvm::formatv("{0} {1}", id.isResult ? "result" : "argument",
                       id.index);
}

TensorError::TensorError(Kind kind, llvm::StringRef function, Id tensor,
                         std::string problem, std::optional<Id> other)
    : ErrorInfo(kind, describe(tensor) + " of '" + function + "' " + problem +
                          (other ? " " + describe(*other) : "")),
      tensor(tensor), problem(std::move(problem)), other(other) {}

static TensorError::Id argumentAt(size_t index) { return {false, index}; }
static TensorError::Id resultAt(size_t index) { return {true, index}; }

namespace {
/// Names one argument or result in an error.
struct Position {
  const Signature &signature;
  TensorError::Id id;

  template <typename... Ts>
  LLVM_ATTRIBUTE_NOINLINE Error fail(Kind kind, const char *format,
                                     const Ts &...values) const {
    return llvm::make_error<TensorError>(
        kind, signature.name, id, llvm::formatv(format, values...).str());
  }

  LLVM_ATTRIBUTE_NOINLINE Error failOverlap(TensorError::Id other) const {
    return llvm::make_error<TensorError>(Kind::Value, signature.name, id,
                                         "overlaps", other);
  }
};
} // namespace

static std::string describe(const TensorRef &tensor) {
  return toString(tensor.type, tensor.getShape());
}

/// Checks that each size, and the number of bytes, is a non-negative int64_t.
/// Like NumPy, this passes over sizes of 0, so that every stride fits too.
static Error checkSizes(const Position &position, const TensorRef &tensor) {
  int64_t bytes = getByteWidth(tensor.type);
  for (int64_t size : tensor.getShape()) {
    if (size < 0)
      return position.fail(Kind::Value, "has the negative size {0}", size);
    if (size != 0 && llvm::MulOverflow(bytes, size, bytes))
      return position.fail(Kind::Value, "is too large: {0}", describe(tensor));
  }
  return Error::success();
}

static Error checkTensor(const Position &position, const TensorSpec &spec,
                         const TensorRef &tensor) {
  if (tensor.rank < 0 || tensor.rank > TensorRef::kMaxRank)
    return position.fail(Kind::Value, "has rank {0}, expected {1}", tensor.rank,
                         spec.shape.size());
  if (Error error = checkSizes(position, tensor))
    return error;
  if (!spec.accepts(tensor)) {
    TensorRef scalar{nullptr, tensor.type};
    bool typeFits = TensorSpec{spec.type, {}}.accepts(scalar);
    return position.fail(typeFits ? Kind::Value : Kind::Type,
                         "is {0}, expected {1}", describe(tensor),
                         toString(spec.type, spec.shape));
  }

  int64_t width = getByteWidth(tensor.type);
  auto address = reinterpret_cast<uintptr_t>(tensor.data);
  bool isMisaligned = (address & (width - 1)) != 0;
  if ((address != 0 && !isMisaligned) || tensor.getNumBytes() == 0)
    return Error::success();
  if (isMisaligned)
    return position.fail(Kind::Value,
                         "is at {0:x}, which is not aligned to {1} bytes",
                         address, width);
  return position.fail(Kind::Value, "is {0} but has no data", describe(tensor));
}

static bool overlap(const TensorRef &a, const TensorRef &b) {
  auto first = reinterpret_cast<uintptr_t>(a.data);
  auto second = reinterpret_cast<uintptr_t>(b.data);
  uintptr_t firstBytes = a.getNumBytes(), secondBytes = b.getNumBytes();
  return firstBytes != 0 && secondBytes != 0 &&
         (first <= second ? second - first < firstBytes
                          : first - second < secondBytes);
}

Error Executable::inferResults(size_t function, ArrayRef<TensorRef> arguments,
                               llvm::MutableArrayRef<TensorRef> results) const {
  if (function >= functions.size())
    return makeError(Kind::Value,
                     llvm::formatv("there is no function {0} among {1}",
                                   function, functions.size()));
  const Signature &signature = functions[function];
  if (arguments.size() != signature.arguments.size())
    return makeError(Kind::Type,
                     llvm::formatv("'{0}' takes {1} arguments, got {2}",
                                   signature.name, signature.arguments.size(),
                                   arguments.size()));
  if (results.size() != signature.results.size())
    return makeError(Kind::Type,
                     llvm::formatv("'{0}' has {1} results, got {2}",
                                   signature.name, signature.results.size(),
                                   results.size()));

  for (size_t i = 0; i < arguments.size(); ++i)
    if (Error error = checkTensor({signature, argumentAt(i)},
                                  signature.arguments[i], arguments[i]))
      return error;

  for (size_t i = 0; i < results.size(); ++i) {
    const TensorSpec &spec = signature.results[i];
    results[i].type = spec.type;
    results[i].rank = static_cast<int32_t>(spec.shape.size());
    llvm::copy(spec.shape, results[i].sizes);
  }
  // A size may be computed from a float.
  StandardFloatMode mode;
  if (Error error = computeShapes(function, arguments, results))
    return error;
  for (size_t i = 0; i < results.size(); ++i)
    if (Error error = checkSizes({signature, resultAt(i)}, results[i]))
      return error;
  return Error::success();
}

Error Executable::invoke(size_t function, ArrayRef<TensorRef> arguments,
                         ArrayRef<TensorRef> results,
                         Placement placement) const {
  llvm::SmallVector<TensorRef, 16> expected(results.size());
  if (Error error = inferResults(function, arguments, expected))
    return error;

  const Signature &signature = functions[function];
  for (size_t i = 0; i < results.size(); ++i) {
    Position position{signature, resultAt(i)};
    if (Error error = checkTensor(position, signature.results[i], results[i]))
      return error;
    if (results[i].getShape() != expected[i].getShape())
      return position.fail(Kind::Value, "is {0}, expected {1}",
                           describe(results[i]), describe(expected[i]));
    for (size_t j = 0; j < arguments.size(); ++j) {
      bool isScattered = j < 64 && (placement.scatteredArguments >> j & 1);
      if (!isScattered && overlap(results[i], arguments[j]))
        return position.failOverlap(argumentAt(j));
    }
    for (size_t j = 0; j < i; ++j)
      if (overlap(results[i], results[j]))
        return position.failOverlap(resultAt(j));
  }
  StandardFloatMode mode;
  return run(function, arguments, results, placement);
}
