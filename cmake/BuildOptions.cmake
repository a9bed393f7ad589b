# How RowQ itself is built. Nothing here reaches the projects that use it.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

option(ROWQ_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
if(ROWQ_SANITIZE)
  # MLIR is not instrumented, so calls through its function types cannot be checked.
  foreach(language C CXX)
    string(APPEND CMAKE_${language}_FLAGS " -fsanitize=address,undefined -shared-libasan"
      " -fno-sanitize=function,vptr -fno-sanitize-recover=all -gline-tables-only")
  endforeach()
endif()

# Parsing MLIR's headers is most of the time that a source file takes, to
# compile and to lint, so all targets share one precompiled copy.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/RowQHeaders.cpp CONTENT "")
add_library(RowQHeaders OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/RowQHeaders.cpp)
target_precompile_headers(RowQHeaders PRIVATE
  <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/Func/IR/FuncOps.h>
  <mlir/Dialect/GPU/IR/GPUDialect.h>
  <mlir/Dialect/LLVMIR/LLVMDialect.h>
  <mlir/Dialect/Linalg/IR/Linalg.h>
  <mlir/Dialect/Math/IR/Math.h>
  <mlir/Dialect/MemRef/IR/MemRef.h>
  <mlir/Dialect/SCF/IR/SCF.h>
  <mlir/Dialect/Tensor/IR/Tensor.h>
  <mlir/Dialect/Vector/IR/VectorOps.h>
  <mlir/IR/ImplicitLocOpBuilder.h>
  <mlir/IR/Matchers.h>
  <mlir/IR/PatternMatch.h>
  <mlir/Pass/Pass.h>
  <mlir/Pass/PassManager.h>
  <mlir/Transforms/DialectConversion.h>
  <mlir/Transforms/GreedyPatternRewriteDriver.h>
  <llvm/ADT/TypeSwitch.h>
  <llvm/Support/FormatVariadic.h>)

function(rowq_reuse_headers target)
  # Clang refuses headers compiled with -fPIC in code compiled with -fPIE.
  get_target_property(type ${target} TYPE)
  if(type STREQUAL "EXECUTABLE")
    target_compile_options(${target} PRIVATE -fPIC)
  endif()
  target_precompile_headers(${target} REUSE_FROM RowQHeaders)
endfunction()
