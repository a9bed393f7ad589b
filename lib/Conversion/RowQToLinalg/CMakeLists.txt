rowq_add_library(RowQToLinalg
  BagAccumulators.cpp
  BagLookup.cpp
  BagLoops.cpp
  BagTable.cpp
  Bags.cpp
  ChooseQParams.cpp
  Elementwise.cpp
  Formulas.cpp
  IterationSpace.cpp
  RowQToLinalg.cpp
  Rows.cpp
  Rowwise.cpp
  TileBuilder.cpp
  TileLoops.cpp
  LINK RowQDialect RowQKernel
)
