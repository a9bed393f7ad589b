//===- ChooseQParams.cpp - Lowering of data-driven parameters -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The parameters of a block follow from its extremes, so one task finds both.
// For `dynamic_quantize` it then reads the block again, while that is still
// cached:
//
//   for each block of the task:
//     %scale, %zero = choose(extremes(%x[block]))
//     for each piece: %codes[piece] = quantize(%x[piece], %scale, %zero)
//
// A whole tensor would be a single block, and so a single task. There a first
// kernel reduces each chunk to its two extremes, and those are the block.
//
//===----------------------------------------------------------------------===//

#include "Chooser.h"
#include "IterationSpace.h"
#include "Lowerings.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::rowq;

/// Replaces `input` by a few values with the same extremes, found in parallel.
static Value summarize(TileBuilder &b, Value input) {
  int64_t mostChunks = b.getTiling().getParts();
  Value flat = b.flatten(input);
  Value count = b.size(flat, 0);
  Cut cut = Cut::get(b.getTiling(), ShapedType::kDynamic);
  Value chunk = b.mul(b.max(b.ceilDiv(count, mostChunks * cut.step),
                            b.getTiling().getLeastSteps()),
                      cut.step);
  Value summary = tensor::EmptyOp::create(
      b, ArrayRef<OpFoldResult>{b.ceilDiv(count, chunk), b.getIndexAttr(2)},
      b.getF32Type());
  return b.forEachRow(
      summary, b.mul(chunk, getElementBytes(input)), cut.lanes,
      [&](Value row, Value at, ValueRange slice) -> Values {
        Value begin = b.mul(row, chunk);
        Extremes found = findExtremes(
            b, b.index(1), b.min(b.sub(count, begin), chunk), cut,
            /*magnitude=*/false, [&](Value, Piece piece) {
              return b.stream(flat, b.add(begin, piece.column), piece.width);
            });
        Value written = b.write(found.least, slice[0], {at, b.index(0)});
        return {b.write(found.greatest, written, {at, b.index(1)})};
      })[0];
}

namespace {
/// Fills scales and zero points, one task or more per block. With a quantizer,
/// blocks are contiguous and codes are filled too.
class ChoiceKernel {
public:
  ChoiceKernel(TileBuilder &b, const Chooser &chooser,
               const Quantizer *quantizer, Value input, ArrayRef<int64_t> block,
               OptionalSpan span);

  /// Both take flattened scales, zero points and perhaps codes.
  Values fillAll(Values outputs);
  Values fillSpan(ValueRange outputs);

private:
  enum : uint8_t { Data, Params };

  /// Writes the parameters of block `number` at `at` in their slices, and each
  /// of its codes where `locateCode` says for the column.
  Values fillBlock(Value number, Value at, ValueRange slices,
                   function_ref<Values(Value)> locateCode);
  Value getBlockBytes() { return b.mul(blockSize, getElementBytes(flat)); }

  TileBuilder &b;
  const Chooser &chooser;
  const Quantizer *quantizer;
  IterationSpace space;
  SmallVector<size_t> between, within;
  /// A block is `runs` runs of `columns` contiguous elements.
  Value runs, columns, blockSize;
  Cut cut;
  Value flat;
};
} // namespace

ChoiceKernel::ChoiceKernel(TileBuilder &b, const Chooser &chooser,
                           const Quantizer *quantizer, Value input,
                           ArrayRef<int64_t> block, OptionalSpan span)
    : b(b), chooser(chooser), quantizer(quantizer),
      space(b, b.sizes(input),
            {SmallVector<int64_t>(block.size(), 1), llvm::to_vector(block)},
            span) {
  ArrayRef<IterationSpace::Dim> dims = space.getDims();
  between =
      space.select([&](size_t d) { return dims[d].isFollowedBy(Params); });
  within = space.select([&](size_t d) {
    return !dims[d].isFollowedBy(Params) && d + 1 < dims.size();
  });
  runs = space.getNumPoints(within);
  columns = dims.back().isFollowedBy(Params) ? b.index(1) : dims.back().size;
  blockSize = b.mul(runs, columns);
  cut = space.getCut(columns);
  flat = b.flatten(input);
}

