rowq_add_tool(rowq-lsp-server rowq-lsp-server.cpp LINK RowQPipelines)
