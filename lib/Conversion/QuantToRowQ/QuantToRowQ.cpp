//===- QuantToRowQ.cpp - Import from the quant dialect --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The quant dialect keeps scales in types, and rowq takes them as operands.
// Each cast becomes a rowq op on plain integers, with a `quant.scast` where it
// meets the quantized type. Those cancel between one cast and the next:
//
//   %q = quant.qcast %x : ... to tensor<4x!quant.uniform<i8:f32, 0.5>>
//   %y = quant.dcast %q
// ->
//   %q = rowq.quantize <i8> %x, %half formula <divide>
//   %y = rowq.dequantize <i8> %q, %half
//
// Upstream would fold that pair to `%x` and lose the rounding, so the patterns
// run with folding off.
//
//===----------------------------------------------------------------------===//

#include "rowq/Conversion/QuantToRowQ/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "rowq/Dialect/IR/RowQOps.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_CONVERTQUANTTOROWQPASS
#include "rowq/Conversion/QuantToRowQ/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

namespace {
/// What a quantized type says, in rowq's terms.
struct Params {
  CodeType code;
  SmallVector<double> scales;
  SmallVector<int64_t> zeroPoints;
  SmallVector<int64_t> scaleShape;
  /// Empty if there is one scale.
  SmallVector<int64_t> block;
  /// The data's shape, with the sizes that the scales determine.
  SmallVector<int64_t> shape;
};

struct Operands {
  Value scale;
  Value zeroPoint;
  DenseI64ArrayAttr block;
};
} // namespace

/// The narrowest code type that holds the storage type.
static CodeType getCode(quant::QuantizedType type) {
  static constexpr std::pair<CodeType, CodeType> kCodes[] = {
      {CodeType::I2, CodeType::U2},
      {CodeType::I4, CodeType::U4},
      {CodeType::I8, CodeType::U8},
      {CodeType::I16, CodeType::U16}};
  for (auto [signedCode, unsignedCode] : kCodes)
    if (type.getStorageTypeIntegralWidth() <= getBitWidth(signedCode))
      return type.isSigned() ? signedCode : unsignedCode;
  return type.isSigned() ? CodeType::I32 : CodeType::U32;
}

static LogicalResult readParams(quant::QuantizedType type, Params &params) {
  size_t rank = params.shape.size();
  if (auto perTensor = dyn_cast<quant::UniformQuantizedType>(type)) {
    params.scales = {perTensor.getScale()};
    params.zeroPoints = {perTensor.getZeroPoint()};
    return success();
  }
  params.block.assign(rank, kWholeDim);
  if (auto perAxis = dyn_cast<quant::UniformQuantizedPerAxisType>(type)) {
    params.scales.assign(perAxis.getScales());
    params.zeroPoints.assign(perAxis.getZeroPoints());
    params.scaleShape.assign(rank, 1);
    params.scaleShape[perAxis.getQuantizedDimension()] =
        static_cast<int64_t>(params.scales.size());
    params.block[perAxis.getQuantizedDimension()] = 1;
    return success();
  }
  auto subChannel = cast<quant::UniformQuantizedSubChannelType>(type);
  for (const APFloat &scale : subChannel.getScales().getValues<APFloat>())
    params.scales.push_back(scale.convertToDouble());
  for (const APInt &zeroPoint : subChannel.getZeroPoints().getValues<APInt>())
    params.zeroPoints.push_back(
        APSInt(zeroPoint, !type.isSigned()).getExtValue());
  params.scaleShape.assign(subChannel.getScales().getType().getShape());
  for (auto [dim, size] : subChannel.getBlockSizeInfo())
    params.block[dim] = size;
  return success(params.scaleShape.size() == rank);
}

static LogicalResult refineShape(Params &params) {
  for (auto [size, blockSize, count] :
       llvm::zip(params.shape, params.block, params.scaleShape)) {
    if (blockSize == kWholeDim ? count != 1 : blockSize > kMaxColumns)
      return failure();
    if (blockSize == kWholeDim)
      continue;
    if (ShapedType::isStatic(size) && size != blockSize * count)
      return failure();
    size = blockSize * count;
  }
  return success();
}

