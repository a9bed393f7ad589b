//===- Conversions.cpp - From small integers to f32 -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A GPU's conversion unit is several times slower than its adder. Floats near
// 2^23 are one apart, so a small integer in the significand of 2^23 is the
// float 2^23 + x. The subtraction that is left also takes a constant zero point
// along:
//
//   %x = arith.subf (arith.uitofp %code), 8.0
// ->
//   %biased = arith.bitcast (arith.ori %code, 0x4b000000)
//   %x = arith.subf %biased, 8388616.0
//
//===----------------------------------------------------------------------===//

#include "Conversions.h"

#include "InlinePTX.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "rowq/Kernel/ScalarBuilder.h"

using namespace mlir;
using namespace mlir::rowq;

/// (`word` & `mask`) | `bits`. With two constants, ptxas would not merge these.
static Value maskAndSet(ScalarBuilder &b, Value word, int64_t mask, Value bits,
                        bool isPTX) {
  if (!isPTX)
    return b.bitOr(b.bitAnd(word, mask), bits);
  return createInlinePTX(b, "lop3.b32 $0, $1, $2, $3, 0xea;", "=r,r,r,r",
                         {word, b.constant(word.getType(), mask), bits});
}

namespace {
/// (`bytes` >> `shift`) & `mask`, for a vector of a power-of-two number of
/// bytes.
struct ByteField {
  Value bytes;
  int64_t shift = 0;
  int64_t mask = 0xff;
};
} // namespace

static std::optional<ByteField> matchByteField(Value value) {
  ByteField field{value};
  APInt constant;
  auto inner = matchers::m_Any(&value);
  if (matchPattern(field.bytes,
                   m_Op<arith::AndIOp>(inner, m_ConstantInt(&constant)))) {
    field.bytes = value;
    field.mask &= constant.getSExtValue();
  }
  if (matchPattern(field.bytes,
                   m_Op<arith::ShRUIOp>(inner, m_ConstantInt(&constant))) &&
      constant.ult(8)) {
    field.bytes = value;
    field.shift = constant.getSExtValue();
    field.mask &= 0xff >> field.shift;
  }
  if (auto widened = field.bytes.getDefiningOp<arith::ExtUIOp>())
    field.bytes = widened.getIn();
  auto type = dyn_cast<VectorType>(field.bytes.getType());
  if (!type || type.getRank() != 1 || !type.getElementType().isInteger(8) ||
      !llvm::isPowerOf2_64(type.getNumElements()))
    return std::nullopt;
  return field;
}

namespace {
/// f32(`source`) - `excess`, which is how a code becomes a number. Several ways
/// to convert can subtract a constant for nothing.
struct Conversion {
  Value source;
  bool isSigned;
  int64_t excess = 0;

  /// The conversion that ends with `op`, if one does.
  static std::optional<Conversion> match(Operation *op) {
    int64_t excess = getExcess(op);
    Operation *cast = excess ? op->getOperand(0).getDefiningOp() : op;
    if (!isa<arith::UIToFPOp, arith::SIToFPOp>(cast) ||
        !getElementTypeOrSelf(cast->getResult(0)).isF32() ||
        (!excess && op->hasOneUse() && getExcess(*op->user_begin())))
      return std::nullopt;
    return Conversion{cast->getOperand(0), isa<arith::SIToFPOp>(cast), excess};
  }

private:
  /// The small whole number that `op` takes from a converted one, or else 0.
  static int64_t getExcess(Operation *op) {
    APFloat amount(0.0F);
    if (!isa<arith::SubFOp>(op) ||
        !op->getOperand(0).getDefiningOp<arith::UIToFPOp>() ||
        !matchPattern(op->getOperand(1), m_ConstantFloat(&amount)) ||
        !getElementTypeOrSelf(op->getResult(0)).isF32() || !amount.isInteger())
      return 0;
    float number = amount.convertToFloat();
    return number > 0 && number <= 128 ? static_cast<int64_t>(number) : 0;
  }
};

struct ConvertBySubtraction : RewritePattern {
  explicit ConvertBySubtraction(MLIRContext *context)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    std::optional<Conversion> conversion = Conversion::match(op);
    if (!conversion)
      return rewriter.notifyMatchFailure(op, "not from an integer to f32");
    auto [source, isSigned, excess] = *conversion;
    unsigned bits = getElementTypeOrSelf(source).getIntOrFloatBitWidth();
    APInt mask;
    if (!isSigned &&
        matchPattern(source, m_Op<arith::AndIOp>(matchers::m_Any(),
                                                 m_ConstantInt(&mask))))
      bits = mask.getActiveBits();
    if (bits > 16)
      return rewriter.notifyMatchFailure(op, "not from a small integer");

    ScalarBuilder b(op, rewriter.getListener());
    int64_t sign = isSigned ? int64_t{1} << (bits - 1) : 0;
    Value word = b.convert(b.bitXor(source, sign), b.getI32Type(),
                           /*isUnsigned=*/true);
    Value biased = b.bitcast(b.bitOr(word, 0x4b000000), b.getF32Type());
    rewriter.replaceOp(
        op, b.sub(biased, 0x1p23 + static_cast<double>(sign + excess)));
    return success();
  }
};

