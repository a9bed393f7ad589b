// RUN: %{cc-rowq} %s -o %t && %t | FileCheck %s

#include "Inputs/Expect.h"

static void describe(const char *attribute) {
  const RowqFormat *format = NULL;
  require(rowqFormatParse(attribute, &format));
  printf("%s: %d bytes, blocks of %d in %d, plain %d, writable %d\n",
         format->spelling, (int)format->rowBytes, (int)format->blockColumns,
         (int)format->blockBytes, format->isPlain, format->isWritable);
  const RowqField *field = NULL;
  for (size_t i = 0; (field = rowqFormatGetField(format, i)); ++i)
    printf("%s: %s - %d per %d in %s at %d\n", field->role, field->number,
           (int)field->offset, (int)field->group, field->place,
           (int)field->firstByte);
  for (size_t i = 0; (field = rowqFormatGetSeparate(format, i)); ++i)
    printf("tensor %s: %s, rank %d, width %d, height %d\n", field->place,
           rowqElementTypeGetName(field->type), field->rank, (int)field->width,
           (int)field->height);
  rowqFormatDestroy(format);
}

static void testDescriptions(void) {
  // CHECK: int4: 36 bytes, blocks of 64 in 36, plain 1, writable 1
  // CHECK-NEXT: codes: u4 - 0 per 1 in row at 0
  // CHECK-NEXT: scale: f16 - 0 per 64 in row at 32
  // CHECK-NEXT: bias: f16 - 0 per 64 in row at 34
  describe("#rowq.row_format<int4, columns = 64>");
  // CHECK-NEXT: q6_k: 420 bytes, blocks of 256 in 210, plain 0, writable 0
  // CHECK-NEXT: codes: u6 - 32 per 1 in row at 0
  // CHECK-NEXT: scale: f16 - 0 per 256 in row at 208
  // CHECK-NEXT: scale: i8 - 0 per 16 in row at 192
  describe("#rowq.row_format<q6_k, columns = 512>");
  // CHECK-NEXT: ort_int4, group = 16, scale = f16, zero_point: 20 bytes
  // CHECK: tensor scale: float16, rank 2, width 3, height 1
  // CHECK-NEXT: tensor zero_point: uint8, rank 2, width 2, height 1
  describe("#rowq.row_format<ort_int4, columns = 40, zero_point, group = 16, "
           "scale = f16>");
  // CHECK-NEXT: nvfp4, scale, tensor_scale: 32 bytes
  // CHECK: tensor scale: float8_e4m3fn, rank 2, width 4, height 1
  // CHECK-NEXT: tensor tensor_scale: float32, rank 0, width 1, height -1
  describe("#rowq.row_format<nvfp4, columns = 64, scale, tensor_scale>");

  const RowqFormat *format = NULL;
  // CHECK-NEXT: value error: expected whole blocks of 32 columns, found 40
  show("bad", rowqFormatParse("#rowq.row_format<q8_0, columns = 40>", &format));
  RowqRowFormat plain;
  // CHECK-NEXT: value error: 'q8_0' is not a plain format
  show("bad",
       rowqDescribeRowFormat("#rowq.row_format<q8_0, columns = 32>", &plain));
  rowqFormatDestroy(NULL);
}

static void testPresets(void) {
  // CHECK-NEXT: preset: int8
  // CHECK: preset: q4_k{{$}}
  // CHECK: preset: nvfp4, scale, tensor_scale{{$}}
  // CHECK: preset: ort_int4, group = ..., scale = ..., zero_point{{$}}
  for (size_t i = 0; rowqGetPreset(i); ++i)
    printf("preset: %s\n", rowqGetPreset(i));
}

static void testBlocks(void) {
  static const char source[] =
      "func.func @sum(%rows: tensor<?x34xi8>, %i: tensor<1x?xi32>)\n"
      "    -> tensor<1x32xf32> {\n"
      "  %sum = rowq.scaled_embedding_bag <sum> %rows\n"
      "      format <q8_0, columns = 32> indices(%i)\n"
      "      : (tensor<?x34xi8>, tensor<1x?xi32>) -> tensor<1x32xf32>\n"
      "  return %sum : tensor<1x32xf32>\n"
      "}\n";
  RowqModule *module = NULL;
  RowqExecutable *executable = NULL;
  require(rowqModuleParse(NULL, source, strlen(source), &module));
  require(rowqModuleCompile(module, (RowqCompileOptions){0}, &executable));

  // The scales are the f16 numbers 0.5 and 2.
  int8_t rows[2][34] = {{0, 0x38, -16, 3}, {0, 0x40, 1, 5}};
  rows[1][33] = -7;
  int32_t indices[] = {0, 1, 1};
  float sum[32];
  RowqTensor arguments[] = {{rows, RowqI8, 2, {2, 34}},
                            {indices, RowqI32, 2, {1, 3}}};
  RowqTensor result = {sum, RowqF32, 2, {1, 32}};
  RowqCall call = {.numArguments = 2,
                   .arguments = arguments,
                   .numResults = 1,
                   .results = &result};
  require(rowqExecutableInvoke(executable, &call));
  // CHECK: sum: -4 21.5 0 -28
  printf("sum: %g %g %g %g\n", sum[0], sum[1], sum[2], sum[31]);
  // CHECK-NEXT: value error: {{.*}}q4_0{{.*}}, but is read as {{.*}}q8_0
  show("other", rowqExecutableCheckRowFormat(
                    executable, 0, 0, "#rowq.row_format<q4_0, columns = 32>"));
  rowqExecutableDestroy(executable);
  rowqModuleDestroy(module);
}

int main(void) {
  testDescriptions();
  testPresets();
  testBlocks();
}
