add_subdirectory(Dialect/IR)
add_subdirectory(Dialect/Transforms)
