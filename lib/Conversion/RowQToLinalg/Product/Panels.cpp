//===- Panels.cpp - Scores many queries, with vectors across them ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// With many queries the time goes into multiplying, so the innermost loop
// should do nothing else. A few rows are decoded into a small buffer, from
// which each word is broadcast against vectors of queries:
//
//   for each panel of rows
//     for each chunk of columns
//       for each few rows of the panel
//         staged = the chunk of those rows
//         for each tile of queries
//           scores[row][tile] += sum of staged[row][word] *
//           arranged[tile][word]
//     hand on the scores, a query at a time
//
// A word is one f32, or as many integer codes as a dot instruction takes.

#include "IntegerCodes.h"

#include <numeric>

using namespace mlir;
using namespace mlir::rowq;

int64_t rowq::getPanelSize(kernel::ProductAttr tiling) {
  // A chunk of the queries is fetched once for this many rows.
  constexpr int64_t kLeastRows = 48;
  int64_t unit = std::lcm(tiling.getPanelRows(), tiling.getSums());
  return llvm::divideCeilSigned(kLeastRows, unit) * unit;
}

namespace {
class Panels : public Scorer {
public:
  explicit Panels(const Product &product);

  Values score(Span queries, Span positions, ValueRange state,
               Consumer consumer) override;

private:
  /// The tensors that `arrange` makes, with a row for each tile of queries.
  /// Floats need only the first. The last has an element for each query, and
  /// the others one for each block of each.
  enum Part : uint8_t { Words, Starts, Scales, Sums, Totals };
  /// A task's own memory. The first two have a row for each of a panel's, and
  /// the others for each staged row.
  enum Buffer : uint8_t { Scores, Squares, Staged, RowScales, RowOffsets };

  void arrange();
  Values arrangeCodes(Value query, Value at, Value lane, ValueRange parts);
  void stageFloats(Value row, Value place, Value slot, ArrayRef<Piece> pieces,
                   Values &buffers);
  void stageCodes(Value row, Value slot, ArrayRef<Piece> pieces,
                  Values &buffers);
  Values readQueries(Part part, Value tile, Value at,
                     int64_t perLane = 1) const;
  Values addWord(Value staged, Value word, ValueRange queries, ValueRange sums);
  Value multiply(ValueRange buffers, Value group, Value tile, Value slot,
                 ArrayRef<Piece> pieces);
  Values scorePanel(Span tiles, Value first, Value end, ValueRange buffers);
  Values handOn(Span queries, Value first, Value end, ValueRange buffers,
                ValueRange state, Consumer consumer);

  const Product &product;
  TileBuilder &b;
  const TableReader &table;
  std::optional<IntegerCodes> codes;
  /// The rows that are staged, and the queries in a register and in a tile.
  int64_t numRows, vector, tileWidth;
  int64_t perWord = 1;
  /// How many columns are summed before they join the scores.
  int64_t block;
  Cut cut;
  Values arranged;
};
} // namespace

Panels::Panels(const Product &product)
    : product(product), b(product.b), table(product.table),
      codes(IntegerCodes::get(product)), numRows(product.tiling.getPanelRows()),
      vector(product.tiling.getSums()),
      tileWidth(vector * product.tiling.getPanelVectors()),
      block(product.tiling.getPanelColumns()), cut(table.getCut()) {
  cut = {std::min(cut.piece, block), block, cut.unit, /*overlap=*/false,
         /*lanes=*/1};
  if (codes && (table.getColumns() % codes->getBlock() != 0 ||
                cut.piece < codes->getPerWord()))
    codes.reset();
  if (codes) {
    perWord = codes->getPerWord();
    block = codes->getBlock();
  }
  arrange();
}

//===----------------------------------------------------------------------===//
// Queries
//===----------------------------------------------------------------------===//

