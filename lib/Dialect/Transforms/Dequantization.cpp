//===- Dequantization.cpp - A dequantize in arithmetic --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dequantization.h"

#include "Unpacking.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

/// Up to this magnitude, a zero point's difference from any code is exact in
/// i32 and in f32 alike.
static constexpr int64_t kMaxExactZeroPoint = int64_t{1} << 23;

/// Looks through the extensions of an integer that is read as `isUnsigned`
/// says.
static Stored peelExtensions(Element element, bool isUnsigned) {
  while (element.getOp<arith::ExtUIOp>() ||
         (!isUnsigned && element.getOp<arith::ExtSIOp>())) {
    isUnsigned = element.getOp<arith::ExtUIOp>() != nullptr;
    element = element.getOperand(0);
  }
  return {element, isUnsigned};
}

/// The stored values that the float `element` is a conversion of.
static std::optional<Stored> matchConversion(Element element) {
  element = element.skipUnitReshapes();
  if (element.getOp<arith::ExtFOp>())
    return Stored{element.getOperand(0), /*isUnsigned=*/false};
  if (element.getOp<arith::SIToFPOp, arith::UIToFPOp>())
    return peelExtensions(element.getOperand(0),
                          element.getOp<arith::UIToFPOp>() != nullptr);
  return std::nullopt;
}

static std::optional<Centered> matchCentered(Element element) {
  element = element.skipUnitReshapes();
  if (element.getOp<arith::SubFOp>()) {
    std::optional<Stored> codes = matchConversion(element.getOperand(0));
    Element zeroPoint = element.getOperand(1);
    if (!codes)
      return std::nullopt;
    return Centered{*codes, matchConversion(zeroPoint).value_or(
                                Stored{zeroPoint, /*isUnsigned=*/false})};
  }
  std::optional<Stored> converted = matchConversion(element);
  if (!converted)
    return std::nullopt;
  const Element &difference = converted->element;
  if (difference.getOp<arith::SubIOp>() && !converted->isUnsigned) {
    Stored codes =
        peelExtensions(difference.getOperand(0), /*isUnsigned=*/false);
    Stored zeroPoint =
        peelExtensions(difference.getOperand(1), /*isUnsigned=*/false);
    // A narrower subtraction wraps for zero points that are in use.
    unsigned width = converted->getWidth();
    if (width >= 32 ||
        width >= std::max(codes.getWidth(), zeroPoint.getWidth()) + 2)
      return Centered{codes, zeroPoint};
    auto constant =
        dyn_cast_if_present<IntegerAttr>(zeroPoint.element.getConstant());
    if (constant &&
        width >= std::max(codes.getWidth(),
                          constant.getValue().getSignificantBits()) +
                     2 &&
        !zeroPoint.isUnsigned)
      return Centered{codes, zeroPoint};
    // It does not if it only centers codes that come from part of a byte.
    Value centered = difference.getSourceInPlace();
    if (!centered || !Unpacking::match(centered, /*isUnsigned=*/false))
      return std::nullopt;
  }
  return Centered{*converted, std::nullopt};
}

static std::optional<CodeType> getStoredCode(const Stored &codes) {
  std::optional<CodeType> code = getCodeType(codes.element.getType());
  if (code == CodeType::I8)
    return codes.isUnsigned ? CodeType::U8 : code;
  if (code == CodeType::I16)
    return codes.isUnsigned ? CodeType::U16 : code;
  return code && isFp8(*code) ? code : std::nullopt;
}

bool rowq::detail::isConvertedCodes(Value floats) {
  std::optional<Centered> centered = matchCentered(Element(floats));
  return centered && getStoredCode(centered->codes) &&
         centered->codes.element.getSourceLike(floats) &&
         (!centered->zeroPoint || getNumber(centered->zeroPoint->element));
}

static bool isSupportedZeroPoint(const Stored &zeroPoint) {
  Type type = zeroPoint.element.getType();
  if (!type.isSignlessInteger())
    return isa<Float32Type, Float16Type, BFloat16Type>(type);
  if (!llvm::is_contained({8U, 16U, 32U, 64U}, zeroPoint.getWidth()) ||
      (zeroPoint.isUnsigned && zeroPoint.getWidth() == 64))
    return false;
  auto constant =
      dyn_cast_if_present<IntegerAttr>(zeroPoint.element.getConstant());
  return !constant || (constant.getInt() >= -kMaxExactZeroPoint &&
                       constant.getInt() <= kMaxExactZeroPoint);
}

/// Whether f16 and bf16 hold every `codes - zeroPoint` exactly. A product in
/// those types then rounds once, like a dequantize to them.
static bool fitsNarrowFloats(const Centered &centered, CodeType code) {
  const std::optional<Stored> &zeroPoint = centered.zeroPoint;
  if (getBitWidth(code) != 8 || !zeroPoint)
    return getBitWidth(code) == 8;
  return isInteger(code) && zeroPoint->element.getType().isInteger(8) &&
         zeroPoint->isUnsigned == isUnsigned(code);
}

bool rowq::detail::coversInBlocks(const Element &param, ArrayRef<int64_t> block,
                                  ArrayRef<int64_t> shape) {
  return llvm::all_of(
      llvm::zip(param.getShape(), block, shape), [](auto sizes) {
        auto [count, blockSize, size] = sizes;
        if (blockSize == kWholeDim)
          return true;
        if (ShapedType::isDynamic(count))
          return blockSize == 1;
        return ShapedType::isStatic(size) && size % blockSize == 0 &&
               size / blockSize == count;
      });
}

