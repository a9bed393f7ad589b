//===- Weights.cpp - The weights that a module holds ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rowq/Limits/Weights.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;

/// MLIR does not compare the size of a resource with its type.
static FailureOr<TypedAttr> readResource(Operation *op,
                                         DenseResourceElementsAttr resource) {
  auto fail = [&] {
    return emitError(op->getLoc())
           << "the resource '" << resource.getRawHandle().getKey() << "' ";
  };
  ShapedType type = resource.getType();
  if (!resource.getRawHandle().getBlob())
    return fail() << "has no data; export the model with its weights";
  if (!type.getElementType().isIntOrFloat() || !type.hasStaticShape() ||
      (type.getElementTypeBitWidth() != 1 &&
       type.getElementTypeBitWidth() % 8 != 0))
    return fail() << "has the type " << type
                  << ", expected a static shape and elements of whole bytes";
  uint64_t expected = llvm::divideCeil(type.getElementTypeBitWidth(), 8);
  for (uint64_t size : type.getShape())
    expected = llvm::SaturatingMultiply(expected, size);
  ArrayRef<char> bytes = resource.getData();
  if (bytes.size() != expected)
    return fail() << "has " << bytes.size() << " bytes, expected " << expected
                  << " for " << type;
  if (type.getElementTypeBitWidth() != 1)
    return TypedAttr(DenseElementsAttr::getFromRawBuffer(type, bytes));
  SmallVector<bool> bits(bytes);
  return TypedAttr(DenseElementsAttr::get(type, ArrayRef(bits)));
}

static LogicalResult inlineGlobal(Operation *load,
                                  ml_program::GlobalOp global) {
  auto value = dyn_cast_if_present<ElementsAttr>(global.getValueAttr());
  Type type = load->getResult(0).getType();
  if (!value || !tensor::CastOp::areCastCompatible(value.getType(), type))
    return emitError(load->getLoc())
           << "the global '" << global.getSymName() << "' holds no value of "
           << type << "; give it one, or pass the weight as an argument";
  ImplicitLocOpBuilder b(load->getLoc(), load);
  Value constant = arith::ConstantOp::create(b, cast<TypedAttr>(value));
  load->getResult(0).replaceAllUsesWith(
      b.createOrFold<tensor::CastOp>(type, constant));
  load->erase();
  return success();
}

LogicalResult rowq::resolveWeights(ModuleOp module) {
  SymbolTableCollection symbols;
  WalkResult walk = module.walk([&](Operation *op) -> WalkResult {
    if (auto store = dyn_cast<ml_program::GlobalStoreOp>(op))
      return emitError(op->getLoc())
             << "the program stores to the global " << store.getGlobal()
             << ", but a compiled function keeps no state";
    if (auto load = dyn_cast<ml_program::GlobalLoadOp>(op))
      return inlineGlobal(op, load.getGlobalOp(symbols));
    if (auto load = dyn_cast<ml_program::GlobalLoadConstOp>(op))
      return inlineGlobal(op, load.getGlobalOp(symbols));
    return success();
  });
  if (walk.wasInterrupted())
    return failure();

  DenseMap<Attribute, TypedAttr> known;
  walk = module.walk([&](Operation *op) -> WalkResult {
    if (isa<ml_program::GlobalOp>(op)) {
      op->erase();
      return success();
    }
    auto constant = dyn_cast<arith::ConstantOp>(op);
    auto resource =
        constant ? dyn_cast<DenseResourceElementsAttr>(constant.getValue())
                 : nullptr;
    if (!resource)
      return success();
    TypedAttr &dense = known[resource];
    if (!dense)
      dense = readResource(op, resource).value_or(nullptr);
    if (dense)
      constant.setValueAttr(dense);
    return success(dense != nullptr);
  });
  return failure(walk.wasInterrupted());
}
