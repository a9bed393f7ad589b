# Needs LLVM but not MLIR.
add_library(RowQRuntime STATIC
  CallFrame.cpp
  CompiledExecutable.cpp
  CUDADevice.cpp
  CUDADriver.cpp
  Device.cpp
  Executable.cpp
  FaultLedger.cpp
  Host.cpp
  LinkedObject.cpp
  Process.cpp
  Program.cpp
  Tensor.cpp
  Threads.cpp
  Workers.cpp
  VulkanContext.cpp
  VulkanDevice.cpp
  VulkanDriver.cpp
  VulkanLifetime.cpp
  VulkanMemory.cpp
  VulkanModule.cpp)
# Only the headers: the loader is opened at run time.
find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_core.h REQUIRED)
target_include_directories(RowQRuntime SYSTEM PRIVATE ${VULKAN_INCLUDE_DIR})
target_link_libraries(RowQRuntime PUBLIC RowQSupport ${CMAKE_DL_LIBS})
target_compile_definitions(RowQRuntime PRIVATE ROWQ_VERSION="${PROJECT_VERSION}")
