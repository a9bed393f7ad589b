//===- products.c - Calls products.mlir from plain C ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "products.h"

// Enough rows for several tasks, whose lists are then merged.
enum { Rows = 300001 };

static RowqFault fault;
static int8_t codes[Rows][4];
static float scales[Rows], bias[Rows];

static void show(const char *label, RowqStatus status) {
  char message[200];
  rowqFormatFault(message, sizeof(message), &fault);
  printf("%s: %d: %s\n", label, (int)status, message);
}

int main(void) {
  // Row i is (i % 100, 0, 0, 2) / 2, and the last is (100, 0, 0, 2) / 2.
  for (int i = 0; i < Rows; ++i) {
    codes[i][0] = (int8_t)(i + 1 < Rows ? i % 100 : 100);
    codes[i][3] = 2;
    scales[i] = 0.5f;
    bias[i] = -127;
  }

  // With a step of 1, the 0.9 is rounded to 1.
  float x[] = {0.9f, 0, 0, 127}, y[3];
  int64_t rows[] = {Rows - 1, 0, 101};
  show("layer", layer_run(*codes, Rows, scales, Rows, x, 1, rows, 3, bias, Rows,
                          y, 1, 3, &fault));
  printf("%.3f %.3f %.3f\n", y[0], y[1], y[2]);
  rows[1] = Rows;
  show("candidate", layer_run(*codes, Rows, scales, Rows, x, 1, rows, 3, bias,
                              Rows, y, 1, 3, &fault));

  float point[] = {50, 0, 0, 1};
  show("nearest",
       nearest_run(*codes, Rows, scales, Rows, point, y, rows, &fault));
  for (int i = 0; i < 3; ++i)
    printf("row %d: %g\n", (int)rows[i], y[i]);
  show("short", nearest_run(*codes, 2, scales, 2, point, y, rows, &fault));
  return 0;
}
