//===- Pages.cpp - Reads no more of a mapped file than is needed ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A file is mapped with huge pages, which suit scans and warm tables, but then
// a fault reads 4 MiB. So a lookup in a cold array first asks for just the
// pages of its rows. Those are read side by side, and its faults read nothing.
//
// Small pages would slow the table for good. An array that fits in memory is
// therefore cold only until it has been scanned, or has given enough rows to
// show that it is in use. Its small pages are then traded for huge ones.
//
// All of this is advice, which changes no byte and may be refused. The GIL
// guards the state.

#include "Pages.h"

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include <sys/mman.h>
#include <unistd.h>

using namespace rowq::python;

static const uintptr_t kPage = sysconf(_SC_PAGESIZE);
static const int kPageBits = __builtin_ctzl(kPage);
static const uintptr_t kHugePage = kPage * (kPage / sizeof(void *));
/// Older C libraries have no names for these.
static constexpr int kPageOut = 21, kPopulateRead = 22, kCollapse = 25;

namespace {
struct ColdArray {
  uintptr_t begin, end;
  bool fitsInMemory;
  /// If it fits, the rows that it gives before it warms up. If not, the pages
  /// that it reads before the first ones may have been evicted.
  int64_t allowance;
  int64_t spent = 0;
  std::vector<bool> isAsked = {};
  /// If it fits, the pages that were read for its rows, and the huge pages that
  /// those rows lie in.
  std::vector<uintptr_t> smallPages = {};
  std::set<uintptr_t> hugePages = {};
};

/// What one call needs. The system is told of it at the end, without the GIL.
class Request {
public:
  /// Adds row `indices[i] / height` of a matrix for each i in [first, last).
  void addRows(Span matrix, int64_t rowBytes, int64_t height,
               const RowqTensor &indices, int64_t first, int64_t last);
  void addWhole(Span span);
  void submit();

private:
  ColdArray *charge(Span span, int64_t rows);
  void addPages(ColdArray &array, Span span);

  std::vector<uintptr_t> pages, toDrop, toCollapse;
};
} // namespace

/// By their ends. Daemon threads may outlive static objects.
static auto &coldArrays = *new std::map<uintptr_t, ColdArray>;
static uint64_t numEverCold = 0;

static auto findCold(Span span) {
  auto next = coldArrays.upper_bound(span.begin);
  bool overlaps = next != coldArrays.end() &&
                  span.overlaps({next->second.begin, next->first});
  return overlaps ? next : coldArrays.end();
}

static void *toPointer(uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<void *>(address);
}

static bool isResident(uintptr_t address) {
  unsigned char state = 0;
  mincore(toPointer(address & -kPage), 1, &state);
  return (state & 1) != 0;
}

static int64_t getInteger(const RowqTensor &tensor, int64_t position) {
  return tensor.type == RowqI32
             ? static_cast<const int32_t *>(tensor.data)[position]
             : static_cast<const int64_t *>(tensor.data)[position];
}

static int64_t countElements(const RowqTensor &tensor) {
  Span span = getSpan(tensor);
  return static_cast<int64_t>((span.end - span.begin) /
                              rowqElementTypeGetSize(tensor.type));
}

/// The array that holds `span`, if it stays cold after giving so many rows.
ColdArray *Request::charge(Span span, int64_t rows) {
  auto found = findCold(span);
  if (found == coldArrays.end() || span.begin < found->second.begin ||
      span.end > found->first)
    return nullptr;
  ColdArray &array = found->second;
  array.spent += array.fitsInMemory ? rows : 0;
  if (array.spent > array.allowance && !array.fitsInMemory) {
    array.spent = 0;
    array.isAsked.clear();
  } else if (array.spent > array.allowance) {
    toDrop.insert(toDrop.end(), array.smallPages.begin(),
                  array.smallPages.end());
    array.smallPages.clear();
    // A huge page for each row is what the call's own faults might have read.
    for (; rows > 0 && !array.hugePages.empty(); --rows)
      toCollapse.push_back(
          array.hugePages.extract(array.hugePages.begin()).value());
    if (array.hugePages.empty())
      coldArrays.erase(found);
    return nullptr;
  }
  array.isAsked.resize(((found->first - array.begin) / kPage) + 2);
  return &array;
}

