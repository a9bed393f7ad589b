//===- ConvertToSPIRV.cpp - Scalar kernels to a SPIR-V module -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Upstream's patterns convert the ops. But by default a Vulkan driver may merge
// float ops, round as it likes and assume that there is no NaN. So the module
// also forbids each of those:
//
//   %y = arith.mulf %x, %x
// ->
//   %y = spirv.FMul %x, %x {no_contraction}
//   spirv.ExecutionMode @k "RoundingModeRTE", 32
//   spirv.ExecutionMode @k "SignedZeroInfNanPreserve", 32
//
// The conversion may use any feature, and the module then requires only those
// that it did use, so that it runs on as many devices as it can.
//
//===----------------------------------------------------------------------===//

#include "DriverFaults.h"
#include "Features.h"
#include "mlir/Conversion/ArithToSPIRV/ArithToSPIRV.h"
#include "mlir/Conversion/FuncToSPIRV/FuncToSPIRV.h"
#include "mlir/Conversion/GPUToSPIRV/GPUToSPIRV.h"
#include "mlir/Conversion/MathToSPIRV/MathToSPIRV.h"
#include "mlir/Conversion/SCFToSPIRV/SCFToSPIRV.h"
#include "mlir/Conversion/UBToSPIRV/UBToSPIRV.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVDialect.h"
#include "mlir/Dialect/SPIRV/Transforms/SPIRVConversion.h"
#include "rowq/Codegen/SPIRV/Passes.h"
#include "rowq/Kernel/ScalarBuilder.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_CONVERTTOSPIRVPASS
#include "rowq/Codegen/SPIRV/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;
using spirv::Capability;

namespace {
template <typename From, typename To>
struct ConvertOneToOne : OpConversionPattern<From> {
  ConvertOneToOne(const TypeConverter &types, MLIRContext *context)
      : OpConversionPattern<From>(types, context, /*benefit=*/2) {}

  LogicalResult
  matchAndRewrite(From op, typename From::Adaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    rewriter.replaceOpWithNewOp<To>(
        op, TypeRange(adaptor.getOperands().front().getType()),
        adaptor.getOperands(), ArrayRef<NamedAttribute>());
    return success();
  }
};

/// GLSL's `FMax` and `FMin` may give either of two zeros, but these ops take
/// -0 to be the less.
template <typename Op>
struct ExpandExtremum : OpRewritePattern<Op> {
  explicit ExpandExtremum(MLIRContext *context)
      : OpRewritePattern<Op>(context, /*benefit=*/2) {}

  LogicalResult matchAndRewrite(Op op,
                                PatternRewriter &rewriter) const override {
    constexpr bool kIsMaximum = std::is_same_v<Op, arith::MaximumFOp>;
    ScalarBuilder b(op, rewriter.getListener());
    Value x = op.getLhs(), y = op.getRhs();
    Value tied = kIsMaximum ? b.bitAnd(b.bits(x), b.bits(y))
                            : b.bitOr(b.bits(x), b.bits(y));
    // These give `x` if either is NaN.
    Value best = kIsMaximum ? b.max(x, y) : b.min(x, y);
    rewriter.replaceOp(op, b.select(b.eq(x, y), b.bitcast(tied, op.getType()),
                                    b.select(b.isNaN(y), y, best)));
    return success();
  }
};

/// Upstream's remainder has the wrong sign for the least integer.
struct ExpandRemainder : OpRewritePattern<arith::RemSIOp> {
  explicit ExpandRemainder(MLIRContext *context)
      : OpRewritePattern(context, /*benefit=*/2) {}

  LogicalResult matchAndRewrite(arith::RemSIOp op,
                                PatternRewriter &rewriter) const override {
    ScalarBuilder b(op, rewriter.getListener());
    Value x = op.getLhs(), y = op.getRhs();
    Value quotient = arith::DivSIOp::create(b, x, y);
    rewriter.replaceOp(op, b.sub(x, b.mul(quotient, y)));
    return success();
  }
};
} // namespace

static int32_t getWorkgroupSize(func::FuncOp kernel) {
  return static_cast<int32_t>(
      kernel->getAttrOfType<DictionaryAttr>(kInterfaceAttr)
          .getAs<IntegerAttr>("workgroup_size")
          .getInt());
}

