# libRowQTorch.so: RowQ's PyTorch ops for programs without Python. It calls
# libtorch through its stable C ABI, so building it needs no PyTorch.
add_library(RowQTorch SHARED
  Kernel.cpp
  Ops.cpp
  Stack.cpp)
target_link_libraries(RowQTorch PRIVATE RowQ LLVM)
set(exports ${PROJECT_SOURCE_DIR}/lib/CAPI/Exports.map)
# libtorch keeps pointers to its functions, so it must not be unloaded.
target_link_options(RowQTorch PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
set_target_properties(RowQTorch PROPERTIES LINK_DEPENDS ${exports} INSTALL_RPATH $ORIGIN)
