//===- TensorRules.cpp - Interprets tensor ops ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Frame.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::reference;

//===----------------------------------------------------------------------===//
// Scalars and new tensors
//===----------------------------------------------------------------------===//

template <typename OpT>
static void inferScalar(OpT op, Frame &frame) {
  frame.define(op.getResult(), {});
}

static void compute(tensor::DimOp op, Frame &frame) {
  Array source = frame.get(op.getSource());
  int64_t dim = frame.getInteger(op.getIndex());
  if (dim < 0 || dim >= source.getRank())
    return frame.report("there is no dimension " + Twine(dim) + " at rank " +
                        Twine(source.getRank()));
  frame.get(op).setBits(0, source.getSize(dim));
}

static void compute(tensor::ExtractOp op, Frame &frame) {
  Array source = frame.get(op.getTensor());
  Shape index = frame.getIntegers(getAsOpFoldResult(op.getIndices()));
  for (int64_t dim = 0; dim < source.getRank(); ++dim)
    if (index[dim] < 0 || index[dim] >= source.getSize(dim))
      return frame.report(Fault::SliceBounds,
                          {dim, index[dim], source.getSize(dim)});
  frame.get(op).setBits(0, source.getBits(source.getPosition(index)));
}

static void infer(tensor::EmptyOp op, Frame &frame) {
  frame.define(op, frame.getIntegers(op.getMixedSizes()));
}

static void compute(tensor::EmptyOp, Frame &) {}

static void infer(tensor::FromElementsOp op, Frame &frame) {
  frame.define(op, op.getType().getShape());
}

static void compute(tensor::FromElementsOp op, Frame &frame) {
  int64_t position = 0;
  for (Value element : op.getElements())
    frame.get(op).setBits(position++, frame.get(element).getBits(0));
}

static void infer(tensor::SplatOp op, Frame &frame) {
  frame.define(op, frame.getIntegers(getMixedValues(op.getType().getShape(),
                                                    op.getDynamicSizes(),
                                                    op.getContext())));
}

static void compute(tensor::SplatOp op, Frame &frame) {
  Array result = frame.get(op), input = frame.get(op.getInput());
  for (int64_t i = 0; i < result.getNumElements(); ++i)
    result.setBits(i, input.getBits(0));
}

//===----------------------------------------------------------------------===//
// The same elements in another shape
//===----------------------------------------------------------------------===//

template <typename OpT>
static void copyElements(OpT op, Frame &frame) {
  frame.get(op->getOperand(0)).copyTo(frame.get(op).getData());
}

/// Multiplies the sizes in each group, saturating.
static Shape collapse(ArrayRef<int64_t> shape,
                      ArrayRef<ReassociationIndices> groups) {
  Shape collapsed;
  for (const ReassociationIndices &group : groups) {
    uint64_t size = 1;
    for (int64_t dim : group)
      size = llvm::SaturatingMultiply<uint64_t>(size, shape[dim]);
    collapsed.push_back(static_cast<int64_t>(size));
  }
  return collapsed;
}

static void infer(tensor::CastOp op, Frame &frame) {
  frame.define(op, frame.getShape(op.getSource()));
}

static void infer(tensor::CollapseShapeOp op, Frame &frame) {
  frame.define(
      op, collapse(frame.getShape(op.getSrc()), op.getReassociationIndices()));
}

static void infer(tensor::ExpandShapeOp op, Frame &frame) {
  Shape shape = frame.getIntegers(op.getMixedOutputShape());
  frame.define(op, shape);
  frame.expectShape(op.getSrc(), collapse(shape, op.getReassociationIndices()));
}

static void infer(tensor::ReshapeOp op, Frame &frame) {
  Array sizes = frame.get(op.getShape());
  Shape shape;
  for (int64_t dim = 0; dim < sizes.getNumElements(); ++dim)
    shape.push_back(sizes.getSigned(dim));
  frame.define(op, shape);
  frame.expectSize(0, frame.get(op).getNumElements(),
                   frame.get(op.getSource()).getNumElements());
}

//===----------------------------------------------------------------------===//
// Parts of tensors
//===----------------------------------------------------------------------===//

static void infer(tensor::ConcatOp op, Frame &frame) {
  Shape shape = frame.getShape(op.getInputs().front());
  int64_t total = 0;
  for (Value input : op.getInputs()) {
    shape[op.getDim()] = frame.getShape(input)[op.getDim()];
    frame.expectShape(input, shape);
    if (llvm::AddOverflow(total, shape[op.getDim()], total))
      frame.report("the result of a concatenation is too large");
  }
  shape[op.getDim()] = total;
  frame.define(op, shape);
}

