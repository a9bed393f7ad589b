//===- Teams.cpp - The loops of a bag for a GPU ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A task has a few bags, and a workgroup for its team. A lane's time goes into
// waiting for rows, so each bag is pooled in the way that keeps most of them in
// flight. All ways give the same bits:
//
//   short, if most bags of the call have one row
//     each lane takes its share of several bags at once
//   usual
//     each lane takes its share of one bag
//   long, so that the others would wait for it
//     the lanes sum a section of the bag each, and those are added in order

#include "Parts.h"
#include "Sections.h"
#include "Shares.h"

using namespace mlir;
using namespace mlir::rowq;

/// Pooling a bag as a team takes about as long as this many rows do in one
/// lane.
static constexpr int64_t kLongCost = 12;

namespace {
/// What all tasks of a kernel have in common.
struct Team {
  int64_t lanes;
  /// Whether all bags are taken to be long, or most to be short.
  bool isWide;
  Value isShort = {};
  /// A long bag is summed in `groups` sections at a time, each by `width`
  /// lanes.
  int64_t groups = 0, width = 0;
  /// For each column of a share, the sum of each lane and then the totals.
  Value sums = {};
  /// The padding that each group has seen, if a mean needs that.
  Value paddings = {};
};

/// The code for the bags of one task, in one kind of table.
class TeamLoops {
public:
  TeamLoops(TileBuilder &b, const Team &team, const Lookup &lookup,
            const TableReader &table, Pooling mode, const Epilogue &epilogue,
            Value firstBag, Value endBag)
      : b(b), team(team), lookup(lookup), table(table), mode(mode),
        finish(epilogue.prepare(b)), shares(table.getLayout(), b.getTiling()),
        partRows(b.getTiling().getRows()), firstBag(firstBag),
        numBags(b.sub(endBag, firstBag)), numShares(shares.getCount(b, table)) {
  }

  Value poolAll(Value slice);

private:
  Value getLength(Interval range) const {
    return b.sub(range.second, range.first);
  }
  Value isLong(Interval range) const;
  Values forEachShare(Value count, Value slice,
                      function_ref<Values(Value, Value, Value)> body);
  Values conclude(ValueRange state, Interval range);
  Value write(Value slice, Value at, ArrayRef<Piece> pieces, ValueRange tiles);
  Values poolShort(Value slice);
  Values poolUsual(Value slice);
  void sumSections(Interval range, Value span, Value first, Value firstShare);
  Value writeTotals(Value slice, Value at, Interval range, Value firstShare);
  Value poolLong(Value slice);

  TileBuilder &b;
  const Team &team;
  const Lookup &lookup;
  const TableReader &table;
  Pooling mode;
  std::function<Value(Value)> finish;
  Shares shares;
  int64_t partRows;
  Value firstBag, numBags, numShares;
  /// In all of the task's bags.
  Value numRows;
};
} // namespace

Value TeamLoops::isLong(Interval range) const {
  if (team.isWide || !team.sums)
    return b.constant(b.getI1Type(), team.isWide);
  // A bag is worth the whole team if its lanes would otherwise take twice as
  // long as the rest, and longer than it takes to go through all bags like it.
  Value length = getLength(range);
  Value usual = b.div(b.mul(b.mul(numRows, numShares), 2), team.lanes);
  Value isLate =
      b.bitAnd(b.gt(length, b.max(usual, 2 * partRows)),
               b.gt(b.mul(length, length), b.mul(numRows, kLongCost)));
  return b.bitOr(isLate, b.gt(length, kMostSections * partRows));
}

/// Deals out each share of `count` bags. `body` takes the bag, the share and
/// the slice, and gives the slice and whether it has left a bag for later. This
/// gives the same, for all lanes.
Values TeamLoops::forEachShare(Value count, Value slice,
                               function_ref<Values(Value, Value, Value)> body) {
  Type word = b.getI32Type();
  Values state = b.loopAcrossLanes(
      0, b.mul(count, numShares), 1, team.lanes,
      {slice, b.constant(b.getF32Type(), 0)},
      [&](Value item, ValueRange before) -> Values {
        Value narrow = b.convert(item, word),
              divisor = b.convert(numShares, word);
        Values after = body(
            b.toIndex(b.div(narrow, divisor), /*isUnsigned=*/true),
            b.toIndex(b.rem(narrow, divisor), /*isUnsigned=*/true), before[0]);
        return {after[0],
                b.select(after[1], b.constant(b.getF32Type(), 1), before[1])};
      });
  return {state[0], b.gt(state[1], 0)};
}

Values TeamLoops::conclude(ValueRange state, Interval range) {
  return concludeBag(b, lookup, table.getNumRows(), mode, state, range.first,
                     range.second);
}

