//===- Formats.h - Tables that only a format can describe -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_DIALECT_TRANSFORMS_FORMATS_H
#define ROWQ_LIB_DIALECT_TRANSFORMS_FORMATS_H

#include "Table.h"
#include "Unpacking.h"

namespace mlir::rowq::detail {

// These give a table what `code`, `scale` and `block` alone cannot say. They
// keep that spelling where it is enough, and otherwise write out a format.

/// A term that is added to the values of a table.
struct Bias {
  /// The sum or difference that `element` is, with `isValues` on one side.
  static std::optional<std::pair<Element, Bias>>
  match(const Element &element, function_ref<bool(const Element &)> isValues);

  /// Whether `table` can take this in, with one value for each `block`.
  LogicalResult check(const Table &table, ArrayRef<int64_t> block,
                      Refuse refuse) const;

  /// `tensor` has the term's values, one for each `block` of the table.
  void addTo(OpBuilder &builder, Location loc, Table &table, Value tensor,
             ArrayRef<int64_t> block) const;

  Element term;
  bool isNegated;
  /// What the sum is computed in.
  Type type;
};

/// Makes `table`, which has one code in each element, read them from `bytes`,
/// a matrix. `field` says where they lie.
void setPacking(OpBuilder &builder, Location loc, Table &table, Value bytes,
                const Field &field, int64_t columns);

/// Makes `table` read the bytes that its codes are unpacked from, if there are
/// any. It changes no IR if it fails.
LogicalResult absorbUnpacking(OpBuilder &builder, Location loc, Table &table);

} // namespace mlir::rowq::detail

#endif // ROWQ_LIB_DIALECT_TRANSFORMS_FORMATS_H
