//===- Bags.cpp - The embedding bags --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each element of the result walks its own bag, and decodes one column of each
// row. So the work follows the number of indices, where a dense reduction would
// visit every index for every bag:
//
//   linalg.generic outs(%empty) {   // over %bag and %column
//     scf.for %at = %offsets[%bag] to %offsets[%bag + 1] {
//       %sum += decode(%table[%indices[%at], %column])
//     }
//   }
//
// In a batch, an element first finds the feature that its column belongs to.
//
//===----------------------------------------------------------------------===//

#include "../Bag/BagParts.h"
#include "../Bag/Batch.h"
#include "ElementReader.h"
#include "Lowerings.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "rowq/Support/Fault.h"
#include "llvm/ADT/SetVector.h"

#include <limits>

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::portable;

namespace {
/// The positions of a bag. If its offsets are bad, there are none.
struct Positions {
  Value begin, end, isBad;
};

/// Pools one column of one bag, in the body of a generic. Unlike a tuned
/// kernel's, the indices and weights of `lookup` keep their rank.
struct Pooler {
  Value pool() const;

  GenericBuilder &b;
  const Lookup &lookup;
  const ElementReader &table;
  Value numRows;
  Pooling mode;
  /// One index, or for the mode `none` those of an element of the indices.
  Values bag;
  Value column;
  /// If not null and true, the bag is empty.
  Value isUnreadable = {};

private:
  /// The indices of position `at` of the bag.
  Values getPosition(Value at) const {
    return lookup.offsets ? Values{at} : Values{bag[0], at};
  }
  /// Updates `state` with `add` of each row's value, and its weight or null.
  Values addRows(Value begin, Value end, ValueRange state,
                 function_ref<Values(Value, Value, ValueRange)> add) const;
  Value lookUpRow() const;
  Value findMax(Positions range) const;
  Value findSum(Positions range) const;
};
} // namespace

/// `offset` is the one at which `bag` starts.
static Positions getRange(GenericBuilder &b, const Lookup &lookup, Value bag,
                          Value offset) {
  Value begin = b.toIndex(offset), end = lookup.getOffset(b, b.add(bag, 1));
  Value isBad =
      b.bitOr(b.below(b.size(lookup.indices, 0), end), b.below(end, begin));
  Value zero = b.index(0);
  return {b.select(isBad, zero, begin), b.select(isBad, zero, end), isBad};
}

/// Reports bad offsets and indices. `getNumRows` gives the size of the table
/// that a bag reads. With `hasOtherOffsets`, not every offset starts one of the
/// bags of `lookup`. `narrow`, if given, gives `lookup` with a bag's own row
/// map.
static void checkBags(GenericBuilder &b, const Lookup &lookup,
                      bool hasOtherOffsets,
                      function_ref<Value(ValueRange)> getNumRows,
                      function_ref<Lookup(ValueRange)> narrow = nullptr) {
  SmallVector<Fault> faults;
  if (lookup.bounds == Bounds::Error) {
    faults.push_back(Fault::Index);
    if (lookup.rowMap)
      faults.push_back(Fault::MappedRow);
  }
  auto findFaults = [&](ValueRange bag, Value index) -> Values {
    Lookup own = narrow ? narrow(bag) : lookup;
    Value numRows = getNumRows(bag);
    Lookup::Entry entry = own.resolve(b, index, numRows);
    Value isBad = b.bitAnd(b.bitNot(entry.isValid), entry.isBad);
    if (!lookup.rowMap)
      return {isBad};
    Value isMapped = b.below(b.toIndex(index), own.getIndexLimit(b, numRows));
    return {b.bitAnd(isBad, b.bitNot(isMapped)), b.bitAnd(isBad, isMapped)};
  };
  if (!lookup.offsets) {
    if (!faults.empty())
      b.check(lookup.indices, faults, findFaults);
    return;
  }

  Value starts = lookup.offsets;
  if (hasOtherOffsets)
    starts = tensor::ExtractSliceOp::create(
        b, starts, getAsOpFoldResult(lookup.firstBag),
        getAsOpFoldResult(lookup.numBags), OpFoldResult(b.getIndexAttr(1)));
  Values none(faults.size(), b.truth(false));
  faults.insert(faults.begin(), Fault::Offset);
  b.check(starts, faults, [&](ValueRange bag, Value offset) {
    Positions range = getRange(b, lookup, bag[0], offset);
    Values found = {range.isBad};
    if (none.empty())
      return found;
    found.append(b.loop(
        range.begin, range.end, 1, none, [&](Value at, ValueRange before) {
          Values next = findFaults(bag, b.read(lookup.indices, at));
          for (auto [isBad, wasBad] : llvm::zip_equal(next, before))
            isBad = b.bitOr(isBad, wasBad);
          return next;
        }));
    return found;
  });
}

