# Apart from the compiler, because the interpreter needs it too.
rowq_add_library(RowQSignatures Signatures.cpp LINK RowQDialect RowQRuntime)

rowq_add_library(RowQCompiler
  Backend.cpp
  Compiler.cpp
  DeviceImages.cpp
  FloatModeGuard.cpp
  Launcher.cpp
  Tunings.cpp
  LINK RowQPipelines RowQSignatures
)
