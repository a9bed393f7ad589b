// A libcuda.so.1 with three unlike GPUs. It runs no kernel, and prints what it
// is asked to do on which.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
  NumDevices = 3,
  InvalidDevice = 101,
  NoContext = 201,
  Unsupported = 801
};
static const struct {
  int major, minor, hasPools;
} kDevices[NumDevices] = {{9, 0, 1}, {7, 5, 0}, {13, 2, 1}};

// A context is its device's ordinal plus one.
static _Thread_local intptr_t contexts[8];
static _Thread_local int depth;

static int getDevice(void) { return (int)contexts[depth] - 1; }

static int say(const char *what, int device) {
  printf("%s on %d\n", what, device);
  return fflush(stdout);
}

int cuDriverGetVersion(int *version) {
  *version = atoi(getenv("FAKE_CUDA_VERSION"));
  return 0;
}
int cuDeviceGetCount(int *count) {
  *count = NumDevices;
  return 0;
}
int cuDeviceGet(int *device, int ordinal) {
  *device = ordinal;
  return ordinal < NumDevices ? 0 : InvalidDevice;
}
int cuDeviceGetAttribute(int *value, int attribute, int device) {
  *value = attribute == 75   ? kDevices[device].major
           : attribute == 76 ? kDevices[device].minor
                             : attribute == 115 && kDevices[device].hasPools;
  return 0;
}
int cuDevicePrimaryCtxRetain(intptr_t *context, int device) {
  *context = device + 1;
  return say("context", device);
}
int cuCtxPushCurrent_v2(intptr_t context) {
  contexts[++depth] = context;
  return 0;
}
int cuCtxPopCurrent_v2(intptr_t *context) {
  *context = contexts[depth--];
  return 0;
}
int cuCtxGetDevice(int *device) {
  *device = getDevice();
  return *device < 0 ? NoContext : 0;
}
int cuMemHostAlloc(void **address, size_t bytes, unsigned flags) {
  *address = aligned_alloc(256, (bytes + 255) / 256 * 256);
  return 0;
}
int cuMemAlloc_v2(void **address, size_t bytes) {
  return cuMemHostAlloc(address, bytes, 0);
}
int cuMemFree_v2(void *address) {
  free(address);
  return say("plain free", getDevice());
}
int cuMemAllocAsync(void **address, size_t bytes, void *stream) {
  return kDevices[getDevice()].hasPools ? cuMemAlloc_v2(address, bytes)
                                        : Unsupported;
}
int cuMemFreeAsync(void *address, void *stream) {
  free(address);
  return say("ordered free", getDevice());
}
int cuMemcpyAsync(void *to, const void *from, size_t bytes, void *stream) {
  memcpy(to, from, bytes);
  return 0;
}
int cuStreamGetId(void *stream, uint64_t *id) {
  *id = (uintptr_t)stream;
  return 0;
}
int cuCtxSynchronize(void) { return say("wait for all", getDevice()); }
int cuModuleLoadData(void **module, const char *ptx) {
  char chip[16];
  sscanf(strstr(ptx, ".target"), ".target %15s", chip);
  return say(chip, getDevice());
}

#define DOES_NOTHING(name)                                                     \
  int name(void) { return 0; }
DOES_NOTHING(cuInit)
DOES_NOTHING(cuGetErrorString)
DOES_NOTHING(cuDeviceGetName)
DOES_NOTHING(cuStreamSynchronize)
DOES_NOTHING(cuStreamIsCapturing)
DOES_NOTHING(cuThreadExchangeStreamCaptureMode)
DOES_NOTHING(cuModuleUnload)
DOES_NOTHING(cuModuleGetFunction)
DOES_NOTHING(cuLaunchKernel)
