//===- RowQOps.cpp - Generated op definitions and their syntax ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rowq/Dialect/IR/RowQOps.h"

#include "Inference.h"
#include "Shapes.h"
#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace mlir::rowq;

/// block ::= `[` ((integer | `?`) (`,` (integer | `?`))*)? `]`
static ParseResult parseBlock(OpAsmParser &parser, DenseI64ArrayAttr &block) {
  SmallVector<int64_t> sizes;
  auto parseSize = [&]() -> ParseResult {
    int64_t &size = sizes.emplace_back(kWholeDim);
    if (succeeded(parser.parseOptionalQuestion()))
      return success();
    SMLoc loc = parser.getCurrentLocation();
    if (parser.parseInteger(size))
      return failure();
    if (size < 1)
      return parser.emitError(loc)
             << "expected a positive block size or '?', found " << size;
    return success();
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseSize))
    return failure();
  block = parser.getBuilder().getDenseI64ArrayAttr(sizes);
  return success();
}

static void printBlock(OpAsmPrinter &printer, Operation *,
                       DenseI64ArrayAttr block) {
  printer << '[';
  llvm::interleaveComma(block.asArrayRef(), printer, [&](int64_t size) {
    if (size == kWholeDim)
      printer << '?';
    else
      printer << size;
  });
  printer << ']';
}

/// limits ::= (`scale_ub` `(` value `)`)? (`min_max` `(` value `)`)?
static ParseResult
parseLimits(OpAsmParser &parser,
            SmallVectorImpl<OpAsmParser::UnresolvedOperand> &limits) {
  for (StringRef name : {"scale_ub", "min_max"})
    if (succeeded(parser.parseOptionalKeyword(name)) &&
        (parser.parseLParen() || parser.parseOperand(limits.emplace_back()) ||
         parser.parseRParen()))
      return failure();
  return success();
}

static void printLimits(OpAsmPrinter &printer, QuantizeRowwiseOp op,
                        OperandRange limits) {
  for (Value limit : limits)
    printer << (limit == op.getScaleUb() ? " scale_ub(" : " min_max(") << limit
            << ')';
}

#include "rowq/Dialect/IR/RowQInterfaces.cpp.inc"

#define GET_OP_CLASSES
#include "rowq/Dialect/IR/RowQOps.cpp.inc"
