//===- Fragments.cpp - Scores queries on tensor cores ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Tensor cores multiply bf16, which holds any code of up to 8 bits exactly, but
// not the value that it stands for. So they get the codes, and the parameters
// apply to the sum of each block:
//
//   for each round of rows
//     for each window, once it has arrived in shared memory
//       for each block
//         products = mma(codes, each term of the queries)
//         sums += scale * products + offset * sum(queries)
//     hand the sums on, through shared memory
//
// With many queries, the warps of a task take different rows, and the queries
// pass through shared memory too, a step at a time. In a small table the warps
// take different steps of the same rows, which shortens the task.
//
// With many queries, applying parameters takes more instructions than the mma.
// Those that hold for a whole row are then applied once, after its last block.
//
// A cosine needs the sum of each row's squared values too. That follows from
// the products of its codes with themselves and with ones.

#include "FragmentQueries.h"
#include "FragmentScores.h"

using namespace mlir;
using namespace mlir::rowq;

/// Tensor cores truncate their sums, so a block is kept short.
static constexpr int64_t kMostBlock = 64;
/// What a kernel may have without asking the driver for more.
static constexpr int64_t kMostSharedBytes = 48 << 10;

namespace {
/// The sizes that follow from those of the tiling.
struct Plan {
  Plan(const Product &product, kernel::FragmentsAttr sizes);

  int64_t getRows() const { return warps * sizes.getRows(); }
  int64_t getLanes() const { return kMmaLanes * warps * sizes.getSplits(); }
  /// Whether the queries pass through shared memory.
  bool stagesQueries() const { return queryBytes > 0; }

  kernel::FragmentsAttr sizes;
  int64_t numTiles, warps;
  FragmentCut cut = {};
  /// The columns in whole blocks, and in one iteration of the loop over them.
  int64_t padded = 0, step = 0;
  /// What a step of the queries takes in shared memory, or 0 if they stay out.
  int64_t queryBytes = 0;
  /// Whether parameters are applied after a row's last block.
  bool defers = false;
  /// Two windows come first, and then two steps of queries. Scores take the
  /// place of those, and then the totals of the queries if parameters wait.
  int64_t scoreBytes = 0, sharedBytes = 0;
};
} // namespace

Plan::Plan(const Product &product, kernel::FragmentsAttr sizes)
    : sizes(sizes), numTiles(sizes.getQueries() / kMmaQueries),
      warps(sizes.getWarps()) {
  // Such a step has enough loads and mma to hide each other's latency.
  constexpr int64_t kStepCodes = 2048;
  int64_t most = kStepCodes / sizes.getRows();
  // The queries may have about a third of the memory.
  do {
    cut = FragmentCut::get(product, std::min(most, kMostBlock)).value();
    padded = llvm::divideCeilSigned(product.table.getColumns(), cut.block) *
             cut.block;
    step = std::min(padded & -padded, most);
    if (numTiles > 1 && sizes.getSplits() == 1)
      queryBytes =
          step / cut.block * numTiles * FragmentQueries::getBytes(product, cut);
    most /= 2;
  } while (5 * queryBytes > kMostSharedBytes && most >= kQueryBlock);
  defers = stagesQueries() && product.table.isRowwise() &&
           numTiles * kQuad <= kMmaLanes;
  for (;; warps /= 2) {
    Windows windows(product, getRows(), step, sizes.getWindow());
    scoreBytes =
        FragmentScores(product, sizes, getRows(), getLanes()).getBytes();
    sharedBytes = std::max(windows.getBytes() + 2 * queryBytes,
                           scoreBytes + (defers ? 4 * sizes.getQueries() : 0));
    if (warps == 1 || sharedBytes <= kMostSharedBytes)
      break;
  }
}

