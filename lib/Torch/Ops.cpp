//===- Ops.cpp - RowQ's ops in libtorch -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Each op here is one of python/rowq/torch/_ops.py, with the same arguments. It
// writes one op of the dialect, which is compiled on its first call.

#include "Kernel.h"
#include "rowq-c/Torch.h"

#include <numeric>
#include <stdexcept>

using namespace llvm;
using namespace rowq::torch;

static Boxed runOnce(const Call &call, DType dtype, int rank, int64_t width) {
  const Kernel &kernel = call.compile(dtype.get(), rank, width);
  return std::move(kernel.run(call.getArguments()).front()).box();
}

//===----------------------------------------------------------------------===//
// One table
//===----------------------------------------------------------------------===//

template <bool HasParams>
static void embeddingBag(Boxed *values, uint64_t, uint64_t) {
  Stack stack(values);
  auto rows = stack.pop<Tensor>();
  auto params = HasParams ? stack.pop<Tensors>() : Tensors();
  auto json = stack.pop<std::string>();
  auto indices = stack.pop<Tensor>();
  auto offsets = stack.pop<OptionalTensor>();
  auto weights = stack.pop<OptionalTensor>();
  auto rowMap = stack.pop<OptionalTensor>();
  auto mode = stack.pop<std::string>();
  auto includeLastOffset = stack.pop<bool>();
  auto paddingIndex = stack.pop<std::optional<int64_t>>();
  auto bounds = stack.pop<std::string>();
  auto dtype = stack.pop<DType>();

  const Format &format = Format::get(json);
  RowqTensor lookups = indices.view();
  Call call("rowq.scaled_embedding_bag");
  call.keyword(mode).table(rows, params, format).clause("indices", lookups);
  call.clause("offsets", offsets).clause("weights", weights);
  call.clause("row_map", rowMap);
  if (includeLastOffset && offsets)
    call << " include_last_offset";
  if (paddingIndex)
    call << " padding_idx " + Twine(*paddingIndex);
  (call << " bounds").keyword(bounds);
  *values = runOnce(call, dtype, mode == "none" ? lookups.rank + 1 : 2,
                    format.columns);
}

static void linear(Boxed *values, uint64_t, uint64_t) {
  Stack stack(values);
  auto rows = stack.pop<Tensor>();
  auto params = stack.pop<std::optional<Tensors>>().value_or(Tensors());
  auto json = stack.pop<std::string>();
  auto input = stack.pop<Tensor>();
  auto bias = stack.pop<OptionalTensor>();
  auto candidates = stack.pop<OptionalTensor>();
  auto precision = stack.pop<std::string>();
  auto dtype = stack.pop<DType>();

  const Format &format = Format::get(json);
  RowqTensor query = input.view();
  SmallVector<int64_t> shape(query.sizes, query.sizes + query.rank);
  if (shape.empty() || shape.back() != format.columns)
    refuse(
        formatv("the table has {0} columns, but the input has the shape [{1}]",
                format.columns, make_range(shape.begin(), shape.end())));
  // The kernel sees the queries as one matrix.
  int64_t count = std::accumulate(shape.begin(), shape.end() - 1, int64_t{1},
                                  std::multiplies());
  query = {query.data, query.type, 2, {count, format.columns}};

  Call call("rowq.scaled_matmul");
  call.table(rows, params, format).clause("query", query, format.columns);
  (call << " precision").keyword(precision);
  call.clause("rows", candidates).clause("add", bias);
  const Kernel &kernel = call.compile(dtype.get(), 2, ROWQ_DYNAMIC);
  RowqTensor scores = kernel.infer(call.getArguments()).front();
  shape.back() = scores.sizes[1];
  Tensor result = Tensor::allocate(scores.type, shape);
  scores.data = result.view().data;
  kernel.run(call.getArguments(), scores);
  *values = std::move(result).box();
}

//===----------------------------------------------------------------------===//
// Many tables
//===----------------------------------------------------------------------===//

namespace {
/// All that is static in a batch. The op has it as a JSON list, in this order.
struct BatchSpec {
  static const BatchSpec &get(StringRef json);

  std::vector<Format> formats;
  std::vector<int64_t> features;
  int64_t extentAlign = 1;
  std::string mode;
  bool allowPruned = false;
  std::string bounds;
};

struct BatchOperands {
  RowqTensor rows, extents, indices, offsets;
  std::optional<RowqTensor> weights, rowMap, rowMapStarts;
};
} // namespace

