//===- Elementwise.cpp - Lowering of quantize, dequantize and mul ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Formulas.h"
#include "IterationSpace.h"
#include "Lowerings.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "rowq/Support/Fault.h"

#include <limits>

using namespace mlir;
using namespace mlir::rowq;

namespace {
/// A tensor, which may be null, and how many results share each element.
struct Operand {
  Value tensor;
  SmallVector<int64_t> block;
};
} // namespace

static int64_t getRank(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getRank();
}

/// `tensor`, broadcast to the shape of `result` as in NumPy.
static Operand broadcast(Value tensor, Value result) {
  SmallVector<int64_t> block(getRank(result) - getRank(tensor), kWholeDim);
  for (int64_t size : cast<ShapedType>(tensor.getType()).getShape())
    block.push_back(size == 1 ? kWholeDim : 1);
  return {tensor, block};
}

static Operand blockwise(Value param, Value result,
                         std::optional<ArrayRef<int64_t>> block) {
  int64_t rank = getRank(result);
  return {param, param ? getParamBlock(param, rank, block)
                       : SmallVector<int64_t>(rank, kWholeDim)};
}

/// Builds the kernel for one span of `output`, and returns that flattened.
/// `flat` is the result for the span before, if there is one.
static Value buildSpan(TileBuilder &b, ArrayRef<Operand> operands, Value output,
                       Value flat, OptionalSpan span,
                       function_ref<Value(ArrayRef<Value>)> body) {
  auto blocks = llvm::map_to_vector(
      operands, [](const Operand &operand) { return operand.block; });
  blocks.emplace_back(getRank(output), 1);
  IterationSpace space(b, b.sizes(output), blocks, span);
  IterationSpace::Dim inner = space.getDims().back();
  auto outer = space.select(
      [&](size_t dim) { return dim + 1 < space.getDims().size(); });
  Cut cut = space.getCut(inner.size);
  int64_t bytes = getElementBytes(output);
  Values views;
  for (const Operand &operand : operands) {
    bool isShaped = operand.tensor && getRank(operand.tensor) > 0;
    views.push_back(isShaped ? b.flatten(operand.tensor) : operand.tensor);
    if (isShaped)
      bytes = std::max(bytes, getElementBytes(operand.tensor));
  }

  // A task is several whole rows, or one chunk of a long row.
  int64_t chunk = cut.step * std::max<int64_t>(1, b.getTiling().getGrain() /
                                                      bytes / cut.step);
  std::optional<int64_t> known = getConstantIntValue(inner.size);
  Value numRows = space.getNumPoints(outer);
  Value rowsPerTask = b.max(b.div(b.index(chunk), b.max(inner.size, 1)), 1);
  Value chunksPerRow = b.ceilDiv(inner.size, chunk);
  Value firstRow, rows, firstColumn, columns;
  // Under a span, a task's slice also holds columns that it leaves as they are.
  auto locateRow = [&](Value row) {
    return space.locate(operands.size(), outer, row);
  };
  auto getRowInSlice = [&](Value at) {
    if (!span)
      return b.mul(at, columns);
    Value start = locateRow(b.add(firstRow, at));
    return b.sub(start, locateRow(firstRow));
  };
  auto locate = [&](Value task) -> SmallVector<Slice> {
    firstRow = outer.empty() ? b.index(0)
                             : b.mul(b.div(task, chunksPerRow), rowsPerTask);
    rows = outer.empty() || isOneInteger(rowsPerTask)
               ? b.index(1)
               : b.min(b.sub(numRows, firstRow), rowsPerTask);
    firstColumn =
        b.mul(outer.empty() ? task : b.rem(task, chunksPerRow), chunk);
    if (known && (*known <= chunk || *known % chunk == 0))
      columns = b.index(std::min(*known, chunk));
    else
      columns = b.min(b.sub(inner.size, firstColumn), chunk);
    if (span)
      return {{{b.add(locateRow(firstRow), firstColumn)},
               {b.add(getRowInSlice(b.sub(rows, 1)), columns)}}};
    return {{{b.add(b.mul(firstRow, inner.size), firstColumn)},
             {b.mul(rows, columns)}}};
  };

  auto writeRow = [&](Value at, ValueRange slice) {
    Values starts, scalars(views.size());
    for (auto [i, view] : llvm::enumerate(views)) {
      starts.push_back(space.locate(i, outer, b.add(firstRow, at)));
      if (view && !inner.isFollowedBy(i))
        scalars[i] = getRank(view) ? b.read(view, starts[i]) : b.read(view, {});
    }
    return b.forEachPiece(columns, cut, slice, [&](Piece piece, ValueRange to) {
      Values tiles = scalars;
      Value column = b.add(firstColumn, piece.column);
      for (auto [i, view] : llvm::enumerate(views))
        if (inner.isFollowedBy(i))
          tiles[i] = b.stream(view, b.add(starts[i], column), piece.width);
      Value tile = body(tiles);
      if (getWidth(tile) < piece.width)
        tile = b.splat(tile, piece.width);
      return Values{
          b.write(tile, to[0], b.add(getRowInSlice(at), piece.column))};
    });
  };
  Value numTasks = outer.empty()
                       ? chunksPerRow
                       : b.mul(b.ceilDiv(numRows, rowsPerTask), chunksPerRow);
  return b.createKernel(
      numTasks, cut.lanes, flat ? flat : b.flatten(output), locate,
      [&](ValueRange slice) { return b.loop(0, rows, 1, slice, writeRow); })[0];
}

