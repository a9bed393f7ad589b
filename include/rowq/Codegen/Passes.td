//===- Passes.td - From linalg to machine-level dialects ---*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_CODEGEN_PASSES_TD
#define ROWQ_CODEGEN_PASSES_TD

include "mlir/Pass/PassBase.td"

def TargetOption : Option<"target", "target", "std::string", "\"cpu\"",
                          "What to compile for, as in rowq-compile">;

//===----------------------------------------------------------------------===//
// For every target
//===----------------------------------------------------------------------===//

def SelectTilingPass : Pass<"rowq-select-tiling"> {
  let summary = "Sets `rowq_kernel.tiling` on each rowq op that has none";
  let description = [{
    The tiling holds the choices that depend on the target, such as the width of
    a vector and how far ahead to prefetch, and the lowering follows it. Other
    dialects' ops are cut up by `--rowq-tile-linalg`, which has rules of its own.
  }];
  let options = [
    TargetOption,
    Option<"tensorCores", "tensor-cores", "bool", "true",
           "Whether products may use tensor cores, which linalg cannot express">
  ];
  let dependentDialects = ["::mlir::rowq::kernel::KernelDialect"];
}

def ApplyTuningsPass : Pass<"rowq-apply-tunings", "ModuleOp"> {
  let summary = "Selects tilings, and changes them as `rowq tune` has measured";
  let description = [{
    Runs `--rowq-select-tiling`, and on a CPU then applies [tunings](tuning.md)
    to the ops that had no tiling before. A tuning is a key and some changes,
    as in `5f0c2a9e01b7d344:prefetch=8:unroll=2`. The key stands for a kind of
    op, its formats, the target and the tiling that the rules select. A tuning
    is ignored unless all its changes are among those that `list` shows, none
    of which changes a result's bits.
  }];
  let options = [
    TargetOption,
    ListOption<"tunings", "tunings", "std::string", "The tunings to apply">,
    Option<"list", "list", "bool", "false",
           "Give each op's key and possible changes in a remark">
  ];
  let dependentDialects = ["::mlir::rowq::kernel::KernelDialect"];
}

def CheckTargetPass : Pass<"rowq-check-target"> {
  let summary = "Refuses a target that is for the other pipeline";
  let options = [
    TargetOption,
    Option<"gpu", "gpu", "bool", "false", "Expect a GPU rather than a CPU">
  ];
}

