//===- Scans.cpp - Looking for bad scales in host memory ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// These only find what deserves an error or a warning. The same checks in NumPy
// would take longer than a small call's kernel.
//
//===----------------------------------------------------------------------===//

#include "Guards.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <future>
#include <limits>
#include <vector>

using namespace rowq::python;

static int64_t countElements(const RowqTensor &tensor) {
  int64_t count = 1;
  for (int32_t dim = 0; dim < tensor.rank; ++dim)
    count *= tensor.sizes[dim];
  return count;
}

/// Element `index` of an array of `T` that need not be aligned.
template <typename T>
static T load(const void *data, int64_t index = 0) {
  T value;
  std::memcpy(&value, static_cast<const char *>(data) + index * sizeof(T),
              sizeof(T));
  return value;
}

static double decode(int64_t bits, RowqElementType type) {
  if (type == RowqF64)
    return load<double>(&bits);
  if (type != RowqF16) {
    auto word = static_cast<int32_t>(type == RowqBF16 ? bits << 16 : bits);
    return load<float>(&word);
  }
  int exponent = static_cast<int>(bits >> 10);
  int fraction = static_cast<int>(bits & 0x3ff);
  if (exponent == 31)
    return fraction ? NAN : INFINITY;
  return std::ldexp(exponent ? fraction + 1024 : fraction,
                    std::max(exponent, 1) - 25);
}

/// Without their signs, floats are ordered as their bits are, with NaN on top.
template <typename Bits>
static nb::object getMagnitudes(const RowqTensor &tensor, int64_t count) {
  constexpr Bits kMask = std::numeric_limits<Bits>::max();
  Bits least = kMask, most = 0;
  for (int64_t i = 0; i < count; ++i) {
    Bits bits = load<Bits>(tensor.data, i) & kMask;
    least = std::min(least, bits);
    most = std::max(most, bits);
  }
  return nb::make_tuple(decode(least, tensor.type), decode(most, tensor.type));
}

/// The least and the greatest magnitude among floats on the host, or nothing
/// without any. None if the array is not dense.
static nb::object findMagnitudes(nb::handle object) {
  Arrays arrays(1);
  if (!arrays.add(object, /*isWritten=*/false))
    return nb::none();
  RowqTensor tensor = *arrays.getTensors();
  int64_t count = countElements(tensor);
  if (count == 0)
    return nb::tuple();
  if (tensor.type == RowqF64)
    return getMagnitudes<int64_t>(tensor, count);
  if (tensor.type == RowqF32)
    return getMagnitudes<int32_t>(tensor, count);
  return getMagnitudes<int16_t>(tensor, count);
}

/// Whether all elements of a row of codes or floats are equal.
static bool isConstant(const char *row, int64_t bytes, RowqElementType type) {
  int64_t width = rowqElementTypeGetSize(type);
  if (std::memcmp(row, row + width, bytes - width) == 0)
    return true;
  if (type < RowqF16)
    return false;
  // Zeros of either sign are equal too. The sign is in the last byte.
  for (int64_t i = 0; i < bytes; ++i)
    if (row[i] & (i % width == width - 1 ? 0x7f : 0xff))
      return false;
  return true;
}

/// The rows whose f16 scale has the magnitude `bits`, although columns `first`
/// to `last` of their `values` are not constant. A scale is `offset` bytes into
/// its row of `scales`. Gives the row numbers as int64, or None if an array is
/// not dense. Both must be on the host.
static nb::object findVaryingRows(nb::handle scalesObject, int64_t offset,
                                  uint16_t bits, nb::handle valuesObject,
                                  int64_t first, int64_t last) {
  Arrays arrays(2);
  if (!arrays.add(scalesObject, /*isWritten=*/false) ||
      !arrays.add(valuesObject, /*isWritten=*/false))
    return nb::none();
  RowqTensor scales = arrays.getTensors()[0], values = arrays.getTensors()[1];
  int64_t rows = countElements(values) / values.sizes[values.rank - 1];
  if (rows == 0)
    return nb::bytes("");
  int64_t width = rowqElementTypeGetSize(values.type);
  first *= width;
  last *= width;
  auto getStride = [&](const RowqTensor &tensor) {
    return countElements(tensor) / rows * rowqElementTypeGetSize(tensor.type);
  };
  int64_t scaleStride = getStride(scales), valueStride = getStride(values);
  auto scan = [&](int64_t begin, int64_t end) {
    std::vector<int64_t> found;
    const char *scale = static_cast<const char *>(scales.data) + offset;
    const char *value = static_cast<const char *>(values.data) + first;
    for (int64_t row = begin; row < end; ++row) {
      __builtin_prefetch(scale + std::min(row + 64, end - 1) * scaleStride);
      if ((load<uint16_t>(scale + row * scaleStride) & 0x7fff) == bits &&
          !isConstant(value + row * valueStride, last - first, values.type))
        found.push_back(row);
    }
    return found;
  };

  // One thread alone could not keep up with a kernel that runs on many.
  constexpr int64_t kRowsPerThread = int64_t{1} << 16;
  std::vector<int64_t> found;
  if (rows < 2 * kRowsPerThread) {
    found = scan(0, rows);
  } else {
    int64_t parts =
        std::min<int64_t>(rows / kRowsPerThread, rowqGetNumThreads());
    std::vector<std::future<std::vector<int64_t>>> others;
    for (int64_t part = 1; part < parts; ++part)
      others.push_back(
          std::async(scan, rows * part / parts, rows * (part + 1) / parts));
    found = scan(0, rows / parts);
    for (auto &other : others)
      for (int64_t row : other.get())
        found.push_back(row);
  }
  return nb::bytes(found.data(), found.size() * sizeof(int64_t));
}

void rowq::python::bindScans(nb::module_ &module) {
  module.def("find_magnitudes", findMagnitudes);
  module.def("find_varying_rows", findVaryingRows);
}
