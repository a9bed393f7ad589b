//===- Element.h - One view of elementwise computations ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_DIALECT_TRANSFORMS_ELEMENT_H
#define ROWQ_LIB_DIALECT_TRANSFORMS_ELEMENT_H

#include "mlir/IR/AffineMap.h"
#include "mlir/IR/Builders.h"

namespace mlir::rowq::detail {

/// A step in the computation of one element of a *root* tensor. It reads the
/// same whether that is spelled as arith or math ops on tensors, as one linalg
/// op or as several, and it looks through broadcasts and fills.
class Element {
public:
  /// The element of `root`, a ranked tensor.
  explicit Element(Value root);

  /// A value in the body of `op`, a linalg op, whose loops are then the root.
  static Element getInBody(Operation *op, Value value);

  /// The same step under another root, which `indices` takes to this one's.
  Element reindex(AffineMap indices) const;

  /// Looks through casts of the shape, and reshapes that only add or drop
  /// dimensions of size 1, as well.
  Element skipUnitReshapes() const;

  /// The arith op that computes this step, if it is one of `Ops`.
  template <typename... Ops>
  Operation *getOp() const {
    Operation *op = value.getDefiningOp();
    return isa_and_present<Ops...>(op) ? op : nullptr;
  }
  /// The step that gives an operand of `getOp()`.
  Element getOperand(unsigned index) const;

  /// Whether this step is an op, or an argument, in the body of a linalg op.
  bool isInBody() const { return scope != nullptr; }
  /// The value that stands for this step, wherever it is defined.
  Value getValue() const { return value; }

  /// The scalar type.
  Type getType() const;

  /// The scalar value, if it is the same constant everywhere.
  TypedAttr getConstant() const;

  /// The tensor or scalar that holds this step's values. Null if they exist
  /// only inside a linalg op.
  Value getSource() const { return source; }

  /// From the root's indices to the source's.
  AffineMap getSourceMap() const { return sourceMap; }

  /// This step with the last of its copies as the source, and not the first.
  Element withLastCopy() const;

  /// The source, if it is a tensor that is read at the root's indices.
  Value getSourceInPlace() const;

  /// The source, if it is a tensor like `root` that is read at the same place.
  Value getSourceLike(Value root) const;

  /// For each dimension of the root, how many consecutive elements read the
  /// same one of the source; `kWholeDim` for all. Fails on any other access.
  FailureOr<SmallVector<int64_t>> getBlock() const;

  /// The shape that `materialize` gives. Needs `getBlock` to succeed.
  SmallVector<int64_t> getShape() const;

  /// The values as a tensor: of rank 0 if there is just one, and otherwise of
  /// the root's rank. Needs `getBlock` to succeed.
  Value materialize(OpBuilder &builder, Location loc) const;

  /// Whether the source has one value for each index of the root's `dim`.
  bool variesOnlyAlong(unsigned dim) const;

  /// Whether there is just one value.
  bool isUniform() const;

  /// Whether NumPy's broadcasting takes the source to the root.
  bool isTrailingBroadcast() const;

  bool operator==(const Element &other) const {
    return value == other.value && map == other.map;
  }

private:
  Element(Value value, AffineMap map, Operation *scope);

  /// Moves `value` one op closer to its arithmetic, if there is such a move.
  bool advance();

  Value value;
  /// From the root's indices to the loops of `scope`, or else to `value`'s.
  AffineMap map;
  /// The linalg op whose body holds `value`.
  Operation *scope;
  Value source;
  AffineMap sourceMap;
  Value lastCopy;
  AffineMap lastCopyMap;
};

/// Whether `op` has one tensor result that `Element` can see into.
bool isElementwise(Operation *op);

/// The value of a constant, which may be rounded to f32 where it is used.
std::optional<double> getNumber(const Element &element);

/// Whether `element` converts integers or floats to floats.
bool isCastToFloat(const Element &element);

/// Looks through an extension from f16 or bf16.
Element skipWidening(const Element &element);

/// Whether `element` is an `arith.truncf` that rounds to nearest even.
bool isDefaultTruncation(const Element &element);

} // namespace mlir::rowq::detail

#endif // ROWQ_LIB_DIALECT_TRANSFORMS_ELEMENT_H
