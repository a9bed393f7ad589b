//===- Groups.cpp - The linalg ops that share a kernel --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Ops are visited from last to first. The members of a group leave *requests*
// on their operands, which say along which of the kernel's loops each is read.
// An op joins the group that requests it if that stores nothing and repeats
// little work. Otherwise it is the root of a new one:
//
//   %squares = x * x         read at [row, k]        joins
//   %sum = reduce %squares   read at [row]           joins, and adds the loop k
//   %y = x / sqrt(%sum)      read at [row, column]   is the root
//
//===----------------------------------------------------------------------===//

#include "Groups.h"

#include "KnownSizes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "rowq/Kernel/KernelOps.h"
#include "rowq/Kernel/RowLoop.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::rowq;
using linalg::LinalgOp;

bool Group::isPerColumn(int loop) const {
  while (loop >= rank)
    loop = loops[loop].parent;
  return loop == getColumnLoop();
}

SmallVector<int64_t> rowq::getLongDims(Value tensor) {
  auto type = cast<ShapedType>(tensor.getType());
  return llvm::filter_to_vector(llvm::seq(type.getRank()), [&](int64_t dim) {
    return type.getDimSize(dim) != 1;
  });
}

bool rowq::isUnitReshape(Operation *op) {
  if (!isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op))
    return false;
  auto getLongSizes = [](Value tensor) {
    return llvm::filter_to_vector(cast<ShapedType>(tensor.getType()).getShape(),
                                  [](int64_t size) { return size != 1; });
  };
  return getLongSizes(op->getOperand(0)) == getLongSizes(op->getResult(0));
}

bool rowq::isRead(LinalgOp op, OpOperand &operand) {
  // A reduction over nothing gives what it starts from.
  if (op.isDpsInit(&operand) && op.getNumReductionLoops() > 0)
    return true;
  Block *body = op.getBlock();
  return operand.getOperandNumber() < body->getNumArguments() &&
         !body->getArgument(operand.getOperandNumber()).use_empty();
}

SmallVector<scf::ForOp> rowq::getRowLoops(Operation *kernel) {
  SmallVector<scf::ForOp> loops;
  kernel->walk([&](scf::ForOp loop) {
    if (loop->hasAttr(kernel::kRowLoopAttr))
      loops.push_back(loop);
  });
  return loops;
}

/// Whether each dimension of `operand` follows one loop or has the size 1.
static bool hasPlainAccess(LinalgOp op, OpOperand &operand) {
  auto type = dyn_cast<RankedTensorType>(operand.get().getType());
  if (!type)
    return operand.get().getType().isIntOrIndexOrFloat();
  if (type.getEncoding() || !type.getElementType().isIntOrIndexOrFloat())
    return false;
  AffineMap map = op.getMatchingIndexingMap(&operand);
  for (auto [expr, size] : llvm::zip_equal(map.getResults(), type.getShape()))
    if (size == 0 || !(isa<AffineDimExpr>(expr) || (expr == 0 && size == 1)))
      return false;
  return true;
}

/// Whether the results all have one element for each point of the parallel
/// loops, in the same order.
static bool hasPlainResults(LinalgOp op) {
  OpOperand *first = op.getDpsInitOperand(0);
  AffineMap map = op.getMatchingIndexingMap(first);
  for (OpOperand &init : op.getDpsInitsMutable())
    if (op.getMatchingIndexingMap(&init) != map ||
        op.getShape(&init) != op.getShape(first))
      return false;
  for (auto [loop, kind] : llvm::enumerate(op.getIteratorTypesArray()))
    if (llvm::count(map.getResults(),
                    getAffineDimExpr(loop, op.getContext())) !=
        (kind == utils::IteratorType::parallel ? 1 : 0))
      return false;
  return true;
}

/// Whether the body works on scalars, and has no effect but to report.
static bool hasPlainBody(LinalgOp op) {
  WalkResult walk = op.getBlock()->walk([](Operation *inner) {
    bool isPlain =
        llvm::none_of(inner->getResultTypes(), llvm::IsaPred<ShapedType>) &&
        (isa<scf::IfOp, kernel::ReportOp, cf::AssertOp>(inner) ||
         (inner->getNumRegions() == 0 && isMemoryEffectFree(inner)));
    return isPlain ? WalkResult::advance() : WalkResult::interrupt();
  });
  return !walk.wasInterrupted();
}

