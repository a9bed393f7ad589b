//===- HideBFloat16.cpp - Moves bf16 values as integers -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// LLVM's x86 backend takes a bf16 that it merely moves through f32 and back,
// which costs a library call or flushes subnormals. Arithmetic on bf16 has been
// expanded by now, so the type itself can go:
//
//   memref.load %x[%i] : memref<?xbf16>  ->  memref.load %x[%i] : memref<?xi16>
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "rowq/Codegen/Passes.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_HIDEBFLOAT16PASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;

static bool computesInBFloat16(Operation *op) {
  auto isBF16 = [](Type type) { return getElementTypeOrSelf(type).isBF16(); };
  return op->hasTrait<OpTrait::Elementwise>() &&
         !isa<arith::BitcastOp, arith::SelectOp>(op) &&
         (llvm::any_of(op->getOperandTypes(), isBF16) ||
          llvm::any_of(op->getResultTypes(), isBF16));
}

namespace {
struct HideBFloat16 : rowq::impl::HideBFloat16PassBase<HideBFloat16> {
  void runOnOperation() override {
    WalkResult walk = getOperation().walk([](Operation *op) -> WalkResult {
      if (computesInBFloat16(op))
        return op->emitOpError("is not available for bf16; go by way of f32");
      return WalkResult::advance();
    });
    if (walk.wasInterrupted())
      return signalPassFailure();

    Type word = IntegerType::get(&getContext(), 16);
    AttrTypeReplacer replacer;
    replacer.addReplacement([&](BFloat16Type) { return word; });
    replacer.addReplacement([&](TypedAttr attr) -> std::optional<Attribute> {
      if (!getElementTypeOrSelf(attr.getType()).isBF16())
        return std::nullopt;
      if (auto number = dyn_cast<FloatAttr>(attr))
        return IntegerAttr::get(word, number.getValue().bitcastToAPInt());
      if (auto dense = dyn_cast<DenseElementsAttr>(attr))
        return dense.bitcast(word);
      return std::nullopt;
    });
    // A nested module is for a device.
    for (Operation &op : getOperation())
      if (!op.hasTrait<OpTrait::SymbolTable>())
        replacer.recursivelyReplaceElementsIn(&op, /*replaceAttrs=*/true,
                                              /*replaceLocs=*/false,
                                              /*replaceTypes=*/true);
  }
};
} // namespace