/// Shuffles take threads with neighbouring numbers to share a subgroup. Vulkan
/// does not promise that of the local invocation's number, so a kernel that
/// shuffles counts its threads by subgroup, and asks that these be full.
static void numberThreadsBySubgroup(func::FuncOp kernel) {
  if (!kernel.walk([](gpu::ShuffleOp) { return WalkResult::interrupt(); })
           .wasInterrupted())
    return;
  ScalarBuilder b(&kernel.front().front());
  NamedAttrList interface(
      kernel->getAttrOfType<DictionaryAttr>(kInterfaceAttr));
  interface.set("full_subgroups", b.getBoolAttr(true));
  kernel->setAttr(kInterfaceAttr, b.getDictionaryAttr(interface));

  Type word = b.getI32Type();
  IntegerAttr unbounded;
  Value count = b.convert(gpu::NumSubgroupsOp::create(b, unbounded), word);
  Value subgroup = b.convert(gpu::SubgroupIdOp::create(b, unbounded), word);
  Value lane = b.convert(gpu::LaneIdOp::create(b, unbounded), word);
  Value size = b.div(b.constant(word, getWorkgroupSize(kernel)), count);
  Value thread =
      b.toIndex(b.add(b.mul(subgroup, size), lane), /*isUnsigned=*/true);
  kernel.walk([&](gpu::ThreadIdOp id) {
    if (id.getDimension() != gpu::Dimension::x)
      return;
    id.replaceAllUsesWith(thread);
    id.erase();
  });
}

/// All that a kernel may use. What it does use is found afterwards.
static spirv::TargetEnvAttr getEnvironment(MLIRContext *context,
                                           int subgroupSize) {
  SmallVector<Capability> capabilities = {Capability::Shader};
  for (const Feature &feature : kFeatures)
    capabilities.push_back(feature.capability);
  spirv::ResourceLimitsAttr base = spirv::getDefaultResourceLimits(context);
  auto limits = spirv::ResourceLimitsAttr::get(
      context, base.getMaxComputeSharedMemorySize(),
      base.getMaxComputeWorkgroupInvocations(),
      base.getMaxComputeWorkgroupSize(), subgroupSize, std::nullopt,
      std::nullopt, nullptr, nullptr);
  // These are all part of SPIR-V 1.5.
  auto triple = spirv::VerCapExtAttr::get(
      spirv::Version::V_1_5, capabilities,
      {spirv::Extension::SPV_KHR_storage_buffer_storage_class,
       spirv::Extension::SPV_KHR_8bit_storage,
       spirv::Extension::SPV_KHR_16bit_storage},
      context);
  return spirv::TargetEnvAttr::get(triple, limits);
}

static LogicalResult convertOps(spirv::ModuleOp module, int subgroupSize) {
  MLIRContext *context = module.getContext();
  spirv::TargetEnvAttr environment = getEnvironment(context, subgroupSize);
  SPIRVConversionOptions options;
  options.use64bitIndex = true;
  SPIRVTypeConverter types(environment, options);

  avoidDriverFaultsInArith(module);
  RewritePatternSet patterns(context);
  ScfToSPIRVContext loops;
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  arith::populateArithToSPIRVPatterns(types, patterns);
  populateBuiltinFuncToSPIRVPatterns(types, patterns);
  populateFuncToSPIRVPatterns(types, patterns);
  populateGPUToSPIRVPatterns(types, patterns);
  populateMathToSPIRVPatterns(types, patterns);
  populateSCFToSPIRVPatterns(types, loops, patterns);
  ub::populateUBToSPIRVConversionPatterns(types, patterns);
  patterns.add<ConvertOneToOne<math::FmaOp, spirv::GLFmaOp>,
               ConvertOneToOne<math::RoundEvenOp, spirv::GLRoundEvenOp>>(
      types, context);
  patterns.add<ExpandExtremum<arith::MaximumFOp>,
               ExpandExtremum<arith::MinimumFOp>, ExpandRemainder>(context);
  return applyFullConversion(module, *SPIRVConversionTarget::get(environment),
                             std::move(patterns));
}

static bool isRounded(Operation *op) {
  return isa<spirv::FAddOp, spirv::FSubOp, spirv::FMulOp, spirv::FDivOp,
             spirv::GLFmaOp>(op);
}

