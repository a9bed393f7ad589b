//===- Packing.h - Each byte of a packed row --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_PORTABLE_PACKING_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_PORTABLE_PACKING_H

#include "GenericBuilder.h"

namespace mlir::rowq::portable {

/// Gives entry number `entry` of `field` in `row`, as
/// `ElementReader::readEntry` would read it back. For a list of values, it is
/// the position in the list.
using GetEntry =
    function_ref<Value(const Field &field, ValueRange row, Value entry)>;

/// Fills `output` with rows of a format that can be written: a plain one, or
/// one with a `BlockRecipe`.
Value packRows(GenericBuilder &b, const Layout &layout, Value output,
               GetEntry getEntry);

} // namespace mlir::rowq::portable

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_PORTABLE_PACKING_H
