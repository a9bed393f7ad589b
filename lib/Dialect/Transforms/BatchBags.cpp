//===- BatchBags.cpp - Batches the bags of a concatenation ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A recommender pools many tables and concatenates the results. As one op, the
// bags share one kernel, and each writes straight into its columns:
//
//   %a = rowq.scaled_embedding_bag <sum> %users ...
//   %b = rowq.scaled_embedding_bag <sum> %items ...
//   %y = tensor.concat dim(1) %a, %b, %dense
// ->
//   %ab = rowq.batched_embedding_bag <sum> tables(%users, %items) ...
//   %y = tensor.concat dim(1) %ab, %dense
//
// Only neighbours are batched, so that the columns keep their order.
//
//===----------------------------------------------------------------------===//

#include "Bag.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "rowq/Dialect/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

LogicalResult rowq::detail::checkBatchable(Operation *op, Refuse refuse) {
  Bag bag = *Bag::get(op);
  if (!op->hasOneUse())
    return refuse("the result does not have exactly one use");
  auto concat = cast<tensor::ConcatOp>(*op->user_begin());
  if (concat->getBlock() != op->getBlock())
    return refuse("the result is used in another block");
  if (!bag.lookup.offsets)
    return refuse("it has no offsets");
  if (concat.getDim() != 1)
    return refuse("the concatenation is not along the columns");
  TableRef table = cast<TableOpInterface>(op).describeTables().front();
  if (!table.isPacked || !table.separate.empty() ||
      (!table.format.hasScale() &&
       getBitWidth(table.format.getLayout().codes.number) <= 8))
    return refuse("the table is not packed with its parameters");
  if (bag.lookup.rowMap || bag.lookup.paddingIdx)
    return refuse("it has a row map or a padding index");
  if (bag.table.roundTo || bag.output.roundTo || bag.output.code)
    return refuse("it rounds or quantizes on the way");
  return success();
}

/// Everything that the features of a batch have in common.
static auto getBatchKey(const Bag &bag) {
  const Bag::Lookup &lookup = bag.lookup;
  return std::tuple(lookup.mode, lookup.includeLastOffset, lookup.bounds,
                    getElementTypeOrSelf(lookup.indices),
                    getElementTypeOrSelf(lookup.offsets),
                    lookup.weights ? getElementTypeOrSelf(lookup.weights)
                                   : Type());
}

static Value createBatch(OpBuilder &builder, ArrayRef<Bag> bags,
                         ValueRange results) {
  SmallVector<Value> tables;
  SmallVector<Value> indices;
  SmallVector<Value> offsets;
  SmallVector<Value> weights;
  SmallVector<Attribute> formats;
  SmallVector<int64_t> features;
  DenseMap<std::pair<Value, Attribute>, int64_t> tableNumbers;
  for (const Bag &bag : bags) {
    auto [entry, isNew] = tableNumbers.try_emplace(
        {bag.table.data, bag.table.format}, tables.size());
    if (isNew) {
      tables.push_back(bag.table.data);
      formats.push_back(bag.table.format);
    }
    features.push_back(entry->second);
    indices.push_back(bag.lookup.indices);
    offsets.push_back(bag.lookup.offsets);
    if (bag.lookup.weights)
      weights.push_back(bag.lookup.weights);
  }
  Location loc = builder.getFusedLoc(
      llvm::map_to_vector(results, [](Value value) { return value.getLoc(); }));
  const Bag::Lookup &lookup = bags.front().lookup;
  return BatchedEmbeddingBagOp::create(
      builder, loc, tensor::ConcatOp::inferResultType(1, results.getTypes()),
      tables, /*locators=*/ValueRange(), indices, offsets, weights,
      builder.getArrayAttr(formats), features, /*extent_align=*/1, lookup.mode,
      lookup.includeLastOffset, /*allow_pruned=*/false, lookup.bounds);
}

/// The longest run of bags at the front of `inputs` that can be one batch.
static SmallVector<Bag, 0> getLeadingBatch(ValueRange inputs, Refuse refuse) {
  SmallVector<Bag, 0> bags;
  for (Value input : inputs.take_front(kMaxFeatures)) {
    std::optional<Bag> bag = Bag::get(input.getDefiningOp());
    if (!bag || failed(checkBatchable(input.getDefiningOp(), refuse)) ||
        (!bags.empty() && getBatchKey(*bag) != getBatchKey(bags.front())))
      break;
    bags.push_back(*bag);
  }
  return bags;
}

static LogicalResult batchBags(tensor::ConcatOp concat,
                               PatternRewriter &rewriter) {
  auto refuse = [&](const Twine &reason) {
    return rewriter.notifyMatchFailure(concat, reason);
  };
  SmallVector<Value> inputs;
  for (ValueRange rest = concat.getInputs(); !rest.empty();) {
    SmallVector<Bag, 0> bags = getLeadingBatch(rest, refuse);
    size_t count = std::max<size_t>(bags.size(), 1);
    inputs.push_back(count == 1
                         ? rest.front()
                         : createBatch(rewriter, bags, rest.take_front(count)));
    rest = rest.drop_front(count);
  }
  if (inputs.size() == concat.getInputs().size())
    return refuse("no two neighbours can be batched");

  Value result = inputs.front();
  if (inputs.size() > 1)
    result = tensor::ConcatOp::create(
        rewriter, concat.getLoc(), concat.getType(), concat.getDim(), inputs);
  else if (result.getType() != concat.getType())
    result = tensor::CastOp::create(rewriter, concat.getLoc(), concat.getType(),
                                    result);
  replaceWithProducers(rewriter, concat, result);
  return success();
}

void rowq::populateBatchBagPatterns(RewritePatternSet &patterns) {
  patterns.add(batchBags);
}
