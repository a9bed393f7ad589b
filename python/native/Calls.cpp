//===- Calls.cpp - The warm path of every call ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Guards.h"
#include "Pages.h"
#include "Uses.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <string>

using namespace rowq::python;
using namespace nb::literals;

static void flatten(RowqTensor &tensor) {
  for (; tensor.rank > 1; --tensor.rank)
    tensor.sizes[0] *= tensor.sizes[tensor.rank - 1];
}

namespace {
/// A compiled function, bound to the library and device of its arrays. Python
/// makes one only for operands that it has checked, and files it under their
/// key; so a later call with that key needs no Python.
struct Call {
  nb::object owner;
  const RowqExecutable *executable;
  size_t function;
  /// Per result, the two functions that `Place.allocators` gives.
  nb::tuple allocators;
  int device;
  /// Returns the caller's current stream, or is None.
  nb::object getStream;
  /// Null for a call on a GPU.
  std::unique_ptr<Pager> pager;

  size_t getNumResults() const { return allocators.size() / 2; }
};

/// The operands of a call, then any results that the caller gave.
struct Operands {
  Operands(const nb::tuple &operands, const nb::tuple &out, bool isFlat = false)
      : arrays(operands.size() + out.size()), isFlat(isFlat) {
    for (nb::handle operand : operands)
      isUsable = isUsable && add(operand, /*isWritten=*/false);
    numArguments = arrays.size();
    for (nb::handle result : out)
      isUsable = isUsable && add(result, /*isWritten=*/true);
  }

  bool add(nb::handle object, bool isWritten) {
    if (object.is_none() && !isWritten) {
      append(0);
      return true;
    }
    if (!arrays.add(object, isWritten))
      return false;
    size_t index = arrays.size() - 1;
    RowqTensor &tensor = arrays.getTensors()[index];
    if (isFlat && tensor.rank > 0) {
      first = first.value_or(tensor);
      flatten(tensor);
    }
    append(1 + tensor.type * (ROWQ_MAX_RANK + 1) + tensor.rank);
    // Places are seldom mixed, and a short key needs no allocation.
    if (int32_t next = arrays.getPlace(index); next != place) {
      place = next;
      append(kNewPlace);
      description.append(reinterpret_cast<const char *>(&place), sizeof(place));
    }
    return true;
  }

  void append(int byte) { description.push_back(static_cast<char>(byte)); }

  nb::tuple getKey(nb::handle options) const {
    return nb::make_tuple(options, numArguments,
                          nb::bytes(description.data(), description.size()));
  }

  static constexpr int kNewPlace = 255;

  Arrays arrays;
  /// Whether arrays count as vectors. Results then get the shape of the
  /// `first`.
  bool isFlat;
  std::optional<RowqTensor> first;
  int32_t place = kNumPyPlace;
  size_t numArguments = 0;
  bool isUsable = true;
  /// Each array's type, rank and place, but none of its sizes.
  std::string description;
};
} // namespace

/// Allocates the result that `tensor` describes, and adds it to `arrays`.
static nb::object allocate(nb::handle small, nb::handle large,
                           RowqTensor tensor, Arrays &arrays) {
  constexpr int64_t kLargeBytes = int64_t{1} << 18;
  int64_t bytes = rowqElementTypeGetSize(tensor.type);
  for (int32_t dim = 0; dim < tensor.rank; ++dim)
    bytes *= tensor.sizes[dim];
  bool isPlain = tensor.rank != 0 && bytes != 0;
  bool isSmall = isPlain && bytes < kLargeBytes;
  if (isPlain && isTorchTensor(small)) {
    nb::object result = isSmall ? allocateTorch(tensor, bytes)
                                : allocateLike(small, tensor, bytes);
    if (result) {
      arrays.add(tensor);
      return result;
    }
  }

  nb::tuple shape = makeShape(tensor.sizes, tensor.rank);
  nb::object result = nb::steal(enterPython([&] {
    return isSmall ? PyObject_Call(small.ptr(), shape.ptr(), nullptr)
                   : PyObject_CallOneArg(large.ptr(), shape.ptr());
  }));
  if (!result)
    throw nb::python_error();
  if (!arrays.add(result, /*isWritten=*/true))
    nb::raise_type_error("a new %s has no memory that a kernel can write",
                         nb::inst_name(result).c_str());
  return result.type().is(nb::type<View>()) ? nb::cast<View &>(result).owner
                                            : result;
}

