//===- Rowwise.cpp - Lowering of the rowwise ops --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A row's codes depend on its scale, and that on all of its values. So a plain
// row is read twice, the second time from the cache:
//
//   %recipe = RowRecipe(extremes(%x[%row]))
//   for each piece: write(%recipe.encode(%x[%row, piece]))
//
// A format of blocks needs only one pass, because a block is read into tiles
// that serve both steps. The other ops here join a `TableReader` to a
// `RowWriter` or to a plain result, and so leave the layout of the bytes to
// those.
//
//===----------------------------------------------------------------------===//

#include "Epilogue.h"
#include "Lowerings.h"
#include "Table/Recipes.h"
#include "Table/TableReader.h"
#include "rowq/Support/Fault.h"

using namespace mlir;
using namespace mlir::rowq;

static void checkRow(TileBuilder &b, Value isRepresentable, Value row,
                     bool check) {
  if (check)
    b.reportIf(b.bitNot(isRepresentable), Fault::UnrepresentableRow, row);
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
  Value input = b.asMatrix(op.getInput());
  Value minMax = op.getMinMax() ? b.asMatrix(op.getMinMax()) : Value();
  Value validRows, matrixRows;
  if (op.getValidRows()) {
    validRows = b.flatten(op.getValidRows());
    matrixRows = b.size(op.getInput(), op.getInput().getType().getRank() - 2);
  }
  auto isValid = [&](Value row) {
    return b.lt(b.rem(row, matrixRows),
                b.toIndex(b.read(validRows, b.div(row, matrixRows))));
  };
  // Reads `row`, or zeros if it holds no data.
  auto getReader = [&](Value row, bool isFirstPass) {
    Value hasData = validRows ? isValid(row) : Value();
    return [&b, input, row, hasData, isFirstPass](Value, Piece piece) {
      Value tile = isFirstPass
                       ? b.stream(input, {row, piece.column}, piece.width)
                       : b.read(input, {row, piece.column}, piece.width);
      if (!hasData)
        return tile;
      return b.map(tile,
                   [&](Value x) { return b.select(hasData, b.toF32(x), 0); });
    };
  };

  RowKernel kernel(b, format, op.isPacked(),
                   op.isPacked() ? getCodesPerByte(format) : 1);
  if (!format.getPlain()) {
    const Layout &layout = format.getLayout();
    kernel.cut.stepByBlock(b.getTiling(), layout.columns, layout.block,
                           layout.getRun());
    return kernel.build(
        input, outputs, [&](Value row, RowWriter &writer, ValueRange) {
          auto read = getReader(row, /*isFirstPass=*/true);
          return writer.writeBlocks(kernel.cut, [&](ArrayRef<Piece> pieces) {
            Values tiles = llvm::map_to_vector(pieces, [&](Piece piece) {
              return b.map(read(Value(), piece),
                           [&](Value x) { return b.toF32(x); });
            });
            EncodedBlock encoded = encodeBlock(b, format, tiles);
            checkRow(b, encoded.isRepresentable, row, op.getCheck());
            return encoded.block;
          });
        });
  }

  auto findRecipe = [&](Value row) {
    auto read = getReader(row, /*isFirstPass=*/true);
    Value columns = b.index(format.getColumns());
    bool isSymmetric = isFp8(format.getCode());
    bool mayReread = format.getColumns() * getElementBytes(input) <=
                     b.getTiling().getReread();
    Extremes extremes = mayReread && !isSymmetric
                            ? findExtremesBySign(b, columns, kernel.cut, read)
                            : findExtremes(b, b.index(1), columns, kernel.cut,
                                           isSymmetric, read);
    if (!minMax)
      return RowRecipe::get(b, format, extremes, op.getScaleUb()).flatten();
    Extremes given{b.read(minMax, {row, b.index(0)}),
                   b.read(minMax, {row, b.index(1)})};
    return RowRecipe::getForRange(b, format, extremes, given,
                                  validRows ? isValid(row) : Value(),
                                  op.getScaleUb())
        .flatten();
  };
  auto writeRow = [&](Value row, RowWriter &writer, ValueRange found) {
    RowRecipe recipe = RowRecipe::unflatten(found);
    checkRow(b, recipe.isRepresentable, row, op.getCheck());
    Values params =
        markUnrepresentable(b, recipe.params, recipe.isRepresentable);
    auto read = getReader(row, /*isFirstPass=*/false);
    return writer.write(kernel.cut, params, [&](Piece piece) {
      return b.map(read(Value(), piece), [&](Value x) {
        return recipe.encode(b, format, x, /*saturates=*/minMax != nullptr);
      });
    });
  };
  return kernel.build(input, outputs, writeRow, findRecipe);
}

