//===- Recipes.h - How values become codes and parameters -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_REFERENCE_RECIPES_H
#define ROWQ_LIB_REFERENCE_RECIPES_H

#include "Table.h"

namespace mlir::rowq::reference {

/// The stored bits of a block, or of a plain row: its codes, its scale and any
/// bias.
struct Encoded {
  SmallVector<uint64_t> codes;
  SmallVector<uint64_t, 2> params;
};

struct Extremes {
  float min;
  float max;
};

/// The arithmetic of `rowq.quantize_rowwise`. Gives nothing if the block cannot
/// be represented. `given` stands in for the extremes of `values`, and `bound`
/// is `scale_ub`.
std::optional<Encoded> encode(RowFormatAttr format, BlockRecipe recipe,
                              ArrayRef<float> values,
                              std::optional<Extremes> given, float bound);

/// The parameters of a block that cannot be represented.
SmallVector<uint64_t, 2> getNaNParams(RowFormatAttr format);

} // namespace mlir::rowq::reference

#endif // ROWQ_LIB_REFERENCE_RECIPES_H
