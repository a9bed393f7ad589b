//===- KernelOps.td - Ops that live only during lowering ---*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_KERNEL_KERNELOPS_TD
#define ROWQ_KERNEL_KERNELOPS_TD

include "mlir/Dialect/SCF/IR/DeviceMappingInterface.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Kernel_Dialect : Dialect {
  let name = "rowq_kernel";
  let cppNamespace = "::mlir::rowq::kernel";
  let summary = "What RowQ's lowering needs and upstream dialects cannot say";
  let description = [{
    These ops and attributes exist only between the passes of a pipeline. They
    are no part of the stable IR.

    A *kernel* is a one-dimensional `scf.forall` mapped to
    `#rowq_kernel.tasks`. Inside it, a *tile* is a static one-dimensional
    tensor, which becomes a vector. The iterations of an `scf.for` with
    `rowq_kernel.across_lanes` are independent, and on a GPU are dealt out to
    the lanes of the task. An f32 that such a loop carries is a sum from zero,
    and an i64 is a maximum. Afterwards every lane has the one over all lanes.
    A `memref.alloca` with `rowq_kernel.shared` is the same for all of a task's
    lanes.
  }];
  let useDefaultAttributePrinterParser = 1;
  let discardableAttrs = (ins "::mlir::Attribute":$tiling,
                              "::mlir::UnitAttr":$across_lanes,
                              "::mlir::UnitAttr":$shared,
                              "::mlir::IntegerAttr":$registers);
}

