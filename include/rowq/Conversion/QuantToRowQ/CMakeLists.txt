rowq_tablegen(RowQFromQuant Passes.td
  "Passes.h.inc -gen-pass-decls -name RowQFromQuant")
