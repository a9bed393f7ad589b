//===- Kinds.cpp - Which tables of a batch share code ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Each format is a kind of its own, unless the tiling asks for width classes.
// What code must know of a width is how many accumulators it takes, so plain
// formats that differ only in their widths then share a kind if their steps
// have as many pieces. With pieces of 16 columns and at most four in a step:
//
//   columns   steps   pieces   each piece starts at
//      36       1       3      0 16 20
//      48       1       3      0 16 32
//      88       2       3      0 16 32, 40 56 72
//
// So there are only so many kinds, however many widths there are. A column has
// the same sum in whichever piece it lies.

#include "Kinds.h"

#include "Batch.h"

using namespace mlir;
using namespace mlir::rowq;
using llvm::divideCeilSigned;

static int64_t getParamByte(RowFormatAttr format) {
  return format.hasScale() ? format.getLayout().scale[0].planes[0].start / 8
                           : 0;
}

static auto getFamily(RowFormatAttr format) {
  return std::tuple(format.getCode(), format.getParamType(),
                    format.getParamsFirst(), format.getHighFirst());
}

Kinds::Kinds(BatchedEmbeddingBagOp op, kernel::TilingAttr tiling) {
  DenseMap<RowFormatAttr, int64_t> known;
  SmallVector<int64_t> classes;
  auto place = [&](RowFormatAttr format, int64_t pieces) {
    for (int64_t kind : classes) {
      if (kinds[kind].pieces == pieces &&
          getFamily(kinds[kind].format) == getFamily(format)) {
        kinds[kind].isMixed = true;
        return kind;
      }
    }
    if (pieces > 0)
      classes.push_back(size());
    kinds.push_back({format, pieces});
    return size() - 1;
  };

  for (int64_t table : op.getFeatures()) {
    RowFormatAttr format = op.getTableFormat(table);
    int64_t columns = format.getColumns();
    Cut cut = TableReader::getCut(format.getLayout(), tiling);
    int64_t steps = divideCeilSigned(columns, cut.step);
    // Pieces that overlap must be whole, and start where a byte does.
    bool canShare = tiling.getWidthClasses() && cut.lanes == 1 &&
                    format.getPlain() && columns >= cut.piece &&
                    columns % cut.unit == 0;
    auto [entry, isNew] = known.try_emplace(format);
    if (isNew)
      entry->second = place(
          format, canShare ? divideCeilSigned(columns, steps * cut.piece) : 0);

    kindOf.push_back(entry->second);
    columnsOf.push_back(columns);
    rowBytesOf.push_back(format.getRowBytes());
    paramShiftOf.push_back(getParamByte(format) -
                           getParamByte(getFormat(entry->second)));
    stepsOf.push_back(steps);
  }
}

Value Kinds::find(TileBuilder &b, Value feature) const {
  return lookUp(b, kindOf, feature);
}

std::optional<OpenWidth> Kinds::getWidth(TileBuilder &b, int64_t kind,
                                         Value feature) const {
  if (!kinds[kind].isMixed)
    return std::nullopt;
  return OpenWidth{lookUp(b, columnsOf, feature),
                   lookUp(b, rowBytesOf, feature),
                   lookUp(b, paramShiftOf, feature),
                   lookUp(b, stepsOf, feature), kinds[kind].pieces};
}
