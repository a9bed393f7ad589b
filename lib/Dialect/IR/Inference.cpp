//===- Inference.cpp - Result types from operands -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Shapes come from the rules that the verifier checks. Those are methods of an
// op, so they are asked of a sketch: a detached op on stand-ins for the
// operands.
//
//===----------------------------------------------------------------------===//

#include "Inference.h"

#include "Shapes.h"
#include "mlir/IR/OwningOpRef.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

using Types = SmallVector<Type, 3>;

/// The element type of each result, or null where any float will do.
static Types getElementTypes(Operation *op) {
  Builder b(op->getContext());
  auto stored = [&](CodeType code) {
    return getStorageType(op->getContext(), code);
  };
  auto unpacked = [&](RowFormatAttr format) {
    Types types{stored(format.getCode())};
    types.append(format.getNumParams(), format.getParamType());
    return types;
  };
  return TypeSwitch<Operation *, Types>(op)
      .Case<QuantizeOp, MulOp>(
          [&](auto op) { return Types{stored(op.getCode())}; })
      .Case([&](ChooseQParamsOp) {
        return Types{b.getF32Type(), b.getI32Type()};
      })
      .Case([&](DynamicQuantizeOp op) {
        return Types{stored(op.getCode()), b.getF32Type(), b.getI32Type()};
      })
      .Case([&](MulScalarOp op) {
        Type code = stored(op.getCode());
        return Types{code, b.getF64Type(), code};
      })
      .Case<ScaledEmbeddingBagOp, ScaledMatmulOp>([&](auto op) {
        std::optional<CodeType> code = op.getOutCode();
        return Types{code ? stored(*code) : Type()};
      })
      .Case([&](ScaledTopKOp) { return Types{b.getF32Type(), b.getI64Type()}; })
      .Case([&](QuantizeRowwiseOp op) {
        return op.isPacked() ? Types{b.getI8Type()} : unpacked(op.getFormat());
      })
      .Case([&](UnpackRowsOp op) { return unpacked(op.getFormat()); })
      .Case<PackRowsOp, RepackRowsOp>(
          [&](auto) { return Types{b.getI8Type()}; })
      .Default([](Operation *) { return Types{Type()}; });
}

static LogicalResult infer(const OpParts &parts, size_t numResults,
                           SmallVectorImpl<ShapedTypeComponents> &components) {
  MLIRContext *context = parts.name.getIdentifier().getContext();
  Location loc = parts.loc.value_or(UnknownLoc::get(context));
  // Using the operands themselves would write to IR that others may be reading.
  Block owner;
  DenseMap<Value, Value> standIns;
  SmallVector<Value> operands;
  for (Value operand : parts.operands) {
    if (!isa<RankedTensorType>(operand.getType()))
      return emitOptionalError(parts.loc, "expected ranked tensors, found ",
                               operand.getType());
    Value &standIn = standIns[operand];
    if (!standIn)
      standIn = owner.addArgument(operand.getType(), loc);
    operands.push_back(standIn);
  }
  OwningOpRef<Operation *> sketch = Operation::create(
      loc, parts.name,
      Types(std::max<size_t>(numResults, 1), NoneType::get(context)), operands,
      NamedAttrList(parts.attributes), parts.properties, BlockRange(),
      /*numRegions=*/0);

  auto emitError = [&] { return sketch.get()->emitOpError(); };
  auto shapes = parts.loc ? inferShapes(*sketch, emitError)
                          : inferShapes(*sketch, nullptr);
  if (failed(shapes))
    return failure();
  for (auto [shape, type] : llvm::zip_equal(*shapes, getElementTypes(*sketch)))
    components.emplace_back(ArrayRef(shape), type);
  return success();
}

LogicalResult
rowq::detail::inferComponents(const OpParts &parts,
                              SmallVectorImpl<ShapedTypeComponents> &result) {
  return infer(parts, /*numResults=*/0, result);
}

LogicalResult rowq::detail::inferTypes(const OpParts &parts,
                                       SmallVectorImpl<Type> &types) {
  SmallVector<ShapedTypeComponents, 3> components;
  if (failed(infer(parts, types.size(), components)))
    return failure();
  if (!types.empty() && types.size() != components.size())
    return emitOptionalError(parts.loc, "expected ", components.size(),
                             " results, found ", types.size());
  types.resize(components.size());
  for (auto [type, inferred] : llvm::zip_equal(types, components)) {
    Type element = inferred.getElementType();
    if (!element)
      element = type
                    ? getElementTypeOrSelf(type)
                    : Float32Type::get(parts.name.getIdentifier().getContext());
    Type refined = RankedTensorType::get(inferred.getDims(), element);
    if (type && (getElementTypeOrSelf(type) != element ||
                 failed(verifyCompatibleShape(type, refined))))
      return emitOptionalError(parts.loc, "expected a result of type ", refined,
                               ", found ", type);
    type = refined;
  }
  return success();
}

bool rowq::detail::areCompatible(StringRef name, TypeRange lhs, TypeRange rhs) {
  if (lhs == rhs)
    return true;
  auto left = lhs.empty() ? nullptr : dyn_cast<RankedTensorType>(lhs.front());
  auto right = rhs.empty() ? nullptr : dyn_cast<RankedTensorType>(rhs.front());
  if (!left || !right)
    return false;
  // The same rows, packed and taken apart.
  if (name == QuantizeRowwiseOp::getOperationName())
    return (lhs.size() == 1) != (rhs.size() == 1) && left.getRank() > 0 &&
           right.getRank() > 0 &&
           left.getShape().drop_back() == right.getShape().drop_back();
  auto isFloats = [](RankedTensorType type) {
    return isa<Float32Type, Float16Type, BFloat16Type>(type.getElementType());
  };
  return lhs.size() == 1 && rhs.size() == 1 && isFloats(left) &&
         isFloats(right) && left.getShape() == right.getShape();
}
