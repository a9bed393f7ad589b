rowq_tablegen(RowQDialect RowQBase.td
  "RowQDialect.h.inc -gen-dialect-decls"
  "RowQDialect.cpp.inc -gen-dialect-defs")
rowq_tablegen(RowQAttrs RowQAttrs.td
  "RowQEnums.h.inc -gen-enum-decls"
  "RowQEnums.cpp.inc -gen-enum-defs"
  "RowQAttrs.h.inc -gen-attrdef-decls -attrdefs-dialect=rowq"
  "RowQAttrs.cpp.inc -gen-attrdef-defs -attrdefs-dialect=rowq")
rowq_tablegen(RowQInterfaces RowQInterfaces.td
  "RowQInterfaces.h.inc -gen-op-interface-decls"
  "RowQInterfaces.cpp.inc -gen-op-interface-defs")
rowq_tablegen(RowQOps RowQOps.td
  "RowQOps.h.inc -gen-op-decls"
  "RowQOps.cpp.inc -gen-op-defs")
