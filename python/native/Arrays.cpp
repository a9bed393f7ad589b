//===- Arrays.cpp - Finding the memory of Python arrays -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Native.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include <sys/mman.h>
#include <unistd.h>

using namespace rowq::python;
using namespace nb::literals;

namespace {
// The parts of the DLPack 1.x ABI that are needed to read a tensor in place.
struct DLTensor {
  void *data;
  int32_t deviceType;
  int32_t deviceId;
  int32_t rank;
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
  int64_t *sizes;
  int64_t *strides;
  uint64_t byteOffset;
};

struct DLExchange {
  uint32_t major;
  uint32_t minor;
  void *previous;
  void *owningFunctions[3];
  int (*borrowTensor)(void *object, DLTensor *tensor);
};

/// The types that are read here, exactly: a subclass can mean anything.
struct KnownTypes {
  nb::handle ndarray, numpyScalar, tensor, parameter;
  nb::handle requiresGrad, isNegated;
  const DLExchange *exchange = nullptr;
};

// A view brings its own place, from 0 up. Torch's are below these.
enum Place : int8_t { NumPy = -1, Number = -2 };
} // namespace

static KnownTypes known;

static std::optional<RowqElementType> getInteger(bool isSigned, int64_t bits) {
  switch (bits) {
  case 8:
    return isSigned ? RowqI8 : RowqU8;
  case 16:
    return isSigned ? RowqI16 : RowqU16;
  case 32:
    return isSigned ? RowqI32 : RowqU32;
  case 64:
    return isSigned ? RowqI64 : RowqU64;
  default:
    return std::nullopt;
  }
}

static std::optional<RowqElementType> getType(const Py_buffer &buffer) {
  // Any prefix means another byte order or alignment.
  char format = buffer.format[0];
  if (format == '\0' || buffer.format[1] != '\0')
    return std::nullopt;
  if (std::strchr("bhilqBHILQ", format))
    return getInteger(format >= 'a', buffer.itemsize * 8);
  switch (format) {
  case '?':
    return RowqBool;
  case 'e':
    return RowqF16;
  case 'f':
    return RowqF32;
  case 'd':
    return RowqF64;
  default:
    return std::nullopt;
  }
}

static std::optional<RowqElementType> getType(const DLTensor &tensor) {
  enum : uint8_t {
    Int,
    UInt,
    Float,
    BFloat = 4,
    Bool = 6,
    E4M3 = 10,
    E5M2 = 12
  };
  if (tensor.lanes != 1)
    return std::nullopt;
  switch (tensor.code) {
  case Int:
  case UInt:
    return getInteger(tensor.code == Int, tensor.bits);
  case Float:
    return tensor.bits == 16 ? RowqF16 : tensor.bits == 32 ? RowqF32 : RowqF64;
  case BFloat:
    return RowqBF16;
  case Bool:
    return RowqBool;
  case E4M3:
    return RowqF8E4M3FN;
  case E5M2:
    return RowqF8E5M2;
  default:
    return std::nullopt;
  }
}

static bool isAligned(const void *data, int64_t width) {
  return (reinterpret_cast<uintptr_t>(data) & (width - 1)) == 0;
}

static bool readBuffer(nb::handle object, bool isWritten, Py_buffer &buffer,
                       RowqTensor &tensor) {
  int flags = PyBUF_ND | PyBUF_FORMAT | (isWritten ? PyBUF_WRITABLE : 0);
  if (PyObject_GetBuffer(object.ptr(), &buffer, flags) != 0) {
    PyErr_Clear();
    buffer.obj = nullptr;
    return false;
  }
  std::optional<RowqElementType> type = getType(buffer);
  if (!type || buffer.ndim > ROWQ_MAX_RANK ||
      (buffer.len != 0 && !isAligned(buffer.buf, buffer.itemsize)))
    return false;
  tensor = {buffer.buf, *type, buffer.ndim, {}};
  std::copy_n(buffer.shape, buffer.ndim, tensor.sizes);
  return true;
}

static bool readTorch(nb::handle object, RowqTensor &tensor, int32_t &place) {
  DLTensor source;
  if (known.exchange->borrowTensor(object.ptr(), &source) != 0) {
    PyErr_Clear();
    return false;
  }
  std::optional<RowqElementType> type = getType(source);
  if (!type || source.rank > ROWQ_MAX_RANK)
    return false;

  int64_t elements = 1;
  bool isDense = true;
  for (int32_t dim = source.rank - 1; dim >= 0; --dim) {
    if (source.strides && source.sizes[dim] != 1)
      isDense &= source.strides[dim] == elements;
    elements *= source.sizes[dim];
  }
  void *data = static_cast<char *>(source.data) + source.byteOffset;
  if (elements != 0 && !(isDense && data && isAligned(data, source.bits / 8)))
    return false;
  tensor = {data, *type, source.rank, {}};
  std::copy_n(source.sizes, source.rank, tensor.sizes);
  place = Number - 1 - (source.deviceType << 16) - (source.deviceId & 0xffff);

  // DLPack tells of neither gradients nor a negation that is yet to be done.
  return *type < RowqF8E4M3FN ||
         (object.attr(known.requiresGrad).is(Py_False) &&
          object.attr(known.isNegated)().is(Py_False));
}

