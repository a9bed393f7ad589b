rowq_add_tool(rowq-run Call.cpp HostTensor.cpp Npy.cpp rowq-run.cpp
  LINK RowQCompiler RowQReference RowQToolSupport)
