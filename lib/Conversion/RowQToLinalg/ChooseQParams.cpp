//===- ChooseQParams.cpp - Lowering of data-driven parameters -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Formulas.h"
#include "IterationSpace.h"
#include "Lowerings.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <limits>

using namespace mlir;
using namespace mlir::rowq;

namespace {
/// The arithmetic of `rowq.choose_qparams`.
class Chooser {
public:
  template <typename Op>
  explicit Chooser(Op op)
      : scheme(op.getScheme()), range(getRange(op.getCode(), op.getRange())),
        middle(isUnsigned(op.getCode()) ? (range.min + range.max + 1) / 2 : 0),
        eps(op.getEps()                ? op.getEps()->convertToFloat()
            : scheme == Scheme::AbsMax ? 1e-5
                                       : 0x1p-23) {}

  bool isSymmetric() const {
    return scheme == Scheme::Symmetric || scheme == Scheme::AbsMax;
  }

  /// The scale and zero point for a block with these extremes.
  std::pair<Value, Value> choose(TileBuilder &b, Extremes block) const;

private:
  Value getZeroPoint(TileBuilder &b, Value least, Value greatest) const;

  Scheme scheme;
  CodeRange range;
  int64_t middle;
  double eps;
};
} // namespace

/// Takes the extremes in units of the scale.
Value Chooser::getZeroPoint(TileBuilder &b, Value least, Value greatest) const {
  auto round = [&](Value x) {
    return b.sub(roundToLowBits(b, x),
                 roundToLowBits(b, b.constant(x.getType(), 0)));
  };
  if (scheme == Scheme::MinAnchored)
    return b.clamp(b.sub(b.constant(b.getI32Type(), range.min), round(least)),
                   range.min, range.max);
  Value qmin = b.constant(b.getF32Type(), range.min);
  Value qmax = b.constant(b.getF32Type(), range.max);
  Value fromMin = b.gt(b.add(b.add(qmin, least), b.add(qmax, greatest)), 0);
  return round(
      b.clamp(b.select(fromMin, b.sub(qmin, least), b.sub(qmax, greatest)),
              qmin, qmax));
}

std::pair<Value, Value> Chooser::choose(TileBuilder &b, Extremes block) const {
  auto steps = static_cast<double>(range.max - range.min);
  Value scale, zero = b.constant(b.getI32Type(), middle);
  if (scheme == Scheme::Symmetric) {
    scale = b.max(b.div(block.greatest, steps / 2), eps);
  } else if (scheme == Scheme::AbsMax) {
    scale = b.div(b.max(block.greatest, eps), range.max - middle);
  } else {
    Value least = b.min(block.least, 0), greatest = b.max(block.greatest, 0);
    scale = b.max(b.div(b.sub(greatest, least), steps), eps);
    zero = getZeroPoint(b, b.div(least, scale), b.div(greatest, scale));
  }
  Value isFinite = b.isFinite(scale);
  return {b.select(isFinite, scale, std::numeric_limits<double>::quiet_NaN()),
          b.select(isFinite, zero, middle)};
}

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

/// Fills the scales and zero points in `params`, one task or more per block.
/// With a quantizer, blocks are contiguous and `codes` are filled too.
static Values buildChoice(TileBuilder &b, const Chooser &chooser, Value input,
                          ArrayRef<int64_t> block, ValueRange params,
                          const Quantizer *quantizer = nullptr,
                          Value codes = {}) {
  enum : uint8_t { Data, Params };
  IterationSpace space(
      b, b.sizes(input),
      {SmallVector<int64_t>(block.size(), 1), llvm::to_vector(block)});
  // A block is `runs` runs of `columns` contiguous elements.
  ArrayRef<IterationSpace::Dim> dims = space.getDims();
  auto between =
      space.select([&](size_t d) { return dims[d].isFollowedBy(Params); });
  auto within = space.select([&](size_t d) {
    return !dims[d].isFollowedBy(Params) && d + 1 < dims.size();
  });
  Value runs = space.getNumPoints(within);
  Value columns =
      dims.back().isFollowedBy(Params) ? b.index(1) : dims.back().size;
  Value blockSize = b.mul(runs, columns);
  Cut cut = space.getCut(columns);

  Value flat = b.flatten(input);
  Values outputs = {b.flatten(params[0]), b.flatten(params[1])};
  if (codes) {
    Value flatCodes = b.flatten(codes);
    auto type = cast<RankedTensorType>(flatCodes.getType());
    SmallVector<OpFoldResult> sizes = {
        tensor::getMixedSize(b, b.getLoc(), outputs[0], 0),
        getAsOpFoldResult(columns)};
    outputs.push_back(tensor::EmptyOp::create(b, sizes, type.getElementType()));
  }

  auto fillBlock = [&](Value row, Value at, ValueRange slices) {
    Value start = space.getOffset(Data, between, row);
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
    if (!codes)
      return written;

    Value factor = quantizer->getFactor(b, scale);
    Value zeroPoint = isFp8(quantizer->code) ? Value() : zero;
    written.append(b.forEachPiece(
        columns, cut, slices[2], [&](Piece piece, ValueRange before) -> Values {
          Value x = b.read(flat, b.add(start, piece.column), piece.width);
          Value tile = quantizer->quantize(b, x, factor, zeroPoint);
          return {b.write(tile, before[0], {at, piece.column})};
        }));
    return written;
  };
  Values results = b.forEachRow(
      outputs, b.mul(blockSize, getElementBytes(input)), cut.lanes, fillBlock);
  if (codes)
    results[2] = b.createOrFold<tensor::CastOp>(b.flatten(codes).getType(),
                                                b.flatten(results[2]));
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
  Values results = buildChoice(b, Chooser(op), op.getInput(), op.getBlock(),
                               outputs.drop_front(), &quantizer, outputs[0]);
  return {results[2], results[0], results[1]};
}
