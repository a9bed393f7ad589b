//===- Views.cpp - Memrefs as offsets into whole buffers ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Views.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::rowq;

static bool isMemRef(Value value) {
  return isa<BaseMemRefType>(value.getType());
}

Value View::getPosition(ScalarBuilder &b, ValueRange indices) const {
  Value position = offset;
  for (auto [index, stride] : llvm::zip_equal(indices, strides))
    position = b.add(position, b.mul(index, stride));
  return position;
}

/// Replaces a branch or switch that only picks memrefs by selects.
static void speculate(Operation *op) {
  // `isPure` is never true of a switch itself, whatever it holds.
  auto holdsPureOps = [](Region &region) {
    return llvm::all_of(region.getOps(),
                        [](Operation &inner) { return isPure(&inner); });
  };
  if (!isa<scf::IfOp, scf::IndexSwitchOp>(op) ||
      llvm::none_of(op->getResults(), isMemRef) ||
      !llvm::all_of(op->getRegions(), holdsPureOps))
    return;
  ScalarBuilder b(op);
  auto hoist = [&](Region &region) -> Values {
    Block &body = region.front();
    op->getBlock()->getOperations().splice(op->getIterator(),
                                           body.getOperations(), body.begin(),
                                           body.getTerminator()->getIterator());
    return body.getTerminator()->getOperands();
  };
  Values results;
  auto pickIf = [&](Value condition, Region &region) {
    for (auto [result, picked] : llvm::zip_equal(results, hoist(region)))
      result = b.select(condition, picked, result);
  };
  if (auto branch = dyn_cast<scf::IfOp>(op)) {
    results = hoist(branch.getElseRegion());
    pickIf(branch.getCondition(), branch.getThenRegion());
  } else {
    auto choice = cast<scf::IndexSwitchOp>(op);
    results = hoist(choice.getDefaultRegion());
    for (auto [label, region] :
         llvm::zip_equal(choice.getCases(), choice.getCaseRegions()))
      pickIf(b.eq(choice.getArg(), label), region);
  }
  op->replaceAllUsesWith(results);
  op->erase();
}

void Views::addBuffer(ScalarBuilder &b, Value memref) {
  auto type = cast<MemRefType>(memref.getType());
  ScalarBuilder host(launch);
  auto pass = [&](Value operand) -> Value {
    Value argument = kernel.front().addArgument(b.getIndexType(), b.getLoc());
    onHost[argument] = operand;
    return argument;
  };

  View view;
  view.candidates = {static_cast<unsigned>(buffers.size())};
  view.buffer = b.index(view.candidates.front());
  for (auto [dim, size] : llvm::enumerate(type.getShape()))
    view.sizes.push_back(
        ShapedType::isStatic(size)
            ? b.index(size)
            : pass(memref::DimOp::create(host, getOnHost(memref), dim)));

  if (type.getLayout().isIdentity()) {
    view.offset = b.index(0);
    view.strides.resize(type.getRank());
    Value stride = b.index(1);
    for (int64_t dim : llvm::reverse(llvm::seq(type.getRank()))) {
      view.strides[dim] = stride;
      stride = b.mul(stride, view.sizes[dim]);
    }
  } else {
    auto layout =
        memref::ExtractStridedMetadataOp::create(host, getOnHost(memref));
    auto get = [&](OpFoldResult x) {
      return isa<Value>(x) ? pass(cast<Value>(x)) : b.index(x);
    };
    view.offset = get(layout.getConstifiedMixedOffset());
    view.strides = llvm::map_to_vector(layout.getConstifiedMixedStrides(), get);
  }
  buffers.push_back(memref);
  views[memref] = view;
}

static View select(ScalarBuilder &b, Value condition, View view,
                   const View &other) {
  for (unsigned candidate : other.candidates)
    if (!llvm::is_contained(view.candidates, candidate))
      view.candidates.push_back(candidate);
  auto pick = [&](Value &x, Value y) { x = b.select(condition, x, y); };
  pick(view.buffer, other.buffer);
  pick(view.offset, other.offset);
  for (size_t dim : llvm::seq(view.sizes.size())) {
    pick(view.sizes[dim], other.sizes[dim]);
    pick(view.strides[dim], other.strides[dim]);
  }
  return view;
}

LogicalResult Views::visit(Operation *op) {
  ScalarBuilder b(op);
  auto toValues = [&](ArrayRef<OpFoldResult> sizes) {
    return llvm::map_to_vector(sizes,
                               [&](OpFoldResult x) { return b.index(x); });
  };
  auto define = [&](View view) {
    views[op->getResult(0)] = std::move(view);
    return success();
  };
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](memref::GetGlobalOp global) {
        addBuffer(b, global);
        return success();
      })
      .Case(
          [&](memref::CastOp cast) { return define(lookUp(cast.getSource())); })
      .Case([&](arith::SelectOp pick) {
        return define(select(b, pick.getCondition(),
                             lookUp(pick.getTrueValue()),
                             lookUp(pick.getFalseValue())));
      })
      .Case([&](memref::ReinterpretCastOp cast) {
        View view = lookUp(cast.getSource());
        view.offset = b.index(cast.getMixedOffsets().front());
        view.sizes = toValues(cast.getMixedSizes());
        view.strides = toValues(cast.getMixedStrides());
        return define(view);
      })
      .Case([&](memref::ExtractStridedMetadataOp layout) {
        View view = lookUp(layout.getSource());
        layout.getOffset().replaceAllUsesWith(view.offset);
        layout.getSizes().replaceAllUsesWith(view.sizes);
        layout.getStrides().replaceAllUsesWith(view.strides);
        return define({view.candidates, view.buffer, b.index(0), {}, {}});
      })
      .Case([&](memref::DimOp dim) {
        Value size = b.index(0);
        for (auto [i, its] : llvm::enumerate(lookUp(dim.getSource()).sizes))
          size = b.select(b.eq(dim.getIndex(), static_cast<int64_t>(i)), its,
                          size);
        dim.replaceAllUsesWith(size);
        return success();
      })
      .Case<memref::LoadOp, memref::StoreOp, memref::AtomicRMWOp,
            vector::LoadOp, vector::StoreOp>([](auto) { return success(); })
      .Default([](Operation *other) {
        return other->emitOpError("cannot handle a buffer on Vulkan");
      });
}

LogicalResult Views::resolve() {
  kernel.walk(speculate);
  Block &body = kernel.front();
  for (auto [argument, operand] :
       llvm::zip(body.getArguments(), launch.getKernelOperands()))
    onHost[argument] = operand;
  ScalarBuilder b(&body.front());
  for (Value argument : llvm::filter_to_vector(body.getArguments(), isMemRef))
    addBuffer(b, argument);

  WalkResult walk = kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (llvm::none_of(op->getOperands(), isMemRef) &&
        llvm::none_of(op->getResults(), isMemRef))
      return WalkResult::advance();
    return WalkResult(visit(op));
  });
  return failure(walk.wasInterrupted());
}
