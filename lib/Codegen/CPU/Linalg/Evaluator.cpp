//===- Evaluator.cpp - Elements of a group's tensors ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Evaluator.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::rowq;
using linalg::LinalgOp;
using Spread = Evaluator::Spread;

static int64_t getWidth(Value elements) {
  auto type = dyn_cast<VectorType>(elements.getType());
  return type ? type.getNumElements() : 1;
}

static int64_t getWidth(const Point &at) {
  int64_t width = 1;
  for (Coordinate coordinate : at)
    width = std::max(width, coordinate.width);
  return width;
}

bool rowq::isPackedAsVector(Type type) {
  return type.isIndex() || (type.isSignlessIntOrFloat() &&
                            llvm::is_contained({8U, 16U, 32U, 64U},
                                               type.getIntOrFloatBitWidth()));
}

/// Whether every op in the body of `op` also takes vectors.
static bool takesVectors(LinalgOp op) {
  auto fits = [](Type type) {
    return isPackedAsVector(type) || type.isSignlessInteger(1);
  };
  return llvm::all_of(op.getBlock()->without_terminator(), [&](Operation &x) {
    return isa<arith::ConstantOp, linalg::IndexOp>(x) ||
           (isa<arith::ArithDialect, math::MathDialect>(x.getDialect()) &&
            x.hasTrait<OpTrait::Vectorizable>() &&
            llvm::all_of(x.getOperandTypes(), fits) &&
            llvm::all_of(x.getResultTypes(), fits));
  });
}

/// The one value of a constant tensor that has no other, or null.
static TypedAttr getSplat(Value tensor) {
  SplatElementsAttr splat;
  if (!matchPattern(tensor, m_Constant(&splat)) ||
      !splat.getElementType().isSignlessIntOrIndexOrFloat())
    return {};
  return splat.getSplatValue<TypedAttr>();
}

Evaluator::Evaluator(ScalarBuilder &b, const Group &group, KnownSizes &sizes,
                     const LinalgTiling &tiling, Operation *kernel)
    : origin{b.index(0)}, b(b), group(group), sizes(sizes), tiling(tiling),
      kernel(kernel), outermost(b.getInsertionBlock()) {}

//===----------------------------------------------------------------------===//
// Which loops take vectors
//===----------------------------------------------------------------------===//

Spread Evaluator::getSpread(LinalgOp op, OpOperand &operand, unsigned loop) {
  if (!isRead(op, operand))
    return Spread::Same;
  Spread spread = Spread::Same;
  AffineMap map = op.getMatchingIndexingMap(&operand);
  for (auto [dim, expr] : llvm::enumerate(map.getResults()))
    if (expr.isFunctionOfDim(loop))
      // A diagonal has the loop twice.
      spread = spread == Spread::Same ? getSpread(operand.get(), dim)
                                      : Spread::Scalars;
  return spread;
}

Spread Evaluator::getSpread(LinalgOp op, unsigned loop) {
  if (!takesVectors(op))
    return Spread::Scalars;
  Spread spread = op.hasIndexSemantics() ? Spread::Vectors : Spread::Same;
  for (OpOperand &operand : op->getOpOperands())
    spread = std::max(spread, getSpread(op, operand, loop));
  return spread;
}

Spread Evaluator::getSpread(Value tensor, int64_t dim) {
  auto find = [&] {
    SmallVector<int64_t> dims = getLongDims(tensor);
    Operation *op = tensor.getDefiningOp();
    if (!llvm::is_contained(dims, dim))
      return Spread::Scalars;
    if (tensor == supplied && !group.members.contains(op))
      return Spread::Vectors;
    if (getSplat(tensor))
      return Spread::Same;
    if (!group.members.contains(op))
      return dim == dims.back() &&
                     isPackedAsVector(getElementTypeOrSelf(tensor))
                 ? Spread::Vectors
                 : Spread::Scalars;
    auto structured = dyn_cast<LinalgOp>(op);
    if (!structured) {
      Value source = op->getOperand(0);
      return getSpread(
          source, getLongDims(source)[llvm::find(dims, dim) - dims.begin()]);
    }
    OpOperand *init = structured.getDpsInitOperand(0);
    // What is supplied for a member still starts from the member's init.
    if (tensor == supplied)
      return std::max(Spread::Vectors, getSpread(init->get(), dim));
    return getSpread(
        structured,
        structured.getMatchingIndexingMap(init).getDimPosition(dim));
  };
  if (auto known = spreads.find({tensor, dim}); known != spreads.end())
    return known->second;
  Spread spread = find();
  return spreads[{tensor, dim}] = spread;
}

