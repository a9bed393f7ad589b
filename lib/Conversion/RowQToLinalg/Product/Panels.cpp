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

#include "PanelQueries.h"

#include <numeric>

using namespace mlir;
using namespace mlir::rowq;

int64_t rowq::getPanelSize(kernel::ProductAttr tiling) {
  // A chunk of the queries is fetched once for this many rows.
  constexpr int64_t kLeastRows = 48;
  int64_t unit = std::lcm(tiling.getPanelRows(), tiling.getSums());
  return llvm::divideCeilSigned(kLeastRows, unit) * unit;
}

static std::optional<IntegerCodes> getCodes(const Product &product) {
  std::optional<IntegerCodes> codes = IntegerCodes::get(product);
  int64_t run = product.table.getLayout().getRun();
  if (codes && product.table.getColumns() % codes->getBlock() == 0 &&
      (run == kWholeDim || run >= codes->getPerWord()))
    return codes;
  return std::nullopt;
}

/// Each step is a chunk.
static Cut getChunks(const Product &product) {
  Cut cut = product.table.getCut();
  if (std::optional<IntegerCodes> codes = getCodes(product)) {
    // The tiling's pieces are for floats, and would not fill a register here.
    int64_t run = product.table.getLayout().getRun();
    cut.piece = std::max(product.tiling.getSums() * codes->getPerWord(),
                         codes->getBlock());
    cut.piece = run == kWholeDim ? cut.piece : std::min(cut.piece, run);
  }
  int64_t chunk = product.tiling.getPanelColumns();
  return {std::min(cut.piece, chunk), chunk, cut.unit, /*overlap=*/false,
          /*lanes=*/1};
}

bool rowq::canFoldPanels(const Product &product) {
  return getCodes(product).has_value();
}

namespace {
class Panels : public Scorer {
public:
  Panels(const Product &product, int64_t fold)
      : product(product), b(product.b), table(product.table),
        codes(getCodes(product)), cut(getChunks(product)), fold(fold),
        arranged(product, codes ? &*codes : nullptr, fold),
        numRows(product.tiling.getPanelRows()), vector(arranged.vector),
        tileWidth(arranged.tileWidth), perWord(codes ? codes->getPerWord() : 1),
        block(codes ? codes->getBlock() : cut.step) {}

  Values score(Span queries, Span positions, ValueRange state,
               Consumer consumer) override;

private:
  using Part = PanelQueries::Part;
  /// A task's own memory. The first two have a row for each of a panel's, and
  /// the others for each staged row.
  enum Buffer : uint8_t { Scores, Squares, Staged, RowScales, RowOffsets };

  /// What is staged at one time: a chunk of the rows from `place` on.
  struct Group {
    Span panel;
    Value place;
    ArrayRef<Piece> pieces;
  };

  void stageFloats(Value row, Value place, Value line, ArrayRef<Piece> pieces,
                   Values &buffers);
  void stageCodes(Value row, Value line, ArrayRef<Piece> pieces,
                  Values &buffers);
  Values addWord(Value staged, Value word, ValueRange queries, ValueRange sums);
  Value multiply(ValueRange buffers, Group group, Value tile, Value slot);
  Values clear(ValueRange buffers, Value numSlots);
  Values stage(ValueRange buffers, Group group);
  Values scorePanel(Span tiles, Span panel, ValueRange buffers);
  /// Whether the next panel is fetched a few lines at a time, between products.
  /// Fetched as rows are staged, it would come in bursts that stall the short
  /// products of integers.
  bool streams() const {
    return codes && !product.candidates && b.getTiling().getPrefetch() > 0;
  }
  Values handOn(Span queries, Span panel, ValueRange buffers, ValueRange state,
                Consumer consumer);

  const Product &product;
  TileBuilder &b;
  const TableReader &table;
  std::optional<IntegerCodes> codes;
  Cut cut;
  int64_t fold;
  PanelQueries arranged;
  /// The rows that are staged, and the slots in a register and in a tile.
  int64_t numRows, vector, tileWidth;
  int64_t perWord;
  /// How many columns are summed before they join the scores.
  int64_t block;
};
} // namespace

//===----------------------------------------------------------------------===//
// Rows
//===----------------------------------------------------------------------===//