Values ChoiceKernel::fillBlock(Value number, Value at, ValueRange slices,
                               function_ref<Values(Value)> locateCode) {
  Value start = space.locate(Data, between, number);
  auto read = [&](Value run, Piece piece) {
    Value offset = b.add(start, space.getOffset(Data, within, run));
    return b.stream(flat, b.add(offset, piece.column), piece.width);
  };
  Extremes found =
      findExtremes(b, runs, columns, cut, chooser.isSymmetric(), read);
  Value hasElements = b.gt(blockSize, 0);
  for (Value *extreme : {&found.least, &found.greatest})
    if (*extreme)
      *extreme = b.select(hasElements, *extreme, 0);
  auto [scale, zero] = chooser.choose(b, found);
  Values written = {b.write(scale, slices[0], at),
                    b.write(zero, slices[1], at)};
  if (!quantizer)
    return written;

  Value factor = quantizer->getFactor(b, scale);
  Value zeroPoint = isInteger(quantizer->code) ? zero : Value();
  written.append(b.forEachPiece(
      columns, cut, slices[2], [&](Piece piece, ValueRange before) -> Values {
        Value x = b.read(flat, b.add(start, piece.column), piece.width);
        Value tile = quantizer->quantize(b, x, factor, zeroPoint);
        return {b.write(tile, before[0], locateCode(piece.column))};
      }));
  return written;
}

Values ChoiceKernel::fillAll(Values outputs) {
  Type flatCodes = outputs.back().getType();
  if (quantizer) {
    SmallVector<OpFoldResult> sizes = {
        tensor::getMixedSize(b, b.getLoc(), outputs[0], 0),
        getAsOpFoldResult(columns)};
    outputs[2] =
        tensor::EmptyOp::create(b, sizes, getElementTypeOrSelf(flatCodes));
  }
  Values results =
      b.forEachRow(outputs, getBlockBytes(), cut.lanes,
                   [&](Value number, Value at, ValueRange slices) {
                     return fillBlock(number, at, slices, [&](Value column) {
                       return Values{at, column};
                     });
                   });
  if (quantizer)
    results[2] =
        b.createOrFold<tensor::CastOp>(flatCodes, b.flatten(results[2]));
  return results;
}

/// A task's slices reach from its first block to its last, and so also hold
/// blocks of another span, which it leaves as they are.
Values ChoiceKernel::fillSpan(ValueRange outputs) {
  Value numBlocks = space.getNumPoints(between);
  Value perTask = b.max(
      b.div(b.index(b.getTiling().getGrain()), b.max(getBlockBytes(), 1)), 1);
  Value first, count;
  auto getInSlice = [&](unsigned operand, Value at) {
    Value offset = space.getOffset(operand, between, b.add(first, at));
    return b.sub(offset, space.getOffset(operand, between, first));
  };
  auto locate = [&](Value task) {
    first = b.mul(task, perTask);
    count = isOneInteger(perTask) ? perTask
                                  : b.min(b.sub(numBlocks, first), perTask);
    auto getSlice = [&](unsigned operand, Term width) {
      return Slice{{space.locate(operand, between, first)},
                   {b.add(getInSlice(operand, b.sub(count, 1)), width)}};
    };
    SmallVector<Slice> slices(2, getSlice(Params, 1));
    if (quantizer)
      slices.push_back(getSlice(Data, columns));
    return slices;
  };
  auto fill = [&](ValueRange parts) {
    return b.loop(0, count, 1, parts, [&](Value at, ValueRange slices) {
      return fillBlock(b.add(first, at), getInSlice(Params, at), slices,
                       [&](Value column) {
                         return Values{b.add(getInSlice(Data, at), column)};
                       });
    });
  };
  return b.createKernel(b.ceilDiv(numBlocks, perTask), cut.lanes, outputs,
                        locate, fill);
}

/// `outputs` are the scales, the zero points and with a quantizer the codes.
static Values buildChoice(TileBuilder &b, const Chooser &chooser, Value input,
                          ArrayRef<int64_t> block, ValueRange outputs,
                          const Quantizer *quantizer = nullptr) {
  Values results = outputs;
  for (OptionalSpan span : getSpans(input, block)) {
    ChoiceKernel kernel(b, chooser, quantizer, input, block, span);
    for (Value &result : results)
      result = b.flatten(result);
    results = span ? kernel.fillSpan(results) : kernel.fillAll(results);
  }
  return results;
}

Values rowq::lower(TileBuilder &b, ChooseQParamsOp op, ValueRange outputs) {
  Value input = op.getInput();
  SmallVector<int64_t> block = getParamBlock(
      op.getScale(), op.getInput().getType().getRank(), op.getBlock());
  if (!block.empty() && llvm::all_equal(block) && block[0] == kWholeDim) {
    input = summarize(b, input);
    block.assign(2, kWholeDim);
  }
  return buildChoice(b, Chooser(op), input, block, outputs);
}

Values rowq::lower(TileBuilder &b, DynamicQuantizeOp op, ValueRange outputs) {
  Quantizer quantizer{op.getCode(), getRange(op.getCode(), op.getRange()),
                      op.getFormula()};
  Values results =
      buildChoice(b, Chooser(op), op.getInput(), op.getBlock(),
                  Values{outputs[1], outputs[2], outputs[0]}, &quantizer);
  return {results[2], results[0], results[1]};
}
