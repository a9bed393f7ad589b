//===- Matmul.cpp - scaled_matmul as one reduction ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../Epilogue.h"
#include "../Product/Metrics.h"
#include "ElementReader.h"
#include "Lowerings.h"
#include "QueryReader.h"
#include "rowq/Support/Fault.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::portable;

Values portable::lower(GenericBuilder &b, ScaledMatmulOp op,
                       ValueRange outputs) {
  Epilogue epilogue = Epilogue::get(b, op);
  epilogue.activation = op.getActivation();
  QueryReader queries(b, op);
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
    Value x = queries.read(point.drop_back(2), column);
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
