//===- BagRules.cpp - Interprets embedding bags ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codes.h"
#include "Table.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::reference;

namespace {
/// Which rows form each bag, and how they combine.
struct Lookup {
  template <typename OpT>
  static Lookup get(OpT op, Frame &frame) {
    return {frame.get(op.getIndices()),
            frame.get(op.getOffsets()),
            frame.get(op.getWeights()),
            frame.get(op.getRowMap()),
            op.getMode(),
            op.getBounds(),
            op.getIncludeLastOffset(),
            op.getPaddingIdx()};
  }

  /// The result's shape without its columns.
  Shape inferBags(Frame &frame) const;
  /// The positions, among the indices, at which `bag` starts and ends.
  std::pair<int64_t, int64_t> getSpan(int64_t bag, Frame &frame) const;
  /// Nothing for a pruned or bad entry.
  std::optional<int64_t> getRow(int64_t position, int64_t rows,
                                Frame &frame) const;
  Values pool(int64_t bag, const Table &table, Frame &frame) const;

  Array indices, offsets, weights, rowMap;
  Pooling mode;
  Bounds bounds;
  bool includeLastOffset;
  std::optional<int64_t> paddingIndex;
  bool allowPruned = false;
  /// The part of `rowMap` that counts, if not all does. An empty one is no map.
  std::optional<std::pair<int64_t, int64_t>> mapSpan = std::nullopt;
};
} // namespace

Shape Lookup::inferBags(Frame &frame) const {
  for (int64_t dim = 0; dim < weights.getRank(); ++dim)
    frame.expectSize(dim, weights.getSize(dim), indices.getSize(dim));
  if (mode == Pooling::None)
    return Shape(indices.getShape());
  if (!offsets)
    return {indices.getSize(0)};
  if (includeLastOffset && offsets.getSize(0) == 0)
    frame.report(Fault::SizeMultiple, {0, 1, 1});
  return {offsets.getSize(0) - includeLastOffset};
}

std::pair<int64_t, int64_t> Lookup::getSpan(int64_t bag, Frame &frame) const {
  if (!offsets) {
    int64_t length = mode == Pooling::None ? 1 : indices.getSize(1);
    return {bag * length, (bag + 1) * length};
  }
  int64_t count = indices.getSize(0), start = offsets.getSigned(bag);
  int64_t end =
      bag + 1 < offsets.getSize(0) ? offsets.getSigned(bag + 1) : count;
  if (start < 0 || start > count)
    frame.report(Fault::Offset, {bag, start, count});
  else if (end < start || end > count)
    frame.report(Fault::Offset, {bag + 1, end, count});
  else
    return {start, end};
  return {0, 0};
}

std::optional<int64_t> Lookup::getRow(int64_t position, int64_t rows,
                                      Frame &frame) const {
  // A broken promise of `unchecked` is reported too.
  auto reject = [&](Fault fault, std::array<int64_t, 3> details) {
    if (bounds != Bounds::Skip)
      frame.report(fault, details);
    return std::nullopt;
  };
  int64_t index = indices.getSigned(position);
  auto [start, end] =
      mapSpan.value_or(std::pair(0, rowMap ? rowMap.getSize(0) : 0));
  bool hasMap = rowMap && (!mapSpan || start < end);
  int64_t limit = hasMap ? end - start : rows;
  if (allowPruned && index == -1)
    return std::nullopt;
  if (index < 0 || index >= limit)
    return reject(Fault::Index, {position, index, limit});
  if (!hasMap)
    return index;
  int64_t row = rowMap.getSigned(start + index);
  if (row == -1)
    return std::nullopt;
  if (row < 0 || row >= rows)
    return reject(Fault::MappedRow, {index, row, rows});
  return row;
}

Values Lookup::pool(int64_t bag, const Table &table, Frame &frame) const {
  SmallVector<double> pooled(table.layout.columns, 0);
  int64_t count = 0;
  bool isFirst = true;
  auto [start, end] = getSpan(bag, frame);
  for (int64_t position = start; position < end; ++position) {
    if (indices.getSigned(position) == paddingIndex)
      continue;
    ++count;
    std::optional<int64_t> row = getRow(position, table.getNumRows(), frame);
    if (!row)
      continue;
    double weight = weights ? weights.getDouble(position) : 1;
    Values values = table.decode(*row);
    for (auto [total, value] : llvm::zip_equal(pooled, values)) {
      if (mode == Pooling::Sum || mode == Pooling::Mean)
        total += weight * value;
      else if (isFirst)
        total = value;
      else
        total = llvm::maximum(APFloat(total), APFloat(double{value}))
                    .convertToDouble();
    }
    isFirst = false;
  }
  double divisor =
      mode == Pooling::Mean && count > 0 ? static_cast<double>(count) : 1;
  return llvm::map_to_vector(pooled, [&](double total) {
    return static_cast<float>(total / divisor);
  });
}

