//===- TilingInterfaceImpl.cpp - Tiling of rowq ops -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A tile of an op is the same op on slices of its operands. Where the tile
// would cut through something that the op needs whole, such as a group with one
// scale or a packed row, the op computes the least tile around it, and the rest
// is sliced away. With groups of 32, columns 40 to 55 are:
//
//   %codes = tensor.extract_slice %all[0, 32] [4, 32] [1, 1]
//   %scale = tensor.extract_slice %scales[0, 1] [4, 1] [1, 1]
//   %group = rowq.dequantize <i8> %codes, %scale block [1, 32]
//   %tile = tensor.extract_slice %group[0, 8] [4, 16] [1, 1]
//
//===----------------------------------------------------------------------===//

#include "rowq/Dialect/Tiling/TilingInterfaceImpl.h"

#include "Loops.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/TilingInterface.h"
#include "rowq/Dialect/IR/RowQOps.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::tiling;

/// Knows constants, and the positions that upstream's tile loops compute.
static bool isKnownMultiple(OpFoldResult position, int64_t factor) {
  if (std::optional<int64_t> constant = getConstantIntValue(position))
    return *constant % factor == 0;
  auto value = cast<Value>(position);
  if (auto apply = value.getDefiningOp<affine::AffineApplyOp>())
    return apply.getAffineMap().getResult(0).isMultipleOf(factor);
  if (scf::ForOp loop = scf::getForInductionVarOwner(value))
    return isKnownMultiple(loop.getLowerBound(), factor) &&
           isKnownMultiple(loop.getStep(), factor);
  if (scf::ForallOp loop = scf::getForallOpThreadIndexOwner(value)) {
    unsigned dim = cast<BlockArgument>(value).getArgNumber();
    return dim < loop.getRank() &&
           isKnownMultiple(loop.getMixedLowerBound()[dim], factor) &&
           isKnownMultiple(loop.getMixedStep()[dim], factor);
  }
  return false;
}

namespace {
using Positions = SmallVector<OpFoldResult>;

/// A part of the loops, or of a tensor.
struct Box {
  Positions offsets, sizes;
};

class Tiler {
public:
  Tiler(OpBuilder &b, Operation *op)
      : b(b), op(op), loc(op->getLoc()), loops(Loops::get(op)) {}

  Box getWholeDomain() { return getWhole(loops.domain); }
  /// The part of a result that `steps` of the loops compute.
  Box getPart(unsigned result, const Box &steps) {
    return getPart(op->getResult(result), loops.results[result], steps);
  }
  /// The fewest steps that compute `part` of a result.
  Box getSteps(unsigned result, const Box &part);

  /// Creates an op that computes at least `steps`, and widens those to match.
  /// Gives its results as the tiled values.
  FailureOr<TilingResult> createTile(Box &steps);
  /// Takes `wanted` out of `value`, which holds the part `held` of a tensor.
  Value trim(Value value, const Box &held, const Box &wanted);

private:
  OpFoldResult apply(AffineExpr expression, ArrayRef<OpFoldResult> operands) {
    return affine::makeComposedFoldedAffineApply(b, loc, expression, operands);
  }
  Value slice(Value value, const Box &part) {
    return tensor::ExtractSliceOp::create(
        b, loc, value, part.offsets, part.sizes,
        Positions(part.sizes.size(), b.getIndexAttr(1)));
  }
  Box getWhole(Value value);
  Box getPart(Value value, const Axes &axes, const Box &steps);
  void widen(Box &steps);

  OpBuilder &b;
  Operation *op;
  Location loc;
  Loops loops;
  AffineExpr x = b.getAffineDimExpr(0), y = b.getAffineDimExpr(1);
  /// The sizes of the op's results, once they are needed.
  ReifiedRankedShapedTypeDims shapes;
};
} // namespace

/// Asking a result for its size would keep the untiled op alive.
Box Tiler::getWhole(Value value) {
  Box box;
  if (value.getDefiningOp() != op) {
    box.sizes = tensor::getMixedSizes(b, loc, value);
  } else {
    if (shapes.empty())
      std::ignore = reifyResultShapes(b, op, shapes);
    box.sizes = shapes[cast<OpResult>(value).getResultNumber()];
  }
  box.offsets.assign(box.sizes.size(), b.getIndexAttr(0));
  return box;
}