Value TeamLoops::write(Value slice, Value at, ArrayRef<Piece> pieces,
                       ValueRange tiles) {
  for (auto [piece, tile] : llvm::zip_equal(pieces, tiles))
    slice = b.write(finish(tile), slice, {at, piece.column});
  return slice;
}

/// Pools several bags in each lane, if none has more than one row or is bad.
Values TeamLoops::poolShort(Value slice) {
  int64_t each = b.getTiling().getBagTeam().getShortBags();
  Value stride = b.ceilDiv(numBags, each), count = b.size(lookup.indices, 0);
  return forEachShare(
      stride, slice, [&](Value first, Value share, Value before) {
        Values bags;
        SmallVector<Interval> ranges;
        Value isOdd = b.truth(false);
        for (int64_t i : llvm::seq(each)) {
          bags.push_back(
              b.min(b.add(first, b.mul(stride, i)), b.sub(numBags, 1)));
          Value bag = b.add(firstBag, bags.back());
          Value begin = lookup.getOffset(b, bag),
                end = lookup.getOffset(b, b.add(bag, 1));
          ranges.emplace_back(begin, end);
          Value isOutside = b.bitOr(b.below(count, begin), b.below(count, end));
          isOdd =
              b.bitOr(isOdd, b.bitOr(isOutside,
                                     b.below(b.index(1), b.sub(end, begin))));
        }
        auto pool = [&](ArrayRef<Piece> pieces) -> Values {
          // No branch comes between the loads, or a GPU would wait for each.
          auto states = llvm::map_to_vector(ranges, [&](Interval range) {
            return Parts(b, lookup, table, mode, pieces)
                .poolOne(range.first, range.second);
          });
          kernel::LoadsFirstOp::create(b);
          Value written = before, sawBad = b.constant(b.getI32Type(), 0);
          for (auto [at, state] : llvm::zip_equal(bags, states)) {
            sawBad = b.bitOr(sawBad, state[SawBad]);
            written = write(written, at, pieces,
                            ValueRange(state).drop_front(NumCounters));
          }
          return {written, b.gt(sawBad, 0)};
        };
        return b.branch(
            isOdd, [&] { return Values{before, isOdd}; },
            [&] { return shares.with(b, table, share, pool); });
      });
}

/// Pools the bags that are not long.
Values TeamLoops::poolUsual(Value slice) {
  return forEachShare(
      numBags, slice, [&](Value at, Value share, Value before) -> Values {
        Interval range = lookup.getRange(b, b.add(firstBag, at));
        Value isLeft = isLong(range), length = getLength(range);
        auto pool = [&](ArrayRef<Piece> pieces) -> Values {
          Parts parts(b, lookup, table, mode, pieces);
          auto any = [&] { return parts.pool(range.first, range.second); };
          auto one = [&] { return parts.poolOne(range.first, range.second); };
          Value isOne = b.bitAnd(b.eq(length, 1), b.gt(table.getNumRows(), 0));
          return {write(before, at, pieces,
                        conclude(b.branch(isOne, one, any), range))};
        };
        return {b.branch(
                    isLeft, [&] { return Values{before}; },
                    [&] { return shares.with(b, table, share, pool); })[0],
                isLeft};
      });
}

/// Adds some sections of `span` rows, from number `first` on, to the totals of
/// a few shares.
void TeamLoops::sumSections(Interval range, Value span, Value first,
                            Value firstShare) {
  Value isFirst = b.eq(first, 0);
  int64_t totals = team.groups * team.width;
  b.loopAcrossLanes(0, totals, 1, team.lanes, {}, [&](Value lane, ValueRange) {
    Value group = b.div(lane, team.width), own = b.rem(lane, team.width);
    Value begin = b.min(b.add(range.first, b.mul(b.add(first, group), span)),
                        range.second);
    Value end = b.min(b.add(begin, span), range.second);
    Value share = b.min(b.add(firstShare, own), b.sub(numShares, 1));
    return shares.with(b, table, share, [&](ArrayRef<Piece> pieces) {
      Values state = Parts(b, lookup, table, mode, pieces).pool(begin, end);
      int64_t column = 0;
      for (Value tile : concludeBag(b, lookup, table.getNumRows(), Pooling::Sum,
                                    state, range.first, end))
        for (int64_t i : llvm::seq(getWidth(tile)))
          b.write(b.element(tile, i), team.sums, {b.index(column++), lane});
      if (team.paddings)
        b.when(b.eq(own, 0), [&] {
          Value before =
              b.select(b.bitNot(isFirst), b.read(team.paddings, group), 0);
          b.write(b.add(before, b.convert(state[NumPadding], b.getI32Type())),
                  team.paddings, group);
        });
      return Values();
    });
  });
  kernel::BarrierOp::create(b);
  b.loopAcrossLanes(
      0, shares.getColumns() * team.width, 1, team.lanes, {},
      [&](Value at, ValueRange) {
        Value column = b.div(at, team.width), own = b.rem(at, team.width);
        Value total =
            b.select(b.bitNot(isFirst),
                     b.read(team.sums, {column, b.add(own, totals)}), 0);
        for (int64_t lane = 0; lane < totals; lane += team.width)
          total = b.add(total, b.read(team.sums, {column, b.add(own, lane)}));
        b.write(total, team.sums, {column, b.add(own, totals)});
        return Values();
      });
  kernel::BarrierOp::create(b);
}

