//===- Program.h - What the compiler produces -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_RUNTIME_PROGRAM_H
#define ROWQ_RUNTIME_PROGRAM_H

#include "rowq/Runtime/Tensor.h"
#include "rowq/Support/Symbols.h"
#include "llvm/Support/Error.h"

#include <vector>

namespace mlir::rowq {

/// A compiled module that is not yet loaded. docs/abi.md describes its symbols.
struct Program {
  /// The target in full, such as "cpu:znver5" or "cuda:sm_90".
  std::string target;
  /// Empty for a CPU, or else the name that `Device::get` takes.
  std::string driver;
  std::vector<Signature> functions;
  /// An object file with the entry points.
  std::string hostObject;
  /// PTX, SPIR-V or an AMD code object, and the kernels in it.
  std::string deviceImage;
  std::vector<std::string> kernels;

  /// A checksummed form for caches. It is machine code, for this version of
  /// RowQ only.
  std::string serialize() const;
  static llvm::Expected<Program> deserialize(llvm::StringRef bytes);
};

} // namespace mlir::rowq

#endif // ROWQ_RUNTIME_PROGRAM_H
