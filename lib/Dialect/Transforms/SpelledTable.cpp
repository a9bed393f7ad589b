//===- SpelledTable.cpp - Floats that stand for codes ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// From the outside in, the floats of a table may be:
//
//   casts(values)  or  values + bias
//
// where the values are a rowq op's result, a dequantize in arithmetic, or codes
// that are just converted. Copies of any kind may stand between the steps.

#include "SpelledTable.h"

#include "Bag.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

/// Bounds each search, so that fusion takes linear time.
static constexpr int kMaxSteps = 24;

static constexpr StringLiteral kNotCodes =
    "the table is not made by a dequantize or a cast";

static bool isDecoded(const Element &element) {
  if (auto bag = cast_if_present<ScaledEmbeddingBagOp>(
          element.getOp<ScaledEmbeddingBagOp>()))
    return bag.getMode() == Pooling::None && !Table::get(bag).isPlain();
  return element.getOp<DequantizeOp, DequantizeRowwiseOp>();
}

bool rowq::detail::isCodeOfTable(Type type) {
  std::optional<CodeType> code = getCodeType(type);
  return code && (isInteger(*code) ? getBitWidth(*code) <= 16 : isFp8(*code));
}

std::optional<Element> rowq::detail::findCodes(const Element &element,
                                               unsigned dim) {
  SmallVector<Element> pending = {element};
  for (int step = 0; step < kMaxSteps && !pending.empty(); ++step) {
    Element next = pending.pop_back_val().skipUnitReshapes();
    if (next.getSource() &&
        (isCodeOfTable(next.getType()) || isDecoded(next))) {
      // A zero point looks like codes, but is shared along a dimension.
      AffineMap map = next.getSourceMap();
      if (map.isFunctionOfDim(dim) &&
          map.dropZeroResults().getNumResults() >= 2)
        return next;
    } else if (isCastToFloat(next) ||
               next.getOp<arith::ExtSIOp, arith::ExtUIOp, arith::SubIOp,
                          arith::SubFOp>()) {
      pending.push_back(next.getOperand(0));
    } else if (next.getOp<arith::AddFOp, arith::MulFOp>()) {
      pending.append({next.getOperand(1), next.getOperand(0)});
    }
  }
  return std::nullopt;
}

LogicalResult SpelledTable::matchGather(const Element &element, Refuse refuse) {
  Bag bag = *Bag::get(element.getOp<ScaledEmbeddingBagOp>());
  if (bag.lookup.rowMap || bag.lookup.paddingIdx ||
      bag.lookup.bounds == Bounds::Skip)
    return refuse("the gather of the rows may map or skip an index");
  if (!element.getSource() || bag.output.code ||
      !element.getSourceMap().dropZeroResults().isIdentity() ||
      !isa<AffineDimExpr>(element.getSourceMap().getResults().back()))
    return refuse("the gathered rows are not read as a matrix");
  shape.clear();
  for (auto [expr, size] : llvm::zip_equal(element.getSourceMap().getResults(),
                                           bag.output.type.getShape())) {
    if (isa<AffineDimExpr>(expr))
      shape.push_back(size);
    else if (size != 1)
      return refuse("the gathered rows are not read as a matrix");
  }
  for (Type type : {table.roundTo, bag.output.roundTo, element.getType()})
    if (type && failed(addRounding(bag.table.roundTo, type, refuse)))
      return failure();
  table = bag.table;
  indices = bag.lookup.indices;
  return success();
}

/// `codes` are stored, or the result of an op that decodes them.
LogicalResult SpelledTable::matchCodes(const Element &codes, Refuse refuse) {
  table.data = codes.getSourceInPlace();
  if (!table.data)
    table.data = codes.skipUnitReshapes().getSourceInPlace();
  if (!table.data)
    return refuse("the codes are not laid out like the table");
  shape.assign(cast<ShapedType>(table.data.getType()).getShape());
  if (table.isPlain() && failed(absorbProducer(table, refuse)))
    return failure();
  return success();
}