const BatchSpec &BatchSpec::get(StringRef json) {
  static auto &known = *new Memo<BatchSpec>;
  return known.get(json, [&] {
    Expected<json::Value> value = json::parse(json);
    if (!value)
      refuse("bad spec of a batch: " + toString(value.takeError()));
    const json::Array *parts = value->getAsArray();
    BatchSpec spec;
    json::Path::Root root;
    if (!parts || parts->size() != 6 || !parts->front().getAsArray() ||
        !fromJSON((*parts)[1], spec.features, root) ||
        !fromJSON((*parts)[2], spec.extentAlign, root) ||
        !fromJSON((*parts)[3], spec.mode, root) ||
        !fromJSON((*parts)[4], spec.allowPruned, root) ||
        !fromJSON((*parts)[5], spec.bounds, root) || spec.features.empty())
      refuse("bad spec of a batch: " + json.take_front(200));
    for (const json::Value &format : *parts->front().getAsArray())
      spec.formats.push_back(Format::parse(format));
    for (int64_t table : spec.features)
      if (static_cast<size_t>(table) >= spec.formats.size())
        refuse("a feature names table " + Twine(table) + " of " +
               Twine(spec.formats.size()));
    return spec;
  });
}

/// A batch with the settings of `spec`, and tables of its own.
static Call spellBatch(const BatchSpec &spec, StringRef mode,
                       ArrayRef<Format> formats, ArrayRef<int64_t> features,
                       const BatchOperands &operands) {
  Call call("rowq.batched_embedding_bag");
  call.keyword(mode).clause("tables", operands.rows) << " extents(";
  call.operand(operands.extents,
               ArrayRef(operands.extents.sizes, operands.extents.rank));
  if (operands.rowMap && operands.rowMapStarts) {
    (call << ", ").operand(*operands.rowMap) << ", ";
    call.operand(*operands.rowMapStarts,
                 static_cast<int64_t>(features.size()) + 1);
  }
  call << ") extent_align " + Twine(spec.extentAlign) + " formats [";
  interleave(
      formats,
      [&](const Format &format) {
        call << Twine("#rowq.row_format") + format.text;
      },
      [&] { call << ", "; });
  call << formatv("] features [{0}]",
                  make_range(features.begin(), features.end()));
  call.clause("indices", operands.indices).clause("offsets", operands.offsets);
  if (operands.weights)
    call.clause("weights", *operands.weights);
  call << " include_last_offset" << (spec.allowPruned ? " allow_pruned" : "");
  (call << " bounds").keyword(spec.bounds);
  return call;
}

/// `count` entries of the first dimension, from `first` on.
static RowqTensor slice(RowqTensor tensor, int64_t first, int64_t count) {
  if (tensor.rank == 0 || first + count > tensor.sizes[0])
    refuse("an operand of a batch has fewer than " + Twine(first + count) +
           " entries");
  int64_t step =
      std::accumulate(tensor.sizes + 1, tensor.sizes + tensor.rank,
                      rowqElementTypeGetSize(tensor.type), std::multiplies());
  tensor.data = static_cast<char *>(tensor.data) + first * step;
  tensor.sizes[0] = count;
  return tensor;
}

/// Where the indices of each feature start, and then where the last ones end.
static SmallVector<int64_t> findFeatures(const BatchOperands &operands,
                                         int64_t numFeatures) {
  const RowqTensor &offsets = operands.offsets;
  for (const RowqTensor &list : {operands.indices, offsets})
    if (list.rank != 1 || (list.type != RowqI32 && list.type != RowqI64))
      refuse(formatv("expected indices and offsets of int32 or int64 in 1 "
                     "dimension, got {0} in {1}",
                     rowqElementTypeGetName(list.type), list.rank));
  int64_t numBags = offsets.sizes[0] - 1, count = operands.indices.sizes[0];
  if (numBags < 0 || numBags % numFeatures != 0)
    refuse(formatv("expected {0} features * B + 1 offsets for B bags, got {1}",
                   numFeatures, offsets.sizes[0]));
  SmallVector<int64_t> starts;
  for (int64_t feature = 0; feature <= numFeatures; ++feature) {
    int64_t at = feature * (numBags / numFeatures);
    starts.push_back(offsets.type == RowqI32
                         ? static_cast<const int32_t *>(offsets.data)[at]
                         : static_cast<const int64_t *>(offsets.data)[at]);
  }
  if (starts.front() != 0 || starts.back() != count || !is_sorted(starts))
    throw std::out_of_range(formatv("RowQ: the offsets of the features must "
                                    "rise from 0 to the {0} indices, got [{1}]",
                                    count,
                                    make_range(starts.begin(), starts.end()))
                                .str());
  return starts;
}

