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
/// same whether that is spelled as arith ops on tensors, as one linalg op or as
/// several, and it looks through broadcasts and fills.
class Element {
public:
  /// The element of `root`, a ranked tensor.
  explicit Element(Value root);

  /// The arith op that computes this step, if it is one of `Ops`.
  template <typename... Ops>
  Operation *getOp() const {
    Operation *op = value.getDefiningOp();
    return isa_and_present<Ops...>(op) ? op : nullptr;
  }
  /// The step that gives an operand of `getOp()`.
  Element getOperand(unsigned index) const;

  /// The scalar type.
  Type getType() const;

  /// The scalar value, if it is the same constant everywhere.
  TypedAttr getConstant() const;

  /// The tensor or scalar that holds this step's values. Null if they exist
  /// only inside a linalg op.
  Value getSource() const { return source; }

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
};

/// Whether `op` has one tensor result that `Element` can see into.
bool isElementwise(Operation *op);

/// Whether `element` is an `arith.truncf` that rounds to nearest even.
bool isDefaultTruncation(const Element &element);

} // namespace mlir::rowq::detail

#endif // ROWQ_LIB_DIALECT_TRANSFORMS_ELEMENT_H