Arrays::Arrays(size_t capacity) {
  if (capacity <= kInline)
    return;
  heapTensors = std::make_unique<RowqTensor[]>(capacity);
  heapSlots = std::make_unique<Slot[]>(capacity);
  tensors = heapTensors.get();
  slots = heapSlots.get();
}

Arrays::~Arrays() {
  for (size_t i = 0; i < count; ++i)
    if (slots[i].buffer.obj)
      PyBuffer_Release(&slots[i].buffer);
}

bool Arrays::add(nb::handle object, bool isWritten) {
  size_t index = count++;
  RowqTensor &tensor = tensors[index];
  Slot &slot = slots[index];
  slot.buffer.obj = nullptr;

  nb::handle type = object.type();
  if (type.is(known.tensor) || type.is(known.parameter))
    return readTorch(object, tensor, slot.place);
  if (PyFloat_CheckExact(object.ptr())) {
    slot.number = PyFloat_AS_DOUBLE(object.ptr());
    slot.place = Number;
    tensor = {&slot.number, RowqF64, 0, {}};
    return !isWritten;
  }
  if (type.is(known.ndarray) ||
      PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject *>(
                                           known.numpyScalar.ptr()))) {
    slot.place = NumPy;
    return readBuffer(object, isWritten, slot.buffer, tensor);
  }
  const View *view = nullptr;
  if (!nb::try_cast(object, view, /*convert=*/false) || !view)
    return false;
  tensor = view->tensor;
  slot.place = view->place;
  if (view->isScattered && index < 64)
    scattered |= uint64_t{1} << index;
  return true;
}

nb::tuple rowq::python::makeShape(const int64_t *sizes, int32_t rank) {
  auto shape = nb::steal<nb::tuple>(PyTuple_New(rank));
  for (int32_t dim = 0; dim < rank; ++dim)
    PyTuple_SET_ITEM(shape.ptr(), dim, nb::int_(sizes[dim]).release().ptr());
  return shape;
}

static void createView(View *view, nb::object owner, uintptr_t address,
                       int type, const nb::tuple &shape, int32_t place,
                       bool isScattered) {
  if (shape.size() > ROWQ_MAX_RANK)
    nb::raise_type_error("expected at most %d dimensions, got %zu",
                         ROWQ_MAX_RANK, shape.size());
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  RowqTensor tensor{reinterpret_cast<void *>(address),
                    static_cast<RowqElementType>(type),
                    static_cast<int32_t>(shape.size()),
                    {}};
  for (int32_t dim = 0; dim < tensor.rank; ++dim)
    tensor.sizes[dim] = nb::cast<int64_t>(shape[dim]);
  new (view) View{tensor, place, isScattered, std::move(owner)};
}

static void registerTorch(nb::object tensor, nb::object parameter,
                          const nb::capsule &capsule) {
  const auto *exchange = static_cast<const DLExchange *>(capsule.data());
  if (exchange->major != 1 || !exchange->borrowTensor)
    return;
  known.exchange = exchange;
  known.tensor = tensor.release();
  known.parameter = parameter.release();
}

/// Where each of `objects` is now and how many rows it has, or None.
static nb::object getLocations(const nb::tuple &objects) {
  auto words = std::make_unique<int64_t[]>(2 * objects.size());
  size_t count = 0;
  for (nb::handle object : objects) {
    Arrays arrays(1);
    if (!arrays.add(object, /*isWritten=*/false))
      return nb::none();
    words[count++] = reinterpret_cast<intptr_t>(arrays.getTensors()->data);
    words[count++] = arrays.getTensors()->sizes[0];
  }
  return nb::bytes(words.get(), count * sizeof(int64_t));
}

static void adviseHugePages(uintptr_t address, size_t bytes) {
  uintptr_t skipped = -address & (sysconf(_SC_PAGESIZE) - 1);
  // It is only advice, so a refusal is no error.
  if (bytes > skipped)
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    madvise(reinterpret_cast<void *>(address + skipped), bytes - skipped,
            MADV_HUGEPAGE);
}

void rowq::python::bindArrays(nb::module_ &module) {
  nb::module_ numpy = nb::module_::import_("numpy");
  known.ndarray = nb::getattr(numpy, "ndarray").release();
  known.numpyScalar = nb::getattr(numpy, "number").release();
  known.requiresGrad = PyUnicode_InternFromString("requires_grad");
  known.isNegated = PyUnicode_InternFromString("is_neg");

  nb::list types;
  for (int i = RowqBool; i <= RowqF64; ++i) {
    auto type = static_cast<RowqElementType>(i);
    types.append(nb::make_tuple(rowqElementTypeGetName(type),
                                rowqElementTypeGetSize(type)));
  }
  module.attr("ELEMENT_TYPES") = types;
  module.attr("MAX_RANK") = ROWQ_MAX_RANK;

  nb::class_<View>(module, "View")
      .def("__init__", createView, "owner"_a.none(), "address"_a, "type"_a,
           "shape"_a, "place"_a, "scattered"_a = false)
      .def_ro("owner", &View::owner)
      .def_prop_ro("address",
                   [](const View &view) {
                     return reinterpret_cast<uintptr_t>(view.tensor.data);
                   })
      .def_prop_ro("shape", [](const View &view) {
        return makeShape(view.tensor.sizes, view.tensor.rank);
      });
  module.def("register_torch", registerTorch);
  module.def("locations", getLocations);
  module.def("advise_huge_pages", adviseHugePages);
}