Value TeamLoops::writeTotals(Value slice, Value at, Interval range,
                             Value firstShare) {
  Value count = b.min(b.sub(numShares, firstShare), team.width);
  slice = b.loopAcrossLanes(
      0, count, 1, team.lanes, slice, [&](Value own, ValueRange before) {
        return shares.with(
            b, table, b.add(firstShare, own),
            [&](ArrayRef<Piece> pieces) -> Values {
              Values state = startCounters(b);
              for (int64_t group : llvm::seq(team.paddings ? team.groups : 0))
                state[NumPadding] =
                    b.add(state[NumPadding],
                          b.toIndex(b.read(team.paddings, b.index(group)),
                                    /*isUnsigned=*/true));
              Value place = b.add(own, team.groups * team.width);
              int64_t column = 0;
              for (Piece piece : pieces)
                state.push_back(b.interleave(
                    llvm::map_to_vector(llvm::seq(piece.width), [&](int64_t) {
                      return b.read(team.sums, {b.index(column++), place});
                    })));
              return {write(before[0], at, pieces, conclude(state, range))};
            });
      })[0];
  kernel::BarrierOp::create(b);
  return slice;
}

Value TeamLoops::poolLong(Value slice) {
  return b.loop(0, numBags, 1, slice, [&](Value at, ValueRange outer) {
    Interval range = lookup.getRange(b, b.add(firstBag, at));
    Value length = b.max(getLength(range), 1);
    Value span = getSectionRows(b, length);
    return b.loop(0, b.select(isLong(range), numShares, 0), team.width, outer,
                  [&](Value firstShare, ValueRange inner) -> Values {
                    b.loop(0, b.ceilDiv(length, span), team.groups, {},
                           [&](Value first, ValueRange) {
                             sumSections(range, span, first, firstShare);
                             return Values();
                           });
                    return {writeTotals(inner[0], at, range, firstShare)};
                  });
  })[0];
}

Value TeamLoops::poolAll(Value slice) {
  if (team.isWide)
    return poolLong(slice);
  // If any bag is left after the short ones, all are pooled again.
  Values state = {slice, b.truth(true)};
  auto unchanged = [&] { return state; };
  if (team.isShort) {
    Value isShort =
        b.bitAnd(team.isShort, b.bitAnd(b.gt(table.getNumRows(), 0),
                                        b.gt(b.size(lookup.indices, 0), 0)));
    state = b.branch(isShort, [&] { return poolShort(slice); }, unchanged);
  }
  numRows = b.sub(lookup.getSafeStart(b, b.add(firstBag, numBags)),
                  lookup.getSafeStart(b, firstBag));
  state = b.branch(state[1], [&] { return poolUsual(state[0]); }, unchanged);
  if (!team.sums)
    return state[0];
  return b.branch(
      state[1], [&] { return Values{poolLong(state[0])}; },
      [&] { return Values{state[0]}; })[0];
}

namespace {
class Teams : public Division {
public:
  Teams(TileBuilder &b, const BagWork &work, bool isWide);

  int64_t getLanes() const override { return team.lanes; }
  bool poolsLongBags() const { return team.groups > 0; }
  Value getNumRuns() const override { return numRuns; }
  Interval start(const Lookup &lookup, Value run, Value) override;
  Value pool(const Lookup &lookup, const TableReader &table,
             const Epilogue &epilogue, Value begin, Value end,
             Value slice) override {
    return TeamLoops(b, team, lookup, table, work.mode, epilogue, begin, end)
        .poolAll(slice);
  }

private:
  Value getRunBags(const Lookup &lookup) const;

  TileBuilder &b;
  const BagWork &work;
  Team team;
  /// The most columns in a share.
  int64_t columns = 1;
  /// In a run.
  Value fewestBags, mostBags;
  Value numRuns;
};
} // namespace

