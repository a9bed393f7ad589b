// Calls launched.mlir on the device and the stream that the arguments number.

#include "launched.h"

#include <stdlib.h>

int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void **context, int device);
// NOLINTNEXTLINE(readability-identifier-naming)
int cuCtxPushCurrent_v2(void *context);
// NOLINTNEXTLINE(readability-identifier-naming)
int cuMemAlloc_v2(void **address, size_t bytes);

enum { Rows = 4, Bags = 1000 };
static RowqFault fault;

static void show(const char *what, RowqStatus status) {
  char text[128];
  rowqFormatFault(text, sizeof text, &fault);
  printf("%s: %d: %s\n", what, (int)status, text);
}

int main(int argc, char **argv) {
  static void *context, *rows, *indices, *packed;
  if (argc < 3 || cuInit(0))
    return 1;
  int device = (int)strtol(argv[1], NULL, 10);
  if (device >= 0 && (cuDevicePrimaryCtxRetain(&context, device) ||
                      cuCtxPushCurrent_v2(context)))
    return 1;
  if (cuMemAlloc_v2(&rows, (size_t)12 * Rows) ||
      cuMemAlloc_v2(&indices, (size_t)12 * Bags) ||
      cuMemAlloc_v2(&packed, (size_t)8 * Bags))
    return 1;

  gpu_RowqLauncher gpu;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  show("open",
       gpu_rowqOpen(&gpu, (void *)(intptr_t)strtol(argv[2], NULL, 10), &fault));
  show("run", gpu_pool_run(&gpu, rows, Rows, (int32_t *)indices, Bags, 2.5F,
                           (uint8_t *)packed, Bags, &fault));
  show("wait", gpu_rowqWait(&gpu, &fault));
  show("size", gpu_pool_run(&gpu, rows, Rows, (int32_t *)indices, Bags, 2.5F,
                            (uint8_t *)packed, 3, &fault));
  show("close", gpu_rowqClose(&gpu, &fault));
  show("again", gpu_rowqClose(&gpu, &fault));
}
