// RUN: %{cc-rowq} %s -o %t && %t | FileCheck %s

#include "Inputs/Expect.h"

static void testVersions(void) {
  // CHECK: versions: 1 0 0
  printf("versions: %d %d %d\n",
         rowqSupportsApiVersion(ROWQ_API_VERSION_MAJOR, ROWQ_API_VERSION_MINOR),
         rowqSupportsApiVersion(ROWQ_API_VERSION_MAJOR + 1, 0),
         rowqSupportsApiVersion(ROWQ_API_VERSION_MAJOR,
                                ROWQ_API_VERSION_MINOR + 1));
}

static void testParsing(void) {
  RowqModule *module = NULL;
  // CHECK: cut short: compile error: input:1:{{[0-9]+}}: error:
  // CHECK-NEXT: func.func @lookup(
  show("cut short", rowqModuleParse(NULL, kLookup, 30, &module));

  RowqBytes bytecode;
  module = parseLookup(NULL);
  require(rowqModuleWriteBytecode(module, &bytecode));
  rowqModuleDestroy(module);
  require(rowqModuleParse(NULL, bytecode.data, bytecode.size, &module));
  rowqBytesDestroy(bytecode);
  // CHECK-LABEL: generic:
  // CHECK: "rowq.dequantize"(
  showBytes("generic", rowqModulePrint(module, true));
  rowqModuleDestroy(module);
  rowqModuleDestroy(NULL);
}

static void testPipelines(void) {
  RowqModule *module = parseLookup(NULL);
  // CHECK: unknown pass: value error: bad pipeline 'rowq-fuse,nothing'
  show("unknown pass", rowqModuleRunPipeline(module, "rowq-fuse,nothing"));
  // CHECK: failing pass: compile error:
  show("failing pass",
       rowqModuleRunPipeline(module, "rowq-fuse,transform-interpreter"));
  // CHECK-LABEL: unchanged:
  // CHECK: rowq.dequantize
  showBytes("unchanged", rowqModulePrint(module, false));

  require(rowqModuleRunPipeline(module, "rowq-fuse{remarks}"));
  // CHECK: diagnostics: input:6:{{[0-9]+}}: remark: fused
  printf("diagnostics: %s\n", rowqModuleGetDiagnostics(module));
  // CHECK-LABEL: fused:
  // CHECK-NOT: rowq.dequantize
  // CHECK: rowq.scaled_embedding_bag
  showBytes("fused", rowqModulePrint(module, false));
  rowqModuleDestroy(module);
}

static void showFunctions(RowqModule *module) {
  const RowqFunctionInfo *f = NULL;
  for (size_t i = 0; (f = rowqModuleGetFunction(module, i)); ++i) {
    printf("function %s, public %d: %zu from %s to %zu of %s:", f->name,
           f->isPublic, f->numArguments, f->argumentTypes[0], f->numResults,
           f->resultTypes[0]);
    for (size_t op = 0; op < f->numOps; ++op)
      printf(" %s", f->ops[op]);
    printf("\n");
  }
}

static void testListing(void) {
  RowqModule *module = parseLookup(NULL);
  // CHECK: function lookup, public 1: 3 from tensor<?x2xi8> to 1 of
  // CHECK-SAME: tensor<?x2xf32>: tensor.from_elements rowq.dequantize
  // CHECK-SAME: rowq.embedding_bag func.return
  showFunctions(module);
  require(rowqModuleRunPipeline(module, "rowq-fuse"));
  // CHECK-NEXT: function lookup{{.*}}s rowq.scaled_embedding_bag func.return
  showFunctions(module);
  rowqModuleDestroy(module);
}

static void showDiagnostic(const RowqDiagnostic *d) {
  static const char *const severities[] = {"error", "warning", "remark",
                                           "note"};
  printf("[%s|%s|%u|%u|%s]\n", severities[d->severity], d->file, d->line,
         d->column, d->message);
}

static void testDiagnosticsAsData(void) {
  static const char twice[] = "func.func private @f()\n func.func private @f()";
  RowqModule *module = NULL;
  RowqError *error = rowqModuleParse(NULL, twice, strlen(twice), &module);
  // CHECK: [error|input|2|2|redefinition of symbol named 'f']
  // CHECK-NEXT: [note|input|1|1|see existing symbol definition here]
  for (size_t i = 0; rowqErrorGetDiagnostic(error, i); ++i)
    showDiagnostic(rowqErrorGetDiagnostic(error, i));
  rowqErrorDestroy(error);

  module = parseLookup(NULL);
  require(rowqModuleRunPipeline(module, "rowq-fuse{remarks}"));
  // CHECK-NEXT: [remark|input|6|11|fused into rowq.scaled_embedding_bag]
  showDiagnostic(rowqModuleGetDiagnostic(module, 0));
  require(rowqModuleRunPipeline(module, "cse"));
  // CHECK-NEXT: cleared: 1
  printf("cleared: %d\n", !rowqModuleGetDiagnostic(module, 0));

  RowqBytes output;
  error = rowqModuleEmit(module, RowqStageObject,
                         (RowqCompileOptions){"tpu", false}, &output);
  rowqModuleDestroy(module);
  // CHECK-NEXT: [error|{{.*}}tpu
  showDiagnostic(rowqErrorGetDiagnostic(error, 0));
  rowqErrorDestroy(error);
}

static void testStages(void) {
  RowqModule *module = parseLookup(NULL);
  RowqCompileOptions options = {"cpu:x86-64-v3", false};
  RowqBytes output;
  require(rowqModuleEmit(module, RowqStageAssembly, options, &output));
  // CHECK-LABEL: assembly:
  // CHECK: lookup
  // CHECK: retq
  showBytes("assembly", output);
  // CHECK: pipeline: {{.*}}x86-64-v3
  showBytes("pipeline", rowqGetPipelineText(options));
  // CHECK: bad stage: value error: there is no stage 7
  show("bad stage", rowqModuleEmit(module, (RowqStage)7, options, &output));
  options.target = "tpu";
  // CHECK: bad target: compile error: {{.*}}tpu
  show("bad target", rowqModuleEmit(module, RowqStageObject, options, &output));
  rowqModuleDestroy(module);
}

static void testRowFormats(void) {
  RowqRowFormat format;
  require(
      rowqDescribeRowFormat("#rowq.row_format<int4, columns = 9>", &format));
  // CHECK: format: u4 with 2 f16 in 9 bytes
  printf("format: %s with %d %s in %d bytes\n", format.code,
         (int)format.numParams, format.paramType, (int)format.rowBytes);
  // CHECK: no format: value error: expected a #rowq.row_format
  show("no format", rowqDescribeRowFormat("unit", &format));
}

int main(void) {
  testVersions();
  testParsing();
  testPipelines();
  testListing();
  testDiagnosticsAsData();
  testStages();
  testRowFormats();
}
