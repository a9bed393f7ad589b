rowq_tablegen(RowQKernel KernelOps.td
  "KernelDialect.h.inc -gen-dialect-decls -dialect=rowq_kernel"
  "KernelDialect.cpp.inc -gen-dialect-defs -dialect=rowq_kernel"
  "KernelAttrs.h.inc -gen-attrdef-decls -attrdefs-dialect=rowq_kernel"
  "KernelAttrs.cpp.inc -gen-attrdef-defs -attrdefs-dialect=rowq_kernel"
  "KernelOps.h.inc -gen-op-decls"
  "KernelOps.cpp.inc -gen-op-defs")
