//===- RowQToPortableLinalg.cpp - Linalg without tiling -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Each result is a generic whose body works out one element, and a host decides
// how to tile it. What is ragged is a loop in that body:
//
//   %pooled = linalg.generic outs(%empty) {   // parallel over bags and columns
//     %sum = scf.for %at = %begin to %end {
//       %byte = tensor.extract %rows[%row, %column]
//       ...
//
// Bodies have no effects. Bad input is found by a reduction before them, and
// they still read nothing through it, in case a host strips the assertion.

#include "Lowerings.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/RegionUtils.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "rowq/Conversion/RowQToLinalg/Passes.h"
#include "llvm/ADT/TypeSwitch.h"

#include <limits>

namespace mlir::rowq {
#define GEN_PASS_DEF_CONVERTROWQTOPORTABLELINALGPASS
#include "rowq/Conversion/RowQToLinalg/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::portable;

/// A host may drop a rounding that the arithmetic depends on: IREE computes
/// bf16 in f32, and makes an fma of any product that is only added to
/// something. So bf16 is rounded in integers, and such a product passes through
/// a select.
static void keepRoundings(scf::ExecuteRegionOp scope) {
  RewritePatternSet patterns(scope.getContext());
  arith::populateExpandBFloat16Patterns(patterns);
  walkAndApplyPatterns(scope, std::move(patterns));
  scope.walk([](arith::ArithFastMathInterface sum) {
    if (!isa<arith::AddFOp, arith::SubFOp>(sum) ||
        sum.getFastMathFlagsAttr().getValue() == arith::FastMathFlags::contract)
      return;
    ScalarBuilder b(sum);
    for (OpOperand &term : sum->getOpOperands())
      if (Value x = term.get(); x.getDefiningOp<arith::MulFOp>())
        term.set(b.select(
            b.isNaN(x),
            b.constant(x.getType(), std::numeric_limits<double>::quiet_NaN()),
            x));
  });
}

/// Gathers the constants and the operands' sizes at the top of `scope`, and
/// removes what is repeated or unused.
static void tidy(RewriterBase &rewriter, scf::ExecuteRegionOp scope) {
  Region &region = scope.getRegion();
  SmallVector<Operation *> constants, sizes;
  region.walk([&](Operation *op) {
    if (isa<arith::ConstantOp>(op))
      constants.push_back(op);
    else if (auto dim = dyn_cast<tensor::DimOp>(op);
             dim && !region.isAncestor(dim.getSource().getParentRegion()))
      sizes.push_back(op);
  });
  llvm::append_range(constants, sizes);
  for (Operation *op : llvm::reverse(constants))
    op->moveBefore(&region.front(), region.front().begin());
  DominanceInfo dominance(scope);
  eliminateCommonSubExpressions(rewriter, dominance, scope);
  (void)runRegionDCE(rewriter, region);
}

/// The new ops are built in a region of their own, so that tidying them leaves
/// the host's ops alone.
template <typename Op>
static void replace(Op op) {
  IRRewriter rewriter(op);
  auto scope =
      scf::ExecuteRegionOp::create(rewriter, op.getLoc(), op->getResultTypes());
  GenericBuilder b(op);
  Block *block = b.createBlock(&scope.getRegion());
  Values results = lower(b, op, b.createOutputs(op));
  // Folding may have found a size that the op's type leaves open.
  for (auto [result, type] : llvm::zip_equal(results, op->getResultTypes()))
    result = b.createOrFold<tensor::CastOp>(type, result);
  auto yield = scf::YieldOp::create(b, results);
  keepRoundings(scope);
  tidy(rewriter, scope);
  rewriter.inlineBlockBefore(block, scope);
  rewriter.replaceOp(op, yield.getOperands());
  rewriter.eraseOp(yield);
  rewriter.eraseOp(scope);
}

namespace {
struct ConvertRowQToPortableLinalg
    : rowq::impl::ConvertRowQToPortableLinalgPassBase<
          ConvertRowQToPortableLinalg> {
  void runOnOperation() override {
    getOperation()->walk([](Operation *op) {
      TypeSwitch<Operation *>(op)
          .Case<QuantizeOp, DequantizeOp, MulOp, MulScalarOp, ChooseQParamsOp,
                DynamicQuantizeOp, QuantizeRowwiseOp, DequantizeRowwiseOp,
                PackRowsOp, UnpackRowsOp, RepackRowsOp, EmbeddingBagOp,
                ScaledEmbeddingBagOp, BatchedEmbeddingBagOp, ScaledMatmulOp,
                ScaledTopKOp>([](auto typed) { replace(typed); });
    });
  }
};
} // namespace
