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

/// Writes the scores of `round` into a row of `matrix`, whose first column is
/// the position `begin`.
static Value writeRound(TileBuilder &b, Value tile, const Round &round,
                        Value matrix, Value row, Value begin) {
  auto writeOne = [&](Term i, Value current) {
    return b.write(b.element(tile, i), current,
                   {row, b.sub(round.getPosition(b, i), begin)});
  };
  auto writeAll = [&] {
    if (!round.stride)
      return Values{b.write(tile, matrix, {row, b.sub(round.first, begin)})};
    Value written = matrix;
    for (int64_t i : llvm::seq(getWidth(tile)))
      written = writeOne(i, written);
    return Values{written};
  };
  if (getWidth(tile) == 1)
    return writeAll()[0];
  return b.branch(b.eq(round.count, getWidth(tile)), writeAll, [&] {
    return b.loop(0, round.count, 1, matrix, [&](Value i, ValueRange current) {
      return Values{writeOne(i, current[0])};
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
        return Values{writeRound(b, finish(scores), round, state[0],
                                 b.sub(query, queries.begin), positions.begin)};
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
