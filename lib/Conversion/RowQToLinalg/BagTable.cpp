//===- BagTable.cpp - How the rows of a table decode ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "BagParts.h"

using namespace mlir;
using namespace mlir::rowq;

int64_t Table::getGroup() const {
  return block.empty() || block[1] == kWholeDim ? columns : block[1];
}

bool Table::isLinearInRow() const { return getGroup() == columns && !roundTo; }

bool Table::hasOffset() const {
  return zeroPoint || rows.params.size() > 1 ||
         (rows.format && rows.format.hasBias());
}

bool Table::isUniform() const {
  auto isScalar = [](Value param) {
    return cast<ShapedType>(param.getType()).getRank() == 0;
  };
  return scale && isScalar(scale) && (!zeroPoint || isScalar(zeroPoint));
}

int64_t Table::getRowBytes() const {
  return rows.format ? rows.format.getRowBytes()
                     : columns * getElementBytes(rows.data);
}

Cut Table::getCut(kernel::TilingAttr tiling) const {
  Cut cut = Cut::get(tiling, columns, getCodesPerByte(rows.format));
  if (int64_t group = getGroup(); group != 1 && group != columns)
    cut.keepWithin(group);
  return cut;
}

Values Table::getParamIndices(TileBuilder &b, Value param, Value row,
                              Value column) const {
  int64_t rank = cast<ShapedType>(param.getType()).getRank();
  if (rank < 2)
    return Values(rank, row);
  return {block[0] == kWholeDim ? b.index(0) : b.div(row, block[0]),
          getGroup() == columns ? b.index(0) : b.div(column, getGroup())};
}

Table::Params Table::readParams(TileBuilder &b, Value row, Piece piece) const {
  if (Values own = rows.readParams(b, row); !own.empty())
    return {own[0], Value(), own.size() > 1 ? own[1] : Value()};
  auto read = [&](Value param) {
    if (!param)
      return Value();
    Values indices = getParamIndices(b, param, row, piece.column);
    bool perColumn = indices.size() == 2 && getGroup() == 1;
    return b.read(param, indices, perColumn ? piece.width : 1);
  };
  return {read(scale), read(zeroPoint), Value()};
}

Value Table::decode(TileBuilder &b, Value row, Piece piece) const {
  Params params = readParams(b, row, piece);
  Value codes = rows.readCodes(b, row, piece);
  return b.map({codes, params.scale, params.zeroPoint, params.bias},
               [&](ArrayRef<Value> v) {
                 Value x = dequantize(b, rows.code, v[0], v[1], v[2], v[3]);
                 return roundTo ? b.toF32(b.convert(x, roundTo)) : x;
               });
}

void Table::prefetch(TileBuilder &b, Value row, ArrayRef<Piece> pieces,
                     bool isFar) const {
  rows.prefetch(b, row, pieces, isFar);
  for (Value param : {scale, zeroPoint})
    if (param && cast<ShapedType>(param.getType()).getRank() > 0)
      kernel::PrefetchOp::create(
          b, param, getParamIndices(b, param, row, pieces.front().column),
          isFar);
}
