//===- Rows.cpp - Reading and writing rows of codes -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Rows.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <numeric>

using namespace mlir;
using namespace mlir::rowq;

/// The offset in a packed row of the byte that holds `column`.
static Value getByteOffset(TileBuilder &b, RowFormatAttr format, Value column) {
  int64_t bits = getBitWidth(format.getCode());
  Value offset = bits < 8 ? b.div(column, 8 / bits) : b.mul(column, bits / 8);
  return b.add(offset, format.getCodesOffset());
}

static int64_t getNumBytes(CodeType code, int64_t columns) {
  return llvm::divideCeilSigned(columns * getBitWidth(code), 8);
}

//===----------------------------------------------------------------------===//
// RowReader
//===----------------------------------------------------------------------===//

RowReader RowReader::get(TileBuilder &b, RowFormatAttr format, bool isPacked,
                         Value data, ValueRange params) {
  return {b.asMatrix(data), format.getCode(),
          isPacked ? format : RowFormatAttr(),
          llvm::map_to_vector(params, [&](Value p) { return b.flatten(p); })};
}

Values RowReader::getIndices(TileBuilder &b, Value row, Value element) const {
  if (!base)
    return {row, element};
  return {b.add(b.add(base, b.mul(row, format.getRowBytes())), element)};
}

Value RowReader::getFirstElement(TileBuilder &b, Value column) const {
  return format ? getByteOffset(b, format, column) : column;
}

Values RowReader::readParams(TileBuilder &b, Value row) const {
  Values values =
      llvm::map_to_vector(params, [&](Value p) { return b.read(p, row); });
  if (!format || !format.hasScale())
    return values;

  // Two halves are read as one word, which is one load on every target.
  FloatType type = format.getParamType();
  auto readWord = [&](unsigned i) {
    Value offset = b.index(format.getParamOffset(i));
    return b.reinterpret(b.read(data, getIndices(b, row, offset), 4),
                         b.getI32Type());
  };
  Value word;
  for (unsigned i = 0; i < format.getNumParams(); ++i) {
    word = i == 0 || type.isF32() ? readWord(i) : b.shr(word, 16);
    values.push_back(
        b.bitcast(b.convert(word, b.getIntegerType(type.getWidth())), type));
  }
  return values;
}

int64_t RowReader::getNumPlanes(Piece piece) const {
  return std::min(piece.width, getCodesPerByte(format));
}

Values RowReader::readPlanes(TileBuilder &b, Value row, Piece piece,
                             unsigned bits) const {
  Values indices = getIndices(b, row, getFirstElement(b, piece.column));
  if (!format)
    return {b.read(data, indices, piece.width)};
  Value bytes = b.read(data, indices, getNumBytes(code, piece.width));
  int64_t perByte = format.getCodesPerByte();
  if (perByte == 1)
    return {b.reinterpret(bytes, getStorageType(b.getContext(), code))};

  Type type = b.getIntegerType(bits);
  auto extract = [&](Term shift) {
    return b.map(bytes, [&](Value byte) {
      Value field = b.shr(b.convert(byte, type, /*isUnsigned=*/true), shift);
      return b.sub(b.bitAnd(field, (1 << getBitWidth(code)) - 1),
                   format.getCodeExcess());
    });
  };
  if (piece.width == 1) {
    Value slot = b.convert(b.rem(piece.column, perByte), type);
    int64_t first = format.getShift(0);
    return {extract(b.add(b.mul(slot, format.getShift(1) - first), first))};
  }
  return llvm::map_to_vector(llvm::seq(perByte), [&](int64_t slot) {
    return extract(format.getShift(slot));
  });
}

Value RowReader::readCodes(TileBuilder &b, Value row, Piece piece) const {
  return b.interleave(readPlanes(b, row, piece, 8));
}

