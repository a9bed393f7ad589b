// A libcuda.so.1 with three unlike GPUs. It runs no kernel, and prints what it
// is asked to do on which. With FAKE_CUDA_TRACE it also prints each launch. The
// call that FAKE_CUDA_FAIL names runs out of memory, and with FAKE_CUDA_FAULT
// each kernel reports a bad index.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
  NumDevices = 3,
  OutOfMemory = 2,
  InvalidDevice = 101,
  NoContext = 201,
  NotFound = 500,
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

static int fails(const char *call) {
  const char *name = getenv("FAKE_CUDA_FAIL");
  return name && strcmp(name, call) == 0;
}

/// The latest host memory, which a launcher's fault record is.
static void *mapped;

int cuDriverGetVersion(int *version) {
  *version = (int)strtol(getenv("FAKE_CUDA_VERSION"), NULL, 10);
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
int cuMemAlloc_v2(void **address, size_t bytes) {
  *address = aligned_alloc(256, (bytes + 255) / 256 * 256);
  return 0;
}
int cuMemHostAlloc(void **address, size_t bytes, unsigned flags) {
  if (fails(__func__))
    return OutOfMemory;
  cuMemAlloc_v2(address, bytes);
  mapped = *address;
  return 0;
}
int cuMemFreeHost(void *address) {
  free(address);
  return say("host free", getDevice());
}
int cuMemFree_v2(void *address) {
  free(address);
  return say("plain free", getDevice());
}
int cuMemAllocAsync(void **address, size_t bytes, void *stream) {
  if (fails(__func__))
    return OutOfMemory;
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
  if (fails(__func__))
    return OutOfMemory;
  // A module is its text, and a kernel the place in it where it starts.
  *module = strdup(ptx);
  return say(chip, getDevice());
}
int cuModuleUnload(void *module) {
  free(module);
  return getenv("FAKE_CUDA_TRACE") ? say("unload", getDevice()) : 0;
}
int cuModuleGetFunction(const char **kernel, const char *module,
                        const char *name) {
  char entry[256];
  snprintf(entry, sizeof entry, ".entry %s(", name);
  *kernel = strstr(module, entry);
  return *kernel ? 0 : NotFound;
}

/// Prints a kernel's arguments. Addresses differ from run to run, so each is
/// given as the position of the first argument that has it.
static void printArguments(const char *kernel, const uint64_t **values) {
  const char *end = strchr(kernel, ')');
  const char *next = strstr(kernel, ".param");
  for (int i = 0; next && next < end; next = strstr(next + 1, ".param"), ++i) {
    if (strtol(next + strlen(".param .u"), NULL, 10) < 64) {
      printf(" %x", (unsigned)*values[i]);
    } else if (*values[i] >> 32 == 0) {
      printf(" %u", (unsigned)*values[i]);
    } else {
      int first = 0;
      while (*values[first] != *values[i])
        ++first;
      printf(" @%d", first);
    }
    if (getenv("FAKE_CUDA_FAULT") && *values[i] == (uintptr_t)mapped)
      memcpy(mapped, (int64_t[]){1 | 1LL << 32, 2, 9, 4}, 32);
  }
}

int cuLaunchKernel(const char *kernel, unsigned gridX, unsigned gridY,
                   unsigned gridZ, unsigned blockX, unsigned blockY,
                   unsigned blockZ, unsigned sharedBytes, void *stream,
                   const uint64_t **values, void **extra) {
  if (fails(__func__))
    return OutOfMemory;
  if (!getenv("FAKE_CUDA_TRACE"))
    return 0;
  const char *name = kernel + strlen(".entry ");
  printf("launch %.*s, %u %u %u by %u %u %u, %u shared, stream %d:",
         (int)strcspn(name, "("), name, gridX, gridY, gridZ, blockX, blockY,
         blockZ, sharedBytes, (int)(intptr_t)stream);
  printArguments(kernel, values);
  return say("", getDevice());
}

#define DOES_NOTHING(name)                                                     \
  int name(void) { return 0; }
DOES_NOTHING(cuInit)
DOES_NOTHING(cuGetErrorString)
DOES_NOTHING(cuDeviceGetName)
DOES_NOTHING(cuStreamSynchronize)
DOES_NOTHING(cuStreamIsCapturing)
DOES_NOTHING(cuThreadExchangeStreamCaptureMode)
