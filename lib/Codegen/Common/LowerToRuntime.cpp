//===- LowerToRuntime.cpp - Calls from and to the runtime -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The runtime calls functions of any signature, and launches kernels of any.
// With all arguments in one array of 64-bit words, one C type serves for all of
// them:
//
//   func.func @rowq_run_f(%x: memref<?x8xf32>, %scale: f32, ...)
//   gpu.launch_func @kernels::@rowq_kernel0 args(...)
// ->
//   func.func @rowq_run_f(%words: !llvm.ptr)  // &x, its rows, scale, ...
//   func.call @rowq_launch(0, %workgroups, %threads, %count, %arguments)
//
// Upstream takes every allocation to succeed. Here the entry point returns if
// one at its top level does not.
//
//===----------------------------------------------------------------------===//

#include "Sizes.h"
#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Dominance.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Kernel/ScalarBuilder.h"
#include "rowq/Support/Fault.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_LOWERTORUNTIMEPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

static constexpr StringLiteral kLaunchSymbol = "rowq_launch";

/// The LLVM conversion that follows removes these casts.
static Value castTo(ScalarBuilder &b, Type type, Value value) {
  if (value.getType() == type)
    return value;
  return UnrealizedConversionCastOp::create(b, type, value).getResult(0);
}

static Value getWordAddress(ScalarBuilder &b, Value words, int32_t position) {
  return LLVM::GEPOp::create(b, words.getType(), b.getI64Type(), words,
                             ArrayRef<LLVM::GEPArg>{position});
}

/// Makes `func` read its arguments from one array: for a buffer its address and
/// dynamic sizes, and for a scalar its value.
static void unpackArguments(func::FuncOp func, const LLVMTypeConverter &types) {
  Block &body = func.front();
  ScalarBuilder b(&body.front());
  Location loc = func.getLoc();
  Type pointer = LLVM::LLVMPointerType::get(b.getContext());
  unsigned numArguments = body.getNumArguments();
  Value words = body.addArgument(pointer, loc);
  int32_t position = 0;
  auto load = [&](Type type) -> Value {
    return LLVM::LoadOp::create(b, type, getWordAddress(b, words, position++));
  };

  for (BlockArgument argument : body.getArguments().take_front(numArguments)) {
    Type lowered = types.convertType(argument.getType());
    Value value;
    if (auto type = dyn_cast<MemRefType>(argument.getType())) {
      auto buffer = MemRefDescriptor::poison(b, loc, lowered);
      Value address = load(pointer);
      buffer.setAllocatedPtr(b, loc, address);
      buffer.setAlignedPtr(b, loc, address);
      buffer.setConstantOffset(b, loc, 0);
      Values sizes = llvm::map_to_vector(type.getShape(), [&](int64_t size) {
        return ShapedType::isDynamic(size) ? load(b.getI64Type())
                                           : b.constant(b.getI64Type(), size);
      });
      Value stride = b.constant(b.getI64Type(), 1);
      for (size_t dim : llvm::reverse(llvm::seq(sizes.size()))) {
        buffer.setSize(b, loc, dim, sizes[dim]);
        buffer.setStride(b, loc, dim, stride);
        stride = b.mul(stride, sizes[dim]);
      }
      value = buffer;
    } else {
      value = load(lowered);
    }
    argument.replaceAllUsesWith(castTo(b, argument.getType(), value));
  }
  body.eraseArguments(0, numArguments);
  func.removeArgAttrsAttr();
  func.setType(b.getFunctionType(pointer, {}));
  func->removeAttr(kEntryAttr);
}

/// Makes `alloc` ask for more than any machine has if its bytes cannot be
/// counted, where it would otherwise get too few.
static LogicalResult saturateSizes(memref::AllocOp alloc) {
  ScalarBuilder b(alloc);
  uint64_t fixed = getElementBytes(alloc.getType());
  for (int64_t size : alloc.getType().getShape())
    fixed =
        llvm::SaturatingMultiply<uint64_t>(fixed, std::max<int64_t>(size, 1));
  // Folding can make sizes static after the limits are checked.
  if (fixed > INT64_MAX)
    return emitError(alloc.getLoc(), "a temporary is too large: the bytes of ")
           << alloc.getType() << " cannot be counted in 63 bits";
  if (alloc.getDynamicSizes().empty())
    return success();
  Value bytes = b.index(static_cast<int64_t>(fixed));
  Value isBad = b.truth(false);
  for (Value size : alloc.getDynamicSizes())
    isBad = b.bitOr(isBad, multiplyOverflows(b, bytes, size));
  auto substitute = static_cast<int64_t>(llvm::divideCeil(1ULL << 62, fixed));
  for (OpOperand &size : alloc.getDynamicSizesMutable())
    size.set(
        b.select(isBad, b.index(std::exchange(substitute, 1)), size.get()));
  return success();
}

