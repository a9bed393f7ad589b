//===- KernelOps.cpp - Ops that live only during lowering -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rowq/Kernel/KernelOps.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/DialectImplementation.h"
#include "rowq/Kernel/ScalarBuilder.h"
#include "rowq/Support/Fault.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::rowq::kernel;

#include "rowq/Kernel/KernelDialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "rowq/Kernel/KernelAttrs.cpp.inc"

#define GET_OP_CLASSES
#include "rowq/Kernel/KernelOps.cpp.inc"

namespace {
using namespace bufferization;

/// A prefetch observes nothing, so it never forces a copy.
struct PrefetchBufferization
    : BufferizableOpInterface::ExternalModel<PrefetchBufferization,
                                             PrefetchOp> {
  bool bufferizesToMemoryRead(Operation *, OpOperand &,
                              const AnalysisState &) const {
    return false;
  }
  bool bufferizesToMemoryWrite(Operation *, OpOperand &,
                               const AnalysisState &) const {
    return false;
  }
  AliasingValueList getAliasingValues(Operation *, OpOperand &,
                                      const AnalysisState &) const {
    return {};
  }
  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    auto prefetch = cast<PrefetchOp>(op);
    FailureOr<Value> buffer =
        getBuffer(rewriter, prefetch.getSource(), options, state);
    if (failed(buffer))
      return failure();
    rewriter.replaceOpWithNewOp<memref::PrefetchOp>(
        op, *buffer, prefetch.getIndices(), /*isWrite=*/false,
        /*localityHint=*/prefetch.getFar() ? 2 : 3, /*isDataCache=*/true);
    return success();
  }
};

/// The op stands for the fetches that read the tensor, later in its kernel.
struct AddressBufferization
    : BufferizableOpInterface::ExternalModel<AddressBufferization, AddressOp> {
  bool bufferizesToMemoryRead(Operation *, OpOperand &,
                              const AnalysisState &) const {
    return true;
  }
  bool bufferizesToMemoryWrite(Operation *, OpOperand &,
                               const AnalysisState &) const {
    return false;
  }
  AliasingValueList getAliasingValues(Operation *, OpOperand &,
                                      const AnalysisState &) const {
    return {};
  }
  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    auto address = cast<AddressOp>(op);
    FailureOr<Value> buffer =
        getBuffer(rewriter, address.getSource(), options, state);
    if (failed(buffer))
      return failure();
    rowq::ScalarBuilder b(op, rewriter.getListener());
    auto view = memref::ExtractStridedMetadataOp::create(b, *buffer);
    Value element =
        b.add(view.getOffset(), b.mul(address.getRow(), view.getStrides()[0]));
    unsigned bits = address.getSource().getType().getElementTypeBitWidth();
    rewriter.replaceOp(
        op, b.add(memref::ExtractAlignedPointerAsIndexOp::create(b, *buffer),
                  b.mul(element, bits / 8)));
    return success();
  }
};
} // namespace

void KernelDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "rowq/Kernel/KernelAttrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "rowq/Kernel/KernelOps.cpp.inc"
      >();
  AddressOp::attachInterface<AddressBufferization>(*getContext());
  PrefetchOp::attachInterface<PrefetchBufferization>(*getContext());
}

TasksAttr rowq::kernel::getTasks(Operation *op) {
  auto forall = dyn_cast<scf::ForallOp>(op);
  ArrayAttr mapping = forall ? forall.getMappingAttr() : ArrayAttr();
  if (!mapping || mapping.size() != 1 || !forall.isNormalized())
    return {};
  return dyn_cast<TasksAttr>(mapping[0]);
}

SmallVector<Operation *> rowq::kernel::getKernels(Operation *root) {
  SmallVector<Operation *> kernels;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!getTasks(op))
      return WalkResult::advance();
    kernels.push_back(op);
    return WalkResult::skip();
  });
  return kernels;
}

//===----------------------------------------------------------------------===//
// Attributes
//===----------------------------------------------------------------------===//

/// No GPU has a larger workgroup.
static constexpr int64_t kMostLanes = 1024;

static LogicalResult verifyRange(function_ref<InFlightDiagnostic()> emitError,
                                 StringRef name, int64_t value, int64_t least,
                                 int64_t most) {
  if (value >= least && value <= most)
    return success();
  return emitError() << "expected '" << name << "' from " << least << " to "
                     << most << ", found " << value;
}

static LogicalResult verifyWidth(function_ref<InFlightDiagnostic()> emitError,
                                 StringRef name, int64_t value,
                                 int64_t most = 256) {
  if (value > 0 && value <= most && llvm::isPowerOf2_64(value))
    return success();
  return emitError() << "expected '" << name << "' to be a power of two up to "
                     << most << ", found " << value;
}

