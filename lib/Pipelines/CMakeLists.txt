rowq_add_library(RowQPipelines Registration.cpp LINK RowQDialect)