def Kernel_ProductAttr : AttrDef<Kernel_Dialect, "Product"> {
  let mnemonic = "product";
  let summary = "How queries are scored against a table";
  let description = [{
    A part of `#rowq_kernel.tiling`. A few queries are scored by *dots*, whose
    vectors lie along a row. Many are scored by *panels*, whose vectors lie
    across the queries.

    - `sums`: the partial sums in one accumulator, which is a register.
    - `integers`: whether a rounded query is multiplied as integers.
    - `byte_bits`: the most bits in a code that is then multiplied as a byte.
    - `single_rows`: the rows in one round of dots with a single query.
    - `rows`, `queries`: the size of a round with several.
    - `panel_from`: the fewest queries that panels are used for, or 0 for never.
      They need a stack, so `--rowq-select-tiling` turns them off for a GPU.
    - `fold_from`: from this many up to `panel_from`, or with 0 never, queries of
      integers take two elements each of a panel's vectors.
    - `panel_rows`, `panel_vectors`: the rows, and the vectors of queries, whose
      sums a panel keeps in registers.
    - `panel_columns`: how much of those rows it decodes at a time.
    - `task_queries`: the most queries in a task.
    - `fan_in`: how many lists of best rows are merged into one at a time.
    - `rows_per_entry`: about the fewest rows that a list is kept for, as a
      multiple of its length.
    - `sorted_up_to`: the longest list that is updated in registers, not as a
      heap.
    - `scan_up_to`, `scan_lanes`: the longest list for which so many lanes pick
      one result after the other from all the lists, which are then not merged.
  }];
  let parameters = (ins
    DefaultValuedParameter<"int64_t", "8">:$sums,
    DefaultValuedParameter<"bool", "false">:$integers,
    DefaultValuedParameter<"int64_t", "0">:$byte_bits,
    DefaultValuedParameter<"int64_t", "1">:$single_rows,
    DefaultValuedParameter<"int64_t", "1">:$rows,
    DefaultValuedParameter<"int64_t", "1">:$queries,
    DefaultValuedParameter<"int64_t", "0">:$panel_from,
    DefaultValuedParameter<"int64_t", "1">:$panel_rows,
    DefaultValuedParameter<"int64_t", "1">:$panel_vectors,
    DefaultValuedParameter<"int64_t", "256">:$panel_columns,
    DefaultValuedParameter<"int64_t", "64">:$task_queries,
    DefaultValuedParameter<"int64_t", "65536">:$fan_in,
    DefaultValuedParameter<"int64_t", "0">:$fold_from,
    DefaultValuedParameter<"int64_t", "0">:$sorted_up_to,
    DefaultValuedParameter<"int64_t", "0">:$scan_up_to,
    DefaultValuedParameter<"int64_t", "1">:$scan_lanes,
    DefaultValuedParameter<"int64_t", "16">:$rows_per_entry);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Kernel_FragmentsAttr : AttrDef<Kernel_Dialect, "Fragments"> {
  let mnemonic = "fragments";
  let summary = "One way to score queries on tensor cores";
  let description = [{
    `#rowq_kernel.tiling` has a list of these, for the products that suit
    `rowq_kernel.mma`. A call takes the first that has room for it, or else the
    last.

    - `queries`: the most queries in a task.
    - `most_rows`: if this is 0, it has room for a call with at most `queries`.
      Otherwise the table's rows, times the call's groups of `queries`, must be
      at most this.
    - `rows`: the rows that a warp of 32 lanes scores at once.
    - `warps`: the warps that take different rows of a round, or fewer if that
      would take too much shared memory.
    - `splits`: for each of those, the warps that take different columns.
    - `window`: about how many bytes of each row are fetched at a time.
    - `registers`: as in `#rowq_kernel.tasks`.
  }];
  let parameters = (ins
    DefaultValuedParameter<"int64_t", "8">:$queries,
    DefaultValuedParameter<"int64_t", "0">:$most_rows,
    DefaultValuedParameter<"int64_t", "16">:$rows,
    DefaultValuedParameter<"int64_t", "1">:$warps,
    DefaultValuedParameter<"int64_t", "1">:$splits,
    DefaultValuedParameter<"int64_t", "128">:$window,
    DefaultValuedParameter<"int64_t", "0">:$registers);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Kernel_TeamAttr : AttrDef<Kernel_Dialect, "Team"> {
  let mnemonic = "team";
  let summary = "How a GPU's workgroups share out bags";
  let description = [{
    A part of `#rowq_kernel.tiling`. A *team* is the lanes of a task, which has a
    few bags. Bags have teams if the tiling has this or several `lanes`. Nothing
    here changes the bits of a result.

    - `lanes`: the lanes in a team.
    - `wide_lanes`: the same for a call with a few long bags, or 0 for no others.
    - `short_bags`: the bags that a lane takes at once where most have one row.
    - `busy`: how many teams keep the device busy. A call with few bags has fewer
      of them in each task.
    - `registers`: as in `#rowq_kernel.tasks`, for the usual team.
  }];
  let parameters = (ins
    DefaultValuedParameter<"int64_t", "128">:$lanes,
    DefaultValuedParameter<"int64_t", "0">:$wide_lanes,
    DefaultValuedParameter<"int64_t", "1">:$short_bags,
    DefaultValuedParameter<"int64_t", "1">:$busy,
    DefaultValuedParameter<"int64_t", "0">:$registers);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Kernel_TilingAttr : AttrDef<Kernel_Dialect, "Tiling"> {
  let mnemonic = "tiling";
  let summary = "How one op is cut up for its target";
  let description = [{
    Set as `rowq_kernel.tiling` on a rowq op. It changes speed. In a bag or a
    product it may also change the order of sums, within their error bound.

    How a row is cut:

    - `vector`: the columns that one lane handles in one operation.
    - `lanes`: the most GPU threads that share a row; 1 on a CPU. One *piece* of
      a row is `vector * lanes` columns. Where groups of columns have parameters
      of their own, a piece is `vector` columns and each lane takes whole steps.
      In a `team`, more lanes share a row if it is wider than one step.
    - `unroll`: the pieces in one step of a loop over columns. A bag keeps that
      many in registers.
    - `overlap`: whether a row's tail may be one piece that repeats columns.
    - `width_classes`: whether the tables of a batch share code where their steps
      have as many pieces, and find their widths at run time.

    How a bag sums:

    - `rows`: the rows that a lane of a team loads at once. Its sum is made of
      such parts.
    - `pairs`: whether it adds the biases of two rows at once.
    - `narrow_sums`: whether it adds bytes that share a scale without converting
      them: integers in 16 bits, and e4m3 as tiny f32.
    - `one_hot`: whether a task whose bags all have one row gets a loop of its
      own, which reads no offsets.
    - `straight_rows`: in any other task, the most rows in a bag that has code
      without a loop over them.
    - `single_in_order`: whether a bag of one row in either of those shifts each
      code out of its word. Others split bytes, and interleave their sums.

    How floats become codes:

    - `packs`: whether codes of up to 8 bits come from `rowq_kernel.to_byte`,
      which suits a target that narrows with saturation.
    - `small_first`: whether 32-bit codes are first multiplied as f32, and again
      as 64-bit integers only in a piece where that is not exact.
    - `reread`: the most bytes in a row whose extremes may take a second pass.

    What is prefetched, in lines of `line` bytes:

    - `prefetch`: how far ahead: indices in a bag, and lines in other ops. One
      thread fetches that index's row, and a team just the index.
    - `far_prefetch`: for a table of more than `cached` bytes, how many indices
      ahead to fetch a row as far as the second level. If it is not 0 in a
      product, the rows of a round are far apart, and each is fetched that far
      so many lines ahead.
    - `short_row`: the most bytes in a row that is fetched whole by the first of
      the passes over its bag.
    - `result_prefetch`, `result_bytes`: how many bags ahead, and how much, of a
      result that is a part of each row of a wider one.

    How work is shared out:

    - `grain`: about the most bytes that one task reads, or 0 for one row or one
      step.
    - `row_cost`, `bag_cost`: the bytes that reaching a row counts for, and the
      rows that writing a bag does.
    - `parts`: the most tasks for one feature of a batch, or for the extremes of
      a whole tensor. Each of the latter has at least `least_steps` steps. It is
      also the most lists of best rows that a top-k keeps for a query.
    - `per_thread`: the tasks that one more thread is worth starting for.
    - `pipeline_rows`: if not 0, a task of so many rows works out each row's
      scale while it writes the row before.
  }];
  let parameters = (ins
    DefaultValuedParameter<"int64_t", "8">:$vector,
    DefaultValuedParameter<"int64_t", "1">:$lanes,
    DefaultValuedParameter<"int64_t", "1">:$unroll,
    DefaultValuedParameter<"bool", "false">:$overlap,
    DefaultValuedParameter<"int64_t", "1">:$rows,
    DefaultValuedParameter<"bool", "false">:$pairs,
    DefaultValuedParameter<"bool", "false">:$narrow_sums,
    DefaultValuedParameter<"int64_t", "64">:$line,
    DefaultValuedParameter<"int64_t", "0">:$prefetch,
    DefaultValuedParameter<"int64_t", "0">:$far_prefetch,
    DefaultValuedParameter<"int64_t", "0">:$cached,
    DefaultValuedParameter<"int64_t", "0">:$short_row,
    DefaultValuedParameter<"int64_t", "0">:$result_prefetch,
    DefaultValuedParameter<"int64_t", "0">:$result_bytes,
    DefaultValuedParameter<"int64_t", "0">:$grain,
    DefaultValuedParameter<"int64_t", "0">:$row_cost,
    DefaultValuedParameter<"int64_t", "1">:$bag_cost,
    DefaultValuedParameter<"int64_t", "65536">:$parts,
    DefaultValuedParameter<"int64_t", "1">:$least_steps,
    DefaultValuedParameter<"int64_t", "1">:$per_thread,
    DefaultValuedParameter<"int64_t", "0">:$pipeline_rows,
    DefaultValuedParameter<"bool", "false">:$one_hot,
    DefaultValuedParameter<"int64_t", "0">:$straight_rows,
    DefaultValuedParameter<"bool", "false">:$single_in_order,
    DefaultValuedParameter<"bool", "false">:$packs,
    DefaultValuedParameter<"bool", "false">:$small_first,
    DefaultValuedParameter<"int64_t", "0">:$reread,
    DefaultValuedParameter<"bool", "false">:$width_classes,
    OptionalParameter<"ProductAttr">:$product,
    OptionalParameter<"ArrayAttr">:$fragments,
    OptionalParameter<"TeamAttr">:$team);
  let extraClassDeclaration = [{
    /// How a bag's teams work, or null if one thread pools each bag.
    TeamAttr getBagTeam() const;
  }];
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Kernel_TasksAttr : AttrDef<Kernel_Dialect, "Tasks",
    [DeclareAttrInterfaceMethods<DeviceMappingAttrInterface>]> {
  let mnemonic = "tasks";
  let summary = "Maps the iterations of a kernel to workers";
  let description = [{
    On a GPU, `lanes` threads share each task. On a CPU, one more thread is
    worth starting for every `per_thread` tasks. If `registers` is not 0, a lane
    should have no more, so that more tasks run side by side.
  }];
  let parameters = (ins "int64_t":$lanes, "int64_t":$per_thread,
                        DefaultValuedParameter<"int64_t", "0">:$registers);
  let builders = [AttrBuilder<(ins "int64_t":$lanes, "int64_t":$perThread), [{
    return $_get($_ctxt, lanes, perThread, 0);
  }]>];
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

class Kernel_Op<string mnemonic, list<Trait> traits = []>
    : Op<Kernel_Dialect, mnemonic, traits>;

def Kernel_Tile : Type<And<[1DTensorOf<[AnySignlessInteger, AnyFloat]>.predicate,
                            HasStaticShapePred]>,
                       "a static rank-1 tensor", "::mlir::RankedTensorType">;

def Kernel_ReportOp : Kernel_Op<"report", [MemoryEffects<[MemWrite]>]> {
  let summary = "Tells the caller of bad input, and carries on";
  let description = [{
    `fault` is a `mlir::rowq::Fault`, which also says what the details are.
  }];
  let arguments = (ins I32Attr:$fault, Variadic<I64>:$details);
  let assemblyFormat = "$fault `(` $details `)` attr-dict";
  let hasVerifier = 1;
}

def Kernel_PrefetchOp : Kernel_Op<"prefetch", [MemoryEffects<[MemWrite]>]> {
  let summary = "`memref.prefetch` for a tensor; indices may be out of bounds";
  let description = [{
    With `far`, the data stops at the second-level cache.
  }];
  let arguments =
      (ins AnyRankedTensor:$source, Variadic<Index>:$indices, UnitAttr:$far);
  let assemblyFormat =
      "(`far` $far^)? $source `[` $indices `]` attr-dict `:` type($source)";
  let hasVerifier = 1;
}

def Kernel_FirstLaneOp : Kernel_Op<"first_lane", [NoMemoryEffect]> {
  let summary = "Holds in just one of the threads that share a task";
  let results = (outs I1:$result);
  let assemblyFormat = "attr-dict";
}

def Kernel_LaneOp : Kernel_Op<"lane", [NoMemoryEffect]> {
  let summary = "Numbers the threads that share a task";
  let description = [{
    A kernel with this op is written for one lane, so none of its vectors is
    split. It cannot run on a CPU.
  }];
  let results = (outs Index:$result);
  let assemblyFormat = "attr-dict";
}

def Kernel_BarrierOp : Kernel_Op<"barrier", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Waits for the task's other lanes, and for what they have written";
  let assemblyFormat = "attr-dict";
}

def Kernel_LoadsFirstOp : Kernel_Op<"loads_first", [MemoryEffects<[MemWrite]>]> {
  let summary = "Asks that the loads before it be in flight before any is used";
  let description = [{
    It is a hint for `--rowq-load-early`, and changes no result.
  }];
  let assemblyFormat = "attr-dict";
}

def Kernel_AddressOp : Kernel_Op<"address", [Pure]> {
  let summary = "Where a row of a matrix starts, for `rowq_kernel.fetch`";
  let arguments = (ins 2DTensorOf<[AnyType]>:$source, Index:$row);
  let results = (outs Index:$result);
  let assemblyFormat = "$source `[` $row `]` attr-dict `:` type($source)";
}

def Kernel_FetchOp : Kernel_Op<"fetch", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Starts to copy up to 16 bytes into shared memory";
  let description = [{
    `address` and `at` are multiples of 16. Zeros follow the `count` bytes, up to
    16. They have arrived once a `rowq_kernel.await` says so.
  }];
  let arguments = (ins Index:$address, I32:$count,
      MemRefRankOf<[I8], [1]>:$target, Index:$at);
  let assemblyFormat = [{
    $count `from` $address `to` $target `[` $at `]` attr-dict `:` type($target)
  }];
}

def Kernel_AwaitOp : Kernel_Op<"await", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Ends a lane's group of fetches, and waits for all but the last few groups";
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative]>:$pending);
  let assemblyFormat = "`all_but` $pending attr-dict";
}

