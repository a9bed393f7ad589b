//===- call_from_c.c - Calls embedding_bag.mlir without LLVM --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// docs/shipping.md shows how to build this. An argument replaces the last
// index.

#include "lookup.h"

#include <stdlib.h>

enum { Rows = 4, Columns = 128 };

// A row of the format int4: two codes a byte, then an f16 scale and bias.
typedef struct {
  uint8_t codes[Columns / 2];
  uint16_t scale, bias;
} Row;

int main(int argc, char **argv) {
  // Every element of row r is r.
  Row rows[Rows];
  for (int r = 0; r < Rows; ++r) {
    rows[r] = (Row){.scale = /*1.0=*/0x3C00, .bias = 0};
    memset(rows[r].codes, r * 0x11, sizeof(rows[r].codes));
  }
  int32_t last = argc > 1 ? (int32_t)strtol(argv[1], NULL, 10) : 3;
  int32_t indices[] = {1, 2, last}, offsets[] = {0, 2};

  RowqFault fault;
  int64_t bags = 0;
  RowqStatus status = lookup_shapes(Rows, 3, 2, &bags, &fault);
  float *pooled = malloc(sizeof(float) * Columns * (size_t)bags);
  if (status == RowqStatusOk)
    status =
        lookup_run(rows, Rows, indices, 3, offsets, 2, pooled, bags, &fault);

  if (status == RowqStatusOk) {
    for (int bag = 0; bag < bags; ++bag)
      printf("bag %d starts with %g\n", bag, pooled[bag * Columns]);
  } else {
    char message[200];
    rowqFormatFault(message, sizeof(message), &fault);
    fprintf(stderr, "error: %s\n", message);
  }
  free(pooled);
  return status == RowqStatusOk ? EXIT_SUCCESS : EXIT_FAILURE;
}