void Request::addPages(ColdArray &array, Span span) {
  for (uintptr_t page = span.begin & -kPage; page < span.end; page += kPage) {
    auto isAsked =
        array.isAsked[(page >> kPageBits) - (array.begin >> kPageBits)];
    if (isAsked)
      continue;
    isAsked = true;
    pages.push_back(page);
    if (!array.fitsInMemory) {
      ++array.spent;
      continue;
    }
    if (uintptr_t huge = page & -kHugePage;
        array.begin < huge + kPage && huge + kHugePage <= array.end)
      array.hugePages.insert(huge);
    if (!isResident(page))
      array.smallPages.push_back(page);
  }
}

void Request::addRows(Span matrix, int64_t rowBytes, int64_t height,
                      const RowqTensor &indices, int64_t first, int64_t last) {
  ColdArray *array = first < last ? charge(matrix, last - first) : nullptr;
  if (!array)
    return;
  uint64_t numRows = (matrix.end - matrix.begin) / rowBytes;
  // For the hot rows of a large table, this loop is all the cost.
  auto isAsked = [bits = array->isAsked.cbegin(), shift = kPageBits,
                  origin = array->begin & -kPage](uintptr_t address) {
    return bits[static_cast<int64_t>((address - origin) >> shift)];
  };
  bool isShort = static_cast<uintptr_t>(rowBytes) <= kPage;
  for (int64_t i = first; i < last; ++i) {
    uint64_t row = getInteger(indices, i);
    if (height > 1)
      row /= height;
    // The kernel deals with a bad index.
    if (row >= numRows)
      continue;
    uintptr_t begin = matrix.begin + (row * rowBytes), end = begin + rowBytes;
    if (!isShort || !isAsked(begin) || !isAsked(end - 1))
      addPages(*array, {begin, end});
  }
}

void Request::addWhole(Span span) {
  auto numPages = static_cast<int64_t>((span.end - span.begin) / kPage) + 1;
  ColdArray *array = charge(span, numPages);
  if (array && span.end - span.begin < kHugePage / 8)
    addPages(*array, span);
  else if (array && !array->fitsInMemory)
    array->spent += numPages;
}

void Request::submit() {
  if (pages.empty() && toDrop.empty() && toCollapse.empty())
    return;
  checkUnlocked([&]() -> RowqError * {
    std::sort(pages.begin(), pages.end());
    for (size_t i = 0, j = 1; i < pages.size(); i = j++) {
      // Linux cuts a request off at the size of the device's read-ahead.
      while (j < pages.size() && j - i < 32 && pages[j] == pages[j - 1] + kPage)
        ++j;
      madvise(toPointer(pages[i]), (j - i) * kPage, MADV_WILLNEED);
    }
    // Nothing below drops a page that the process has written to.
    for (uintptr_t page : toDrop)
      madvise(toPointer(page), kPage, kPageOut);
    // A fault reads a huge page whole, but maps it in parts where small ones
    // have been.
    for (uintptr_t hugePage : toCollapse) {
      madvise(toPointer(hugePage), kPage, kPopulateRead);
      madvise(toPointer(hugePage), kHugePage, kCollapse);
    }
    return nullptr;
  });
}

void Pager::prepare(const nb::tuple &arguments, const RowqTensor *tensors,
                    size_t count) {
  if (coldArrays.empty() ||
      std::none_of(tensors, tensors + count, [](const RowqTensor &tensor) {
        return findCold(getSpan(tensor)) != coldArrays.end();
      }))
    return;
  if (fetch.is_none()) {
    Request request;
    for (size_t i = 0; i < count; ++i)
      request.addWhole(getSpan(tensors[i]));
    request.submit();
    return;
  }
  Span buffer = getSpan(tensors[0]);
  if (warmSince == numEverCold && warmBuffer.begin == buffer.begin &&
      warmBuffer.end == buffer.end)
    return;
  nb::object isCold = nb::steal(enterPython(
      [&] { return PyObject_CallOneArg(fetch.ptr(), arguments.ptr()); }));
  if (!isCold)
    throw nb::python_error();
  if (isCold.ptr() == Py_False) {
    warmBuffer = buffer;
    warmSince = numEverCold;
  }
}

static RowqTensor read(Arrays &arrays, nb::handle object) {
  if (!arrays.add(object, /*isWritten=*/false))
    nb::raise_type_error("an array is not dense and aligned in memory");
  return arrays.getTensors()[arrays.size() - 1];
}