//===----------------------------------------------------------------------===//
// Pieces
//===----------------------------------------------------------------------===//

SmallVector<Run> Evaluator::cut(Value count, ArrayRef<int64_t> widths) {
  SmallVector<Run> runs;
  Value begin = b.index(0);
  auto append = [&](Value end, int64_t width) {
    if (!isEqualConstantIntOrValue(begin, end))
      runs.push_back({begin, end, width});
    begin = end;
  };
  for (int64_t width : widths)
    append(b.sub(count, b.rem(count, width)), width);
  std::optional<int64_t> known = getConstantIntValue(count);
  append(count, known > 0 && !widths.empty() ? *known % widths.back() : 1);
  return runs;
}

Values
Evaluator::forEachPiece(ArrayRef<Run> runs, ValueRange state,
                        function_ref<Values(Coordinate, ValueRange)> body) {
  Values current = state;
  for (Run run : runs) {
    auto doPiece = [&](Value index, ValueRange before) {
      return body({index, run.width}, before);
    };
    // A new constant keeps the piece's code in this block.
    std::optional<int64_t> first = getConstantIntValue(run.begin);
    current = first && isConstantIntValue(run.end, *first + run.width)
                  ? doPiece(b.index(*first), current)
                  : b.loop(run.begin, run.end, run.width, current, doPiece);
  }
  return current;
}

Point Evaluator::locate(const Access &access, const Point &loops) const {
  return llvm::map_to_vector<4>(
      access, [&](int loop) { return loop == kNoLoop ? origin : loops[loop]; });
}

Point Evaluator::locate(Value row, Coordinate column) {
  Point loops(group.rank, column);
  for (int loop = group.rank - 2; loop > 0; --loop) {
    OpFoldResult size =
        sizes.get(group.loops[loop].tensor, group.loops[loop].dim);
    loops[loop] = {b.rem(row, size)};
    row = b.div(row, size);
  }
  if (group.rank > 1)
    loops[0] = {row};
  return loops;
}

Value Evaluator::widen(Value elements, int64_t width) {
  if (getWidth(elements) == width)
    return elements;
  return vector::BroadcastOp::create(
      b, VectorType::get(width, elements.getType()), elements);
}

Value Evaluator::read(Value tensor, ValueRange indices, int64_t width) {
  if (width == 1)
    return tensor::ExtractOp::create(b, tensor, indices);
  return vector::TransferReadOp::create(
      b, VectorType::get(width, getElementTypeOrSelf(tensor)), tensor, indices,
      /*padding=*/std::nullopt, ArrayRef(true));
}

Value Evaluator::write(Value elements, Value tensor, ValueRange indices,
                       int64_t width) {
  if (width == 1)
    return tensor::InsertOp::create(b, elements, tensor, indices);
  return vector::TransferWriteOp::create(b, widen(elements, width), tensor,
                                         indices, ArrayRef(true))
      .getResult();
}

//===----------------------------------------------------------------------===//
// Elements
//===----------------------------------------------------------------------===//

/// Calls `build` once for `what` and `at`, outside every loop that `at` does
/// not depend on.
Values Evaluator::hoist(const void *what, const Point &at,
                        function_ref<Values()> build) {
  SmallVector<uintptr_t> key = {reinterpret_cast<uintptr_t>(what)};
  for (Coordinate coordinate : at)
    key.append({reinterpret_cast<uintptr_t>(coordinate.index.getImpl()),
                static_cast<uintptr_t>(coordinate.width)});
  if (auto known = built.find(key); known != built.end())
    return known->second;

  OpBuilder::InsertionGuard guard(b);
  auto isDefinedHere = [&](Coordinate coordinate) {
    return coordinate.index.getParentBlock() == b.getInsertionBlock();
  };
  while (b.getInsertionBlock() != outermost && llvm::none_of(at, isDefinedHere))
    b.setInsertionPoint(b.getInsertionBlock()->getParentOp());
  Values results = build();
  return built[key] = results;
}