/// Each is a name, its value, and the least and the most that it may be.
static LogicalResult verifyRanges(
    function_ref<InFlightDiagnostic()> emitError,
    ArrayRef<std::tuple<StringRef, int64_t, int64_t, int64_t>> ranges) {
  for (auto [name, value, least, most] : ranges)
    if (failed(verifyRange(emitError, name, value, least, most)))
      return failure();
  return success();
}

static LogicalResult
verifyWidths(function_ref<InFlightDiagnostic()> emitError,
             ArrayRef<std::pair<StringRef, int64_t>> widths) {
  for (auto [name, value] : widths)
    if (failed(verifyWidth(emitError, name, value)))
      return failure();
  return success();
}

LogicalResult TilingAttr::verify(
    function_ref<InFlightDiagnostic()> emitError, int64_t vector, int64_t lanes,
    int64_t unroll, bool overlap, int64_t rows, bool pairs, bool narrowSums,
    int64_t line, int64_t prefetch, int64_t farPrefetch, int64_t cached,
    int64_t shortRow, int64_t resultPrefetch, int64_t resultBytes,
    int64_t grain, int64_t rowCost, int64_t bagCost, int64_t parts,
    int64_t leastSteps, int64_t perThread, int64_t pipelineRows, bool oneHot,
    int64_t straightRows, bool singleInOrder, bool packs, bool smallFirst,
    int64_t reread, bool widthClasses, ProductAttr product, ArrayAttr fragments,
    TeamAttr team) {
  const std::tuple<StringRef, int64_t, int64_t, int64_t> ranges[] = {
      {"unroll", unroll, 1, 64},
      {"rows", rows, 1, 32},
      {"straight_rows", straightRows, 0, 8},
      {"line", line, 8, 256},
      {"prefetch", prefetch, 0, 1024},
      {"far_prefetch", farPrefetch, 0, 1024},
      {"cached", cached, 0, INT32_MAX},
      {"short_row", shortRow, 0, 4096},
      {"result_prefetch", resultPrefetch, 0, 1024},
      {"result_bytes", resultBytes, 0, 4096},
      {"grain", grain, 0, INT32_MAX},
      {"row_cost", rowCost, 0, 4096},
      {"bag_cost", bagCost, 1, 4096},
      {"parts", parts, 1, 65536},
      {"least_steps", leastSteps, 1, 4096},
      {"per_thread", perThread, 1, 4096},
      {"reread", reread, 0, INT32_MAX},
      {"pipeline_rows", pipelineRows, 0, INT32_MAX}};
  if (failed(verifyRanges(emitError, ranges)))
    return failure();
  if (fragments && !llvm::all_of(fragments, llvm::IsaPred<FragmentsAttr>))
    return emitError()
           << "expected '#rowq_kernel.fragments' in 'fragments', found "
           << fragments;
  return success(succeeded(verifyWidth(emitError, "vector", vector)) &&
                 succeeded(verifyWidth(emitError, "lanes", lanes)));
}

TeamAttr TilingAttr::getBagTeam() const {
  if (getTeam() || getLanes() == 1)
    return getTeam();
  return cast<TeamAttr>(parseAttribute("#rowq_kernel.team<>", getContext()));
}

LogicalResult ProductAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                  int64_t sums, bool integers, int64_t byteBits,
                                  int64_t singleRows, int64_t rows,
                                  int64_t queries, int64_t panelFrom,
                                  int64_t panelRows, int64_t panelVectors,
                                  int64_t panelColumns, int64_t taskQueries,
                                  int64_t fanIn, int64_t foldFrom,
                                  int64_t sortedUpTo, int64_t scanUpTo,
                                  int64_t scanLanes, int64_t rowsPerEntry) {
  const std::tuple<StringRef, int64_t, int64_t, int64_t> ranges[] = {
      {"sums", sums, integers ? 2 : 1, 16},
      {"byte_bits", byteBits, 0, 8},
      {"single_rows", singleRows, 1, 16},
      {"rows", rows, 1, 16},
      {"queries", queries, 1, 16},
      {"panel_from", panelFrom, 0, INT32_MAX},
      {"panel_rows", panelRows, 1, 16},
      {"panel_vectors", panelVectors, 1, 4},
      {"panel_columns", panelColumns, 32, 256},
      {"task_queries", taskQueries, panelFrom ? sums * panelVectors : 1, 256},
      {"fan_in", fanIn, 2, 65536},
      {"fold_from", foldFrom, 0, panelFrom},
      {"rows_per_entry", rowsPerEntry, 1, 1024},
      {"sorted_up_to", sortedUpTo, 0, 64},
      {"scan_up_to", scanUpTo, 0, 4096}};
  if (failed(verifyRanges(emitError, ranges)))
    return failure();
  const std::pair<StringRef, int64_t> widths[] = {
      {"sums", sums},
      {"single_rows", singleRows},
      {"rows", rows},
      {"panel_vectors", panelVectors},
      {"panel_columns", panelColumns},
      {"task_queries", taskQueries}};
  if (failed(verifyWidths(emitError, widths)))
    return failure();
  return verifyWidth(emitError, "scan_lanes", scanLanes, kMostLanes);
}

