rowq_add_library(RowQPipelines
  Common.cpp
  CPU.cpp
  GPU.cpp
  Registration.cpp
  ROCm.cpp
  Vulkan.cpp
  LINK RowQCodegen RowQSPIRV RowQFromQuant RowQTiling RowQToLinalg RowQTransforms
)