/// Fields of bytes stay where they are in their word: one
/// instruction masks a field and sets the exponent that gives it unit weight.
struct ConvertInPlace : RewritePattern {
  ConvertInPlace(MLIRContext *context, bool isPTX)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/2, context),
        isPTX(isPTX) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    std::optional<Conversion> conversion = Conversion::match(op);
    if (!conversion)
      return rewriter.notifyMatchFailure(op, "not from an integer to f32");
    auto [source, isSigned, excess] = *conversion;
    std::optional<ByteField> field = matchByteField(source);
    if (!field || (isSigned && field->bytes != source))
      return rewriter.notifyMatchFailure(op, "not from fields of bytes");

    ScalarBuilder b(op, rewriter.getListener());
    auto type = cast<VectorType>(op->getResult(0).getType());
    int64_t count = type.getNumElements();
    int64_t perWord = std::min<int64_t>(count, 4);
    Value words = vector::BitCastOp::create(
        b, VectorType::get({count / perWord}, b.getIntegerType(8 * perWord)),
        field->bytes);
    Values results;
    for (int64_t i : llvm::seq(count)) {
      Value word = b.convert(vector::ExtractOp::create(b, words, i / perWord),
                             b.getI32Type(), /*isUnsigned=*/true);
      word = b.shr(b.bitXor(word, isSigned ? 0x80808080 : 0),
                   i % perWord / 2 * 16);
      int64_t position = (i % 2 * 8) + field->shift;
      Value power = b.constant(b.getI32Type(), (127 + 23 - position) << 23);
      Value biased = maskAndSet(b, word, field->mask << position, power, isPTX);
      results.push_back(
          b.sub(b.bitcast(biased, b.getF32Type()),
                (int64_t{1} << (23 - position)) + (isSigned ? 128 : excess)));
    }
    rewriter.replaceOpWithNewOp<vector::FromElementsOp>(op, type, results);
    return success();
  }

  bool isPTX;
};

/// The same for bf16, two fields at a time. There 2^7 has room for seven bits,
/// and the eighth picks what is subtracted.
struct ConvertPairsToBFloat16 : RewritePattern {
  explicit ConvertPairsToBFloat16(MLIRContext *context)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (!isa<arith::TruncFOp, arith::UIToFPOp, arith::SIToFPOp>(op))
      return rewriter.notifyMatchFailure(op, "not a conversion");
    auto type = dyn_cast<VectorType>(op->getResult(0).getType());
    if (!type || !type.getElementType().isBF16() ||
        type.getNumElements() % 4 != 0)
      return rewriter.notifyMatchFailure(op, "not to whole words of bf16");
    std::optional<Conversion> conversion;
    if (!isa<arith::TruncFOp>(op))
      conversion = {op->getOperand(0), isa<arith::SIToFPOp>(op)};
    else if (Operation *last = op->getOperand(0).getDefiningOp())
      conversion = Conversion::match(last);
    std::optional<ByteField> field =
        conversion ? matchByteField(conversion->source) : std::nullopt;
    if (!field || (conversion->isSigned && field->bytes != conversion->source))
      return rewriter.notifyMatchFailure(op, "not from fields of bytes");

    ScalarBuilder b(op, rewriter.getListener());
    constexpr int64_t kBoth = 0x10001;
    auto getBits = [](int64_t number) -> int64_t {
      return llvm::bit_cast<uint32_t>(static_cast<float>(number)) >> 16;
    };
    int64_t clear = getBits(128 + conversion->excess);
    int64_t set = getBits(conversion->isSigned ? 256 : conversion->excess);
    auto toPair = [&](Value word) -> Value {
      Value one = vector::BroadcastOp::create(
          b, VectorType::get({1}, word.getType()), word);
      return vector::BitCastOp::create(b, VectorType::get({2}, b.getBF16Type()),
                                       one);
    };
    auto convert = [&](Value word) -> ValueRange {
      Value power = b.constant(word.getType(), getBits(128) * kBoth);
      Value biased = maskAndSet(b, word, (field->mask & 0x7f) * kBoth, power,
                                /*isPTX=*/true);
      Value excess = b.constant(word.getType(), clear * kBoth);
      bool hasTop = field->mask & 0x80;
      if (hasTop && (clear | 0x80) == set)
        excess = maskAndSet(b, word, 0x80 * kBoth, excess, /*isPTX=*/true);
      else if (hasTop)
        excess = b.add(
            excess,
            (set - clear) % 0x80 == 0
                ? b.mul(b.bitAnd(word, 0x80 * kBoth), (set - clear) / 0x80)
                : b.mul(b.bitAnd(b.shr(word, 7), kBoth), set - clear));
      return vector::ToElementsOp::create(b,
                                          b.sub(toPair(biased), toPair(excess)))
          .getElements();
    };
    Value words = vector::BitCastOp::create(
        b, VectorType::get({type.getNumElements() / 4}, b.getI32Type()),
        field->bytes);
    Values results;
    for (Value word : vector::ToElementsOp::create(b, words).getElements()) {
      ValueRange even = convert(b.shr(word, field->shift));
      ValueRange odd = convert(b.shr(word, field->shift + 8));
      results.append({even[0], odd[0], even[1], odd[1]});
    }
    rewriter.replaceOpWithNewOp<vector::FromElementsOp>(op, type, results);
    return success();
  }
};
} // namespace

void rowq::populateBFloat16Patterns(RewritePatternSet &patterns) {
  patterns.add<ConvertPairsToBFloat16>(patterns.getContext());
}

void rowq::populateSmallIntegerPatterns(RewritePatternSet &patterns,
                                        bool isPTX) {
  patterns.add<ConvertBySubtraction>(patterns.getContext());
  patterns.add<ConvertInPlace>(patterns.getContext(), isPTX);
}