Value Pooler::lookUpRow() const {
  Lookup::Entry entry = lookup.resolve(b, b.load(lookup.indices, bag), numRows);
  return b.choose(
      entry.isValid,
      [&] { return Values{table.decode(b.toIndex(entry.row), column)}; },
      b.constant(b.getF32Type(), 0))[0];
}

Values
Pooler::addRows(Value begin, Value end, ValueRange state,
                function_ref<Values(Value, Value, ValueRange)> add) const {
  return b.loop(begin, end, 1, state, [&](Value at, ValueRange before) {
    Values position = getPosition(at);
    Lookup::Entry entry =
        lookup.resolve(b, b.read(lookup.indices, position), numRows);
    auto addRow = [&] {
      Value value = table.decode(b.toIndex(entry.row), column);
      return add(value,
                 lookup.weights ? b.toF32(b.read(lookup.weights, position))
                                : Value(),
                 before);
    };
    return b.choose(entry.isValid, addRow, before);
  });
}

Value Pooler::findMax(Positions range) const {
  Value lowest =
      b.constant(b.getF32Type(), -std::numeric_limits<double>::infinity());
  Values found = addRows(
      range.begin, range.end, {lowest, b.truth(false)},
      [&](Value value, Value, ValueRange state) -> Values {
        return {arith::MaximumFOp::create(b, state[0], value), b.truth(true)};
      });
  return b.select(found[1], found[0], 0);
}

Value Pooler::findSum(Positions range) const {
  // Rows of like values round a large sum the same way each time, so a bag is
  // summed in parts.
  constexpr int64_t kPartRows = 256;
  auto add = [&](Value value, Value weight, ValueRange sum) -> Values {
    if (weight)
      return {b.fma(weight, value, sum[0])};
    return {arith::AddFOp::create(b, sum[0], value,
                                  arith::FastMathFlags::contract)};
  };
  Value zero = b.constant(b.getF32Type(), 0);
  Value sum = b.loop(range.begin, range.end, kPartRows, zero,
                     [&](Value first, ValueRange total) {
                       Value last = b.min(b.add(first, kPartRows), range.end);
                       return Values{
                           b.add(total[0], addRows(first, last, zero, add)[0])};
                     })[0];
  if (mode == Pooling::Sum)
    return sum;

  Value count = b.sub(range.end, range.begin);
  if (lookup.paddingIndex)
    count = b.loop(
        range.begin, range.end, 1, count, [&](Value at, ValueRange left) {
          Value index = b.read(lookup.indices, getPosition(at));
          Value isPadding = b.eq(b.toIndex(index), *lookup.paddingIndex);
          return Values{b.select(isPadding, b.sub(left[0], 1), left[0])};
        })[0];
  return b.div(sum, b.toF32(b.convert(b.max(count, 1), b.getI64Type())));
}

Value Pooler::pool() const {
  if (mode == Pooling::None)
    return lookUpRow();
  Positions range =
      lookup.offsets
          ? getRange(b, lookup, bag[0],
                     b.read(lookup.offsets, b.add(bag[0], lookup.firstBag)))
          : Positions{b.index(0), b.size(lookup.indices, 1), Value()};
  if (isUnreadable)
    range.end = b.select(isUnreadable, range.begin, range.end);
  return mode == Pooling::Max ? findMax(range) : findSum(range);
}

//===----------------------------------------------------------------------===//
// One table
//===----------------------------------------------------------------------===//

