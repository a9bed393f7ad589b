//===- Reduction.cpp - A sum or a maximum in a linalg op ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Reduction.h"

using namespace mlir;
using namespace mlir::rowq::detail;

std::optional<Reduction> Reduction::match(Value value) {
  auto op = value.getDefiningOp<linalg::LinalgOp>();
  if (!op || !op.hasPureTensorSemantics() || op.getNumReductionLoops() == 0 ||
      !isMemoryEffectFree(op))
    return std::nullopt;
  auto result = cast<OpResult>(value);
  unsigned index = result.getResultNumber();
  Value soFar = op.getRegionOutputArgs()[index];
  Operation *combiner =
      op.getBlock()->getTerminator()->getOperand(index).getDefiningOp();
  TypedAttr start = Element(op.getDpsInits()[index]).getConstant();
  if (!combiner || combiner->getNumOperands() != 2 || !start ||
      llvm::count(combiner->getOperands(), soFar) != 1)
    return std::nullopt;
  Value other = combiner->getOperand(combiner->getOperand(0) == soFar ? 1 : 0);
  Reduction found{op, result, combiner, Element::getInBody(op, other), start};

  AffineMap map = found.getResultMap();
  auto type = cast<RankedTensorType>(value.getType());
  if (type.getEncoding() || !map.dropZeroResults().isProjectedPermutation())
    return std::nullopt;
  for (auto [expr, size] : llvm::zip_equal(map.getResults(), type.getShape()))
    if (!isa<AffineDimExpr>(expr) && size != 1)
      return std::nullopt;
  for (unsigned loop : llvm::seq(op.getNumLoops()))
    if (found.isReduced(loop) == map.isFunctionOfDim(loop))
      return std::nullopt;
  return found;
}

AffineMap Reduction::getResultMap() const {
  return op.getIndexingMapMatchingResult(result);
}

bool Reduction::isReduced(unsigned loop) const {
  return op.getIteratorTypesArray()[loop] == utils::IteratorType::reduction;
}