/// Fills `output` with `body` of the operands, which it gets as tiles, or as
/// scalars where they do not change along a row. `block` is the op's, if any.
static Value buildElementwise(TileBuilder &b, ArrayRef<Operand> operands,
                              Value output,
                              function_ref<Value(ArrayRef<Value>)> body,
                              std::optional<ArrayRef<int64_t>> block = {}) {
  Value flat;
  for (OptionalSpan span :
       getSpans(output, block.value_or(ArrayRef<int64_t>())))
    flat = buildSpan(b, operands, output, flat, span, body);
  return flat;
}

void rowq::checkZeroPoints(TileBuilder &b, Value zeroPoints, CodeType code) {
  if (!zeroPoints)
    return;
  bool isUnsigned = isUnsignedZeroPoint(zeroPoints, code);
  CodeRange range = getRange(code);
  int64_t bits = 8 * getElementBytes(zeroPoints);
  bool alwaysFits = bits <= getBitWidth(code) && (isUnsigned || range.min < 0);
  APInt splat;
  if (alwaysFits ||
      (matchPattern(zeroPoints, m_ConstantInt(&splat)) && !isUnsigned &&
       splat.getSExtValue() >= range.min && splat.getSExtValue() <= range.max))
    return;

  b.checkEach(zeroPoints, [&](Value at, Value stored) {
    Value zero = b.convert(stored, b.getI64Type(), isUnsigned);
    b.reportIf(b.bitOr(b.lt(zero, range.min), b.gt(zero, range.max)),
               Fault::ZeroPoint, {at, zero});
  });
}

Values rowq::lower(TileBuilder &b, QuantizeOp op, ValueRange outputs) {
  Value out = outputs[0];
  checkZeroPoints(b, op.getZeroPoint(), op.getCode());
  Quantizer quantizer{op.getCode(), getRange(op.getCode(), op.getRange()),
                      op.getFormula()};
  return {buildElementwise(
      b,
      {broadcast(op.getInput(), out),
       blockwise(op.getScale(), out, op.getBlock()),
       blockwise(op.getZeroPoint(), out, op.getBlock())},
      out,
      [&](ArrayRef<Value> v) {
        return quantizer.quantize(b, v[0], quantizer.getFactor(b, v[1]), v[2]);
      },
      op.getBlock())};
}

Values rowq::lower(TileBuilder &b, DequantizeOp op, ValueRange outputs) {
  Value out = outputs[0];
  auto decode = [&](ArrayRef<Value> v) {
    return b.convert(dequantize(b, op.getCode(), v[0], v[1], v[2]),
                     op.getType().getElementType());
  };
  return {buildElementwise(
      b,
      {broadcast(op.getInput(), out),
       blockwise(op.getScale(), out, op.getBlock()),
       blockwise(op.getZeroPoint(), out, op.getBlock())},
      out, [&](ArrayRef<Value> tiles) { return b.map(tiles, decode); },
      op.getBlock())};
}

namespace {
/// One side of a product: a code less its zero point.
struct Factor {
  Value stored, zero;
};
} // namespace

/// The exact product, rounded once to f32.
static Value multiplyExactly(TileBuilder &b, CodeType code, Factor x,
                             Factor y) {
  if (getBitWidth(code) <= 16) {
    auto center = [&](Factor f) {
      return b.sub(b.toF32(f.stored, isUnsigned(code)),
                   b.toF32(f.zero, isUnsignedZeroPoint(f.zero, code)));
    };
    Value first = center(x);
    return b.mul(first, center(y));
  }
  // Each is below 2^32 in magnitude, so only the sign does not fit in 64 bits.
  auto split = [&](Factor f) -> std::pair<Value, Value> {
    Value zero =
        b.convert(f.zero, b.getI32Type(), isUnsignedZeroPoint(f.zero, code));
    Value isNegative =
        isUnsigned(code) ? b.below(f.stored, zero) : b.lt(f.stored, zero);
    Value size =
        b.select(isNegative, b.sub(zero, f.stored), b.sub(f.stored, zero));
    return {isNegative, b.convert(size, b.getI64Type(), /*isUnsigned=*/true)};
  };
  auto [xIsNegative, xSize] = split(x);
  auto [yIsNegative, ySize] = split(y);
  Value size = b.toF32(b.mul(xSize, ySize), /*isUnsigned=*/true);
  return b.select(b.bitXor(xIsNegative, yIsNegative), b.mul(size, -1), size);
}

