//===- Sections.h - The order of a long sum on a GPU ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_SECTIONS_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_SECTIONS_H

#include "Division.h"

namespace mlir::rowq {

/// A GPU sums a bag in *sections*, each from zero, and then adds those in
/// order. A section is one part, or in a bag of more than this many parts, as
/// many as keep the sections to this number. It so depends on the bag's length
/// alone.
inline constexpr int64_t kMostSections = 256;

/// The rows in each section of a bag of `length`.
Value getSectionRows(TileBuilder &b, Value length);

/// Calls `build` for two kernels that spread each bag over the device, in a
/// branch that is taken if the bags of `work` are very long and few. The other
/// branch is `otherwise`.
Values withSpreading(TileBuilder &b, const BagWork &work,
                     function_ref<Values(Division &)> build,
                     function_ref<Values()> otherwise);

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_SECTIONS_H
