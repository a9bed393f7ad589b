//===- OptimizeForCPU.cpp - Instructions that LLVM would not find ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// LLVM does not find a chip's dots, byte shuffles and packs in the arithmetic
// that spells them. So they stay ops until here, where the chip is known:
//
//   %r = rowq_kernel.dot %codes, %query, %sums bits 4
// ->
//   %r = llvm.call_intrinsic "llvm.x86.avx512.vpdpbusd.512"
//            (%sums, %codes, %query)
//
// A dot or a lookup that no instruction fits is spelled out after all. See
// Tabulate.cpp for permutes of small codes, and Packs.cpp for rounding to
// bytes.
//
//===----------------------------------------------------------------------===//

#include "Packs.h"
#include "Tabulate.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Kernel/KernelOps.h"
#include "rowq/Kernel/ScalarBuilder.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_OPTIMIZEFORCPUPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

/// ARM's instruction takes signed bytes. Codes of all 8 bits are made signed,
/// and the sum of the query makes up for that; all rows share it.
static LogicalResult dotOnNEON(kernel::DotOp op, PatternRewriter &rewriter) {
  auto bytes = VectorType::get({16}, rewriter.getI8Type());
  if (op.getCodes().getType() != bytes)
    return rewriter.notifyMatchFailure(op, "not on a register of bytes");
  ScalarBuilder b(op, rewriter.getListener());
  auto dot = [&](Value sums, Value codes) {
    return LLVM::CallIntrinsicOp::create(
               b, op.getType(), b.getStringAttr("llvm.aarch64.neon.sdot"),
               ValueRange{sums, codes, op.getQuery()})
        .getResult(0);
  };
  Value sums = op.getSums(), codes = op.getCodes();
  if (op.getBits() == 8) {
    sums =
        b.sub(sums, dot(b.constant(op.getType(), 0), b.constant(bytes, -128)));
    codes = b.bitXor(codes, 0x80);
  }
  rewriter.replaceOp(op, dot(sums, codes));
  return success();
}

/// Widens both halves of a word at once, where one of them is widened. They are
/// the scale and the bias of a row, and LLVM's CSE then leaves one conversion.
static LogicalResult widenBothHalves(arith::ExtFOp op,
                                     PatternRewriter &rewriter) {
  auto cast = op.getIn().getDefiningOp<arith::BitcastOp>();
  auto half = cast ? cast.getIn().getDefiningOp<arith::TruncIOp>() : nullptr;
  if (!half || !op.getIn().getType().isF16() ||
      !half.getIn().getType().isInteger(32))
    return rewriter.notifyMatchFailure(op, "not an f16 in a word");
  Value word = half.getIn();
  APInt shift;
  bool isHigh =
      matchPattern(word, m_Op<arith::ShRUIOp>(matchers::m_Any(),
                                              m_ConstantInt(&shift))) &&
      shift == 16;
  if (isHigh)
    word = word.getDefiningOp()->getOperand(0);
  ScalarBuilder b(op, rewriter.getListener());
  Value halves = vector::BitCastOp::create(
      b, VectorType::get({2}, b.getF16Type()),
      vector::BroadcastOp::create(b, VectorType::get({1}, word.getType()),
                                  word));
  rewriter.replaceOpWithNewOp<vector::ExtractOp>(
      op, b.convert(halves, op.getType()), isHigh ? 1 : 0);
  return success();
}

namespace {
/// Looks 16 bytes up at once, with the list in a register.
struct LookUpByShuffle : OpRewritePattern<kernel::LookupOp> {
  LookUpByShuffle(MLIRContext *context, StringRef intrinsic)
      : OpRewritePattern(context), intrinsic(intrinsic) {}

  LogicalResult matchAndRewrite(kernel::LookupOp op,
                                PatternRewriter &rewriter) const override {
    constexpr int64_t kBytes = 16;
    auto type = dyn_cast<VectorType>(op.getType());
    if (!type || type.getRank() != 1)
      return rewriter.notifyMatchFailure(op, "not a vector of rank 1");
    ScalarBuilder b(op, rewriter.getListener());
    auto whole = VectorType::get({kBytes}, b.getI8Type());
    Value list = arith::ConstantOp::create(
        b, DenseElementsAttr::get(whole, op.getValues()));
    int64_t count = type.getNumElements();
    Value result = op.getSource();
    for (int64_t first = 0; first < count; first += kBytes) {
      // The elements from `first` on go into a register, and come back to their
      // places among the others.
      SmallVector<int64_t> taken(kBytes, vector::ShuffleOp::kPoisonIndex);
      auto merged = llvm::to_vector(llvm::seq(count));
      for (int64_t i : llvm::seq(std::min(kBytes, count - first))) {
        taken[i] = first + i;
        merged[first + i] = count + i;
      }
      Value indices =
          vector::ShuffleOp::create(b, op.getSource(), op.getSource(), taken);
      Value found =
          LLVM::CallIntrinsicOp::create(b, whole, b.getStringAttr(intrinsic),
                                        ValueRange{list, indices})
              .getResult(0);
      result = vector::ShuffleOp::create(b, result, found, merged);
    }
    rewriter.replaceOp(op, result);
    return success();
  }

