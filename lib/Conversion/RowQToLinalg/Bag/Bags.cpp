//===- Bags.cpp - Lowering of the embedding bags --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../Lowerings.h"
#include "Batch.h"
#include "Division.h"
#include "Kinds.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <numeric>

using namespace mlir;
using namespace mlir::rowq;

namespace {
/// Runs of about the tiling's grain, each of which one thread pools.
class EqualRuns : public Division {
public:
  EqualRuns(TileBuilder &b, const BagWork &work);

  int64_t getLanes() const override { return 1; }
  Value getNumRuns() const override { return numRuns; }
  Interval start(const Lookup &lookup, Value run, Value) override {
    if (b.getTiling().getGrain() == 0)
      return {run, b.add(run, 1)};
    return lookup.split(b, run, numRuns, grain);
  }
  Value pool(const Lookup &lookup, const TableReader &table,
             const Epilogue &epilogue, Value begin, Value end,
             Value slice) override {
    return buildBags(b, lookup, table, work.mode, epilogue, begin, end, slice,
                     /*isStrided=*/work.layouts.size() > 1);
  }

private:
  TileBuilder &b;
  const BagWork &work;
  /// In rows.
  Value grain;
  Value numRuns;
};
} // namespace

/// Rounds a count of equal tasks up to a power of two, as counts of threads
/// mostly are: 35 tasks would leave 13 of 16 threads idle in the third round.
static Value suitThreads(TileBuilder &b, Value count) {
  return b.shl(b.index(1), b.bitWidth(b.sub(b.max(count, 1), 1)));
}

EqualRuns::EqualRuns(TileBuilder &b, const BagWork &work)
    : b(b), work(work), numRuns(work.numBags) {
  kernel::TilingAttr tiling = b.getTiling();
  int64_t numFeatures = llvm::range_size(work.layouts), totalBytes = 0;
  for (const Layout *layout : work.layouts)
    totalBytes += TableReader::getBytesPerRow(*layout);
  int64_t mostRows = std::max<int64_t>(
      1, tiling.getGrain() / (totalBytes / numFeatures + tiling.getRowCost()));
  if (tiling.getGrain() == 0)
    return;
  Value rows = b.add(work.numIndices,
                     b.mul(work.numBags, numFeatures * tiling.getBagCost()));
  // Any one feature may hold all the work. The others leave most runs empty.
  if (work.isBatch)
    rows = b.min(rows, tiling.getParts() * mostRows);
  grain = b.index(mostRows);
  numRuns = b.ceilDiv(rows, grain);
  if (!work.isBatch) {
    numRuns = suitThreads(b, numRuns);
    grain = b.max(b.div(rows, numRuns), 1);
  }
  numRuns = b.min(numRuns, work.numBags);
}

static Values withDivision(TileBuilder &b, const BagWork &work,
                           function_ref<Values(Division &)> build) {
  if (b.getTiling().getBagTeam())
    return withTeams(b, work, build);
  EqualRuns runs(b, work);
  return build(runs);
}

//===----------------------------------------------------------------------===//
// One table
//===----------------------------------------------------------------------===//

template <typename BagOp>
static Lookup getLookup(TileBuilder &b, BagOp op) {
  Lookup lookup;
  lookup.indices = b.flatten(op.getIndices());
  lookup.offsets = op.getOffsets();
  lookup.weights = op.getWeights() ? b.flatten(op.getWeights()) : Value();
  lookup.rowMap = op.getRowMap();
  if (!op.getOffsets())
    lookup.bagLength =
        op.getMode() == Pooling::None ? b.index(1) : b.size(op.getIndices(), 1);
  lookup.firstBag = b.index(0);
  lookup.hasLastOffset = op.getIncludeLastOffset();
  lookup.paddingIndex = op.getPaddingIdx();
  lookup.bounds = op.getBounds();
  return lookup;
}

template <typename BagOp>
static Values buildKernel(TileBuilder &b, BagOp op, const Epilogue &epilogue,
                          Value result) {
  TableReader table(b, op.describeTables().front());
  Lookup lookup = getLookup(b, op);
  result = b.asMatrix(result);
  lookup.numBags = b.size(result, 0);
  BagWork work{
      op.getMode(),      {&table.getLayout()},
      lookup.numBags,    b.size(lookup.indices, 0),
      /*isBatch=*/false, op.getMode() == Pooling::Mean && lookup.paddingIndex};
  return withDivision(b, work, [&](Division &division) {
    Value begin, end;
    return b.createKernel(
        division.getNumRuns(), division.getLanes(), division.getOutput(result),
        [&](Value run) -> SmallVector<Slice> {
          std::tie(begin, end) = division.start(lookup, run, b.index(0));
          return {{{begin, b.getIndexAttr(0)},
                   {b.sub(end, begin), b.getIndexAttr(table.getColumns())}}};
        },
        [&](ValueRange slice) -> Values {
          return {division.pool(lookup, table, epilogue, begin, end, slice[0])};
        });
  });
}

Values rowq::lower(TileBuilder &b, EmbeddingBagOp op, ValueRange outputs) {
  return buildKernel(b, op, {op.getType().getElementType()}, outputs[0]);
}

Values rowq::lower(TileBuilder &b, ScaledEmbeddingBagOp op,
                   ValueRange outputs) {
  return buildKernel(b, op, Epilogue::get(b, op), outputs[0]);
}

//===----------------------------------------------------------------------===//
// Many tables
//===----------------------------------------------------------------------===//

