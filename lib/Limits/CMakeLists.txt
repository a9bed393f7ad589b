rowq_add_library(RowQLimits
  Attributes.cpp
  Bytecode.cpp
  Calls.cpp
  Read.cpp
  Stack.cpp
  Text.cpp
)