class Kernel_Fragment<Type element, string name>
    : Type<And<[ValueSemanticsContainerOf<[element]>.predicate,
                CPred<"::llvm::cast<::mlir::ShapedType>($_self).getShape() == "
                      "::llvm::ArrayRef<int64_t>{4}">]>,
           "a tile or vector of four " # name, "::mlir::ShapedType">;

def Kernel_MmaOp : Kernel_Op<"mma", [NoMemoryEffect,
    AllTypesMatch<["upper", "lower", "query"]>, AllTypesMatch<["sums", "result"]>]> {
  let summary = "Has 32 lanes multiply 16 rows by 8 queries, over 16 columns";
  let description = [{
    Lane 4g + t gives four columns, the same for each g, of row g as `upper`, of
    row g + 8 as `lower`, and of query g. It has the sums of those two rows, in
    that order, each against the queries 2t and 2t + 1. Sums may be truncated to
    f32, not rounded.
  }];
  let arguments = (ins Kernel_Fragment<BF16, "bf16">:$upper,
      Kernel_Fragment<BF16, "bf16">:$lower, Kernel_Fragment<BF16, "bf16">:$query,
      Kernel_Fragment<F32, "f32">:$sums);
  let results = (outs Kernel_Fragment<F32, "f32">:$result);
  let assemblyFormat = [{
    $upper `,` $lower `,` $query `,` $sums attr-dict
    `:` type($upper) `into` type($sums)
  }];
}

