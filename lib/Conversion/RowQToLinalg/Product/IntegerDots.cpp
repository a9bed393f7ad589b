//===- IntegerDots.cpp - A step of dots, in integers ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A dot instruction adds a few products into each word of a register. A *run*
// is the registers of codes that can add into the same words before any scale
// changes. For Q4_0 and registers of 64 bytes it is two, from four blocks:
//
//   low nibbles    | block 0 | block 1 | block 2 | block 3 |
//   high nibbles   | block 0 | block 1 | block 2 | block 3 |
//
// After each run the words become floats and meet a vector of their scales.

#include "Dots.h"
#include "IntegerCodes.h"

using namespace mlir;
using namespace mlir::rowq;

namespace {
class IntegerStep : public DotStep {
public:
  IntegerStep(const Product &product, IntegerCodes codes, int64_t numQueries);
  /// Whether every word has one scale, and the parameters load as vectors.
  bool isPossible() const;

  int64_t getColumns() const override { return width; }
  void arrange(int64_t columns, int64_t lanes) override;
  void startRows(ValueRange rows) override;
  Values add(Value start, ValueRange rows, ValueRange queries,
             ValueRange sums) override;
  Value finish(Value query, Value totals) override;

private:
  /// The tensors that `arrange` makes: the codes, two with an element for each
  /// word of each run, and the sums of each block and of each query.
  enum Part : uint8_t { Codes, Starts, Scales, Sums, Totals };

  int64_t getColumn(int64_t vector, int64_t element) const;
  Value spread(Value param, int64_t first, int64_t span) const;
  Value getWordsAt(Value column) const {
    return b.mul(b.div(column, run), words);
  }
  Value sumBlocks(Value tile) const;
  Values arrangeRun(Value query, Value at, Value start, ValueRange state);
  Values readRun(Value row, Value start, int64_t offset) const;
  void addOffsets(Value start, ArrayRef<IntegerCodes::Params> params,
                  ValueRange queries, MutableArrayRef<Value> sums) const;

  const Product &product;
  TileBuilder &b;
  const TableReader &table;
  IntegerCodes codes;
  /// The words and the codes in a register.
  int64_t words, elements;
  /// The columns in a piece, a run and a step.
  int64_t piece, run, width;
  /// The strands in a piece, and the pieces in a block.
  int64_t strands, perBlock;
  /// Whether a run is two registers that have traded every other pair of words.
  bool isPaired;
  Values arranged;
  std::function<Value(Value, Value)> applyRows;
};
} // namespace

IntegerStep::IntegerStep(const Product &product, IntegerCodes codes,
                         int64_t numQueries)
    : product(product), b(product.b), table(product.table), codes(codes),
      words(product.tiling.getSums()), elements(words * codes.getPerWord()) {
  // A piece may span groups, so only the codes' own layout limits it.
  const Layout &layout = table.getLayout();
  int64_t longest =
      Layout{layout.columns, 1, layout.block, layout.codes}.getRun();
  if (longest == kWholeDim)
    longest = kMaxColumns;
  strands = table.getCodes().getNumStrands(
      b.getPiece(0, std::min<int64_t>(longest, 8)));
  piece = std::min(longest, elements * strands);
  perBlock = std::max<int64_t>(1, codes.getBlock() / piece);
  // Scales are applied for each query, but codes are shuffled just once.
  isPaired = numQueries > 1 && words >= 4 && strands * perBlock == 1 &&
             2 * elements <= layout.columns;
  run = elements * strands * perBlock * (isPaired ? 2 : 1);
  // Scales that are packed inside a block are unpacked together.
  bool hasInnerScales =
      layout.block != kWholeDim && codes.getGroup() < layout.block;
  width = std::max({run, hasInnerScales ? layout.block : 0,
                    floorToPowerOf2(std::min(
                        b.getTiling().getVector() * b.getTiling().getUnroll(),
                        codes.getGroup() < kMaxColumns ? run : kMaxColumns))});
}

bool IntegerStep::isPossible() const {
  const Layout &layout = table.getLayout();
  return width <= layout.columns &&
         table.getCodes().getNumStrands(width, piece) == strands &&
         strands * codes.getPerWord() <= std::min(piece, codes.getBlock()) &&
         llvm::all_of(layout.getParams(), [&](const Field *param) {
           int64_t group = layout.getGroup(*param);
           return group >= width || group == codes.getGroup();
         });
}

