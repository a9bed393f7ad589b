//===- Element.cpp - One view of elementwise computations -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Element.h"

#include "Rewriting.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "rowq/Dialect/IR/RowQAttrs.h"

namespace mlir::rowq::detail {

/// Bounds the search, so that a long chain of copies costs linear time.
static constexpr int kMaxSteps = 32;

static bool isPlainTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.getEncoding() && tensor.getRank() <= kMaxRank;
}

bool isElementwise(Operation *op) {
  if (op->getNumResults() != 1 || !isPlainTensor(op->getResult(0).getType()))
    return false;
  auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
  if (!linalgOp)
    return isa_and_present<arith::ArithDialect, math::MathDialect>(
               op->getDialect()) &&
           op->hasTrait<OpTrait::Elementwise>();
  return linalgOp.isAllParallelLoops() && isMemoryEffectFree(op) &&
         linalgOp.getIndexingMapsArray().back().isPermutation();
}

bool isCastToFloat(const Element &element) {
  return element.getOp<arith::ExtFOp, arith::TruncFOp, arith::SIToFPOp,
                       arith::UIToFPOp>();
}

Element skipWidening(const Element &element) {
  if (!element.getOp<arith::ExtFOp>())
    return element;
  Element narrow = element.getOperand(0);
  return narrow.getSource() && isPlainFloat(narrow.getType()) ? narrow
                                                              : element;
}

bool isDefaultTruncation(const Element &element) {
  auto op = cast_if_present<arith::TruncFOp>(element.getOp<arith::TruncFOp>());
  constexpr auto nearestEven = arith::RoundingMode::to_nearest_even;
  return op && op.getRoundingmode().value_or(nearestEven) == nearestEven;
}

std::optional<double> getNumber(const Element &element) {
  bool isRounded = element.getType().isF32() && isDefaultTruncation(element);
  TypedAttr constant =
      (isRounded ? element.getOperand(0) : element).getConstant();
  if (auto integer = dyn_cast_if_present<IntegerAttr>(constant))
    return integer.getValue().signedRoundToDouble();
  auto number = dyn_cast_if_present<FloatAttr>(constant);
  return number ? std::optional(number.getValueAsDouble()) : std::nullopt;
}

static ArrayRef<int64_t> getShapeOrNone(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type ? type.getShape() : ArrayRef<int64_t>();
}

Element::Element(Value root)
    : Element(root,
              AffineMap::getMultiDimIdentityMap(getShapeOrNone(root).size(),
                                                root.getContext()),
              /*scope=*/nullptr) {}

Element::Element(Value start, AffineMap startMap, Operation *startScope)
    : value(start), map(startMap), scope(startScope) {
  for (int step = 0; step < kMaxSteps; ++step) {
    if (scope && value.getParentBlock()->getParentOp() != scope)
      scope = nullptr;
    if (!scope && !isa<TensorType>(value.getType()))
      map = map.getSubMap({});
    if (!scope &&
        (isPlainTensor(value.getType()) || value.getType().isIntOrFloat())) {
      source = value;
      sourceMap = map;
      if (!lastCopy)
        std::tie(lastCopy, lastCopyMap) = std::pair(value, map);
    }
    if (step + 1 == kMaxSteps || !advance())
      break;
  }
}

Element Element::getInBody(Operation *op, Value value) {
  unsigned loops = cast<linalg::LinalgOp>(op).getNumLoops();
  return {value, AffineMap::getMultiDimIdentityMap(loops, op->getContext()),
          op};
}

Element Element::reindex(AffineMap indices) const {
  Element result = *this;
  for (AffineMap *own : {&result.map, &result.sourceMap, &result.lastCopyMap})
    if (*own)
      *own = own->compose(indices);
  return result;
}

Element Element::withLastCopy() const {
  Element result = *this;
  result.source = lastCopy;
  result.sourceMap = lastCopyMap;
  return result;
}

/// The indices into the operand of `op`, given `map` into its result, if it is
/// a cast or a reshape that keeps every dimension whose size may not be 1.
static AffineMap mapThroughReshape(Operation *op, AffineMap map) {
  if (!isa_and_present<tensor::CastOp, tensor::CollapseShapeOp,
                       tensor::ExpandShapeOp>(op) ||
      !isPlainTensor(op->getOperand(0).getType()))
    return {};
  if (isa<tensor::CastOp>(op))
    return map;
  SmallVector<AffineExpr> kept, indices;
  for (auto [expr, size] :
       llvm::zip_equal(map.getResults(), getShapeOrNone(op->getResult(0))))
    if (size != 1)
      kept.push_back(expr);
  ArrayRef<int64_t> shape = getShapeOrNone(op->getOperand(0));
  if (shape.size() - llvm::count(shape, 1) != kept.size())
    return {};
  const AffineExpr *next = kept.begin();
  for (int64_t size : shape)
    indices.push_back(size == 1 ? getAffineConstantExpr(0, op->getContext())
                                : *next++);
  return AffineMap::get(map.getNumDims(), map.getNumSymbols(), indices,
                        op->getContext());
}

