add_subdirectory(Dialect/IR)
add_subdirectory(Runtime)
add_subdirectory(Pipelines)