SmallVector<kernel::FragmentsAttr> rowq::getFragments(const Product &product) {
  ArrayAttr list = product.b.getTiling().getFragments();
  const Layout &layout = product.table.getLayout();
  const Field &codes = layout.codes;
  auto isRegular = [](const Plane &plane) {
    return llvm::isPowerOf2_64(plane.bits) &&
           llvm::all_of(plane.digits, [](Digit digit) {
             return digit.size == kWholeDim || llvm::isPowerOf2_64(digit.size);
           });
  };
  // The squares of float codes are not exact, so an offset must not cancel
  // them. With a wide exponent they may underflow before a scale applies.
  bool isNarrow = llvm::is_contained({Number::E2M1, Number::E4M3, Number::E5M2},
                                     codes.number);
  bool hasNorms =
      codes.isInteger() || (layout.bias.empty() && layout.zero.empty() &&
                            (isNarrow || layout.scale.empty()));
  bool suits = list &&
               (product.metric == Metric::Dot ||
                (product.metric == Metric::Cosine && hasNorms)) &&
               product.table.isLinear() &&
               (codes.getBits() <= 8 || codes.number == Number::BF16) &&
               llvm::all_of(codes.planes, isRegular) &&
               Windows::suits(layout) && FragmentCut::get(product, kMostBlock);
  if (!suits)
    return {};
  auto fits = [&](kernel::FragmentsAttr sizes) {
    return Plan(product, sizes).sharedBytes <= kMostSharedBytes;
  };
  return llvm::filter_to_vector(list.getAsRange<kernel::FragmentsAttr>(), fits);
}

namespace {
class Fragments : public Scorer {
public:
  Fragments(const Product &product, const Plan &plan)
      : product(product), b(product.b), plan(plan),
        arranged(product, plan.cut, plan.numTiles),
        windows(product, plan.getRows(), plan.step, plan.sizes.getWindow()),
        scores(product, plan.sizes, plan.getRows(), plan.getLanes()) {}

  int64_t getLanes() const override { return plan.getLanes(); }
  bool dealsQueries() const override { return true; }
  Values score(Span queries, Span positions, ValueRange state,
               Consumer consumer) override;

private:
  using Params = TableReader::Params;
  /// A lane's rows of a round.
  struct Rows {
    Values places, numbers;
    std::vector<TableReader> readers;
    /// Their parameters, if each has just one set that every block needs.
    SmallVector<Params> params;
  };
  /// What a lane needs of a block of a row.
  struct RowBlock {
    Values operands;
    Params params;
  };
  /// What a lane has added up.
  struct Sums {
    /// A tile for each 16 rows and 8 queries. Queries vary fastest.
    Values tiles;
    /// For a cosine, a tile for each row: of its values, and of its offsets.
    Values squares;
    /// If parameters wait, the sums of two queries' values. Lane 4g + t has the
    /// queries 2t and 2t + 1 of tile g.
    Values totals;

    Values flatten() const {
      return llvm::to_vector(llvm::concat<const Value>(tiles, squares, totals));
    }
    /// Sums like these, with the values `all`.
    Sums with(ValueRange all) const {
      return {all.take_front(tiles.size()),
              all.slice(tiles.size(), squares.size()),
              all.take_back(totals.size())};
    }
  };

  Params readRowParams(Value row) const {
    return product.table.readParams(row, b.getPiece(0, 1));
  }
  RowBlock readRow(const Rows &rows, size_t i, Value start,
                   int64_t offset) const;
  Value multiply(const RowBlock &upper, const RowBlock &lower,
                 ArrayRef<Values> terms) const;
  Value addScaled(Value sums, Value products, Params upper, Params lower,
                  Value totals) const;
  void addSquares(MutableArrayRef<Value> squares,
                  ArrayRef<RowBlock> pair) const;
  Value locateQueries(Value start) const;
  void fetchQueries(Value start) const;
  Value loadQueries(Value start, int64_t offset, Term tile, Value byte,
                    int64_t bytes) const;
  Sums addStep(const Rows &rows, Value start, Sums sums) const;
  Sums addWindow(Rows rows, Value window, Value turn, const Sums &sums) const;
  void applyParams(const Rows &rows, Sums &sums) const;
  Sums sumRound(Span round, Value firstTurn) const;

  const Product &product;
  TileBuilder &b;
  Plan plan;
  FragmentQueries arranged;
  Windows windows;
  FragmentScores scores;
  /// Those of the task.
  Span queries;
  Value lane, memory;
  /// The lane's first row of a round, and which of the splits it is in.
  Value firstRow, split;
};
} // namespace

Fragments::RowBlock Fragments::readRow(const Rows &rows, size_t i, Value start,
                                       int64_t offset) const {
  const TableReader &table = rows.readers[i];
  FieldReader codes = table.getCodes();
  Values strands;
  for (Piece piece : plan.cut.getPieces(b, lane, start, offset))
    for (Value stored : codes.readStrands(rows.numbers[i], piece, 32))
      strands.push_back(
          b.map(stored, [&](Value x) { return codes.toNumber(x); }));

  Params params;
  if (!rows.params.empty()) {
    params = rows.params[i];
  } else if (!table.isRowwise()) {
    Piece block = b.getPiece(start, plan.step, offset, plan.cut.block);
    Piece span = table.getParamSpan(block).first;
    params = table.readParams(rows.numbers[i], span);
    for (Value *param : {&params.scale, &params.zero, &params.bias})
      *param = table.pick(*param, span, block);
  }
  return {FragmentCut::toFragments(b, strands), params};
}

