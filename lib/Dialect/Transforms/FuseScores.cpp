//===- FuseScores.cpp - Fuses arithmetic on a product's scores ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Elementwise ops after a product, however many they are, may compute
//
//   truncate(activation(scores * scale + addend))
//
// or a part of it. The scale has one value, or one for each row, and becomes
// the scale of a table that has none. The addend has one value for each row.
//
//   %y = rowq.scaled_matmul %codes code <i8> query(%x)
//   arith.maximumf (arith.addf (arith.mulf %y, %s), %b), %zero
//
// becomes
//
//   rowq.scaled_matmul %codes code <i8> scale(%s) query(%x) add(%b)
//       activation <relu>

#include "Activation.h"
#include "Product.h"
#include "Remarks.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

/// Bounds each search, so that fusion takes linear time.
static constexpr size_t kMaxOps = 16;

using Ops = llvm::SmallSetVector<Operation *, kMaxOps>;

/// Collects the elementwise ops in the block of `op` that follow from it, up to
/// `last`. Says whether those are all that do.
static bool collectUsers(Operation *op, Operation *last, Ops &found) {
  bool isComplete = true;
  size_t usesLeft = 4 * kMaxOps;
  found.insert(op);
  for (size_t next = 0; next < found.size(); ++next) {
    if (found[next] == last)
      continue;
    for (Operation *user : found[next]->getUsers()) {
      if (usesLeft-- == 0)
        return false;
      if (found.contains(user))
        continue;
      if (found.size() < kMaxOps && isElementwise(user) &&
          user->getBlock() == op->getBlock())
        found.insert(user);
      else
        isComplete = false;
    }
  }
  return isComplete;
}

namespace {
/// What `last` computes from the result of a product.
struct Steps {
  Operation *last;
  std::optional<Element> scale = {}, addend = {};
  Activation activation = Activation::None;
};

class StepMatcher {
public:
  explicit StepMatcher(ScaledMatmulOp op) : op(op), product(Product::get(op)) {}

  /// The steps up to some op that the product can take in.
  FailureOr<Steps> find(Refuse refuse) const;

private:
  bool isScores(const Element &element) const {
    return element.getSource() == op->getResult(0) &&
           element.isTrailingBroadcast();
  }
  bool matchAffine(Element element, Steps &steps) const;
  FailureOr<Steps> match(Operation *last, Refuse refuse) const;
  LogicalResult check(const Steps &steps, Refuse refuse) const;
  LogicalResult checkParam(const Element &param, const Ops &ops,
                           Refuse refuse) const;

  Operation *op;
  Product product;
};
} // namespace

/// Matches scores * scale + addend, where either may be missing.
bool StepMatcher::matchAffine(Element element, Steps &steps) const {
  steps.scale = steps.addend = std::nullopt;
  auto isScaled = [&](const Element &step) {
    if (!step.getOp<arith::MulFOp>())
      return isScores(step);
    for (unsigned index : {0, 1})
      if (isScores(step.getOperand(index)))
        steps.scale = skipWidening(step.getOperand(1 - index));
    return steps.scale.has_value();
  };
  if (!element.getOp<arith::AddFOp>())
    return isScaled(element);
  for (unsigned index : {0, 1}) {
    if (isScaled(element.getOperand(index))) {
      steps.addend = skipWidening(element.getOperand(1 - index));
      return true;
    }
  }
  return false;
}

/// Calls `refuse` only where `last` comes close to matching.
FailureOr<Steps> StepMatcher::match(Operation *last, Refuse refuse) const {
  Value result = last->getResult(0);
  if (cast<ShapedType>(result.getType()).getShape() !=
      product.output.type.getShape())
    return failure();
  Element element(result);
  if (isDefaultTruncation(element) && isPlainFloat(element.getType()))
    element = element.getOperand(0);

  // An activation has sums and products of its own, but none with a vector.
  Steps steps{last};
  auto isInput = [&](const Element &input) {
    auto isOutside = [&](const std::optional<Element> &param) {
      return !param ||
             (!isScores(*param) &&
              param->variesOnlyAlong(product.output.type.getRank() - 1));
    };
    return matchAffine(input, steps) && isOutside(steps.scale) &&
           isOutside(steps.addend);
  };
  FailureOr<Activated> activated = matchActivation(element, isInput, refuse);
  if (succeeded(activated)) {
    steps.activation = activated->activation;
    element = activated->input;
  }
  if (!matchAffine(element, steps) ||
      (failed(activated) && !steps.scale && !steps.addend))
    return failure();
  for (const std::optional<Element> &param : {steps.scale, steps.addend})
    if (param && !param->getSource() && !param->getConstant())
      return failure();
  return steps;
}