  StringRef intrinsic;
};

/// Takes a dot of one register to VNNI, or else to multiplications of pairs.
struct DotOnX86 : OpRewritePattern<kernel::DotOp> {
  DotOnX86(MLIRContext *context, const Target &cpu)
      : OpRewritePattern(context), hasAVX512(cpu.hasFeature("avx512bw")),
        hasWideVNNI(cpu.hasFeature("avx512vnni")),
        hasVNNI(hasWideVNNI || cpu.hasFeature("avxvnni")) {}

  LogicalResult matchAndRewrite(kernel::DotOp op,
                                PatternRewriter &rewriter) const override {
    auto type = dyn_cast<VectorType>(op.getType());
    bool isWide = type && type.getNumElements() == 16 && hasAVX512;
    if (!isWide && (!type || type.getNumElements() != 8))
      return rewriter.notifyMatchFailure(op, "not on a whole register");
    bool isFused = isWide ? hasWideVNNI : hasVNNI;
    bool isOfBytes = getElementTypeOrSelf(op.getCodes()).isInteger(8);
    if (!isFused && isOfBytes && op.getBits() == 8)
      return rewriter.notifyMatchFailure(op, "a pair would saturate");

    ScalarBuilder b(op, rewriter.getListener());
    auto call = [&](const Twine &name, Type result, ValueRange operands) {
      return LLVM::CallIntrinsicOp::create(
                 b, result, b.getStringAttr("llvm.x86." + name), operands)
          .getResult(0);
    };
    Value x = op.getCodes(), y = op.getQuery();
    if (isFused) {
      rewriter.replaceOp(
          op, call(Twine(isOfBytes ? "avx512.vpdpbusd" : "avx512.vpdpwssd") +
                       (isWide ? ".512" : ".256"),
                   type, {op.getSums(), x, y}));
      return success();
    }
    if (isOfBytes) {
      auto halves =
          VectorType::get({2 * type.getNumElements()}, b.getI16Type());
      x = call(isWide ? "avx512.pmaddubs.w.512" : "avx2.pmadd.ub.sw", halves,
               {x, y});
      y = b.constant(halves, 1);
    }
    rewriter.replaceOp(
        op, b.add(op.getSums(),
                  call(isWide ? "avx512.pmaddw.d.512" : "avx2.pmadd.wd", type,
                       {x, y})));
    return success();
  }

  bool hasAVX512, hasWideVNNI, hasVNNI;
};

/// Keeps a bag's loop over rows in a straight line. A branch that carries
/// vectors skips a row, which is rare. One that prefetches as far as the second
/// level is taken only for a large table, whose loop waits for memory anyway.
struct ExpectStraightLoops : OpRewritePattern<scf::IfOp> {
  using Base::Base;
  LogicalResult matchAndRewrite(scf::IfOp op,
                                PatternRewriter &rewriter) const override {
    bool addsRow =
        llvm::any_of(op.getResultTypes(), llvm::IsaPred<VectorType>) &&
        op.thenYield()->getPrevNode();
    auto prefetch =
        dyn_cast_if_present<memref::PrefetchOp>(op.thenYield()->getPrevNode());
    if (!addsRow && (!prefetch || prefetch.getLocalityHint() == 3))
      return rewriter.notifyMatchFailure(op, "neither side is the likely one");
    ScalarBuilder b(op, rewriter.getListener());
    Value expected = LLVM::ExpectOp::create(
        b, op.getCondition(), b.constant(b.getI1Type(), addsRow ? 1 : 0));
    rewriter.modifyOpInPlace(op,
                             [&] { op.getConditionMutable().set(expected); });
    return success();
  }
};

struct OptimizeForCPU : rowq::impl::OptimizeForCPUPassBase<OptimizeForCPU> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Target> cpu = parseTarget(getOperation(), target);
    if (failed(cpu))
      return signalPassFailure();
    if (cpu->hasFeature("avx512f"))
      tabulate(getOperation(), 16);
    if (cpu->hasFeature("avx2"))
      tabulate(getOperation(), 8);
    RewritePatternSet patterns(&getContext());
    patterns.add<ExpectStraightLoops>(&getContext());
    if (cpu->hasFeature("ssse3"))
      patterns.add<LookUpByShuffle>(&getContext(),
                                    "llvm.x86.ssse3.pshuf.b.128");
    if (cpu->hasFeature("neon"))
      patterns.add<LookUpByShuffle>(&getContext(), "llvm.aarch64.neon.tbl1");
    if (cpu->hasFeature("avx2")) {
      patterns.add<DotOnX86>(&getContext(), *cpu);
      patterns.add(widenBothHalves);
      populatePackPatterns(patterns, cpu->hasFeature("avx512bw"));
    }
    if (cpu->hasFeature("dotprod"))
      patterns.add(dotOnNEON);
    populateExpandLookupPatterns(patterns);
    populateExpandDotPatterns(patterns);
    populateSingleLanePatterns(patterns);
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};
} // namespace