Value Fragments::multiply(const RowBlock &upper, const RowBlock &lower,
                          ArrayRef<Values> terms) const {
  Value products = b.splat(b.constant(b.getF32Type(), 0), 4);
  for (const Values &term : terms)
    for (auto [high, low, own] :
         llvm::zip_equal(upper.operands, lower.operands, term))
      products = kernel::MmaOp::create(b, high, low, own, products);
  return products;
}

/// The value of the code 0, or null if there is none to add.
static Value getOffset(TileBuilder &b, TableReader::Params params) {
  if (!params.zero)
    return params.bias;
  return b.sub(params.bias ? params.bias : b.constant(b.getF32Type(), 0),
               params.scale ? b.mul(params.zero, params.scale) : params.zero);
}

/// `sums` + scale * `products` + offset * `totals`.
Value Fragments::addScaled(Value sums, Value products, Params upper,
                           Params lower, Value totals) const {
  auto spread = [&](Value high, Value low) {
    return high ? b.interleave({high, high, low, low}) : Value();
  };
  return b.map({sums, products, spread(upper.scale, lower.scale),
                spread(getOffset(b, upper), getOffset(b, lower)), totals},
               [&](ArrayRef<Value> v) {
                 Value sum = v[2] ? b.fma(v[1], v[2], v[0]) : b.add(v[0], v[1]);
                 return v[3] ? b.fma(v[3], v[4], sum) : sum;
               });
}

/// The squares of n values add up to n times that of their mean, plus those of
/// their distances from it. The codes give both exactly, so nothing cancels.
void Fragments::addSquares(MutableArrayRef<Value> squares,
                           ArrayRef<RowBlock> pair) const {
  Values ones(pair[0].operands.size(),
              b.splat(b.constant(b.getBF16Type(), 1), 4));
  Value isEven = b.eq(b.rem(b.div(lane, kQuad), 2), 0);
  auto count = static_cast<double>(plan.cut.block);
  for (int64_t i : llvm::seq(2)) {
    auto [scale, zero, bias] = pair[i].params;
    Value own = multiply(pair[0], pair[1], pair[i].operands);
    Value spread =
        b.select(isEven, b.element(own, 2 * i), b.element(own, 2 * i + 1));
    if (!scale)
      scale = b.constant(b.getF32Type(), 1);
    Value values = b.element(squares[i], 0), offsets = b.element(squares[i], 1);
    if (Value offset = getOffset(b, pair[i].params)) {
      offsets = b.fma(b.mul(offset, count), offset, offsets);
      Value total = b.element(multiply(pair[0], pair[1], ones), 2 * i);
      Value mean = b.mul(total, 1 / count);
      spread = b.fma(b.mul(total, -1 / count), total, spread);
      mean = zero ? b.sub(mean, zero) : mean;
      mean = bias ? b.fma(mean, scale, bias) : b.mul(mean, scale);
      values = b.fma(b.mul(mean, count), mean, values);
    }
    squares[i] =
        b.interleave({b.fma(b.mul(spread, scale), scale, values), offsets});
  }
}

/// Where shared memory has the queries for the step at `start`.
Value Fragments::locateQueries(Value start) const {
  return b.add(b.mul(b.rem(b.div(start, plan.step), 2), plan.queryBytes),
               windows.getBytes());
}

void Fragments::fetchQueries(Value start) const {
  b.when(b.lt(start, plan.padded), [&] {
    Value row = arranged.getRow(queries.begin, b.div(start, plan.cut.block));
    Value own = b.mul(lane, kChunk);
    Value from =
        b.add(kernel::AddressOp::create(b, arranged.getMatrix(), row), own);
    Value to = b.add(locateQueries(start), own);
    for (int64_t at = 0; at < plan.queryBytes; at += getLanes() * kChunk)
      b.when(b.lt(own, plan.queryBytes - at), [&] {
        kernel::FetchOp::create(b, b.add(from, at),
                                b.constant(b.getI32Type(), kChunk), memory,
                                b.add(to, at));
      });
  });
}