LogicalResult
FragmentsAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                      int64_t queries, int64_t mostRows, int64_t rows,
                      int64_t warps, int64_t splits, int64_t window,
                      int64_t registers) {
  return success(
      succeeded(verifyRanges(emitError, {{"queries", queries, 8, 64},
                                         {"most_rows", mostRows, 0, INT32_MAX},
                                         {"rows", rows, 16, 64},
                                         {"warps", warps, 1, 4},
                                         {"splits", splits, 1, 8},
                                         {"window", window, 1, 2048},

                                         {"registers", registers, 0, 256}})) &&
      succeeded(verifyWidths(emitError, {{"queries", queries},
                                         {"rows", rows},
                                         {"warps", warps},
                                         {"splits", splits}})));
}

LogicalResult TeamAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                               int64_t lanes, int64_t wideLanes,
                               int64_t shortBags, int64_t busy,
                               int64_t registers) {
  return success(
      succeeded(verifyRanges(emitError, {{"lanes", lanes, 32, kMostLanes},
                                         {"short_bags", shortBags, 1, 16},
                                         {"busy", busy, 1, INT32_MAX},
                                         {"registers", registers, 0, 256}})) &&

      succeeded(verifyWidth(emitError, "lanes", lanes, kMostLanes)) &&
      (wideLanes == 0 ||
       succeeded(verifyWidth(emitError, "wide_lanes", wideLanes, kMostLanes))));
}

LogicalResult TasksAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                int64_t lanes, int64_t perThread,
                                int64_t registers) {
  return success(
      succeeded(verifyWidth(emitError, "lanes", lanes, kMostLanes)) &&
      succeeded(
          verifyRanges(emitError, {{"per_thread", perThread, 1, INT32_MAX},
                                   {"registers", registers, 0, 256}})));
}

int64_t TasksAttr::getMappingId() const { return 0; }
bool TasksAttr::isLinearMapping() const { return true; }
int64_t TasksAttr::getRelativeIndex() const { return 0; }

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

LogicalResult ReportOp::verify() {
  auto emitError = [&] { return emitOpError(); };
  return success(
      succeeded(verifyRange(emitError, "fault", getFault(), 1,
                            static_cast<int64_t>(rowq::Fault::Last))) &&
      succeeded(verifyRange(emitError, "details",
                            llvm::range_size(getDetails()), 0, 3)));
}

LogicalResult PrefetchOp::verify() {
  size_t rank = getSource().getType().getRank();
  if (getIndices().size() == rank)
    return success();
  return emitOpError() << "expected " << rank << " indices, found "
                       << getIndices().size();
}

static int64_t getNumBits(RankedTensorType type) {
  return type.getNumElements() * type.getElementTypeBitWidth();
}

LogicalResult ReinterpretOp::verify() {
  RankedTensorType from = getSource().getType(), to = getType();
  if (from.getElementType().isInteger() && to.getElementType().isInteger() &&
      getNumBits(from) == getNumBits(to) &&
      from.getElementType() != to.getElementType() &&
      (from.getElementType().isInteger(8) || to.getElementType().isInteger(8)))
    return success();
  return emitOpError() << "expected bytes and wider integers of one total "
                       << "size, found " << from << " and " << to;
}

LogicalResult InterleaveOp::verify() {
  RankedTensorType half = getEven().getType();
  RankedTensorType whole = half.clone({2 * half.getNumElements()});
  if (getType() == whole)
    return success();
  return emitOpError() << "expected the result " << whole << ", found "
                       << getType();
}

LogicalResult ShuffleOp::verify() {
  auto emitError = [&] { return emitOpError(); };
  int64_t available = getLow().getType().getNumElements() +
                      getHigh().getType().getNumElements();
  for (int64_t position : getMask())
    if (failed(verifyRange(emitError, "mask", position, 0, available - 1)))
      return failure();
  if (getType().getNumElements() == getMaskAttr().size())
    return success();
  return emitOpError() << "expected a result of " << getMaskAttr().size()
                       << " elements, found " << getType();
}

LogicalResult DotOp::verify() {
  auto codes = cast<ShapedType>(getCodes().getType());
  auto sums = cast<ShapedType>(getSums().getType());
  if (codes.hasStaticShape() && codes.getRank() == 1 &&
      codes.getNumElements() * codes.getElementTypeBitWidth() % 32 == 0 &&
      sums == codes.clone({codes.getNumElements() *
                           codes.getElementTypeBitWidth() / 32},
                          sums.getElementType()))
    return success();
  return emitOpError() << "expected a sum for each word of " << codes
                       << ", found " << sums;
}