Element Element::skipUnitReshapes() const {
  Element result = *this;
  for (int step = 0; step < kMaxSteps && result.value == result.source;
       ++step) {
    Operation *op = result.value.getDefiningOp();
    AffineMap inner = mapThroughReshape(op, result.map);
    if (!inner)
      break;
    result = Element(op->getOperand(0), inner, /*scope=*/nullptr);
  }
  return result;
}

/// From the loops of `scope`, if any, to the indices of `op`, provided that it
/// reads a tensor from outside just as an operand would be read.
static AffineMap getAccess(tensor::ExtractOp op, Operation *scope) {
  if (!scope)
    return op.getIndices().empty() ? AffineMap::get(op.getContext())
                                   : AffineMap();
  if (scope->isAncestor(op.getTensor().getParentBlock()->getParentOp()))
    return {};
  SmallVector<int64_t> loops =
      cast<linalg::LinalgOp>(scope).getStaticLoopRanges();
  SmallVector<AffineExpr> indices;
  for (auto [index, size] :
       llvm::zip_equal(op.getIndices(), op.getTensor().getType().getShape())) {
    auto loop = index.getDefiningOp<linalg::IndexOp>();
    if (size == 1 && matchPattern(index, m_Zero()))
      indices.push_back(getAffineConstantExpr(0, op.getContext()));
    else if (loop && loop->getParentOp() == scope &&
             ShapedType::isStatic(size) && loops[loop.getDim()] == size)
      indices.push_back(getAffineDimExpr(loop.getDim(), op.getContext()));
    else
      return {};
  }
  return AffineMap::get(loops.size(), 0, indices, op.getContext());
}

bool Element::advance() {
  if (auto argument = dyn_cast<BlockArgument>(value); argument && scope) {
    auto linalgOp = cast<linalg::LinalgOp>(scope);
    OpOperand *operand = linalgOp.getMatchingOpOperand(argument);
    if (!linalgOp.isDpsInput(operand))
      return false;
    value = operand->get();
    map = linalgOp.getMatchingIndexingMap(operand).compose(map);
    scope = nullptr;
    return true;
  }
  if (auto splat = value.getDefiningOp<tensor::SplatOp>()) {
    value = splat.getInput();
    return true;
  }
  if (auto extract = value.getDefiningOp<tensor::ExtractOp>()) {
    AffineMap access = getAccess(extract, scope);
    if (!access)
      return false;
    value = extract.getTensor();
    map = scope ? access.compose(map) : map.getSubMap({});
    scope = nullptr;
    return true;
  }
  auto linalgOp = value.getDefiningOp<linalg::LinalgOp>();
  if (scope || !linalgOp || !isElementwise(linalgOp))
    return false;
  value = linalgOp.getBlock()->getTerminator()->getOperand(0);
  if (linalgOp.getNumLoops() != 0)
    map =
        inversePermutation(linalgOp.getIndexingMapsArray().back()).compose(map);
  scope = linalgOp;
  return true;
}

Element Element::getOperand(unsigned index) const {
  return {value.getDefiningOp()->getOperand(index), map, scope};
}

Type Element::getType() const { return getElementTypeOrSelf(value); }

TypedAttr Element::getConstant() const {
  Attribute constant;
  if (!matchPattern(value, m_Constant(&constant)))
    return nullptr;
  if (auto splat = dyn_cast<SplatElementsAttr>(constant))
    constant = splat.getSplatValue<Attribute>();
  return isa<IntegerAttr, FloatAttr>(constant) ? cast<TypedAttr>(constant)
                                               : nullptr;
}

Value Element::getSourceInPlace() const {
  bool isInPlace =
      source && isa<TensorType>(source.getType()) && sourceMap.isIdentity();
  return isInPlace ? source : nullptr;
}

Value Element::getSourceLike(Value root) const {
  bool isLike =
      getSourceInPlace() && getShapeOrNone(source) == getShapeOrNone(root);
  return isLike ? source : nullptr;
}