template <typename BagOp>
static Values pool(GenericBuilder &b, BagOp op, const Epilogue &epilogue,
                   Value output) {
  if (llvm::is_contained(getShape(output), 0))
    return {output};
  Lookup lookup{op.getIndices(), op.getOffsets(), op.getWeights(),
                op.getRowMap()};
  lookup.firstBag = b.index(0);
  lookup.numBags = b.size(output, 0);
  lookup.paddingIndex = op.getPaddingIdx();
  lookup.bounds = op.getBounds();
  ElementReader table(b, op.describeTables().front());
  Value numRows = b.size(op.getTable(), 0);
  checkBags(b, lookup, op.getIncludeLastOffset(),
            [&](ValueRange) { return numRows; });
  return {b.fill(output, [&](ValueRange point) {
    Pooler pooler{b,           lookup,       table,
                  numRows,     op.getMode(), point.drop_back(),
                  point.back()};
    Value pooled = pooler.pool();
    return epilogue.prepare(b)(pooled);
  })};
}

Values portable::lower(GenericBuilder &b, EmbeddingBagOp op,
                       ValueRange outputs) {
  return pool(b, op, {op.getType().getElementType()}, outputs[0]);
}

Values portable::lower(GenericBuilder &b, ScaledEmbeddingBagOp op,
                       ValueRange outputs) {
  return pool(b, op, Epilogue::get(b, op), outputs[0]);
}

//===----------------------------------------------------------------------===//
// Many tables
//===----------------------------------------------------------------------===//

namespace {
/// Features that follow each other and read the same operands, and so are one
/// generic. It has code for each distinct format, and data for each feature.
class Section {
public:
  Section(GenericBuilder &b, BatchedEmbeddingBagOp op, int64_t first,
          int64_t count, Value numBags);

  int64_t getColumns() const { return starts.back(); }
  void check();
  Value fill(Value output);

private:
  /// The feature that has `column`, counted from the section's first.
  Value findFeature(Value column);
  /// `lookup` with the row map of `feature`.
  Lookup narrow(Value feature);
  Value pool(RowFormatAttr format, Value feature, Value bag, Value column);

  GenericBuilder &b;
  BatchedEmbeddingBagOp op;
  int64_t first;
  Value numBags, data;
  /// The bags of all the features, one feature after the other.
  Lookup lookup;
  /// For each feature: its table, the position of its format among `formats`,
  /// and its first column. One more start ends the section.
  ArrayRef<int64_t> tables;
  SmallVector<int64_t> kinds, starts = {0};
  SetVector<RowFormatAttr> formats;
};
} // namespace

Section::Section(GenericBuilder &b, BatchedEmbeddingBagOp op, int64_t first,
                 int64_t count, Value numBags)
    : b(b), op(op), first(first), numBags(numBags),
      tables(op.getFeatures().slice(first, count)) {
  data = op.getTables()[op.getExtents() ? 0 : tables.front()];
  int64_t list = op.getIndices().size() == 1 ? 0 : first;
  lookup = {op.getIndices()[list], op.getOffsets()[list],
            op.getWeights().empty() ? Value() : op.getWeights()[list],
            op.getRowMap()};
  lookup.firstBag = b.mul(numBags, first - list);
  lookup.numBags = b.mul(numBags, count);
  lookup.bounds = op.getBounds();
  lookup.allowPruned = op.getAllowPruned();
  DenseMap<RowFormatAttr, int64_t> kindOf;
  for (int64_t table : tables) {
    RowFormatAttr format = op.getTableFormat(table);
    kinds.push_back(kindOf.try_emplace(format, formats.size()).first->second);
    formats.insert(format);
    starts.push_back(starts.back() + format.getColumns());
  }
}

Lookup Section::narrow(Value feature) {
  Lookup own = lookup;
  if (!own.rowMap)
    return own;
  Value at = b.add(feature, first);
  Positions map =
      getRange(b, getMaps(b, op), at, b.read(op.getRowMapStarts(), at));
  own.mapStart = map.begin;
  own.mapSize = b.sub(map.end, map.begin);
  return own;
}

