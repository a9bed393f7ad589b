//===- FloatModeGuard.cpp - IEEE arithmetic without a runtime -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Standalone code does for itself what `StandardFloatMode` does in the runtime.
// Each entry point, and each function that OpenMP's threads run, starts with:
//
//   if (saved = readMode(); saved != standard) {
//     writeMode(standard);
//     self(arguments...);
//     writeMode(saved);
//     return;
//   }
//
// LLVM may move arithmetic across a change of mode, but not out of a call.
//
//===----------------------------------------------------------------------===//

#include "FloatModeGuard.h"

#include "rowq/Runtime/FloatMode.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/IntrinsicsAArch64.h"
#include "llvm/IR/IntrinsicsX86.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"

using namespace llvm;
using mlir::rowq::FloatRegister;

static void guard(Function &function, bool isX86) {
  BasicBlock &entry = function.getEntryBlock();
  // A stack slot has a fixed place only if it stays in the first block.
  for (Instruction &instruction : make_early_inc_range(drop_begin(entry)))
    if (auto *slot = dyn_cast<AllocaInst>(&instruction);
        slot && slot->isStaticAlloca())
      slot->moveBefore(entry.begin());
  IRBuilder<> b(&entry, entry.getFirstNonPHIOrDbgOrAlloca());

  // x86 moves its register only to and from memory.
  Value *slot = isX86 ? b.CreateAlloca(b.getInt32Ty()) : nullptr;
  auto read = [&]() -> Value * {
    if (!isX86)
      return b.CreateIntrinsic(Intrinsic::aarch64_get_fpcr, {});
    b.CreateIntrinsic(Intrinsic::x86_sse_stmxcsr, {slot});
    return b.CreateLoad(b.getInt32Ty(), slot);
  };
  auto write = [&](Value *mode) {
    if (isX86)
      b.CreateStore(mode, slot);
    b.CreateIntrinsic(isX86 ? Intrinsic::ID(Intrinsic::x86_sse_ldmxcsr)
                            : Intrinsic::ID(Intrinsic::aarch64_set_fpcr),
                      {isX86 ? slot : mode});
  };

  FloatRegister bits = isX86 ? mlir::rowq::kMXCSR : mlir::rowq::kFPCR;
  Value *saved = read();
  Value *standard = ConstantInt::get(saved->getType(), bits.standard);
  Value *differs = b.CreateICmpNE(b.CreateOr(saved, bits.flags),
                                  b.CreateOr(standard, bits.flags));
  Instruction *end = SplitBlockAndInsertIfThen(
      differs, b.GetInsertPoint(), /*Unreachable=*/true,
      MDBuilder(b.getContext()).createUnlikelyBranchWeights());
  b.SetInsertPoint(end);
  write(standard);
  b.CreateCall(&function,
               SmallVector<Value *>(make_pointer_range(function.args())));
  write(saved);
  b.CreateRetVoid();
  end->eraseFromParent();
  function.removeFnAttr(Attribute::NoRecurse);
  function.removeFnAttr(Attribute::Memory);
}

void mlir::rowq::guardFloatMode(Module &module) {
  for (Function &function : module)
    if (!function.isDeclaration() && function.getReturnType()->isVoidTy() &&
        (function.hasExternalLinkage() || function.hasAddressTaken()))
      guard(function, module.getTargetTriple().isX86());
}
