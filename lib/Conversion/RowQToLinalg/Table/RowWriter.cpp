//===- RowWriter.cpp - Writes rows of codes -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "RowWriter.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::rowq;

BitOffset RowWriter::locateCode(int64_t column, size_t plane) const {
  return layout.locate(layout.codes, layout.codes.planes[plane], column);
}

Value RowWriter::writeParams(Value matrix, Value start, ValueRange params) {
  for (auto [field, param] : llvm::zip_equal(layout.getParams(), params))
    matrix = b.write(
        b.reinterpret(param, b.getI8Type()), matrix,
        {row, b.add(start, layout.locate(*field, field->planes[0], 0).byte)});
  return matrix;
}

Values RowWriter::writePadding(const Cut &cut, Value matrix) {
  int64_t used = layout.getUsedBytes();
  Cut bytes = {cut.piece, cut.piece, 1, cut.overlap, cut.lanes};
  return b.forEachPiece(
      b.index(layout.getRowBytes() - used), bytes, matrix,
      [&](Piece piece, ValueRange before) -> Values {
        Value zeros = b.splat(b.constant(b.getI8Type(), 0), piece.width);
        return {b.write(zeros, before[0], {row, b.add(piece.column, used)})};
      });
}

//===----------------------------------------------------------------------===//
// Plain rows
//===----------------------------------------------------------------------===//

Value RowWriter::pack(Value codes) {
  int64_t perByte = getCodesPerByte(format);
  if (perByte == 1)
    return b.reinterpret(codes, b.getI8Type());
  if (layout.codes.number == Number::Centered)
    codes = b.map(codes, [&](Value code) {
      return b.add(code, 1 << (layout.codes.getBits() - 1));
    });
  if (getWidth(codes) == 1)
    return codes;

  // Each word holds the codes of one byte; move each to its place.
  Value words = b.reinterpret(codes, b.getIntegerType(8 * perByte));
  return b.map(words, [&](Value word) {
    Value byte = b.constant(word.getType(), 0);
    for (int64_t slot = 0; slot < perByte; ++slot) {
      int64_t up = locateCode(slot).bit - 8 * slot;
      byte = b.bitOr(byte, up >= 0 ? b.shl(word, up) : b.shr(word, -up));
    }
    return b.convert(byte, b.getI8Type());
  });
}

Value RowWriter::writeCodes(Value matrix, Piece piece, Value codes) {
  if (!isPacked)
    return b.write(codes, matrix, {row, piece.column});
  Value bytes = pack(codes);
  int64_t perByte = getCodesPerByte(format);
  if (piece.width < perByte) {
    bytes = b.shl(bytes, locateCode(piece.offset).bit);
    lastByte = bytes = lastByte ? b.bitOr(lastByte, bytes) : bytes;
    if (piece.offset + 1 < layout.columns)
      return matrix;
  }
  Value byte = perByte > 1 ? b.div(piece.column, perByte)
                           : b.mul(piece.column, layout.codes.getBits() / 8);
  return b.write(bytes, matrix, {row, b.add(byte, locateCode(0).byte)});
}

Values RowWriter::write(const Cut &cut, ValueRange params,
                        function_ref<Value(Piece)> getCodes) {
  Value &matrix = slices.front();
  matrix =
      b.forEachPiece(b.index(layout.columns), cut, matrix,
                     [&](Piece piece, ValueRange before) -> Values {
                       return {writeCodes(before[0], piece, getCodes(piece))};
                     })[0];
  if (isPacked)
    return writePadding(cut, writeParams(matrix, b.index(0), params));
  for (auto [i, param] : llvm::enumerate(params))
    slices[1 + i] = b.write(param, slices[1 + i], row);
  return slices;
}

//===----------------------------------------------------------------------===//
// Blocks
//===----------------------------------------------------------------------===//

/// In a format with a recipe, the codes of a piece are either the same bits of
/// consecutive bytes, or all in the plane's one word.
Value RowWriter::writePlane(Value matrix, Value start, ValueRange codes,
                            size_t plane) {
  ArrayRef<Plane> planes = layout.codes.planes;
  int64_t below = plane == 0 ? 0 : planes[0].bits;
  int64_t first = locateCode(0, plane).byte;
  bool isWord = locateCode(1, plane).byte == first;
  auto bitOr = [&](Value x, Value y) { return b.bitOr(x, y); };

  llvm::MapVector<int64_t, Value> parts;
  int64_t column = 0;
  for (Value tile : codes) {
    int64_t byte = isWord ? first : locateCode(column, plane).byte;
    SmallVector<int64_t> shifts;
    for (int64_t end = column + getWidth(tile); column < end; ++column) {
      BitOffset at = locateCode(column, plane);
      shifts.push_back(at.bit + (isWord ? 8 * (at.byte - first) : 0));
    }
    Value &part = parts[byte];
    Value placed =
        b.map({tile, b.constants(b.getI32Type(), shifts), part},
              [&](ArrayRef<Value> v) {
                Value bits = b.shl(
                    b.bitAnd(b.shr(v[0], below), (1 << planes[plane].bits) - 1),
                    v[1]);
                return v[2] ? b.bitOr(bits, v[2]) : bits;
              });
    part = placed;
  }
  for (auto [byte, part] : parts) {
    Value bytes =
        isWord
            ? b.reinterpret(
                  b.reduce(part, b.constant(b.getI32Type(), 0), bitOr),
                  b.getI8Type())
            : b.map(part, [&](Value x) { return b.convert(x, b.getI8Type()); });
    matrix = b.write(bytes, matrix, {row, b.add(start, byte)});
  }
  return matrix;
}

Values RowWriter::writeBlocks(const Cut &cut,
                              function_ref<Block(ArrayRef<Piece>)> getBlock) {
  auto writeBlock = [&](ArrayRef<Piece> pieces, ValueRange before) {
    Block block = getBlock(pieces);
    Value start =
        b.mul(b.div(pieces[0].column, layout.block), layout.getBlockBytes());
    Value matrix = writeParams(before[0], start, block.params);
    for (size_t plane : llvm::seq(layout.codes.planes.size()))
      matrix = writePlane(matrix, start, block.codes, plane);
    return Values{matrix};
  };
  return writePadding(
      cut, b.forEachStep(b.index(layout.columns), cut, slices, writeBlock)[0]);
}