/// Some `bytes` of a `tile`, in the block at `offset` in the step at `start`.
Value Fragments::loadQueries(Value start, int64_t offset, Term tile, Value byte,
                             int64_t bytes) const {
  Value row = b.add(b.index(tile), offset / plan.cut.block * plan.numTiles);
  if (plan.stagesQueries())
    return b.read(
        memory,
        b.add(b.add(locateQueries(start), byte),
              b.mul(row, FragmentQueries::getBytes(product, plan.cut))),
        bytes);
  Value first = arranged.getRow(queries.begin, b.div(start, plan.cut.block));
  return b.read(arranged.getMatrix(), {b.add(first, row), byte}, bytes);
}

Fragments::Sums Fragments::addStep(const Rows &rows, Value start,
                                   Sums sums) const {
  Value inWarp = b.rem(lane, kMmaLanes);
  for (int64_t offset = 0; offset < plan.step; offset += plan.cut.block) {
    auto from = [&](Term tile) {
      return [&, tile](Value byte, int64_t bytes) {
        return loadQueries(start, offset, tile, byte, bytes);
      };
    };
    auto blocks =
        llvm::map_to_vector(llvm::seq(rows.numbers.size()), [&](size_t i) {
          return readRow(rows, i, start, offset);
        });
    for (int64_t tile : llvm::seq(plan.numTiles)) {
      FragmentQueries::Block query = arranged.read(inWarp, from(tile));
      for (size_t i = 0; i < blocks.size(); i += 2) {
        Value products = multiply(blocks[i], blocks[i + 1], query.terms);
        if (query.scales)
          products = b.map({products, query.scales}, [&](ArrayRef<Value> v) {
            return b.mul(v[0], v[1]);
          });
        Value &sum = sums.tiles[i / 2 * plan.numTiles + tile];
        sum = plan.defers ? b.addTiles(sum, products)
                          : addScaled(sum, products, blocks[i].params,
                                      blocks[i + 1].params, query.totals);
      }
    }
    for (size_t i = 0; i < sums.squares.size(); i += 2)
      addSquares(MutableArrayRef(sums.squares).slice(i, 2),
                 ArrayRef(blocks).slice(i, 2));
    for (Value &totals : sums.totals)
      totals = b.addTiles(
          totals, arranged.readTotals(inWarp, from(b.rem(b.div(inWarp, kQuad),
                                                         plan.numTiles))));
  }
  return sums;
}

Fragments::Sums Fragments::addWindow(Rows rows, Value window, Value turn,
                                     const Sums &sums) const {
  // A task that waits for memory keeps both windows in flight for as long as it
  // can. One that stages queries has more to do, and so saves a barrier.
  if (!plan.stagesQueries()) {
    windows.fetch(b.add(turn, 1));
    kernel::AwaitOp::create(b, 1);
    kernel::BarrierOp::create(b);
  }
  for (Value place : rows.places)
    rows.readers.push_back(windows.getReader(turn, place));
  int64_t steps = windows.getColumns() / plan.step;
  Value begin = b.mul(window, steps), end = b.index(steps);
  if (plan.padded % windows.getColumns() != 0)
    end = b.min(b.sub(b.index(plan.padded / plan.step), begin), end);
  auto addOne = [&](Value step, ValueRange before) {
    Value start = b.mul(b.add(begin, step), plan.step);
    if (plan.stagesQueries()) {
      kernel::AwaitOp::create(b, 0);
      kernel::BarrierOp::create(b);
      fetchQueries(b.add(start, plan.step));
      b.when(b.eq(step, 0), [&] { windows.fetch(b.add(turn, 1)); });
    }
    return addStep(rows, start, sums.with(before)).flatten();
  };
  Values after =
      b.loop(split, end, plan.sizes.getSplits(), sums.flatten(), addOne);
  if (!plan.stagesQueries())
    kernel::BarrierOp::create(b);
  return sums.with(after);
}

