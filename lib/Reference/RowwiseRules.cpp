//===- RowwiseRules.cpp - Interprets ops on rows with their own scale -----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codes.h"
#include "rowq/Dialect/IR/RowQOps.h"

#include <cmath>

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::reference;

namespace {
/// Rows in either of their two forms: one tensor of bytes, or a tensor of codes
/// and one for each parameter.
class Rows {
public:
  static Rows packed(RowFormatAttr format, Value bytes, Frame &frame) {
    return {format, /*isPacked=*/true, bytes, {}, frame};
  }
  static Rows split(RowFormatAttr format, Value codes, ValueRange params,
                    Frame &frame) {
    return {format, /*isPacked=*/false, codes, params, frame};
  }
  template <typename OpT>
  static Rows either(OpT op, Frame &frame) {
    return {op.getFormat(), op.isPacked(), op.getData(), op.getParams(), frame};
  }

  int64_t size() const { return data.getNumElements() / getWidth(); }

  Row read(int64_t index) const {
    if (isPacked)
      return layout.read(data, index * getWidth());
    Row row;
    for (int64_t column = 0; column < getWidth(); ++column)
      row.codes.push_back(data.getBits(index * getWidth() + column));
    for (const Array &param : params)
      row.params.push_back(param.getBits(index));
    return row;
  }

  void write(int64_t index, const Row &row) {
    if (isPacked)
      return layout.write(row, data, index * getWidth());
    for (int64_t column = 0; column < getWidth(); ++column)
      data.setBits(index * getWidth() + column, row.codes[column]);
    for (auto [param, bits] : llvm::zip_equal(params, row.params))
      param.setBits(index, bits);
  }

  const RowLayout layout;

private:
  Rows(RowFormatAttr format, bool isPacked, Value data, ValueRange params,
       Frame &frame)
      : layout(format), isPacked(isPacked), data(frame.get(data)),
        params(llvm::map_to_vector(
            params, [&](Value param) { return frame.get(param); })) {}

  int64_t getWidth() const {
    return isPacked ? layout.rowBytes : layout.columns;
  }

  bool isPacked;
  Array data;
  SmallVector<Array> params;
};
} // namespace

/// Serves every op here. The first operand has the rows in all but its last
/// dimension. The first result adds `width` to those, and parameters do not.
static void inferRows(Operation *op, ValueRange params, int64_t width,
                      Frame &frame) {
  Shape shape = frame.getShape(op->getOperand(0));
  shape.pop_back();
  for (Value param : params)
    frame.expectShape(param, shape);
  for (Value param : op->getResults().drop_front())
    frame.define(param, shape);
  shape.push_back(width);
  frame.define(op->getResult(0), shape);
}

static SmallVector<uint64_t, 2> encodeParams(const RowLayout &layout,
                                             float scale, float bias) {
  SmallVector<uint64_t, 2> params = {encodeFloat(layout.paramType, scale),
                                     encodeFloat(layout.paramType, bias)};
  params.truncate(layout.numParams);
  return params;
}

//===----------------------------------------------------------------------===//
// Quantizing
//===----------------------------------------------------------------------===//

/// Orders finite values with -0 before +0.
static bool isBelow(float a, float b) {
  return a < b || (a == b && std::signbit(a) && !std::signbit(b));
}

static std::optional<Row> quantizeIntegers(const RowLayout &layout,
                                           ArrayRef<float> values) {
  float min = *llvm::min_element(values, isBelow);
  float max = *llvm::max_element(values, isBelow);
  auto top = static_cast<float>(layout.code.max);
  auto bias = static_cast<float>(roundTo(layout.paramType, min));
  float span = max - bias;
  auto scale = static_cast<float>(roundTo(layout.paramType, span / top));
  if (!std::isfinite(scale) || !std::isfinite(bias))
    return std::nullopt;

  float multiplier = top / (span + 1e-8F);
  if (layout.paramType.isF16()) {
    scale = scale == 0 ? 1 : scale;
    multiplier = 1 / scale;
  }
  Row row{{}, encodeParams(layout, scale, bias)};
  for (float x : values)
    row.codes.push_back(static_cast<uint64_t>(
        std::clamp(std::nearbyint((x - bias) * multiplier), 0.0F, top)));
  return row;
}

static std::optional<Row> quantizeFp8(const RowLayout &layout,
                                      ArrayRef<float> values, float bound) {
  float largest = 1e-12F;
  for (float x : values)
    largest = std::max(largest, std::abs(x));
  float multiplier =
      static_cast<float>(layout.code.max) / std::min(largest, bound);
  if (!(bound > 0) || !std::isfinite(multiplier))
    return std::nullopt;

  Row row{{}, encodeParams(layout, 1 / multiplier, 0)};
  for (float x : values)
    row.codes.push_back(layout.code.toFp8(x * multiplier));
  return row;
}

