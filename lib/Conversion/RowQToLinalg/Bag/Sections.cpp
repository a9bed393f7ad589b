//===- Sections.cpp - Spreads a bag over a whole GPU ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A team runs on one of a GPU's many processors, so a few very long bags would
// leave most of those idle. Such a call takes two kernels, which give the bits
// that a team would:
//
//   for each section of each bag, in many tasks
//     sums[bag, section] = pool(the section's rows)
//   for each bag
//     result[bag] = sums[bag, 0] + sums[bag, 1] + ...

#include "Sections.h"

#include "Parts.h"
#include "Shares.h"

using namespace mlir;
using namespace mlir::rowq;

Value rowq::getSectionRows(TileBuilder &b, Value length) {
  int64_t partRows = b.getTiling().getRows();
  return b.mul(b.ceilDiv(b.max(length, 1), kMostSections * partRows), partRows);
}

namespace {
/// Takes each section for a bag, whose result is a row of `sums`.
class SumSections : public Division {
public:
  SumSections(TileBuilder &b, const BagWork &work, Value sums)
      : b(b), work(work), sums(sums), runSections(kMostSections) {
    for (const Layout *layout : work.layouts)
      runSections =
          std::min(runSections,
                   floorToPowerOf2(getLanes() /
                                   Shares(*layout, b.getTiling()).getCount()));
  }

  int64_t getLanes() const override {
    return b.getTiling().getBagTeam().getLanes();
  }
  Value getNumRuns() const override {
    return b.mul(work.numBags, kMostSections / runSections);
  }
  Value getOutput(Value) const override { return sums; }
  Interval start(const Lookup &, Value run, Value) override {
    Value begin = b.mul(run, runSections);
    return {begin, b.add(begin, runSections)};
  }
  Value pool(const Lookup &lookup, const TableReader &table, const Epilogue &,
             Value begin, Value end, Value slice) override;

private:
  TileBuilder &b;
  const BagWork &work;
  Value sums;
  /// A power of two, so that a run stays inside one bag.
  int64_t runSections;
};

/// Adds up the rows of `sums` for one bag in each task.
class AddSections : public Division {
public:
  AddSections(TileBuilder &b, const BagWork &work, Value sums)
      : b(b), work(work), sums(sums) {}

  int64_t getLanes() const override {
    return b.getTiling().getBagTeam().getLanes();
  }
  Value getNumRuns() const override { return work.numBags; }
  Interval start(const Lookup &, Value run, Value column) override {
    firstColumn = column;
    return {run, b.add(run, 1)};
  }
  Value pool(const Lookup &lookup, const TableReader &table,
             const Epilogue &epilogue, Value begin, Value,
             Value slice) override;

private:
  TileBuilder &b;
  const BagWork &work;
  Value sums, firstColumn;
};
} // namespace

Value SumSections::pool(const Lookup &lookup, const TableReader &table,
                        const Epilogue &, Value begin, Value end, Value slice) {
  Shares shares(table.getLayout(), b.getTiling());
  Value numShares = shares.getCount(b, table);
  Interval bag = lookup.getRange(b, b.div(begin, kMostSections));
  Value span = getSectionRows(b, b.sub(bag.second, bag.first));
  auto sumShare = [&](Value item, ValueRange before) {
    Value at = b.div(item, numShares);
    Value section = b.add(b.rem(begin, kMostSections), at);
    Value first = b.min(b.add(bag.first, b.mul(section, span)), bag.second);
    Value last = b.min(b.add(first, span), bag.second);
    return shares.with(
        b, table, b.rem(item, numShares), [&](ArrayRef<Piece> pieces) {
          Values state =
              Parts(b, lookup, table, work.mode, pieces).pool(first, last);
          Values tiles = concludeBag(b, lookup, table.getNumRows(),
                                     Pooling::Sum, state, bag.first, last);
          Value written = before[0];
          for (auto [piece, tile] : llvm::zip_equal(pieces, tiles))
            written = b.write(tile, written, {at, piece.column});
          return Values{written};
        });
  };
  return b.loopAcrossLanes(0, b.mul(b.sub(end, begin), numShares), 1,
                           getLanes(), slice, sumShare)[0];
}

Value AddSections::pool(const Lookup &lookup, const TableReader &table,
                        const Epilogue &epilogue, Value begin, Value,
                        Value slice) {
  // So many loads are in flight at once.
  constexpr int64_t kStep = 32;
  std::function<Value(Value)> finish = epilogue.prepare(b);
  Interval bag = lookup.getRange(b, begin);
  Value firstSection = b.mul(begin, kMostSections);
  auto addColumn = [&](Value column, ValueRange before) -> Values {
    Values state = startCounters(b);
    state.push_back(b.loop(
        firstSection, b.add(firstSection, kMostSections), kStep,
        b.constant(b.getF32Type(), 0), [&](Value section, ValueRange sum) {
          Value total = sum[0];
          for (int64_t i : llvm::seq(kStep))
            total = b.add(total, b.read(sums, {b.add(section, i),
                                               b.add(firstColumn, column)}));
          return Values{total};
        })[0]);
    Value result = concludeBag(b, lookup, table.getNumRows(), work.mode, state,
                               bag.first, bag.second)[0];
    return {b.write(finish(result), before[0], {b.index(0), column})};
  };
  Value columns = table.hasOpenWidth() ? table.getOpenWidth()->columns
                                       : b.index(table.getColumns());
  return b.loopAcrossLanes(0, columns, 1, getLanes(), slice, addColumn)[0];
}

Values rowq::withSpreading(TileBuilder &b, const BagWork &work,
                           function_ref<Values(Division &)> build,
                           function_ref<Values()> otherwise) {
  // The sums then take at most 64 MiB.
  constexpr int64_t kMostColumns = 1 << 16;
  // Teams would leave three quarters of a device idle with this share of the
  // workgroups that keep it busy.
  constexpr int64_t kFewOfBusy = 16;
  int64_t columns = 0;
  for (const Layout *layout : work.layouts)
    columns += layout->columns;
  int64_t numFeatures = llvm::range_size(work.layouts);
  int64_t mostBags = std::min(
      kMostColumns / columns,
      llvm::divideCeilSigned(b.getTiling().getBagTeam().getBusy(), kFewOfBusy) /
          numFeatures);
  if (mostBags == 0 || work.countsPadding)
    return otherwise();

  auto spread = [&] {
    Value sums = b.createMatrix(b.mul(work.numBags, kMostSections), columns,
                                b.getF32Type());
    SumSections first(b, work, sums);
    AddSections second(b, work, build(first)[0]);
    return build(second);
  };
  Value areLong =
      b.gt(work.numIndices, b.mul(work.numBags, numFeatures * kMostSections *
                                                    b.getTiling().getRows()));
  return b.branch(b.bitAnd(b.lt(work.numBags, mostBags + 1), areLong), spread,
                  otherwise);
}
