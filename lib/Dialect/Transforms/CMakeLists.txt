rowq_add_library(RowQTransforms
  Bag.cpp
  BatchBags.cpp
  Element.cpp
  Fuse.cpp
  FuseBags.cpp
  FuseMul.cpp
  FuseQuantize.cpp
  RaiseDequantize.cpp
  RaiseEmbeddingBag.cpp
  Remarks.cpp
  Rewriting.cpp
  LINK RowQDialect)
