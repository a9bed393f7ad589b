//===- Torch.cpp - Tensors through DLPack's C exchange API ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// PyTorch hands over a table of functions, so nothing here is built against it.
//
//===----------------------------------------------------------------------===//

#include "Guards.h"

#include <algorithm>
#include <cstdlib>
#include <iterator>

using namespace rowq::python;

namespace {
// The parts of the DLPack 1.x ABI that are needed here.

struct DLType {
  enum : uint8_t {
    Int,
    UInt,
    Float,
    BFloat = 4,
    Bool = 6,
    E4M3 = 10,
    E5M2 = 12
  };
  uint8_t code;
  uint8_t bits;
  uint16_t lanes = 1;

  bool operator==(DLType other) const {
    return code == other.code && bits == other.bits && lanes == other.lanes;
  }
};

struct DLTensor {
  static constexpr int32_t kHost = 1;
  void *data;
  int32_t deviceType;
  int32_t deviceId;
  int32_t rank;
  DLType type;
  int64_t *sizes;
  int64_t *strides;
  uint64_t byteOffset;
};

struct DLManagedTensor {
  uint32_t major;
  uint32_t minor;
  void *context;
  void (*destroy)(DLManagedTensor *self);
  uint64_t flags;
  DLTensor tensor;
};

struct DLExchange {
  uint32_t major;
  uint32_t minor;
  void *previous;
  void *allocateTensor;
  void *exportTensor;
  int (*importTensor)(DLManagedTensor *tensor, PyObject **object);
  int (*borrowTensor)(PyObject *object, DLTensor *tensor);
};

/// The start of one allocation, whose rest holds the elements.
struct Block {
  DLManagedTensor managed;
  int64_t sizes[ROWQ_MAX_RANK];
  int64_t strides[ROWQ_MAX_RANK];
};
} // namespace

/// In the order of `RowqElementType`.
static constexpr DLType kTypes[] = {
    {DLType::Bool, 8},    {DLType::Int, 8},    {DLType::UInt, 8},
    {DLType::Int, 16},    {DLType::UInt, 16},  {DLType::Int, 32},
    {DLType::UInt, 32},   {DLType::Int, 64},   {DLType::UInt, 64},
    {DLType::E4M3, 8},    {DLType::E5M2, 8},   {DLType::Float, 16},
    {DLType::BFloat, 16}, {DLType::Float, 32}, {DLType::Float, 64}};
static_assert(std::size(kTypes) == RowqF64 + 1);

static const DLExchange *exchange;
static nb::handle tensorType, parameterType, requiresGrad;
/// Methods of tensors and of storages, looked up once.
static nb::handle isNegated, getStorage, getStorageOffset, getStorageBytes,
    makeEmpty;
/// The variables of `torch.autograd.forward_ad`, and the name of one of them.
static nb::handle forwardMode, currentLevel;

static nb::object apply(nb::handle method, nb::handle object) {
  PyObject *result = PyObject_CallOneArg(method.ptr(), object.ptr());
  if (!result)
    throw nb::python_error();
  return nb::steal(result);
}

/// A view keeps its sizes and its offset when its storage is freed or shrunk.
static bool isInStorage(nb::handle object, const void *data, int64_t elements,
                        int64_t width) {
  // Asking takes a tenth of a tiny call per tensor. In freed storage an address
  // is a mere offset, so a small tensor above any offset is spared the
  // question.
  constexpr int64_t kSmallBytes = 1024, kMaxOffset = int64_t{1} << 40;
  auto address = reinterpret_cast<intptr_t>(data);
  if (elements * width < kSmallBytes && address > kMaxOffset)
    return true;
  auto offset = nb::cast<int64_t>(apply(getStorageOffset, object));
  auto bytes =
      nb::cast<int64_t>(apply(getStorageBytes, apply(getStorage, object)));
  return address != offset * width && (offset + elements) * width <= bytes;
}

bool rowq::python::canHaveTangents() {
  if (!forwardMode)
    return false;
  PyObject *level = PyDict_GetItem(forwardMode.ptr(), currentLevel.ptr());
  return !level || PyLong_AsLong(level) >= 0;
}

bool rowq::python::isTorchTensor(nb::handle object) {
  return object.type().is(tensorType) || object.type().is(parameterType);
}

