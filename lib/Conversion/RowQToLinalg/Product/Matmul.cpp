//===- Matmul.cpp - Lowering of scaled_matmul -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../Epilogue.h"
#include "../Lowerings.h"
#include "Scorer.h"
#include "rowq/Support/Fault.h"

using namespace mlir;
using namespace mlir::rowq;

static void checkCandidates(TileBuilder &b, Value candidates, Value numRows) {
  b.checkEach(candidates, [&](Value at, Value row) {
    b.reportIf(b.bitNot(b.below(b.toIndex(row), numRows)), Fault::Index,
               {at, row, numRows});
  });
}

/// Writes the first `count` elements of `tile` into a row of `matrix`.
static Value writeSome(TileBuilder &b, Value tile, Value count, Value matrix,
                       Value row, Value column) {
  auto writeAll = [&] { return Values{b.write(tile, matrix, {row, column})}; };
  if (getWidth(tile) == 1)
    return writeAll()[0];
  return b.branch(b.eq(count, getWidth(tile)), writeAll, [&] {
    return b.loop(0, count, 1, matrix, [&](Value i, ValueRange current) {
      return Values{
          b.write(b.element(tile, i), current[0], {row, b.add(column, i)})};
    });
  })[0];
}

Values rowq::lower(TileBuilder &b, ScaledMatmulOp op, ValueRange outputs) {
  Epilogue epilogue = Epilogue::get(b, op);
  epilogue.activation = op.getActivation();
  Product product(b, op, Metric::Dot, op.getRows());
  if (op.getRows())
    checkCandidates(b, op.getRows(), product.table.getNumRows());
  Value result = b.asMatrix(outputs[0]);

  auto fill = [&](Scorer &scorer, Span queries, Span positions, Value slice) {
    std::function<Value(Value)> finish = epilogue.prepare(b);
    auto store = [&](const Round &round) -> TakeScores {
      Value addend;
      if (op.getAddend())
        addend = b.interleave(llvm::map_to_vector(round.rows, [&](Value row) {
          return b.read(op.getAddend(), row);
        }));
      return [&, addend](Value query, Value scores, ValueRange state) {
        if (addend)
          scores = b.map({scores, addend}, [&](ArrayRef<Value> v) {
            return b.add(v[0], b.toF32(v[1]));
          });
        return Values{writeSome(b, finish(scores), round.count, state[0],
                                b.sub(query, queries.begin),
                                b.sub(round.first, positions.begin))};
      };
    };
    return scorer.score(queries, positions, slice, store)[0];
  };
  Grid grid(product);
  return withScorer(product, [&](Scorer &scorer) -> Values {
    return {grid.build(
        scorer.getLanes(), result,
        [](Value, Span positions) { return positions; },
        [&](Span queries, Span positions, Value slice) {
          return fill(scorer, queries, positions, slice);
        })};
  });
}
