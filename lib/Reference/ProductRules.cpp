//===- ProductRules.cpp - Interprets queries against a table --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Queries and rows are decoded to f32 first, however a target would multiply
// them. Each score is then summed in f64 and rounded once.

#include "Codes.h"
#include "Table.h"

#include <cmath>
#include <queue>

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::reference;

//===----------------------------------------------------------------------===//
// Queries
//===----------------------------------------------------------------------===//

/// Checks the table and the query, and gives the query's shape.
template <typename OpT>
static Shape inferQueries(OpT op, Frame &frame) {
  Table::checkSizes(op.describeTables().front(), frame);
  Shape shape = frame.getShape(op.getQuery()), tokens = shape;
  tokens.back() = 1;
  frame.expectShape(op.getQueryScale(), tokens);
  frame.expectShape(op.getQueryZeroPoint(), tokens);
  return shape;
}

/// Replaces each of `block` by the nearest of its codes up to `top`.
static void roundBlock(MutableArrayRef<float> block, float top) {
  float largest = 0;
  for (float x : block) {
    if (!std::isfinite(x))
      return llvm::fill(block, NAN);
    largest = std::max(largest, std::abs(x));
  }
  float step = largest / top;
  for (float &x : block)
    x = step == 0 ? 0 : std::clamp(std::nearbyint(x / step), -top, top) * step;
}

static void roundQuery(MutableArrayRef<float> query, Precision precision) {
  constexpr size_t kBlock = 32;
  if (precision == Precision::Float32)
    return;
  for (size_t start = 0; start < query.size(); start += kBlock)
    roundBlock(query.drop_front(start).take_front(kBlock),
               precision == Precision::Int8 ? INT8_MAX : INT16_MAX);
}

/// The numbers that each query of `op` stands for.
template <typename OpT>
static std::vector<Values> readQueries(OpT op, Frame &frame) {
  Array elements = frame.get(op.getQuery());
  Array scales = frame.get(op.getQueryScale());
  Array zeroPoints = frame.get(op.getQueryZeroPoint());
  std::optional<Code> code;
  if (std::optional<CodeType> type = op.getQueryCode())
    code.emplace(op.getContext(), *type).checkZeroPoints(zeroPoints, frame);

  int64_t columns = elements.getShape().back();
  std::vector<Values> queries(elements.getNumElements() / columns);
  for (int64_t i = 0; i < elements.getNumElements(); ++i) {
    int64_t token = i / columns;
    queries[token].push_back(
        code ? dequantize(*code, elements.getBits(i), scales, zeroPoints,
                          scales.getRank() == 0 ? 0 : token)
             : elements.getFloat(i));
  }
  for (Values &query : queries)
    roundQuery(query, op.getPrecision());
  return queries;
}

static double dot(ArrayRef<float> query, ArrayRef<float> row) {
  double sum = 0;
  for (auto [x, value] : llvm::zip_equal(query, row))
    sum += double{x} * value;
  return sum;
}

//===----------------------------------------------------------------------===//
// ScaledMatmulOp
//===----------------------------------------------------------------------===//

static double activate(Activation activation, double x) {
  using llvm::numbers::inv_sqrt2, llvm::numbers::pi;
  switch (activation) {
  case Activation::None:
    return x;
  case Activation::Relu:
    return x < 0 ? 0 : x;
  case Activation::Sigmoid:
    return 1 / (1 + std::exp(-x));
  case Activation::Tanh:
    return std::tanh(x);
  case Activation::Silu:
    return x / (1 + std::exp(-x));
  case Activation::Gelu:
    return x / 2 * (1 + std::erf(x * inv_sqrt2));
  case Activation::GeluTanh:
    return x / 2 *
           (1 + std::tanh(std::sqrt(2 / pi) * (x + 0.044715 * x * x * x)));
  }
  llvm_unreachable("unknown activation");
}

static void infer(ScaledMatmulOp op, Frame &frame) {
  Shape shape = inferQueries(op, frame);
  int64_t rows = frame.get(op.getTable()).getSize(0);
  frame.expectShape(op.getAddend(), rows);
  shape.back() = op.getRows() ? frame.get(op.getRows()).getSize(0) : rows;
  frame.define(op.getResult(), shape);
}

