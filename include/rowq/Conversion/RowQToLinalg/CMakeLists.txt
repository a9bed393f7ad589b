rowq_tablegen(RowQToLinalg Passes.td
  "Passes.h.inc -gen-pass-decls -name RowQToLinalg")
