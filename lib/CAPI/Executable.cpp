//===- Executable.cpp - Calling compiled functions from C -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support.h"

#include "rowq/Runtime/Threads.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir::rowq;
using llvm::ArrayRef;

// Tensors cross the API without being copied.
static_assert(sizeof(RowqTensor) == sizeof(TensorRef) &&
              offsetof(RowqTensor, type) == offsetof(TensorRef, type) &&
              offsetof(RowqTensor, rank) == offsetof(TensorRef, rank) &&
              offsetof(RowqTensor, sizes) == offsetof(TensorRef, sizes));
static_assert(RowqF64 == static_cast<int>(ElementType::F64));
static_assert(ROWQ_DYNAMIC == TensorSpec::kDynamic);

struct RowqExecutable {
  std::shared_ptr<void> owner;
  std::unique_ptr<Executable> executable;
  std::vector<RowqSignature> signatures;
  /// What the signatures point to.
  std::vector<std::vector<RowqTensorSpec>> specs;

  const RowqTensorSpec *addSpecs(ArrayRef<TensorSpec> list) {
    std::vector<RowqTensorSpec> &added = specs.emplace_back();
    for (const TensorSpec &spec : list)
      added.push_back({static_cast<RowqElementType>(spec.type),
                       static_cast<int32_t>(spec.shape.size()),
                       spec.shape.data(), spec.isScalar});
    return added.data();
  }
};

RowqExecutable *capi::wrap(std::unique_ptr<Executable> executable,
                           std::shared_ptr<void> owner) {
  auto *result =
      new RowqExecutable{std::move(owner), std::move(executable), {}, {}};
  for (const Signature &function : result->executable->getFunctions())
    result->signatures.push_back(
        {function.name.c_str(), function.arguments.size(),
         result->addSpecs(function.arguments), function.results.size(),
         result->addSpecs(function.results)});
  return result;
}

const Executable &capi::unwrap(const RowqExecutable *executable) {
  return *executable->executable;
}

RowqError *capi::load(Program program, RowqExecutable **executable) {
  auto loaded = Executable::load(std::move(program));
  if (!loaded)
    return capi::wrap(loaded.takeError());
  *executable = wrap(std::move(*loaded));
  return nullptr;
}

RowqError *rowqProgramLoad(const char *program, size_t size,
                           RowqExecutable **executable) {
  llvm::Expected<Program> read = Program::deserialize({program, size});
  if (!read)
    return capi::wrap(read.takeError());
  return capi::load(std::move(*read), executable);
}

void rowqExecutableDestroy(RowqExecutable *executable) { delete executable; }

size_t rowqExecutableGetNumFunctions(const RowqExecutable *executable) {
  return executable->signatures.size();
}

const RowqSignature *
rowqExecutableGetSignature(const RowqExecutable *executable, size_t function) {
  return function < executable->signatures.size()
             ? &executable->signatures[function]
             : nullptr;
}

static bool isElementType(const RowqElementType &type) {
  return static_cast<uint32_t>(type) <= RowqF64;
}

const char *rowqElementTypeGetName(RowqElementType type) {
  return isElementType(type) ? getName(static_cast<ElementType>(type)).data()
                             : nullptr;
}

int64_t rowqElementTypeGetSize(RowqElementType type) {
  return isElementType(type) ? getByteWidth(static_cast<ElementType>(type)) : 0;
}

static RowqError *checkTypes(const char *role, const RowqTensor *tensors,
                             size_t count) {
  for (size_t i = 0; i < count; ++i)
    if (!isElementType(tensors[i].type))
      return capi::fail(
          RowqErrorType,
          llvm::formatv("{0} {1} has the unknown element type {2}", role, i,
                        static_cast<int>(tensors[i].type)));
  return nullptr;
}

static ArrayRef<TensorRef> getArguments(const RowqCall &call) {
  return {reinterpret_cast<const TensorRef *>(call.arguments),
          call.numArguments};
}

static llvm::MutableArrayRef<TensorRef> getResults(const RowqCall &call) {
  return {reinterpret_cast<TensorRef *>(call.results), call.numResults};
}

RowqError *rowqExecutableInferResults(const RowqExecutable *executable,
                                      const RowqCall *call) {
  if (auto *error = checkTypes("argument", call->arguments, call->numArguments))
    return error;
  return capi::wrap(executable->executable->inferResults(
      call->function, getArguments(*call), getResults(*call)));
}

RowqError *rowqExecutableInvoke(const RowqExecutable *executable,
                                const RowqCall *call) {
  if (auto *error = checkTypes("argument", call->arguments, call->numArguments))
    return error;
  if (auto *error = checkTypes("result", call->results, call->numResults))
    return error;
  return capi::wrap(executable->executable->invoke(
      call->function, getArguments(*call), getResults(*call),
      {call->device, call->stream, call->scatteredArguments}));
}

RowqError *rowqSetNumThreads(int64_t count) {
  if (count < 1 || count > kMaxThreads)
    return capi::fail(RowqErrorValue,
                      llvm::formatv("expected 1 to {0} threads, got {1}",
                                    kMaxThreads, count));
  setNumThreads(static_cast<int>(count));
  return nullptr;
}

int rowqGetNumThreads() { return getNumThreads(); }
