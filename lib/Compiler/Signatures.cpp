//===- Signatures.cpp - How callers see a function ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "rowq/Compiler/Compiler.h"
#include "rowq/Dialect/IR/RowQOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::rowq;

static bool movesElements(Operation *op) {
  return isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ConcatOp,
             tensor::ExpandShapeOp, tensor::ExtractSliceOp, tensor::ReshapeOp>(
      op);
}

/// An fp4 code is a pattern of bits, and so has no sign as an integer.
static bool isKeptUnsigned(CodeType code) {
  return isUnsigned(code) || code == CodeType::E2M1;
}

static bool isMadeUnsigned(OpResult result) {
  bool isFirst = result.getResultNumber() == 0;
  return TypeSwitch<Operation *, bool>(result.getOwner())
      // The integer results of these are packed rows or unsigned codes.
      .Case<QuantizeRowwiseOp, PackRowsOp, RepackRowsOp>(
          [](auto) { return true; })
      .Case([](UnpackRowsOp op) {
        return isKeptUnsigned(op.getFormat().getCode());
      })
      .Case<QuantizeOp, MulOp, MulScalarOp>(
          [](auto op) { return isKeptUnsigned(op.getCode()); })
      .Case([&](DynamicQuantizeOp op) {
        return isFirst && isKeptUnsigned(op.getCode());
      })
      .Case<ScaledEmbeddingBagOp, ScaledMatmulOp>([](auto op) {
        return op.getOutCode() && isKeptUnsigned(*op.getOutCode());
      })
      .Default(false);
}

/// What each step of a loop puts into `result`, if it fills that by tiles.
static Value getTile(OpResult result) {
  if (auto forall = dyn_cast<scf::ForallOp>(result.getOwner())) {
    for (Operation *op : forall.getCombiningOps(
             forall.getRegionIterArgs()[result.getResultNumber()]))
      if (auto insertion = dyn_cast<tensor::ParallelInsertSliceOp>(op))
        return insertion.getSource();
  } else if (auto loop = dyn_cast<scf::ForOp>(result.getOwner())) {
    Value next = loop.getYieldedValues()[result.getResultNumber()];
    if (auto insertion = next.getDefiningOp<tensor::InsertSliceOp>())
      return insertion.getSource();
    if (auto inner = dyn_cast<OpResult>(next);
        inner && inner.getOwner()->getParentOp() == loop)
      return getTile(inner);
  }
  return nullptr;
}

/// Follows `value` back through calls, tiling and ops that only move elements.
static bool holdsUnsigned(Value value, SymbolTable &symbols) {
  DenseSet<Value> seen;
  while (isa<OpResult>(value) && seen.insert(value).second) {
    auto result = cast<OpResult>(value);
    Operation *op = result.getOwner();
    if (movesElements(op)) {
      value = op->getOperand(0);
      continue;
    }
    if (Value tile = getTile(result)) {
      value = tile;
      continue;
    }
    auto call = dyn_cast<func::CallOp>(op);
    if (!call)
      return isMadeUnsigned(result);
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (!callee || !callee.getBody().hasOneBlock() ||
        !isa<func::ReturnOp>(callee.front().back()))
      return false;
    value = callee.front().back().getOperand(result.getResultNumber());
  }
  return false;
}

/// The format in which `use` is read as packed rows, or null.
static RowFormatAttr getReadFormat(OpOperand &use) {
  auto op = dyn_cast<TableOpInterface>(use.getOwner());
  auto batch = dyn_cast<BatchedEmbeddingBagOp>(use.getOwner());
  size_t index = use.getOperandNumber();
  // Asking a batch for all of its tables at each use would be quadratic.
  if (batch)
    return index < batch.getTables().size() && !batch.getExtents()
               ? batch.getTableFormat(static_cast<int64_t>(index))
               : nullptr;
  if (!op || index != 0)
    return nullptr;
  TableRef table = op.describeTables().front();
  return table.isPacked ? op->getAttrOfType<RowFormatAttr>("format") : nullptr;
}

