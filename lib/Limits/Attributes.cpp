//===- Attributes.cpp - Measures the IR in memory -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Types and attributes share their parts, so a few of them can stand for a tree
// that is too deep to walk or too large to print. Each is measured once.
//
//===----------------------------------------------------------------------===//

#include "Excess.h"
#include "mlir/IR/IntegerSet.h"

using namespace mlir;
using namespace mlir::rowq;
using llvm::Error;

/// Counts `expr` into `operators`. `divisions` are those around it.
static Error checkAffine(AffineExpr expr, int64_t &operators,
                         int64_t divisions) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return Error::success();
  // A subtraction is stored as a sum and a product.
  if (++operators > 2 * kMaxAffineOperators)
    return makeExcess("the number of operators in an affine expression",
                      kMaxAffineOperators);
  if (expr.getKind() != AffineExprKind::Add &&
      expr.getKind() != AffineExprKind::Mul) {
    // Simplifying a remainder spells its dividend twice.
    if (++divisions > kMaxAffineDivisionDepth)
      return makeExcess("the nesting of divisions in an affine expression",
                        kMaxAffineDivisionDepth);
    // Upstream's verifiers evaluate maps, and take that to succeed.
    auto divisor = dyn_cast<AffineConstantExpr>(binary.getRHS());
    if (divisor && divisor.getValue() <= 0)
      return llvm::createStringError("an affine expression divides by " +
                                     Twine(divisor.getValue()) +
                                     ", expected a positive number");
  }
  if (Error error = checkAffine(binary.getLHS(), operators, divisions))
    return error;
  return checkAffine(binary.getRHS(), operators, divisions);
}

static ArrayRef<AffineExpr> getExpressions(Type) { return {}; }

static ArrayRef<AffineExpr> getExpressions(Attribute attribute) {
  if (auto map = dyn_cast<AffineMapAttr>(attribute))
    return map.getValue().getResults();
  if (auto set = dyn_cast<IntegerSetAttr>(attribute))
    return set.getValue().getConstraints();
  return {};
}

namespace {
class Measurer {
public:
  Error check(Operation *root) {
    visit(root, /*depth=*/0);
    return excess.empty() ? Error::success() : llvm::createStringError(excess);
  }

private:
  struct Size {
    int64_t depth = 0;
    int64_t parts = 0;
  };

  void note(Error error) {
    std::string text = llvm::toString(std::move(error));
    if (excess.empty())
      excess = std::move(text);
  }

  /// `element` is a type or an attribute, inside `outer` others.
  template <typename T>
  Size measure(T element, int64_t outer = 0) {
    if (!element || !excess.empty())
      return {};
    // A type that holds itself finds the empty entry.
    auto [entry, isNew] = sizes.try_emplace(element.getAsOpaquePointer());
    Size size = entry->second;
    if (isNew && outer <= kMaxAttributeDepth) {
      auto add = [&](auto part) {
        Size inner = measure(part, outer + 1);
        size.depth = std::max(size.depth, inner.depth + 1);
        size.parts += inner.parts + 1;
      };
      element.walkImmediateSubElements(add, add);
      sizes[element.getAsOpaquePointer()] = size;
      for (AffineExpr expr : getExpressions(element)) {
        int64_t operators = 0;
        note(checkAffine(expr, operators, /*divisions=*/0));
      }
    }
    if (outer + size.depth > kMaxAttributeDepth)
      note(makeAttributeExcess());
    if (size.parts > kMaxAttributeParts)
      note(makeExcess("the number of parts in a type, attribute or location",
                      kMaxAttributeParts));
    return size;
  }

  void visit(Operation *op, int64_t depth) {
    measure<Attribute>(op->getLoc());
    measure<Attribute>(op->getAttrDictionary());
    for (Type type : op->getResultTypes())
      measure(type);
    if (op->getNumRegions() > 0 && depth == kMaxRegionDepth)
      return note(makeRegionExcess());
    for (Region &region : op->getRegions()) {
      for (Block &block : region) {
        for (BlockArgument argument : block.getArguments()) {
          measure(argument.getType());
          measure<Attribute>(argument.getLoc());
        }
        for (Operation &inner : block)
          visit(&inner, depth + 1);
      }
    }
  }

  DenseMap<const void *, Size> sizes;
  std::string excess;
};
} // namespace

Error rowq::checkNesting(Operation *root) { return Measurer().check(root); }
