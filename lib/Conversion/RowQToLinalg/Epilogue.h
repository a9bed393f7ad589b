//===- Epilogue.h - What happens to a result before it is stored -*- C++
//-*-===//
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

  /// Reads the parameters here, once, and gives a function of tiles.
  std::function<Value(Value)> prepare(TileBuilder &b) const;
};

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_EPILOGUE_H
