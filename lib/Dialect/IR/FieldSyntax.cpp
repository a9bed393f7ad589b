//===- FieldSyntax.cpp - The text of a layout's fields --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

//   field  ::= number (`of` `[` integers `]`)? (`per` integer)?
//              (`rows` (integer | `?`))? (`in` place | plane high?)
//   number ::= float | `i`bits | `u`bits (`-` integer)?
//   high   ::= `high` bits plane
//   plane  ::= `at` byte (`bit` integer)? (`[` (size `:` stride),+ `]`)?

#include "Presets.h"
#include "mlir/IR/OpImplementation.h"

using namespace mlir;
using namespace mlir::rowq;

//===----------------------------------------------------------------------===//
// Parsing
//===----------------------------------------------------------------------===//

/// Sizes fit 32 bits, so that nothing overflows before they are verified.
static ParseResult parseCount(AsmParser &parser, int64_t &count) {
  SMLoc loc = parser.getCurrentLocation();
  if (parser.parseInteger(count))
    return failure();
  if (count < 0 || count > INT32_MAX)
    return parser.emitError(loc) << "expected a number from 0 to " << INT32_MAX
                                 << ", found " << count;
  return success();
}

static ParseResult parseSize(AsmParser &parser, int64_t &size) {
  size = kWholeDim;
  return succeeded(parser.parseOptionalQuestion()) ? success()
                                                   : parseCount(parser, size);
}

static ParseResult parseNumber(AsmParser &parser, Number &number,
                               int64_t &bits) {
  SMLoc loc = parser.getCurrentLocation();
  StringRef name;
  if (parser.parseKeyword(&name))
    return failure();
  for (int i : llvm::seq_inclusive<int>(0, static_cast<int>(Number::F64))) {
    number = static_cast<Number>(i);
    bits = getBitWidth(number);
    StringRef rest = name;
    uint8_t width = 0;
    if (!rest.consume_front(stringifyNumber(number)) ||
        (bits ? !rest.empty() : rest.getAsInteger(10, width)))
      continue;
    bits += width;
    return success();
  }
  return parser.emitError(loc)
         << "expected a number such as u4, i8, e4m3 or f16, found '" << name
         << "'";
}

static ParseResult parsePlane(AsmParser &parser, Plane &plane) {
  int64_t byte = 0;
  if (parser.parseKeyword("at") || parseCount(parser, byte) ||
      (succeeded(parser.parseOptionalKeyword("bit")) &&
       parseCount(parser, plane.start)))
    return failure();
  plane.start += 8 * byte;
  return parser.parseCommaSeparatedList(
      AsmParser::Delimiter::OptionalSquare, [&] {
        Digit &digit = plane.digits.emplace_back();
        return failure(parseSize(parser, digit.size) || parser.parseColon() ||
                       parser.parseInteger(digit.stride));
      });
}

static ParseResult parsePlace(AsmParser &parser, Place &place) {
  for (Place candidate : kSeparatePlaces)
    if (succeeded(parser.parseOptionalKeyword(stringifyPlace(candidate)))) {
      place = candidate;
      return success();
    }
  return parser.emitError(parser.getCurrentLocation(),
                          "expected scale, tensor_scale, zero_point or bias");
}

static ParseResult parseField(AsmParser &parser, Field &field) {
  auto has = [&](StringRef keyword) {
    return succeeded(parser.parseOptionalKeyword(keyword));
  };
  int64_t bits = 0;
  if (parseNumber(parser, field.number, bits))
    return failure();
  if (field.number == Number::HFP8 &&
      (parser.parseLSquare() || parseCount(parser, field.exponentBits) ||
       parser.parseComma() || parseCount(parser, field.exponentBias) ||
       parser.parseRSquare()))
    return failure();
  SMLoc loc = parser.getCurrentLocation();
  if (field.number == Number::Unsigned &&
      succeeded(parser.parseOptionalMinus())) {
    int64_t excess = 0;
    if (parseCount(parser, excess))
      return failure();
    if (bits < 1 || bits > 8 || excess != int64_t{1} << (bits - 1))
      return parser.emitError(loc)
             << "expected half the range of at most 8 bits to be subtracted, "
                "found "
             << excess << " for " << bits << " bits";
    field.number = Number::Centered;
  }
  auto parseValue = [&]() -> ParseResult {
    SMLoc at = parser.getCurrentLocation();
    int64_t value = 0;
    if (parser.parseInteger(value))
      return failure();
    if (!llvm::isInt<8>(value))
      return parser.emitError(at)
             << "expected a value from -128 to 127, found " << value;
    field.values.push_back(static_cast<int8_t>(value));
    return success();
  };
  if ((has("of") && parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                                   parseValue)) ||
      (has("per") && parseCount(parser, field.group)) ||
      (has("rows") && parseSize(parser, field.height)))
    return failure();

  field.planes = {Plane{bits}};
  if (has("in"))
    return parsePlace(parser, field.place);
  if (parsePlane(parser, field.planes[0]))
    return failure();
  if (!has("high"))
    return success();
  Plane &high = field.planes.emplace_back(Plane{0});
  if (parseCount(parser, high.bits))
    return failure();
  field.planes[0].bits -= high.bits;
  return parsePlane(parser, high);
}