static void infer(QuantizeRowwiseOp op, Frame &frame) {
  RowLayout layout(op.getFormat());
  frame.expectShape(op.getValidRows(), frame.getShape(op.getInput()));
  inferRows(op, {}, op.isPacked() ? layout.rowBytes : layout.columns, frame);
}

static void compute(QuantizeRowwiseOp op, Frame &frame) {
  Rows rows = Rows::either(op, frame);
  const RowLayout &layout = rows.layout;
  Array input = frame.get(op.getInput()), valid = frame.get(op.getValidRows());
  float bound =
      op.getScaleUb() ? frame.get(op.getScaleUb()).getFloat(0) : INFINITY;
  auto isValid = [&](int64_t index) {
    if (!valid)
      return true;
    int64_t height = input.getSize(input.getRank() - 2);
    return index % height < valid.getSigned(index / height);
  };

  for (int64_t i = 0; i < rows.size(); ++i) {
    SmallVector<float> values(layout.columns, 0);
    for (int64_t column = 0; column < layout.columns && isValid(i); ++column)
      values[column] = input.getFloat(i * layout.columns + column);

    std::optional<Row> row;
    if (llvm::all_of(values, [](float x) { return std::isfinite(x); }))
      row = layout.code.isInteger() ? quantizeIntegers(layout, values)
                                    : quantizeFp8(layout, values, bound);
    if (!row && op.getCheck())
      return frame.report(Fault::UnrepresentableRow, {i});
    if (!row)
      row = {SmallVector<uint64_t>(layout.columns, 0),
             encodeParams(layout, NAN, 0)};
    rows.write(i, *row);
  }
}

static void infer(DequantizeRowwiseOp op, Frame &frame) {
  inferRows(op, op.getParams(), op.getFormat().getColumns(), frame);
}

static void compute(DequantizeRowwiseOp op, Frame &frame) {
  Rows rows = Rows::either(op, frame);
  Array result = frame.get(op.getResult());
  int64_t columns = rows.layout.columns;
  for (int64_t i = 0; i < rows.size(); ++i) {
    Row row = rows.read(i);
    for (int64_t column = 0; column < columns; ++column)
      result.setFloat(i * columns + column, rows.layout.decode(row, column));
  }
}

//===----------------------------------------------------------------------===//
// Changing the layout
//===----------------------------------------------------------------------===//

static void copyRows(const Rows &from, Rows to) {
  for (int64_t i = 0; i < from.size(); ++i)
    to.write(i, from.read(i));
}

static void infer(PackRowsOp op, Frame &frame) {
  inferRows(op, op.getParams(), RowLayout(op.getFormat()).rowBytes, frame);
}

static void compute(PackRowsOp op, Frame &frame) {
  copyRows(Rows::split(op.getFormat(), op.getCodes(), op.getParams(), frame),
           Rows::packed(op.getFormat(), op.getRows(), frame));
}

static void infer(UnpackRowsOp op, Frame &frame) {
  inferRows(op, {}, op.getFormat().getColumns(), frame);
}

static void compute(UnpackRowsOp op, Frame &frame) {
  copyRows(Rows::packed(op.getFormat(), op.getRows(), frame),
           Rows::split(op.getFormat(), op.getCodes(), op.getParams(), frame));
}

static void infer(RepackRowsOp op, Frame &frame) {
  inferRows(op, {}, RowLayout(op.getOutFormat()).rowBytes, frame);
}

static void compute(RepackRowsOp op, Frame &frame) {
  Rows from = Rows::packed(op.getFormat(), op.getRows(), frame);
  Rows to = Rows::packed(op.getOutFormat(), op.getResult(), frame);
  Type oldType = from.layout.paramType, newType = to.layout.paramType;
  if (oldType == newType)
    return copyRows(from, to);

  for (int64_t i = 0; i < from.size(); ++i) {
    Row row = from.read(i);
    bool isFinite = true;
    for (uint64_t &param : row.params) {
      param = encodeFloat(newType, decodeFloat(oldType, param));
      isFinite &= std::isfinite(decodeFloat(newType, param));
    }
    if (!isFinite && op.getCheck())
      return frame.report(Fault::UnrepresentableRow, {i});
    if (!isFinite)
      row.params = encodeParams(to.layout, NAN, 0);
    to.write(i, row);
  }
}

void reference::populateRowwiseRules(RuleSet &rules) {
  rules.add<QuantizeRowwiseOp>(infer, compute);
  rules.add<DequantizeRowwiseOp>(infer, compute);
  rules.add<PackRowsOp>(infer, compute);
  rules.add<UnpackRowsOp>(infer, compute);
  rules.add<RepackRowsOp>(infer, compute);
}