/// Follows `argument` into calls, and through branches, loops and ops that only
/// move elements.
static std::vector<std::string> findRowFormats(Value argument,
                                               SymbolTable &symbols) {
  std::vector<std::string> names;
  SetVector<Value> reached;
  reached.insert(argument);
  for (size_t i = 0; i < reached.size(); ++i) {
    for (OpOperand &use : reached[i].getUses()) {
      Operation *op = use.getOwner();
      if (RowFormatAttr format = getReadFormat(use)) {
        std::string name = getLayoutName(format);
        if (!llvm::is_contained(names, name))
          names.push_back(std::move(name));
      } else if (movesElements(op) || isa<SelectLikeOpInterface>(op)) {
        reached.insert(op->getResult(0));
      } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
        if (Value carried = loop.getTiedLoopRegionIterArg(&use))
          reached.insert(carried);
      } else if (isa<scf::YieldOp>(op) &&
                 isa<scf::ForOp, scf::IfOp>(op->getParentOp())) {
        reached.insert(op->getParentOp()->getResult(use.getOperandNumber()));
      } else if (auto call = dyn_cast<func::CallOp>(op)) {
        auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
        if (callee && !callee.isExternal())
          reached.insert(callee.getArgument(use.getOperandNumber()));
      }
    }
  }
  return names;
}

std::string rowq::getLayoutName(RowFormatAttr format) {
  std::string name;
  llvm::raw_string_ostream(name) << format.withAlign(1);
  return name;
}

static std::optional<ElementType> convertElementType(Type type,
                                                     bool asUnsigned) {
  asUnsigned = type.isSignlessInteger() ? asUnsigned : type.isUnsignedInteger();
  if (type.isInteger(1))
    return ElementType::Bool;
  if (type.isInteger(8))
    return asUnsigned ? ElementType::U8 : ElementType::I8;
  if (type.isInteger(16))
    return asUnsigned ? ElementType::U16 : ElementType::I16;
  if (type.isInteger(32))
    return asUnsigned ? ElementType::U32 : ElementType::I32;
  if (type.isInteger(64) || type.isIndex())
    return asUnsigned ? ElementType::U64 : ElementType::I64;
  if (isa<Float8E4M3FNType>(type))
    return ElementType::F8E4M3FN;
  if (isa<Float8E5M2Type>(type))
    return ElementType::F8E5M2;
  if (type.isF16())
    return ElementType::F16;
  if (type.isBF16())
    return ElementType::BF16;
  if (type.isF32())
    return ElementType::F32;
  if (type.isF64())
    return ElementType::F64;
  return std::nullopt;
}

static LogicalResult appendSpec(func::FuncOp function, StringRef role,
                                Type type, bool asUnsigned,
                                SmallVectorImpl<TensorSpec> &specs) {
  auto fail = [&](const Twine &expected) -> LogicalResult {
    return emitError(function.getLoc())
           << role << " " << specs.size() << " of '" << function.getName()
           << "' has type " << type << ", expected " << expected;
  };

  TensorSpec spec;
  if (auto tensor = dyn_cast<RankedTensorType>(type)) {
    if (tensor.getEncoding())
      return fail("a dense tensor");
    if (tensor.getRank() > TensorRef::kMaxRank)
      return fail("a rank of at most " + Twine(TensorRef::kMaxRank));
    for (int64_t size : tensor.getShape())
      spec.shape.push_back(ShapedType::isDynamic(size) ? TensorSpec::kDynamic
                                                       : size);
  } else if (!type.isIntOrIndexOrFloat()) {
    return fail("a ranked tensor or a scalar");
  }

  std::optional<ElementType> element =
      convertElementType(getElementTypeOrSelf(type), asUnsigned);
  if (!element)
    return fail("elements of i1, i8, i16, i32, i64, index, f8E4M3FN, f8E5M2, "
                "f16, bf16, f32 or f64");
  spec.type = *element;
  spec.isScalar = !isa<TensorType>(type);
  specs.push_back(spec);
  return success();
}

FailureOr<std::vector<Signature>> rowq::getSignatures(ModuleOp module) {
  SymbolTable symbols(module);
  std::vector<Signature> signatures;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function.isPublic() || function.isExternal())
      continue;
    Signature &signature = signatures.emplace_back();
    signature.name = function.getName();
    for (Type type : function.getArgumentTypes())
      if (failed(appendSpec(function, "argument", type, /*asUnsigned=*/false,
                            signature.arguments)))
        return failure();
    for (auto [spec, argument] :
         llvm::zip_equal(signature.arguments, function.getArguments()))
      spec.rowFormats = findRowFormats(argument, symbols);

    auto exit = dyn_cast<func::ReturnOp>(function.back().back());
    for (auto [index, type] : llvm::enumerate(function.getResultTypes())) {
      bool asUnsigned = exit && holdsUnsigned(exit.getOperand(index), symbols);
      if (failed(appendSpec(function, "result", type, asUnsigned,
                            signature.results)))
        return failure();
    }
  }
  return signatures;
}