LogicalResult SpelledTable::matchBias(const Element &sum, Refuse refuse) {
  auto found = Bias::match(sum, [](const Element &side) {
    Element values = side.skipUnitReshapes();
    return isDecoded(values) ||
           (values.getOp<arith::MulFOp>() && findCodes(values, 1));
  });
  if (!found)
    return refuse(kNotCodes);
  bias = found->second;
  FailureOr<SmallVector<int64_t>> block = bias->term.getBlock();
  if (failed(block) || llvm::equal(*block, std::array{1, 1}))
    return refuse("what is added to the table is not shared by its codes");

  // What rounds the sum is set aside while the sum itself is looked at.
  Type outer = std::exchange(table.roundTo, nullptr);
  if (failed(matchValues(found->first.skipUnitReshapes(), refuse)))
    return failure();
  if (indices)
    return refuse("a bias is added to gathered rows");
  if (outer && sum.getType().isF32())
    return refuse("the table has a bias and is rounded to 16 bits");
  if (outer && outer != sum.getType())
    return refuse("values are rounded to both f16 and bf16");
  if (bias->term.variesOnlyAlong(0)
          ? failed(verifyCompatibleDims(
                {bias->term.getShape().front(), shape.front()}))
          : !coversInBlocks(bias->term, *block, shape))
    return refuse("the table's bias has another shape");
  if (!dequantization)
    return bias->check(table, *block, refuse);
  // Only which parts the table will have matters here.
  Table outline = table;
  outline.scale = dequantization->codes;
  outline.zeroPoint =
      dequantization->centered.zeroPoint ? outline.scale : nullptr;
  outline.code = dequantization->code;
  outline.block =
      DenseI64ArrayAttr::get(sum.getType().getContext(), dequantization->block);
  return bias->check(outline, *block, refuse);
}

LogicalResult SpelledTable::matchValues(const Element &element, Refuse refuse) {
  if (element.getOp<ScaledEmbeddingBagOp>() && isDecoded(element))
    return matchGather(element, refuse);
  if (isDecoded(element))
    return matchCodes(element, refuse);
  if (!element.getOp<arith::MulFOp>())
    return refuse(kNotCodes);
  FailureOr<Dequantization> found = Dequantization::match(element, refuse);
  if (failed(found))
    return failure();
  dequantization = *found;
  shape.assign(found->getShape());
  return addRounding(table.roundTo, element.getType(), refuse);
}

FailureOr<SpelledTable> SpelledTable::match(Element element, Type roundTo,
                                            Refuse refuse) {
  SpelledTable result;
  result.table.roundTo = roundTo;
  element = element.skipUnitReshapes();
  for (int step = 0; step < kMaxSteps && isCastToFloat(element) &&
                     isPlainFloat(element.getType());
       ++step) {
    if (failed(absorbCast(result.table, element, refuse)))
      return failure();
    element = element.getOperand(0);
    if (isPlainFloat(element.getType()))
      element = element.skipUnitReshapes();
  }
  if (failed(!isPlainFloat(element.getType())
                 ? result.matchCodes(element, refuse)
             : element.getOp<arith::AddFOp, arith::SubFOp>()
                 ? result.matchBias(element, refuse)
                 : result.matchValues(element, refuse)))
    return failure();
  int64_t columns = result.shape.back();
  if (columns < 1 || columns > kMaxColumns)
    return refuse("the table does not have a static width from 1 to " +
                  Twine(kMaxColumns));
  return result;
}

Table SpelledTable::create(OpBuilder &builder, Location loc) const {
  Table result = table;
  if (dequantization) {
    // This op is dead once the table has taken it in.
    result.data = dequantization->create(builder, loc, builder.getF32Type());
    (void)absorbProducer(result, quietly);
  }
  if (bias)
    bias->addTo(builder, loc, result,
                bias->term.variesOnlyAlong(0)
                    ? flatten(builder, loc, bias->term.getSource())
                    : bias->term.materialize(builder, loc),
                *bias->term.getBlock());
  return result;
}

Value SpelledTable::createRows(OpBuilder &builder, Location loc) const {
  return indices ? flatten(builder, loc, indices) : nullptr;
}

LogicalResult rowq::detail::absorbSpelling(OpBuilder &builder, Location loc,
                                           Table &table, Value *rows) {
  if (!table.isPlain())
    return absorbUnpacking(builder, loc, table);
  FailureOr<SpelledTable> found =
      SpelledTable::match(Element(table.data), table.roundTo, quietly);
  if (failed(found) || (found->isGathered() && !rows) ||
      found->getShape() != cast<ShapedType>(table.data.getType()).getShape())
    return failure();
  table = found->create(builder, loc);
  if (rows)
    *rows = found->createRows(builder, loc);
  return success();
}