bool rowq::python::readTorch(nb::handle object, RowqTensor &tensor,
                             int32_t &place) {
  DLTensor source;
  if (exchange->borrowTensor(object.ptr(), &source) != 0) {
    PyErr_Clear();
    return false;
  }
  const DLType *type =
      std::find(std::begin(kTypes), std::end(kTypes), source.type);
  if (type == std::end(kTypes) || source.rank > ROWQ_MAX_RANK)
    return false;

  int64_t elements = 1;
  bool isDense = true;
  for (int32_t dim = source.rank - 1; dim >= 0; --dim) {
    if (source.strides && source.sizes[dim] != 1)
      isDense &= source.strides[dim] == elements;
    elements *= tensor.sizes[dim] = source.sizes[dim];
  }
  tensor.data = static_cast<char *>(source.data) + source.byteOffset;
  tensor.type = static_cast<RowqElementType>(type - kTypes);
  tensor.rank = source.rank;
  if (elements != 0 &&
      !(isDense && source.data && isAligned(tensor.data, type->bits / 8) &&
        isInStorage(object, tensor.data, elements, type->bits / 8)))
    return false;
  place =
      kNumberPlace - 1 - (source.deviceType << 16) - (source.deviceId & 0xffff);

  // DLPack tells of neither gradients nor a negation that is yet to be done.
  return tensor.type < RowqF8E4M3FN ||
         (object.attr(requiresGrad).is(Py_False) &&
          apply(isNegated, object).is(Py_False));
}

int64_t rowq::python::getHostWidth(nb::handle object) {
  DLTensor source;
  if (exchange->borrowTensor(object.ptr(), &source) != 0) {
    PyErr_Clear();
    return 0;
  }
  bool hasWidth = source.deviceType == DLTensor::kHost && source.rank > 0;
  return hasWidth ? source.sizes[source.rank - 1] : 0;
}

// `torch.empty` alone would take a third of a tiny call.
nb::object rowq::python::allocateTorch(RowqTensor &tensor, size_t bytes) {
  constexpr size_t kAlign = 64;
  size_t space = bytes + kAlign;
  auto *block = static_cast<Block *>(std::malloc(sizeof(Block) + space));
  if (!block)
    throw std::bad_alloc();
  tensor.data = block + 1;
  std::align(kAlign, bytes, tensor.data, space);

  int64_t stride = 1;
  for (int32_t dim = tensor.rank - 1; dim >= 0; --dim) {
    block->strides[dim] = stride;
    stride *= block->sizes[dim] = tensor.sizes[dim];
  }
  block->managed = {exchange->major,
                    exchange->minor,
                    nullptr,
                    [](DLManagedTensor *self) { std::free(self); },
                    /*flags=*/0,
                    {tensor.data, DLTensor::kHost, 0, tensor.rank,
                     kTypes[tensor.type], block->sizes, block->strides, 0}};
  PyObject *object = nullptr;
  if (exchange->importTensor(&block->managed, &object) != 0)
    throw nb::python_error();
  return nb::steal(object);
}

nb::object rowq::python::allocateLike(nb::handle model, RowqTensor &tensor,
                                      size_t bytes) {
  // PyTorch parses sizes fastest as arguments of their own.
  nb::tuple shape = makeShape(tensor.sizes, tensor.rank);
  PyObject *arguments[1 + ROWQ_MAX_RANK] = {model.ptr()};
  for (int32_t dim = 0; dim < tensor.rank; ++dim)
    arguments[1 + dim] = PyTuple_GET_ITEM(shape.ptr(), dim);
  nb::object result = nb::steal(enterPython([&] {
    return PyObject_Vectorcall(makeEmpty.ptr(), arguments, 1 + tensor.rank,
                               nullptr);
  }));
  if (!result)
    throw nb::python_error();
  DLTensor made;
  if (!isTorchTensor(result) ||
      exchange->borrowTensor(result.ptr(), &made) != 0 || !made.data ||
      made.deviceType != DLTensor::kHost) {
    PyErr_Clear();
    return {};
  }
  tensor.data = static_cast<char *>(made.data) + made.byteOffset;
  adviseHugePages(reinterpret_cast<uintptr_t>(tensor.data), bytes);
  return result;
}

static void registerTorch(nb::object tensor, nb::object parameter,
                          nb::handle storage, nb::dict forwardVariables,
                          const nb::capsule &capsule) {
  const auto *offered = static_cast<const DLExchange *>(capsule.data());
  if (offered->major != 1 || !offered->borrowTensor)
    return;
  exchange = offered;
  isNegated = nb::getattr(tensor, "is_neg").release();
  getStorage = nb::getattr(tensor, "untyped_storage").release();
  getStorageOffset = nb::getattr(tensor, "storage_offset").release();
  getStorageBytes = nb::getattr(storage, "nbytes").release();
  makeEmpty = nb::getattr(tensor, "new_empty").release();
  forwardMode = forwardVariables.release();
  tensorType = tensor.release();
  parameterType = parameter.release();
}

void rowq::python::bindTorch(nb::module_ &module) {
  requiresGrad = PyUnicode_InternFromString("requires_grad");
  currentLevel = PyUnicode_InternFromString("_current_level");
  module.def("register_torch", registerTorch);
}
