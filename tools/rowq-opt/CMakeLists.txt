rowq_add_tool(rowq-opt rowq-opt.cpp LINK RowQToolSupport)
