add_library(RowQToolSupport STATIC Source.cpp)
target_include_directories(RowQToolSupport PUBLIC .)
target_link_libraries(RowQToolSupport PUBLIC RowQPipelines)
