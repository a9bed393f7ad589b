//===- Gather.cpp - Rows that are picked from a tensor --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Every front end's `embedding`, `index`, `index_select` and `take` comes to:
//
//   for position..., column...:
//     row = f(indices[position])
//     assert 0 <= row < rows(table)
//     result[position, column] = table[row, column]
//
// where f may wrap or clamp the index, and the assertions may be missing.

#include "Gather.h"

#include "Bag.h"
#include "Expression.h"
#include "Reshapes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

/// Whether `inner` asserts something of `row` that a bag checks by itself.
static bool isBoundsCheck(Operation &inner, const Element &row, Value table) {
  auto check = dyn_cast<cf::AssertOp>(inner);
  auto test = check ? check.getArg().getDefiningOp<arith::CmpIOp>() : nullptr;
  if (!test || test->getBlock() != inner.getBlock() ||
      !isSameInteger(Element::getInBody(inner.getParentOp(), test.getLhs()),
                     row))
    return false;
  if (test.getPredicate() == arith::CmpIPredicate::sge)
    return matchPattern(test.getRhs(), m_Zero());
  Element limit = Element::getInBody(inner.getParentOp(), test.getRhs());
  return test.getPredicate() == arith::CmpIPredicate::slt &&
         isSizeOf(skipIndexCasts(limit).getValue(), table, 0);
}

/// The number of positions, if the loops after them read each row in order.
static std::optional<unsigned>
matchColumns(linalg::GenericOp op, tensor::ExtractOp extract, int64_t rowSize) {
  ArrayRef<int64_t> shape = getShape(op.getResult(0));
  ArrayRef<int64_t> columns = getShape(extract.getTensor()).drop_front();
  std::optional<unsigned> count = splitRows(shape, rowSize);
  if (!count)
    return std::nullopt;
  unsigned next = *count;
  for (auto [index, size] :
       llvm::zip_equal(extract.getIndices().drop_front(), columns)) {
    auto loop = index.getDefiningOp<linalg::IndexOp>();
    bool isLoop = loop && loop->getParentOp() == op;
    if (size == 1 &&
        (isLoop ? shape[loop.getDim()] == 1 : matchPattern(index, m_Zero())))
      continue;
    if (!isLoop || loop.getDim() < next || shape[loop.getDim()] != size)
      return std::nullopt;
    next = loop.getDim() + 1;
  }
  while (*count > 0 && shape.size() - *count < columns.size() &&
         shape[*count - 1] == 1)
    --*count;
  return count;
}

/// Gives `element`, whose root has the shape `shape`, the root `kept`.
static Element keepDims(const Element &element, ArrayRef<int64_t> shape,
                        function_ref<bool(unsigned)> kept) {
  MLIRContext *context = element.getType().getContext();
  unsigned count = 0;
  auto indices = llvm::map_to_vector(llvm::seq(shape.size()), [&](size_t dim) {
    return kept(dim) ? getAffineDimExpr(count++, context)
                     : getAffineConstantExpr(0, context);
  });
  return element.reindex(AffineMap::get(count, 0, indices, context));
}

Element rowq::detail::dropUnitDims(const Element &element,
                                   ArrayRef<int64_t> shape, unsigned count) {
  return keepDims(element, shape,
                  [&](unsigned dim) { return dim < count && shape[dim] != 1; });
}

Gather Gather::getRowsOf(Operation *op) {
  Bag bag = *Bag::get(op);
  return {op, bag.table.data, bag.output.type.getShape().back(),
          getShape(bag.lookup.indices), Element(bag.lookup.indices)};
}

