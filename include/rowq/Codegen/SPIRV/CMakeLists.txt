rowq_tablegen(RowQSPIRV Passes.td
  "Passes.h.inc -gen-pass-decls -name RowQSPIRV")
