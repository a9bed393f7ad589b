//===- Epilogue.h - What happens to a result before its store ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_EPILOGUE_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_EPILOGUE_H

#include "Formulas.h"

namespace mlir::rowq {

/// Takes f32 values to the elements of a result. It knows nothing of where they
/// come from.
struct Epilogue {
  Type element;
  /// A type that values are rounded to first, or null.
  Type roundTo = {};
  std::optional<Quantizer> quantizer = std::nullopt;
  /// The quantizer's parameters, of rank 0.
  Value scale = {}, zeroPoint = {};
  /// What is done before all that.
  Activation activation = Activation::None;

  /// For an op with `RowQ_OutputArguments`. Builds the check of its zero point.
  template <typename Builder, typename Op>
  static Epilogue get(Builder &b, Op op) {
    Epilogue epilogue{op.getType().getElementType(),
                      op.getRoundResult().value_or(Type())};
    if (std::optional<CodeType> code = op.getOutCode()) {
      checkZeroPoints(b, op.getOutZeroPoint(), *code);
      epilogue.quantizer = {*code, getRange(*code, op.getOutRange()),
                            op.getOutFormula()};
      epilogue.scale = op.getOutScale();
      epilogue.zeroPoint = op.getOutZeroPoint();
    }
    return epilogue;
  }

  /// Reads the parameters here, once, and gives a function of tiles.
  std::function<Value(Value)> prepare(TileBuilder &b) const;
};

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_EPILOGUE_H
