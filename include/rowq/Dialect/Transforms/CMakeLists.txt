rowq_tablegen(RowQTransforms Passes.td
  "Passes.h.inc -gen-pass-decls -name RowQTransforms")