static bool isUnderstood(LinalgOp op) {
  return op.hasPureTensorSemantics() && op->getNumResults() > 0 &&
         llvm::all_of(
             op->getOpOperands(),
             [&](OpOperand &operand) { return hasPlainAccess(op, operand); }) &&
         hasPlainResults(op) && hasPlainBody(op);
}

static bool canReport(Operation *op) {
  auto find = [](Operation *inner) {
    return isa<kernel::ReportOp, cf::AssertOp>(inner) ? WalkResult::interrupt()
                                                      : WalkResult::advance();
  };
  return op->walk(find).wasInterrupted();
}

/// Whether `op` is a reshape, a fill, a broadcast, a transpose or a copy.
static bool onlyMoves(Operation *op) {
  auto structured = dyn_cast<LinalgOp>(op);
  return !structured || (structured.getNumReductionLoops() == 0 &&
                         llvm::hasSingleElement(*structured.getBlock()));
}

static int64_t countCalls(LinalgOp op) {
  return llvm::count_if(*op.getBlock(), [](Operation &inner) {
    return isa<math::MathDialect>(inner.getDialect()) &&
           !isa<math::AbsFOp, math::AbsIOp, math::CeilOp, math::CopySignOp,
                math::FloorOp, math::FmaOp, math::FPowIOp, math::RoundEvenOp,
                math::RsqrtOp, math::SqrtOp>(inner);
  });
}

static int64_t countOps(Operation *op) {
  int64_t count = 0;
  op->walk([&](Operation *inner) {
    count += inner->hasTrait<OpTrait::IsTerminator>() ? 0 : 1;
  });
  return count;
}

/// Whether `op` adds products of its two inputs, in f32 and along one loop.
static bool isProduct(LinalgOp op) {
  Block *body = op.getBlock();
  if (op.getNumReductionLoops() != 1 || op.getNumDpsInputs() != 2 ||
      op->getNumResults() != 1 || body->getNumArguments() != 3 || canReport(op))
    return false;
  auto sum = body->back().getOperand(0).getDefiningOp<arith::AddFOp>();
  Value before = body->getArgument(2);
  if (!sum || !sum.getType().isF32() ||
      !llvm::is_contained(sum->getOperands(), before))
    return false;
  auto term = (sum.getLhs() == before ? sum.getRhs() : sum.getLhs())
                  .getDefiningOp<arith::MulFOp>();
  if (!term)
    return false;
  Values factors = llvm::map_to_vector(term->getOperands(), [](Value factor) {
    auto widened = factor.getDefiningOp<arith::ExtFOp>();
    return widened ? widened.getIn() : factor;
  });
  return llvm::is_contained(factors, body->getArgument(0)) &&
         llvm::is_contained(factors, body->getArgument(1));
}

/// The innermost loop that `access` needs. That is at least the loop over rows.
static int getInnermost(const Group &group, const Access &access) {
  int innermost = std::max(group.rank - 2, kNoLoop);
  for (int loop : access)
    innermost = std::max(innermost, loop);
  return innermost;
}

/// Whether the kernel comes to each element at `access` only once.
static bool isOnce(const Group &group, const Access &access) {
  for (int loop = getInnermost(group, access); loop != kNoLoop;
       loop = group.loops[loop].parent)
    if (!llvm::is_contained(access, loop))
      return false;
  return true;
}

/// Whether `op` is a fill that says how long a reduction of `group` is. Its
/// sizes may be anything, and only storing it refuses those that are absurd.
static bool boundsReduction(Operation *op, const Group &group) {
  return isa<linalg::FillOp>(op) &&
         llvm::any_of(
             llvm::drop_begin(group.loops, group.rank),
             [&](Group::Loop loop) { return loop.tensor == op->getResult(0); });
}

namespace {
class GroupFormer {
public:
  explicit GroupFormer(const LinalgTiling &tiling) : tiling(tiling) {}

  void visit(Operation *op);
  void findLookups();

  std::deque<Group> groups;

private:
  using Requests = llvm::SmallMapVector<Group *, SmallVector<Access, 1>, 1>;

