add_subdirectory(rowq-opt)