FailureOr<Gather> Gather::match(Value tensor, Refuse refuse) {
  Operation *producer = skipReshapes(tensor).getDefiningOp();
  if (std::optional<Bag> bag = Bag::get(producer)) {
    if (!bag->isGather() || !bag->table.isPlain() ||
        failed(bag->moveRoundingToTable(quietly)) || bag->table.roundTo)
      return failure();
    return getRowsOf(producer);
  }
  auto op = dyn_cast_if_present<linalg::GenericOp>(producer);
  if (!op || op.getNumResults() != 1 || !op.isAllParallelLoops())
    return failure();
  Block *body = op.getBody();
  auto extract =
      body->getTerminator()->getOperand(0).getDefiningOp<tensor::ExtractOp>();
  if (!extract || extract->getBlock() != body || extract.getIndices().empty() ||
      extract.getTensor().getParentBlock() == body)
    return failure();
  TypedValue<RankedTensorType> table = extract.getTensor();
  auto type = cast<RankedTensorType>(op.getType(0));
  if (type.getEncoding() || table.getType().getEncoding() ||
      type.getRank() >= kMaxRank ||
      !op.getIndexingMapsArray().back().isIdentity())
    return refuse("the result has an encoding, a high rank or another order");

  if (llvm::is_contained(type.getShape(), 0))
    return failure();

  std::optional<int64_t> rowSize =
      detail::getRowSize(table.getType().getShape().drop_front());
  if (!rowSize)
    return refuse("the table does not have a static width from 1 to " +
                  Twine(kMaxColumns));
  std::optional<unsigned> count = matchColumns(op, extract, *rowSize);
  Element row = Element::getInBody(op, extract.getIndices().front());
  FailureOr<llvm::SmallBitVector> varies = findDependences(row, type.getRank());
  // A single index varies along nothing.
  bool isSingle =
      count > 0 && type.hasStaticShape() && type.getNumElements() == *rowSize;
  if (!count || failed(varies) || (varies->none() && !isSingle) ||
      llvm::any_of(varies->set_bits(), [&](unsigned dim) {
        return dim >= *count && type.getDimSize(dim) != 1;
      }))
    return refuse("it does not copy whole rows that a tensor of indices picks");
  if (!llvm::all_of(*body, [&](Operation &inner) {
        return isMemoryEffectFree(&inner) || isBoundsCheck(inner, row, table);
      }))
    return refuse("its body has effects other than checks of the index");
  return Gather(op, table, *rowSize, type.getShape().take_front(*count),
                keepDims(row, type.getShape(),
                         [&](unsigned dim) { return dim < *count; }));
}

Element Gather::getRow() const {
  return dropUnitDims(row, positions, positions.size());
}

Value Gather::createMatrix(OpBuilder &builder, Location loc) const {
  return reshape(builder, loc, table, {getShape(table).front(), rowSize});
}

Value Gather::createIndices(OpBuilder &builder, Location loc) const {
  Element indices = row;
  for (Element narrow = row;
       narrow.getOp<arith::IndexCastOp, arith::ExtSIOp>() &&
       !narrow.getType().isInteger(32);) {
    narrow = narrow.getOperand(0);
    if (narrow.getType().isInteger(32) || narrow.getType().isInteger(64))
      indices = narrow;
    else
      break;
  }
  return createTensor(builder, loc, indices, positions, [&](unsigned dim) {
    std::optional<Bag> bag = Bag::get(op);
    return builder.createOrFold<tensor::DimOp>(
        loc, bag ? bag->lookup.indices : op->getOperands().back(), dim);
  });
}

/// The x of `x < 0 ? y : x`, which is how an index counts from the end.
static Element skipWrapping(const Element &row) {
  Element select = skipIndexCasts(row);
  if (!select.getOp<arith::SelectOp>())
    return row;
  Element test = select.getOperand(0), x = select.getOperand(2);
  auto compare = cast_if_present<arith::CmpIOp>(test.getOp<arith::CmpIOp>());
  bool wraps = compare && compare.getPredicate() == arith::CmpIPredicate::slt &&
               test.getOperand(0) == x && getNumber(test.getOperand(1)) == 0.0;
  return wraps ? x : row;
}

bool Gather::picksRowsOf(const Gather &other) const {
  auto withoutOnes = [](SmallVector<int64_t> sizes) {
    llvm::erase(sizes, 1);
    return sizes;
  };
  SmallVector<int64_t> sizes = withoutOnes(positions);
  Element own = getRow();
  // A dynamic number of positions must come from the indices themselves.
  FailureOr<llvm::SmallBitVector> varies = findDependences(own, sizes.size());
  if (sizes != withoutOnes(other.positions) || failed(varies) ||
      !varies->all() ||
      getShape(table).front() != getShape(other.table).front())
    return false;
  auto areRowCounts = [&](Value x, Value y) {
    return x.getType().isIndex() && y.getType().isIndex() &&
           isSizeOf(x, table, 0) && isSizeOf(y, other.table, 0);
  };
  // A negative index of this gather is reported, whatever the other would do.
  return isSameInteger(own, other.getRow(), areRowCounts) ||
         isSameInteger(own, skipWrapping(other.getRow()), areRowCounts);
}