/// Adds rows of one of the arrays of a table that has `numRows`.
static void addRowsOf(Request &request, const RowqTensor &array,
                      int64_t numRows, const RowqTensor &indices) {
  Span span = getSpan(array);
  if (array.rank == 0 || span.begin == span.end)
    return request.addWhole(span);
  int64_t count = array.sizes[0];
  request.addRows(span, static_cast<int64_t>(span.end - span.begin) / count,
                  (numRows + count - 1) / count, indices, 0,
                  countElements(indices));
}

/// `table` is the rows, and then their parameters or None.
static void fetchRows(const nb::tuple &table, nb::handle indexArray,
                      nb::handle mapArray) {
  Arrays arrays(table.size() + 2);
  RowqTensor indices = read(arrays, indexArray);
  std::vector<int64_t> mapped;
  if (!mapArray.is_none()) {
    RowqTensor map = read(arrays, mapArray);
    Request request;
    addRowsOf(request, map, map.sizes[0], indices);
    request.submit();
    for (int64_t i = 0, count = countElements(indices); i < count; ++i)
      if (int64_t at = getInteger(indices, i); 0 <= at && at < map.sizes[0])
        mapped.push_back(getInteger(map, at));
    indices = {
        mapped.data(), RowqI64, 1, {static_cast<int64_t>(mapped.size())}};
  }
  Request request;
  int64_t numRows = read(arrays, table[0]).sizes[0];
  addRowsOf(request, arrays.getTensors()[arrays.size() - 1], numRows, indices);
  for (size_t i = 1; i < table.size(); ++i)
    if (!table[i].is_none())
      addRowsOf(request, read(arrays, table[i]), numRows, indices);
  request.submit();
}

/// `reads` has a row for each array that a feature reads: the feature, its
/// table, the column of `extents` with the array's start, the bytes in a row of
/// the array, and how many of the table's rows share that row.
static bool fetchBatch(const nb::tuple &arguments, nb::handle readArray,
                       int64_t numFeatures) {
  Arrays arrays(5);
  Span buffer = getSpan(read(arrays, arguments[0]));
  RowqTensor extents = read(arrays, arguments[1]);
  RowqTensor indices = read(arrays, arguments[2]);
  RowqTensor offsets = read(arrays, arguments[3]);
  RowqTensor reads = read(arrays, readArray);
  int64_t numIndices = indices.sizes[0], numOffsets = offsets.sizes[0];
  auto getStart = [&](int64_t feature) {
    int64_t bag = feature * (numOffsets / numFeatures);
    return bag < numOffsets
               ? std::clamp<int64_t>(getInteger(offsets, bag), 0, numIndices)
               : numIndices;
  };
  Request request;
  bool isCold = false;
  for (int64_t i = 0; i < reads.sizes[0]; ++i) {
    const int64_t *row = static_cast<const int64_t *>(reads.data) + (5 * i);
    int64_t feature = row[0], table = row[1], rowBytes = row[3],
            height = row[4];
    if (table >= extents.sizes[0] || row[2] >= extents.sizes[1])
      break;
    int64_t extent = table * extents.sizes[1];
    uint64_t numRows = getInteger(extents, extent + 1);
    uintptr_t begin = buffer.begin + getInteger(extents, extent + row[2]);
    Span matrix{begin, begin + ((numRows + height - 1) / height * rowBytes)};
    if (findCold(matrix) == coldArrays.end())
      continue;
    isCold = true;
    request.addRows(matrix, rowBytes, height, indices, getStart(feature),
                    getStart(feature + 1));
  }
  request.submit();
  return isCold;
}

/// Samples the pages of an array.
static bool isAllResident(uintptr_t address, uintptr_t bytes) {
  uintptr_t step = std::max(kPage, bytes / 64);
  for (uintptr_t offset = 0; offset < bytes; offset += step)
    if (!isResident(address + offset))
      return false;
  return isResident(address + bytes - 1);
}

void rowq::python::bindPages(nb::module_ &module) {
  module.def("mark_cold", [](uintptr_t address, uintptr_t bytes,
                             bool fitsInMemory, int64_t allowance) {
    coldArrays.insert(
        {address + bytes, {address, address + bytes, fitsInMemory, allowance}});
    ++numEverCold;
  });
  module.def("forget_cold", [](uintptr_t address, uintptr_t bytes) {
    coldArrays.erase(address + bytes);
  });
  module.def("is_resident", isAllResident);
  module.def("fetch_rows", fetchRows, nb::arg(), nb::arg(), nb::arg().none());
  module.def("fetch_batch", fetchBatch);
}
