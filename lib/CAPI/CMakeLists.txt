# libRowQ.so: the compiler and the runtime, exporting the C API alone.
add_library(RowQ SHARED
  Device.cpp
  Executable.cpp
  Formats.cpp
  Listing.cpp
  Module.cpp
  Support.cpp
  Version.cpp)
add_dependencies(RowQ RowQIncGen)
rowq_reuse_headers(RowQ)
target_link_libraries(RowQ PRIVATE RowQCompiler RowQReference RowQRuntime)
target_compile_definitions(RowQ PRIVATE ROWQ_VERSION="${PROJECT_VERSION}")
# Tensors are cast between their C and C++ types.
target_compile_options(RowQ PRIVATE -fno-strict-aliasing)
# The build ID keys the kernel cache.
target_link_options(RowQ PRIVATE
  LINKER:--build-id=sha1 LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
# Its worker threads never end, so it must not be unloaded.
target_link_options(RowQ PRIVATE LINKER:-z,nodelete)
set_target_properties(RowQ PROPERTIES
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
