//===- Groups.h - The linalg ops that share a kernel ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CODEGEN_CPU_LINALG_GROUPS_H
#define ROWQ_LIB_CODEGEN_CPU_LINALG_GROUPS_H

#include "../../Tuning/LinalgTiling.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <deque>

namespace mlir::rowq {

/// For each dimension of a tensor, the loop of a kernel that runs along it, or
/// `kNoLoop` where its size is 1.
using Access = SmallVector<int, 4>;
inline constexpr int kNoLoop = -1;

/// A root, whose results are stored, and the ops that it computes as it needs
/// their elements. Its kernel has a loop for each dimension of those results
/// whose size is not 1. The last runs along the *columns*, and the others
/// together along the *rows*.
struct Group {
  struct Loop {
    int parent;
    /// The loop runs along this dimension of this tensor.
    Value tensor;
    int64_t dim;
  };

  int getColumnLoop() const { return rank - 1; }
  /// Whether `loop` is the loop over columns or lies inside it.
  bool isPerColumn(int loop) const;

  linalg::LinalgOp root;
  /// These include the root.
  SmallPtrSet<Operation *, 8> members;
  /// The first `rank` are the root's, and the rest belong to reductions.
  SmallVector<Loop> loops;
  int rank = 0;
  Access rootAccess;

  /// How many ops the kernel spells out, how many reads of tensors, and how
  /// many calls to libm.
  int64_t numOps = 0, numReads = 0, numCalls = 0;
  /// Whether some reduction is worked out just once for a whole row.
  bool reducesRows = false;

  /// A matrix product in f32 that is the only reduction, or null. It has one
  /// element for each of the root's.
  linalg::LinalgOp product;
  Access productAccess;

  /// A kernel of lookups in whose rows the root can be built, or null, and the
  /// tensor through which the group reads those rows.
  scf::ForallOp lookup;
  Value lookedUp;
};

/// Puts the linalg ops on tensors in `root` into groups. An op that only moves
/// data may be in several.
std::deque<Group> formGroups(Operation *root, const LinalgTiling &tiling);

/// Whether `op` only adds or drops dimensions of size 1.
bool isUnitReshape(Operation *op);

/// Whether the elements of `operand` matter to `op`.
bool isRead(linalg::LinalgOp op, OpOperand &operand);

/// The dimensions of `tensor` whose size is not 1.
SmallVector<int64_t> getLongDims(Value tensor);

/// The loops of `kernel` that finish its rows.
SmallVector<scf::ForOp> getRowLoops(Operation *kernel);

// These take a list with an entry for each dimension or loop to another such
// list, in which `none` stands where the size is 1.

/// From the results of `op` to its loops. Those of reductions get `none`.
template <typename List>
List toLoops(linalg::LinalgOp op, const List &ofResult,
             typename List::value_type none) {
  List loops(op.getNumLoops(), none);
  AffineMap map = op.getMatchingIndexingMap(op.getDpsInitOperand(0));
  for (auto [expr, entry] : llvm::zip_equal(map.getResults(), ofResult))
    if (auto loop = dyn_cast<AffineDimExpr>(expr))
      loops[loop.getPosition()] = entry;
  return loops;
}

/// From the loops of `op` to `operand`.
template <typename List>
List toOperand(linalg::LinalgOp op, OpOperand &operand, const List &loops,
               typename List::value_type none) {
  List entries;
  for (AffineExpr expr : op.getMatchingIndexingMap(&operand).getResults()) {
    auto loop = dyn_cast<AffineDimExpr>(expr);
    entries.push_back(loop ? loops[loop.getPosition()] : none);
  }
  return entries;
}

/// From the result of a unit reshape to its source.
template <typename List>
List toSource(Operation *reshape, const List &ofResult,
              typename List::value_type none) {
  Value source = reshape->getOperand(0);
  List entries(cast<ShapedType>(source.getType()).getRank(), none);
  for (auto [from, to] :
       llvm::zip_equal(getLongDims(reshape->getResult(0)), getLongDims(source)))
    entries[to] = ofResult[from];
  return entries;
}

} // namespace mlir::rowq

#endif // ROWQ_LIB_CODEGEN_CPU_LINALG_GROUPS_H
