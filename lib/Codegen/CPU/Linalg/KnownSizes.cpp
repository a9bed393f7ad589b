//===- KnownSizes.cpp - Sizes that keep no tensor alive -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "KnownSizes.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "rowq/Kernel/KernelOps.h"

using namespace mlir;
using namespace mlir::rowq;

OpFoldResult rowq::multiplySizes(ScalarBuilder &b,
                                 ArrayRef<OpFoldResult> sizes) {
  Value product = b.index(1);
  for (OpFoldResult size : sizes) {
    if (isOneInteger(product)) {
      product = b.index(size);
      continue;
    }
    Value most = b.index(int64_t{INT64_MAX});
    Value overflows = b.below(b.div(most, b.max(b.index(size), 1)), product);
    product = b.select(b.bitNot(overflows), b.mul(product, size), most);
  }
  if (llvm::all_of(sizes, llvm::IsaPred<Attribute>))
    return getAsOpFoldResult(product);
  return product;
}

Value rowq::stripReshapes(Value tensor) {
  while (isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
             tensor.getDefiningOp()) &&
         tensor.getDefiningOp()->getOperand(0).hasOneUse())
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

KnownSizes::KnownSizes(Operation *root) {
  SmallVector<Operation *> ops;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    ops.push_back(op);
    return kernel::getTasks(op) ? WalkResult::skip() : WalkResult::advance();
  });
  for (Operation *op : ops) {
    if (auto dim = dyn_cast<tensor::DimOp>(op)) {
      std::optional<int64_t> index = dim.getConstantIndex();
      if (Value size = sizes.lookup({dim.getSource(), index.value_or(-1)})) {
        dim.replaceAllUsesWith(size);
        dim.erase();
      }
      continue;
    }
    for (OpResult result : op->getResults()) {
      auto type = dyn_cast<RankedTensorType>(result.getType());
      for (int64_t dim : llvm::seq(type ? type.getRank() : 0))
        if (Value size = type.isDynamicDim(dim) ? derive(result, dim) : Value())
          sizes[{result, dim}] = size;
    }
  }
}

/// Null if the op of `result` is of none of the known kinds.
Value KnownSizes::derive(OpResult result, int64_t dim) {
  Operation *op = result.getOwner();
  ScalarBuilder b(op);
  if (auto empty = dyn_cast<tensor::EmptyOp>(op))
    return empty.getDynamicSize(dim);
  if (auto filled = dyn_cast<DestinationStyleOpInterface>(op))
    return b.index(get(filled.getTiedOpOperand(result)->get(), dim));
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op))
    return b.index(expand.getMixedOutputShape()[dim]);
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op))
    return b.index(multiplySizes(
        b, llvm::map_to_vector(
               collapse.getReassociationIndices()[dim],
               [&](int64_t part) { return get(collapse.getSrc(), part); })));
  auto concat = dyn_cast<tensor::ConcatOp>(op);
  if (!concat)
    return Value();
  Value size = b.index(get(concat.getInputs().front(), dim));
  if (static_cast<uint64_t>(dim) == concat.getDim())
    for (Value input : concat.getInputs().drop_front())
      size = b.add(size, get(input, dim));
  return size;
}

OpFoldResult KnownSizes::get(Value tensor, int64_t dim) {
  auto type = cast<RankedTensorType>(tensor.getType());
  OpBuilder b(tensor.getContext());
  if (!type.isDynamicDim(dim))
    return b.getIndexAttr(type.getDimSize(dim));
  Value &size = sizes[{tensor, dim}];
  if (!size) {
    b.setInsertionPointAfterValue(tensor);
    size = tensor::DimOp::create(b, tensor.getLoc(), tensor, dim);
  }
  return size;
}

SmallVector<OpFoldResult> KnownSizes::get(Value tensor) {
  return llvm::map_to_vector(
      llvm::seq(cast<RankedTensorType>(tensor.getType()).getRank()),
      [&](int64_t dim) { return get(tensor, dim); });
}
