//===- Products.h - What matmul and top-k share -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_PORTABLE_PRODUCTS_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_PORTABLE_PRODUCTS_H

#include "GenericBuilder.h"

namespace mlir::rowq::portable {

/// A tensor of the floats that a query stands for. Its `code`, scale and zero
/// point are the op's, and may be absent.
Value decodeQueries(GenericBuilder &b, Value query,
                    std::optional<CodeType> code, Value scale, Value zeroPoint,
                    Precision precision);

template <typename Op>
Value decodeQueries(GenericBuilder &b, Op op) {
  return decodeQueries(b, op.getQuery(), op.getQueryCode(), op.getQueryScale(),
                       op.getQueryZeroPoint(), op.getPrecision());
}

} // namespace mlir::rowq::portable

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_PORTABLE_PRODUCTS_H
