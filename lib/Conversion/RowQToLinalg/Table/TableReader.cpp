//===- TableReader.cpp - The one way in which kernels read tables ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "TableReader.h"

#include "../Formulas.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::rowq;

static size_t getIndex(Place place) { return static_cast<size_t>(place); }

TableReader::TableReader(TileBuilder &b, const TableRef &table)
    : b(b), layout(table.format.getLayout()), roundTo(table.roundTo),
      codeBits(table.codeBits) {
  Value data = b.asMatrix(table.data);
  storages[getIndex(Place::Row)] = {data};
  numRows = b.size(data, 0);
  // A parameter without a dimension for columns has one for each of the rows'.
  int64_t rank = cast<ShapedType>(table.data.getType()).getRank();
  for (auto [field, tensor] :
       llvm::zip_equal(layout.getSeparate(), table.separate)) {
    bool isPerRow = field->height == 1 &&
                    cast<ShapedType>(tensor.getType()).getRank() < rank;
    storages[getIndex(field->place)] = {isPerRow ? b.flatten(tensor) : tensor};
  }
}

TableReader::TableReader(TileBuilder &b, RowFormatAttr format, Value buffer,
                         ValueRange bases, Value numRows,
                         std::optional<OpenWidth> width)
    : b(b), layout(format.getLayout()), numRows(numRows), width(width) {
  storages[getIndex(Place::Row)] = {buffer, bases.front(),
                                    width ? width->rowBytes : Value()};
  for (auto [field, base] :
       llvm::zip_equal(layout.getSeparate(), bases.drop_front()))
    storages[getIndex(field->place)] = {buffer, base};
}

TableReader TableReader::withCopy(Value buffer, Value base) const {
  TableReader reader = *this;
  reader.copy = {buffer, base, /*stride=*/b.index(0)};
  return reader;
}

TableReader TableReader::inColumnOrder() const {
  TableReader reader = *this;
  reader.storages.front().isReadInOrder = true;
  return reader;
}

FieldReader TableReader::getReader(const Field &field) const {
  if (copy && field.place == Place::Row &&
      (&field == &layout.codes || layout.block != kWholeDim))
    return {b, layout, field, *copy};
  Storage storage = storages[getIndex(field.place)];
  if (width && &field != &layout.codes)
    storage.base = b.add(storage.base, width->paramShift);
  return {b, layout, field, storage};
}

Values TableReader::forEachStep(
    ValueRange state,
    function_ref<Values(ArrayRef<Piece>, ValueRange)> body) const {
  Cut cut = getCut();
  if (!width)
    return b.forEachStep(b.index(layout.columns), cut, state, body);
  // The last step moves back to end with the row. If the row is narrower than
  // a step, then just the last piece does.
  int64_t step = width->pieces * cut.piece;
  Value lastStep = b.max(b.sub(width->columns, step), 0);
  Value lastPiece = b.sub(width->columns, cut.piece);
  return b.loop(0, width->steps, 1, state, [&](Value i, ValueRange before) {
    Value first = b.min(b.mul(i, step), lastStep);
    SmallVector<Piece> pieces;
    for (int64_t offset = 0; offset < step - cut.piece; offset += cut.piece)
      pieces.push_back(
          {b.add(first, offset), cut.piece, first, cut.unit, offset});
    Value last = b.min(b.add(first, step - cut.piece), lastPiece);
    pieces.push_back({last, cut.piece, last, cut.unit, 0});
    return body(pieces, before);
  });
}

int64_t TableReader::getBytesPerRow(const Layout &layout) {
  int64_t bytes = layout.getRowBytes();
  for (const Field *field : layout.getSeparate())
    bytes += field->height == 1 ? layout.getRowBytes(*field) : 0;
  return bytes;
}

bool TableReader::isLinear() const {
  return !roundTo && layout.rounding.value_or(Number::F32) == Number::F32 &&
         llvm::none_of(layout.getParams(), [&](const Field *param) {
           return layout.getGroup(*param) == 1 && layout.columns > 1;
         });
}