static SetVector<Capability> findCapabilities(spirv::ModuleOp module) {
  SetVector<Capability> found;
  found.insert_range(ArrayRef({Capability::Shader, Capability::RoundingModeRTE,
                               Capability::SignedZeroInfNanPreserve}));
  auto addIf = [&](bool isUsed, Capability capability) {
    if (isUsed)
      found.insert(capability);
  };
  module.walk([&](Operation *op) {
    addIf(isa<spirv::GroupNonUniformShuffleXorOp>(op),
          Capability::GroupNonUniformShuffle);
    for (Type type : op->getResultTypes()) {
      addIf(type.isInteger(8), Capability::Int8);
      addIf(type.isInteger(16), Capability::Int16);
      addIf(type.isInteger(64), Capability::Int64);
      addIf(type.isF64(), Capability::Float64);
      auto pointer = dyn_cast<spirv::PointerType>(type);
      if (!pointer ||
          pointer.getStorageClass() != spirv::StorageClass::StorageBuffer)
        continue;
      addIf(pointer.getPointeeType().isInteger(8),
            Capability::StorageBuffer8BitAccess);
      addIf(pointer.getPointeeType().isInteger(16),
            Capability::StorageBuffer16BitAccess);
    }
  });
  return found;
}

static void addEntryPoint(OpBuilder &b, spirv::FuncOp kernel, int32_t threads,
                          const SetVector<Capability> &capabilities,
                          ArrayRef<int32_t> subnormalWidths) {
  Location loc = kernel.getLoc();
  SetVector<Attribute> variables;
  kernel.walk(
      [&](spirv::AddressOfOp op) { variables.insert(op.getVariableAttr()); });
  spirv::EntryPointOp::create(b, loc, spirv::ExecutionModel::GLCompute, kernel,
                              variables.getArrayRef());
  auto setMode = [&](spirv::ExecutionMode mode, ArrayRef<int32_t> values) {
    spirv::ExecutionModeOp::create(b, loc, kernel, mode, values);
  };
  setMode(spirv::ExecutionMode::LocalSize, {threads, 1, 1});
  for (int32_t width : subnormalWidths)
    setMode(spirv::ExecutionMode::DenormPreserve, width);
  if (llvm::is_contained(subnormalWidths, 16))
    setMode(spirv::ExecutionMode::SignedZeroInfNanPreserve, 16);
  bool usesF64 = capabilities.contains(Capability::Float64);
  for (int32_t width = 32; width <= (usesF64 ? 64 : 32); width *= 2) {
    setMode(spirv::ExecutionMode::RoundingModeRTE, width);
    setMode(spirv::ExecutionMode::SignedZeroInfNanPreserve, width);
  }
}

namespace {
struct ConvertToSPIRV : rowq::impl::ConvertToSPIRVPassBase<ConvertToSPIRV> {
  using Base::Base;

  void runOnOperation() override {
    Block &outside = *getOperation().getBody();
    OpBuilder b(&getContext());
    auto module = spirv::ModuleOp::create(b, getOperation().getLoc(),
                                          spirv::AddressingModel::Logical,
                                          spirv::MemoryModel::GLSL450);
    module.getBody()->getOperations().splice(module.getBody()->end(),
                                             outside.getOperations());
    outside.push_back(module);
    b.setInsertionPoint(module);
    SmallVector<func::FuncOp> declarations;
    for (auto func : module.getOps<func::FuncOp>()) {
      if (!func->hasAttr(kInterfaceAttr))
        continue;
      numberThreadsBySubgroup(func);
      declarations.push_back(b.cloneWithoutRegions(func));
      declarations.back().setPrivate();
      func->setDiscardableAttrs(ArrayRef<NamedAttribute>());
    }
    if (failed(convertOps(module, subgroupSize)))
      return signalPassFailure();

    avoidDriverFaultsInSPIRV(module);
    module.walk([&](Operation *op) {
      if (isRounded(op))
        op->setAttr("no_contraction", b.getUnitAttr());
    });
    SetVector<Capability> capabilities = findCapabilities(module);
    SmallVector<int32_t> subnormalWidths;
    if (module
            .walk([](spirv::GLUnpackHalf2x16Op) {
              return WalkResult::interrupt();
            })
            .wasInterrupted())
      subnormalWidths.push_back(16);
    if (subnormals)
      subnormalWidths.push_back(32);
    if (!subnormalWidths.empty())
      capabilities.insert(Capability::DenormPreserve);
    module.setVceTripleAttr(spirv::VerCapExtAttr::get(
        spirv::Version::V_1_5, capabilities.getArrayRef(), {}, &getContext()));
    SymbolTable functions(module);
    b.setInsertionPointToEnd(module.getBody());
    for (func::FuncOp declaration : declarations)
      addEntryPoint(b, functions.lookup<spirv::FuncOp>(declaration.getName()),
                    getWorkgroupSize(declaration), capabilities,
                    subnormalWidths);
  }
};
} // namespace
