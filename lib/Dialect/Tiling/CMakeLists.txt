rowq_add_library(RowQTiling
  Loops.cpp
  Offsets.cpp
  TilingInterfaceImpl.cpp
  LINK RowQDialect)
