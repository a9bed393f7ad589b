//===- Arrays.cpp - Finding the memory of Python arrays -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Guards.h"
#include "Records.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include <sys/mman.h>
#include <unistd.h>

using namespace rowq::python;
using namespace nb::literals;

/// A subclass of an array can mean anything, so only this type itself is read.
static nb::handle ndarray;
static nb::handle numpyScalar;
static nb::handle typeNames[RowqF64 + 1];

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

  if (isTorchTensor(object))
    return readTorch(object, tensor, slot.place);
  if (PyFloat_CheckExact(object.ptr())) {
    slot.number = PyFloat_AS_DOUBLE(object.ptr());
    slot.place = kNumberPlace;
    tensor = {&slot.number, RowqF64, 0, {}};
    return !isWritten;
  }
  if (object.type().is(ndarray) ||
      PyObject_TypeCheck(object.ptr(),
                         reinterpret_cast<PyTypeObject *>(numpyScalar.ptr()))) {
    slot.place = kNumPyPlace;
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

void Arrays::add(const RowqTensor &tensor) {
  slots[count].buffer.obj = nullptr;
  tensors[count++] = tensor;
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

/// The dtype of a NumPy or torch array that a kernel can read as it is, or
/// None.
static nb::handle getDenseType(nb::handle object) {
  Arrays arrays(1);
  if ((object.type().is(ndarray) ||
       (isTorchTensor(object) && !canHaveTangents())) &&
      arrays.add(object, /*isWritten=*/false))
    return typeNames[arrays.getTensors()->type];
  return Py_None;
}

/// The last size of a NumPy or torch array on the host, or 0 if that is not
/// quick to say. It does not check that a kernel can read the array.
static int64_t findHostWidth(nb::handle object) {
  if (isTorchTensor(object))
    return getHostWidth(object);
  Arrays arrays(1);
  if (!object.type().is(ndarray) || !arrays.add(object, /*isWritten=*/false))
    return 0;
  const RowqTensor &tensor = *arrays.getTensors();
  return tensor.rank > 0 ? tensor.sizes[tensor.rank - 1] : 0;
}

void rowq::python::adviseHugePages(uintptr_t address, size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  if (bytes < 2 * kHugePage)
    return;
  uintptr_t skipped = -address & (sysconf(_SC_PAGESIZE) - 1);
  // It is only advice, so a refusal is no error.
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  madvise(reinterpret_cast<void *>(address + skipped), bytes - skipped,
          MADV_HUGEPAGE);
}

void rowq::python::bindArrays(nb::module_ &module) {
  nb::module_ numpy = nb::module_::import_("numpy");
  ndarray = nb::getattr(numpy, "ndarray").release();
  numpyScalar = nb::getattr(numpy, "number").release();

  Record elementType;
  elementType.define(module, "rowq._native.ElementType", {"name", "size"});
  nb::list types;
  for (int i = RowqBool; i <= RowqF64; ++i) {
    auto type = static_cast<RowqElementType>(i);
    typeNames[i] = PyUnicode_InternFromString(rowqElementTypeGetName(type));
    types.append(elementType(typeNames[i], rowqElementTypeGetSize(type)));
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
  module.def("dense_dtype", getDenseType, "array"_a.none());
  module.def("host_width", findHostWidth, "array"_a.none());
  module.def("locations", getLocations);
  module.def("advise_huge_pages", adviseHugePages);
}
