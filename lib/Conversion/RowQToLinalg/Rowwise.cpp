//===- Rowwise.cpp - Lowering of the rowwise ops --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Formulas.h"
#include "Lowerings.h"
#include "Rows.h"
#include "rowq/Runtime/Fault.h"

#include <limits>

using namespace mlir;
using namespace mlir::rowq;

namespace {
/// What quantizing one row comes to, once its extremes are known.
struct Recipe {
  /// The scale and, for integers, the bias, as they are stored.
  Values params;
  Value isRepresentable;
  /// The code is (x - `offset`) * `factor`, rounded. The offset may be null.
  Value offset;
  Value factor;

  /// As a list that a loop can carry. Only a row with a bias has an offset.
  Values flatten() const {
    Values values = {isRepresentable, factor};
    if (offset)
      values.push_back(offset);
    values.append(params);
    return values;
  }
  static Recipe unflatten(ValueRange values) {
    bool hasOffset = values.size() > 3;
    return {values.drop_front(hasOffset ? 3 : 2), values[0],
            hasOffset ? values[2] : Value(), values[1]};
  }
};
} // namespace

static Recipe getByteRecipe(TileBuilder &b, Extremes row) {
  Value span = b.sub(row.greatest, row.least);
  Value factor = b.div(b.constant(b.getF32Type(), 255), b.add(span, 1e-8));
  return {{b.div(span, 255), row.least}, b.isFinite(span), row.least, factor};
}

static Recipe getHalfRecipe(TileBuilder &b, Extremes row, CodeType code) {
  Value bias = b.convert(row.least, b.getF16Type());
  Value offset = b.toF32(bias);
  Value step = b.div(b.sub(row.greatest, offset), getRange(code).max);
  Value rounded = b.toF32(b.convert(step, b.getF16Type()));
  Value one = b.constant(b.getF32Type(), 1);
  Value scale = b.select(b.eq(rounded, 0), one, rounded);
  // A bias that is not finite makes the scale so too.
  return {{b.convert(scale, b.getF16Type()), bias},
          b.isFinite(scale),
          offset,
          b.div(one, scale)};
}

static Recipe getFp8Recipe(TileBuilder &b, Value magnitude, Value upperBound,
                           CodeType code) {
  Value bounded = b.max(magnitude, 1e-12);
  if (upperBound)
    bounded = b.min(b.read(upperBound, {}), bounded);
  Value factor = b.div(b.constant(b.getF32Type(), getRange(code).max), bounded);
  Value isRepresentable = b.bitAnd(
      b.isFinite(magnitude), b.bitAnd(b.gt(bounded, 0), b.isFinite(factor)));
  Value scale = b.div(b.constant(b.getF32Type(), 1), factor);
  return {{scale}, isRepresentable, Value(), factor};
}

/// Replaces the parameters of a row that cannot be represented.
static Values guardParams(TileBuilder &b, Values params, Value isRepresentable,
                          Value row, bool check) {
  if (check)
    b.reportIf(b.bitNot(isRepresentable), Fault::UnrepresentableRow, row);
  params[0] = b.select(isRepresentable, params[0],
                       std::numeric_limits<double>::quiet_NaN());
  if (params.size() > 1)
    params[1] = b.select(isRepresentable, params[1], 0);
  return params;
}

static Value encode(TileBuilder &b, Value x, const Recipe &recipe,
                    RowFormatAttr format) {
  CodeType code = format.getCode();
  Value y = b.toF32(x);
  if (recipe.offset)
    y = b.sub(y, recipe.offset);
  y = b.mul(y, recipe.factor);
  Value stored;
  if (isFp8(code)) {
    stored = Quantizer{code, getRange(code)}.round(b, y, Value());
  } else {
    if (format.getParamType().isF16())
      y = b.clampNumber(y, 0, getRange(code).max);
    stored = b.convert(roundToLowBits(b, y), b.getI8Type());
  }
  return b.bitcast(b.select(recipe.isRepresentable, b.bits(stored), 0),
                   stored.getType());
}

