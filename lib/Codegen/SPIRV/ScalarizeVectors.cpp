//===- ScalarizeVectors.cpp - Replace vectors by their elements -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// SPIR-V has no vector longer than 4, and drivers compute on scalars anyway. So
// each vector becomes as many values as it has elements, by a one-to-many type
// conversion that also reaches what loops carry:
//
//   %p = arith.mulf %x, %y : vector<2xf32>        %p0 = arith.mulf %x0, %y0
//   %s = vector.reduction <add>, %p          ->   %p1 = arith.mulf %x1, %y1
//                                                 %s = arith.addf %p0, %p1
//
// A shuffle then costs nothing. Loads and stores stay wide, because they are in
// the SPIR-V dialect already.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/DialectConversion.h"
#include "rowq/Codegen/SPIRV/Passes.h"
#include "rowq/Kernel/ScalarBuilder.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_SCALARIZEVECTORSPASS
#include "rowq/Codegen/SPIRV/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

static int64_t countElements(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.getNumElements() : 1;
}

/// Cuts or joins the little-endian bits of `elements` into ones of type `to`.
static Values regroup(ScalarBuilder &b, ValueRange elements, Type to) {
  unsigned from = elements.front().getType().getIntOrFloatBitWidth();
  unsigned width = to.getIntOrFloatBitWidth();
  Type integer = b.getIntegerType(width);
  Values results;
  for (auto [i, element] : llvm::enumerate(elements)) {
    Value bits = b.bits(element);
    if (from >= width) {
      for (unsigned shift = 0; shift < from; shift += width)
        results.push_back(b.convert(b.shr(bits, shift), integer));
      continue;
    }
    unsigned shift = i * from % width;
    bits = b.shl(b.convert(bits, integer, /*isUnsigned=*/true), shift);
    if (shift == 0)
      results.push_back(bits);
    else
      results.back() = b.bitOr(results.back(), bits);
  }
  for (Value &result : results)
    result = b.bitcast(result, to);
  return results;
}

static Values mapElementwise(ScalarBuilder &b, Operation *op,
                             ArrayRef<ValueRange> operands) {
  Type type = op->getResult(0).getType();
  return llvm::map_to_vector(llvm::seq(countElements(type)), [&](int64_t i) {
    Values own = llvm::map_to_vector(
        operands, [&](ValueRange x) { return x[x.size() == 1 ? 0 : i]; });
    OperationState state(b.getLoc(), op->getName(), own,
                         getElementTypeOrSelf(type), op->getAttrs());
    return Value(b.OpBuilder::create(state)->getResult(0));
  });
}

/// The elements of the one result of `op`, or none if the op is not known. `in`
/// has those of each operand.
static Values scalarize(ScalarBuilder &b, Operation *op,
                        ArrayRef<ValueRange> in) {
  Type element = getElementTypeOrSelf(op->getResult(0));
  int64_t count = countElements(op->getResult(0).getType());
  auto isAt = [&](OpFoldResult position, size_t i) {
    return b.eq(b.index(position), static_cast<int64_t>(i));
  };
  return TypeSwitch<Operation *, Values>(op)
      .Case([&](arith::ConstantOp constant) {
        return llvm::map_to_vector(
            cast<ElementsAttr>(constant.getValue()).getValues<TypedAttr>(),
            [&](TypedAttr x) -> Value {
              return arith::ConstantOp::create(b, x);
            });
      })
      .Case([&](ub::PoisonOp) { return Values(count, b.constant(element, 0)); })
      .Case([&](vector::BroadcastOp) {
        return llvm::map_to_vector(llvm::seq(count), [&](int64_t i) {
          return in[0][i % in[0].size()];
        });
      })
      .Case([&](vector::FromElementsOp) {
        return llvm::map_to_vector(in, [](ValueRange x) { return x.front(); });
      })
      .Case([&](vector::ShapeCastOp) { return Values(in[0]); })
      .Case([&](vector::BitCastOp) { return regroup(b, in[0], element); })
      .Case([&](vector::ExtractOp extract) {
        Value found = in[0].front();
        for (OpFoldResult position : extract.getMixedPosition())
          for (auto [i, x] : llvm::enumerate(in[0]))
            found = b.select(isAt(position, i), x, found);
        return Values{found};
      })
      .Case([&](vector::InterleaveOp) {
        return llvm::map_to_vector(llvm::seq(count),
                                   [&](int64_t i) { return in[i % 2][i / 2]; });
      })
      .Case([&](vector::ShuffleOp shuffle) {
        return llvm::map_to_vector(shuffle.getMask(), [&](int64_t at) {
          // Any element will do for poison.
          size_t i = std::max<int64_t>(at, 0), split = in[0].size();
          return i < split ? in[0][i] : in[1][i - split];
        });
      })
      .Case([&](vector::ReductionOp reduction) {
        Value result;
        for (ValueRange elements : in)
          for (Value x : elements)
            result = result ? vector::makeArithReduction(
                                  b, b.getLoc(), reduction.getKind(), result, x)
                            : x;
        return Values{result};
      })
      .Default([&](Operation *) {
        return op->hasTrait<OpTrait::Elementwise>() ? mapElementwise(b, op, in)
                                                    : Values();
      });
}

namespace {
struct ScalarizeOp : ConversionPattern {
  ScalarizeOp(const TypeConverter &types, MLIRContext *context)
      : ConversionPattern(types, MatchAnyOpTypeTag(), /*benefit=*/0, context) {}

  using ConversionPattern::matchAndRewrite;
  LogicalResult
  matchAndRewrite(Operation *op, ArrayRef<ValueRange> operands,
                  ConversionPatternRewriter &rewriter) const override {
    if (isa<vector::ToElementsOp>(op)) {
      rewriter.replaceOp(op, operands.front());
      return success();
    }
    if (op->getNumResults() != 1)
      return rewriter.notifyMatchFailure(op, "does not have one result");
    ScalarBuilder b(op, rewriter.getListener());
    Values elements = scalarize(b, op, operands);
    if (elements.empty())
      return rewriter.notifyMatchFailure(op, "has no rule");
    rewriter.replaceOpWithMultiple(op, ArrayRef<ValueRange>{elements});
    return success();
  }
};

struct ScalarizeVectors
    : rowq::impl::ScalarizeVectorsPassBase<ScalarizeVectors> {
  void runOnOperation() override {
    TypeConverter types;
    types.addConversion([](Type type) { return type; });
    types.addConversion([](VectorType type, SmallVectorImpl<Type> &results) {
      results.append(type.getNumElements(), type.getElementType());
      return success(type.getRank() <= 1 && !type.isScalable());
    });

    ConversionTarget target(getContext());
    target.addLegalDialect<spirv::SPIRVDialect>();
    target.markUnknownOpDynamicallyLegal(
        [&](Operation *op) { return types.isLegal(op); });
    RewritePatternSet patterns(&getContext());
    patterns.add<ScalarizeOp>(types, &getContext());
    scf::populateSCFStructuralTypeConversions(types, patterns);
    ConversionConfig config;
    config.foldingMode = DialectConversionFoldingMode::Never;
    if (failed(applyFullConversion(getOperation(), target, std::move(patterns),
                                   config)))
      signalPassFailure();
  }
};
} // namespace