/// The greater of a code and a zero point that is in range.
static Value applyRelu(TileBuilder &b, CodeType code, Value stored,
                       Value zero) {
  zero = b.convert(zero, stored.getType());
  return isUnsigned(code) ? arith::MaxUIOp::create(b, stored, zero)
                          : b.max(stored, zero);
}

Values rowq::lower(TileBuilder &b, MulOp op, ValueRange outputs) {
  Value out = outputs[0];
  CodeType code = op.getCode();
  for (Value zero :
       {op.getLhsZeroPoint(), op.getRhsZeroPoint(), op.getOutZeroPoint()})
    checkZeroPoints(b, zero, code);

  auto multiply = [&](ArrayRef<Value> v) {
    enum { Lhs, LhsScale, LhsZero, Rhs, RhsScale, RhsZero, OutScale, OutZero };
    Value one = b.constant(b.getF32Type(), 1);
    Value multiplier = b.mul(b.mul(b.toF32(v[LhsScale]), b.toF32(v[RhsScale])),
                             b.div(one, b.toF32(v[OutScale])));
    // A finite multiplier gives the same codes, and no product is NaN.
    constexpr double kLargest = std::numeric_limits<float>::max();
    multiplier = b.select(b.bitNot(b.isNaN(multiplier)),
                          b.clamp(multiplier, -kLargest, kLargest), 0);
    Value product =
        multiplyExactly(b, code, {v[Lhs], v[LhsZero]}, {v[Rhs], v[RhsZero]});
    Quantizer quantizer{code, getRange(code)};
    quantizer.maySeeNaN = false;
    Value result = quantizer.round(b, b.mul(product, multiplier), v[OutZero]);
    return op.getRelu() ? applyRelu(b, code, result, v[OutZero]) : result;
  };
  auto operands = llvm::map_to_vector(
      op.getOperands(), [&](Value tensor) { return broadcast(tensor, out); });
  return {buildElementwise(b, operands, out, [&](ArrayRef<Value> tiles) {
    return b.map(tiles, multiply);
  })};
}

Values rowq::lower(TileBuilder &b, MulScalarOp op, ValueRange outputs) {
  CodeType code = op.getCode();
  CodeRange range = getRange(code);
  Type storage = getStorageType(b.getContext(), code);
  checkZeroPoints(b, op.getZeroPoint(), code);

  // What the factor's sign does to a code or a zero point.
  auto reflect = [&](Value value, Value factor) {
    value = b.convert(value, storage);
    Value mirrored = b.sub(b.constant(storage, range.min + range.max), value);
    return b.select(b.bitNot(b.eq(factor, 0)),
                    b.select(b.lt(factor, 0), mirrored, value), 0);
  };
  auto build = [&](Value out, ArrayRef<Value> tensors,
                   function_ref<Value(ArrayRef<Value>)> body) {
    auto operands = llvm::map_to_vector(
        tensors, [&](Value tensor) { return broadcast(tensor, out); });
    return buildElementwise(b, operands, out, [&](ArrayRef<Value> tiles) {
      return b.map(tiles, body);
    });
  };

  Value factor = op.getFactor(), zero = op.getZeroPoint();
  Value codes =
      build(outputs[0], {op.getInput(), factor, zero}, [&](ArrayRef<Value> v) {
        Value result = reflect(v[0], v[1]);
        return op.getRelu() ? applyRelu(b, code, result, reflect(v[2], v[1]))
                            : result;
      });
  Value scale =
      build(outputs[1], {op.getScale(), factor}, [&](ArrayRef<Value> v) {
        Value k = b.convert(v[1], b.getF64Type());
        Value magnitude = b.select(b.lt(k, 0), b.mul(k, -1), k);
        return b.select(b.bitNot(b.eq(k, 0)),
                        b.mul(magnitude, b.convert(v[0], b.getF64Type())), 1);
      });
  Value newZero = build(outputs[2], {zero, factor},
                        [&](ArrayRef<Value> v) { return reflect(v[0], v[1]); });
  return {codes, scale, newZero};
}