Values Panels::arrangeCodes(Value query, Value at, Value lane,
                            ValueRange before) {
  Type i32 = b.getI32Type();
  auto arrangeBlock = [&](Value column, ValueRange state) {
    Values parts = state;
    Value tile =
        product.queries.readCodes(query, column, block, codes->getType());
    Value first = b.add(b.mul(column, tileWidth), b.mul(lane, perWord));
    for (auto [i, word] : llvm::enumerate(b.regroup(tile, perWord)))
      parts[Words] = b.write(
          word, parts[Words],
          {at, b.add(first, static_cast<int64_t>(i) * perWord * tileWidth)});
    Value count = b.reduce(
        b.map(tile, [&](Value x) { return b.convert(x, i32); }),
        b.constant(i32, 0), [&](Value x, Value y) { return b.add(x, y); });
    Value scale = product.queries.readScale(query, column);
    Value sum = b.mul(b.toF32(count), scale);
    Value place = b.add(b.mul(b.div(column, block), tileWidth), lane);
    for (auto [part, value] :
         {std::pair(Starts, b.mul(count, -codes->getCentre())),
          {Scales, scale},
          {Sums, sum}})
      parts[part] = b.write(value, parts[part], {at, place});
    parts[Totals] = b.add(parts[Totals], sum);
    return parts;
  };
  Values parts = before;
  parts[Totals] = b.constant(b.getF32Type(), 0);
  parts = b.loop(0, table.getColumns(), block, parts, arrangeBlock);
  parts[Totals] = b.write(parts[Totals], before[Totals], {at, lane});
  return parts;
}

void Panels::arrange() {
  int64_t columns = table.getColumns();
  Type f32 = b.getF32Type();
  Value count = product.queries.getCount();
  auto create = [&](int64_t perQuery, Type type) {
    return b.createMatrix(b.ceilDiv(count, tileWidth), perQuery * tileWidth,
                          type);
  };
  Values outputs = {create(columns, codes ? codes->getType() : f32)};
  if (codes)
    outputs.append({create(columns / block, b.getI32Type()),
                    create(columns / block, f32), create(columns / block, f32),
                    create(1, f32)});
  // The last tile is filled up with the last query.
  auto getQuery = [&](Value tile, Term lane) {
    return b.min(b.add(b.mul(tile, tileWidth), lane), b.sub(count, 1));
  };
  auto arrangeTile = [&](Value tile, Value at, ValueRange slices) {
    if (codes)
      return b.loop(0, tileWidth, 1, slices, [&](Value lane, ValueRange parts) {
        return arrangeCodes(getQuery(tile, lane), at, lane, parts);
      });
    return b.loop(0, columns, 1, slices, [&](Value column, ValueRange outer) {
      return b.loop(0, tileWidth, 1, outer, [&](Value lane, ValueRange parts) {
        return Values{
            b.write(product.queries.readValues(getQuery(tile, lane), column, 1),
                    parts[Words], {at, b.add(b.mul(column, tileWidth), lane)})};
      });
    });
  };
  arranged =
      b.forEachRow(outputs, 4 * columns * tileWidth, /*lanes=*/1, arrangeTile);
}

/// The registers for entry `at` of a tile, which is `perLane` elements a query.
Values Panels::readQueries(Part part, Value tile, Value at,
                           int64_t perLane) const {
  Value first = b.mul(at, tileWidth * perLane);
  return llvm::map_to_vector(llvm::seq(tileWidth / vector), [&](int64_t i) {
    return b.read(arranged[part], {tile, b.add(first, i * vector * perLane)},
                  vector * perLane);
  });
}

//===----------------------------------------------------------------------===//
// Rows
//===----------------------------------------------------------------------===//

/// `row` is at `place` in the panel, and goes to `slot` among the staged rows.
void Panels::stageFloats(Value row, Value place, Value slot,
                         ArrayRef<Piece> pieces, Values &buffers) {
  Values tiles = table.decode(row, pieces);
  for (auto [piece, tile] : llvm::zip_equal(pieces, tiles))
    buffers[Staged] = b.write(tile, buffers[Staged],
                              {slot, b.index(piece.offset % cut.step)});
  if (product.metric != Metric::Cosine)
    return;
  Value zero = b.index(0);
  Value total = b.read(buffers[Squares], {place, zero});
  for (ArrayRef<Value> rest = tiles; !rest.empty();) {
    ArrayRef<Value> alike = rest.take_while(
        [&](Value tile) { return getWidth(tile) == getWidth(rest.front()); });
    Value sums =
        b.splat(b.constant(b.getF32Type(), 0), getWidth(alike.front()));
    for (Value tile : alike)
      sums = product.addTerms(tile, tile, sums);
    total = b.add(total, b.sumEach(sums));
    rest = rest.drop_front(alike.size());
  }
  buffers[Squares] = b.write(total, buffers[Squares], {place, zero});
}

