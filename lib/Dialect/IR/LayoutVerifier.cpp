//===- LayoutVerifier.cpp - Which descriptions of rows are valid ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Beyond making sense, a layout must keep three promises that let readers find
// any run of entries with a few shifts and additions: every size that an index
// is divided by is a power of two, no entry but a sequential code crosses a
// byte, and no sum of sub-byte strides carries into the next byte.

#include "rowq/Dialect/IR/Layout.h"

#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace mlir::rowq;

static constexpr int64_t kMaxBlockColumns = 1024;
static constexpr size_t kMaxFactors = 3, kMaxDigits = 4;
/// Kernels spend code on each cache line of a block, so it must not be mostly
/// gaps. Every field at its widest takes 52 bytes for a column.
static constexpr int64_t kMaxColumnBytes = 64, kMaxSpareBytes = 1024;
/// No position in a row of the widest codes is past this bit.
static constexpr int64_t kMaxBit = 64 * kMaxColumns;

namespace {
class Verifier {
public:
  Verifier(const Layout &layout, function_ref<InFlightDiagnostic()> emitError)
      : layout(layout), emitError(emitError) {}

  LogicalResult run();

private:
  InFlightDiagnostic expect() { return emitError() << "expected "; }
  ParseResult checkRow();
  ParseResult checkFormula();
  ParseResult checkSize();
  ParseResult checkNumber(const Field &field);
  ParseResult checkSharing(const Field &field);
  ParseResult checkDigits(const Field &field, const Plane &plane);
  ParseResult checkBytes(const Field &field, const Plane &plane);

  const Layout &layout;
  function_ref<InFlightDiagnostic()> emitError;
};
} // namespace

static bool isPowerOf2(int64_t x) { return x > 0 && llvm::isPowerOf2_64(x); }

ParseResult Verifier::checkRow() {
  if (layout.columns < 1 || layout.columns > kMaxColumns)
    return expect() << "1 to " << kMaxColumns << " columns, found "
                    << layout.columns;
  if (!isPowerOf2(layout.align) || layout.align > kMaxAlign)
    return expect() << "'align' to be a power of two up to " << kMaxAlign
                    << ", found " << layout.align;
  if (layout.block == kWholeDim)
    return success();
  if (!isPowerOf2(layout.block) || layout.block < 8 ||
      layout.block > kMaxBlockColumns)
    return expect() << "'block' to be a power of two from 8 to "
                    << kMaxBlockColumns << ", found " << layout.block;
  if (layout.columns % layout.block != 0)
    return expect() << "whole blocks of " << layout.block << " columns, found "
                    << layout.columns << " columns";
  return success();
}

ParseResult Verifier::checkFormula() {
  for (size_t count : {layout.scale.size(), layout.bias.size()})
    if (count > kMaxFactors)
      return expect() << "at most " << kMaxFactors << " factors, found "
                      << count;
  if (layout.zero.size() + !layout.bias.empty() > 1)
    return expect() << "one zero point or a bias, but not more";
  if (layout.scale.empty() && !layout.getParams().empty())
    return expect() << "a scale with a zero point or a bias";
  if (layout.bias.empty() && (layout.rounding || layout.isBiasNegated))
    return expect() << "a bias with 'round'";
  if (layout.rounding &&
      !llvm::is_contained({Number::F32, Number::F16, Number::BF16},
                          *layout.rounding))
    return expect() << "'round' to be f32, f16 or bf16, found "
                    << stringifyNumber(*layout.rounding);
  const Field &codes = layout.codes;
  if (codes.place != Place::Row || codes.group != 1)
    return expect() << "one code for each column, in the row";
  if (codes.getBits() > 32)
    return expect() << "codes of at most 32 bits, found " << codes.getBits();
  return success();
}

ParseResult Verifier::checkNumber(const Field &field) {
  if (field.planes.empty() || field.planes.size() > 2)
    return expect() << "1 or 2 planes, found " << field.planes.size();
  int64_t bits = field.getBits();
  for (const Plane &plane : field.planes)
    if (plane.bits < 1 || plane.bits > 64)
      return expect() << "planes of 1 to 64 bits, found " << plane.bits;
  if (!field.isInteger() && bits != getBitWidth(field.number))
    return expect() << getBitWidth(field.number) << " bits for "
                    << stringifyNumber(field.number) << ", found " << bits;
  if (field.number == Number::HFP8 &&
      (field.exponentBits < 1 || field.exponentBits > 7 ||
       field.exponentBias < 1 || field.exponentBias > 126))
    return expect() << "an exponent of 1 to 7 bits with a bias from 1 to 126, "
                       "found "
                    << field.exponentBits << " and " << field.exponentBias;
  bool mustBeSmall =
      field.planes.size() > 1 || field.number == Number::Centered;
  if (bits > 8 && (mustBeSmall || !isPowerOf2(bits)))
    return expect() << "at most 8 bits, or else a plain number of 16, 32 or "
                       "64 in one plane, found "
                    << bits;
  if (!field.values.empty() && (field.values.size() != 16 || bits != 4 ||
                                field.number != Number::Unsigned))
    return expect() << "a list of 16 values for u4, found "
                    << field.values.size() << " for "
                    << stringifyNumber(field.number) << bits;
  return success();
}

