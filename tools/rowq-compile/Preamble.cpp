//===- Preamble.cpp - What precedes the functions in a C header -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "AheadOfTime.h"

#include "rowq/Support/Fault.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace mlir::rowq;

namespace {
struct Status {
  StringRef name;
  int value;
  /// With {0}, {1} and {2} in place of the details.
  StringRef message;
};
} // namespace

static StringRef getStatusName(Fault fault) {
  switch (fault) {
  case Fault::None:
    return "Ok";
  case Fault::Index:
    return "Index";
  case Fault::MappedRow:
    return "MappedRow";
  case Fault::Offset:
    return "Offset";
  case Fault::ZeroPoint:
    return "ZeroPoint";
  case Fault::UnrepresentableRow:
    return "UnrepresentableRow";
  case Fault::TableExtent:
    return "TableExtent";
  case Fault::SizeMismatch:
    return "SizeMismatch";
  case Fault::SizeMultiple:
    return "SizeMultiple";
  case Fault::SliceBounds:
    return "SliceBounds";
  case Fault::Assertion:
    return "Assertion";
  case Fault::OutOfMemory:
    return "OutOfMemory";
  case Fault::LoopLimit:
    return "LoopLimit";
  case Fault::DivisionByZero:
    return "DivisionByZero";
  case Fault::DivisionOverflow:
    return "DivisionOverflow";
  case Fault::AffineDivisor:
    return "AffineDivisor";
  case Fault::LoopStep:
    return "LoopStep";
  case Fault::LoopOverflow:
    return "LoopOverflow";
  case Fault::NegativeSize:
    return "NegativeSize";
  case Fault::SizeOverflow:
    return "SizeOverflow";
  case Fault::TooFewRows:
    return "TooFewRows";
  case Fault::TooManyRows:
    return "TooManyRows";
  }
  llvm_unreachable("unknown fault");
}

/// What kernels report, then what the header's own checks do.
static SmallVector<Status> getStatuses() {
  SmallVector<Status> statuses;
  for (int value : seq_inclusive(0, static_cast<int>(Fault::Last))) {
    auto fault = static_cast<Fault>(value);
    statuses.push_back(
        {getStatusName(fault), value, getMessageTemplate(fault)});
  }
  statuses.append(
      {{"BadSize", 100,
        "dimension {1} of operand {0} has size {2}, which is negative or too "
        "large"},
       {"BadAddress", 101, "operand {0} is null or not aligned to {1} bytes"},
       {"ResultSize", 102, "operand {0}, a result, has size {1}, expected {2}"},
       {"Overlap", 103, "operand {0}, a result, overlaps operand {1}"},
       {"Driver", 104, "the CUDA driver gave error {0}"}});
  return statuses;
}

/// Prints the format and the values that `snprintf` takes for `message`.
static void printFormat(raw_ostream &os, StringRef message) {
  std::string values;
  os << '"';
  for (; !message.empty(); message = message.drop_front()) {
    if (!message.consume_front("{")) {
      os << message.front();
      continue;
    }
    os << "%lld";
    values += formatv(", (long long)fault->details[{0}]", message.front());
    message = message.drop_front();
  }
  os << '"' << values;
}

static constexpr StringLiteral kHelpers = R"(
typedef struct RowqOperand {
  const void *data;
  int64_t width;
  int rank;
  int64_t sizes[8];
} RowqOperand;

static inline RowqStatus rowqSetFault(RowqFault *fault, RowqStatus status,
                                      int64_t a, int64_t b, int64_t c) {
  fault->claimed = 0;
  fault->status = (int32_t)status;
  fault->details[0] = a;
  fault->details[1] = b;
  fault->details[2] = c;
  return status;
}

/* Sets bytes[i] to the size of operand i, for each of the first `count`. */
static inline RowqStatus rowqMeasure(const RowqOperand *operands, int count,
                                     uint64_t *bytes, RowqFault *fault) {
  for (int i = 0; i < count; ++i) {
    int64_t product = operands[i].width;
    int isEmpty = 0;
    for (int d = 0; d < operands[i].rank; ++d) {
      int64_t size = operands[i].sizes[d];
      if (size < 0 || (size > 0 && product > INT64_MAX / size))
        return rowqSetFault(fault, RowqStatusBadSize, i, d, size);
      isEmpty |= size == 0;
      product *= size == 0 ? 1 : size;
    }
    bytes[i] = isEmpty ? 0 : (uint64_t)product;
  }
  return RowqStatusOk;
}