/// The parameters of `op`, whose quantized side has the type `container`.
static FailureOr<Params> getParams(Operation *op, Type container,
                                   PatternRewriter &rewriter) {
  auto type = cast<quant::QuantizedType>(getElementTypeOrSelf(container));
  // The other types have no scales, and may lack a storage or expressed type.
  if (!isa<quant::UniformQuantizedType, quant::UniformQuantizedPerAxisType,
           quant::UniformQuantizedSubChannelType>(type))
    return rewriter.notifyMatchFailure(op, "the type is not uniform");
  if (!isa<Float32Type, Float16Type, BFloat16Type>(type.getExpressedType()) ||
      !isa<IntegerType>(type.getStorageType()))
    return rewriter.notifyMatchFailure(op,
                                       "unsupported expressed or storage type");
  Params params;
  params.code = getCode(type);
  if (isa<TensorType>(container)) {
    auto tensor = dyn_cast<RankedTensorType>(container);
    if (!tensor || tensor.getRank() > kMaxRank || tensor.getEncoding())
      return rewriter.notifyMatchFailure(op, "unsupported rank or encoding");
    params.shape.assign(tensor.getShape());
  }
  if (failed(readParams(type, params)) || failed(refineShape(params)))
    return rewriter.notifyMatchFailure(op, "the scales do not tile the tensor");
  CodeRange range = getRange(params.code);
  if (llvm::any_of(params.zeroPoints, [&](int64_t value) {
        return value < range.min || value > range.max;
      }))
    return rewriter.notifyMatchFailure(op, "a zero point is out of range");
  return params;
}

static Operands createOperands(OpBuilder &builder, Location loc,
                               const Params &params, FloatType expressedType) {
  auto createConstant = [&](Type type, ArrayRef<Attribute> values) -> Value {
    return arith::ConstantOp::create(
        builder, loc,
        DenseElementsAttr::get(RankedTensorType::get(params.scaleShape, type),
                               values));
  };
  Operands operands;
  operands.scale = createConstant(
      expressedType,
      llvm::map_to_vector(params.scales, [&](double scale) -> Attribute {
        return builder.getFloatAttr(expressedType, scale);
      }));
  // Stored like the codes, zero points are read with their sign.
  Type storageType = getStorageType(builder.getContext(), params.code);
  if (llvm::any_of(params.zeroPoints, [](int64_t value) { return value != 0; }))
    operands.zeroPoint = createConstant(
        storageType,
        llvm::map_to_vector(params.zeroPoints, [&](int64_t value) -> Attribute {
          return builder.getIntegerAttr(storageType, value);
        }));
  if (!params.block.empty())
    operands.block = builder.getDenseI64ArrayAttr(params.block);
  return operands;
}

static Type withElementType(Type container, Type element) {
  auto tensor = dyn_cast<TensorType>(container);
  return tensor ? tensor.clone(element) : element;
}

static Value toTensor(OpBuilder &builder, Location loc, Value value) {
  if (isa<TensorType>(value.getType()))
    return value;
  return tensor::FromElementsOp::create(
      builder, loc, RankedTensorType::get({}, value.getType()), value);
}

/// Gives `tensor` the shape of `like`, which may be a scalar.
static Value fromTensor(OpBuilder &builder, Location loc, Value tensor,
                        Type like) {
  Type type = withElementType(like, getElementTypeOrSelf(tensor));
  if (!isa<TensorType>(like))
    return tensor::ExtractOp::create(builder, loc, tensor, ValueRange());
  return type == tensor.getType()
             ? tensor
             : tensor::CastOp::create(builder, loc, type, tensor);
}

static LogicalResult convertQCast(quant::QuantizeCastOp op,
                                  PatternRewriter &rewriter) {
  FailureOr<Params> params = getParams(op, op.getType(), rewriter);
  if (failed(params))
    return failure();
  Location loc = op.getLoc();
  quant::QuantizedType type = op.getQuantizedType();
  Operands operands = createOperands(rewriter, loc, *params, op.getFloatType());
  CodeRange full = getRange(params->code);
  DenseI64ArrayAttr range;
  if (type.getStorageTypeMin() != full.min ||
      type.getStorageTypeMax() != full.max)
    range = rewriter.getDenseI64ArrayAttr(
        {type.getStorageTypeMin(), type.getStorageTypeMax()});

  auto codesType = RankedTensorType::get(
      params->shape, getStorageType(op.getContext(), params->code));
  Value codes = QuantizeOp::create(
      rewriter, loc, codesType, toTensor(rewriter, loc, op.getInput()),
      operands.scale, operands.zeroPoint, params->code, operands.block, range,
      Formula::Divide);
  codes = fromTensor(rewriter, loc, codes, op.getType());
  Type stored = withElementType(
      op.getType(),
      rewriter.getIntegerType(type.getStorageTypeIntegralWidth()));
  if (stored != codes.getType())
    codes = arith::TruncIOp::create(rewriter, loc, stored, codes);
  rewriter.replaceOpWithNewOp<quant::StorageCastOp>(op, op.getType(), codes);
  return success();
}

