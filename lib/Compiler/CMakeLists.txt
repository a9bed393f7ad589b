# Apart from the compiler, because the interpreter needs it too.
rowq_add_library(RowQSignatures Signatures.cpp LINK RowQDialect RowQRuntime)