/// `row` is at `place` in the panel, and goes to `line` among the staged rows.
void Panels::stageFloats(Value row, Value place, Value line,
                         ArrayRef<Piece> pieces, Values &buffers) {
  Values tiles = table.decode(row, pieces);
  for (auto [piece, tile] : llvm::zip_equal(pieces, tiles))
    buffers[Staged] = b.write(tile, buffers[Staged],
                              {line, b.index(piece.offset % cut.step)});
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

void Panels::stageCodes(Value row, Value line, ArrayRef<Piece> pieces,
                        Values &buffers) {
  for (Piece piece : pieces) {
    Value tile = codes->convert(table.getCodes().read(row, piece));
    buffers[Staged] =
        b.write(b.reinterpret(tile, b.getI32Type()), buffers[Staged],
                {line, b.index(piece.offset % cut.step / perWord)});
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
      Value tile = b.stretch(param, blocks);
      buffers[buffer] =
          b.write(tile, buffers[buffer],
                  {line, b.index(span.offset % cut.step / block)});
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
    Value value = b.read(staged, {b.index(row), b.mul(word, fold)}, fold);
    if (codes) {
      // One load fills a register with the words for both halves of a query.
      Value words = b.reinterpret(value, b.getIntegerType(32 * fold));
      value = b.reinterpret(b.splat(words, vector / fold), codes->getType());
    }
    for (Value query : queries) {
      Value sum = before[sums.size()];
      sums.push_back(codes ? codes->dot(value, query, sum)
                           : product.addTerms(value, query, sum));
    }
  }
  return sums;
}

/// Adds the staged `group` times `tile`, whose first slot in the task is
/// `slot`, to the scores.
Value Panels::multiply(ValueRange buffers, Group group, Value tile,
                       Value slot) {
  ArrayRef<Piece> pieces = group.pieces;
  int64_t columns = pieces.back().offset % cut.step + pieces.back().width;
  int64_t words = std::min(block, columns) / (perWord * fold);
  int64_t perTile = tileWidth / vector;
  bool hasParams = codes && !table.isRowwise();
  auto addBlock = [&](Value number, ValueRange state) -> Values {
    Value column = b.add(pieces.front().column, b.mul(number, block));
    if (streams()) {
      int64_t size = getPanelSize(product.tiling);
      Value done = b.add(b.add(b.mul(pieces.front().column, size),
                               b.mul(group.place, columns)),
                         b.mul(number, block * numRows));
      table.getCodes().streamRows(b.add(group.panel.begin, size), done,
                                  block * numRows);
    }
    auto readOfBlock = [&](Part part, bool isNeeded) {
      return isNeeded ? arranged.read(part, tile, b.div(column, block))
                      : Values(perTile);
    };
    Values starts =
        codes ? readOfBlock(Part::Starts, true)
              : Values(perTile, b.splat(b.constant(b.getF32Type(), 0), vector));
    Values sums;
    for (int64_t row = 0; row < numRows; ++row)
      sums.append(starts);
    auto addNext = [&](Value word, ValueRange current) {
      return addWord(buffers[Staged], b.add(b.mul(number, words), word),
                     arranged.read(Part::Words, tile,
                                   b.add(b.div(column, perWord * fold), word)),
                     current);
    };
    sums = b.loop(0, words, 1, sums, addNext);

    bool hasOffset = hasParams && codes->hasOffset();
    Values scales = readOfBlock(Part::Scales, codes.has_value());
    Values querySums = readOfBlock(Part::Sums, hasOffset);
    Value scores = state[0];
    for (int64_t row : llvm::seq(numRows)) {
      auto readOfRow = [&](Buffer buffer, bool isNeeded) {
        return isNeeded ? b.read(buffers[buffer], {b.index(row), number})
                        : Value();
      };
      IntegerCodes::Params params{readOfRow(RowScales, hasParams),
                                  readOfRow(RowOffsets, hasOffset)};
      for (int64_t i : llvm::seq(perTile)) {
        Values at = {b.add(group.place, row), b.add(slot, i * vector)};
        Value score = b.read(scores, at, vector), sum = sums[row * perTile + i];
        score = codes ? codes->addScaled(score, sum, params, scales[i],
                                         querySums[i])
                      : b.addTiles(score, sum);
        scores = b.write(score, scores, at);
      }
    }
    return {scores};
  };
  return b.loop(0, llvm::divideCeilSigned(columns, block), 1, buffers[Scores],
                addBlock)[0];
}

Values Panels::clear(ValueRange buffers, Value numSlots) {
  Value zero = b.constant(b.getF32Type(), 0);
  auto clearRow = [&](Value place, ValueRange state) {
    Values cleared = state;
    cleared[Scores] = b.loop(
        0, numSlots, vector, state[Scores], [&](Value at, ValueRange scores) {
          return Values{b.write(b.splat(zero, vector), scores[0], {place, at})};
        })[0];
    if (product.metric == Metric::Cosine)
      cleared[Squares] = b.write(zero, cleared[Squares], {place, b.index(0)});
    return cleared;
  };
  return b.loop(0, getPanelSize(product.tiling), 1, buffers, clearRow);
}

Values Panels::stage(ValueRange buffers, Group group) {
  return b.loop(0, numRows, 1, buffers, [&](Value line, ValueRange state) {
    Value place = b.add(group.place, line);
    Value position = b.add(group.panel.begin, place);
    Value row = product.getRow(position, group.panel.end);
    if (b.getTiling().getPrefetch() > 0 && !streams())
      table.prefetch(
          product.getRowAhead(row, position, getPanelSize(product.tiling)),
          group.pieces, /*isFar=*/true);
    Values current = state;
    if (codes)
      stageCodes(row, line, group.pieces, current);
    else
      stageFloats(row, place, line, group.pieces, current);
    return current;
  });
}

/// Sums `panel` against `tiles`, into the buffers.
Values Panels::scorePanel(Span tiles, Span panel, ValueRange buffers) {
  auto getSlot = [&](Value tile) {
    return b.mul(b.sub(tile, tiles.begin), tileWidth);
  };
  auto scoreGroup = [&](Group group, ValueRange before) {
    Values staged = stage(before, group);
    return b.loop(
        tiles.begin, tiles.end, 1, staged, [&](Value tile, ValueRange state) {
          Values current = state;
          current[Scores] = multiply(state, group, tile, getSlot(tile));
          return current;
        });
  };
  auto scoreChunk = [&](ArrayRef<Piece> pieces, ValueRange before) {
    return b.loop(0, b.sub(panel.end, panel.begin), numRows, before,
                  [&](Value place, ValueRange state) {
                    return scoreGroup({panel, place, pieces}, state);
                  });
  };
  Values cleared = clear(buffers, getSlot(tiles.end));
  return b.forEachStep(b.index(table.getColumns()), cut, cleared, scoreChunk);
}

Values Panels::handOn(Span queries, Span panel, ValueRange buffers,
                      ValueRange state, Consumer consumer) {
  Value count = b.sub(panel.end, panel.begin);
  return b.loop(0, count, vector, state, [&](Value place, ValueRange outer) {
    auto gather = [&](Buffer buffer, Value column) {
      return b.interleave(
          llvm::map_to_vector(llvm::seq(vector), [&](int64_t i) {
            return b.read(buffers[buffer], {b.add(place, i), column});
          }));
    };
    Round round =
        product.getRound(b.add(panel.begin, place), panel.end, vector);
    TakeScores take = consumer(round);
    Value squares = product.metric == Metric::Cosine
                        ? gather(Squares, b.index(0))
                        : Value();
    std::function<Value(Value, Value)> applyRows;
    if (codes && table.isRowwise())
      applyRows = codes->prepareRows(round.rows);
    return b.loop(queries.begin, queries.end, 1, outer,
                  [&](Value query, ValueRange inner) {
                    Value slot = b.mul(b.sub(query, queries.begin), fold);
                    Value sums = gather(Scores, slot);
                    if (fold == 2)
                      sums = b.addTiles(sums, gather(Scores, b.add(slot, 1)));
                    if (applyRows)
                      sums = applyRows(sums, arranged.readTotal(query));
                    return take(query, product.finish(query, sums, squares),
                                inner);
                  });
  });
}

Values Panels::score(Span queries, Span positions, ValueRange state,
                     Consumer consumer) {
  Type f32 = b.getF32Type();
  int64_t size = getPanelSize(product.tiling);
  Span tiles{b.div(b.mul(queries.begin, fold), tileWidth),
             b.ceilDiv(b.mul(queries.end, fold), tileWidth)};
  return b.loop(
      positions.begin, positions.end, size, state,
      [&](Value first, ValueRange current) {
        Values buffers = {
            b.createMatrix(size, product.tiling.getTaskQueries() * fold, f32),
            b.createMatrix(size, 1, f32),
            b.createMatrix(numRows, cut.step / perWord,
                           codes ? b.getI32Type() : f32),
            b.createMatrix(numRows, cut.step / block, f32),
            b.createMatrix(numRows, cut.step / block, f32)};
        Span panel{first, b.min(b.add(first, size), positions.end)};
        buffers = scorePanel(tiles, panel, buffers);
        return handOn(queries, panel, buffers, current, consumer);
      });
}

std::unique_ptr<Scorer> rowq::createPanels(const Product &product,
                                           int64_t fold) {
  return std::make_unique<Panels>(product, fold);
}
