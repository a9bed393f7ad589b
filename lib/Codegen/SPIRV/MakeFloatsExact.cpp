//===- MakeFloatsExact.cpp - Round as IEEE 754 does -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Codes must be the same on every target, but Vulkan lets a division be some
// units in the last place off, an fma round twice, and a conversion of f16
// flush subnormals. Those ops go through the integer arithmetic of SoftFloat.h:
//
//   %q = arith.divf %x, %y     ->   %q = func.call @rowq_divide(%x, %y)
//   %r = math.fma %x, %y, %z   ->   %r = scf.if %isFused { math.fma ... }
//                                        else { func.call @rowq_fma(...) }
//
// Narrow floats are then only moved about, and become integers, so that the
// device needs no support for them.
//
//===----------------------------------------------------------------------===//

#include "SoftFloat.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "rowq/Codegen/SPIRV/Passes.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_MAKEFLOATSEXACTPASS
#include "rowq/Codegen/SPIRV/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

using ScalarRule = function_ref<Value(ScalarBuilder &, ValueRange)>;

/// Applies `rule`, which gives an f32, to scalars or to the elements of
/// vectors.
static Value mapElements(ScalarBuilder &b, ValueRange operands,
                         ScalarRule rule) {
  auto type = dyn_cast<VectorType>(operands.front().getType());
  if (!type)
    return rule(b, operands);
  Values results;
  for (int64_t i : llvm::seq(type.getNumElements()))
    results.push_back(rule(b, llvm::map_to_vector(operands, [&](Value x) {
                             return b.createOrFold<vector::ExtractOp>(x, i);
                           })));
  return vector::FromElementsOp::create(b, type.clone(b.getF32Type()), results);
}

/// The same, through a function called `name` that the module has only once.
static Value callOnElements(ScalarBuilder &b, SymbolTable &symbols,
                            StringRef name, ValueRange operands,
                            ScalarRule rule) {
  auto callee = symbols.lookup<func::FuncOp>(name);
  if (!callee) {
    OpBuilder::InsertionGuard guard(b);
    SmallVector<Type> inputs(operands.size(), b.getF32Type());
    callee = func::FuncOp::create(b.getLoc(), name,
                                  b.getFunctionType(inputs, b.getF32Type()));
    callee.setPrivate();
    symbols.insert(callee, symbols.getOp()->getRegion(0).front().begin());
    b.setInsertionPointToStart(callee.addEntryBlock());
    func::ReturnOp::create(b, rule(b, callee.getArguments()));
  }
  return mapElements(b, operands, [&](ScalarBuilder &, ValueRange x) {
    return func::CallOp::create(b, callee, x).getResult(0);
  });
}

/// Whether the device's fma rounds once. Vulkan leaves that open, but promises
/// that all those in a shader agree. The square of 1 + 2^-12 tells, provided
/// that the driver cannot fold it; the grid's depth is always 1.
static Value isFmaFused(ScalarBuilder &b) {
  Value depth =
      b.convert(gpu::GridDimOp::create(b, gpu::Dimension::z), b.getI32Type());
  Value x = b.bitcast(b.mul(depth, 0x3f800800), b.getF32Type());
  return b.gt(b.fma(x, x, b.constant(b.getF32Type(), -(1 + 0x1p-11))), 0);
}

static bool hasElements(Value value, Type element) {
  return getElementTypeOrSelf(value) == element;
}

/// What replaces the result of `op`, or null if it is exact as it stands.
static Value makeExact(Operation *op, SymbolTable &symbols) {
  ScalarBuilder b(op);
  Type f16 = b.getF16Type(), f32 = b.getF32Type();
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::DivFOp div) {
        if (!hasElements(div, f32))
          return Value();
        return callOnElements(b, symbols, "rowq_divide", op->getOperands(),
                              [](ScalarBuilder &b, ValueRange x) {
                                return buildExactDivision(b, x[0], x[1]);
                              });
      })
      .Case([&](math::FmaOp fma) {
        if (!hasElements(fma, f32) ||
            bitEnumContainsAny(fma.getFastmath(),
                               arith::FastMathFlags::contract))
          return Value();
        auto native = [&] { return Values{b.clone(*op)->getResult(0)}; };
        auto emulated = [&] {
          return Values{
              callOnElements(b, symbols, "rowq_fma", op->getOperands(),
                             [](ScalarBuilder &b, ValueRange x) {
                               return buildExactFma(b, x[0], x[1], x[2]);
                             })};
        };
        return b.branch(isFmaFused(b), native, emulated).front();
      })
      .Case([&](arith::TruncFOp narrow) {
        if (!hasElements(narrow, f16) || !hasElements(narrow.getIn(), f32) ||
            narrow.getRoundingmode())
          return Value();
        return b.bitcast(buildHalfBits(b, narrow.getIn()), f16);
      })
      .Case([&](arith::ExtFOp widen) {
        if (!hasElements(widen.getIn(), f16))
          return Value();
        // GLSL's `UnpackHalf2x16` may flush a subnormal f16. Where the device
        // can be asked not to, an earlier pass has used it.
        return b.convert(buildHalfValue(b, b.bits(widen.getIn())),
                         getElementTypeOrSelf(widen.getType()));
      })
      .Default(Value());
}

static bool isNarrowFloat(Value value) {
  auto type = dyn_cast<FloatType>(getElementTypeOrSelf(value));
  return type && type.getWidth() < 32;
}

/// By now, ops should only move narrow floats about.
static WalkResult checkOnlyMoves(Operation *op) {
  bool computes =
      isa<arith::ArithDialect, math::MathDialect>(op->getDialect())
          ? !isa<arith::BitcastOp, arith::ConstantOp, arith::SelectOp>(op)
          : isa<vector::ReductionOp>(op);
  if (computes && (llvm::any_of(op->getOperands(), isNarrowFloat) ||
                   llvm::any_of(op->getResults(), isNarrowFloat)))
    return op->emitOpError("is not available on Vulkan from ")
           << op->getOperandTypes() << " to " << op->getResultTypes();
  return WalkResult::advance();
}

static void retypeAsInteger(Value value) {
  if (!isNarrowFloat(value))
    return;
  auto integer = IntegerType::get(
      value.getContext(), getElementTypeOrSelf(value).getIntOrFloatBitWidth());
  value.setType(withElementType(value.getType(), integer));
  auto constant = value.getDefiningOp<arith::ConstantOp>();
  if (!constant)
    return;
  if (auto scalar = dyn_cast<FloatAttr>(constant.getValue()))
    constant.setValueAttr(
        IntegerAttr::get(integer, scalar.getValue().bitcastToAPInt()));
  else
    constant.setValueAttr(
        cast<DenseElementsAttr>(constant.getValue()).bitcast(integer));
}

namespace {
struct MakeFloatsExact : rowq::impl::MakeFloatsExactPassBase<MakeFloatsExact> {
  void runOnOperation() override {
    gpu::GPUModuleOp module = getOperation();
    SymbolTable symbols(module);
    for (auto func : llvm::to_vector(module.getOps<func::FuncOp>())) {
      func.walk([&](Operation *op) {
        if (Value exact = makeExact(op, symbols)) {
          op->getResult(0).replaceAllUsesWith(exact);
          op->erase();
        }
      });
    }

    if (module.walk(checkOnlyMoves).wasInterrupted())
      return signalPassFailure();
    module.walk([](Block *block) {
      llvm::for_each(block->getArguments(), retypeAsInteger);
      for (Operation &op : *block)
        llvm::for_each(op.getResults(), retypeAsInteger);
    });
  }
};
} // namespace