//===----------------------------------------------------------------------===//
// One table
//===----------------------------------------------------------------------===//

template <typename OpT>
static void inferPooled(OpT op, Frame &frame) {
  TableRef table = op.describeTables().front();
  Table::checkSizes(table, frame);
  Shape shape = Lookup::get(op, frame).inferBags(frame);
  shape.push_back(table.format.getColumns());
  frame.define(op.getResult(), shape);
}

/// Fills the result of `op`; `encode` gives the bits of a pooled value.
template <typename OpT>
static void poolAll(OpT op, function_ref<uint64_t(float)> encode,
                    Frame &frame) {
  Table table(op.describeTables().front(), frame);
  Lookup lookup = Lookup::get(op, frame);
  Array result = frame.get(op.getResult());
  for (int64_t i = 0; i < result.getNumElements();)
    for (float value : lookup.pool(i / table.layout.columns, table, frame))
      result.setBits(i++, encode(value));
}

static void compute(EmbeddingBagOp op, Frame &frame) {
  Type type = op.getType().getElementType();
  poolAll(op, [&](float value) { return encodeFloat(type, value); }, frame);
}

static void compute(ScaledEmbeddingBagOp op, Frame &frame) {
  poolAll(op, OutputEncoder(op, frame), frame);
}

//===----------------------------------------------------------------------===//
// Many tables
//===----------------------------------------------------------------------===//

static bool isInTbeOrder(BatchedEmbeddingBagOp op) {
  return op.getIndices().size() == 1;
}

static Lookup getLookup(BatchedEmbeddingBagOp op, size_t feature,
                        Frame &frame) {
  size_t i = isInTbeOrder(op) ? 0 : feature;
  return {frame.get(op.getIndices()[i]),
          frame.get(op.getOffsets()[i]),
          op.getWeights().empty() ? Array() : frame.get(op.getWeights()[i]),
          frame.get(op.getRowMap()),
          op.getMode(),
          op.getBounds(),
          op.getIncludeLastOffset(),
          /*paddingIndex=*/std::nullopt,
          op.getAllowPruned()};
}

static void infer(BatchedEmbeddingBagOp op, Frame &frame) {
  Shape offsets = frame.getShape(op.getOffsets().front());
  int64_t bags = 0, columns = 0;
  for (auto [feature, table] : llvm::enumerate(op.getFeatures())) {
    bags = getLookup(op, feature, frame).inferBags(frame).front();
    columns += op.getTableFormat(table).getColumns();
  }
  for (Value other : op.getOffsets())
    frame.expectShape(other, offsets);

  if (isInTbeOrder(op)) {
    auto features = static_cast<int64_t>(op.getFeatures().size());
    if (bags % features != 0)
      frame.report(Fault::SizeMultiple,
                   {offsets.front(), features, op.getIncludeLastOffset()});
    bags /= features;
  }
  frame.define(op.getResult(), {bags, columns});
}

static void compute(BatchedEmbeddingBagOp op, Frame &frame) {
  Array result = frame.get(op.getResult());
  int64_t bags = result.getSize(0), firstColumn = 0;
  if (bags == 0)
    return;
  SmallVector<TableRef, 1> tables = op.describeTables();
  Array extents = frame.get(op.getExtents());
  for (auto [feature, index] : llvm::enumerate(op.getFeatures())) {
    Table table = extents ? Table::find(tables[index], extents, index,
                                        op.getExtentAlign(), frame)
                          : Table(tables[index], frame);
    if (frame.hasFailed())
      return;
    Lookup lookup = getLookup(op, feature, frame);
    if (lookup.rowMap) {
      Lookup maps = lookup;
      maps.indices = lookup.rowMap;
      maps.offsets = frame.get(op.getRowMapStarts());
      lookup.mapSpan = maps.getSpan(static_cast<int64_t>(feature), frame);
    }
    int64_t firstBag =
        isInTbeOrder(op) ? static_cast<int64_t>(feature) * bags : 0;
    for (int64_t bag = 0; bag < bags; ++bag) {
      int64_t position = result.getPosition({bag, firstColumn});
      for (float value : lookup.pool(firstBag + bag, table, frame))
        result.setFloat(position++, value);
    }
    firstColumn += table.layout.columns;
  }
}

void reference::populateBagRules(RuleSet &rules) {
  rules.add<EmbeddingBagOp>(inferPooled, compute);
  rules.add<ScaledEmbeddingBagOp>(inferPooled, compute);
  rules.add<BatchedEmbeddingBagOp>(infer, compute);
}
