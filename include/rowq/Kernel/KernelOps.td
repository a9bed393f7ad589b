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
    the lanes of the task.
  }];
  let useDefaultAttributePrinterParser = 1;
  let discardableAttrs = (ins "::mlir::Attribute":$tiling,
                              "::mlir::UnitAttr":$across_lanes);
}

def Kernel_TilingAttr : AttrDef<Kernel_Dialect, "Tiling"> {
  let mnemonic = "tiling";
  let summary = "How one op is cut up for its target";
  let description = [{
    Set as `rowq_kernel.tiling` on a rowq op. It changes speed, and the order of
    a bag's sums within their error bound.

    How a row is cut:

    - `vector`: the columns that one lane handles in one operation.
    - `lanes`: the most GPU threads that share a row; 1 on a CPU. One *piece* of
      a row is `vector * lanes` columns. Where groups of columns have parameters
      of their own, a piece is `vector` columns and each lane takes whole steps.
    - `unroll`: the pieces in one step of a loop over columns. A bag keeps that
      many in registers.
    - `overlap`: whether a row's tail may be one piece that repeats columns.

    How a bag sums:

    - `rows`: the rows that it loads before it uses the first.
    - `pairs`: whether it adds the biases of two rows at once.
    - `narrow_sums`: whether it adds bytes that share a scale as 16-bit integers.

    What is prefetched, in lines of `line` bytes:

    - `prefetch`: how far ahead: indices in a bag that takes one row at a time,
      and lines in other ops.
    - `far_prefetch`: for a table of more than `cached` bytes, how many indices
      ahead to fetch a row as far as the second level.
    - `short_row`: the most bytes in a row that is fetched whole by the first of
      its steps.
    - `result_prefetch`, `result_bytes`: how many bags ahead, and how much, of a
      result that is a part of each row of a wider one.

    How work is shared out:

    - `grain`: about how many bytes one task reads, or 0 for one row or one step.
    - `row_cost`, `bag_cost`: the bytes that reaching a row counts for, and the
      rows that writing a bag does.
    - `parts`: the most tasks for one feature of a batch, or for the extremes of
      a whole tensor. Each of the latter has at least `least_steps` steps.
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
    DefaultValuedParameter<"int64_t", "0">:$pipeline_rows);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Kernel_TasksAttr : AttrDef<Kernel_Dialect, "Tasks",
    [DeclareAttrInterfaceMethods<DeviceMappingAttrInterface>]> {
  let mnemonic = "tasks";
  let summary = "Maps the iterations of a kernel to workers";
  let description = [{
    On a GPU, `lanes` threads share each task. On a CPU, one more thread is
    worth starting for every `per_thread` tasks.
  }];
  let parameters = (ins "int64_t":$lanes, "int64_t":$per_thread);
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

#endif // ROWQ_KERNEL_KERNELOPS_TD