static void compute(tensor::ConcatOp op, Frame &frame) {
  Array result = frame.get(op);
  int64_t start = 0;
  for (Value value : op.getInputs()) {
    Array input = frame.get(value);
    forEachIndex(input.getShape(), [&](ArrayRef<int64_t> index, int64_t i) {
      Shape shifted(index);
      shifted[op.getDim()] += start;
      result.setBits(result.getPosition(shifted), input.getBits(i));
    });
    start += input.getShape()[op.getDim()];
  }
}

namespace {
struct Slice {
  template <typename OpT>
  Slice(OpT op, Frame &frame)
      : offsets(frame.getIntegers(op.getMixedOffsets())),
        sizes(frame.getIntegers(op.getMixedSizes())),
        strides(frame.getIntegers(op.getMixedStrides())),
        dropped(op.getDroppedDims()) {}

  /// Checks that the slice lies in `whole`, and returns its own shape.
  Shape infer(const Array &whole, Frame &frame) const {
    Shape shape;
    for (int64_t dim = 0; dim < whole.getRank(); ++dim) {
      if (!dropped[dim])
        shape.push_back(sizes[dim]);
      if (sizes[dim] <= 0)
        continue;
      int64_t last = 0;
      if (llvm::MulOverflow(sizes[dim] - 1, strides[dim], last) ||
          llvm::AddOverflow(offsets[dim], last, last))
        last = INT64_MAX;
      for (int64_t end : {offsets[dim], last})
        if (end < 0 || end >= whole.getSize(dim))
          frame.report(Fault::SliceBounds, {dim, end, whole.getSize(dim)});
    }
    return shape;
  }

  /// Pairs each position in `whole` with the one in the slice.
  void forEach(const Array &whole,
               function_ref<void(int64_t, int64_t)> visit) const {
    forEachIndex(sizes, [&](ArrayRef<int64_t> index, int64_t i) {
      Shape outer;
      for (auto [offset, step, stride] : llvm::zip(offsets, index, strides))
        outer.push_back(offset + step * stride);
      visit(whole.getPosition(outer), i);
    });
  }

  Shape offsets, sizes, strides;
  llvm::SmallBitVector dropped;
};
} // namespace

static void infer(tensor::ExtractSliceOp op, Frame &frame) {
  frame.define(op, Slice(op, frame).infer(frame.get(op.getSource()), frame));
}

static void compute(tensor::ExtractSliceOp op, Frame &frame) {
  Array whole = frame.get(op.getSource()), part = frame.get(op);
  Slice(op, frame).forEach(whole, [&](int64_t outer, int64_t inner) {
    part.setBits(inner, whole.getBits(outer));
  });
}

static void infer(tensor::InsertSliceOp op, Frame &frame) {
  Array whole = frame.get(op.getDest());
  frame.expectShape(op.getSource(), Slice(op, frame).infer(whole, frame));
  frame.define(op, whole.getShape());
}

static void compute(tensor::InsertSliceOp op, Frame &frame) {
  Array whole = frame.get(op), part = frame.get(op.getSource());
  frame.get(op.getDest()).copyTo(whole.getData());
  Slice(op, frame).forEach(whole, [&](int64_t outer, int64_t inner) {
    whole.setBits(outer, part.getBits(inner));
  });
}

void reference::populateTensorRules(RuleSet &rules) {
  rules.add<tensor::DimOp>(inferScalar, compute);
  rules.add<tensor::ExtractOp>(inferScalar, compute);
  rules.add<tensor::EmptyOp>(infer, compute);
  rules.add<tensor::FromElementsOp>(infer, compute);
  rules.add<tensor::SplatOp>(infer, compute);
  rules.add<tensor::CastOp>(infer, copyElements);
  rules.add<tensor::CollapseShapeOp>(infer, copyElements);
  rules.add<tensor::ExpandShapeOp>(infer, copyElements);
  rules.add<tensor::ReshapeOp>(infer, copyElements);
  rules.add<tensor::ConcatOp>(infer, compute);
  rules.add<tensor::ExtractSliceOp>(infer, compute);
  rules.add<tensor::InsertSliceOp>(infer, compute);
}
