//===- Evaluator.h - Elements of a group's tensors --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CODEGEN_CPU_LINALG_EVALUATOR_H
#define ROWQ_LIB_CODEGEN_CPU_LINALG_EVALUATOR_H

#include "Groups.h"
#include "KnownSizes.h"

#include <map>

namespace mlir::rowq {

/// Where along one dimension: `width` elements from `index` on.
struct Coordinate {
  Value index;
  int64_t width = 1;
};
/// At most one loop gives a width other than 1.
using Point = SmallVector<Coordinate, 4>;

/// Pieces of one width, from `begin` up to `end`.
struct Run {
  Value begin, end;
  int64_t width;
};

/// Builds the code for a few elements of a tensor: a read, or for a member of
/// the group the work of its op. Elements come as a vector, or as a scalar if
/// they are all one. The code goes in the outermost loop that it can, once.
class Evaluator {
public:
  /// How the elements along a dimension come about.
  enum class Spread : uint8_t { Same, Vectors, Scalars };

  /// Builds inside `kernel`, and no further out than the current block.
  Evaluator(ScalarBuilder &b, const Group &group, KnownSizes &sizes,
            const LinalgTiling &tiling, Operation *kernel);

  /// Has `give` build the elements of `tensor`, in vectors where asked.
  void supply(Value tensor, std::function<Value(const Point &)> give) {
    supplied = tensor;
    supplier = std::move(give);
  }

  Spread getSpread(Value tensor, int64_t dim);
  /// For the elements of `operand` along a loop of `op`.
  Spread getSpread(linalg::LinalgOp op, OpOperand &operand, unsigned loop);

  Value evaluate(Value tensor, const Point &at);
  /// Like `evaluate`, for a point of the loops of `op`.
  Value evaluate(linalg::LinalgOp op, OpOperand &operand, const Point &loops);
  /// Gives all the results of a member.
  Values evaluate(Operation *op, const Point &at);

  /// The point at `access`, where the group's own loops are at `loops`.
  Point locate(const Access &access, const Point &loops) const;
  /// Where the group's own loops are at a row and a column.
  Point locate(Value row, Coordinate column);

  /// Covers `count` elements with pieces of `widths`, which fall. What is left
  /// is one more piece if `count` is a constant, and otherwise single elements.
  SmallVector<Run> cut(Value count, ArrayRef<int64_t> widths);
  Values forEachPiece(ArrayRef<Run> runs, ValueRange state,
                      function_ref<Values(Coordinate, ValueRange)> body);

  /// Makes a scalar a vector, unless `width` is 1.
  Value widen(Value elements, int64_t width);
  /// These go along the last dimension of `tensor`.
  Value read(Value tensor, ValueRange indices, int64_t width);
  Value write(Value elements, Value tensor, ValueRange indices, int64_t width);

  /// The coordinate in a dimension of size 1.
  const Coordinate origin;

private:
  Spread getSpread(linalg::LinalgOp op, unsigned loop);
  Values hoist(const void *what, const Point &at, function_ref<Values()> build);
  Value readStored(Value tensor, const Point &at);
  Values runBody(linalg::LinalgOp op, const Point &loops, ValueRange before);
  Values reduce(linalg::LinalgOp op, Point loops, ArrayRef<unsigned> reductions,
                ValueRange state);
  Value reduceInVectors(linalg::LinalgOp op, Point loops, unsigned loop,
                        Value extent, Value start);

  ScalarBuilder &b;
  const Group &group;
  KnownSizes &sizes;
  const LinalgTiling &tiling;
  Operation *kernel;
  Block *outermost;
  Value supplied;
  std::function<Value(const Point &)> supplier;
  DenseMap<std::pair<Value, int64_t>, Spread> spreads;
  std::map<SmallVector<uintptr_t>, Values> built;
};

/// Whether a buffer of `type` holds its elements as a vector does.
bool isPackedAsVector(Type type);

} // namespace mlir::rowq

#endif // ROWQ_LIB_CODEGEN_CPU_LINALG_EVALUATOR_H
