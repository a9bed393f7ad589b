//===- Device.cpp - Accelerators from C -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support.h"

#include "rowq/Runtime/FaultLedger.h"

using namespace mlir::rowq;

static Device *unwrap(RowqDevice *device) {
  return reinterpret_cast<Device *>(device);
}

static RowqError *checkSize(int64_t bytes) {
  if (bytes >= 0)
    return nullptr;
  return capi::fail(RowqErrorValue,
                    "the size " + llvm::Twine(bytes) + " is negative");
}

RowqError *rowqDeviceGet(const char *driver, int ordinal, RowqDevice **device) {
  llvm::Expected<Device *> found = Device::get(driver, ordinal);
  if (!found)
    return capi::wrap(found.takeError());
  *device = reinterpret_cast<RowqDevice *>(*found);
  return nullptr;
}

RowqError *rowqGetCurrentDevice(const char *driver, int *ordinal) {
  return capi::wrap(Device::getCurrentOrdinal(driver).moveInto(*ordinal));
}

RowqBytes rowqDeviceGetName(RowqDevice *device) {
  return capi::copyBytes(unwrap(device)->getName());
}

RowqBytes rowqDeviceGetTarget(RowqDevice *device) {
  return capi::copyBytes(unwrap(device)->getTarget());
}

RowqError *rowqDeviceAllocate(RowqDevice *device, int64_t bytes, void *stream,
                              void **address) {
  if (RowqError *error = checkSize(bytes))
    return error;
  return capi::wrap(unwrap(device)->allocate(bytes, stream).moveInto(*address));
}

RowqError *rowqDeviceDeallocate(RowqDevice *device, void *address,
                                void *stream) {
  unwrap(device)->getFaults().unwatch(address);
  return capi::wrap(unwrap(device)->deallocate(address, stream));
}

RowqError *rowqDeviceAllocatePinned(RowqDevice *device, int64_t bytes,
                                    void **address) {
  if (RowqError *error = checkSize(bytes))
    return error;
  return capi::wrap(unwrap(device)->allocatePinned(bytes).moveInto(*address));
}

RowqError *rowqDeviceDeallocatePinned(RowqDevice *device, void *address) {
  unwrap(device)->getFaults().unwatch(address);
  return capi::wrap(unwrap(device)->deallocatePinned(address));
}

RowqError *rowqDeviceUpload(RowqDevice *device, void *to, const void *from,
                            int64_t bytes, void *stream) {
  if (RowqError *error = checkSize(bytes))
    return error;
  return capi::wrap(unwrap(device)->upload(to, from, bytes, stream));
}

RowqError *rowqDeviceDownload(RowqDevice *device, void *to, const void *from,
                              int64_t bytes, void *stream) {
  if (RowqError *error = checkSize(bytes))
    return error;
  return capi::wrap(unwrap(device)->download(to, from, bytes, stream));
}

RowqError *rowqDeviceWait(RowqDevice *device) {
  return capi::wrap(unwrap(device)->getFaults().wait());
}

RowqError *rowqDeviceTakeFault(RowqDevice *device) {
  return capi::wrap(unwrap(device)->takeFault());
}

RowqError *rowqDeviceSynchronize(RowqDevice *device, void *stream) {
  return capi::wrap(unwrap(device)->synchronize(stream));
}

RowqError *rowqDeviceFinishCall(RowqDevice *device, void *stream) {
  return capi::wrap(unwrap(device)->getFaults().finishCall(stream));
}

void rowqDisownFaults() { FaultLedger::disown(); }

void rowqDeviceWatch(RowqDevice *device, const void *address, int64_t bytes) {
  unwrap(device)->getFaults().watch(address, bytes);
}

RowqError *rowqDeviceCheck(RowqDevice *device, const void *address) {
  return capi::wrap(unwrap(device)->getFaults().check(address));
}