void Section::check() {
  if (lookup.rowMap && first == 0)
    checkBags(b, getMaps(b, op), /*hasOtherOffsets=*/true, nullptr);
  for (RowFormatAttr format :
       op.getExtents() ? formats.getArrayRef() : ArrayRef<RowFormatAttr>()) {
    auto own = llvm::filter_to_vector(tables, [&](int64_t table) {
      return op.getTableFormat(table) == format;
    });
    b.check(arith::ConstantOp::create(b, b.getI64TensorAttr(own)),
            Fault::TableExtent, [&](ValueRange, Value table) {
              Extent extent = readExtent(b, op, format, data, b.toIndex(table),
                                         /*reports=*/false);
              return Values{b.bitAnd(extent.isBad, b.gt(numBags, 0))};
            });
  }
  bool hasOtherOffsets =
      op.getIncludeLastOffset() ||
      tables.size() * op.getOffsets().size() < op.getFeatures().size();
  auto getFeature = [&](ValueRange bag) {
    return b.div(bag[0], b.max(numBags, 1));
  };
  auto getNumRows = [&](ValueRange bag) {
    if (!op.getExtents())
      return b.size(data, 0);
    Value table = lookUp(b, tables, getFeature(bag));
    return b.toIndex(b.read(op.getExtents(), {table, b.index(1)}));
  };
  checkBags(b, lookup, hasOtherOffsets, getNumRows, [&](ValueRange bag) {
    return lookup.rowMap ? narrow(getFeature(bag)) : lookup;
  });
}

Value Section::findFeature(Value column) {
  int64_t count = llvm::range_size(tables), width = starts[1];
  if (llvm::all_of(formats, [&](RowFormatAttr format) {
        return format.getColumns() == width;
      }))
    return count == 1 ? b.index(0) : b.div(column, width);
  return b.findLast(b.index(count - 1), count - 1, [&](Value feature) {
    return b.bitNot(b.gt(lookUp(b, starts, feature), column));
  });
}

Value Section::pool(RowFormatAttr format, Value feature, Value bag,
                    Value column) {
  Extent extent = op.getExtents() ? readExtent(b, op, format, data,
                                               lookUp(b, tables, feature),
                                               /*reports=*/false)
                                  : Extent{{}, b.size(data, 0), Value()};
  ElementReader table =
      op.getExtents() ? ElementReader(b, format, data, extent.bases)
                      : ElementReader(b, {format, data, /*isPacked=*/true});
  Lookup own = narrow(feature);
  Pooler pooler{
      b,           own,          table,
      extent.rows, op.getMode(), {b.add(b.mul(feature, numBags), bag)},
      column,      extent.isBad};
  return pooler.pool();
}

Value Section::fill(Value output) {
  return b.fill(output, [&](ValueRange point) {
    Value feature = findFeature(point[1]);
    Value column = b.sub(point[1], lookUp(b, starts, feature));
    Value kind = lookUp(b, kinds, feature);
    Values pooled = {b.constant(b.getF32Type(), 0)};
    for (auto [position, format] : llvm::enumerate(formats))
      pooled = b.choose(
          b.eq(kind, static_cast<int64_t>(position)),
          [&, own = format] {
            return Values{pool(own, feature, point[0], column)};
          },
          pooled);
    return b.convert(pooled[0], op.getType().getElementType());
  });
}

Values portable::lower(GenericBuilder &b, BatchedEmbeddingBagOp op,
                       ValueRange outputs) {
  Value output = outputs[0], numBags = b.size(output, 0);
  if (getShape(output)[0] == 0)
    return {output};
  ArrayRef<int64_t> features = op.getFeatures();
  int64_t numFeatures = llvm::range_size(features), column = 0;
  for (int64_t first = 0, end = 0; first < numFeatures; first = end) {
    end = first + 1;
    while (end < numFeatures && op.getIndices().size() == 1 &&
           (op.getExtents() || features[end] == features[first]))
      ++end;
    Section section(b, op, first, end - first, numBags);
    section.check();
    if (end - first == numFeatures)
      return {section.fill(output)};
    auto offsets = getAsIndexOpFoldResult(b.getContext(), {0, column});
    auto sizes = getAsOpFoldResult({numBags, b.index(section.getColumns())});
    SmallVector<OpFoldResult> strides(2, b.getIndexAttr(1));
    Value slice =
        tensor::ExtractSliceOp::create(b, output, offsets, sizes, strides);
    output = tensor::InsertSliceOp::create(b, section.fill(slice), output,
                                           offsets, sizes, strides);
    column += section.getColumns();
  }
  return {output};
}
