//===- Chooser.h - Parameters from the extremes of a block ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_CHOOSER_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_CHOOSER_H

#include "Extremes.h"
#include "Formulas.h"

namespace mlir::rowq {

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

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_CHOOSER_H
