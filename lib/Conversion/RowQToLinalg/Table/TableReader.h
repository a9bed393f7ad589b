//===- TableReader.h - The one way in which kernels read tables -*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_TABLE_TABLEREADER_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_TABLE_TABLEREADER_H

#include "FieldReader.h"
#include "rowq/Dialect/IR/RowQOps.h"

namespace mlir::rowq {

/// The width of a table in a plain format, where only the run knows it. The
/// table is otherwise like the one that its layout describes.
struct OpenWidth {
  Value columns, rowBytes;
  /// How many bytes later in a row its parameters lie than the layout says.
  Value paramShift;
  /// A row is `steps` steps of `pieces` whole pieces, some of which overlap.
  /// In a team, a step is one lane's share.
  Value steps;
  int64_t pieces;
};

/// How bytes become values. It knows nothing of which rows are wanted, or why.
///
/// For a piece of a row it gives the codes, in the order that is cheapest to
/// unpack, and the parameters that hold for them. The caller decides whether to
/// apply those to each value or to a sum, and puts the strands in order once.
class TableReader {
public:
  TableReader(TileBuilder &b, const TableRef &table);
  /// A table in the bytes `buffer`. `bases` says where its rows start, and then
  /// where each of its separate tensors does.
  TableReader(TileBuilder &b, RowFormatAttr format, Value buffer,
              ValueRange bases, Value numRows,
              std::optional<OpenWidth> width = std::nullopt);

  /// Reads a copy of some bytes of one row, which `buffer` has as if the row
  /// started at `base`. It holds the codes, or whole blocks if there are any.
  TableReader withCopy(Value buffer, Value base) const;
  /// Reads codes in column order. That takes longer than reading strands, but
  /// not as long as also interleaving them.
  TableReader inColumnOrder() const;

  const Layout &getLayout() const { return layout; }
  /// If so, the layout's sizes are only near those of the table.
  bool hasOpenWidth() const { return width.has_value(); }
  const std::optional<OpenWidth> &getOpenWidth() const { return width; }
  /// The tensor that holds the codes.
  Value getData() const { return storages.front().data; }
  int64_t getColumns() const { return layout.columns; }
  Value getNumRows() const { return numRows; }
  /// What one row takes in all of the table's tensors.
  static int64_t getBytesPerRow(const Layout &layout);
  /// Cuts up rows so that each piece has one value of each parameter, or one
  /// for each column.
  static Cut getCut(const Layout &layout, kernel::TilingAttr tiling);
  Cut getCut() const { return getCut(layout, b.getTiling()); }
  /// Calls `body` on runs of pieces that together cover a row.
  Values
  forEachStep(ValueRange state,
              function_ref<Values(ArrayRef<Piece>, ValueRange)> body) const;

  /// Whether the values of each piece are its codes times one number plus
  /// another, with no rounding that a sum would have to repeat.
  bool isLinear() const;
  /// Whether all of the table has the same scale, and no bias.
  bool isUniform() const;
  /// Whether every row has one value of each parameter, at most.
  bool isRowwise() const;

  /// The bits that a code's value needs, which may be fewer than it is kept in.
  int64_t getCodeBits() const {
    return codeBits.value_or(layout.codes.getBits());
  }
  FieldReader getCodes() const { return getReader(layout.codes); }
  FieldReader getReader(const Field &field) const;

  /// As f32; any may be null. Each is a scalar, or a tile with an element for
  /// each group of columns.
  struct Params {
    Value scale, zero, bias;
  };
  /// The columns around the first of `pieces` whose parameters are best worked
  /// out at once, and how many of the pieces those serve.
  std::pair<Piece, size_t> getParamSpan(ArrayRef<Piece> pieces) const;
  Params readParams(Value row, Piece span) const;
  /// What holds for `piece`, out of a `param` that holds for `span`.
  Value pick(Value param, Piece span, Piece piece) const;

  /// The exact f32 values of each of `pieces`. `ofRow` may give the parameters
  /// of a rowwise table, to spare a loop over steps from reading them again.
  Values decode(Value row, ArrayRef<Piece> pieces,
                std::optional<Params> ofRow = std::nullopt) const;
  /// The values of `piece` as strands, given the `params` of a span around it.
  Values decodeStrands(Value row, Piece piece, Piece span, Params params) const;

  /// Prefetches all that `pieces`, which are consecutive, need.
  void prefetch(Value row, ArrayRef<Piece> pieces, bool isFar) const;

private:
  Piece getSpanAround(Piece piece) const;
  Value decodePiece(Value stored, Value row, Piece piece, Piece span,
                    Params params) const;
  Value multiply(ArrayRef<Field> factors, Value row, Piece span) const;

  TileBuilder &b;
  const Layout &layout;
  /// For each `Place`.
  std::array<Storage, 1 + std::size(kSeparatePlaces)> storages;
  Value numRows;
  Type roundTo;
  std::optional<unsigned> codeBits;
  std::optional<OpenWidth> width;
  std::optional<Storage> copy;
};

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_TABLE_TABLEREADER_H
