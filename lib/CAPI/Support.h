//===- Support.h - What the C API files share -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_SUPPORT_H
#define ROWQ_SUPPORT_H

#include "rowq-c/RowQ.h"
#include "rowq/Runtime/Executable.h"

namespace mlir::rowq::capi {

/// Diagnostics, and the text that they point to.
class Diagnostics {
public:
  void add(RowqSeverity severity, llvm::StringRef file, uint32_t line,
           uint32_t column, std::string message);
  /// Null past the last.
  const RowqDiagnostic *get(size_t index) const {
    return index < entries.size() ? &entries[index]->view : nullptr;
  }

private:
  struct Entry {
    std::string file, message;
    RowqDiagnostic view = {};
  };
  /// An error shares them with its module, which it may outlive.
  std::vector<std::shared_ptr<const Entry>> entries;
};

RowqError *fail(RowqErrorKind kind, const llvm::Twine &message,
                Diagnostics diagnostics = {});

/// Success becomes null.
RowqError *wrap(llvm::Error error);

RowqBytes copyBytes(llvm::StringRef bytes);

/// `owner` is whatever has to outlive `executable`.
RowqExecutable *wrap(std::unique_ptr<Executable> executable,
                     std::shared_ptr<void> owner = nullptr);

const Executable &unwrap(const RowqExecutable *executable);

RowqError *load(Program program, RowqExecutable **executable);

inline llvm::StringRef getTarget(RowqCompileOptions options) {
  return options.target ? options.target : "cpu";
}

} // namespace mlir::rowq::capi

#endif // ROWQ_SUPPORT_H
