//===- TileBuilder.h - Kernels made of linalg ops on tiles ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_TILEBUILDER_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_TILEBUILDER_H

#include "rowq/Kernel/KernelOps.h"
#include "rowq/Kernel/ScalarBuilder.h"
#include "rowq/Support/Math.h"

namespace mlir::rowq {

/// A run of columns that is handled at once. Its width is a power of two.
struct Piece {
  /// `start` + `offset`.
  Value column;
  int64_t width;
  /// What a loop over steps decides, or null outside one. It is a multiple of
  /// `unit`, a power of two. Unless the format is plain, `offset` + `width` is
  /// then at most that.
  Value start = {};
  int64_t unit = 1;
  int64_t offset = 0;
};

/// How a row is cut into pieces.
struct Cut {
  /// The width of the widest piece.
  int64_t piece;
  /// The columns in one step of a loop over the row: a multiple of `piece`.
  int64_t step;
  /// The codes in a byte. A piece is whole bytes, or else one column.
  int64_t unit;
  bool overlap;
  /// The GPU threads that share the row.
  int64_t lanes;
  /// Whether each lane takes whole steps, and not a share of every piece.
  bool lanesTakeSteps = false;

  /// Applies `tiling` to rows of `columns`, which may be dynamic.
  static Cut get(kernel::TilingAttr tiling, int64_t columns, int64_t unit = 1);
  /// Keeps every piece inside a run of `run` columns, a power of two.
  void keepWithin(kernel::TilingAttr tiling, int64_t columns, int64_t run);
  /// Makes each step one block, in pieces of `run` columns.
  void stepByBlock(kernel::TilingAttr tiling, int64_t columns, int64_t block,
                   int64_t run);
};

/// The part of an output that one task writes.
struct Slice {
  SmallVector<OpFoldResult> offsets;
  SmallVector<OpFoldResult> sizes;
};

/// Builds kernels. Wherever a tile is taken or returned, a scalar stands for a
/// tile of width 1.
class TileBuilder : public ScalarBuilder {
public:
  /// Inserts before `op`, and follows its tiling.
  TileBuilder(Operation *op, Listener *listener);

  kernel::TilingAttr getTiling() const { return tiling; }

  // Whole tensors.

  Value size(Value tensor, int64_t dim);
  Values sizes(Value tensor);
  Value product(ValueRange factors);
  /// Views `tensor` with rank 1.
  Value flatten(Value tensor);
  /// Views `tensor` with rank 2, keeping its last dimension.
  Value asMatrix(Value tensor);
  /// Gives `view`, made by one of the above, the shape of `like`.
  Value reshapeLike(Value view, Value like);
  /// A tensor to fill for each result of the op being lowered.
  Values createOutputs(Operation *op);
  /// A tensor of rank 2 to fill. Inside a kernel its sizes must be constants.
  Value createMatrix(Term rows, Term columns, Type element);

  /// A buffer for all lanes of a task, to be made at its start. `read` and
  /// `write` take it as they do a tensor.
  Value createShared(ArrayRef<int64_t> shape, Type element);

  // Tiles.