static nb::tuple allocateResults(const Call &call, RowqCall request,
                                 const std::optional<RowqTensor> &like,
                                 Arrays &arrays) {
  // Each inferred tensor is read before `add` replaces it.
  request.results = arrays.getTensors();
  check(rowqExecutableInferResults(call.executable, &request));
  auto results = nb::steal<nb::tuple>(
      PyTuple_New(static_cast<Py_ssize_t>(request.numResults)));
  for (size_t i = 0; i < request.numResults; ++i) {
    RowqTensor &tensor = arrays.getTensors()[i];
    if (like) {
      tensor.rank = like->rank;
      std::copy_n(like->sizes, like->rank, tensor.sizes);
    }
    nb::object result = allocate(call.allocators[2 * i],
                                 call.allocators[2 * i + 1], tensor, arrays);
    if (like)
      flatten(tensor);
    PyTuple_SET_ITEM(results.ptr(), i, result.release().ptr());
  }
  return results;
}

static nb::object run(const Call &call, const nb::tuple &arguments,
                      Operands &operands, nb::tuple results) {
  RowqTensor *tensors = operands.arrays.getTensors();
  if (call.pager)
    call.pager->prepare(arguments, tensors, operands.numArguments);
  RowqCall request{call.function,  operands.numArguments,           tensors,
                   results.size(), tensors + operands.numArguments, call.device,
                   nullptr,        operands.arrays.getScattered()};
  Arrays allocated(call.getNumResults());
  if (results.empty()) {
    request.numResults = call.getNumResults();
    results = allocateResults(call, request, operands.first, allocated);
    request.results = allocated.getTensors();
  }
  if (!call.getStream.is_none()) {
    nb::object stream = nb::steal(
        enterPython([&] { return PyObject_CallNoArgs(call.getStream.ptr()); }));
    if (!stream)
      throw nb::python_error();
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    request.stream = reinterpret_cast<void *>(nb::cast<uintptr_t>(stream));
  }
  Use use(tensors, operands.numArguments, /*isUpdate=*/false);
  checkUnlocked(
      [&] { return rowqExecutableInvoke(call.executable, &request); });
  return results.size() == 1 ? nb::object(results[0]) : results;
}

static nb::object dispatch(const nb::dict &calls, nb::handle options,
                           const nb::tuple &arguments, const nb::tuple &out,
                           bool isFlat) {
  Operands operands(arguments, out, isFlat);
  if (!operands.isUsable || canHaveTangents())
    return nb::none();
  // Owned, since another thread may evict it while this one runs.
  nb::object call = nb::borrow(
      PyDict_GetItemWithError(calls.ptr(), operands.getKey(options).ptr()));
  if (!call) {
    // Options that cannot be hashed get a better message from Python.
    PyErr_Clear();
    return nb::none();
  }
  return run(nb::cast<const Call &>(call), arguments, operands, out);
}

static void requireUsable(const Operands &operands) {
  if (!operands.isUsable)
    nb::raise_type_error("an array is not dense and aligned in memory");
}

void rowq::python::bindCalls(nb::module_ &module) {
  bindEager(module);
  bindScans(module);
  bindPages(module);
  bindUses(module);
  nb::class_<Call>(module, "Call")
      .def(
          "__init__",
          [](Call *call, const nb::object &executable, size_t function,
             nb::tuple allocators, int device, nb::object getStream,
             bool isOnHost, nb::object fetch) {
            new (call) Call{executable,
                            nb::cast<Executable &>(executable).handle.get(),
                            function,
                            std::move(allocators),
                            device,
                            std::move(getStream),
                            isOnHost ? std::make_unique<Pager>(std::move(fetch))
                                     : nullptr};
          },
          "executable"_a, "function"_a, "allocators"_a, "device"_a,
          "get_stream"_a.none(), "is_on_host"_a, "fetch"_a.none())
      .def("run", [](const Call &call, const nb::tuple &arguments,
                     const nb::tuple &out) {
        Operands operands(arguments, out);
        requireUsable(operands);
        return run(call, arguments, operands, out);
      });

  module.def(
      "dispatch",
      [](const nb::dict &calls, nb::handle options, const nb::tuple &arguments,
         const nb::tuple &out) {
        return dispatch(calls, options, arguments, out, /*isFlat=*/false);
      },
      "calls"_a, "options"_a.none(), "operands"_a, "out"_a);
  // Without names for its arguments, nanobind calls it faster.
  module.def("dispatch_new",
             [](const nb::dict &calls, bool isFlat, nb::handle options,
                const nb::tuple &arguments) {
               return dispatch(calls, options, arguments, nb::tuple(), isFlat);
             });
  module.def(
      "call_key",
      [](nb::handle options, const nb::tuple &arguments, const nb::tuple &out) {
        Operands operands(arguments, out);
        requireUsable(operands);
        return operands.getKey(options);
      },
      "options"_a.none(), "operands"_a, "out"_a);
}
