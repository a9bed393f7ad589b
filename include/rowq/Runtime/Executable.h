//===- Executable.h - Callable functions ------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_RUNTIME_EXECUTABLE_H
#define ROWQ_RUNTIME_EXECUTABLE_H

#include "rowq/Runtime/Device.h"
#include "rowq/Runtime/Program.h"

namespace mlir::rowq {

/// Where a call runs. CPU code ignores the device and the stream.
struct Placement {
  int device = 0;
  Stream stream = nullptr;
  /// Bit i says that argument i spans separate allocations and is read only
  /// within them, so a result may lie in a gap.
  uint64_t scatteredArguments = 0;
};

/// An argument or result that a call cannot take.
class TensorError : public llvm::ErrorInfo<TensorError, RuntimeError> {
public:
  struct Id {
    bool isResult;
    size_t index;
  };

  /// The message names `tensor`, says `problem`, and then names any `other`.
  TensorError(Kind kind, llvm::StringRef function, Id tensor,
              std::string problem, std::optional<Id> other = std::nullopt);

  Id tensor;
  std::string problem;
  std::optional<Id> other;

  static char ID; // NOLINT(readability-identifier-naming)
};

/// The public functions of a module, ready to call from any thread. The caller
/// owns all memory: ask for the result shapes, allocate, then invoke.
class Executable {
public:
  /// Links `program` into this process.
  static llvm::Expected<std::unique_ptr<Executable>> load(Program program);

  virtual ~Executable() = default;

  llvm::ArrayRef<Signature> getFunctions() const { return functions; }

  /// Checks `arguments`, and sets the type and shape of each result.
  llvm::Error inferResults(size_t function, llvm::ArrayRef<TensorRef> arguments,
                           llvm::MutableArrayRef<TensorRef> results) const;

  /// Checks every type and shape, and that no result overlaps another tensor,
  /// then runs. After an error the results hold no meaningful values.
  ///
  /// For a device, tensors are in its memory and the work is only queued. A
  /// fault in it comes out of `Device::synchronize`, or out of the first call
  /// on that device made after the kernel has run.
  llvm::Error invoke(size_t function, llvm::ArrayRef<TensorRef> arguments,
                     llvm::ArrayRef<TensorRef> results,
                     Placement placement = {}) const;

protected:
  explicit Executable(std::vector<Signature> functions)
      : functions(std::move(functions)) {}

  /// Sets the sizes of `results`. The arguments fit the signature.
  virtual llvm::Error
  computeShapes(size_t function, llvm::ArrayRef<TensorRef> arguments,
                llvm::MutableArrayRef<TensorRef> results) const = 0;

  /// Does the work. All types and shapes are right.
  virtual llvm::Error run(size_t function, llvm::ArrayRef<TensorRef> arguments,
                          llvm::ArrayRef<TensorRef> results,
                          Placement placement) const = 0;

private:
  std::vector<Signature> functions;
};

} // namespace mlir::rowq

#endif // ROWQ_RUNTIME_EXECUTABLE_H