static Value countBags(TileBuilder &b, const BagWork &work) {
  return b.mul(work.numBags, static_cast<int64_t>(work.layouts.size()));
}

Teams::Teams(TileBuilder &b, const BagWork &work, bool isWide)
    : b(b), work(work) {
  kernel::TeamAttr sizes = b.getTiling().getBagTeam();
  team.lanes = isWide ? sizes.getWideLanes() : sizes.getLanes();
  team.isWide = isWide;
  int64_t fewest = INT64_MAX, most = 1;
  for (const Layout *layout : work.layouts) {
    Shares shares(*layout, b.getTiling());
    columns = std::max(columns, shares.getColumns());
    fewest = std::min(fewest, shares.getCount());
    most = std::max(most, shares.getCount());
  }
  // Every device has a little more shared memory than this for each lane.
  constexpr int64_t kSharedFloats = 20;
  team.width = std::min(b.getTiling().getLanes(), team.lanes);
  if (sums(work.mode))
    team.groups =
        std::min(team.lanes * kSharedFloats / (team.width * columns) - 1,
                 team.lanes / team.width);

  fewestBags = mostBags = b.index(1);
  if (!isWide) {
    // A full run has a share for each lane. Where the shares may not fill the
    // team it has two, so that fewer lanes are idle.
    int64_t perBag = std::clamp(team.width, fewest, most);
    int64_t passes = fewest < most || perBag > team.width ? 2 : 1;
    mostBags = b.index(std::max<int64_t>(passes * team.lanes / perBag, 1));
    Value allBags = countBags(b, work);
    if (sizes.getShortBags() > 1) {
      team.isShort = b.bitAnd(b.gt(allBags, b.mul(mostBags, sizes.getBusy())),
                              b.bitNot(b.gt(work.numIndices, allBags)));
      mostBags = b.select(team.isShort, b.mul(mostBags, sizes.getShortBags()),
                          mostBags);
    }
    // Some features have longer bags than others, and need more runs.
    int64_t spare = work.layouts.size() > 1 ? 3 : 1;
    fewestBags =
        b.clamp(b.ceilDiv(allBags, spare * sizes.getBusy()), 1, mostBags);
  }
  numRuns = b.ceilDiv(work.numBags, fewestBags);
}

/// The bags in each run of a feature, so that all tasks have about as many
/// rows.
Value Teams::getRunBags(const Lookup &lookup) const {
  if (team.isWide || work.layouts.size() == 1)
    return fewestBags;
  auto balance = [&]() -> Values {
    Value rows = b.sub(lookup.getSafeStart(b, work.numBags),
                       lookup.getSafeStart(b, b.index(0)));
    Value perTask =
        b.ceilDiv(work.numIndices, b.getTiling().getBagTeam().getBusy());
    return {b.clamp(b.div(b.mul(perTask, work.numBags), b.max(rows, 1)),
                    fewestBags, mostBags)};
  };
  return b.branch(b.lt(fewestBags, mostBags), balance,
                  [&] { return Values{fewestBags}; })[0];
}

Interval Teams::start(const Lookup &lookup, Value run, Value) {
  if (!team.isWide)
    b.limitRegisters(b.getTiling().getBagTeam().getRegisters());
  if (poolsLongBags())
    team.sums = b.createShared({columns, (team.groups + 1) * team.width},
                               b.getF32Type());
  if (team.sums && work.countsPadding)
    team.paddings = b.createShared(team.groups, b.getI32Type());
  Value runBags = getRunBags(lookup);
  Value begin = b.min(b.mul(run, runBags), work.numBags);
  return {begin, b.min(b.add(begin, runBags), work.numBags)};
}

Values rowq::withTeams(TileBuilder &b, const BagWork &work,
                       function_ref<Values(Division &)> build) {
  kernel::TeamAttr sizes = b.getTiling().getBagTeam();
  Teams usual(b, work, /*isWide=*/false);
  if (sizes.getWideLanes() < sizes.getLanes() || !usual.poolsLongBags())
    return build(usual);
  Teams wide(b, work, /*isWide=*/true);
  // Wide teams pay where there are too few bags to keep the device busy, and
  // those give the usual team several rounds of sections.
  Value allBags = countBags(b, work);
  Value areFew = b.lt(b.mul(allBags, sizes.getWideLanes()),
                      2 * sizes.getBusy() * sizes.getLanes());
  Value areLong = b.gt(work.numIndices, b.mul(allBags, sizes.getLanes()));
  return b.branch(
      b.bitAnd(areFew, areLong),
      [&] {
        return withSpreading(b, work, build, [&] { return build(wide); });
      },
      [&] { return build(usual); });
}
