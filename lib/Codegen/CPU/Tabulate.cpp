//===- Tabulate.cpp - Computes on all values of a small code at once ------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A 4-bit code has 16 values, and an AVX-512 register has 16 lanes. So whatever
// is done to a code with operands that all lanes share can be done to a
// register of its values instead, and the results picked out by one permute:
//
//   %code = arith.andi %bytes, 15
//   %x = math.fma (arith.uitofp %code), (splat %scale), (splat %bias)
// ->
//   %table = math.fma [0.0, ..., 15.0], (splat %scale), (splat %bias)
//   %x = permute %table, %bytes
//
// All the vectors of a row share one table, and the permute needs no mask. AVX2
// does the same for codes of up to 3 bits.

#include "Tabulate.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "rowq/Kernel/KernelOps.h"
#include "rowq/Kernel/ScalarBuilder.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::rowq;

namespace {
/// A vector whose element i is `table`[`index`[i] % its width].
struct Tabulated {
  Value table, index;
};

class Tabulator {
public:
  explicit Tabulator(int64_t width) : width(width) {}

  void visit(Operation *op);
  /// Gives the ops that could not be tabulated their operands by permutes.
  void finish();

private:
  void start(Operation *user, Value code, Value index, int64_t mask);
  void findCode(Operation *op);

  int64_t width;
  llvm::MapVector<Value, Tabulated> tabulated;
  /// Vectors whose elements are all the same.
  DenseSet<Value> uniform;
};
} // namespace

void Tabulator::start(Operation *user, Value code, Value index, int64_t mask) {
  auto type = cast<VectorType>(code.getType());
  auto values = llvm::map_to_vector(llvm::seq(width), [&](int64_t i) {
    return APInt(type.getElementTypeBitWidth(), i & mask);
  });
  ScalarBuilder b(user);
  tabulated[code] = {
      arith::ConstantOp::create(b, DenseElementsAttr::get(type, values)),
      index};
}

void Tabulator::findCode(Operation *op) {
  APInt mask;
  if (isa<arith::AndIOp>(op) &&
      matchPattern(op->getOperand(1), m_ConstantInt(&mask)) &&
      mask.getBitWidth() == 32 && mask.ult(width))
    start(op, op->getResult(0), op->getOperand(0), mask.getSExtValue());
}

void Tabulator::visit(Operation *op) {
  auto type = op->getNumResults() == 1
                  ? dyn_cast<VectorType>(op->getResult(0).getType())
                  : nullptr;
  if (!type || type.isScalable() || type.getShape() != ArrayRef(width))
    return;
  Value result = op->getResult(0);
  auto isUniform = [&](Value operand) {
    return !isa<VectorType>(operand.getType()) || uniform.contains(operand);
  };
  bool isElementwise = op->hasTrait<OpTrait::Elementwise>() && isPure(op);
  if (SplatElementsAttr splat;
      matchPattern(op, m_Constant(&splat)) ||
      ((isElementwise || isa<vector::BroadcastOp>(op)) &&
       llvm::all_of(op->getOperands(), isUniform))) {
    uniform.insert(result);
    return;
  }
  if (!isElementwise)
    return;

  if (auto lookup = dyn_cast<kernel::LookupOp>(op);
      lookup && width == 16 && !tabulated.contains(lookup.getSource()))
    start(op, lookup.getSource(), lookup.getSource(), 15);
  IRMapping tables;
  Value index;
  for (Value operand : op->getOperands()) {
    if (isUniform(operand))
      continue;
    Tabulated known = tabulated.lookup(operand);
    if (!known.table || (index && index != known.index))
      return findCode(op);
    index = known.index;
    tables.map(operand, known.table);
  }
  tabulated[result] = {OpBuilder(op).clone(*op, tables)->getResult(0), index};
}

void Tabulator::finish() {
  for (auto [value, known] : tabulated) {
    auto isLeft = [&](OpOperand &use) {
      Operation *user = use.getOwner();
      return user->getNumResults() != 1 ||
             !tabulated.contains(user->getResult(0));
    };
    if (!cast<VectorType>(value.getType()).getElementType().isF32() ||
        llvm::none_of(value.getUses(), isLeft))
      continue;
    ScalarBuilder b(value.getDefiningOp());
    Value index = b.convert(known.index, b.getI32Type(), /*isUnsigned=*/true);
    StringRef permute =
        width == 16 ? "llvm.x86.avx512.permvar.sf.512" : "llvm.x86.avx2.permps";
    value.replaceAllUsesWith(LLVM::CallIntrinsicOp::create(
                                 b, value.getType(), b.getStringAttr(permute),
                                 ValueRange{known.table, index})
                                 .getResult(0));
  }
}

void rowq::tabulate(Operation *root, int64_t width) {
  Tabulator tabulator(width);
  root->walk([&](Operation *op) { tabulator.visit(op); });
  tabulator.finish();
}
