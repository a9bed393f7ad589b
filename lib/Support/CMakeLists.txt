# What the compiler and the runtime agree on. Needs LLVM but not MLIR.
add_library(RowQSupport STATIC
  Fault.cpp
  Symbols.cpp
  Target.cpp)
target_link_libraries(RowQSupport PUBLIC LLVM)