/// Makes the entry point return if `alloc` gets no memory, and gives that
/// return.
static Operation *returnIfNull(memref::AllocOp alloc) {
  Block *before = alloc->getBlock();
  Operation *next = alloc->getNextNode();
  ScalarBuilder b(next);
  Value isNull =
      b.eq(memref::ExtractAlignedPointerAsIndexOp::create(b, alloc), 0);
  Block *rest = before->splitBlock(next);
  Block *exit = b.createBlock(rest);
  Operation *exitOp = func::ReturnOp::create(b);
  b.setInsertionPointToEnd(before);
  cf::CondBranchOp::create(b, isNull, exit, rest);
  return exitOp;
}

/// Does at `exit`, where `allocs[failing]` got no memory, what the runtime's
/// allocator would: records the fault, and frees the other temporaries.
static void cleanUpAlone(Operation *exit, ArrayRef<memref::AllocOp> allocs,
                         size_t failing, Value record,
                         const DominanceInfo &dominance) {
  ScalarBuilder b(exit);
  int64_t position = 0;
  for (int word : {/*claimed=*/1, static_cast<int>(Fault::OutOfMemory)})
    memref::StoreOp::create(b, b.constant(b.getI32Type(), word), record,
                            b.index(position++));
  auto precedes = [&](Operation *op) {
    return dominance.properlyDominates(op, allocs[failing]);
  };
  auto hasFreed = [&](Operation *user) {
    return isa<memref::DeallocOp>(user) && precedes(user);
  };
  for (memref::AllocOp alloc : allocs)
    if (precedes(alloc) && llvm::none_of(alloc->getUsers(), hasFreed))
      memref::DeallocOp::create(b, alloc);
}

/// Calls the runtime with the kernel's arguments, in which each buffer is its
/// whole descriptor.
static void lowerLaunch(gpu::LaunchFuncOp launch, int64_t kernel,
                        const LLVMTypeConverter &types) {
  ScalarBuilder b(launch);
  Values arguments;
  for (Value operand : launch.getKernelOperands()) {
    Value lowered = castTo(b, types.convertType(operand.getType()), operand);
    if (auto type = dyn_cast<MemRefType>(operand.getType()))
      MemRefDescriptor::unpack(b, b.getLoc(), lowered, type, arguments);
    else if (lowered.getType().isInteger())
      arguments.push_back(
          b.convert(lowered, b.getI64Type(), /*isUnsigned=*/true));
    else
      arguments.push_back(lowered);
  }

  Type i64 = b.getI64Type();
  b.setInsertionPointToStart(&launch->getParentOfType<func::FuncOp>().front());
  Value count = b.constant(i64, static_cast<int64_t>(arguments.size()));
  Value words = LLVM::AllocaOp::create(
      b, LLVM::LLVMPointerType::get(b.getContext()), i64, count);
  b.setInsertionPoint(launch);
  for (auto [i, argument] : llvm::enumerate(arguments))
    LLVM::StoreOp::create(b, argument, getWordAddress(b, words, i));
  func::CallOp::create(
      b, kLaunchSymbol, TypeRange(),
      ValueRange{b.constant(i64, kernel), b.convert(launch.getGridSizeX(), i64),
                 b.convert(launch.getBlockSizeX(), i64), count, words});
  launch.erase();
}

static void lowerLaunches(ModuleOp module, const LLVMTypeConverter &types) {
  llvm::MapVector<Attribute, int64_t> kernels;
  module.walk([&](gpu::LaunchFuncOp launch) {
    auto entry = kernels.try_emplace(launch.getKernelName(), kernels.size());
    lowerLaunch(launch, entry.first->second, types);
  });
  if (kernels.empty())
    return;

  auto b = OpBuilder::atBlockEnd(module.getBody());
  module->setAttr(kKernelsAttr,
                  b.getArrayAttr(llvm::to_vector(kernels.keys())));
  SmallVector<Type> inputs(4, b.getI64Type());
  inputs.push_back(LLVM::LLVMPointerType::get(b.getContext()));
  func::FuncOp::create(b, module.getLoc(), kLaunchSymbol,
                       b.getFunctionType(inputs, {}))
      .setPrivate();
}

namespace {
struct LowerToRuntime : rowq::impl::LowerToRuntimePassBase<LowerToRuntime> {
  using Base::Base;

  void runOnOperation() override {
    LLVMTypeConverter types(&getContext());
    lowerLaunches(getOperation(), types);
    for (auto func : getOperation().getOps<func::FuncOp>()) {
      if (!func->hasAttr(kEntryAttr))
        continue;
      SmallVector<memref::AllocOp> allocs(func.getOps<memref::AllocOp>());
      for (memref::AllocOp alloc : allocs)
        if (failed(saturateSizes(alloc)))
          return signalPassFailure();
      auto exits = llvm::map_to_vector(allocs, returnIfNull);
      if (standalone) {
        DominanceInfo dominance(func);
        for (auto [i, exit] : llvm::enumerate(exits))
          cleanUpAlone(exit, allocs, i, func.getArguments().back(), dominance);
      }
      unpackArguments(func, types);
    }
  }
};
} // namespace
