//===- Loops.cpp - How an op's tensors follow its loops -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Loops.h"

#include "rowq/Dialect/IR/RowQOps.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/CheckedArithmetic.h"

#include <numeric>

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::tiling;

static ArrayRef<int64_t> getShape(Value value) {
  return cast<RankedTensorType>(value.getType()).getShape();
}

/// Dimension d follows loop d.
static Axes getLeading(size_t count) {
  return llvm::map_to_vector(llvm::seq<unsigned>(count),
                             [](unsigned loop) { return Axis{loop}; });
}

/// All dimensions of `rows` but that along a row.
static Axes getRowAxes(Value rows) {
  return getLeading(getShape(rows).size() - 1);
}

/// One element for each block of `data`, whose dimensions are the loops. A row
/// that ends in a short group is not cut.
static Axes getBlockAxes(Value data, std::optional<ArrayRef<int64_t>> block) {
  Axes axes;
  for (auto [size, extent] :
       llvm::zip(block.value_or(ArrayRef<int64_t>()), getShape(data))) {
    bool isShort = ShapedType::isStatic(extent) && extent % size != 0;
    axes.push_back(size == kWholeDim || isShort
                       ? Axis()
                       : Axis{axes.size(), /*times=*/1, /*per=*/size});
  }
  return axes;
}

static void follow(Loops &loops, const MutableOperandRange &operands,
                   const Axes &axes) {
  for (OpOperand &operand : operands)
    if (!getShape(operand.get()).empty())
      loops.operands[operand.getOperandNumber()] = axes;
}

/// Cuts the rows of the table that `op`'s first operands are.
static void followTable(Loops &loops, Operation *op, unsigned loop) {
  TableRef table = cast<TableOpInterface>(op).describeTables().front();
  loops.operands.front() = {Axis{loop}};
  for (auto [i, field] :
       llvm::enumerate(table.format.getLayout().getSeparate()))
    if (field->height != kWholeDim)
      loops.operands[i + 1] = {Axis{loop, /*times=*/1, /*per=*/field->height}};
}

template <typename Op>
static void describeAffine(Loops &loops, Op op) {
  Axes data = getLeading(getShape(op.getInput()).size());
  Axes params = getBlockAxes(op.getInput(), op.getBlock());
  if (op.getBlock() && !params.empty() && !params.back().loop &&
      op.getBlock()->back() != kWholeDim)
    data.pop_back();
  follow(loops, op.getInputMutable(), data);
  follow(loops, op.getScaleMutable(), params);
  follow(loops, op.getZeroPointMutable(), params);
}

/// The loops are over blocks, so that no two tiles write the same scale.
template <typename Op>
static void describeChoice(Loops &loops, Op op) {
  Axes data = getBlockAxes(op.getInput(), op.getBlock());
  for (Axis &axis : data)
    std::swap(axis.times, axis.per);
  follow(loops, op.getInputMutable(), data);
  if (isa<DynamicQuantizeOp>(op))
    loops.results.front() = data;
}

static void describeMul(Loops &loops, MulOp op) {
  for (OpOperand *side : {&op.getLhsMutable(), &op.getRhsMutable()}) {
    ArrayRef<int64_t> shape = getShape(side->get());
    Axes axes;
    for (auto [dim, size] : llvm::enumerate(shape))
      axes.push_back(size == 1
                         ? Axis()
                         : Axis{loops.granules.size() - shape.size() + dim});
    follow(loops, *side, axes);
  }
}

template <typename Op>
static void describeBag(Loops &loops, Op op) {
  loops.hasOffsets = static_cast<bool>(op.getOffsets());
  if (loops.hasOffsets)
    return;
  follow(loops, op.getIndicesMutable(), getRowAxes(op.getResult()));
  follow(loops, op.getWeightsMutable(), getRowAxes(op.getResult()));
}

template <typename Op>
static void describeQuery(Loops &loops, Op op) {
  Axes axes = getRowAxes(op.getQuery());
  follow(loops, op.getQueryMutable(), axes);
  follow(loops, op.getQueryScaleMutable(), axes);
  follow(loops, op.getQueryZeroPointMutable(), axes);
}

static void describeMatmul(Loops &loops, ScaledMatmulOp op) {
  describeQuery(loops, op);
  unsigned last = loops.granules.size() - 1;
  if (op.getRows())
    return follow(loops, op.getRowsMutable(), {Axis{last}});
  followTable(loops, op, last);
  follow(loops, op.getAddendMutable(), {Axis{last}});
}

static void describeQuantizeRows(Loops &loops, QuantizeRowwiseOp op) {
  Axes axes = getRowAxes(op.getInput());
  // A count of valid rows is for a whole matrix.
  if (op.getValidRows())
    axes.pop_back();
  follow(loops, MutableOperandRange(op), axes);
}

static void describe(Loops &loops, Operation *op) {
  auto followRows = [&](Operation *op) {
    follow(loops, MutableOperandRange(op), getRowAxes(op->getOperand(0)));
  };
  TypeSwitch<Operation *>(op)
      .Case<QuantizeOp, DequantizeOp>(
          [&](auto op) { describeAffine(loops, op); })
      .Case<ChooseQParamsOp, DynamicQuantizeOp>(
          [&](auto op) { describeChoice(loops, op); })
      .Case([&](MulOp op) { describeMul(loops, op); })
      .Case([&](MulScalarOp op) {
        follow(loops, op.getInputMutable(), loops.results.front());
      })
      .Case<EmbeddingBagOp, ScaledEmbeddingBagOp>(
          [&](auto op) { describeBag(loops, op); })
      .Case([&](BatchedEmbeddingBagOp) { loops.hasOffsets = true; })
      .Case([&](ScaledMatmulOp op) { describeMatmul(loops, op); })
      .Case([&](ScaledTopKOp op) { describeQuery(loops, op); })
      .Case([&](QuantizeRowwiseOp op) { describeQuantizeRows(loops, op); })
      .Case([&](DequantizeRowwiseOp op) {
        if (op.isPacked() && !op.getParams().empty())
          followTable(loops, op, 0);
        else
          followRows(op);
      })
      .Case<PackRowsOp, UnpackRowsOp, RepackRowsOp>(followRows);
}

Loops Loops::get(Operation *op) {
  Loops loops;
  loops.domain =
      op->getResult(isa<MulScalarOp>(op) ? 0 : op->getNumResults() - 1);
  size_t count = getShape(loops.domain).size();
  loops.granules.assign(count, kWholeDim);
  loops.operands.resize(op->getNumOperands());
  for (Value result : op->getResults())
    loops.results.push_back(
        getLeading(std::min(count, getShape(result).size())));
  describe(loops, op);

  if (loops.hasOffsets)
    loops.granules.front() = 1;
  for (const Axes &axes : loops.operands)
    for (Axis axis : axes)
      if (axis.loop) {
        int64_t &granule = loops.granules[*axis.loop];
        granule = std::max<int64_t>(granule, 1);
        // Only a table without rows can have heights whose multiple overflows.
        granule =
            llvm::checkedMul(granule / std::gcd(granule, axis.per), axis.per)
                .value_or(granule);
      }
  return loops;
}
