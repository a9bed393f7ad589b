//===- Metrics.h - The arithmetic of scores and their order -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_PRODUCT_METRICS_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_PRODUCT_METRICS_H

#include "../Extremes.h"
#include "../Formulas.h"

namespace mlir::rowq {

/// Rounds queries to a `precision` other than f32.
Quantizer getQueryQuantizer(Precision precision);
/// The scale of a block of a query whose greatest magnitude is `most`.
Value getQueryScale(ScalarBuilder &b, const Quantizer &quantizer, Value most);

/// `sum`, plus what one column adds to it under `metric`.
Value addTerm(ScalarBuilder &b, Metric metric, Value value, Value query,
              Value sum);
/// What a vector whose squares add up to `sum` multiplies a cosine by.
Value getInverseNorm(ScalarBuilder &b, Value sum);

/// Turns scores and rows into entries, and back. An entry is one i64 that sorts
/// as the results do:
///
///   [ the score, as a sortable integer | the row, with its bits flipped ]
struct Ranking {
  /// Makes greater better, and both zeros the same.
  Value orient(Value score) const {
    return isLeastFirst ? b.sub(b.constant(score.getType(), 0), score)
                        : b.add(score, 0);
  }
  Value getEntry(Value score, Value row) const {
    Value key = b.select(b.bitNot(b.isNaN(score)),
                         toSortable(b, b.bits(orient(score))), INT32_MIN);
    return b.bitOr(b.shl(b.convert(key, b.getI64Type()), 32),
                   flip(b.convert(row, b.getI64Type())));
  }
  /// NaN for an entry that is empty.
  Value getScore(Value entry) const {
    Value key = b.convert(b.shr(entry, 32), b.getI32Type());
    return orient(b.bitcast(toSortable(b, key), b.getF32Type()));
  }
  Value getRow(Value entry) const { return flip(entry); }
  /// Whether a row with `score` may come before one with `bar`.
  Value mayBeat(Value score, Value bar) const {
    using arith::CmpFPredicate;
    return arith::CmpFOp::create(
        b, isLeastFirst ? CmpFPredicate::ULE : CmpFPredicate::UGE, score, bar);
  }

  Value flip(Value word) const { return b.bitAnd(b.bitNot(word), UINT32_MAX); }

  TileBuilder &b;
  bool isLeastFirst;
};

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_PRODUCT_METRICS_H