Value Evaluator::readStored(Value tensor, const Point &at) {
  if (TypedAttr value = getSplat(tensor))
    return arith::ConstantOp::create(b, value);
  Values indices =
      llvm::map_to_vector(at, [](Coordinate x) { return x.index; });
  if (getWidth(at) > 1 && at.back().width == 1) {
    // Vectors lie along the last dimension, so those of size 1 after it go.
    int64_t last = getLongDims(tensor).back();
    SmallVector<ReassociationIndices> dims(last + 1);
    for (int64_t dim : llvm::seq<int64_t>(llvm::range_size(at)))
      dims[std::min(dim, last)].push_back(dim);
    ScalarBuilder outside(kernel);
    tensor = tensor::CollapseShapeOp::create(outside, tensor, dims);
    indices.truncate(last + 1);
  }
  return read(tensor, indices, getWidth(at));
}

Value Evaluator::evaluate(Value tensor, const Point &at) {
  if (!isa<TensorType>(tensor.getType()))
    return tensor;
  auto result = dyn_cast<OpResult>(tensor);
  if (tensor != supplied && result && group.members.contains(result.getOwner()))
    return evaluate(result.getOwner(), at)[result.getResultNumber()];
  return hoist(tensor.getImpl(), at, [&] {
    return Values{tensor == supplied ? supplier(at) : readStored(tensor, at)};
  })[0];
}

Value Evaluator::evaluate(LinalgOp op, OpOperand &operand, const Point &loops) {
  return evaluate(operand.get(), toOperand(op, operand, loops, origin));
}

Values Evaluator::evaluate(Operation *op, const Point &at) {
  if (op->getResult(0) == supplied)
    return {evaluate(supplied, at)};
  auto structured = dyn_cast<LinalgOp>(op);
  if (!structured)
    return {evaluate(op->getOperand(0), toSource(op, at, origin))};
  return hoist(op, at, [&] {
    Point loops = toLoops(structured, at, origin);
    SmallVector<unsigned> reductions;
    structured.getReductionDims(reductions);
    Values state;
    for (OpOperand &init : structured.getDpsInitsMutable()) {
      Value start =
          isRead(structured, init) ? evaluate(init.get(), at) : Value();
      state.push_back(reductions.empty() ? start : widen(start, getWidth(at)));
    }
    return reduce(structured, loops, reductions, state);
  });
}

/// Copies `op` for `operands`, any of which may be a vector.
static Values applyTo(ScalarBuilder &b, Operation *op, ValueRange operands) {
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  if (auto type = dyn_cast<VectorType>(operands.front().getType()))
    for (Value result : copy->getResults())
      result.setType(type.clone(result.getType()));
  return copy->getResults();
}

/// `before` is what the results hold so far, or null where that is not read.
Values Evaluator::runBody(LinalgOp op, const Point &loops, ValueRange before) {
  IRMapping values;
  for (auto [operand, argument] :
       llvm::zip(op->getOpOperands(), op.getBlock()->getArguments())) {
    int64_t result = operand.getOperandNumber() - op.getNumDpsInputs();
    if (!argument.use_empty())
      values.map(argument,
                 result >= 0 ? before[result] : evaluate(op, operand, loops));
  }
  auto getIndices = [&](linalg::IndexOp index) {
    auto [first, width] = loops[index.getDim()];
    if (width == 1)
      return first;
    return b.add(
        widen(first, width),
        vector::StepOp::create(b, VectorType::get(width, b.getIndexType()))
            .getResult());
  };
  auto lookUp = [&](Operation *user) {
    return llvm::map_to_vector(user->getOperands(), [&](Value x) {
      return values.lookupOrDefault(x);
    });
  };

  for (Operation &inner : op.getBlock()->without_terminator()) {
    Values operands = lookUp(&inner);
    int64_t width = 1;
    for (Value operand : operands)
      width = std::max(width, getWidth(operand));
    if (auto index = dyn_cast<linalg::IndexOp>(inner)) {
      values.map(index.getResult(), getIndices(index));
    } else if (width == 1) {
      b.clone(inner, values)->walk([&](linalg::IndexOp nested) {
        nested.replaceAllUsesWith(getIndices(nested));
        nested.erase();
      });
    } else {
      for (Value &operand : operands)
        operand = widen(operand, width);
      values.map(inner.getResults(), applyTo(b, &inner, operands));
    }
  }
  return lookUp(op.getBlock()->getTerminator());
}

