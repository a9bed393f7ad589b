//===- RowwiseRules.cpp - Interprets ops on rows with their own scale -----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Recipes.h"

#include <cmath>

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::reference;

namespace {
/// The results of an op that makes rows of `format`: one tensor of bytes, or a
/// tensor of codes and one for each parameter.
class Writer {
public:
  Writer(Operation *op, RowFormatAttr format, bool isPacked, Frame &frame)
      : layout(format.getLayout()),
        results(llvm::map_to_vector(
            op->getResults(), [&](Value value) { return frame.get(value); })) {
    if (isPacked)
      packed.emplace(TableRef{format, op->getResult(0), isPacked}, frame);
  }

  /// Writes the block of `row` that starts at the column `first`.
  void write(int64_t row, int64_t first, const Encoded &block) {
    const Field &codes = layout.codes;
    int64_t column = first;
    for (uint64_t bits : block.codes) {
      if (packed)
        packed->setBits(codes, row, column++, bits);
      else
        results[0].setBits(row * layout.columns + column++,
                           codes.isInteger() ? toInteger(codes, bits) : bits);
    }
    for (auto [i, field] : llvm::enumerate(layout.getParams())) {
      if (packed)
        packed->setBits(*field, row, first, block.params[i]);
      else
        results[1 + i].setBits(row, block.params[i]);
    }
  }

private:
  const Layout &layout;
  SmallVector<Array> results;
  std::optional<Table> packed;
};
} // namespace

/// Serves every op here. The first operand has the rows in all but its last
/// dimension. The first result adds one for `format`, and parameters do not.
static void inferRows(Operation *op, RowFormatAttr format, bool isPacked,
                      Frame &frame) {
  if (auto reader = dyn_cast<TableOpInterface>(op))
    Table::checkSizes(reader.describeTables().front(), frame);
  Shape shape = frame.getShape(op->getOperand(0));
  shape.pop_back();
  for (Value param : op->getResults().drop_front())
    frame.define(param, shape);
  const Layout &layout = format.getLayout();
  shape.push_back(isPacked ? Geometry(format).getRowBytes(layout.codes)
                           : layout.columns);
  frame.define(op->getResult(0), shape);
}

//===----------------------------------------------------------------------===//
// Quantizing
//===----------------------------------------------------------------------===//

static void infer(QuantizeRowwiseOp op, Frame &frame) {
  Shape shape = frame.getShape(op.getInput());
  frame.expectShape(op.getValidRows(), shape);
  shape.back() = 2;
  frame.expectShape(op.getMinMax(), shape);
  inferRows(op, op.getFormat(), op.isPacked(), frame);
}

static void compute(QuantizeRowwiseOp op, Frame &frame) {
  RowFormatAttr format = op.getFormat();
  BlockRecipe recipe = format.getBlockRecipe();
  Writer writer(op, format, op.isPacked(), frame);
  Array input = frame.get(op.getInput()), valid = frame.get(op.getValidRows());
  Array minMax = frame.get(op.getMinMax());
  float bound =
      op.getScaleUb() ? frame.get(op.getScaleUb()).getFloat(0) : INFINITY;
  auto isValid = [&](int64_t row) {
    if (!valid)
      return true;
    int64_t height = input.getSize(input.getRank() - 2);
    return row % height < valid.getSigned(row / height);
  };

  int64_t columns = format.getColumns(), width = Geometry(format).blockColumns;
  for (int64_t start = 0; start < input.getNumElements(); start += width) {
    int64_t row = start / columns;
    Values values(width, 0);
    std::optional<Extremes> given;
    if (isValid(row)) {
      for (int64_t i : llvm::seq(width))
        values[i] = input.getFloat(start + i);
      if (minMax)
        given = {minMax.getFloat(2 * row), minMax.getFloat(2 * row + 1)};
    }
    std::optional<Encoded> block = encode(format, recipe, values, given, bound);
    if (!block && op.getCheck())
      return frame.report(Fault::UnrepresentableRow, {row});
    if (!block)
      block = {SmallVector<uint64_t>(width, 0), getNaNParams(format)};
    writer.write(row, start % columns, *block);
  }
}

static void infer(DequantizeRowwiseOp op, Frame &frame) {
  inferRows(op, op.getFormat(), /*isPacked=*/false, frame);
}

static void compute(DequantizeRowwiseOp op, Frame &frame) {
  Table table(op.describeTables().front(), frame);
  Array result = frame.get(op.getResult());
  int64_t position = 0;
  for (int64_t row : llvm::seq(table.getNumRows()))
    for (float value : table.decode(row))
      result.setFloat(position++, value);
}

//===----------------------------------------------------------------------===//
// Changing the layout
//===----------------------------------------------------------------------===//

/// Writes the plain table that `op` reads in the format `to`.
static void copyRows(TableOpInterface op, RowFormatAttr to, bool isPacked,
                     bool check, Frame &frame) {
  TableRef source = op.describeTables().front();
  Table table(source, frame);
  Writer writer(op, to, isPacked, frame);
  const Field &codes = table.layout.codes;
  Type type = to.getParamType();
  bool keepsType = source.format.getParamType() == type;

  for (int64_t row : llvm::seq(table.getNumRows())) {
    Encoded copy;
    for (int64_t column : llvm::seq(table.layout.columns)) {
      uint64_t bits = table.getBits(codes, row, column);
      if (codes.isInteger())
        bits = fromInteger(to.getLayout().codes, toInteger(codes, bits));
      copy.codes.push_back(bits);
    }
    bool isFinite = true;
    for (const Field *field : table.layout.getParams()) {
      uint64_t bits = table.getBits(*field, row, 0);
      if (!keepsType) {
        bits = encodeFloat(type, toFloat(*field, bits));
        isFinite &= std::isfinite(decodeFloat(type, bits));
      }
      copy.params.push_back(bits);
    }
    if (!isFinite && check)
      return frame.report(Fault::UnrepresentableRow, {row});
    if (!isFinite)
      copy.params = getNaNParams(to);
    writer.write(row, 0, copy);
  }
}

static void infer(PackRowsOp op, Frame &frame) {
  inferRows(op, op.getFormat(), /*isPacked=*/true, frame);
}

static void compute(PackRowsOp op, Frame &frame) {
  copyRows(op, op.getFormat(), /*isPacked=*/true, /*check=*/false, frame);
}

static void infer(UnpackRowsOp op, Frame &frame) {
  inferRows(op, op.getFormat(), /*isPacked=*/false, frame);
}

static void compute(UnpackRowsOp op, Frame &frame) {
  copyRows(op, op.getFormat(), /*isPacked=*/false, /*check=*/false, frame);
}

static void infer(RepackRowsOp op, Frame &frame) {
  inferRows(op, op.getOutFormat(), /*isPacked=*/true, frame);
}

static void compute(RepackRowsOp op, Frame &frame) {
  copyRows(op, op.getOutFormat(), /*isPacked=*/true, op.getCheck(), frame);
}

void reference::populateRowwiseRules(RuleSet &rules) {
  rules.add<QuantizeRowwiseOp>(infer, compute);
  rules.add<DequantizeRowwiseOp>(infer, compute);
  rules.add<PackRowsOp>(infer, compute);
  rules.add<UnpackRowsOp>(infer, compute);
  rules.add<RepackRowsOp>(infer, compute);
}
