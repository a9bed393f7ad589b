//===- caller.c - Calls kernels.mlir from plain C -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "kernels.h"

#include <math.h>

static RowqFault fault;

static void show(const char *label, RowqStatus status) {
  char message[200];
  rowqFormatFault(message, sizeof(message), &fault);
  printf("%s: %d: %s\n", label, (int)status, message);
}

int main(void) {
  float table[] = {0, 10, 20, 255, 1, 256, 3, 4, -5, 0, 250, 7, 2, 2, 257, 100};
  uint8_t rows[4 * 12];
  show("pack", pack_run(table, 4, rows, 4, &fault));

  int32_t indices[] = {0, 2, 1}, offsets[] = {0, 2};
  float weights[] = {0.5f, -2, 1}, pooled[8];
  int64_t bags = 0;
  show("shapes", pool_shapes(4, 3, 2, 3, &bags, &fault));
  show("pool", pool_run(rows, 4, indices, 3, offsets, 2, weights, 3, pooled,
                        bags, &fault));
  for (int i = 0; i < 4 * bags; ++i)
    printf("%g%c", pooled[i], i + 1 < 4 * bags ? ' ' : '\n');

  show("index", pool_run(rows, 2, indices, 3, offsets, 2, weights, 3, pooled, 2,
                         &fault));
  show("offset", pool_run(rows, 4, indices, 1, offsets, 2, weights, 1, pooled,
                          2, &fault));
  show("weights", pool_run(rows, 4, indices, 3, offsets, 2, weights, 2, pooled,
                           2, &fault));
  show("result", pool_run(rows, 4, indices, 3, offsets, 2, weights, 3, pooled,
                          1, &fault));
  show("negative", pool_shapes(-4, 3, 2, 3, &bags, &fault));
  show("huge", pack_run(table, INT64_MAX / 2, rows, INT64_MAX / 2, &fault));
  show("null", pack_run(NULL, 4, rows, 4, &fault));
  show("empty", pack_run(NULL, 0, NULL, 0, &fault));
  show("overlap", pack_run(table, 4, (uint8_t *)table + 63, 4, &fault));
  table[9] = NAN;
  show("row", pack_run(table, 4, rows, 4, &fault));
  printf("unseen: %d\n", pack_run(table, 4, rows, 4, NULL) != RowqStatusOk);

  float sum = 0;
  show("count", count_run(100, 0.25f, &sum, &fault));
  printf("%g\n", sum);
  show("memory", count_run(INT64_C(1) << 58, 0.25f, &sum, &fault));
  return 0;
}
