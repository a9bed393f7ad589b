//===- Products.cpp - Queries, and scaled_matmul --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Products.h"

#include "../Epilogue.h"
#include "../Product/Metrics.h"
#include "Blocks.h"
#include "ElementReader.h"
#include "Lowerings.h"
#include "rowq/Support/Fault.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::portable;

static Value roundQueries(GenericBuilder &b, Value query, Precision precision,
                          Value output) {
  Quantizer quantizer = getQueryQuantizer(precision);
  Blocks blocks = Blocks::alongRows(b, query, kQueryBlock);
  Value magnitudes = blocks.findExtremes(/*magnitude=*/true).greatest;
  return b.fill(output, [&](ValueRange point) {
    Value scale =
        getQueryScale(b, quantizer, b.load(magnitudes, blocks.locate(point)));
    Value code = quantizer.quantize(b, b.load(query, point), scale, Value());
    return dequantize(b, quantizer.code, code, scale, Value());
  });
}

Value portable::decodeQueries(GenericBuilder &b, Value query,
                              std::optional<CodeType> code, Value scale,
                              Value zeroPoint, Precision precision) {
  if (!code && precision == Precision::Float32)
    return query;
  Value output = b.createEmpty(b.sizes(query), b.getF32Type());
  if (!code)
    return roundQueries(b, query, precision, output);
  checkZeroPoints(b, zeroPoint, *code);
  SmallVector<int64_t> token(getShape(query).size(), 1);
  token.back() = kWholeDim;
  return b.fill(output, [&](ValueRange point) {
    Value stored = b.load(query, point),
          own = loadParam(b, scale, point, token);
    return dequantize(b, *code, stored, own,
                      loadParam(b, zeroPoint, point, token));
  });
}

Values portable::lower(GenericBuilder &b, ScaledMatmulOp op,
                       ValueRange outputs) {
  Epilogue epilogue = Epilogue::get(b, op);
  epilogue.activation = op.getActivation();
  Value queries = decodeQueries(b, op);
  Value candidates = op.getRows(), numRows = b.size(op.getTable(), 0);
  if (candidates)
    b.check(candidates, Fault::Index, [&](ValueRange, Value row) {
      return Values{b.bitNot(b.below(b.toIndex(row), numRows))};
    });
  Value zero = b.constant(b.getF32Type(), 0);
  // What `read` gives for the row at `position`, or 0 for a bad candidate.
  auto readOfRow = [&](Value position, function_ref<Value(Value)> read) {
    if (!candidates)
      return read(position);
    Value row = b.toIndex(b.load(candidates, position));
    return b.choose(
        b.below(row, numRows), [&] { return Values{read(row)}; }, zero)[0];
  };

  // The loops are those of the result, and then the columns.
  ElementReader table(b, op.describeTables().front());
  auto addColumn = [&](ValueRange point, ValueRange sum) {
    Value column = point.back();
    Value x = b.toF32(b.load(queries, join(point.drop_back(2), column)));
    Value value = readOfRow(point.drop_back().back(), [&](Value row) {
      return table.decode(row, column);
    });
    return Values{addTerm(b, Metric::Dot, value, x, sum[0])};
  };
  Value sums = b.accumulate(join(b.sizes(outputs[0]), b.index(op.getColumns())),
                            op.getType().getRank(), zero, addColumn)[0];
  if (!op.getAddend() && epilogue.activation == Activation::None &&
      !epilogue.roundTo && epilogue.element.isF32())
    return {sums};
  return {b.fill(outputs[0], [&](ValueRange point) {
    Value score = b.load(sums, point);
    if (op.getAddend())
      score = b.add(score, readOfRow(point.back(), [&](Value row) {
                      return b.toF32(b.load(op.getAddend(), row));
                    }));
    return epilogue.prepare(b)(score);
  })};
}