/// The column of a run that is at `element` of its register number `vector`.
int64_t IntegerStep::getColumn(int64_t vector, int64_t element) const {
  if (isPaired) {
    int64_t pair = 2 * codes.getPerWord(), number = element / pair;
    return number % 2 * elements + (number - number % 2 + vector) * pair +
           element % pair;
  }
  int64_t length = piece / strands;
  int64_t number = element / length * perBlock + vector / strands;
  return number * piece + element % length * strands + vector % strands;
}

/// `param` holds for `span` columns. Gives its element for each word of the run
/// that starts at their column `first`.
Value IntegerStep::spread(Value param, int64_t first, int64_t span) const {
  if (!param || getWidth(param) == 1)
    return param;
  return b.shuffle(param, Value(),
                   llvm::map_to_vector(llvm::seq(words), [&](int64_t word) {
                     return (first + getColumn(0, word * codes.getPerWord())) *
                            getWidth(param) / span;
                   }));
}

/// Adds up the words of each block, in a `tile` for the words of a run.
Value IntegerStep::sumBlocks(Value tile) const {
  auto getBlock = [&](int64_t word) {
    return getColumn(0, word * codes.getPerWord()) / codes.getBlock();
  };
  auto order = llvm::to_vector(llvm::seq(words));
  llvm::sort(order, [&](int64_t x, int64_t y) {
    return std::pair(getBlock(x), x) < std::pair(getBlock(y), y);
  });
  return b.sumEach(b.regroup(b.shuffle(tile, Value(), order),
                             words * codes.getBlock() / run));
}

Values IntegerStep::arrangeRun(Value query, Value at, Value start,
                               ValueRange state) {
  auto order = llvm::map_to_vector(llvm::seq(run), [&](int64_t i) {
    return getColumn(i / elements, i % elements);
  });
  Values tiles =
      readInOrder(b, start, order, elements, [&](Value column, int64_t count) {
        return product.queries.readCodes(query, column, count, codes.getType());
      });
  Values parts = state, blocks;
  Value ones = b.splat(b.constant(codes.getType(), 1), elements);
  Value counts = b.splat(b.constant(b.getI32Type(), 0), words);
  for (int64_t i : llvm::seq(run / elements)) {
    counts = codes.dot(ones, tiles[i], counts);
    parts[Codes] =
        b.write(tiles[i], parts[Codes], {at, b.add(start, i * elements)});
  }
  for (int64_t offset = 0; offset < run; offset += kQueryBlock)
    blocks.push_back(product.queries.readScale(query, b.add(start, offset)));
  Value scales = blocks.size() == 1 ? b.splat(blocks[0], words)
                                    : spread(b.interleave(blocks), 0, run);
  Value sums = b.map({counts, scales}, [&](ArrayRef<Value> v) {
    return b.mul(b.toF32(v[0]), v[1]);
  });
  Value starts =
      b.map(counts, [&](Value x) { return b.mul(x, -codes.getCentre()); });
  parts[Starts] = b.write(starts, parts[Starts], {at, getWordsAt(start)});
  parts[Scales] = b.write(scales, parts[Scales], {at, getWordsAt(start)});
  sums = sumBlocks(sums);
  parts[Sums] =
      b.write(sums, parts[Sums], {at, b.div(start, codes.getBlock())});
  parts[Totals] = b.add(parts[Totals], b.sumEach(sums));
  return parts;
}

void IntegerStep::arrange(int64_t columns, int64_t lanes) {
  Value count = product.queries.getCount();
  Type f32 = b.getF32Type();
  int64_t numWords = columns / run * words;
  arranged = b.forEachRow(
      {b.createMatrix(count, columns, codes.getType()),
       b.createMatrix(count, numWords, b.getI32Type()),
       b.createMatrix(count, numWords, f32),
       b.createMatrix(count, columns / codes.getBlock(), f32),
       b.createMatrix(count, 1, f32)},
      4 * columns, lanes, [&](Value query, Value at, ValueRange slices) {
        Values parts = slices;
        parts[Totals] = b.constant(f32, 0);
        parts = b.loopAcrossLanes(0, columns, run, lanes, parts,
                                  [&](Value start, ValueRange state) {
                                    return arrangeRun(query, at, start, state);
                                  });
        parts[Totals] =
            b.write(parts[Totals], slices[Totals], {at, b.index(0)});
        return parts;
      });
}