Box Tiler::getPart(Value value, const Axes &axes, const Box &steps) {
  Box part = getWhole(value);
  for (auto [axis, offset, size] : llvm::zip(axes, part.offsets, part.sizes)) {
    if (!axis.loop)
      continue;
    offset = steps.offsets[*axis.loop];
    size = steps.sizes[*axis.loop];
    if (axis.times == axis.per)
      continue;
    offset = apply((x * axis.times).floorDiv(axis.per), {offset});
    size = apply((x * axis.times).floorDiv(axis.per), {size});
  }
  return part;
}

Box Tiler::getSteps(unsigned result, const Box &part) {
  Box steps = getWholeDomain();
  for (auto [axis, offset, size] :
       llvm::zip(loops.results[result], part.offsets, part.sizes)) {
    if (!axis.loop)
      continue;
    OpFoldResult &first = steps.offsets[*axis.loop];
    OpFoldResult &count = steps.sizes[*axis.loop];
    int64_t n = axis.times;
    first = n == 1 ? offset : apply(x.floorDiv(n), {offset});
    if (n == 1)
      count = size;
    else if (isKnownMultiple(offset, n))
      count = apply(x.ceilDiv(n), {size});
    else
      count = apply((x + y).ceilDiv(n) - x.floorDiv(n), {offset, size});
  }
  return steps;
}

void Tiler::widen(Box &steps) {
  Box whole = getWholeDomain();
  for (auto [loop, n, offset, size, end] : llvm::enumerate(
           loops.granules, steps.offsets, steps.sizes, whole.sizes)) {
    if (n == kWholeDim) {
      offset = b.getIndexAttr(0);
      size = end;
      continue;
    }
    bool isAligned =
        n == 1 || (isKnownMultiple(offset, n) && isKnownMultiple(size, n));
    if (isAligned && !(loop == 0 && loops.hasOffsets))
      continue;
    // With more threads than steps, an empty tile starts past the end.
    if (!getConstantIntValue(size))
      offset = affine::makeComposedFoldedAffineMin(
          b, loc, b.getMultiDimIdentityMap(2), {offset, end});
    if (isAligned)
      continue;
    size = apply(((x + y).ceilDiv(n) - x.floorDiv(n)) * n, {offset, size});
    offset = apply(x.floorDiv(n) * n, {offset});
  }
}

FailureOr<TilingResult> Tiler::createTile(Box &steps) {
  widen(steps);
  TilingResult tile;
  OwningOpRef<Operation *> copy = op->clone();
  for (auto [operand, axes] :
       llvm::zip_equal(copy->getOpOperands(), loops.operands)) {
    if (llvm::none_of(axes, [](Axis axis) { return axis.loop.has_value(); }))
      continue;
    operand.set(slice(operand.get(), getPart(operand.get(), axes, steps)));
    tile.generatedSlices.push_back(operand.get().getDefiningOp());
  }
  if (loops.hasOffsets)
    selectBags(b, *copy, steps.offsets.front(), steps.sizes.front(),
               getWholeDomain().sizes.front());

  SmallVector<Type> types;
  for (Type type : op->getResultTypes())
    types.push_back(UnrankedTensorType::get(getElementTypeOrSelf(type)));
  if (failed(cast<InferTypeOpInterface>(*copy).refineReturnTypes(
          b.getContext(), loc, copy->getOperands(),
          copy->getRawDictionaryAttrs(), copy->getPropertiesStorage(), {},
          types)))
    return failure();
  for (auto [result, type] : llvm::zip_equal(copy->getResults(), types))
    result.setType(type);
  tile.tiledOps = {b.insert(copy.release())};
  llvm::append_range(tile.tiledValues, tile.tiledOps.front()->getResults());
  return tile;
}

