//===- call_entry_points.c - A caller that knows only docs/abi.md ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define WORD(address) ((uintptr_t)(address))

typedef struct {
  int32_t claimed;
  int32_t fault;
  int64_t details[3];
} Fault;

// NOLINTBEGIN(readability-identifier-naming)
void rowq_shapes_lookup(const uint64_t *words);
void rowq_run_lookup(const uint64_t *words);
// NOLINTEND(readability-identifier-naming)

enum { Rows = 4, Columns = 128, RowBytes = 68 };

/// Takes the last of three indices as its argument.
int main(int argc, char **argv) {
  if (argc != 2)
    return EXIT_FAILURE;
  // Each row starts with its own number, and has a scale of 1.
  uint8_t rows[Rows][RowBytes] = {{0}};
  for (int row = 0; row < Rows; ++row) {
    rows[row][0] = (uint8_t)row;
    rows[row][65] = 0x3c;
  }
  int32_t indices[] = {2, 3, (int32_t)strtol(argv[1], NULL, 10)};
  int32_t offsets[] = {0, 2};
  float pooled[2][Columns];

  Fault fault = {0};
  int64_t sizes[2];
  uint64_t shapes[] = {0, Rows, 0, 3, 0, 2, WORD(sizes), WORD(&fault)};
  rowq_shapes_lookup(shapes);
  printf("sizes %" PRId64 " %" PRId64 "\n", sizes[0], sizes[1]);

  uint64_t run[] = {WORD(rows),    Rows, WORD(indices), 3,
                    WORD(offsets), 2,    WORD(pooled),  (uint64_t)sizes[0],
                    WORD(&fault)};
  rowq_run_lookup(run);
  if (fault.claimed)
    printf("fault %" PRId32 ": %" PRId64 " %" PRId64 " %" PRId64 "\n",
           fault.fault, fault.details[0], fault.details[1], fault.details[2]);
  else
    printf("bags %g %g\n", pooled[0][0], pooled[1][0]);
  return EXIT_SUCCESS;
}