/// Each index is a bag of its own, and each feature fills its rows of the
/// result.
static Tensor lookUpRows(const BatchSpec &spec, const BatchOperands &operands,
                         RowqElementType type) {
  if (operands.weights)
    refuse("weights need the mode sum or mean, got none");
  if (operands.extents.rank != 2)
    refuse("expected extents of 2 dimensions, got " +
           Twine(operands.extents.rank));
  auto numFeatures = static_cast<int64_t>(spec.features.size());
  SmallVector<int64_t> starts = findFeatures(operands, numFeatures);
  int64_t count = starts.back(), width = spec.formats.front().columns;
  Tensor result = Tensor::allocate(type, {count, width});
  std::vector<int64_t> bags(count + 1);
  std::iota(bags.begin(), bags.end(), 0);
  for (int64_t feature = 0; feature < numFeatures; ++feature) {
    int64_t start = starts[feature], size = starts[feature + 1] - start;
    if (size == 0)
      continue;
    const Format &format = spec.formats[spec.features[feature]];
    BatchOperands own = operands;
    own.extents = slice(operands.extents, spec.features[feature], 1);
    own.extents.sizes[1] = std::min(
        own.extents.sizes[1], 2 + static_cast<int64_t>(format.separate.size()));
    own.offsets = {&bags[start], RowqI64, 1, {size + 1}};
    if (own.rowMapStarts)
      own.rowMapStarts = slice(*own.rowMapStarts, feature, 2);
    Call call = spellBatch(spec, "sum", format, int64_t{0}, own);
    RowqTensor rows = slice(result.view(), start, size);
    call.compile(type, 2, width).run(call.getArguments(), rows);
  }
  return result;
}

static void batchedEmbeddingBag(Boxed *values, uint64_t, uint64_t) {
  Stack stack(values);
  auto rows = stack.pop<Tensor>();
  auto extents = stack.pop<Tensor>();
  auto json = stack.pop<std::string>();
  auto indices = stack.pop<Tensor>();
  auto offsets = stack.pop<Tensor>();
  auto weights = stack.pop<OptionalTensor>();
  auto dtype = stack.pop<DType>();
  auto rowMap = stack.pop<OptionalTensor>();
  auto rowMapStarts = stack.pop<OptionalTensor>();

  if (rowMap.has_value() != rowMapStarts.has_value())
    refuse("row_map and row_map_starts need each other");
  auto view = [](OptionalTensor &tensor) {
    return tensor ? std::optional(tensor->view()) : std::nullopt;
  };
  const BatchSpec &spec = BatchSpec::get(json);
  BatchOperands operands{rows.view(),       extents.view(), indices.view(),
                         offsets.view(),    view(weights),  view(rowMap),
                         view(rowMapStarts)};
  if (spec.mode == "none") {
    *values = lookUpRows(spec, operands, dtype.get()).box();
    return;
  }
  int64_t width = 0;
  for (int64_t table : spec.features)
    width += spec.formats[table].columns;
  *values = runOnce(
      spellBatch(spec, spec.mode, spec.formats, spec.features, operands), dtype,
      2, width);
}

//===----------------------------------------------------------------------===//
// Any function, and the library
//===----------------------------------------------------------------------===//

static void run(Boxed *values, uint64_t, uint64_t) {
  Stack stack(values);
  auto ir = stack.pop<std::string>();
  auto tensors = stack.pop<Tensors>();
  // The sizes, ranks and dtypes of the results serve only tracing.
  stack.pop<std::vector<int64_t>>();
  stack.pop<std::vector<int64_t>>();
  stack.pop<std::vector<std::string>>();

  SmallVector<RowqTensor, 8> arguments;
  for (Tensor &tensor : tensors)
    arguments.push_back(tensor.view());
  *values = boxList(Kernel::get(ir).run(arguments));
}

static bool registerOps() {
  const std::string lookup =
      "str format, Tensor indices, Tensor? offsets, Tensor? weights, Tensor? "
      "row_map, str mode, bool include_last_offset, int? padding_idx, str "
      "bounds, ScalarType dtype) -> Tensor";
  const std::pair<std::string, BoxedFunction> ops[] = {
      {"embedding_bag(Tensor rows, " + lookup, embeddingBag<false>},
      {"scaled_embedding_bag(Tensor rows, Tensor[] params, " + lookup,
       embeddingBag<true>},
      // AOTInductor passes None for an empty list.
      {"linear(Tensor rows, Tensor[]? params, str format, Tensor input, "
       "Tensor? bias, Tensor? candidates, str precision, ScalarType dtype) -> "
       "Tensor",
       linear},
      {"batched_embedding_bag(Tensor rows, Tensor extents, str spec, Tensor "
       "indices, Tensor offsets, Tensor? weights, ScalarType dtype, Tensor? "
       "row_map=None, Tensor? row_map_starts=None) -> Tensor",
       batchedEmbeddingBag},
      {"run(str ir, Tensor[] arguments, SymInt[] sizes, int[] ranks, str[] "
       "dtypes) -> Tensor[]",
       run}};
  // The ops last as long as these two, which are never deleted.
  static LibraryImpl *schemas = nullptr, *kernels = nullptr;
  if (aoti_torch_library_init_def("rowq", __FILE__, __LINE__, &schemas) ||
      aoti_torch_library_init_impl("rowq", "CompositeExplicitAutograd",
                                   __FILE__, __LINE__, &kernels))
    return false;
  return all_of(ops, [](const auto &op) {
    std::string name = op.first.substr(0, op.first.find('('));
    return !aoti_torch_library_def(schemas, op.first.c_str()) &&
           !torch_library_impl(kernels, name.c_str(), op.second, kAbiVersion);
  });
}

bool rowqRegisterTorchOps() {
  static const bool isRegistered = registerOps();
  return isRegistered;
}
