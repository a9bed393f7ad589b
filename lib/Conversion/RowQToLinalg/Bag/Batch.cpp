//===- Batch.cpp - Where the tables of a batch lie ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Batch.h"

#include "rowq/Support/Fault.h"

using namespace mlir;
using namespace mlir::rowq;

Value rowq::lookUp(TileBuilder &b, ArrayRef<int64_t> list, Value at) {
  if (llvm::all_equal(list))
    return b.index(list.front());
  int64_t step = list[1] - list[0];
  if (llvm::all_of(llvm::enumerate(list), [&](auto entry) {
        return entry.value() == static_cast<int64_t>(entry.index()) * step;
      }))
    return b.mul(at, step);
  Value constant = arith::ConstantOp::create(b, b.getI64TensorAttr(list));
  return b.toIndex(b.read(constant, at));
}

Extent rowq::readExtent(TileBuilder &b, BatchedEmbeddingBagOp op,
                        RowFormatAttr format, Value buffer, Value at,
                        bool reports, Value rowBytes) {
  Value bytes = b.size(buffer, 0);
  auto readColumn = [&](size_t column) {
    return b.toIndex(
        b.read(op.getExtents(), {at, b.index(static_cast<int64_t>(column))}));
  };
  const Layout &layout = format.getLayout();
  SmallVector<const Field *> fields = layout.getSeparate();
  fields.insert(fields.begin(), &layout.codes);
  Value rows = readColumn(1);
  Values bases;
  Value isAnyBad = b.truth(false);
  for (auto [i, field] : llvm::enumerate(fields)) {
    Value offset = readColumn(i == 0 ? 0 : i + 1);
    // Using the masked offset lets later passes see the alignment.
    bases.push_back(
        b.bitAnd(offset, -static_cast<int64_t>(op.getExtentAlign())));
    Value room = b.div(b.sub(bytes, offset),
                       rowBytes ? Term(rowBytes) : layout.getRowBytes(*field));
    Value own = field->height == kWholeDim ? b.index(1)
                                           : b.ceilDiv(rows, field->height);
    // A misaligned table counts as endless. From a plain comparison, LLVM would
    // learn that the mask changes nothing, and drop it.
    Value needed = b.bitOr(own, b.sub(bases.back(), offset));
    Value isBad = b.bitOr(b.below(bytes, offset), b.below(room, needed));
    if (reports)
      b.reportIf(isBad, Fault::TableExtent, {at, offset, rows});
    isAnyBad = b.bitOr(isBad, isAnyBad);
  }
  return {bases, rows, isAnyBad};
}

Lookup rowq::getMaps(TileBuilder &b, BatchedEmbeddingBagOp op) {
  Lookup maps{op.getRowMap(), op.getRowMapStarts()};
  maps.firstBag = b.index(0);
  maps.numBags = b.index(static_cast<int64_t>(op.getFeatures().size()));
  maps.bounds = Bounds::Unchecked;
  return maps;
}