LogicalResult StepMatcher::checkParam(const Element &param, const Ops &ops,
                                      Refuse refuse) const {
  RankedTensorType type = product.output.type;
  if (param.getSource() && ops.contains(param.getSource().getDefiningOp()))
    return refuse("an operand is made from the scores");
  if (param.isUniform())
    return success();
  if (!param.variesOnlyAlong(type.getRank() - 1))
    return refuse("an operand is not one value for each row of the table");
  if (product.rows)
    return refuse("an operand goes with the gathered rows, not the table's");
  if (failed(verifyCompatibleDims(
          {param.getShape().back(), type.getShape().back()})))
    return refuse("an operand has another number of rows");
  return success();
}

LogicalResult StepMatcher::check(const Steps &steps, Refuse refuse) const {
  Ops ops;
  if (!collectUsers(op, steps.last, ops) ||
      llvm::any_of(ops, [&](Operation *step) {
        return step != steps.last && step->use_empty();
      }))
    return refuse("the scores have other uses");
  for (const std::optional<Element> &param : {steps.scale, steps.addend})
    if (param && failed(checkParam(*param, ops, refuse)))
      return failure();

  const Output &output = product.output;
  if (product.activation != Activation::None)
    return refuse("the product has an activation already");
  if (product.addend && (steps.scale || steps.addend))
    return refuse("the product has an addend already");
  // Only a ReLU gives the same before and after a rounding.
  bool isRelu = steps.activation == Activation::Relu && !steps.scale &&
                !steps.addend &&
                getElementTypeOrSelf(steps.last->getResult(0)) ==
                    output.type.getElementType();
  if (output.code ||
      (!isRelu && (output.roundTo || !output.type.getElementType().isF32())))
    return refuse("the scores are rounded first");
  const Table &table = product.table;
  if (steps.scale &&
      (!table.code || table.isPlain() || table.scale || table.roundTo))
    return refuse("the scores are scaled, and the table is not bare codes");

  return success();
}

FailureOr<Steps> StepMatcher::find(Refuse refuse) const {
  // The last op that came close has the reason that says most.
  std::string reason;
  auto note = [&](const Twine &text) {
    reason = text.str();
    return failure();
  };
  Ops ops;
  (void)collectUsers(op, /*last=*/nullptr, ops);
  for (Operation *last : llvm::drop_begin(ops)) {
    FailureOr<Steps> steps = match(last, note);
    if (succeeded(steps) && succeeded(check(*steps, note)))
      return steps;
  }
  return reason.empty() ? failure() : refuse(reason);
}

void rowq::detail::explainScores(ScaledMatmulOp op, Refuse refuse) {
  (void)StepMatcher(op).find(refuse);
}

/// `param` as a vector with one value for each row of the product's table.
static Value createVector(OpBuilder &builder, Location loc,
                          const Element &param, const Product &product) {
  if (!param.isUniform())
    return castToShape(builder, loc, flatten(builder, loc, param.getSource()),
                       product.output.type.getShape().back());
  Value scalar = builder.createOrFold<tensor::ExtractOp>(
      loc, param.materialize(builder, loc), ValueRange());
  return builder.createOrFold<tensor::SplatOp>(
      loc, scalar, tensor::getMixedSize(builder, loc, product.table.data, 0));
}

static LogicalResult fuseScores(ScaledMatmulOp op, PatternRewriter &rewriter) {
  FailureOr<Steps> steps = StepMatcher(op).find([&](const Twine &reason) {
    return rewriter.notifyMatchFailure(op, reason);
  });
  if (failed(steps))
    return failure();
  Location loc = op.getLoc();
  rewriter.setInsertionPoint(steps->last);
  Product product = Product::get(op);
  if (const std::optional<Element> &scale = steps->scale)
    product.table.scale = scale->isUniform()
                              ? scale->materialize(rewriter, loc)
                              : createVector(rewriter, loc, *scale, product);
  if (steps->addend)
    product.addend = createVector(rewriter, loc, *steps->addend, product);
  product.activation = steps->activation;
  product.output.type =
      cast<RankedTensorType>(steps->last->getResult(0).getType());
  replaceWithProducers(rewriter, steps->last,
                       product.create(rewriter, loc)->getResults());
  return success();
}

void rowq::detail::populateFuseScoresPatterns(RewritePatternSet &patterns) {
  patterns.add(fuseScores);
}
