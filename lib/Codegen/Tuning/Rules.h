//===- Rules.h - What the rules of tiling work on ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CODEGEN_TUNING_RULES_H
#define ROWQ_LIB_CODEGEN_TUNING_RULES_H

#include "mlir/Support/LLVM.h"
#include "rowq/Codegen/Machine.h"
#include "llvm/ADT/SmallVector.h"

#include <optional>

namespace mlir {
class Operation;
} // namespace mlir

namespace mlir::rowq {

/// What the rules need to know of an op.
struct Work {
  enum class Kind : uint8_t { Stream, Widen, Reduce, Pool, Score };
  Kind kind = Kind::Stream;
  /// The width of a row, or of the widest; 0 if that is not known.
  int64_t columns = 0;
  /// The bits in a code that is pooled, or else in the widest element moved.
  int64_t bits = 32;
  /// Whether every bag is one row.
  bool isGather = false;
  /// The distinct formats and widths, each of which has code of its own.
  int64_t kinds = 1;
  /// Whether codes are decoded or summed as 16-bit integers.
  bool worksInHalves = false;
  /// Whether codes are summed as they lie in 32-bit words, four to each.
  bool sumsInWords = false;
  /// Whether each piece ends in a test of all its elements.
  bool testsPieces = false;
  /// Whether it writes integer codes of at most a byte, along whole rows.
  bool packsBytes = false;
  /// If a row that is read has groups or blocks, the widest piece that they
  /// allow.
  int64_t run = 0;
  /// How many tiles the codes of a piece come in.
  int64_t strands = 1;
  /// Whether codes are put together or looked up as bytes, before they widen.
  bool worksInBytes = false;
  /// Whether codes come in two planes, and have a bias too.
  bool isCrowded = false;
  /// The columns in a block whose groups have parameters inside it, or 0.
  int64_t superBlock = 0;
  /// If products could be of integers, the bits in the query's, or else 0.
  int64_t queryBits = 0;
  /// The k of a top-k.
  int64_t listLength = 0;
};

/// The parameters of `ProductAttr`.
struct ProductTiling {
  int64_t sums = 1;
  bool integers = false;
  int64_t byteBits = 0, singleRows = 1, rows = 1, queries = 1;
  int64_t panelFrom = 0, panelRows = 1, panelVectors = 1, panelColumns = 256;
  int64_t taskQueries = 64, fanIn = 65536, foldFrom = 0;
  int64_t sortedUpTo = 0, scanUpTo = 0, scanLanes = 1, rowsPerEntry = 16;
};

/// The parameters of `FragmentsAttr`.
struct FragmentTiling {
  int64_t queries = 8, mostRows = 0, rows = 16, warps = 1, splits = 1,
          window = 256, registers = 128;
};

/// The parameters of `TeamAttr`.
struct TeamTiling {
  int64_t lanes = 1, wideLanes = 0, shortBags = 1, busy = 1, registers = 0;
};

/// The parameters of `TilingAttr`.
struct Tiling {
  int64_t vector = 8, lanes = 1, unroll = 1;
  bool overlap = false, widthClasses = false;
  int64_t rows = 1, straightRows = 0;
  bool pairs = false, narrowSums = false, oneHot = false, singleInOrder = false;
  bool packs = false, smallFirst = false;
  int64_t reread = 0;
  int64_t prefetch = 0, farPrefetch = 0, cached = 0, shortRow = 0;
  int64_t resultPrefetch = 0, resultBytes = 0;
  int64_t grain = 0, rowCost = 0, bagCost = 1, parts = 0, leastSteps = 1;
  int64_t perThread = 1, pipelineRows = 0;
  ProductTiling product;
  SmallVector<FragmentTiling> fragments;
  std::optional<TeamTiling> team;
};

Work describeWork(Operation *op);

/// These complete a `tiling` that has the sizes which all targets share.
void selectForCPU(Tiling &tiling, const Work &work, const Machine &machine);
void selectForGPU(Tiling &tiling, const Work &work, const Machine &machine);

} // namespace mlir::rowq

#endif // ROWQ_LIB_CODEGEN_TUNING_RULES_H
