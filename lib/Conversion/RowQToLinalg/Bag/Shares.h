//===- Shares.h - The columns that each lane of a bag takes -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_SHARES_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_SHARES_H

#include "../Table/TableReader.h"

namespace mlir::rowq {

/// Cuts a row into *shares*, each of which one lane pools in its registers. No
/// two lanes meet, so there may be any number of them.
///
/// Where parameters hold for a whole row, the shares take its pieces in turn,
/// so that neighbours read and write neighbouring memory. Those that find no
/// last piece repeat the row's last, and all repeat the few columns that make
/// no piece. For 11 pieces, at most three to a share:
///
///   share 0: 0 4 8     share 1: 1 5 9     share 2: 2 6 10     share 3: 3 7 10
///
/// Where groups of columns have their own, a share is one step of the row.
class Shares {
public:
  Shares(const Layout &layout, kernel::TilingAttr tiling);

  int64_t getCount() const { return count; }
  /// The same in a table that may have an open width of this class.
  Value getCount(TileBuilder &b, const TableReader &table) const {
    return table.hasOpenWidth() ? table.getOpenWidth()->steps : b.index(count);
  }
  /// The most columns in a share.
  int64_t getColumns() const;
  /// The pieces in each, if those are all that code must know of the width.
  /// Otherwise 0.
  int64_t getWidthClass() const;

  /// Calls `body` on the pieces of `share`, in a table with this layout or with
  /// an open width of its class.
  Values with(TileBuilder &b, const TableReader &table, Value share,
              function_ref<Values(ArrayRef<Piece>)> body) const;

private:
  int64_t columns;
  bool takesSteps;
  Cut cut;
  int64_t count;
};

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_SHARES_H
