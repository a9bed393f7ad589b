//===- Native.h - The Python module over the C API --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_NATIVE_H
#define ROWQ_NATIVE_H

#include "rowq-c/RowQ.h"

#include <nanobind/nanobind.h>

#include <algorithm>
#include <cxxabi.h>
#include <memory>

namespace rowq::python {

namespace nb = nanobind;

/// Turns `error`, if there is one, into a Python exception.
void check(RowqError *error);

/// Stops this thread for good.
[[noreturn]] void park();

/// Calls `function`, which may wait for the GIL, as any Python code may. While
/// Python exits it ends such a thread by unwinding its stack, which would free
/// objects without the GIL and then abort in nanobind. The thread stops here
/// instead, as it does by itself from Python 3.14 on.
template <typename Function>
auto enterPython(Function function) {
  try {
    return function();
  } catch (abi::__forced_unwind &) {
    park();
  }
}

/// Calls the C API without the GIL. The process does not exit under the call.
RowqError *callUnlocked(RowqError *(*function)(void *), void *data);

/// Checks a call of the C API that is made without the GIL.
template <typename Function>
void checkUnlocked(Function function) {
  check(callUnlocked(
      [](void *data) { return (*static_cast<Function *>(data))(); },
      &function));
}

struct Executable {
  struct Deleter {
    void operator()(RowqExecutable *executable) const {
      rowqExecutableDestroy(executable);
    }
  };
  std::unique_ptr<RowqExecutable, Deleter> handle;
};

// A view brings its own place, from 0 up. Torch's are below these two.
inline constexpr int32_t kNumPyPlace = -1, kNumberPlace = -2;

inline bool isAligned(const void *data, int64_t width) {
  return (reinterpret_cast<uintptr_t>(data) & (width - 1)) == 0;
}

/// A range of addresses.
struct Span {
  bool overlaps(Span other) const {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }

  uintptr_t begin = 0, end = 0;
};

inline Span getSpan(const RowqTensor &tensor) {
  uintptr_t bytes = rowqElementTypeGetSize(tensor.type);
  for (int32_t dim = 0; dim < tensor.rank; ++dim)
    bytes *= tensor.sizes[dim];
  auto begin = reinterpret_cast<uintptr_t>(tensor.data);
  return {begin, begin + bytes};
}

/// Whether `object` is a plain tensor or parameter, once torch is registered.
bool isTorchTensor(nb::handle object);
/// Describes such a tensor, if a kernel can use its memory as it is.
bool readTorch(nb::handle object, RowqTensor &tensor, int32_t &place);
/// The last size of such a tensor, if it has one and is on the host; else 0.
int64_t getHostWidth(nb::handle object);
/// Gives `tensor` host memory, and returns the torch tensor that owns it.
nb::object allocateTorch(RowqTensor &tensor, size_t bytes);
/// The same from PyTorch's allocator, with the type of `model`. Null if that
/// gives no memory, as it does not under the transforms of `torch.func`.
nb::object allocateLike(nb::handle model, RowqTensor &tensor, size_t bytes);
/// Asks for huge pages, if one fits in the bytes wherever they start.
void adviseHugePages(uintptr_t address, size_t bytes);

/// An array that Python has described, for kinds that `Arrays` cannot read.
struct View {
  RowqTensor tensor;
  int32_t place;
  bool isScattered;
  nb::object owner;
};

/// The arrays of one call. Their memory stays valid while this lives.
class Arrays {
public:
  explicit Arrays(size_t capacity);
  Arrays(const Arrays &) = delete;
  Arrays &operator=(const Arrays &) = delete;
  ~Arrays();

  /// Adds `object` if a kernel can use its memory as it is.
  bool add(nb::handle object, bool isWritten);

  /// Adds memory that the caller keeps valid.
  void add(const RowqTensor &tensor);

  size_t size() const { return count; }
  RowqTensor *getTensors() { return tensors; }
  /// Tells apart the libraries and devices that arrays belong to.
  int32_t getPlace(size_t index) const { return slots[index].place; }
  uint64_t getScattered() const { return scattered; }

private:
  struct Slot {
    Py_buffer buffer;
    double number;
    int32_t place;
  };
  static constexpr size_t kInline = 12;

  size_t count = 0;
  uint64_t scattered = 0;
  RowqTensor *tensors = inlineTensors;
  Slot *slots = inlineSlots;
  RowqTensor inlineTensors[kInline];
  Slot inlineSlots[kInline];
  std::unique_ptr<RowqTensor[]> heapTensors;
  std::unique_ptr<Slot[]> heapSlots;
};

nb::tuple makeShape(const int64_t *sizes, int32_t rank);

void watchForExit();
void bindArrays(nb::module_ &module);
void bindTorch(nb::module_ &module);
void bindCalls(nb::module_ &module);
void bindDevice(nb::module_ &module);
void bindFormats(nb::module_ &module);

} // namespace rowq::python

#endif // ROWQ_NATIVE_H
