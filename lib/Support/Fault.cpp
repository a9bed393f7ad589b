//===- Fault.cpp - Bad input found while running --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rowq/Support/Fault.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir::rowq;

char RuntimeError::ID;

void RuntimeError::log(llvm::raw_ostream &os) const { os << text; }

std::error_code RuntimeError::convertToErrorCode() const {
  return llvm::inconvertibleErrorCode();
}

llvm::StringRef mlir::rowq::getMessageTemplate(Fault fault) {
  switch (fault) {
  case Fault::None:
    return "no fault";
  case Fault::Index:
    return "index {1} at position {0} is out of range for {2} rows";
  case Fault::MappedRow:
    return "the row map takes index {0} to row {1}, which is out of range for "
           "{2} rows";
  case Fault::Offset:
    return "offset {1} at position {0} is out of order or out of range for {2} "
           "indices";
  case Fault::ZeroPoint:
    return "zero point {1} at position {0} is outside the code type's range";
  case Fault::UnrepresentableRow:
    return "row {0} cannot be represented: it holds NaN or an infinity, or its "
           "scale or bias is out of range";
  case Fault::TableExtent:
    return "table {0}, with byte offset {1} and {2} rows, is misaligned or not "
           "inside its buffer";
  case Fault::SizeMismatch:
    return "dimension {0} has size {1}, expected {2}";
  case Fault::SizeMultiple:
    return "size {0} must be a multiple of {1} plus {2}";
  case Fault::SliceBounds:
    return "a slice reaches position {1} of dimension {0}, which has size {2}";
  case Fault::Assertion:
    return "an assertion in the program failed";
  case Fault::OutOfMemory:
    return "there is no memory for a temporary";
  case Fault::LoopLimit:
    return "a thread loops for longer than this Vulkan driver allows; lavapipe "
           "stops at 65,535 iterations";
  case Fault::DivisionByZero:
    return "an integer op divides by zero";
  case Fault::DivisionOverflow:
    return "an integer op divides the least {0}-bit integer by -1, which "
           "overflows";
  case Fault::AffineDivisor:
    return "an affine op divides by {0}, expected a positive number";
  case Fault::LoopStep:
    return "a loop has the step {0}, expected a positive number";
  case Fault::LoopOverflow:
    return "a loop up to {0} in steps of {1} overflows its counter";
  case Fault::NegativeSize:
    return "dimension {0} has the negative size {1}";
  case Fault::SizeOverflow:
    return "a tensor is too large: with size {1} in dimension {0}, its bytes "
           "cannot be counted in 63 bits";
  case Fault::TooFewRows:
    return "k is {0}, but the table has only {1} rows";
  case Fault::TooManyRows:
    return "the table has {0} rows, and top-k ranks fewer than 2^32";
  }
  return "unknown fault";
}

llvm::Error mlir::rowq::makeError(RuntimeError::Kind kind,
                                  const llvm::Twine &text) {
  return llvm::make_error<RuntimeError>(kind, text);
}

llvm::Error mlir::rowq::makeError(Fault fault, std::array<int64_t, 3> details) {
  bool isIndex = fault == Fault::Index || fault == Fault::MappedRow ||
                 fault == Fault::Offset;
  // Not every message uses all three details, so they are not validated.
  std::string message(getMessageTemplate(fault));
  if (fault == Fault::Assertion && details[0] != 0)
    message += ": it compares {1} with {2}";
  std::string text = llvm::formatv(/*Validate=*/false, message.c_str(),
                                   details[0], details[1], details[2]);
  return makeError(
      isIndex ? RuntimeError::Kind::Index : RuntimeError::Kind::Value, text);
}