bool TableReader::isRowwise() const {
  return llvm::all_of(layout.getParams(), [&](const Field *param) {
    return layout.getNumEntries(*param) == 1;
  });
}

bool TableReader::isUniform() const {
  return !layout.scale.empty() && layout.bias.empty() && isRowwise() &&
         llvm::all_of(layout.getParams(), [](const Field *param) {
           return param->height == kWholeDim;
         });
}

Cut TableReader::getCut(const Layout &layout, kernel::TilingAttr tiling) {
  int64_t bits = layout.codes.getBits();
  Cut cut = Cut::get(tiling, layout.columns,
                     std::max<int64_t>(1, floorToPowerOf2(8 / bits)));
  if (int64_t run = layout.getRun(); run != kWholeDim)
    cut.keepWithin(tiling, layout.columns, run);
  // Only then does a code that crosses bytes start at a known bit.
  if (!llvm::isPowerOf2_64(bits))
    cut.step = llvm::divideCeilSigned(cut.step, 8) * 8;
  return cut;
}

//===----------------------------------------------------------------------===//
// Parameters
//===----------------------------------------------------------------------===//

/// Small parameters take several instructions each to unpack and to multiply
/// out, and a vector does that for all the groups of a step at once.
Piece TableReader::getSpanAround(Piece piece) const {
  int64_t group = layout.columns;
  for (const Field *param : layout.getParams())
    group = std::min(group, layout.getGroup(*param));
  if (group == 1 || !llvm::isPowerOf2_64(group))
    return piece;
  int64_t width = std::min(piece.unit, group * b.getTiling().getVector());
  for (const Field *param : layout.getParams()) {
    // Whatever is not read as a vector must be the same for the whole span.
    int64_t own = layout.getGroup(*param);
    if (param->place == Place::Row && layout.block != kWholeDim)
      width = std::min(width, layout.block);
    if (own != group && own != layout.columns)
      width = std::min(width, own & -own);
  }
  auto getOffset = [&] { return piece.offset / width * width; };
  while (!piece.start && width > group && getOffset() + width > layout.columns)
    width /= 2;
  if (width <= group)
    return piece;
  return b.getPiece(piece.start, piece.unit, getOffset(), width);
}

std::pair<Piece, size_t>
TableReader::getParamSpan(ArrayRef<Piece> pieces) const {
  if (isRowwise())
    return {pieces.front(), pieces.size()};
  Piece span = getSpanAround(pieces.front());
  auto isInside = [&](Piece piece) {
    return piece.start == span.start && piece.offset >= span.offset &&
           piece.offset + piece.width <= span.offset + span.width;
  };
  // A parameter for each column is read for each piece.
  bool isShared = span.width > pieces.front().width;
  return {span, isShared ? pieces.take_while(isInside).size() : 1};
}

Value TableReader::multiply(ArrayRef<Field> factors, Value row,
                            Piece span) const {
  Value product;
  for (const Field &factor : factors) {
    FieldReader reader = getReader(factor);
    Value stored = reader.getNumStrands(span) > 1
                       ? reader.read(row, span)
                       : reader.readStrands(row, span, 32).front();
    Value number = b.map(stored, [&](Value x) { return reader.toNumber(x); });
    product =
        !product ? number : b.map({product, number}, [&](ArrayRef<Value> v) {
          return b.mul(v[0], v[1]);
        });
  }
  return product;
}

TableReader::Params TableReader::readParams(Value row, Piece span) const {
  Params params{multiply(layout.scale, row, span),
                multiply(layout.zero, row, span),
                multiply(layout.bias, row, span)};
  if (layout.isBiasNegated)
    params.bias = b.map(params.bias, [&](Value x) -> Value {
      return arith::NegFOp::create(b, x);
    });
  return params;
}