void RowReader::prefetch(TileBuilder &b, Value row, ArrayRef<Piece> pieces,
                         bool isFar) const {
  constexpr int64_t kUsualAlignment = 16;
  auto touch = [&](Value element) {
    kernel::PrefetchOp::create(b, data, getIndices(b, row, element), isFar);
  };
  // Rows may start anywhere in a line, so the last element counts too.
  auto touchRun = [&](Value first, int64_t count) {
    for (int64_t i = 0; i < count - 1; i += kCacheLine / getElementBytes(data))
      touch(b.add(first, i));
    touch(b.add(first, count - 1));
  };
  for (Value param : params)
    kernel::PrefetchOp::create(b, param, row, isFar);

  Value first = pieces.front().column;
  int64_t columns = 0;
  for (Piece piece : pieces)
    columns += piece.width;
  if (std::optional<int64_t> last = getConstantIntValue(pieces.back().column))
    columns = *last + pieces.back().width - *getConstantIntValue(first);
  if (!format)
    return touchRun(first, columns);
  if (columns == format.getColumns()) {
    // Rows start at multiples of this, so no line starts in their last so many
    // bytes.
    int64_t align = std::gcd(format.getRowBytes(), kUsualAlignment);
    int64_t last = (format.getUsedBytes() - 1) / align * align;
    return touchRun(b.index(0), last + 1);
  }
  touchRun(getFirstElement(b, first), getNumBytes(code, columns));
  if (format.hasScale())
    touch(b.index(format.getParamOffset(0)));
}

//===----------------------------------------------------------------------===//
// RowWriter
//===----------------------------------------------------------------------===//

Value RowWriter::pack(Value codes) {
  int64_t perByte = format.getCodesPerByte();
  if (perByte == 1)
    return b.reinterpret(codes, b.getI8Type());
  if (int64_t excess = format.getCodeExcess())
    codes = b.map(codes, [&](Value code) { return b.add(code, excess); });
  if (getWidth(codes) == 1)
    return codes;

  // Each word holds the codes of one byte; move each to its place.
  Value words = b.reinterpret(codes, b.getIntegerType(8 * perByte));
  return b.map(words, [&](Value word) {
    Value byte = b.constant(word.getType(), 0);
    for (int64_t slot = 0; slot < perByte; ++slot) {
      int64_t up = format.getShift(slot) - 8 * slot;
      byte = b.bitOr(byte, up >= 0 ? b.shl(word, up) : b.shr(word, -up));
    }
    return b.convert(byte, b.getI8Type());
  });
}

Value RowWriter::writeCodes(Value matrix, Piece piece, Value codes) {
  if (!isPacked)
    return b.write(codes, matrix, {row, piece.column});
  Value bytes = pack(codes);
  int64_t perByte = format.getCodesPerByte();
  if (piece.width < perByte) {
    int64_t column = *getConstantIntValue(piece.column);
    bytes = b.shl(bytes, format.getShift(column % perByte));
    lastByte = bytes = lastByte ? b.bitOr(lastByte, bytes) : bytes;
    if (column + 1 < format.getColumns())
      return matrix;
  }
  return b.write(bytes, matrix, {row, getByteOffset(b, format, piece.column)});
}

Values RowWriter::write(const Cut &cut, ValueRange params,
                        function_ref<Value(Piece)> getCodes) {
  Value &matrix = slices.front();
  matrix =
      b.forEachPiece(b.index(format.getColumns()), cut, matrix,
                     [&](Piece piece, ValueRange before) -> Values {
                       return {writeCodes(before[0], piece, getCodes(piece))};
                     })[0];
  for (auto [i, param] : llvm::enumerate(params)) {
    if (isPacked)
      matrix = b.write(b.reinterpret(param, b.getI8Type()), matrix,
                       {row, b.index(format.getParamOffset(i))});
    else
      slices[1 + i] = b.write(param, slices[1 + i], row);
  }
  if (!isPacked)
    return slices;

  Value padding = b.index(format.getRowBytes() - format.getUsedBytes());
  Cut bytes = {cut.piece, cut.piece, 1, cut.overlap, cut.lanes};
  return b.forEachPiece(
      padding, bytes, matrix, [&](Piece piece, ValueRange before) -> Values {
        Value zeros = b.splat(b.constant(b.getI8Type(), 0), piece.width);
        return {b.write(zeros, before[0],
                        {row, b.add(piece.column, format.getUsedBytes())})};
      });
}
