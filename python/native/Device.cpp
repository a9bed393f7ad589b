//===- Device.cpp - GPUs and their memory in Python -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Native.h"

#include <nanobind/ndarray.h>

using namespace rowq::python;

namespace {
struct Device {
  RowqDevice *handle;
};
} // namespace

static void *toPointer(uintptr_t address) {
  return reinterpret_cast<void *>(address); // NOLINT(performance-no-int-to-ptr)
}

static nb::str takeText(RowqBytes bytes) {
  nb::str text(bytes.data, bytes.size);
  rowqBytesDestroy(bytes);
  return text;
}

/// A method that passes an address or a stream, and may wait.
template <typename Pointer>
static auto withPointer(RowqError *(*function)(RowqDevice *, Pointer)) {
  return [function](Device &self, uintptr_t pointer) {
    checkUnlocked([&] { return function(self.handle, toPointer(pointer)); });
  };
}

static auto withNothing(RowqError *(*function)(RowqDevice *)) {
  return [function](Device &self) {
    checkUnlocked([&] { return function(self.handle); });
  };
}

template <typename Function>
static auto asCopy(Function function) {
  return [function](Device &self, uintptr_t to, uintptr_t from, int64_t bytes) {
    checkUnlocked([&] {
      return function(self.handle, toPointer(to), toPointer(from), bytes,
                      nullptr);
    });
  };
}

static uintptr_t allocate(Device &self, int64_t bytes, bool isPinned) {
  void *address = nullptr;
  checkUnlocked([&] {
    RowqError *error =
        isPinned ? rowqDeviceAllocatePinned(self.handle, bytes, &address)
                 : rowqDeviceAllocate(self.handle, bytes, nullptr, &address);
    if (!error)
      rowqDeviceWatch(self.handle, address, bytes);
    return error;
  });
  return reinterpret_cast<uintptr_t>(address);
}

/// The dense array at `address`, as an object with `__dlpack__`. The type and
/// the device are in DLPack's terms.
static nb::ndarray<nb::array_api> toDLPack(nb::handle owner, uintptr_t address,
                                           const nb::tuple &shape, uint8_t code,
                                           uint8_t bits, int deviceType,
                                           int ordinal) {
  size_t sizes[ROWQ_MAX_RANK] = {};
  if (shape.size() > ROWQ_MAX_RANK)
    throw nb::buffer_error("the array has too many dimensions");
  for (size_t dim = 0; dim < shape.size(); ++dim)
    sizes[dim] = nb::cast<size_t>(shape[dim]);
  return {toPointer(address), shape.size(), sizes,  owner, nullptr,
          {code, bits, 1},    deviceType,   ordinal};
}

void rowq::python::bindDevice(nb::module_ &module) {
  nb::class_<Device>(module, "Device")
      .def("__init__",
           [](Device *self, const char *driver, int ordinal) {
             RowqDevice *found = nullptr;
             checkUnlocked(
                 [&] { return rowqDeviceGet(driver, ordinal, &found); });
             new (self) Device{found};
           })
      .def(
          "name",
          [](Device &self) { return takeText(rowqDeviceGetName(self.handle)); })
      .def("target",
           [](Device &self) {
             return takeText(rowqDeviceGetTarget(self.handle));
           })
      .def("allocate", allocate)
      .def("deallocate",
           [](Device &self, uintptr_t address) {
             check(rowqDeviceDeallocate(self.handle, toPointer(address),
                                        nullptr));
           })
      .def("deallocate_pinned", withPointer(rowqDeviceDeallocatePinned))
      .def("upload", asCopy(rowqDeviceUpload))
      .def("download", asCopy(rowqDeviceDownload))
      .def("finish_call", withPointer(rowqDeviceFinishCall))
      .def("check", withPointer(rowqDeviceCheck))
      .def("wait", withNothing(rowqDeviceWait))
      .def("take_fault", withNothing(rowqDeviceTakeFault));

  module.def("current_device", [](const char *driver) {
    int ordinal = 0;
    checkUnlocked([&] { return rowqGetCurrentDevice(driver, &ordinal); });
    return ordinal;
  });
  module.def("disown_faults", rowqDisownFaults);
  module.def("to_dlpack", toDLPack);
}