def Kernel_ReinterpretOp : Kernel_Op<"reinterpret", [Pure]> {
  let summary = "Regroups the little-endian bytes of a tile of integers";
  let arguments = (ins Kernel_Tile:$source);
  let results = (outs Kernel_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `to` type($result)";
  let hasVerifier = 1;
}

def Kernel_InterleaveOp
    : Kernel_Op<"interleave", [Pure, AllTypesMatch<["even", "odd"]>]> {
  let summary = "Alternates the elements of two tiles";
  let arguments = (ins Kernel_Tile:$even, Kernel_Tile:$odd);
  let results = (outs Kernel_Tile:$result);
  let assemblyFormat =
      "$even `,` $odd attr-dict `:` type($even) `to` type($result)";
  let hasVerifier = 1;
}

def Kernel_ShuffleOp : Kernel_Op<"shuffle",
    [Pure, AllElementTypesMatch<["low", "high", "result"]>]> {
  let summary = "`vector.shuffle` for tiles";
  let arguments =
      (ins Kernel_Tile:$low, Kernel_Tile:$high, DenseI64ArrayAttr:$mask);
  let results = (outs Kernel_Tile:$result);
  let assemblyFormat = [{
    $low `,` $high $mask attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Kernel_DotOp : Kernel_Op<"dot",
    [Pure, AllTypesMatch<["codes", "query"]>, AllTypesMatch<["sums", "result"]>]> {
  let summary = "Adds the products in each 32-bit word to that word's sum";
  let description = [{
    Works on tiles or vectors of i8 or i16. The query is signed. The codes are
    unsigned and have at most `bits` bits, which is at most 8.
  }];
  let arguments = (ins ValueSemanticsContainerOf<[I8, I16]>:$codes,
      ValueSemanticsContainerOf<[I8, I16]>:$query,
      ValueSemanticsContainerOf<[I32]>:$sums,
      ConfinedAttr<I32Attr, [IntPositive, IntMaxValue<8>]>:$bits);
  let results = (outs ValueSemanticsContainerOf<[I32]>:$result);
  let assemblyFormat = [{
    $codes `,` $query `,` $sums `bits` $bits attr-dict
    `:` type($codes) `into` type($sums)
  }];
  let hasVerifier = 1;
}

def Kernel_LookupOp : Kernel_Op<"lookup",
    [Pure, SameOperandsAndResultType] # ElementwiseMappable.traits> {
  let summary = "Takes a byte from 0 to 15 to that one of 16 `values`";
  let arguments = (ins TypeOrValueSemanticsContainer<I8, "i8">:$source,
      ConfinedAttr<DenseI8ArrayAttr, [DenseArrayCount<16>]>:$values);
  let results = (outs TypeOrValueSemanticsContainer<I8, "i8">:$result);
  let assemblyFormat = "$source `in` $values attr-dict `:` type($source)";
}

def Kernel_ToFp8Op : Kernel_Op<"to_fp8",
    [Pure, SameOperandsAndResultShape] # ElementwiseMappable.traits> {
  let summary = "Rounds to fp8, to nearest even, and saturates";
  let description = [{
    Unlike `arith.truncf`, it takes infinities to the largest finite values. NaN
    gives 0x7f.
  }];
  let arguments = (ins TypeOrValueSemanticsContainer<F32, "f32">:$source);
  let results = (outs TypeOrValueSemanticsContainer<
      AnyTypeOf<[F8E4M3FN, F8E5M2]>, "fp8">:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `to` type($result)";
}

def Kernel_ToByteOp : Kernel_Op<"to_byte",
    [Pure, SameOperandsAndResultShape] # ElementwiseMappable.traits> {
  let summary = "Rounds to nearest even, adds a zero point, and saturates";
  let description = [{
    The result is a signed byte, or with `unsigned` an unsigned one, and `zero`
    is in its range. For NaN, and from 2^31 up, the result is undefined, unless
    the op takes `any` value. NaN then counts as 0.
  }];
  let arguments = (ins TypeOrValueSemanticsContainer<F32, "f32">:$source,
      TypeOrValueSemanticsContainer<I16, "i16">:$zero, UnitAttr:$is_unsigned,
      UnitAttr:$takes_any);
  let results = (outs TypeOrValueSemanticsContainer<I8, "i8">:$result);
  let assemblyFormat = [{
    (`unsigned` $is_unsigned^)? (`any` $takes_any^)? $source `,` $zero attr-dict
    `:` functional-type(operands, results)
  }];
}

#endif // ROWQ_KERNEL_KERNELOPS_TD
