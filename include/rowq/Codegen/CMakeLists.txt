rowq_tablegen(RowQCodegen Passes.td
  "Passes.h.inc -gen-pass-decls -name RowQCodegen")
