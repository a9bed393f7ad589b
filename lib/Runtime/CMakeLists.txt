# Needs LLVM but not MLIR.
add_library(RowQRuntime STATIC
  CallFrame.cpp
  CompiledExecutable.cpp
  CUDADevice.cpp
  CUDADriver.cpp
  Device.cpp
  Executable.cpp
  Fault.cpp
  LinkedObject.cpp
  Program.cpp
  Target.cpp
  Tensor.cpp
  Threads.cpp)
target_link_libraries(RowQRuntime PUBLIC LLVM ${CMAKE_DL_LIBS})
target_compile_definitions(RowQRuntime PRIVATE ROWQ_VERSION="${PROJECT_VERSION}")
