//===- Dequantization.h - A dequantize in arithmetic ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_DIALECT_TRANSFORMS_DEQUANTIZATION_H
#define ROWQ_LIB_DIALECT_TRANSFORMS_DEQUANTIZATION_H

#include "Element.h"
#include "Rewriting.h"
#include "rowq/Dialect/IR/RowQOps.h"

namespace mlir::rowq::detail {

/// Stored values, and the sign with which they are read.
struct Stored {
  Element element;
  bool isUnsigned;

  unsigned getWidth() const {
    return element.getType().getIntOrFloatBitWidth();
  }
};

/// The float `codes - zeroPoint`.
struct Centered {
  Stored codes;
  std::optional<Stored> zeroPoint;
};

/// `(codes - zeroPoint) * scale`, where it is what `rowq.dequantize` computes.
struct Dequantization {
  /// Matches `product`, an `arith.mulf` whose codes are read in place.
  static FailureOr<Dequantization> match(const Element &product, Refuse refuse);

  ArrayRef<int64_t> getShape() const { return shape; }

  DequantizeOp create(OpBuilder &builder, Location loc, Type elementType) const;

  Centered centered;
  Element scale;
  Value codes;
  CodeType code;
  SmallVector<int64_t> shape, block;
};

/// Whether `floats` are codes, less a constant if anything, in their own order.
bool isConvertedCodes(Value floats);

/// Whether `param` has one value per `block` of `shape`, and its static sizes
/// tell no more than `shape` does.
bool coversInBlocks(const Element &param, ArrayRef<int64_t> block,
                    ArrayRef<int64_t> shape);

/// Whether the zero point of `op` is known to be one of its codes. Ops that
/// multiply codes report any other, where `rowq.dequantize` takes it.
bool hasZeroPointInRange(DequantizeOp op);

} // namespace mlir::rowq::detail

#endif // ROWQ_LIB_DIALECT_TRANSFORMS_DEQUANTIZATION_H
