//===- Frame.h - One call in the interpreter --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_REFERENCE_FRAME_H
#define ROWQ_LIB_REFERENCE_FRAME_H

#include "Array.h"
#include "mlir/IR/Operation.h"
#include "mlir/IR/SymbolTable.h"
#include "rowq/Support/Fault.h"

#include <functional>

namespace mlir::rowq::reference {

class Frame;

/// The meaning of one kind of op, in two steps. Between them, the results are
/// allocated and zeroed.
struct Rule {
  /// Checks the operands' sizes and defines each result's shape.
  std::function<void(Operation *, Frame &)> infer;
  /// Fills the results. It runs only if `infer` reported nothing.
  std::function<void(Operation *, Frame &)> compute;
};

class RuleSet {
public:
  template <typename OpT>
  void add(void (*infer)(OpT, Frame &), void (*compute)(OpT, Frame &)) {
    add(OpT::getOperationName(),
        {[=](Operation *op, Frame &frame) { infer(cast<OpT>(op), frame); },
         [=](Operation *op, Frame &frame) { compute(cast<OpT>(op), frame); }});
  }
  void add(StringRef name, Rule rule) { rules[name] = std::move(rule); }

  /// Null if `op` cannot be interpreted.
  const Rule *lookup(Operation *op) const;

private:
  llvm::StringMap<Rule> rules;
};

void populateAffineRules(RuleSet &rules);
void populateBagRules(RuleSet &rules);
void populateElementwiseRules(RuleSet &rules);
void populateMulRules(RuleSet &rules);
void populateProductRules(RuleSet &rules);
void populateRowwiseRules(RuleSet &rules);
void populateTensorRules(RuleSet &rules);

/// The rule for all of linalg's structured ops, or null for another op.
const Rule *lookupLinalgRule(Operation *op);

/// The values of one call, and the first failure in it.
class Frame {
public:
  /// With `shapesOnly`, scalars are computed but the elements of tensors are
  /// not.
  Frame(const RuleSet &rules, const SymbolTable &symbols, bool shapesOnly)
      : rules(rules), symbols(symbols), shapesOnly(shapesOnly) {}

  /// Runs `block` and returns what it yields, or nothing after a failure.
  SmallVector<Array> run(Block &block, ArrayRef<Array> arguments);

  /// A null value gives a null array.
  Array get(Value value) const { return values.lookup(value); }
  Shape getShape(Value value) const { return Shape(get(value).getShape()); }
  int64_t getInteger(OpFoldResult value) const;
  Shape getIntegers(ArrayRef<OpFoldResult> values) const;

  /// Gives `result` its shape, which must agree with its type.
  void define(Value result, ArrayRef<int64_t> shape);

  void expectSize(int64_t dim, int64_t size, int64_t expected);
  /// Passes if `value` is null.
  void expectShape(Value value, ArrayRef<int64_t> expected);

  void report(Fault fault, std::array<int64_t, 3> details);
  void report(const Twine &message);
  bool hasFailed() const { return static_cast<bool>(makeFailure); }
  llvm::Error getError() const;

  /// The point in its loops of the linalg op whose body is running.
  DenseMap<Operation *, Shape> loopIndices;

private:
  void execute(Operation *op);

  const RuleSet &rules;
  const SymbolTable &symbols;
  bool shapesOnly;
  DenseMap<Value, Array> values;
  std::function<llvm::Error()> makeFailure;
};

} // namespace mlir::rowq::reference

#endif // ROWQ_LIB_REFERENCE_FRAME_H
