//===- LoopSizes.cpp - The sizes of tensors that loops carry --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A tiled op is a loop that fills a tensor a slice at a time. The function of
// shapes keeps such a loop for the checks of its slices, but has no use for
// what it computes. Where no step changes a tensor's sizes, an empty one stands
// in:
//
//   %r = scf.for ... iter_args(%t = %init) {     %e = tensor.empty(sizes of
//   %init)
//     check(%t)                             ->   scf.for ... { check(%e) }
//     scf.yield insert_slice(%tile, %t)          %r = %e
//   }
//
//===----------------------------------------------------------------------===//

#include "Sizes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace {
class LoopSizes {
public:
  /// Notes which results of `loop` have the sizes of their initial values.
  /// Inner loops come first.
  void analyze(LoopLikeOpInterface loop);
  /// Gives each of those an empty stand-in.
  void forgetContents();

private:
  /// A tensor that `value` has the sizes of, or null.
  Value getSource(Value value) const;

  struct Carried {
    Value init;
    BlockArgument argument;
  };
  llvm::MapVector<Value, Carried> carried;
};
} // namespace

Value LoopSizes::getSource(Value value) const {
  if (auto conversion = value.getDefiningOp<tensor::CastOp>())
    return conversion.getSource();
  if (auto op = value.getDefiningOp<DestinationStyleOpInterface>())
    return op.getTiedOpOperand(cast<OpResult>(value))->get();
  return carried.lookup(value).init;
}

void LoopSizes::analyze(LoopLikeOpInterface loop) {
  for (auto [i, result, init, argument] : llvm::enumerate(
           loop->getResults(), loop.getInits(), loop.getRegionIterArgs())) {
    auto type = dyn_cast<RankedTensorType>(result.getType());
    if (!type)
      continue;
    Value next = isa<scf::ForOp>(loop) && !type.hasStaticShape()
                     ? loop.getYieldedValues()[i]
                     : argument;
    while (next && next != argument)
      next = getSource(next);
    if (next)
      carried[result] = {init, argument};
  }
}

void LoopSizes::forgetContents() {
  for (auto &[result, value] : carried) {
    auto loop = result.getDefiningOp<LoopLikeOpInterface>();
    unsigned i = cast<OpResult>(result).getResultNumber();
    OpBuilder b(loop);
    Location loc = loop.getLoc();
    auto type = cast<RankedTensorType>(result.getType());
    SmallVector<Value> sizes;
    for (int64_t dim : llvm::seq(type.getRank()))
      if (type.isDynamicDim(dim))
        sizes.push_back(tensor::DimOp::create(b, loc, loop.getInits()[i], dim));
    Value empty = tensor::EmptyOp::create(b, loc, type, sizes);
    if (auto forall = dyn_cast<scf::ForallOp>(*loop))
      for (Operation *insertion : forall.getCombiningOps(value.argument))
        insertion->erase();
    value.argument.replaceAllUsesWith(empty);
    Value(result).replaceAllUsesWith(empty);
    // Canonicalization drops what a loop passes on unchanged.
    if (auto yielded = loop.getYieldedValuesMutable())
      (*yielded)[i].set(value.argument);
  }
}

void rowq::forgetContentsOfLoops(Operation *root) {
  LoopSizes sizes;
  root->walk([&](LoopLikeOpInterface loop) {
    if (isa<scf::ForOp, scf::ForallOp>(loop))
      sizes.analyze(loop);
  });
  sizes.forgetContents();
}