static LogicalResult convertDCast(quant::DequantizeCastOp op,
                                  PatternRewriter &rewriter) {
  Type container = op.getInput().getType();
  FailureOr<Params> params = getParams(op, container, rewriter);
  if (failed(params))
    return failure();
  Location loc = op.getLoc();
  quant::QuantizedType type = op.getQuantizedType();
  Operands operands = createOperands(rewriter, loc, *params, op.getFloatType());

  Type stored = withElementType(
      container, rewriter.getIntegerType(type.getStorageTypeIntegralWidth()));
  Type codesType =
      withElementType(container, getStorageType(op.getContext(), params->code));
  Value codes =
      quant::StorageCastOp::create(rewriter, loc, stored, op.getInput());
  if (stored != codesType && type.isSigned())
    codes = arith::ExtSIOp::create(rewriter, loc, codesType, codes);
  else if (stored != codesType)
    codes = arith::ExtUIOp::create(rewriter, loc, codesType, codes);
  Value values = DequantizeOp::create(
      rewriter, loc, RankedTensorType::get(params->shape, op.getFloatType()),
      toTensor(rewriter, loc, codes), operands.scale, operands.zeroPoint,
      params->code, operands.block);
  rewriter.replaceOp(op, fromTensor(rewriter, loc, values, op.getType()));
  return success();
}

static LogicalResult cancelSCasts(quant::StorageCastOp op,
                                  PatternRewriter &rewriter) {
  auto inner = op.getInput().getDefiningOp<quant::StorageCastOp>();
  if (!inner || inner.getInput().getType() != op.getType())
    return rewriter.notifyMatchFailure(op, "the cast does not undo another");
  rewriter.replaceOp(op, inner.getInput());
  return success();
}

/// Keeps codes narrower than a byte in their bytes between two casts.
template <typename ExtendOp>
static LogicalResult cancelNarrowing(ExtendOp op, PatternRewriter &rewriter) {
  auto narrow = op.getIn().template getDefiningOp<arith::TruncIOp>();
  if (!narrow || narrow.getIn().getType() != op.getType())
    return rewriter.notifyMatchFailure(op, "the op does not undo a truncation");
  Value codes = narrow.getIn();
  auto quantize = codes.getDefiningOp<QuantizeOp>();
  if (!quantize)
    return rewriter.notifyMatchFailure(op, "the range of the codes is unknown");
  auto [min, max] = getRange(quantize.getCode(), quantize.getRange());
  unsigned width =
      getElementTypeOrSelf(narrow.getType()).getIntOrFloatBitWidth();
  bool fits = std::is_same_v<ExtendOp, arith::ExtUIOp>
                  ? min >= 0 && llvm::isUIntN(width, max)
                  : llvm::isIntN(width, min) && llvm::isIntN(width, max);
  if (!fits)
    return rewriter.notifyMatchFailure(op, "the truncation changes the codes");
  rewriter.replaceOp(op, codes);
  return success();
}

void rowq::populateQuantToRowQPatterns(RewritePatternSet &patterns) {
  patterns.add(convertQCast);
  patterns.add(convertDCast);
  patterns.add(cancelSCasts);
  patterns.add(cancelNarrowing<arith::ExtSIOp>);
  patterns.add(cancelNarrowing<arith::ExtUIOp>);
}

/// Fails if a `qcast` and a `dcast` of one type are left. Once they meet, if
/// only after inlining, upstream folds both away together with their rounding.
static LogicalResult checkNoPairIsLeft(Operation *root) {
  DenseMap<Type, Operation *> qcasts;
  root->walk([&](quant::QuantizeCastOp op) {
    qcasts.try_emplace(op.getQuantizedType(), op);
  });
  WalkResult result = root->walk([&](quant::DequantizeCastOp op) -> WalkResult {
    Operation *qcast = qcasts.lookup(op.getQuantizedType());
    if (!qcast)
      return WalkResult::advance();
    InFlightDiagnostic error =
        emitError(qcast->getLoc(), "cannot import this cast to ")
        << qcast->getResult(0).getType()
        << ": expected a uniform type, a rank of at most " << kMaxRank
        << ", no encoding, f32, f16 or bf16 values, and zero points that the "
           "storage type holds";
    error.attachNote(op.getLoc())
        << "folding it with this cast would drop the rounding";
    return error;
  });
  return failure(result.wasInterrupted());
}

namespace {
struct ConvertQuantToRowQPass final
    : rowq::impl::ConvertQuantToRowQPassBase<ConvertQuantToRowQPass> {
  void runOnOperation() override {
    SmallVector<Operation *> casts;
    getOperation()->walk([&](Operation *op) {
      if (isa<quant::QuantizeCastOp, quant::DequantizeCastOp,
              quant::StorageCastOp>(op))
        casts.push_back(op);
    });
    RewritePatternSet patterns(&getContext());
    populateQuantToRowQPatterns(patterns);
    if (failed(applyOpPatternsGreedily(
            casts, std::move(patterns),
            GreedyRewriteConfig()
                .setStrictness(GreedyRewriteStrictness::ExistingAndNewOps)
                .enableFolding(false))) ||
        failed(checkNoPairIsLeft(getOperation())))
      signalPassFailure();
  }
};
} // namespace
