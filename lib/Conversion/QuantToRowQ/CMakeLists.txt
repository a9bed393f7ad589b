rowq_add_library(RowQFromQuant QuantToRowQ.cpp LINK RowQDialect)
