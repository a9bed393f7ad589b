# Needs LLVM but not MLIR.
add_library(RowQRuntime STATIC
  Executable.cpp
  Fault.cpp
  Program.cpp
  Tensor.cpp)
target_link_libraries(RowQRuntime PUBLIC LLVM)
target_compile_definitions(RowQRuntime PRIVATE ROWQ_VERSION="${PROJECT_VERSION}")