static inline RowqStatus rowqCheckAddresses(const RowqOperand *operands,
                                            int firstResult, int count,
                                            const uint64_t *bytes,
                                            RowqFault *fault) {
  for (int i = 0; i < count; ++i) {
    uintptr_t start = (uintptr_t)operands[i].data;
    if (bytes[i] == 0)
      continue;
    if (start == 0 || start % (uintptr_t)operands[i].width != 0)
      return rowqSetFault(fault, RowqStatusBadAddress, i, operands[i].width, 0);
    for (int j = 0; i >= firstResult && j < i; ++j) {
      uintptr_t other = (uintptr_t)operands[j].data;
      if (bytes[j] != 0 && (start - other < bytes[j] || other - start < bytes[i]))
        return rowqSetFault(fault, RowqStatusOverlap, i, j, 0);
    }
  }
  return RowqStatusOk;
}

static inline RowqStatus rowqAddDriverResult(RowqFault *fault, int result) {
  return result == 0 ? (RowqStatus)fault->status
                     : rowqSetFault(fault, RowqStatusDriver, result, 0, 0);
}

static inline uint64_t rowqToWord(const void *value, size_t size) {
  uint64_t word = 0;
  memcpy(&word, value, size);
  return word;
}
)";

static void printCommonPart(raw_ostream &os) {
  SmallVector<Status> statuses = getStatuses();
  os << "#ifndef ROWQ_KERNEL_SUPPORT\n#define ROWQ_KERNEL_SUPPORT\n\n"
     << "typedef enum RowqStatus {\n";
  for (const Status &status : statuses)
    os << "  RowqStatus" << status.name << " = " << status.value << ",\n";
  os << R"(} RowqStatus;

typedef struct RowqFault {
  int32_t claimed;
  int32_t status;
  int64_t details[3];
} RowqFault;

/* Writes the message for `fault`, as snprintf does. */
static inline int rowqFormatFault(char *text, size_t size,
                                  const RowqFault *fault) {
  switch (fault->status) {
)";
  for (const Status &status : statuses) {
    os << "  case RowqStatus" << status.name
       << ":\n    return snprintf(text, size, ";
    printFormat(os, status.message);
    os << ");\n";
  }
  os << "  default:\n    return snprintf(text, size, \"unknown fault\");\n  "
        "}\n}\n"
     << kHelpers << "\n#endif /* ROWQ_KERNEL_SUPPORT */\n";
}

/// With {0} for the prefix. Each module has a type of its own, so that C
/// refuses to launch its kernels from another's.
static constexpr const char *kLauncher = R"(
/* These functions run on an NVIDIA GPU, and their tensors are device memory.
 * f_run only queues the work. Bad input in a tensor is reported by the next
 * {0}rowqWait or {0}rowqClose.
 *
 * A launcher serves one stream, and one thread at a time. The CUDA context that
 * was current when it was opened must be current in every call on it.
 */
typedef struct {0}RowqLauncher {{
  void *module;
  void *stream;
  RowqFault *record;
  int32_t hasPools;
} {0}RowqLauncher;

int {0}rowq_cuda_open({0}RowqLauncher *launcher, void *stream);
int {0}rowq_cuda_wait({0}RowqLauncher *launcher, RowqFault *fault);
int {0}rowq_cuda_close({0}RowqLauncher *launcher, RowqFault *fault);

/* Loads the kernels. `stream` is a CUstream, or null for the default one. */
static inline RowqStatus {0}rowqOpen({0}RowqLauncher *launcher, void *stream,
    RowqFault *fault) {{
  RowqFault unseen;
  fault = fault ? fault : &unseen;
  rowqSetFault(fault, RowqStatusOk, 0, 0, 0);
  return rowqAddDriverResult(fault, {0}rowq_cuda_open(launcher, stream));
}

/* Waits for the stream, and gives the first fault since the last wait. */
static inline RowqStatus {0}rowqWait({0}RowqLauncher *launcher,
    RowqFault *fault) {{
  RowqFault unseen;
  fault = fault ? fault : &unseen;
  return rowqAddDriverResult(fault, {0}rowq_cuda_wait(launcher, fault));
}

/* Waits likewise, and unloads the kernels. A launcher that is closed, or that
 * failed to open, stays so. */
static inline RowqStatus {0}rowqClose({0}RowqLauncher *launcher,
    RowqFault *fault) {{
  RowqFault unseen;
  fault = fault ? fault : &unseen;
  return rowqAddDriverResult(fault, {0}rowq_cuda_close(launcher, fault));
}
)";

void mlir::rowq::printPreamble(raw_ostream &os, StringRef prefix,
                               bool hasLauncher) {
  printCommonPart(os);
  if (hasLauncher)
    os << formatv(kLauncher, prefix);
}
