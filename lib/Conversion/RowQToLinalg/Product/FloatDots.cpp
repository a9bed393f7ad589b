//===- FloatDots.cpp - A step of dots, in f32 -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Every table can be scored this way: its exact values meet the query in an
// fma. They stay in strands, and it is the query that is put in their order,
// once.

#include "Dots.h"

using namespace mlir;
using namespace mlir::rowq;

namespace {
class FloatStep : public DotStep {
public:
  explicit FloatStep(const Product &product);

  int64_t getColumns() const override { return width; }
  void arrange(int64_t columns, int64_t numLanes) override;
  void startRows(ValueRange rows) override;
  Values add(Value start, ValueRange rows, ValueRange queries,
             ValueRange sums) override;

private:
  Value locate(Value start, int64_t offset) const;

  const Product &product;
  TileBuilder &b;
  const TableReader &table;
  int64_t piece, width, strands;
  /// The floats of a query that are loaded at once.
  int64_t load;
  int64_t lanes = 1;
  Value arranged;
  SmallVector<TableReader::Params> ofRows;
};
} // namespace

FloatStep::FloatStep(const Product &product)
    : product(product), b(product.b), table(product.table),
      load(std::max<int64_t>(product.tiling.getSums(), 4)) {
  // Eight codes of any width are whole bytes.
  constexpr int64_t kLeastStep = 8;
  kernel::TilingAttr tiling = b.getTiling();
  Cut cut = table.getCut();
  piece = cut.piece / (cut.lanesTakeSteps ? 1 : cut.lanes);
  width = std::max({floorToPowerOf2(tiling.getVector() * tiling.getUnroll()),
                    piece, load, kLeastStep});
  // Narrow pieces of 3-bit codes have strands only where none crosses a byte.
  strands = std::max<int64_t>(table.getCodes().getNumStrands(width, piece), 1);
}

/// Where the step at `start` has the load for `offset`. The lanes' loads lie
/// side by side.
Value FloatStep::locate(Value start, int64_t offset) const {
  if (lanes == 1)
    return b.add(start, offset);
  Value lane = b.rem(b.div(start, width), lanes);
  Value first = b.mul(b.div(start, width * lanes), width * lanes);
  return b.add(b.add(first, b.mul(lane, load)), offset * lanes);
}

void FloatStep::arrange(int64_t columns, int64_t numLanes) {
  lanes = numLanes;
  auto order = llvm::map_to_vector(llvm::seq(width), [&](int64_t i) {
    int64_t at = i % piece, length = piece / strands;
    return i - at + at % length * strands + at / length;
  });
  auto arrangeStep = [&](Value query, Value at, Value start, Value slice) {
    Values tiles =
        readInOrder(b, start, order, load, [&](Value column, int64_t count) {
          return product.queries.readValues(query, column, count);
        });
    for (int64_t i : llvm::seq(width / load))
      slice = b.write(tiles[i], slice, {at, locate(start, i * load)});
    return Values{slice};
  };
  arranged = b.forEachRow(
      b.createMatrix(product.queries.getCount(),
                     llvm::divideCeilSigned(columns, width * lanes) * width *
                         lanes,
                     b.getF32Type()),
      4 * columns, lanes, [&](Value query, Value at, ValueRange slice) {
        return b.loopAcrossLanes(0, columns, width, lanes, slice,
                                 [&](Value start, ValueRange current) {
                                   return arrangeStep(query, at, start,
                                                      current[0]);
                                 });
      })[0];
}

void FloatStep::startRows(ValueRange rows) {
  if (table.isRowwise())
    ofRows = llvm::map_to_vector(rows, [&](Value row) {
      return table.readParams(row, b.getPiece(0, 1));
    });
}

Values FloatStep::add(Value start, ValueRange rows, ValueRange queries,
                      ValueRange before) {
  SmallVector<Piece> pieces;
  for (int64_t offset = 0; offset < width; offset += piece)
    pieces.push_back(b.getPiece(start, width, offset, piece));
  int64_t vector = product.tiling.getSums();
  Values sums = before;

  // Few values are alive at a time: each row's are used once they fill a load.
  SmallVector<Values> values(rows.size());
  int64_t done = 0;
  auto use = [&](int64_t end) {
    for (Values &tiles : values)
      tiles = b.regroup(tiles, vector);
    for (int64_t next = 0; done < end; done += load) {
      auto loaded = llvm::map_to_vector(queries, [&](Value query) {
        return b.regroup(b.read(arranged, {query, locate(start, done)}, load),
                         vector);
      });
      for (int64_t part = 0; part < load / vector; ++part, ++next)
        addFloatTerms(product,
                      llvm::map_to_vector(
                          values, [&](const Values &v) { return v[next]; }),
                      llvm::map_to_vector(
                          loaded, [&](const Values &v) { return v[part]; }),
                      sums);
    }
    values.assign(rows.size(), Values());
  };

  int64_t decoded = 0;
  for (ArrayRef<Piece> rest = pieces; !rest.empty();) {
    auto [span, count] = table.getParamSpan(rest);
    SmallVector<TableReader::Params> params = ofRows;
    for (Value row : table.isRowwise() ? ValueRange() : rows)
      params.push_back(table.readParams(row, span));
    for (Piece next : rest.take_front(count)) {
      for (auto [row, own, tiles] : llvm::zip_equal(rows, params, values)) {
        Values parts = table.decodeStrands(row, next, span, own);
        tiles.append(strands > 1 ? parts : Values{b.interleave(parts)});
      }
      decoded += piece;
      if (decoded % load == 0)
        use(decoded);
    }
    rest = rest.drop_front(count);
  }
  return sums;
}

std::unique_ptr<DotStep> rowq::createFloatStep(const Product &product) {
  return std::make_unique<FloatStep>(product);
}