ParseResult Verifier::checkSharing(const Field &field) {
  for (int64_t size : {field.group, field.height})
    if (size != kWholeDim && (size < 1 || size > kMaxBlockSize))
      return expect() << "an entry to serve 1 to " << kMaxBlockSize
                      << " columns or rows, found " << size;
  if (field.place == Place::Row) {
    if (field.height != 1)
      return expect() << "'rows' only for a separate tensor";
    if (layout.block != kWholeDim && field.group != kWholeDim &&
        layout.block % field.group != 0)
      return expect() << "groups that divide the block of " << layout.block
                      << " columns, found " << field.group;
    return success();
  }
  if (field.planes.size() != 1 || !(field.planes[0] == Plane{field.getBits()}))
    return expect() << "the entries of a separate tensor to follow each other";
  if (!(field == *layout.getSeparate(field.place)))
    return expect() << "every field in '" << stringifyPlace(field.place)
                    << "' to be the same";
  return success();
}

ParseResult Verifier::checkDigits(const Field &field, const Plane &plane) {
  if (plane.start < 0 || plane.start > kMaxBit)
    return expect() << "a plane to start at a bit from 0 to " << kMaxBit
                    << ", found " << plane.start;
  if (plane.digits.size() > kMaxDigits)
    return expect() << "at most " << kMaxDigits << " digits, found "
                    << plane.digits.size();
  int64_t product = 1;
  for (const Digit &digit : plane.digits) {
    bool isOpen = digit.size == kWholeDim && &digit == &plane.digits.back();
    if (!isOpen && (!isPowerOf2(digit.size) || digit.size > kMaxBlockColumns))
      return expect() << "a digit's size to be a power of two up to "
                      << kMaxBlockColumns << ", or '?' for the last, found "
                      << digit.size;
    if (digit.stride <= -8 || digit.stride > 32 * kMaxBlockColumns)
      return expect() << "a stride from -7 to " << 32 * kMaxBlockColumns
                      << " bits, found " << digit.stride;
    product *= isOpen ? 0 : digit.size;
  }
  int64_t entries =
      llvm::divideCeilSigned(layout.getBlockColumns(), layout.getGroup(field));
  if (!plane.digits.empty() && product != 0 && product != entries)
    return expect() << "digits for " << entries << " entries, found them for "
                    << product;
  // The row's size is measured at its last entry.
  if (!plane.digits.empty() && product == 0 && !isPowerOf2(entries) &&
      llvm::any_of(ArrayRef(plane.digits).drop_back(), [](Digit digit) {
        return (digit.size - 1) * std::abs(digit.stride) >= 8;
      }))
    return expect() << "a power of two of entries where digits span bytes, "
                       "found "
                    << entries;
  return success();
}

ParseResult Verifier::checkBytes(const Field &field, const Plane &plane) {
  if (&field == &layout.codes && field.planes.size() == 1 &&
      plane.digits.empty() && plane.start % 8 == 0)
    return success();
  int64_t least = plane.start % 8, most = least;
  bool goesBack = false;
  for (Stride stride : layout.getStrides(field, plane)) {
    (stride.step.bit < 0 ? least : most) +=
        (stride.count - 1) * stride.step.bit;
    goesBack |= stride.step.byte < 0;
  }
  if (goesBack || least < 0 || most + std::min<int64_t>(plane.bits, 8) > 8)
    return expect() << "entries of " << plane.bits
                    << " bits to stay inside their bytes, found that they "
                       "start at the bits "
                    << least << " to " << most;
  return success();
}

ParseResult Verifier::checkSize() {
  int64_t most = kMaxColumnBytes * layout.getBlockColumns() + kMaxSpareBytes;
  if (layout.getBlockBytes() > most)
    return expect() << "at most " << most << " bytes in a block of "
                    << layout.getBlockColumns() << " columns, found "
                    << layout.getBlockBytes();
  return success();
}

LogicalResult Verifier::run() {
  SmallVector<const Field *> fields = layout.getParams();
  fields.push_back(&layout.codes);
  if (checkRow() || checkFormula())
    return failure();
  for (const Field *field : fields) {
    if (checkNumber(*field) || checkSharing(*field))
      return failure();
    for (const Plane &plane : field->planes)
      if (checkDigits(*field, plane))
        return failure();
  }
  // Only now can sizes be computed.
  for (const Field *field : fields)
    for (const Plane &plane : field->planes)
      if (checkBytes(*field, plane))
        return failure();
  return checkSize();
}

LogicalResult
Layout::verify(function_ref<InFlightDiagnostic()> emitError) const {
  return Verifier(*this, emitError).run();
}
