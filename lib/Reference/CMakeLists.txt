rowq_add_library(RowQReference
  AffineRules.cpp
  Array.cpp
  BagRules.cpp
  Codes.cpp
  ElementwiseRules.cpp
  Frame.cpp
  Interpreter.cpp
  LinalgRules.cpp
  MulRules.cpp
  ProductRules.cpp
  Recipes.cpp
  RowwiseRules.cpp
  Table.cpp
  TensorRules.cpp
  LINK RowQDialect RowQLimits RowQRuntime RowQSignatures)