def ResolveWeightsPass : Pass<"rowq-resolve-weights", "ModuleOp"> {
  let summary = "Turns resources and `ml_program` globals into constants";
  let description = [{
    It refuses a resource without data or of the wrong size, a global without a
    value, and a store to a global.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::tensor::TensorDialect"
  ];
}

def CheckLimitsPass : Pass<"rowq-check-limits", "ModuleOp"> {
  let summary = "Refuses a module that is too large to compile";
  let description = [{
    Covers the [limits](limits.md) on static sizes, ranks, integer widths, vectors
    and constants.
  }];
  let options = [
    Option<"calls", "calls", "bool", "false",
           "Also check what inlining every call would make">
  ];
}

def GuardArithmeticPass : Pass<"rowq-guard-arithmetic"> {
  let summary = "Makes divisions, shifts and loops safe for any operands";
  let description = [{
    A division by zero or one that overflows, a loop step that is not positive
    and a loop counter that would overflow are reported, and go on with harmless
    operands. A shift by the width or more shifts out every bit. Affine ops
    become `arith` and `scf` ops first. Constant operands that are safe get no
    check.

    Run it on scalars and vectors, and before rowq ops are lowered, so that their
    kernels stay free of checks.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::memref::MemRefDialect", "::mlir::rowq::kernel::KernelDialect",
    "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"
  ];
}

def DecomposeOpsPass : Pass<"rowq-decompose-ops"> {
  let summary = "Spells other dialects' compound ops in simpler ones";
  let description = [{
    Covers `linalg.softmax`, `pack` and `unpack` with static tiles, and
    `tensor.pad`, `reshape` and `bitcast`. A large constant of one repeated value
    becomes a `linalg.fill`. Then it refuses any op on tensors that has no
    lowering. Run it before sizes are checked.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::math::MathDialect",
    "::mlir::tensor::TensorDialect"
  ];
}

def CheckSizesPass : Pass<"rowq-check-sizes"> {
  let summary = "Reports dynamic sizes that do not fit together";
  let description = [{
    Covers rowq ops, linalg ops, and tensor concatenations, slices, casts and
    reshapes, and new tensors whose sizes are negative or too large. Run it before
    lowering, which trusts sizes.
  }];
  let options = [
    Option<"foreignOps", "foreign-ops", "bool", "true",
           "Also check the ops of other dialects">
  ];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::rowq::kernel::KernelDialect", "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect"
  ];
}

def CreateEntryPointsPass : Pass<"rowq-create-entry-points", "ModuleOp"> {
  let summary = "Splits each public function into its shapes and its work";
  let description = [{
    One function checks all sizes and computes those of the results, without
    reading any tensor. The other does the work, and may trust the sizes. It
    checks the indices of `tensor.extract` and `tensor.insert`. Private functions
    are removed, so calls must be inlined first.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::bufferization::BufferizationDialect",
    "::mlir::memref::MemRefDialect", "::mlir::rowq::kernel::KernelDialect",
    "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"
  ];
}

def CopyStridedOperandsPass : Pass<"rowq-copy-strided-operands"> {
  let summary = "Copies operands of rowq ops whose rows would not be dense";
  let description = [{
    Kernels load vectors along the last dimension. Other slices stay views.
  }];
  let dependentDialects = ["::mlir::bufferization::BufferizationDialect"];
}

def ExpandKernelOpsPass : Pass<"rowq-expand-kernel-ops"> {
  let summary = "Leaves only upstream dialects in kernels on tensors";
  let description = [{
    For hosts that lower linalg their own way. A report becomes a `cf.assert`.
    A result with several dynamic sizes comes from `tensor.reshape`, for which a
    host needs `--memref-expand`. Only `rowq_kernel.to_fp8` is left, for
    `--rowq-expand-floats`.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::tensor::TensorDialect"
  ];
}

def ExpandFloatsPass : Pass<"rowq-expand-floats"> {
  let summary = "Spells conversions of fp8, bf16 and bytes in ops that a target has";
  let options = [
    Option<"bf16", "bf16", "bool", "true", "Also expand bf16 conversions">
  ];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def ExpandMathPass : Pass<"rowq-expand-math"> {
  let summary = "Handles the math that upstream's conversions miss";
  let description = [{
    Classification, clamps, integer powers and rounding divisions become
    arithmetic. With libm, functions that have no LLVM intrinsic become calls.
    Without, it adds the special cases that upstream's polynomials lack, such as
    a power of a negative number.
  }];
  let options = [
    Option<"libm", "libm", "bool", "true", "The code may call the C math library">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::func::FuncDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::math::MathDialect",
    "::mlir::vector::VectorDialect"
  ];
}

def VectorizeTilesPass : Pass<"rowq-vectorize-tiles"> {
  let summary = "Turns the tiles in kernels into vectors";
  let description = [{
    Tiles that loops and branches carry become vectors too, so that no tile
    needs memory.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::tensor::TensorDialect", "::mlir::ub::UBDialect",
    "::mlir::vector::VectorDialect"
  ];
}

def BufferizePass : Pass<"rowq-bufferize", "ModuleOp"> {
  let summary = "Turns tensors into buffers";
  let description = [{
    This is upstream's One-Shot Bufferize, with dense buffers at the boundaries
    of functions. In a loop with much control flow it first fixes the layouts of
    the carried buffers, which upstream takes exponential time to infer.
  }];
  let dependentDialects = [
    "::mlir::bufferization::BufferizationDialect",
    "::mlir::memref::MemRefDialect"
  ];
}

def PlaceBuffersPass : Pass<"rowq-place-buffers", "ModuleOp"> {
  let summary = "Builds results in the caller's buffers, and frees the rest";
  let description = [{
    After bufferization, each result of an entry point becomes an argument. A
    small temporary inside a kernel goes on the stack of its task.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::bufferization::BufferizationDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect"
  ];
}

def LowerAccessesPass : Pass<"rowq-lower-accesses"> {
  let summary = "Leaves only loads, stores and strided views on buffers";
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::memref::MemRefDialect",
    "::mlir::vector::VectorDialect"
  ];
}

def LowerReportsPass : Pass<"rowq-lower-reports", "ModuleOp"> {
  let summary = "Records reports in an argument of the entry point";
  let description = [{
    Only the first report is kept, and an entry point's `cf.assert` counts as one.
    In any other function a report becomes a `cf.assert`. Of the GPUs, only CUDA
    has assertions: an AMD kernel traps instead, and a Vulkan one is refused.
  }];
  let options = [TargetOption];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect"
  ];
}

def LowerToRuntimePass : Pass<"rowq-lower-to-runtime", "ModuleOp"> {
  let summary = "Gives entry points and launches the runtime's calling convention";
  let description = [{
    Both pass one array of 64-bit words; see [the ABI](abi.md).
  }];
  let options = [
    Option<"standalone", "standalone", "bool", "false",
           "Handle a failed allocation without the runtime's help">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::memref::MemRefDialect"
  ];
}

//===----------------------------------------------------------------------===//
// For CPUs
//===----------------------------------------------------------------------===//

def TileLinalgPass : Pass<"rowq-tile-linalg"> {
  let summary = "Fuses other dialects' linalg ops into kernels on vectors";
  let description = [{
    Covers ops on tensors whose operands are indexed by plain loops: elementwise
    ops, broadcasts, transposes, reductions and contractions. A kernel stores
    only the results of its last op. Ops that follow a lookup and keep its shape
    and type go into the lookup's own kernel. Any other op stays as it is, and
    so does every op if the target is a GPU.

    Sums and products of f32 or f64 may be taken in another order, which does
    not depend on the number of threads. Run it after sizes are checked and
    after `--rowq-vectorize-tiles`.
  }];
  let options = [TargetOption];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
    "::mlir::rowq::kernel::KernelDialect", "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect", "::mlir::ub::UBDialect",
    "::mlir::vector::VectorDialect"
  ];
}

def ConcatInPlacePass : Pass<"rowq-concat-in-place"> {
  let summary = "Has kernels write straight into a concatenation";
  let description = [{
    Applies to a kernel whose one result is a matrix with no other use, in a
    `tensor.concat` of up to 60 inputs. The other inputs are copied.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::tensor::TensorDialect"
  ];
}

def DistributeToThreadsPass : Pass<"rowq-distribute-to-threads", "ModuleOp"> {
  let summary = "Runs the tasks of each kernel on an OpenMP team";
  let description = [{
    Each thread draws tasks from a share of its own, and then from those of the
    others. The team is no larger than the tasks justify, so a small call
    stays on its own thread.
  }];
  let options = [
    Option<"threads", "threads", "bool", "true",
           "Use OpenMP; otherwise run the tasks in a loop">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::memref::MemRefDialect", "::mlir::omp::OpenMPDialect",
    "::mlir::scf::SCFDialect"
  ];
}

def HideBFloat16Pass : Pass<"rowq-hide-bf16", "ModuleOp"> {
  let summary = "Retypes bf16 as i16, once nothing computes in it";
  let description = [{
    LLVM's x86 backend takes a bf16 that it merely moves through f32 and back, by
    a library call or by an instruction that flushes subnormals.
  }];
}

def OptimizeForCPUPass : Pass<"rowq-optimize-for-cpu"> {
  let summary = "Picks vector instructions that LLVM would not find";
  let description = [{
    Small codes become permutes of a register, lookups become byte shuffles,
    dots become VNNI, multiplications of pairs or `sdot`, and rounding to bytes
    becomes saturating packs.
  }];
  let options = [TargetOption];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"
  ];
}

//===----------------------------------------------------------------------===//
// For GPUs
//===----------------------------------------------------------------------===//

def FormKernelsPass : Pass<"rowq-form-kernels", "ModuleOp"> {
  let summary = "Moves what other dialects do to buffers into kernels";
  let description = [{
    The host cannot touch device memory. Each linalg op becomes a kernel with a
    task per point of its parallel loops; a read on the host is an error.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::memref::MemRefDialect", "::mlir::rowq::kernel::KernelDialect",
    "::mlir::scf::SCFDialect"
  ];
}

def DistributeToLanesPass : Pass<"rowq-distribute-to-lanes"> {
  let summary = "Turns kernels into launches, splitting vectors among threads";
  let description = [{
    The lanes of a task all run its scalar code, and each takes one contiguous
    share of every vector. Reductions cross lanes by shuffles, and subgroups
    through workgroup memory. In a loop with `rowq_kernel.across_lanes`, each
    lane instead takes whole iterations, and the lanes then combine the sums
    and maxima that the loop carries. A task whose lanes share memory has a
    workgroup to itself.
  }];
  let options = [
    Option<"subgroupSize", "subgroup-size", "int", "32",
           "How many threads can shuffle with each other">,
    Option<"workgroupSize", "workgroup-size", "int", "128",
           "The threads in a workgroup, unless one task needs more">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::gpu::GPUDialect",
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect"
  ];
}

def OutlineKernelsPass : Pass<"rowq-outline-kernels", "ModuleOp"> {
  let summary = "Outlines all launches into one GPU module";
  let description = [{
    A program then has one device image, in which kernels have distinct names.
  }];
  let dependentDialects = [
    "::mlir::gpu::GPUDialect", "::mlir::memref::MemRefDialect",
    "::mlir::cf::ControlFlowDialect", "::mlir::DLTIDialect"
  ];
}

def LoadEarlyPass : Pass<"rowq-load-early"> {
  let summary = "Moves loads before the arithmetic, so that a GPU overlaps them";
  let description = [{
    Carries out each `rowq_kernel.loads_first`. No load moves out of its block,
    or across a loop or an op that writes.
  }];
  let options = [
    Option<"fence", "fence", "bool", "false",
           "Whether to end the loads with an NVVM op that keeps them in place">
  ];
}

def OptimizeForGPUPass : Pass<"rowq-optimize-for-gpu"> {
  let summary = "Picks a GPU's conversions, and spells out the math it lacks";
  let options = [TargetOption];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::math::MathDialect", "::mlir::vector::VectorDialect"
  ];
}

def ConvertToNVVMPass : Pass<"rowq-convert-to-nvvm"> {
  let summary = "Upstream's conversion to NVVM, without any call to libdevice";
  let description = [{
    It runs on a GPU module. Without libdevice, neither building nor running a
    program needs a CUDA toolkit.
    It also keeps the bits of floats out of narrow stores, which `ptxas` would
    compile as conversions.
  }];
  let dependentDialects = [
    "::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::vector::VectorDialect"
  ];
}

def ConvertToROCDLPass : Pass<"rowq-convert-to-rocdl"> {
  let summary = "Upstream's conversion to ROCDL, without any call to OCML";
  let description = [{
    Runs on a GPU module. So compiling needs no installation of ROCm.
  }];
  let options = [
    Option<"chip", "chip", "std::string", "\"gfx942\"", "The AMD chip">
  ];
  let dependentDialects = [
    "::mlir::LLVM::LLVMDialect", "::mlir::ROCDL::ROCDLDialect",
    "::mlir::vector::VectorDialect"
  ];
}

def SpecializeAlignmentPass : Pass<"rowq-specialize-alignment", "ModuleOp"> {
  let summary = "Adds a version of each kernel for buffers aligned to 16 bytes";
  let description = [{
    Wide loads need known alignment, and sliced tensors may not have it. The host
    picks a version at each launch. Buffers that are known not to overlap are
    marked `noalias` in both. Kernels are in the LLVM dialect by now.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect"
  ];
}

#endif // ROWQ_CODEGEN_PASSES_TD
