rowq_add_library(RowQKernel
  KernelOps.cpp
  ScalarBuilder.cpp
)
