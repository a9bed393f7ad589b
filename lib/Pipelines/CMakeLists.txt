rowq_add_library(RowQPipelines
  Common.cpp
  CPU.cpp
  GPU.cpp
  Registration.cpp
  LINK RowQCodegen RowQFromQuant RowQToLinalg RowQTransforms
)
