//===- LinalgRules.cpp - Interprets structured ops through their bodies ---===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Frame.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::reference;

/// The size of each loop, from the operand dimensions that it alone indexes.
static Shape inferLoops(linalg::LinalgOp op, Frame &frame) {
  Shape loops(op.getNumLoops(), -1);
  for (OpOperand &operand : op->getOpOperands()) {
    Array array = frame.get(operand.get());
    AffineMap map = op.getMatchingIndexingMap(&operand);
    for (int64_t dim = 0; dim < array.getRank(); ++dim) {
      auto loop = dyn_cast<AffineDimExpr>(map.getResult(dim));
      if (!loop)
        continue;
      int64_t &size = loops[loop.getPosition()];
      size = size < 0 ? array.getSize(dim) : size;
      frame.expectSize(dim, array.getSize(dim), size);
    }
  }
  return loops;
}

static void inferStructured(Operation *operation, Frame &frame) {
  auto op = cast<linalg::LinalgOp>(operation);
  inferLoops(op, frame);
  for (auto [result, init] : llvm::zip(op->getResults(), op.getDpsInits()))
    frame.define(result, frame.getShape(init));
}

/// The position in `array` that `map` takes the loop indices `point` to.
static int64_t locate(const Array &array, AffineMap map,
                      ArrayRef<int64_t> point, Frame &frame) {
  Shape index;
  if (map.isProjectedPermutation())
    index.assign(applyPermutationMap(map, point));
  else
    index = map.compose(point);
  for (int64_t dim = 0; dim < array.getRank(); ++dim) {
    if (index[dim] < 0 || index[dim] >= array.getSize(dim)) {
      frame.report(Fault::SliceBounds, {dim, index[dim], array.getSize(dim)});
      return 0;
    }
  }
  return array.getPosition(index);
}

static void computeStructured(Operation *operation, Frame &frame) {
  auto op = cast<linalg::LinalgOp>(operation);
  SmallVector<Array> arrays;
  for (Value input : op.getDpsInputs())
    arrays.push_back(frame.get(input));
  size_t firstResult = arrays.size();
  for (auto [result, init] : llvm::zip(op->getResults(), op.getDpsInits())) {
    arrays.push_back(frame.get(result));
    frame.get(init).copyTo(arrays.back().getData());
  }
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();

  forEachIndex(inferLoops(op, frame), [&](ArrayRef<int64_t> point, int64_t) {
    SmallVector<int64_t> positions;
    SmallVector<uint64_t> bits(arrays.size());
    SmallVector<Array> scalars;
    for (auto [array, map, element] : llvm::zip_equal(arrays, maps, bits)) {
      positions.push_back(locate(array, map, point, frame));
      if (frame.hasFailed())
        return;
      element = array.getBits(positions.back());
      scalars.emplace_back(array.getElementType(), Shape(), &element);
    }
    frame.loopIndices[op].assign(point);
    SmallVector<Array> yielded = frame.run(*op.getBlock(), scalars);
    for (auto [i, scalar] : llvm::enumerate(yielded))
      arrays[firstResult + i].setBits(positions[firstResult + i],
                                      scalar.getBits(0));
  });
}

static void inferIndex(Operation *op, Frame &frame) {
  frame.define(op->getResult(0), {});
}

static void computeIndex(Operation *op, Frame &frame) {
  const Shape &point = frame.loopIndices[op->getParentOp()];
  frame.get(op->getResult(0))
      .setBits(0, point[cast<linalg::IndexOp>(op).getDim()]);
}

const Rule *reference::lookupLinalgRule(Operation *op) {
  static const Rule structured = {inferStructured, computeStructured};
  static const Rule index = {inferIndex, computeIndex};
  if (isa<linalg::IndexOp>(op))
    return &index;
  return isa<linalg::LinalgOp>(op) ? &structured : nullptr;
}