Values rowq::lower(TileBuilder &b, DequantizeRowwiseOp op, ValueRange outputs) {
  TableReader table(b, op.describeTables().front());
  int64_t columns = table.getColumns();
  Cut cut = table.getCut();
  std::function<Value(Value)> finish =
      Epilogue{op.getType().getElementType()}.prepare(b);

  // Writes all of `row`, or one step from `first` on, to row `at` of the slice.
  auto writeRun = [&](Value row, Value first, int64_t count, Value at,
                      ValueRange slices) {
    std::optional<TableReader::Params> ofRow;
    if (table.isRowwise())
      ofRow = table.readParams(row, b.getPiece(0, 1));
    auto writeStep = [&](ArrayRef<Piece> pieces, ValueRange before) {
      // A step starts at a multiple of its length.
      auto sources = llvm::map_to_vector(pieces, [&](Piece piece) {
        return first ? b.getPiece(first, count & -count, piece.offset,
                                  piece.width)
                     : piece;
      });
      Value written = before[0];
      Values tiles = table.decode(row, sources, ofRow);
      for (auto [piece, tile] : llvm::zip_equal(pieces, tiles))
        written = b.write(finish(tile), written, {at, piece.column});
      return Values{written};
    };
    return b.forEachStep(b.index(count), cut, slices, writeStep);
  };

  Value output = b.asMatrix(outputs[0]), zero = b.index(0);
  if (b.getTiling().getGrain() > 0 || cut.lanesTakeSteps ||
      columns % cut.step != 0)
    return b.forEachRow(output, columns * getElementBytes(output), cut.lanes,
                        [&](Value row, Value at, ValueRange slices) {
                          return writeRun(row, Value(), columns, at, slices);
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

/// The scale and the bias of a plain row, as they are stored.
static Values readRowParams(TileBuilder &b, const TableReader &table,
                            Value row) {
  return llvm::map_to_vector(
      table.getLayout().getParams(), [&](const Field *field) {
        return table.getReader(*field).read(row, b.getPiece(0, 1));
      });
}

Values rowq::lower(TileBuilder &b, PackRowsOp op, ValueRange outputs) {
  RowFormatAttr format = op.getFormat();
  CodeType code = format.getCode();
  TableReader table(b, op.describeTables().front());
  RowKernel kernel(b, format, /*isPacked=*/true, getCodesPerByte(format));
  return kernel.build(
      op.getCodes(), outputs, [&](Value row, RowWriter &writer, ValueRange) {
        return writer.write(
            kernel.cut, readRowParams(b, table, row), [&](Piece piece) {
              return saturateCodes(b, table.getCodes().readUnpacked(row, piece),
                                   code);
            });
      });
}

/// Copies the packed rows of `source` to rows in `to`, packed or not.
static Values copyRows(TileBuilder &b, const TableRef &source, RowFormatAttr to,
                       bool isPacked, bool check, ValueRange outputs) {
  TableReader table(b, source);
  RowKernel kernel(b, to, isPacked, getCodesPerByte(to));
  return kernel.build(
      source.data, outputs, [&](Value row, RowWriter &writer, ValueRange) {
        Values params = readRowParams(b, table, row);
        if (source.format.getParamType() != to.getParamType())
          checkRow(b, convertParams(b, params, to.getParamType()), row, check);
        return writer.write(kernel.cut, params, [&](Piece piece) {
          return table.getCodes().readUnpacked(row, piece);
        });
      });
}

Values rowq::lower(TileBuilder &b, UnpackRowsOp op, ValueRange outputs) {
  return copyRows(b, op.describeTables().front(), op.getFormat(),
                  /*isPacked=*/false, /*check=*/false, outputs);
}

Values rowq::lower(TileBuilder &b, RepackRowsOp op, ValueRange outputs) {
  return copyRows(b, op.describeTables().front(), op.getOutFormat(),
                  /*isPacked=*/true, op.getCheck(), outputs);
}