static bool isZero(AffineExpr expr) {
  auto constant = dyn_cast<AffineConstantExpr>(expr);
  return constant && constant.getValue() == 0;
}

/// Splits `d floordiv n`, or just `d`, into the position of d and n.
static std::optional<std::pair<int64_t, int64_t>>
matchBlockIndex(AffineExpr expr) {
  int64_t size = 1;
  if (expr.getKind() == AffineExprKind::FloorDiv) {
    auto division = cast<AffineBinaryOpExpr>(expr);
    auto divisor = dyn_cast<AffineConstantExpr>(division.getRHS());
    size = divisor ? divisor.getValue() : 0;
    expr = division.getLHS();
  }
  auto dim = dyn_cast<AffineDimExpr>(expr);
  if (!dim || size < 1 || size > kMaxColumns)
    return std::nullopt;
  return std::pair<int64_t, int64_t>(dim.getPosition(), size);
}

FailureOr<SmallVector<int64_t>> Element::getBlock() const {
  SmallVector<int64_t> block(map.getNumDims(), kWholeDim);
  if (getConstant())
    return block;
  if (!source)
    return failure();

  int64_t last = -1;
  for (auto [expr, size] :
       llvm::zip_equal(sourceMap.getResults(), getShapeOrNone(source))) {
    if (isZero(expr) && size == 1)
      continue;
    auto index = matchBlockIndex(expr);
    if (!index || index->first <= last)
      return failure();
    last = index->first;
    block[last] = index->second;
  }
  return block;
}

SmallVector<int64_t> Element::getShape() const {
  SmallVector<int64_t> shape;
  if (getConstant())
    return shape;
  for (auto [expr, size] :
       llvm::zip_equal(sourceMap.getResults(), getShapeOrNone(source))) {
    if (auto index = matchBlockIndex(expr)) {
      shape.resize(sourceMap.getNumDims(), 1);
      shape[index->first] = size;
    }
  }
  return shape;
}

/// Groups dimensions so that each group has one that is `kept`.
static SmallVector<ReassociationIndices> groupAround(ArrayRef<bool> kept) {
  SmallVector<ReassociationIndices> groups(1);
  bool seen = false;
  for (auto [dim, isKept] : llvm::enumerate(kept)) {
    if (isKept && std::exchange(seen, true))
      groups.emplace_back();
    groups.back().push_back(static_cast<int64_t>(dim));
  }
  return seen ? groups : SmallVector<ReassociationIndices>();
}

Value Element::materialize(OpBuilder &builder, Location loc) const {
  if (TypedAttr constant = getConstant())
    return createScalarConstant(builder, loc, constant);
  auto type = RankedTensorType::get(getShape(), getType());
  if (!isa<TensorType>(source.getType()))
    return tensor::FromElementsOp::create(builder, loc, type, source);
  if (source.getType() == type &&
      (isTrailingBroadcast() || llvm::none_of(sourceMap.getResults(), isZero)))
    return source;

  Value result = source;
  auto isIndexed = llvm::map_to_vector(
      sourceMap.getResults(), [](AffineExpr expr) { return !isZero(expr); });
  if (llvm::is_contained(isIndexed, false))
    result = tensor::CollapseShapeOp::create(builder, loc, result,
                                             groupAround(isIndexed));
  if (result.getType() == type)
    return result;
  auto varies = llvm::map_to_vector(
      *getBlock(), [](int64_t size) { return size != kWholeDim; });
  return tensor::ExpandShapeOp::create(builder, loc, type, result,
                                       groupAround(varies));
}

bool Element::variesOnlyAlong(unsigned dim) const {
  FailureOr<SmallVector<int64_t>> block = getBlock();
  return succeeded(block) && (*block)[dim] == 1 &&
         block->size() - llvm::count(*block, kWholeDim) == 1;
}

bool Element::isUniform() const {
  return succeeded(getBlock()) && getShape().empty();
}

bool Element::isTrailingBroadcast() const {
  if (!source || sourceMap.getNumResults() > sourceMap.getNumDims())
    return false;
  unsigned dim = sourceMap.getNumDims() - sourceMap.getNumResults();
  for (auto [expr, size] :
       llvm::zip_equal(sourceMap.getResults(), getShapeOrNone(source))) {
    if (expr != getAffineDimExpr(dim++, expr.getContext()) &&
        !(isZero(expr) && size == 1))
      return false;
  }
  return true;
}

} // namespace mlir::rowq::detail
