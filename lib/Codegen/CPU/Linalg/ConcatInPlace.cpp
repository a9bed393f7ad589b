//===- ConcatInPlace.cpp - Kernels that write into a concatenation --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A kernel whose result is only concatenated moves down to the concatenation,
// and fills its own part of that:
//
//   %a = scf.forall ... shared_outs(%o = %empty)
//   %y = tensor.concat dim(1) %a, %x
//     ->
//   %part = tensor.extract_slice %all[0, 0] [%rows, 64] [1, 1]
//   %a = scf.forall ... shared_outs(%o = %part)
//   %some = tensor.insert_slice %a into %all[0, 0] [%rows, 64] [1, 1]
//   %y = tensor.insert_slice %x into %some[0, 64] [%rows, 16] [1, 1]
//
// Kernels give matrices, so the concatenation is viewed as one too. That also
// covers a stack, whose inputs are reshaped on the way.
//
//===----------------------------------------------------------------------===//

#include "KnownSizes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Kernel/KernelOps.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_CONCATINPLACEPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

/// `--rowq-bufferize` cuts a longer chain of insertions with copies.
static constexpr size_t kMostInputs = 60;

/// The kernel that can write `input` as a matrix of `columns`, or null.
static scf::ForallOp findKernel(tensor::ConcatOp op, Value input,
                                int64_t columns) {
  Value source = stripReshapes(input);
  auto kernel = source.getDefiningOp<scf::ForallOp>();
  if (!kernel || !kernel::getTasks(kernel) || kernel.getNumResults() != 1 ||
      kernel->getBlock() != op->getBlock() || !input.hasOneUse() ||
      !stripReshapes(kernel.getOutputs()[0]).getDefiningOp<tensor::EmptyOp>())
    return {};
  auto type = cast<RankedTensorType>(source.getType());
  bool fits = type.getRank() == 2 && type.getDimSize(1) == columns &&
              (ShapedType::isStatic(columns) || source == input);
  return fits ? kernel : scf::ForallOp();
}

static void concatInPlace(tensor::ConcatOp op, KnownSizes &sizes) {
  auto isEmpty = [](Type type) {
    return llvm::is_contained(cast<ShapedType>(type).getShape(), 0);
  };
  RankedTensorType type = op.getType();
  if (type.getRank() < 2 || op.getInputs().size() > kMostInputs ||
      llvm::any_of(op.getInputs().getTypes(), isEmpty))
    return;
  // The inputs follow each other along this dimension of the matrix.
  int64_t along = op.getDim() == 0 ? 0 : 1;
  int64_t split =
      along ? static_cast<int64_t>(op.getDim()) : type.getRank() - 1;
  SmallVector<ReassociationIndices> dims = {
      llvm::to_vector<2>(llvm::seq(split)),
      llvm::to_vector<2>(llvm::seq(split, type.getRank()))};
  auto kernels = llvm::map_to_vector(op.getInputs(), [&](Value input) {
    return findKernel(op, input,
                      tensor::CollapseShapeOp::inferCollapsedType(
                          cast<RankedTensorType>(input.getType()), dims)
                          .getDimSize(1));
  });
  if (llvm::none_of(kernels, [](Operation *kernel) { return kernel; }))
    return;

  ScalarBuilder b(op);
  auto getMatrixSizes = [&](Value tensor) -> SmallVector<OpFoldResult> {
    SmallVector<OpFoldResult> shape = sizes.get(tensor);
    return {multiplySizes(b, ArrayRef(shape).take_front(split)),
            multiplySizes(b, ArrayRef(shape).drop_front(split))};
  };
  Value all =
      tensor::EmptyOp::create(b, getMatrixSizes(op), type.getElementType());
  SmallVector<OpFoldResult> offsets(2, b.getIndexAttr(0));
  SmallVector<OpFoldResult> strides(2, b.getIndexAttr(1));
  SmallVector<Operation *> unused = {op};
  for (auto [input, kernel] : llvm::zip_equal(op.getInputs(), kernels)) {
    Value part = input;
    SmallVector<OpFoldResult> counts;
    if (kernel) {
      for (; part != kernel.getResult(0); part = unused.back()->getOperand(0))
        unused.push_back(part.getDefiningOp());
      counts = sizes.get(part);
      kernel.getOutputsMutable().assign(
          tensor::ExtractSliceOp::create(b, all, offsets, counts, strides));
      kernel->moveBefore(op);
    } else {
      counts = getMatrixSizes(input);
      if (type.getRank() > 2)
        part = tensor::CollapseShapeOp::create(b, input, dims);
    }
    all = tensor::InsertSliceOp::create(b, part, all, offsets, counts, strides);
    offsets[along] = b.add(b.index(offsets[along]), counts[along]);
  }
  if (type.getRank() > 2)
    all = tensor::ExpandShapeOp::create(b, type, all, dims, sizes.get(op));
  op.replaceAllUsesWith(all);
  for (Operation *dead : unused)
    dead->erase();
}

namespace {
struct ConcatInPlace : rowq::impl::ConcatInPlacePassBase<ConcatInPlace> {
  void runOnOperation() override {
    SmallVector<tensor::ConcatOp> ops;
    getOperation()->walk([&](tensor::ConcatOp op) { ops.push_back(op); });
    if (ops.empty())
      return markAllAnalysesPreserved();
    KnownSizes sizes(getOperation());
    // From last to first, since no size is known of what replaces an op.
    for (tensor::ConcatOp op : llvm::reverse(ops))
      concatInPlace(op, sizes);
  }
};
} // namespace