/// Picks tensor number `at`, flattened.
static Value pick(TileBuilder &b, ValueRange tensors, Value at) {
  if (tensors.size() <= 1)
    return tensors.empty() ? Value() : b.flatten(tensors.front());
  Type type = RankedTensorType::get({ShapedType::kDynamic},
                                    getElementTypeOrSelf(tensors.front()));
  auto cases =
      llvm::to_vector(llvm::seq<int64_t>(1, llvm::range_size(tensors)));
  auto op = scf::IndexSwitchOp::create(b, type, at, cases, cases.size());
  OpBuilder::InsertionGuard guard(b);
  for (auto [region, tensor] : llvm::zip_equal(op->getRegions(), tensors)) {
    b.createBlock(&region);
    scf::YieldOp::create(
        b, b.createOrFold<tensor::CastOp>(type, b.flatten(tensor)));
  }
  return op.getResult(0);
}

/// Finds table number `at` in the bytes `data`. If its extent is bad, moves
/// `end` back to `begin`: unchecked indices would read even an empty table.
static TableReader locateTable(TileBuilder &b, BatchedEmbeddingBagOp op,
                               RowFormatAttr format,
                               std::optional<OpenWidth> width, Value data,
                               Value at, Value begin, Value &end) {
  Value rowBytes = width ? width->rowBytes : Value();
  if (!op.getExtents()) {
    Value rows =
        b.div(b.size(data, 0), width ? Term(rowBytes) : format.getRowBytes());
    return {b, format, data, b.index(0), rows, width};
  }

  Extent extent =
      readExtent(b, op, format, data, at, /*reports=*/true, rowBytes);
  end = b.select(extent.isBad, begin, end);
  return {b, format, data, extent.bases, extent.rows, width};
}

static Values buildBatch(TileBuilder &b, BatchedEmbeddingBagOp op,
                         const BagWork &work, Division &division,
                         ValueRange outputs) {
  Kinds kinds(op, b.getTiling());
  SmallVector<int64_t> columnOf, widthOf;
  for (const Layout *layout : work.layouts) {
    columnOf.push_back(widthOf.empty() ? 0 : columnOf.back() + widthOf.back());
    widthOf.push_back(layout->columns);
  }
  int64_t numFeatures = llvm::range_size(widthOf);
  Value numBags = work.numBags, numRuns = division.getNumRuns();

  Lookup lookup;
  lookup.numBags = numBags;
  lookup.bounds = op.getBounds();
  lookup.hasLastOffset = op.getIncludeLastOffset();
  lookup.allowPruned = op.getAllowPruned();
  lookup.rowMap = op.getRowMap();
  Value feature, begin, end;
  auto locate = [&](Value task) -> SmallVector<Slice> {
    feature = b.div(task, numRuns);
    lookup.indices = pick(b, op.getIndices(), feature);
    lookup.offsets = pick(b, op.getOffsets(), feature);
    lookup.weights = pick(b, op.getWeights(), feature);
    lookup.firstBag =
        op.getOffsets().size() == 1 ? b.mul(feature, numBags) : b.index(0);
    // Saying that the column is a multiple keeps wide stores aligned.
    int64_t unit = 0;
    for (int64_t width : widthOf)
      unit = std::gcd(unit, width);
    auto inUnits =
        llvm::map_to_vector(columnOf, [&](int64_t c) { return c / unit; });
    Value column = b.mul(lookUp(b, inUnits, feature), unit);
    std::tie(begin, end) =
        division.start(lookup, b.sub(task, b.mul(feature, numRuns)), column);
    return {
        {{begin, column}, {b.sub(end, begin), lookUp(b, widthOf, feature)}}};
  };

  Epilogue epilogue{op.getType().getElementType()};
  auto fill = [&](ValueRange slice) {
    Value at = lookUp(b, op.getFeatures(), feature);
    Value data = pick(b, op.getTables(), at);
    // An empty run is of no kind.
    Value kind = b.select(b.lt(begin, end), kinds.find(b, feature), -1);
    if (lookup.rowMap) {
      auto [first, last] = getMaps(b, op).getRange(b, feature);
      lookup.mapStart = first;
      lookup.mapSize = b.sub(last, first);
    }
    Values current = slice;
    for (int64_t candidate : llvm::seq(kinds.size())) {
      auto pool = [&]() -> Values {
        Value last = end;
        TableReader table = locateTable(b, op, kinds.getFormat(candidate),
                                        kinds.getWidth(b, candidate, feature),
                                        data, at, begin, last);
        return {
            division.pool(lookup, table, epilogue, begin, last, current[0])};
      };
      current = b.branch(b.eq(kind, candidate), pool, [&] { return current; });
    }
    return current;
  };
  return b.createKernel(b.mul(numRuns, numFeatures), division.getLanes(),
                        division.getOutput(outputs[0]), locate, fill,
                        numFeatures);
}

Values rowq::lower(TileBuilder &b, BatchedEmbeddingBagOp op,
                   ValueRange outputs) {
  BagWork work{
      op.getMode(), {}, b.size(outputs[0], 0), b.index(0), /*isBatch=*/true};
  for (int64_t table : op.getFeatures())
    work.layouts.push_back(&op.getTableFormat(table).getLayout());
  for (Value indices : op.getIndices())
    work.numIndices = b.add(work.numIndices, b.size(indices, 0));
  return withDivision(b, work, [&](Division &division) {
    return buildBatch(b, op, work, division, outputs);
  });
}
