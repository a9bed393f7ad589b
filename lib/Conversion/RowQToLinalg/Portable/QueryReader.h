//===- QueryReader.h - One element of a query -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_PORTABLE_QUERYREADER_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_PORTABLE_QUERYREADER_H

#include "GenericBuilder.h"

namespace mlir::rowq::portable {

/// Reads queries as the numbers that they stand for, however they are given.
class QueryReader {
public:
  /// Builds whatever checks and rounds the queries of `op`.
  template <typename Op>
  QueryReader(GenericBuilder &b, Op op)
      : b(b), data(op.getQuery()), code(op.getQueryCode()),
        scales(op.getQueryScale()), zeroPoints(op.getQueryZeroPoint()),
        block(getShape(data).size(), 1) {
    block.back() = kWholeDim;
    if (code)
      checkZeroPoints(b, zeroPoints, *code);
    else if (op.getPrecision() != Precision::Float32)
      round(op.getPrecision());
  }

  /// As an f32, inside the body of a generic.
  Value read(ValueRange query, Value column) const;

private:
  void round(Precision precision);

  GenericBuilder &b;
  Value data;
  /// If set, `data` is codes, with parameters for each `block`.
  std::optional<CodeType> code;
  Value scales, zeroPoints;
  SmallVector<int64_t> block;
};

} // namespace mlir::rowq::portable

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_PORTABLE_QUERYREADER_H