  bool isNeededWhole(Value tensor) const;
  bool canJoin(Operation *op, const Group &group,
               ArrayRef<Access> accesses) const;
  void join(Operation *op, Group &group, const Access &access);
  void request(Value tensor, Group &group, const Access &access);
  bool startGroup(LinalgOp op);

  const LinalgTiling &tiling;
  llvm::MapVector<Value, Requests> requests;
  /// The ops that will be gone once the kernels are built.
  DenseSet<Operation *> absorbed;
};
} // namespace

/// Whether `tensor` has a use that is not among its requests.
bool GroupFormer::isNeededWhole(Value tensor) const {
  return llvm::any_of(tensor.getUsers(), [&](Operation *user) {
    return !absorbed.contains(user);
  });
}

void GroupFormer::request(Value tensor, Group &group, const Access &access) {
  if (!isa<TensorType>(tensor.getType()))
    return;
  SmallVector<Access, 1> &known = requests[tensor][&group];
  if (llvm::is_contained(known, access))
    return;
  known.push_back(access);
  ++group.numReads;
}

/// Whether `op`, which computes something, gains from being a part of `group`.
bool GroupFormer::canJoin(Operation *op, const Group &group,
                          ArrayRef<Access> accesses) const {
  auto structured = cast<LinalgOp>(op);
  LinalgOp root = group.root;
  if (op->getBlock() != root->getBlock() || canReport(op))
    return false;
  // Arithmetic on these is done in f32, and a rounding that no store follows
  // would fold away.
  if (llvm::any_of(op->getResultTypes(), [](Type type) {
        auto element = dyn_cast<FloatType>(getElementTypeOrSelf(type));
        return element && element.getWidth() < 32 && !element.isF16();
      }))
    return false;
  bool reduces = structured.getNumReductionLoops() > 0;
  bool isCheap = !reduces && countCalls(structured) == 0;
  if (llvm::range_size(accesses) >
          static_cast<size_t>(isCheap ? tiling.mostRepeats : 1) ||
      !llvm::all_of(accesses,
                    [&](const Access &at) { return isOnce(group, at); }))
    return false;
  if (reduces && group.product)
    return false;
  return !isProduct(structured) ||
         (llvm::range_size(group.loops) == static_cast<size_t>(group.rank) &&
          getInnermost(group, accesses[0]) == group.getColumnLoop());
}

void GroupFormer::join(Operation *op, Group &group, const Access &access) {
  group.members.insert(op);
  group.numOps += countOps(op);
  auto structured = dyn_cast<LinalgOp>(op);
  if (!structured)
    return request(op->getOperand(0), group, toSource(op, access, kNoLoop));

  int innermost = getInnermost(group, access);
  if (group.isPerColumn(innermost) || innermost >= group.rank)
    group.numCalls += countCalls(structured);
  if (isProduct(structured)) {
    group.product = structured;
    group.productAccess = access;
  }
  Access loops = toLoops(structured, access, kNoLoop);
  SmallVector<unsigned> reductions;
  structured.getReductionDims(reductions);
  for (unsigned loop : reductions) {
    Value tensor;
    unsigned dim = 0;
    (void)structured.mapIterationSpaceDimToOperandDim(loop, tensor, dim);
    if (cast<ShapedType>(tensor.getType()).getDimSize(dim) == 1)
      continue;
    group.reducesRows |= !group.isPerColumn(innermost);
    group.loops.push_back({innermost, tensor, dim});
    loops[loop] = innermost = llvm::range_size(group.loops) - 1;
  }
  for (OpOperand &operand : op->getOpOperands())
    if (isRead(structured, operand))
      request(operand.get(), group,
              toOperand(structured, operand, loops, kNoLoop));
}

/// Makes `op` a root, unless it is too small to gain from that.
bool GroupFormer::startGroup(LinalgOp op) {
  int64_t points = 1;
  for (int64_t extent : op.getStaticLoopRanges())
    points =
        std::min(points, tiling.leastPoints) *
        (ShapedType::isDynamic(extent) ? tiling.leastPoints
                                       : std::min(extent, tiling.leastPoints));
  if (points < tiling.leastPoints)
    return false;

  Group &group = groups.emplace_back();
  group.root = op;
  Value result = op->getResult(0);
  group.rootAccess.assign(cast<ShapedType>(result.getType()).getRank(),
                          kNoLoop);
  for (int64_t dim : getLongDims(result)) {
    group.loops.push_back({group.rank - 1, result, dim});
    group.rootAccess[dim] = group.rank++;
  }
  join(op, group, group.rootAccess);
  return true;
}

