// What the C API's tests share.

#include "rowq-c/RowQ.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char kLookup[] =
    "func.func @lookup(%codes: tensor<?x2xi8>, %k: f32, %i: tensor<?x2xi32>)\n"
    "    -> tensor<?x2xf32> {\n"
    "  %scale = tensor.from_elements %k : tensor<f32>\n"
    "  %table = rowq.dequantize <i8> %codes, %scale\n"
    "      : (tensor<?x2xi8>, tensor<f32>) -> tensor<?x2xf32>\n"
    "  %sums = rowq.embedding_bag <sum> %table indices(%i)\n"
    "      : (tensor<?x2xf32>, tensor<?x2xi32>) -> tensor<?x2xf32>\n"
    "  return %sums : tensor<?x2xf32>\n"
    "}\n";

/// Prints the outcome of a call for FileCheck.
static inline void show(const char *label, RowqError *error) {
  static const char *const kinds[] = {"index", "value", "type", "device",
                                      "compile"};
  if (error)
    printf("%s: %s error: %s\n", label, kinds[rowqErrorGetKind(error)],
           rowqErrorGetMessage(error));
  else
    printf("%s: ok\n", label);
  rowqErrorDestroy(error);
}

static inline void require(RowqError *error) {
  if (error) {
    show("unexpected", error);
    exit(1);
  }
}

static inline void showBytes(const char *label, RowqBytes bytes) {
  printf("%s: %s\n", label, bytes.data);
  rowqBytesDestroy(bytes);
}

static inline RowqModule *parseLookup(void *context) {
  RowqModule *module = NULL;
  require(rowqModuleParse(context, kLookup, strlen(kLookup), &module));
  return module;
}