  /// Reads along the last dimension of `tensor`.
  Value read(Value tensor, ValueRange indices, int64_t width = 1);
  /// The same, as part of a pass through all of `tensor` in order.
  Value stream(Value tensor, ValueRange indices, int64_t width);
  /// Reads one element if `condition` holds, and else gives `otherwise`.
  Value readIf(Value condition, Value tensor, Value at, Term otherwise);
  Value write(Value tile, Value tensor, ValueRange indices);
  Value splat(Value scalar, int64_t width);
  /// A tile of `values`, or a scalar if they are all the same.
  Value constants(Type element, ArrayRef<int64_t> values);
  /// Applies `body` elementwise. Scalars among the operands are broadcast, and
  /// null operands are passed on.
  Value map(ArrayRef<Value> operands,
            function_ref<Value(ArrayRef<Value>)> body);
  Value map(Value operand, function_ref<Value(Value)> body);
  Value addTiles(Value x, Value y);
  Value reduce(Value tile, Value init,
               function_ref<Value(Value, Value)> combine);
  /// Regroups bytes into elements of type `element`, or the other way round.
  Value reinterpret(Value tile, Type element);
  /// Takes one element from each of a power-of-two number of tiles in turn.
  Value interleave(ArrayRef<Value> tiles);
  /// The elements at `positions` of `low` and then `high`, which may be null.
  Value shuffle(Value low, Value high, ArrayRef<int64_t> positions);
  /// Cuts or joins `tiles`, which are equally wide, into tiles of `width`.
  Values regroup(ArrayRef<Value> tiles, int64_t width);
  /// Cuts `tile`, of floats, into tiles of `width`, or fills it up with zeros.
  Values fit(Value tile, int64_t width);
  /// Repeats each element of `tile`, so that there are `width`.
  Value stretch(Value tile, int64_t width);
  /// A tile of the sum of each of a power-of-two number of tiles of floats. All
  /// are summed in the same order.
  Value sumEach(ArrayRef<Value> tiles);
  /// Element `at` of `tile`.
  Value element(Value tile, Term at);

  // Loops.

  /// The piece at `start` + `offset`, where `start` is as in `Piece`.
  Piece getPiece(Value start, int64_t unit, int64_t offset, int64_t width);
  Piece getPiece(int64_t column, int64_t width) {
    return getPiece(Value(), 1, column, width);
  }
  /// Covers the columns from `begin` to the end of the row at `end`.
  SmallVector<Piece> cutTail(const Cut &cut, int64_t begin, int64_t end);
  /// A loop whose iterations are dealt out to `lanes` threads.
  Values loopAcrossLanes(Term begin, Term end, Term step, int64_t lanes,
                         ValueRange state,
                         function_ref<Values(Value, ValueRange)> body);
  /// Has just one of `lanes` threads run `body`.
  Values inFirstLane(int64_t lanes, ValueRange state,
                     function_ref<Values()> body);
  /// Calls `body` on runs of pieces that together cover a row of `columns`. If
  /// the lanes take steps, they then combine `state`: an f32 in it must be a
  /// sum from zero, and an i64 a maximum.
  Values forEachStep(Value columns, const Cut &cut, ValueRange state,
                     function_ref<Values(ArrayRef<Piece>, ValueRange)> body);
  Values forEachPiece(Value columns, const Cut &cut, ValueRange state,
                      function_ref<Values(Piece, ValueRange)> body);

  /// Builds a kernel. For each task, `locate` says which slice of each output
  /// it owns and `fill` returns those slices, written. Where the tasks are
  /// `numGroups` copies of a set that only one may have work for, a thread is
  /// worth that many times more of them.
  Values createKernel(Value numTasks, int64_t lanes, ValueRange outputs,
                      function_ref<SmallVector<Slice>(Value)> locate,
                      function_ref<Values(ValueRange)> fill,
                      int64_t numGroups = 1);

  /// Sets the `registers` of the kernel that is being built.
  void limitRegisters(int64_t count);

  /// Builds a kernel without results, which calls `check` with the position and
  /// the value of each element of `tensor`.
  void checkEach(Value tensor, function_ref<void(Value, Value)> check);

  /// Builds a kernel over the first dimension of `outputs`, where one row costs
  /// about `rowBytes`. `body` gets the row, its position in the slices, and the
  /// slices. After those come the values that `prepare`, if given, works out
  /// for the row. It must have no effects, as it may run a row early.
  Values forEachRow(ValueRange outputs, Term rowBytes, int64_t lanes,
                    function_ref<Values(Value, Value, ValueRange)> body,
                    function_ref<Values(Value)> prepare = {});

private:
  Value createTile(int64_t width, Type element);

  kernel::TilingAttr tiling;
};

/// The number of elements in a tile.
int64_t getWidth(Value tile);
/// The bytes in one element of a tensor, tile or scalar.
int64_t getElementBytes(Value value);

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_TILEBUILDER_H