static void compute(ScaledMatmulOp op, Frame &frame) {
  Table table(op.describeTables().front(), frame);
  std::vector<Values> queries = readQueries(op, frame);
  OutputEncoder encode(op, frame);
  Array candidates = frame.get(op.getRows());
  Array addend = frame.get(op.getAddend()), result = frame.get(op.getResult());

  int64_t count = result.getShape().back();
  for (int64_t position = 0; position < count; ++position) {
    int64_t row = candidates ? candidates.getSigned(position) : position;
    if (row < 0 || row >= table.getNumRows())
      return frame.report(Fault::Index, {position, row, table.getNumRows()});
    Values values = table.decode(row);
    for (auto [token, query] : llvm::enumerate(queries)) {
      auto score = static_cast<float>(dot(query, values));
      if (addend)
        score += addend.getFloat(row);
      result.setBits(
          static_cast<int64_t>(token) * count + position,
          encode(static_cast<float>(activate(op.getActivation(), score))));
    }
  }
}

//===----------------------------------------------------------------------===//
// ScaledTopKOp
//===----------------------------------------------------------------------===//

/// The squares and their sum have the range of f32, which decides whether a
/// norm is 0 or infinite.
static double getNorm(ArrayRef<float> values) {
  double sum = 0;
  for (float x : values)
    sum += x * x;
  return std::sqrt(double{static_cast<float>(sum)});
}

static double getCosine(ArrayRef<float> query, ArrayRef<float> row) {
  double norms = getNorm(query) * getNorm(row);
  if (!std::isfinite(norms))
    return NAN;
  return norms == 0 ? 0 : dot(query, row) / norms;
}

static double getSquaredDistance(ArrayRef<float> query, ArrayRef<float> row) {
  double sum = 0;
  for (auto [x, value] : llvm::zip_equal(query, row))
    sum += (double{x} - value) * (double{x} - value);
  return sum;
}

namespace {
/// A row's score against one query. Better ones compare less.
struct Scored {
  Scored(Metric metric, ArrayRef<float> query, ArrayRef<float> values,
         int64_t row)
      : row(row) {
    auto *measure = metric == Metric::Dot      ? dot
                    : metric == Metric::Cosine ? getCosine
                                               : getSquaredDistance;
    // Adding +0 changes -0 alone.
    score = static_cast<float>(measure(query, values)) + 0.0F;
    if (!std::isnan(score))
      cost = metric == Metric::L2 ? score : -score;
  }

  bool operator<(const Scored &other) const {
    return std::tuple(std::isnan(score), cost, row) <
           std::tuple(std::isnan(other.score), other.cost, other.row);
  }

  float score;
  float cost = 0;
  int64_t row;
};
} // namespace

static void infer(ScaledTopKOp op, Frame &frame) {
  Shape shape = inferQueries(op, frame);
  int64_t rows = frame.get(op.getTable()).getSize(0);
  shape.back() = op.getKAttr().getInt();
  if (rows < shape.back())
    frame.report(Fault::TooFewRows, {shape.back(), rows});
  if (!llvm::isUInt<32>(rows))
    frame.report(Fault::TooManyRows, {rows});
  frame.define(op.getScores(), shape);
  frame.define(op.getIndices(), shape);
}

static void compute(ScaledTopKOp op, Frame &frame) {
  Table table(op.describeTables().front(), frame);
  std::vector<Values> queries = readQueries(op, frame);
  // The worst of the rows that a query has kept is on top.
  std::vector<std::priority_queue<Scored>> kept(queries.size());
  for (int64_t row : llvm::seq(table.getNumRows())) {
    Values values = table.decode(row);
    for (auto [query, best] : llvm::zip_equal(queries, kept)) {
      best.emplace(op.getMetric(), query, values, row);
      if (best.size() > op.getK())
        best.pop();
    }
  }

  Array scores = frame.get(op.getScores());
  Array indices = frame.get(op.getIndices());
  int64_t position = scores.getNumElements();
  for (std::priority_queue<Scored> &best : llvm::reverse(kept)) {
    for (; !best.empty(); best.pop()) {
      scores.setFloat(--position, best.top().score);
      indices.setBits(position, best.top().row);
    }
  }
}

void reference::populateProductRules(RuleSet &rules) {
  rules.add<ScaledMatmulOp>(infer, compute);
  rules.add<ScaledTopKOp>(infer, compute);
}
