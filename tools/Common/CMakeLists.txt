add_library(RowQToolSupport STATIC Source.cpp)
rowq_reuse_headers(RowQToolSupport)
target_include_directories(RowQToolSupport PUBLIC .)
target_link_libraries(RowQToolSupport PUBLIC RowQPipelines)
