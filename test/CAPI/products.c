// RUN: %{cc-rowq} %s -o %t
// RUN: %t cpu | FileCheck %s
// RUN: %t interpreter | FileCheck %s --check-prefixes=CHECK,EARLY

#include "Inputs/Expect.h"

static const char kSource[] =
    "func.func @score(%t: tensor<?x34xi8>, %x: tensor<?x32xf32>,\n"
    "                 %rows: tensor<?xi32>) -> tensor<?x?xf32> {\n"
    "  %y = rowq.scaled_matmul %t format <q8_0, columns = 32> query(%x)\n"
    "      rows(%rows) : (tensor<?x34xi8>, tensor<?x32xf32>, tensor<?xi32>)\n"
    "      -> tensor<?x?xf32>\n"
    "  return %y : tensor<?x?xf32>\n"
    "}\n"
    "func.func @search(%t: tensor<?x34xi8>, %x: tensor<?x32xf32>)\n"
    "    -> (tensor<?x2xf32>, tensor<?x2xi64>) {\n"
    "  %scores, %best = rowq.scaled_topk <dot> 2 %t\n"
    "      format <q8_0, columns = 32> query(%x)\n"
    "      : (tensor<?x34xi8>, tensor<?x32xf32>)\n"
    "      -> (tensor<?x2xf32>, tensor<?x2xi64>)\n"
    "  return %scores, %best : tensor<?x2xf32>, tensor<?x2xi64>\n"
    "}\n";

// The scales are the f16 numbers 0.5, 2 and 1.
static int8_t table[3][34] = {
    {0, 0x38, -16, 3}, {0, 0x40, 1, 5, [33] = -7}, {0, 0x3c, 2, -4}};
static float queries[2][32] = {{1}, {0, 2, [31] = 1}};

static void testScores(const RowqExecutable *executable) {
  int32_t rows[] = {1, 0, 2, 1};
  float y[2][4];
  RowqTensor arguments[] = {{table, RowqI8, 2, {3, 34}},
                            {queries, RowqF32, 2, {2, 32}},
                            {rows, RowqI32, 1, {4}}};
  RowqTensor result;
  RowqCall call = {.numArguments = 3,
                   .arguments = arguments,
                   .numResults = 1,
                   .results = &result};
  require(rowqExecutableInferResults(executable, &call));
  // CHECK: 2 by 4
  printf("%d by %d\n", (int)result.sizes[0], (int)result.sizes[1]);
  result.data = y;
  require(rowqExecutableInvoke(executable, &call));
  // CHECK-NEXT: 2 -8 2 2
  // CHECK-NEXT: 6 3 -8 6
  for (int i = 0; i < 2; ++i)
    printf("%g %g %g %g\n", y[i][0], y[i][1], y[i][2], y[i][3]);

  rows[2] = 3;
  // CHECK-NEXT: index error: index 3 at position 2 is out of range for 3 rows
  show("candidate", rowqExecutableInvoke(executable, &call));
  arguments[1].sizes[1] = 16;
  // CHECK-NEXT: value error: argument 1 of 'score' is float32[2, 16]
  show("width", rowqExecutableInvoke(executable, &call));
  // CHECK-NEXT: value error: {{.*}}q4_0{{.*}}, but is read as {{.*}}q8_0
  show("format", rowqExecutableCheckRowFormat(
                     executable, 0, 0, "#rowq.row_format<q4_0, columns = 32>"));
}

static void testSearch(const RowqExecutable *executable) {
  float scores[4];
  int64_t best[4];
  RowqTensor arguments[] = {{table, RowqI8, 2, {3, 34}},
                            {queries, RowqF32, 2, {2, 32}}};
  RowqTensor results[] = {{scores, RowqF32, 2, {2, 2}},
                          {best, RowqI64, 2, {2, 2}}};
  RowqCall call = {.function = 1,
                   .numArguments = 2,
                   .arguments = arguments,
                   .numResults = 2,
                   .results = results};
  require(rowqExecutableInvoke(executable, &call));
  // CHECK-NEXT: row 1: 2
  // CHECK-NEXT: row 2: 2
  // CHECK-NEXT: row 1: 6
  // CHECK-NEXT: row 0: 3
  for (int i = 0; i < 4; ++i)
    printf("row %d: %g\n", (int)best[i], scores[i]);

  arguments[0].sizes[0] = 1;
  // CHECK-NEXT: value error: k is 2, but the table has only 1 rows
  show("short", rowqExecutableInvoke(executable, &call));
  // The interpreter refuses this as it infers sizes, which reads no tensor.
  arguments[0].sizes[0] = INT64_C(1) << 32;
  // EARLY-NEXT: value error: the table has 4294967296 rows
  show("long", rowqExecutableInferResults(executable, &call));
}

int main(int count, char **words) {
  RowqModule *module = NULL;
  RowqExecutable *executable = NULL;
  RowqCompileOptions options = {.target = words[count - 1]};
  require(rowqModuleParse(NULL, kSource, strlen(kSource), &module));
  require(rowqModuleCompile(module, options, &executable));
  testScores(executable);
  testSearch(executable);
  rowqExecutableDestroy(executable);
  rowqModuleDestroy(module);
}