Value Tiler::trim(Value value, const Box &held, const Box &wanted) {
  if (isEqualConstantIntOrValueArray(held.offsets, wanted.offsets) &&
      isEqualConstantIntOrValueArray(held.sizes, wanted.sizes)) {
    auto type = cast<RankedTensorType>(value.getType());
    return b.createOrFold<tensor::CastOp>(
        loc, type.clone(decomposeMixedValues(wanted.sizes).first), value);
  }
  Box inner = wanted;
  for (auto [offset, start] : llvm::zip_equal(inner.offsets, held.offsets))
    offset = apply(x - y, {offset, start});
  return slice(value, inner);
}

namespace {
template <typename Op>
struct Model : TilingInterface::ExternalModel<Model<Op>, Op> {
  using Ref = ArrayRef<OpFoldResult>;

  SmallVector<utils::IteratorType> getLoopIteratorTypes(Operation *op) const {
    return SmallVector<utils::IteratorType>(Loops::get(op).granules.size(),
                                            utils::IteratorType::parallel);
  }

  SmallVector<Range> getIterationDomain(Operation *op, OpBuilder &b) const {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(op);
    SmallVector<Range> ranges;
    for (OpFoldResult size : Tiler(b, op).getWholeDomain().sizes)
      ranges.push_back({b.getIndexAttr(0), size, b.getIndexAttr(1)});
    return ranges;
  }

  FailureOr<TilingResult> getTiledImplementation(Operation *op, OpBuilder &b,
                                                 Ref offsets, Ref sizes) const {
    // Each tile gives the new scale, so there has to be a tile.
    if (auto scaling = dyn_cast<MulScalarOp>(op);
        scaling && llvm::any_of(scaling.getCodes().getType().getShape(),
                                [](int64_t size) { return size <= 0; }))
      return op->emitOpError("cannot be tiled, because it may have no codes; "
                             "fuse it into a tiled consumer");
    Tiler tiler(b, op);
    Box wanted{Positions(offsets), Positions(sizes)}, held = wanted;
    FailureOr<TilingResult> tile = tiler.createTile(held);
    if (succeeded(tile))
      for (auto [i, value] : llvm::enumerate(tile->tiledValues))
        value =
            tiler.trim(value, tiler.getPart(i, held), tiler.getPart(i, wanted));
    return tile;
  }

  LogicalResult getResultTilePosition(Operation *op, OpBuilder &b,
                                      unsigned result, Ref offsets, Ref sizes,
                                      Positions &resultOffsets,
                                      Positions &resultSizes) const {
    Box part =
        Tiler(b, op).getPart(result, {Positions(offsets), Positions(sizes)});
    resultOffsets = part.offsets;
    resultSizes = part.sizes;
    return success();
  }

  LogicalResult getIterationDomainTileFromResultTile(
      Operation *op, OpBuilder &b, unsigned result, Ref offsets, Ref sizes,
      SmallVectorImpl<OpFoldResult> &stepOffsets,
      SmallVectorImpl<OpFoldResult> &stepSizes) const {
    Box steps =
        Tiler(b, op).getSteps(result, {Positions(offsets), Positions(sizes)});
    stepOffsets = steps.offsets;
    stepSizes = steps.sizes;
    return success();
  }

  FailureOr<TilingResult> generateResultTileValue(Operation *op, OpBuilder &b,
                                                  unsigned result, Ref offsets,
                                                  Ref sizes) const {
    Tiler tiler(b, op);
    Box wanted{Positions(offsets), Positions(sizes)};
    Box steps = tiler.getSteps(result, wanted);
    FailureOr<TilingResult> tile = tiler.createTile(steps);
    if (succeeded(tile))
      tile->tiledValues = {tiler.trim(tile->tiledValues[result],
                                      tiler.getPart(result, steps), wanted)};
    return tile;
  }

  bool isOpFusableWithConsumerSlice(Operation *, unsigned, Ref, Ref) const {
    return true;
  }
};
} // namespace

template <typename... Ops>
static void attachModels(MLIRContext &context) {
  (Ops::template attachInterface<Model<Ops>>(context), ...);
}

void rowq::registerTilingInterfaceExternalModels(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, RowQDialect *) {
    context->loadDialect<affine::AffineDialect, scf::SCFDialect>();
    attachModels<
#define GET_OP_LIST
#include "rowq/Dialect/IR/RowQOps.cpp.inc"
        >(*context);
  });
}
