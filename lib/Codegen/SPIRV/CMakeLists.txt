rowq_add_library(RowQSPIRV
  Alignments.cpp
  BindBuffers.cpp
  CheckLoops.cpp
  ConvertToSPIRV.cpp
  DescribeKernels.cpp
  DriverFaults.cpp
  MakeFloatsExact.cpp
  ScalarizeVectors.cpp
  SoftFloat.cpp
  Storage.cpp
  Views.cpp
  LINK RowQKernel RowQSupport
)