namespace {
/// A kernel that writes rows of codes, one row at a time.
struct RowKernel {
  /// `unit` is the most codes in a byte, whether read or written.
  RowKernel(TileBuilder &b, RowFormatAttr format, bool isPacked, int64_t unit)
      : b(b), format(format), isPacked(isPacked),
        cut(Cut::get(b.getTiling(), format.getColumns(), unit)) {}

  Values build(Value input, ValueRange outputs,
               function_ref<Values(Value, RowWriter &, ValueRange)> writeRow,
               function_ref<Values(Value)> prepare = {}) {
    Values views = {b.asMatrix(outputs.front())};
    for (Value param : outputs.drop_front())
      views.push_back(b.flatten(param));
    return b.forEachRow(
        views, format.getColumns() * getElementBytes(input), cut.lanes,
        [&](Value row, Value at, ValueRange state) {
          RowWriter writer(b, format, isPacked, at,
                           state.take_front(views.size()));
          return writeRow(row, writer, state.drop_front(views.size()));
        },
        prepare);
  }

  TileBuilder &b;
  RowFormatAttr format;
  bool isPacked;
  Cut cut;
};
} // namespace

Values rowq::lower(TileBuilder &b, QuantizeRowwiseOp op, ValueRange outputs) {
  RowFormatAttr format = op.getFormat();
  CodeType code = format.getCode();
  Value input = b.asMatrix(op.getInput());
  Value validRows, matrixRows;
  if (op.getValidRows()) {
    validRows = b.flatten(op.getValidRows());
    matrixRows = b.size(op.getInput(), op.getInput().getType().getRank() - 2);
  }

  RowKernel kernel(b, format, op.isPacked(),
                   op.isPacked() ? format.getCodesPerByte() : 1);
  // Reads `row`, or zeros if it holds no data.
  auto getReader = [&](Value row, bool isFirstPass) {
    Value isValid;
    if (validRows)
      isValid = b.lt(b.rem(row, matrixRows),
                     b.toIndex(b.read(validRows, b.div(row, matrixRows))));
    return [&b, input, row, isValid, isFirstPass](Value, Piece piece) {
      Value tile = isFirstPass
                       ? b.stream(input, {row, piece.column}, piece.width)
                       : b.read(input, {row, piece.column}, piece.width);
      if (!isValid)
        return tile;
      return b.map(tile,
                   [&](Value x) { return b.select(isValid, b.toF32(x), 0); });
    };
  };
  auto findRecipe = [&](Value row) {
    Extremes extremes =
        findExtremes(b, b.index(1), b.index(format.getColumns()), kernel.cut,
                     isFp8(code), getReader(row, /*isFirstPass=*/true));
    Recipe recipe =
        isFp8(code) ? getFp8Recipe(b, extremes.greatest, op.getScaleUb(), code)
        : format.getParamType().isF16() ? getHalfRecipe(b, extremes, code)
                                        : getByteRecipe(b, extremes);
    return recipe.flatten();
  };
  auto writeRow = [&](Value row, RowWriter &writer, ValueRange found) {
    Recipe recipe = Recipe::unflatten(found);
    Values params = guardParams(b, recipe.params, recipe.isRepresentable, row,
                                op.getCheck());
    auto read = getReader(row, /*isFirstPass=*/false);
    return writer.write(kernel.cut, params, [&](Piece piece) {
      return b.map(read(Value(), piece),
                   [&](Value x) { return encode(b, x, recipe, format); });
    });
  };
  return kernel.build(input, outputs, writeRow, findRecipe);
}