Value TableReader::pick(Value param, Piece span, Piece piece) const {
  if (!param || getWidth(param) == 1 || span.width == piece.width)
    return param;
  int64_t group = span.width / getWidth(param);
  return b.read(param, b.index((piece.offset - span.offset) / group));
}

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

Values TableReader::decode(Value row, ArrayRef<Piece> pieces,
                           std::optional<Params> ofRow) const {
  Values tiles;
  for (ArrayRef<Piece> rest = pieces; !rest.empty();) {
    auto [span, count] = getParamSpan(rest);
    Params params = ofRow ? *ofRow : readParams(row, span);
    for (Piece piece : rest.take_front(count))
      tiles.push_back(
          decodePiece(getCodes().read(row, piece), row, piece, span, params));
    rest = rest.drop_front(count);
  }
  return tiles;
}

Values TableReader::decodeStrands(Value row, Piece piece, Piece span,
                                  Params params) const {
  Values strands = getCodes().readStrands(row, piece, 32);
  int64_t count = llvm::range_size(strands);
  for (auto [strand, tile] : llvm::enumerate(strands)) {
    // A parameter for each column is dealt out as the codes are.
    auto narrow = [&, first = static_cast<int64_t>(strand)](Value param) {
      if (!param || getWidth(param) == 1 || span.width != piece.width)
        return param;
      return b.shuffle(
          param, Value(),
          llvm::map_to_vector(llvm::seq(piece.width / count),
                              [&](int64_t i) { return first + i * count; }));
    };
    tile = decodePiece(
        tile, row, piece, span,
        {narrow(params.scale), narrow(params.zero), narrow(params.bias)});
  }
  return strands;
}

Value TableReader::decodePiece(Value stored, Value row, Piece piece, Piece span,
                               Params params) const {
  FieldReader codes = getCodes();
  // f32 cannot hold a 32-bit code, so an integer is taken from it first.
  std::optional<FieldReader> exactZero;
  if (layout.codes.isInteger() && layout.codes.getBits() == 32 && params.zero &&
      layout.zero[0].isInteger()) {
    exactZero.emplace(getReader(layout.zero[0]));
    params.zero = exactZero->read(row, span);
  }
  auto widen = [&](const FieldReader &reader, Value x) {
    return b.sub(b.convert(x, b.getI64Type(), reader.isUnsigned()),
                 reader.getExcess());
  };
  auto decodeOne = [&](ArrayRef<Value> v) {
    Value scale = v[1], zero = v[2], bias = v[3];
    Value x = exactZero
                  ? b.toF32(b.sub(widen(codes, v[0]), widen(*exactZero, zero)))
              : zero ? b.sub(codes.toNumber(v[0]), zero)
                     : codes.toNumber(v[0]);
    return applyParams(b, layout, x, scale, bias, roundTo);
  };
  return b.map({stored, pick(params.scale, span, piece),
                pick(params.zero, span, piece), pick(params.bias, span, piece)},
               decodeOne);
}

void TableReader::prefetch(Value row, ArrayRef<Piece> pieces,
                           bool isFar) const {
  Value first = pieces.front().column;
  int64_t columns = 0;
  for (Piece piece : pieces)
    columns += piece.width;
  if (!pieces.front().start)
    columns = pieces.back().offset + pieces.back().width - pieces[0].offset;
  bool isWhole = columns == layout.columns && !width;

  for (const Field *field : layout.getSeparate()) {
    if (field->height == kWholeDim)
      continue;
    if (isWhole)
      getReader(*field).prefetchRow(row, layout.getRowBytes(*field), isFar);
    else
      getReader(*field).prefetch(row, first, columns, isFar);
  }
  if (isWhole)
    return getCodes().prefetchRow(row, layout.getUsedBytes(), isFar);
  getCodes().prefetch(row, first, columns, isFar);
  // A block comes with its parameters. Those of a row lie side by side.
  if (layout.block == kWholeDim && !layout.scale.empty() &&
      layout.scale[0].place == Place::Row)
    getReader(layout.scale[0]).prefetch(row, first, columns, isFar);
}