void Fragments::applyParams(const Rows &rows, Sums &sums) const {
  auto params = llvm::map_to_vector(
      rows.numbers, [&](Value row) { return readRowParams(row); });
  auto locate = [&](Value pair) {
    return b.add(b.mul(pair, 8), plan.scoreBytes);
  };
  b.when(b.lt(lane, plan.numTiles * kQuad), [&] {
    b.write(b.reinterpret(sums.totals[0], b.getI8Type()), memory, locate(lane));
  });
  kernel::BarrierOp::create(b);
  Value zero = b.constant(b.getF32Type(), 0);
  for (int64_t tile : llvm::seq(plan.numTiles)) {
    Value pair = b.reinterpret(
        b.read(memory, locate(b.add(b.rem(lane, kQuad), tile * kQuad)), 8),
        b.getF32Type());
    for (size_t i = 0; i < params.size(); i += 2) {
      Value &sum = sums.tiles[i / 2 * plan.numTiles + tile];
      sum = addScaled(zero, sum, params[i], params[i + 1],
                      b.shuffle(pair, Value(), {0, 1, 0, 1}));
    }
  }
}

Fragments::Sums Fragments::sumRound(Span round, Value firstTurn) const {
  bool hasNorms = product.metric == Metric::Cosine;
  Rows rows;
  for (int64_t i = 0; i < plan.sizes.getRows(); i += kMmaRows / 2) {
    rows.places.push_back(b.add(firstRow, i));
    rows.numbers.push_back(product.getRow(round, rows.places.back()));
    if (product.table.isRowwise() && (hasNorms || !plan.defers))
      rows.params.push_back(readRowParams(rows.numbers.back()));
  }
  Value zero = b.constant(b.getF32Type(), 0);
  Sums sums{Values(rows.places.size() / 2 * plan.numTiles, b.splat(zero, 4)),
            Values(hasNorms ? rows.places.size() : 0, b.splat(zero, 2)),
            Values(plan.defers ? 1 : 0, b.splat(zero, 2))};
  sums = sums.with(b.loop(0, windows.getCount(), 1, sums.flatten(),
                          [&](Value window, ValueRange before) {
                            return addWindow(rows, window,
                                             b.add(firstTurn, window),
                                             sums.with(before))
                                .flatten();
                          }));
  if (plan.stagesQueries())
    kernel::BarrierOp::create(b);
  if (plan.defers)
    applyParams(rows, sums);
  return sums;
}

Values Fragments::score(Span own, Span positions, ValueRange state,
                        Consumer consumer) {
  queries = own;
  b.limitRegisters(plan.sizes.getRegisters());
  memory = b.createShared(plan.sharedBytes, b.getI8Type());
  lane = kernel::LaneOp::create(b);
  Value warp = b.div(lane, kMmaLanes);
  split = plan.sizes.getSplits() == 1 ? b.index(0) : b.div(warp, plan.warps);
  firstRow = b.add(b.mul(b.rem(warp, plan.warps), plan.sizes.getRows()),
                   b.div(b.rem(lane, kMmaLanes), kQuad));
  auto startWindows = [&](Span all, bool isOneRound) {
    // Few queries are bound by bytes, and many by instructions.
    windows.start(memory, all, isOneRound, /*isExact=*/!plan.stagesQueries(),
                  lane, getLanes());
    if (plan.stagesQueries())
      fetchQueries(b.index(0));
    else // This only ends the first window's group.
      kernel::AwaitOp::create(b, 1);
  };

  // Only a top-k has tasks of many rounds. If the scores fit in the last
  // window's buffer, the next round's first windows can be in flight while they
  // are handed on.
  bool overlaps = product.ranks && !plan.stagesQueries() &&
                  plan.scoreBytes <= windows.getBufferBytes();
  if (overlaps)
    startWindows(positions, /*isOneRound=*/false);
  auto scoreRound = [&](Value number, ValueRange before) {
    Value first = b.add(positions.begin, b.mul(number, plan.getRows()));
    Span round{first, b.min(b.add(first, plan.getRows()), positions.end)};
    Value firstTurn = b.index(0), buffer = b.index(0);
    if (overlaps) {
      firstTurn = b.mul(number, windows.getCount());
      buffer = windows.getBuffer(b.add(firstTurn, windows.getCount() - 1));
    } else {
      startWindows(round, /*isOneRound=*/true);
    }
    Sums sums = sumRound(round, firstTurn);
    scores.start(memory, buffer, lane);
    scores.store(sums.tiles, sums.squares, split, firstRow);
    Values after = scores.handOn(queries, round, before, consumer);
    kernel::BarrierOp::create(b);
    return after;
  };
  return b.loop(
      0, b.ceilDiv(b.sub(positions.end, positions.begin), plan.getRows()), 1,
      state, scoreRound);
}

std::unique_ptr<Scorer> rowq::createFragments(const Product &product,
                                              kernel::FragmentsAttr sizes) {
  return std::make_unique<Fragments>(product, Plan(product, sizes));
}
