rowq_add_tool(rowq-compile Header.cpp Link.cpp rowq-compile.cpp
  LINK RowQCompiler RowQToolSupport)
