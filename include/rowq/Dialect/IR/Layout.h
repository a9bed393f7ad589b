//===- Layout.h - How the bytes of a table become values --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// One description serves every table:
//
//   value = (code - zero) * scale + bias
//
// A row is N blocks of the same size, and a block is a few *fields*: its codes
// and its parameters. A field lies in one or two bit *planes* of the block, or
// in a tensor of its own. `#rowq.row_format` holds one such description, and
// documents its syntax and its arithmetic.

#ifndef ROWQ_DIALECT_IR_LAYOUT_H
#define ROWQ_DIALECT_IR_LAYOUT_H

#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Types.h"

#include <optional>

namespace mlir::rowq {

/// The block size that stands for a whole dimension, printed as `?`.
inline constexpr int64_t kWholeDim = -1;
inline constexpr int64_t kMaxColumns = int64_t{1} << 24;
inline constexpr int64_t kMaxAlign = 4096;
inline constexpr int64_t kMaxBlockSize = INT32_MAX;

/// How the bits of an entry become a number.
enum class Number : uint8_t {
  Unsigned,
  /// Two's complement.
  Signed,
  /// Unsigned, less 2^(bits - 1).
  Centered,
  E2M1,
  E4M3,
  E5M2,
  /// 2^(bits - 127), with NaN for 255.
  E8M0,
  /// GGUF's 2^(bits - 128), which has no NaN.
  HalfE8M0,
  /// Half of the e4m3 in the low 7 bits; 0x7f is 0 and 0xff is 240.
  HalfUE4M3,
  /// FBGEMM's float of 8 bits, which has no NaN and no infinity.
  HFP8,
  F16,
  BF16,
  F32,
  F64,
};

/// Where a field is kept: in the row, or in the tensor of that name. Ops take
/// those tensors in this order.
enum class Place : uint8_t { Row, Scale, TensorScale, ZeroPoint, Bias };
inline constexpr Place kSeparatePlaces[] = {Place::Scale, Place::TensorScale,
                                            Place::ZeroPoint, Place::Bias};
StringRef stringifyPlace(Place place);

/// One digit of an entry's index, and the bits that each unit of it adds to the
/// entry's position.
struct Digit {
  /// `kWholeDim` for a last digit that takes whatever is left.
  int64_t size;
  int64_t stride;

  auto tie() const { return std::tie(size, stride); }
};

/// Some bits of every entry of a field.
struct Plane {
  int64_t bits;
  /// The bit of the block at which entry 0 starts.
  int64_t start = 0;
  /// The fastest first. Without any, entries follow each other.
  SmallVector<Digit, 3> digits = {};

  auto tie() const { return std::tie(bits, start, digits); }
};

/// The codes, or one factor of a parameter.
struct Field {
  Number number = Number::Unsigned;
  /// The second, if there is one, has the higher bits.
  SmallVector<Plane, 2> planes = {};
  Place place = Place::Row;
  /// How many columns share an entry. `kWholeDim` is a block for a field in the
  /// row, and the row for any other. The last group of a row may be short.
  int64_t group = kWholeDim;
  /// How many rows share an entry of a separate tensor, or `kWholeDim`.
  int64_t height = 1;
  /// If there are any, an entry picks one of these.
  SmallVector<int8_t, 16> values = {};
  /// The width and the bias of the exponent of an `HFP8`.
  int64_t exponentBits = 0, exponentBias = 0;

  /// Entries of `bits` bits that follow each other from `byte` on.
  static Field get(Number number, int64_t bits, int64_t byte = 0);
  /// The elements of a tensor of `type`, if that holds numbers.
  static std::optional<Field> get(Type type, bool isUnsigned);

  int64_t getBits() const;
  bool isInteger() const { return number <= Number::Centered; }
  /// The type of a tensor that holds the field. Entries of under 8 bits share
  /// bytes, and each row starts a new one.
  Type getStorageType(MLIRContext *context) const;

  auto tie() const {
    return std::tie(number, planes, place, group, height, values, exponentBits,
                    exponentBias);
  }
};

/// A position in a row. Only codes that cross bytes make `bit` more than 7.
struct BitOffset {
  int64_t byte = 0;
  int64_t bit = 0;
};

/// One term of an entry's position: (entry / `period` % `count`) times `step`.
struct Stride {
  int64_t period;
  /// `kWholeDim` if there is no remainder to take.
  int64_t count;
  BitOffset step;
};

/// All that `#rowq.row_format` says. Byte offsets are computed here alone.
struct Layout {
  int64_t columns = 0;
  int64_t align = 1;
  /// The columns in a block, or `kWholeDim` for rows of one block.
  int64_t block = kWholeDim;
  Field codes = {};
  /// At most one.
  SmallVector<Field, 1> zero = {};
  /// Each is the product of its fields.
  SmallVector<Field, 1> scale = {}, bias = {};
  bool isBiasNegated = false;
  /// If given, code * scale is rounded to this type, and then its sum with the
  /// bias is. Otherwise they are one fma.
  std::optional<Number> rounding = std::nullopt;

  LogicalResult verify(function_ref<InFlightDiagnostic()> emitError) const;

  /// Every field but the codes.
  SmallVector<const Field *> getParams() const;
  /// The field that is kept in `place`, or null.
  const Field *getSeparate(Place place) const;
  /// The fields with tensors of their own, in the order in which ops take them.
  SmallVector<const Field *> getSeparate() const;

  int64_t getBlockColumns() const;
  int64_t getBlockBytes() const;
  /// The bytes in a row before its padding.
  int64_t getUsedBytes() const;
  int64_t getRowBytes() const;
  /// The same for whichever tensor holds `field`.
  int64_t getRowBytes(const Field &field) const;

  /// How many columns share an entry of `field`: at most a row.
  int64_t getGroup(const Field &field) const;
  /// How many entries `field` has for each row.
  int64_t getNumEntries(const Field &field) const;
  /// The longest run of columns, a power of two, that shares its parameters and
  /// whose codes lie alike; `kWholeDim` if that holds for all of a row.
  /// Parameters with a value for each column do not count.
  int64_t getRun() const;
  /// The terms that add up, from the plane's start, to an entry's position.
  SmallVector<Stride> getStrides(const Field &field, const Plane &plane) const;
  /// Where `entry` of a row starts.
  BitOffset locate(const Field &field, const Plane &plane, int64_t entry) const;

  auto tie() const {
    return std::tie(columns, align, block, codes, zero, scale, bias,
                    isBiasNegated, rounding);
  }
};

inline bool operator==(const Digit &x, const Digit &y) {
  return x.tie() == y.tie();
}
inline bool operator==(const Plane &x, const Plane &y) {
  return x.tie() == y.tie();
}
inline bool operator==(const Field &x, const Field &y) {
  return x.tie() == y.tie();
}
inline bool operator==(const Layout &x, const Layout &y) {
  return x.tie() == y.tie();
}
// NOLINTNEXTLINE(readability-identifier-naming): LLVM looks this name up.
llvm::hash_code hash_value(const Layout &layout);

/// The name of a float, such as "e4m3", or the letter of an integer.
StringRef stringifyNumber(Number number);
/// The width of a float, or 0 for an integer.
int64_t getBitWidth(Number number);

} // namespace mlir::rowq

#endif // ROWQ_DIALECT_IR_LAYOUT_H
