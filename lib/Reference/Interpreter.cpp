//===- Interpreter.cpp - The reference semantics --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rowq/Reference/Interpreter.h"

#include "Frame.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/IR/Verifier.h"
#include "rowq/Compiler/Compiler.h"
#include "rowq/Limits/Limits.h"
#include "rowq/Limits/Weights.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::reference;

static bool isSupported(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    type = tensor.getEncoding() ? type : tensor.getElementType();
  return type.isIntOrIndexOrFloat() && getWidthInBits(type) >= 1 &&
         getWidthInBits(type) <= 64;
}

/// Whether `op` lets the elements of a tensor decide a size.
static bool readsSizesFromElements(Operation *op) {
  return isa<tensor::ReshapeOp>(op) ||
         (isa<tensor::ExtractOp>(op) && isa<func::FuncOp>(op->getParentOp()));
}

namespace {
class Interpreter : public Executable {
public:
  Interpreter(OwningOpRef<ModuleOp> copy, std::vector<Signature> functions)
      : Executable(std::move(functions)), module(std::move(copy)),
        symbols(*module) {
    populateAffineRules(rules);
    populateBagRules(rules);
    populateElementwiseRules(rules);
    populateMulRules(rules);
    populateProductRules(rules);
    populateRowwiseRules(rules);
    populateTensorRules(rules);
  }

  ~Interpreter() override {
    runOnLargeStack([&] { module = nullptr; });
  }

  /// Reports anything in the public functions or their callees that cannot be
  /// interpreted.
  LogicalResult check() {
    for (size_t i = 0; i < getFunctions().size(); ++i)
      if (failed(check(getFunction(i), /*depth=*/0)))
        return failure();
    return checkCalls(*module);
  }

private:
  func::FuncOp getFunction(size_t index) const {
    return symbols.lookup<func::FuncOp>(getFunctions()[index].name);
  }

  LogicalResult check(func::FuncOp function, int64_t depth) {
    if (checked.contains(function))
      return success();
    if (depth > kMaxCallDepth)
      return emitError(function.getLoc())
             << "cannot interpret calls that recurse or nest more than "
             << kMaxCallDepth << " deep";
    if (!function.getBody().hasOneBlock() ||
        !isa<func::ReturnOp>(function.front().back()))
      return emitError(function.getLoc())
             << "cannot interpret '" << function.getName()
             << "', whose body is not one block that returns";

    WalkResult walk = function.getBody().walk<WalkOrder::PreOrder>(
        [&](Operation *op) -> WalkResult { return check(op, depth); });
    checked.insert(function);
    return failure(walk.wasInterrupted());
  }

  LogicalResult check(Operation *op, int64_t depth) {
    if (op->hasTrait<OpTrait::IsTerminator>())
      return success();
    auto call = dyn_cast<func::CallOp>(op);
    if (!call && !rules.lookup(op))
      return op->emitOpError("cannot be interpreted");
    for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
      if (!isSupported(value.getType()))
        return op->emitOpError("cannot be interpreted on ") << value.getType();
    shapesNeedElements |= readsSizesFromElements(op);
    if (call)
      return check(symbols.lookup<func::FuncOp>(call.getCallee()), depth + 1);
    return success();
  }

  llvm::Expected<SmallVector<Array>>
  call(size_t index, ArrayRef<TensorRef> arguments, bool shapesOnly) const {
    func::FuncOp function = getFunction(index);
    SmallVector<Array> arrays;
    for (auto [type, tensor] :
         llvm::zip(function.getArgumentTypes(), arguments))
      arrays.emplace_back(getElementTypeOrSelf(type), tensor.getShape(),
                          tensor.data);
    Frame frame(rules, symbols, shapesOnly);
    SmallVector<Array> results = computeOnLargeStack(
        [&] { return frame.run(function.front(), arrays); });
    if (llvm::Error error = frame.getError())
      return error;
    return results;
  }

  llvm::Error computeShapes(size_t function, ArrayRef<TensorRef> arguments,
                            MutableArrayRef<TensorRef> results) const override {
    auto arrays = call(function, arguments, !shapesNeedElements);
    if (!arrays)
      return arrays.takeError();
    for (auto [array, result] : llvm::zip_equal(*arrays, results))
      llvm::copy(array.getShape(), result.sizes);
    return llvm::Error::success();
  }

  llvm::Error run(size_t function, ArrayRef<TensorRef> arguments,
                  ArrayRef<TensorRef> results, Placement) const override {
    auto arrays = call(function, arguments, /*shapesOnly=*/false);
    if (!arrays)
      return arrays.takeError();
    for (auto [array, result] : llvm::zip_equal(*arrays, results))
      array.copyTo(result.data);
    return llvm::Error::success();
  }

  OwningOpRef<ModuleOp> module;
  SymbolTable symbols;
  RuleSet rules;
  DenseSet<Operation *> checked;
  bool shapesNeedElements = false;
};
} // namespace

FailureOr<std::unique_ptr<Executable>>
rowq::createInterpreter(ModuleOp module) {
  if (failed(verify(module)))
    return failure();
  FailureOr<std::vector<Signature>> signatures = getSignatures(module);
  if (failed(signatures))
    return failure();
  OwningOpRef<ModuleOp> copy = module.clone();
  module.getContext()
      ->loadDialect<arith::ArithDialect, tensor::TensorDialect>();
  if (failed(resolveWeights(*copy)))
    return failure();
  auto interpreter =
      std::make_unique<Interpreter>(std::move(copy), std::move(*signatures));
  if (failed(interpreter->check()))
    return failure();
  return std::unique_ptr<Executable>(std::move(interpreter));
}