static ParseResult parseProduct(AsmParser &parser,
                                SmallVectorImpl<Field> &factors) {
  do {
    if (parseField(parser, factors.emplace_back()))
      return failure();
  } while (succeeded(parser.parseOptionalStar()));
  return success();
}

OptionalParseResult rowq::detail::parseFields(AsmParser &parser, StringRef key,
                                              Layout &layout) {
  if (!llvm::is_contained({"codes", "zero", "scale", "bias", "round", "block"},
                          key))
    return std::nullopt;
  if (parser.parseEqual())
    return failure();
  if (key == "codes") {
    layout.codes.group = 1;
    return parseField(parser, layout.codes);
  }
  if (key == "block")
    return parseCount(parser, layout.block);
  if (int64_t bits = 0; key == "round")
    return parseNumber(parser, layout.rounding.emplace(), bits);
  if (key == "bias")
    layout.isBiasNegated = succeeded(parser.parseOptionalMinus());
  return parseProduct(parser, key == "zero"    ? layout.zero
                              : key == "scale" ? layout.scale
                                               : layout.bias);
}

//===----------------------------------------------------------------------===//
// Printing
//===----------------------------------------------------------------------===//

static std::string printSize(int64_t size) {
  return size == kWholeDim ? "?" : std::to_string(size);
}

static void printPlane(raw_ostream &os, const Plane &plane) {
  os << " at " << plane.start / 8;
  if (plane.start % 8 != 0)
    os << " bit " << plane.start % 8;
  if (plane.digits.empty())
    return;
  os << " [";
  llvm::interleaveComma(plane.digits, os, [&](Digit digit) {
    os << printSize(digit.size) << ':' << digit.stride;
  });
  os << ']';
}

static void printField(raw_ostream &os, const Field &field, bool isCodes) {
  os << stringifyNumber(field.number);
  if (field.isInteger())
    os << field.getBits();
  if (field.number == Number::Centered)
    os << " - " << (1 << (field.getBits() - 1));
  if (field.number == Number::HFP8)
    os << " [" << field.exponentBits << ", " << field.exponentBias << ']';
  if (!field.values.empty()) {
    os << " of [";
    llvm::interleaveComma(field.values, os, [&](int value) { os << value; });
    os << ']';
  }
  if (!isCodes && field.group != kWholeDim)
    os << " per " << field.group;
  if (field.height != 1)
    os << " rows " << printSize(field.height);
  if (field.place != Place::Row) {
    os << " in " << stringifyPlace(field.place);
    return;
  }
  printPlane(os, field.planes[0]);
  for (const Plane &high : ArrayRef(field.planes).drop_front())
    printPlane(os << " high " << high.bits, high);
}

std::string rowq::detail::printFields(const Layout &layout) {
  std::string text;
  llvm::raw_string_ostream os(text);
  printField(os << "codes = ", layout.codes, /*isCodes=*/true);
  auto printProduct = [&](StringRef start, ArrayRef<Field> factors) {
    for (const Field &factor : factors)
      printField(os << std::exchange(start, " * "), factor, /*isCodes=*/false);
  };
  printProduct(", zero = ", layout.zero);
  printProduct(", scale = ", layout.scale);
  printProduct(layout.isBiasNegated ? ", bias = -" : ", bias = ", layout.bias);
  if (layout.rounding)
    os << ", round = " << stringifyNumber(*layout.rounding);
  if (layout.block != kWholeDim)
    os << ", block = " << layout.block;
  return text;
}
