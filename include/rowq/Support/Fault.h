//===- Fault.h - Bad input found while running ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_SUPPORT_FAULT_H
#define ROWQ_SUPPORT_FAULT_H

#include "llvm/Support/Error.h"

#include <array>
#include <cstdint>

namespace mlir::rowq {

/// What generated code can report, with the meaning of its three details.
enum class Fault : int32_t {
  None,
  Index,              // position, value, number of rows
  MappedRow,          // index, mapped row, number of rows
  Offset,             // position, value, number of indices
  ZeroPoint,          // position, value
  UnrepresentableRow, // row
  TableExtent,        // table, byte offset, number of rows
  SizeMismatch,       // dimension, size, expected size
  SizeMultiple,       // size, factor, excess
  SliceBounds,        // dimension, last position, size
  Assertion,
  OutOfMemory,
  LoopLimit,
  DivisionByZero,
  DivisionOverflow, // width in bits
  AffineDivisor,    // divisor
  LoopStep,         // step
  LoopOverflow,     // upper bound, step
  NegativeSize,     // dimension, size
  SizeOverflow,     // dimension, size
  TooFewRows,       // k, number of rows
  TooManyRows,      // number of rows
  Last = TooManyRows,
};

/// The message for `fault`, with {0}, {1} and {2} in place of its details.
llvm::StringRef getMessageTemplate(Fault fault);

/// Where generated code records a fault. It starts zeroed; the first thread to
/// set `claimed` fills in the rest.
struct FaultRecord {
  int32_t claimed = 0;
  Fault fault = Fault::None;
  std::array<int64_t, 3> details = {};
};

/// Any failure of a call, classified so that bindings can pick an exception.
class RuntimeError : public llvm::ErrorInfo<RuntimeError> {
public:
  enum class Kind : uint8_t { Index, Value, Type, Device };

  RuntimeError(Kind kind, const llvm::Twine &text)
      : kind(kind), text(text.str()) {}

  Kind getKind() const { return kind; }
  void log(llvm::raw_ostream &os) const override;
  std::error_code convertToErrorCode() const override;

  static char ID; // NOLINT(readability-identifier-naming)

private:
  Kind kind;
  std::string text;
};

llvm::Error makeError(RuntimeError::Kind kind, const llvm::Twine &text);
llvm::Error makeError(Fault fault, std::array<int64_t, 3> details);

} // namespace mlir::rowq

#endif // ROWQ_SUPPORT_FAULT_H
