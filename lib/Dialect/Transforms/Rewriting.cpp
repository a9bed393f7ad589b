//===- Rewriting.cpp - What all fusion patterns share ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Rewriting.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

void rowq::detail::replaceWithProducers(RewriterBase &rewriter, Operation *op,
                                        ValueRange replacements) {
  SetVector<Operation *> producers;
  auto addProducers = [&](Operation *root) {
    root->walk([&](Operation *user) {
      for (Value operand : user->getOperands())
        if (Operation *producer = operand.getDefiningOp();
            producer && !root->isAncestor(producer))
          producers.insert(producer);
    });
  };
  addProducers(op);
  rewriter.replaceOp(op, replacements);
  while (!producers.empty()) {
    Operation *producer = producers.pop_back_val();
    if (isOpTriviallyDead(producer)) {
      addProducers(producer);
      rewriter.eraseOp(producer);
    }
  }
}

LogicalResult rowq::detail::addRounding(Type &roundTo, Type type,
                                        Refuse refuse) {
  if (type.isF32())
    return success();
  if (roundTo && roundTo != type)
    return refuse("values are rounded to both f16 and bf16");
  roundTo = type;
  return success();
}

Value rowq::detail::castToShape(OpBuilder &builder, Location loc, Value tensor,
                                ArrayRef<int64_t> shape) {
  auto type = cast<RankedTensorType>(tensor.getType());
  if (type.getShape() == shape)
    return tensor;
  return tensor::CastOp::create(builder, loc, type.clone(shape), tensor);
}

Value rowq::detail::flatten(OpBuilder &builder, Location loc, Value tensor) {
  int64_t rank = cast<ShapedType>(tensor.getType()).getRank();
  if (rank == 1)
    return tensor;
  auto all = llvm::to_vector<2>(llvm::seq(rank));
  return builder.createOrFold<tensor::CollapseShapeOp>(loc, tensor, all);
}

Value rowq::detail::createScalarConstant(OpBuilder &builder, Location loc,
                                         Attribute value) {
  auto type = RankedTensorType::get({}, cast<TypedAttr>(value).getType());
  return arith::ConstantOp::create(builder, loc,
                                   DenseElementsAttr::get(type, value));
}