void IntegerStep::startRows(ValueRange rows) {
  if (table.isRowwise())
    applyRows = codes.prepareRows(rows);
}

Value IntegerStep::finish(Value query, Value totals) {
  if (!applyRows)
    return totals;
  return applyRows(totals, b.read(arranged[Totals], {query, b.index(0)}));
}

/// The registers of the run at `offset` in the step at `start`.
Values IntegerStep::readRun(Value row, Value start, int64_t offset) const {
  SmallVector<Values> parts(strands * perBlock);
  for (int64_t i : llvm::seq(run / piece)) {
    Values read = table.getCodes().readStrands(
        row, b.getPiece(start, width, offset + i * piece, piece), 8);
    for (int64_t strand : llvm::seq(strands))
      parts[i % perBlock * strands + strand].push_back(read[strand]);
  }
  Values vectors;
  for (const Values &tiles : parts)
    for (Value tile : b.regroup(tiles, elements))
      vectors.push_back(codes.convert(tile));
  if (!isPaired)
    return vectors;
  return llvm::map_to_vector(llvm::seq(2), [&](int64_t vector) {
    return b.shuffle(vectors[0], vectors[1],
                     llvm::map_to_vector(llvm::seq(elements), [&](int64_t i) {
                       return getColumn(vector, i);
                     }));
  });
}

/// Adds each block's offset times the query's sum there, for all of a step at
/// once.
void IntegerStep::addOffsets(Value start, ArrayRef<IntegerCodes::Params> params,
                             ValueRange queries,
                             MutableArrayRef<Value> sums) const {
  int64_t blocks = width / codes.getBlock();
  auto offsets = llvm::map_to_vector(params, [&](IntegerCodes::Params own) {
    return b.fit(b.stretch(own.offset, blocks), words);
  });
  Value *sum = sums.begin();
  for (Value query : queries) {
    Values ofQuery = b.fit(
        b.read(arranged[Sums], {query, b.div(start, codes.getBlock())}, blocks),
        words);
    for (const Values &ofRow : offsets) {
      for (auto [offset, other] : llvm::zip_equal(ofRow, ofQuery))
        *sum = product.addTerms(offset, other, *sum);
      ++sum;
    }
  }
}

Values IntegerStep::add(Value start, ValueRange rows, ValueRange queries,
                        ValueRange before) {
  auto params = llvm::map_to_vector(rows, [&](Value row) {
    return applyRows
               ? IntegerCodes::Params()
               : codes.readParams(row, b.getPiece(start, width, 0, width));
  });
  Values sums = before;
  for (int64_t offset = 0; offset < width; offset += run) {
    Value column = b.add(start, offset);
    Value at = b.add(getWordsAt(start), offset / run * words);
    SmallVector<Values> vectors;
    Values ofWords;
    for (auto [row, own] : llvm::zip_equal(rows, params)) {
      vectors.push_back(readRun(row, start, offset));
      ofWords.push_back(spread(own.scale, offset, width));
    }
    Value *sum = sums.begin();
    for (Value query : queries) {
      auto read = [&](Part part) {
        return b.read(arranged[part], {query, at}, words);
      };
      Value starts = read(Starts), scales = read(Scales);
      Values tiles =
          llvm::map_to_vector(llvm::seq(run / elements), [&](int64_t i) {
            return b.read(arranged[Codes], {query, b.add(column, i * elements)},
                          elements);
          });
      for (auto [ofRow, own] : llvm::zip_equal(vectors, ofWords)) {
        Value exact = starts;
        for (auto [vector, tile] : llvm::zip_equal(ofRow, tiles))
          exact = codes.dot(vector, tile, exact);
        *sum = codes.addScaled(*sum, exact, {own, Value()}, scales, Value());
        ++sum;
      }
    }
  }
  if (params.front().offset)
    addOffsets(start, params, queries, sums);
  return sums;
}

std::unique_ptr<DotStep> rowq::createIntegerStep(const Product &product,
                                                 int64_t numQueries) {
  std::optional<IntegerCodes> codes = IntegerCodes::get(product);
  if (!codes)
    return nullptr;
  auto step = std::make_unique<IntegerStep>(product, *codes, numQueries);
  return step->isPossible() ? std::move(step) : nullptr;
}
