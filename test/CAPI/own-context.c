// RowQ beside upstream's C API, in a context that the caller owns.

// RUN: %{cc-rowq} -isystem %{llvm_lib}/../include %s -o %t \
// RUN:   -L%{llvm_lib} -Wl,-rpath,%{llvm_lib} -lMLIRCAPIIR -lMLIR -lLLVM \
// RUN:   -lstdc++ -lm
// RUN: %t 2>&1 | FileCheck %s

#include "Inputs/Expect.h"
#include "mlir-c/IR.h"

int main(void) {
  MlirContext context = mlirContextCreate();
  MlirStringRef source = mlirStringRefCreateFromCString(kLookup);
  // CHECK: error: {{.*}}func.func
  if (!mlirModuleIsNull(mlirModuleCreateParse(context, source)))
    return 1;

  rowqRegisterDialects(context.ptr);
  MlirModule original = mlirModuleCreateParse(context, source);
  RowqModule *copy = NULL;
  require(rowqModuleCopyFromMlir(original.ptr, &copy));
  require(rowqModuleRunPipeline(copy, "rowq-fuse"));
  // CHECK: rowq.dequantize
  // CHECK-NEXT: rowq.embedding_bag
  mlirOperationDump(mlirModuleGetOperation(original));
  mlirModuleDestroy(original);
  // CHECK: rowq.scaled_embedding_bag
  mlirOperationDump(
      mlirModuleGetOperation((MlirModule){rowqModuleGetMlir(copy)}));
  rowqModuleDestroy(copy);

  RowqModule *parsed = parseLookup(context.ptr);
  RowqExecutable *executable = NULL;
  require(rowqModuleCompile(parsed, (RowqCompileOptions){0}, &executable));
  rowqModuleDestroy(parsed);
  mlirContextDestroy(context);
  // CHECK: outlives its context: lookup
  printf("outlives its context: %s\n",
         rowqExecutableGetSignature(executable, 0)->name);
  rowqExecutableDestroy(executable);
}
