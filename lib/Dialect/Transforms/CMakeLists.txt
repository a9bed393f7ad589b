rowq_add_library(RowQTransforms
  Bag.cpp
  BatchBags.cpp
  Element.cpp
  Fuse.cpp
  FuseBags.cpp
  FuseMul.cpp
  FuseQuantize.cpp
  FuseReshapes.cpp
  RaiseDequantize.cpp
  RaiseEmbeddingBag.cpp
  RaiseGather.cpp
  Remarks.cpp
  Rewriting.cpp
  LINK RowQDialect)
