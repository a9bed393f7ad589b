//===- Bags.cpp - Lowering of the embedding bags --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../Lowerings.h"
#include "BagParts.h"
#include "Batch.h"
#include "Kinds.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <numeric>

using namespace mlir;
using namespace mlir::rowq;

/// How many rows of `rowBytes` make up one task's grain.
static int64_t getGrainInRows(kernel::TilingAttr tiling, int64_t rowBytes) {
  return std::max<int64_t>(1, tiling.getGrain() /
                                  (rowBytes + tiling.getRowCost()));
}

/// The runs to cut `numBags` bags into, given `work` rows in all.
static Value getNumParts(TileBuilder &b, Value numBags, Value work,
                         int64_t grain) {
  if (b.getTiling().getGrain() == 0)
    return numBags;
  return b.min(b.ceilDiv(work, grain), numBags);
}

/// The bounds of run `part` of the bags.
static std::pair<Value, Value> getPart(TileBuilder &b, const Lookup &lookup,
                                       Value part, Value numParts,
                                       int64_t grain) {
  if (b.getTiling().getGrain() == 0)
    return {part, b.add(part, 1)};
  return lookup.split(b, part, numParts, b.index(grain));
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
  Pooling mode = op.getMode();
  result = b.asMatrix(result);
  lookup.numBags = b.size(result, 0);
  int64_t grain = getGrainInRows(
      b.getTiling(), TableReader::getBytesPerRow(table.getLayout()));
  Value work = b.add(b.size(lookup.indices, 0),
                     b.mul(lookup.numBags, b.getTiling().getBagCost()));
  Value numParts = getNumParts(b, lookup.numBags, work, grain);

  Value begin, end;
  return b.createKernel(
      numParts, table.getCut().lanes, result,
      [&](Value part) -> SmallVector<Slice> {
        std::tie(begin, end) = getPart(b, lookup, part, numParts, grain);
        return {{{begin, b.getIndexAttr(0)},
                 {b.sub(end, begin), b.getIndexAttr(table.getColumns())}}};
      },
      [&](ValueRange slice) -> Values {
        return {
            buildBags(b, lookup, table, mode, epilogue, begin, end, slice[0])};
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

Values rowq::lower(TileBuilder &b, BatchedEmbeddingBagOp op,
                   ValueRange outputs) {
  Kinds kinds(op, b.getTiling());
  SmallVector<int64_t> columnOf, widthOf;
  int64_t lanes = 1, totalBytes = 0;
  for (int64_t table : op.getFeatures()) {
    RowFormatAttr format = op.getTableFormat(table);
    columnOf.push_back(widthOf.empty() ? 0 : columnOf.back() + widthOf.back());
    widthOf.push_back(format.getColumns());
    lanes = std::max(
        lanes, TableReader::getCut(format.getLayout(), b.getTiling()).lanes);
    totalBytes += TableReader::getBytesPerRow(format.getLayout());
  }
  int64_t numFeatures = llvm::range_size(widthOf);

  Value numBags = b.size(outputs[0], 0);
  Value work = b.mul(numBags, numFeatures * b.getTiling().getBagCost());
  for (Value indices : op.getIndices())
    work = b.add(work, b.size(indices, 0));
  // Any one feature may hold all the work. The others leave most parts empty.
  int64_t grain = getGrainInRows(b.getTiling(), totalBytes / numFeatures);
  Value numParts = getNumParts(
      b, numBags, b.min(work, b.getTiling().getParts() * grain), grain);

  Lookup lookup;
  lookup.numBags = numBags;
  lookup.bounds = op.getBounds();
  lookup.hasLastOffset = op.getIncludeLastOffset();
  lookup.allowPruned = op.getAllowPruned();
  lookup.rowMap = op.getRowMap();
  Value feature, begin, end;
  auto locate = [&](Value task) -> SmallVector<Slice> {
    feature = b.div(task, numParts);
    lookup.indices = pick(b, op.getIndices(), feature);
    lookup.offsets = pick(b, op.getOffsets(), feature);
    lookup.weights = pick(b, op.getWeights(), feature);
    lookup.firstBag =
        op.getOffsets().size() == 1 ? b.mul(feature, numBags) : b.index(0);
    Value part = b.sub(task, b.mul(feature, numParts));
    std::tie(begin, end) = getPart(b, lookup, part, numParts, grain);
    // Saying that the column is a multiple keeps wide stores aligned.
    int64_t unit = 0;
    for (int64_t width : widthOf)
      unit = std::gcd(unit, width);
    auto inUnits =
        llvm::map_to_vector(columnOf, [&](int64_t c) { return c / unit; });
    return {{{begin, b.mul(lookUp(b, inUnits, feature), unit)},
             {b.sub(end, begin), lookUp(b, widthOf, feature)}}};
  };

  Epilogue epilogue{op.getType().getElementType()};
  auto fill = [&](ValueRange slice) {
    Value at = lookUp(b, op.getFeatures(), feature);
    Value data = pick(b, op.getTables(), at);
    // An empty part is of no kind.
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
        return {buildBags(b, lookup, table, op.getMode(), epilogue, begin, last,
                          current[0], /*isStrided=*/numFeatures > 1)};
      };
      current = b.branch(b.eq(kind, candidate), pool, [&] { return current; });
    }
    return current;
  };
  return b.createKernel(b.mul(numParts, numFeatures), lanes, outputs, locate,
                        fill, numFeatures);
}
