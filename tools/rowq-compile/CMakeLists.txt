rowq_add_tool(rowq-compile Header.cpp Link.cpp Preamble.cpp rowq-compile.cpp
  LINK RowQCompiler RowQToolSupport)