/// The op that joins each element to the one result of `op`, if the elements
/// may come in any order. That changes how a sum or product of floats rounds,
/// which is too coarse with fewer than 32 bits.
static Operation *getCombiner(LinalgOp op) {
  Block *body = op.getBlock();
  Value before = body->getArguments().back();
  Operation *last = body->back().getOperand(0).getDefiningOp();
  if (op->getNumResults() > 1 || !before.hasOneUse() ||
      *before.user_begin() != last || !last->hasOneUse() ||
      !isPackedAsVector(before.getType()))
    return nullptr;
  if (isa<arith::AddFOp, arith::MulFOp, arith::MaximumFOp, arith::MinimumFOp>(
          last))
    return before.getType().getIntOrFloatBitWidth() >= 32 ? last : nullptr;
  if (auto flagged = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(last);
      flagged && (flagged.hasNoSignedWrap() || flagged.hasNoUnsignedWrap()))
    return nullptr;
  return !before.getType().isIndex() &&
                 isa<arith::AddIOp, arith::AndIOp, arith::MaxSIOp,
                     arith::MaxUIOp, arith::MinSIOp, arith::MinUIOp,
                     arith::MulIOp, arith::OrIOp, arith::XOrIOp>(last)
             ? last
             : nullptr;
}

/// Runs the loops `reductions` of `op` around its body.
Values Evaluator::reduce(LinalgOp op, Point loops,
                         ArrayRef<unsigned> reductions, ValueRange state) {
  if (reductions.empty())
    return runBody(op, loops, state);
  unsigned loop = reductions.front(), dim = 0;
  Value tensor;
  (void)op.mapIterationSpaceDimToOperandDim(loop, tensor, dim);
  if (cast<ShapedType>(tensor.getType()).getDimSize(dim) == 1)
    return reduce(op, loops, reductions.drop_front(), state);

  Value extent = b.index(sizes.get(tensor, dim));
  int64_t width = getWidth(loops);
  if (reductions.size() == 1 && width == 1 && getCombiner(op) &&
      getSpread(op, loop) != Spread::Scalars)
    return {reduceInVectors(op, loops, loop, extent, state[0])};
  return b.loop(0, extent, 1, state, [&](Value index, ValueRange before) {
    loops[loop] = {index};
    return llvm::map_to_vector(
        reduce(op, loops, reductions.drop_front(), before),
        [&](Value after) { return widen(after, width); });
  });
}

/// Keeps a partial result in each lane, and joins those by halves.
Value Evaluator::reduceInVectors(LinalgOp op, Point loops, unsigned loop,
                                 Value extent, Value start) {
  Operation *combiner = getCombiner(op);
  Value neutral =
      isa<arith::AddFOp>(combiner)
          ? b.constant(start.getType(), -0.0)
          : arith::ConstantOp::create(b, *arith::getNeutralElement(combiner));
  // Lanes past the end of `vector` are neutral.
  auto slice = [&](Value vector, int64_t first, int64_t count) -> Value {
    if (count == 1)
      return vector::ExtractOp::create(b, vector, first);
    int64_t width = getWidth(vector);
    return vector::ShuffleOp::create(
        b, vector, widen(neutral, width),
        llvm::map_to_vector(llvm::seq(first, first + count),
                            [&](int64_t i) { return std::min(i, width); }));
  };
  auto narrow = [&](Value partial, int64_t width) {
    while (getWidth(partial) > width) {
      int64_t half = getWidth(partial) / 2;
      partial =
          applyTo(b, combiner,
                  {slice(partial, 0, half), slice(partial, half, half)})[0];
    }
    return partial;
  };
  auto addPiece = [&](Coordinate piece, ValueRange before) {
    loops[loop] = piece;
    return runBody(op, loops, before);
  };

  Value partial;
  for (Run run : cut(extent, {tiling.step, tiling.vector})) {
    auto width = static_cast<int64_t>(llvm::PowerOf2Ceil(run.width));
    if (partial && width == run.width) {
      partial = forEachPiece(run, narrow(partial, width), addPiece)[0];
      continue;
    }
    Value own = forEachPiece(run, widen(neutral, run.width), addPiece)[0];
    if (width != run.width)
      own = slice(own, 0, width);
    partial =
        partial ? applyTo(b, combiner, {narrow(partial, width), own})[0] : own;
  }
  return partial ? applyTo(b, combiner, {start, narrow(partial, 1)})[0] : start;
}
