//===- Rewriting.cpp - What all fusion patterns share ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Rewriting.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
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

Value rowq::detail::createScalarConstant(OpBuilder &builder, Location loc,
                                         Attribute value) {
  auto type = RankedTensorType::get({}, cast<TypedAttr>(value).getType());
  return arith::ConstantOp::create(builder, loc,
                                   DenseElementsAttr::get(type, value));
}
