//===- Elementwise.cpp - Lowering of quantize, dequantize and mul ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Quantize, dequantize and multiply differ only in their arithmetic on a tile.
// Broadcasts and blocks of parameters both say how many results share an
// element of an operand, so `IterationSpace` reduces them all to rows, along
// which each operand either runs or stays the same. With a scale for each 32
// columns:
//
//   tensor<8x64xi8>, tensor<8x2xf32>   ->   16 rows of 32 columns:
//
//   for each row of the task:
//     %s = %scale[%row]
//     for each piece: %y[%row, piece] = body(%x[%row, piece], %s)
//
//===----------------------------------------------------------------------===//

#include "Formulas.h"
#include "IterationSpace.h"
#include "Lowerings.h"
#include "MulFormulas.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "rowq/Support/Fault.h"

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
  if (!mayBeOutOfRange(zeroPoints, code))
    return;
  b.checkEach(zeroPoints, [&](Value at, Value stored) {
    Value zero = widenZeroPoint(b, stored, code);
    b.reportIf(isOutOfRange(b, zero, code), Fault::ZeroPoint, {at, zero});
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

Values rowq::lower(TileBuilder &b, MulOp op, ValueRange outputs) {
  Value out = outputs[0];
  CodeType code = op.getCode();
  for (Value zero :
       {op.getLhsZeroPoint(), op.getRhsZeroPoint(), op.getOutZeroPoint()})
    checkZeroPoints(b, zero, code);

  auto operands = llvm::map_to_vector(
      op.getOperands(), [&](Value tensor) { return broadcast(tensor, out); });
  return {buildElementwise(b, operands, out, [&](ArrayRef<Value> tiles) {
    return multiplyTiles(b, op, tiles);
  })};
}

Values rowq::lower(TileBuilder &b, MulScalarOp op, ValueRange outputs) {
  checkZeroPoints(b, op.getZeroPoint(), op.getCode());
  auto build = [&](Value out, ArrayRef<Value> tensors,
                   function_ref<Value(ArrayRef<Value>)> body) {
    auto operands = llvm::map_to_vector(
        tensors, [&](Value tensor) { return broadcast(tensor, out); });
    return buildElementwise(b, operands, out, [&](ArrayRef<Value> tiles) {
      return b.map(tiles, body);
    });
  };

  ScalarProduct product{b, op};
  Value factor = op.getFactor(), zero = op.getZeroPoint();
  Value codes =
      build(outputs[0], {op.getInput(), factor, zero}, [&](ArrayRef<Value> v) {
        return product.getCode(v[0], v[1], v[2]);
      });
  Value scale =
      build(outputs[1], {op.getScale(), factor},
            [&](ArrayRef<Value> v) { return product.getScale(v[0], v[1]); });
  Value newZero = build(outputs[2], {zero, factor}, [&](ArrayRef<Value> v) {
    return product.reflect(v[0], v[1]);
  });
  return {codes, scale, newZero};
}