void Panels::stageCodes(Value row, Value slot, ArrayRef<Piece> pieces,
                        Values &buffers) {
  for (Piece piece : pieces) {
    Value tile = codes->convert(table.getCodes().read(row, piece));
    buffers[Staged] =
        b.write(b.reinterpret(tile, b.getI32Type()), buffers[Staged],
                {slot, b.index(piece.offset % cut.step / perWord)});
  }
  if (table.isRowwise())
    return;
  for (ArrayRef<Piece> rest = pieces; !rest.empty();) {
    auto [span, count] = table.getParamSpan(rest);
    rest = rest.drop_front(count);
    if (span.offset % block != 0)
      continue;
    IntegerCodes::Params params = codes->readParams(row, span);
    int64_t blocks = llvm::divideCeilSigned(span.width, block);
    for (auto [buffer, param] :
         {std::pair(RowScales, params.scale), {RowOffsets, params.offset}}) {
      if (!param)
        continue;
      Value tile = b.shuffle(
          param, Value(),
          llvm::map_to_vector(llvm::seq(blocks),
                              [&, width = getWidth(param)](int64_t i) {
                                return i * width / blocks;
                              }));
      buffers[buffer] =
          b.write(tile, buffers[buffer],
                  {slot, b.index(span.offset % cut.step / block)});
    }
  }
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

/// The sums are a register for each row and each of `queries`, which vary
/// fastest.
Values Panels::addWord(Value staged, Value word, ValueRange queries,
                       ValueRange before) {
  Values sums;
  for (int64_t row : llvm::seq(numRows)) {
    Value value = b.read(staged, {b.index(row), word});
    if (codes)
      value = b.reinterpret(b.splat(value, vector), codes->getType());
    for (Value query : queries) {
      Value sum = before[sums.size()];
      sums.push_back(codes ? codes->dot(value, query, sum)
                           : product.addTerms(value, query, sum));
    }
  }
  return sums;
}

/// Adds the staged chunk times `tile` to the scores of the rows from `group`
/// on, whose queries start at `slot`.
Value Panels::multiply(ValueRange buffers, Value group, Value tile, Value slot,
                       ArrayRef<Piece> pieces) {
  int64_t columns = pieces.back().offset % cut.step + pieces.back().width;
  int64_t words = std::min(block, columns) / perWord;
  int64_t perTile = tileWidth / vector;
  bool hasParams = codes && !table.isRowwise();
  auto addBlock = [&](Value number, ValueRange state) -> Values {
    Value column = b.add(pieces.front().column, b.mul(number, block));
    auto readOfBlock = [&](Part part, bool isNeeded) {
      return isNeeded ? readQueries(part, tile, b.div(column, block))
                      : Values(perTile);
    };
    Values starts =
        codes ? readOfBlock(Starts, true)
              : Values(perTile, b.splat(b.constant(b.getF32Type(), 0), vector));
    Values sums;
    for (int64_t row = 0; row < numRows; ++row)
      sums.append(starts);
    auto addNext = [&](Value word, ValueRange current) {
      return addWord(buffers[Staged], b.add(b.mul(number, words), word),
                     readQueries(Words, tile,
                                 b.add(b.div(column, perWord), word), perWord),
                     current);
    };
    sums = b.loop(0, words, 1, sums, addNext);

    bool hasOffset = hasParams && codes->hasOffset();
    Values scales = readOfBlock(Scales, codes.has_value());
    Values querySums = readOfBlock(Sums, hasOffset);
    Value scores = state[0];
    for (int64_t row : llvm::seq(numRows)) {
      auto readOfRow = [&](Buffer buffer, bool isNeeded) {
        return isNeeded ? b.read(buffers[buffer], {b.index(row), number})
                        : Value();
      };
      IntegerCodes::Params params{readOfRow(RowScales, hasParams),
                                  readOfRow(RowOffsets, hasOffset)};
      for (int64_t i : llvm::seq(perTile)) {
        Values at = {b.add(group, row), b.add(slot, i * vector)};
        Value score = b.read(scores, at, vector), sum = sums[row * perTile + i];
        score =
            codes
                ? codes->addScaled(score, sum, params, scales[i], querySums[i])
                : b.map({score, sum},
                        [&](ArrayRef<Value> v) { return b.add(v[0], v[1]); });
        scores = b.write(score, scores, at);
      }
    }
    return {scores};
  };
  return b.loop(0, llvm::divideCeilSigned(columns, block), 1, buffers[Scores],
                addBlock)[0];
}

/// Sums the panel at `first` against `tiles`, into the buffers.
Values Panels::scorePanel(Span tiles, Value first, Value end,
                          ValueRange before) {
  int64_t size = getPanelSize(product.tiling);
  Value zero = b.constant(b.getF32Type(), 0);
  Values buffers =
      b.loop(0, size, 1, before, [&](Value place, ValueRange state) {
        Values cleared = state;
        cleared[Scores] =
            b.loop(0, b.mul(b.sub(tiles.end, tiles.begin), tileWidth), vector,
                   state[Scores], [&](Value at, ValueRange scores) {
                     return Values{b.write(b.splat(zero, vector), scores[0],
                                           {place, at})};
                   })[0];
        if (product.metric == Metric::Cosine)
          cleared[Squares] =
              b.write(zero, cleared[Squares], {place, b.index(0)});
        return cleared;
      });

  auto scoreGroup = [&](ArrayRef<Piece> pieces, Value group, ValueRange outer) {
    Values staged =
        b.loop(0, numRows, 1, outer, [&](Value slot, ValueRange state) {
          Value place = b.add(group, slot), position = b.add(first, place);
          Value row = product.getRow(position, end);
          if (b.getTiling().getPrefetch() > 0)
            table.prefetch(product.getRowAhead(row, position, size), pieces,
                           /*isFar=*/true);
          Values current = state;
          if (codes)
            stageCodes(row, slot, pieces, current);
          else
            stageFloats(row, place, slot, pieces, current);
          return current;
        });
    return b.loop(
        tiles.begin, tiles.end, 1, staged, [&](Value tile, ValueRange state) {
          Values current = state;
          current[Scores] =
              multiply(state, group, tile,
                       b.mul(b.sub(tile, tiles.begin), tileWidth), pieces);
          return current;
        });
  };
  Value count = b.min(b.sub(end, first), size);
  return b.forEachStep(b.index(table.getColumns()), cut, buffers,
                       [&](ArrayRef<Piece> pieces, ValueRange outer) {
                         return b.loop(0, count, numRows, outer,
                                       [&](Value group, ValueRange state) {
                                         return scoreGroup(pieces, group,
                                                           state);
                                       });
                       });
}

Values Panels::handOn(Span queries, Value first, Value end, ValueRange buffers,
                      ValueRange state, Consumer consumer) {
  Value count = b.min(b.sub(end, first), getPanelSize(product.tiling));
  return b.loop(0, count, vector, state, [&](Value place, ValueRange outer) {
    auto gather = [&](Buffer buffer, Value column) {
      return b.interleave(
          llvm::map_to_vector(llvm::seq(vector), [&](int64_t i) {
            return b.read(buffers[buffer], {b.add(place, i), column});
          }));
    };
    Round round = product.getRound(b.add(first, place), end, vector);
    TakeScores take = consumer(round);
    Value squares = product.metric == Metric::Cosine
                        ? gather(Squares, b.index(0))
                        : Value();
    std::function<Value(Value, Value)> applyRows;
    if (codes && table.isRowwise())
      applyRows = codes->prepareRows(round.rows);
    return b.loop(queries.begin, queries.end, 1, outer,
                  [&](Value query, ValueRange inner) {
                    Value sums = gather(Scores, b.sub(query, queries.begin));
                    if (applyRows)
                      sums = applyRows(sums, b.read(arranged[Totals],
                                                    {b.div(query, tileWidth),
                                                     b.rem(query, tileWidth)}));
                    return take(query, product.finish(query, sums, squares),
                                inner);
                  });
  });
}

Values Panels::score(Span queries, Span positions, ValueRange state,
                     Consumer consumer) {
  Type f32 = b.getF32Type();
  int64_t size = getPanelSize(product.tiling);
  Span tiles{b.div(queries.begin, tileWidth),
             b.ceilDiv(queries.end, tileWidth)};
  return b.loop(
      positions.begin, positions.end, size, state,
      [&](Value first, ValueRange current) {
        Values buffers = {
            b.createMatrix(size, product.tiling.getTaskQueries(), f32),
            b.createMatrix(size, 1, f32),
            b.createMatrix(numRows, cut.step / perWord,
                           codes ? b.getI32Type() : f32),
            b.createMatrix(numRows, cut.step / block, f32),
            b.createMatrix(numRows, cut.step / block, f32)};
        buffers = scorePanel(tiles, first, positions.end, buffers);
        return handOn(queries, first, positions.end, buffers, current,
                      consumer);
      });
}

std::unique_ptr<Scorer> rowq::createPanels(const Product &product) {
  return std::make_unique<Panels>(product);
}