void GroupFormer::visit(Operation *op) {
  Requests wanted;
  bool isStored = canReport(op);
  for (Value result : op->getResults()) {
    isStored |= isNeededWhole(result);
    for (auto &[group, accesses] : requests.lookup(result))
      for (const Access &access : accesses)
        if (!llvm::is_contained(wanted[group], access))
          wanted[group].push_back(access);
  }

  bool moves = onlyMoves(op);
  isStored |= !moves && wanted.size() > 1;
  for (auto &[group, accesses] : wanted) {
    int64_t numOps = countOps(op) * llvm::range_size(accesses);
    if (group->numOps + numOps > tiling.mostOps ||
        boundsReduction(op, *group) ||
        (!moves && (isStored || !canJoin(op, *group, accesses)))) {
      isStored = true;
      continue;
    }
    group->numReads -= llvm::range_size(accesses);
    for (const Access &access : accesses)
      join(op, *group, access);
  }
  if (!isStored || (isa<LinalgOp>(op) && startGroup(cast<LinalgOp>(op))))
    absorbed.insert(op);
}

/// Whether a read at `access` stays in the current row, and never comes to a
/// column that has been overwritten. With `isWhole`, it may be of any column
/// before the first is written.
static bool readsOwnRow(const Group &group, Access access, bool isWhole) {
  llvm::erase(access, kNoLoop);
  if (access.empty())
    return false;
  int last = access.pop_back_val();
  return llvm::equal(access, llvm::seq(group.getColumnLoop())) &&
         (last == group.getColumnLoop() ||
          (isWhole && last >= group.rank && !group.isPerColumn(last)));
}

void GroupFormer::findLookups() {
  for (auto &[tensor, readers] : requests) {
    Value source = stripReshapes(tensor);
    auto lookup = source.getDefiningOp<scf::ForallOp>();
    Group &group = *readers.front().first;
    if (!lookup || readers.size() > 1 || group.lookup || group.product ||
        group.members.contains(tensor.getDefiningOp()) ||
        group.root->getNumResults() > 1 || group.rank == 0 ||
        lookup->getBlock() != group.root->getBlock() || isNeededWhole(tensor))
      continue;
    SmallVector<scf::ForOp> loops = getRowLoops(lookup);
    if (loops.empty())
      continue;
    auto type = cast<ShapedType>(group.root->getResult(0).getType());
    int64_t columns = cast<ShapedType>(source.getType()).getShape().back();
    if (type.getElementType() != getElementTypeOrSelf(source) ||
        type.getDimSize(group.loops[group.getColumnLoop()].dim) != columns ||
        cast<ShapedType>(tensor.getType()).getShape().back() != columns)
      continue;
    // The tasks of a batch each have just one feature's columns.
    bool isWhole = llvm::all_of(loops, [&](scf::ForOp loop) {
      return loop->getAttrOfType<IntegerAttr>(kernel::kRowLoopAttr).getInt() ==
             columns;
    });
    if ((isWhole || !group.reducesRows) &&
        llvm::all_of(readers.front().second, [&](const Access &access) {
          return readsOwnRow(group, access, isWhole);
        })) {
      group.lookup = lookup;
      group.lookedUp = tensor;
    }
  }
}

std::deque<Group> rowq::formGroups(Operation *root,
                                   const LinalgTiling &tiling) {
  SmallVector<Operation *> ops;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    auto structured = dyn_cast<LinalgOp>(op);
    if (structured ? isUnderstood(structured) : isUnitReshape(op))
      ops.push_back(op);
    // What lies in any other region is a part of some parallel work already.
    return op == root || isa<FunctionOpInterface, scf::ForOp, scf::IfOp,
                             scf::IndexSwitchOp, scf::WhileOp>(op)
               ? WalkResult::advance()
               : WalkResult::skip();
  });
  GroupFormer former(tiling);
  for (Operation *op : llvm::reverse(ops))
    former.visit(op);
  former.findLookups();
  return std::move(former.groups);
}