/// Widens a zero point that `rowq.dequantize` would read with the wrong sign.
static Value createZeroPoint(OpBuilder &builder, Location loc,
                             const Stored &zeroPoint, const Stored &codes) {
  Value value = zeroPoint.element.materialize(builder, loc);
  bool readsUnsigned = codes.isUnsigned &&
                       zeroPoint.element.getType() == codes.element.getType();
  if (readsUnsigned == zeroPoint.isUnsigned)
    return value;
  Type wide = cast<ShapedType>(value.getType()).clone(builder.getI64Type());
  if (zeroPoint.isUnsigned)
    return builder.createOrFold<arith::ExtUIOp>(loc, wide, value);
  return builder.createOrFold<arith::ExtSIOp>(loc, wide, value);
}

/// Whether the source is the root, but for dimensions of size 1.
static bool isReadInOrder(const Element &element) {
  if (element.getSourceInPlace())
    return true;
  FailureOr<SmallVector<int64_t>> block = element.getBlock();
  return succeeded(block) && !element.getShape().empty() &&
         llvm::all_of(*block, [](int64_t size) { return size <= 1; }) &&
         element.getSourceMap().getNumResults() >= block->size();
}

static FailureOr<Dequantization> matchFactors(const Element &difference,
                                              Element scale, Refuse refuse) {
  std::optional<Centered> centered = matchCentered(difference);
  if (!centered)
    return refuse("the factor is not a conversion of codes");
  const Element &stored = centered->codes.element;
  Value codes = stored.getSource();
  std::optional<CodeType> code = getStoredCode(centered->codes);
  if (!code || !isReadInOrder(stored))
    return refuse(
        "the codes are not 8 or 16 bits each, in the result's layout");
  Type type = difference.getType();
  if (!type.isF32() && !(isa<Float16Type, BFloat16Type>(type) &&
                         fitsNarrowFloats(*centered, *code)))
    return refuse("the arithmetic rounds differently from f32");

  // The op converts its scale to f32 itself.
  if (Element cast = scale.skipUnitReshapes();
      type.isF32() &&
      (cast.getOp<arith::ExtFOp>() || isDefaultTruncation(cast)) &&
      isa<Float64Type, Float16Type, BFloat16Type>(cast.getOperand(0).getType()))
    scale = cast.getOperand(0);
  SmallVector<int64_t> shape =
      stored.getSourceInPlace()
          ? llvm::to_vector(cast<ShapedType>(codes.getType()).getShape())
          : stored.getShape();
  FailureOr<SmallVector<int64_t>> block = scale.getBlock();
  if (failed(block) || !coversInBlocks(scale, *block, shape) ||
      (!shape.empty() &&
       llvm::all_of(*block, [](int64_t size) { return size == 1; })))
    return refuse("the scale is not shared by blocks of codes");
  if (const std::optional<Stored> &zeroPoint = centered->zeroPoint) {
    const Element &element = zeroPoint->element;
    FailureOr<SmallVector<int64_t>> ownBlock = element.getBlock();
    if (!isSupportedZeroPoint(*zeroPoint))
      return refuse("the zero point has an unsupported type or value");
    if (failed(ownBlock) || !coversInBlocks(element, *ownBlock, shape) ||
        (!element.getShape().empty() && *ownBlock != *block))
      return refuse("the zero point is not shared like the scale");
  }
  return Dequantization{*centered, scale, codes, *code, shape, *block};
}

FailureOr<Dequantization> Dequantization::match(const Element &product,
                                                Refuse refuse) {
  Element lhs = product.getOperand(0);
  Element rhs = product.getOperand(1);
  FailureOr<Dequantization> found = matchFactors(rhs, lhs, quietly);
  if (succeeded(found))
    return found;
  return matchCentered(lhs) ? matchFactors(lhs, rhs, refuse)
                            : matchFactors(rhs, lhs, refuse);
}

DequantizeOp Dequantization::create(OpBuilder &builder, Location loc,
                                    Type elementType) const {
  const Element &stored = centered.codes.element;
  Value inPlace =
      stored.getSourceInPlace() ? codes : stored.materialize(builder, loc);
  Value scales = scale.materialize(builder, loc);
  Value zeroPoints =
      centered.zeroPoint
          ? createZeroPoint(builder, loc, *centered.zeroPoint, centered.codes)
          : Value();
  DenseI64ArrayAttr blockAttr =
      scale.getShape().empty() ? nullptr : builder.getDenseI64ArrayAttr(block);
  return DequantizeOp::create(builder, loc,
                              RankedTensorType::get(getShape(), elementType),
                              inPlace, scales, zeroPoints, code, blockAttr);
}

bool rowq::detail::hasZeroPointInRange(DequantizeOp op) {
  Value zeroPoint = op.getZeroPoint();
  if (!zeroPoint)
    return true;
  Type type = getElementTypeOrSelf(zeroPoint);
  CodeType code = op.getCode();
  if (type.isInteger(getBitWidth(code)))
    return true;
  if (auto constant =
          dyn_cast_if_present<IntegerAttr>(Element(zeroPoint).getConstant())) {
    bool readsUnsigned =
        isUnsigned(code) && type == getElementTypeOrSelf(op.getInput());
    int64_t value =
        readsUnsigned ? static_cast<int64_t>(constant.getValue().getZExtValue())
                      : constant.getInt();
    return getRange(code).min <= value && value <= getRange(code).max;
  }
  if (auto choose = zeroPoint.getDefiningOp<ChooseQParamsOp>())
    return choose.getCode() == code && zeroPoint == choose.getZeroPoint();
  if (auto dynamic = zeroPoint.getDefiningOp<DynamicQuantizeOp>())
    return dynamic.getCode() == code && zeroPoint == dynamic.getZeroPoint();
  auto quantize = op.getInput().getDefiningOp<QuantizeOp>();
  return quantize && quantize.getCode() == code &&
         quantize.getZeroPoint() == zeroPoint;
}