Values rowq::lower(TileBuilder &b, DequantizeRowwiseOp op, ValueRange outputs) {
  RowFormatAttr format = op.getFormat();
  auto reader =
      RowReader::get(b, format, op.isPacked(), op.getData(), op.getParams());
  int64_t columns = format.getColumns();
  Cut cut = Cut::get(b.getTiling(), columns, getCodesPerByte(reader.format));
  Type element = op.getType().getElementType();

  // Writes `count` columns of `row`, from `first` on, to row `at` of the slice.
  auto writeRun = [&](Value row, Value first, int64_t count, Value at,
                      ValueRange slices) {
    Values params = reader.readParams(b, row);
    Value bias = format.hasBias() ? params[1] : Value();
    auto decode = [&](Value stored) {
      return b.convert(
          dequantize(b, format.getCode(), stored, params[0], Value(), bias),
          element);
    };
    return b.forEachPiece(
        b.index(count), cut, slices, [&](Piece piece, ValueRange before) {
          Value codes = reader.readCodes(
              b, row, {b.add(first, piece.column), piece.width});
          return Values{
              b.write(b.map(codes, decode), before[0], {at, piece.column})};
        });
  };

  Value output = b.asMatrix(outputs[0]), zero = b.index(0);
  if (b.getTiling().getGrain() > 0 || columns % cut.step != 0)
    return b.forEachRow(output, columns * getElementBytes(output), cut.lanes,
                        [&](Value row, Value at, ValueRange slices) {
                          return writeRun(row, zero, columns, at, slices);
                        });

  // Each step of each row is a task.
  int64_t steps = columns / cut.step;
  Value row, first;
  return b.createKernel(
      b.mul(b.size(output, 0), steps), cut.lanes, output,
      [&](Value task) -> SmallVector<Slice> {
        row = b.div(task, steps);
        first = b.mul(b.rem(task, steps), cut.step);
        return {{{row, first}, {b.getIndexAttr(1), b.getIndexAttr(cut.step)}}};
      },
      [&](ValueRange slices) {
        return writeRun(row, first, cut.step, zero, slices);
      });
}

Values rowq::lower(TileBuilder &b, PackRowsOp op, ValueRange outputs) {
  RowFormatAttr format = op.getFormat();
  CodeType code = format.getCode();
  auto reader = RowReader::get(b, format, /*isPacked=*/false, op.getCodes(),
                               op.getParams());
  auto saturate = [&](Value stored) -> Value {
    CodeRange range = getRange(code);
    if (!isUnsigned(code))
      return b.clamp(stored, range.min, range.max);
    return arith::MinUIOp::create(b, stored,
                                  b.constant(stored.getType(), range.max));
  };
  RowKernel kernel(b, format, /*isPacked=*/true, format.getCodesPerByte());
  return kernel.build(
      reader.data, outputs, [&](Value row, RowWriter &writer, ValueRange) {
        return writer.write(
            kernel.cut, reader.readParams(b, row), [&](Piece piece) {
              Value codes = reader.readCodes(b, row, piece);
              return getBitWidth(code) < 8 ? b.map(codes, saturate) : codes;
            });
      });
}

/// Copies packed rows in `from` to rows in `to`, packed or not.
static Values copyRows(TileBuilder &b, Value rows, RowFormatAttr from,
                       RowFormatAttr to, bool isPacked, bool check,
                       ValueRange outputs) {
  auto reader = RowReader::get(b, from, /*isPacked=*/true, rows, {});
  RowKernel kernel(b, to, isPacked, from.getCodesPerByte());
  return kernel.build(
      rows, outputs, [&](Value row, RowWriter &writer, ValueRange) {
        Values params = reader.readParams(b, row);
        if (from.getParamType() != to.getParamType()) {
          Value isFinite = b.constant(b.getI1Type(), 1);
          for (Value &param : params) {
            param = b.convert(param, to.getParamType());
            isFinite = b.bitAnd(isFinite, b.isFinite(b.toF32(param)));
          }
          params = guardParams(b, params, isFinite, row, check);
        }
        return writer.write(kernel.cut, params, [&](Piece piece) {
          return reader.readCodes(b, row, piece);
        });
      });
}

Values rowq::lower(TileBuilder &b, UnpackRowsOp op, ValueRange outputs) {
  return copyRows(b, op.getRows(), op.getFormat(), op.getFormat(),
                  /*isPacked=*/false, /*check=*/false, outputs);
}

Values rowq::lower(TileBuilder &b, RepackRowsOp op, ValueRange outputs) {
  return copyRows(b, op.getRows(), op.getFormat(), op.getOutFormat(),
                  /*isPacked=*/true, op.getCheck(), outputs);
}
