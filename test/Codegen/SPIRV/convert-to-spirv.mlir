// RUN: rowq-opt %s --rowq-convert-to-spirv | FileCheck %s --implicit-check-not=Denorm
// RUN: rowq-opt %s --rowq-convert-to-spirv=subnormals | FileCheck %s --check-prefix=SUBNORMALS

// CHECK-LABEL: gpu.module @floats
// CHECK: func.func private @kernel()
// CHECK: spirv.module Logical GLSL450 requires
// CHECK-SAME: <v1.5, [Shader, RoundingModeRTE, SignedZeroInfNanPreserve], []>
// CHECK: spirv.FMul {{.*}} {no_contraction}
// CHECK: spirv.GL.Fma {{.*}} {no_contraction}
// CHECK: spirv.GL.RoundEven
// CHECK: spirv.EntryPoint "GLCompute" @kernel
// CHECK-NEXT: spirv.ExecutionMode @kernel "LocalSize", 128, 1, 1
// CHECK-NEXT: spirv.ExecutionMode @kernel "RoundingModeRTE", 32
// CHECK-NEXT: spirv.ExecutionMode @kernel "SignedZeroInfNanPreserve", 32
// SUBNORMALS: SignedZeroInfNanPreserve, DenormPreserve]
// SUBNORMALS: spirv.ExecutionMode @kernel "DenormPreserve", 32
gpu.module @floats {
  func.func @arithmetic(%x: f32) -> f32 {
    %0 = arith.mulf %x, %x : f32
    %1 = math.fma %0, %x, %x : f32
    %2 = math.roundeven %1 : f32
    return %2 : f32
  }
  func.func @kernel() attributes {gpu.kernel, rowq_kernel.interface = {workgroup_size = 128}} {
    return
  }
}

// CHECK-LABEL: gpu.module @capabilities
// CHECK: SignedZeroInfNanPreserve, GroupNonUniformShuffle, Int8, Float64], []>
// CHECK: spirv.ExecutionMode @kernel "RoundingModeRTE", 64
gpu.module @capabilities {
  func.func @f(%x: i32) -> f64 {
    %c1 = arith.constant 1 : i32
    %c8 = arith.constant 8 : i32
    %other, %valid = gpu.shuffle xor %x, %c1, %c8 : i32
    %byte = arith.trunci %other : i32 to i8
    %wide = arith.sitofp %byte : i8 to f64
    return %wide : f64
  }
  func.func @kernel() attributes {gpu.kernel, rowq_kernel.interface = {workgroup_size = 8}} {
    return
  }
}

// Only a kernel that shuffles needs full subgroups, and it counts its threads by them.
// CHECK-LABEL: gpu.module @subgroups
// CHECK: func.func private @shuffles() {{.*}}full_subgroups = true
// CHECK: func.func private @plain() {{.*}}interface = {workgroup_size
// CHECK: spirv.func @shuffles
// CHECK: addressof @__builtin__NumSubgroups__
// CHECK: addressof @__builtin__SubgroupId__
// CHECK: addressof @__builtin__SubgroupLocalInvocationId__
// CHECK-NOT: @__builtin__LocalInvocationId__
// CHECK: spirv.func @plain
// CHECK: addressof @__builtin__LocalInvocationId__
gpu.module @subgroups {
  func.func @shuffles() attributes {gpu.kernel, rowq_kernel.interface = {workgroup_size = 128}} {
    %c1 = arith.constant 1 : i32
    %c8 = arith.constant 8 : i32
    %thread = gpu.thread_id x
    %own = arith.index_cast %thread : index to i32
    %other, %valid = gpu.shuffle xor %own, %c1, %c8 : i32
    return
  }
  func.func @plain() attributes {gpu.kernel, rowq_kernel.interface = {workgroup_size = 128}} {
    %thread = gpu.thread_id x
    return
  }
}

// Mesa 22 miscompiles some comparisons of an OpSConvert to 64 bits.
// CHECK-LABEL: gpu.module @sign_extension
// CHECK: %[[MOVED:.*]] = spirv.BitwiseXor
// CHECK: %[[WIDE:.*]] = spirv.UConvert %[[MOVED]] : i32 to i64
// CHECK: %[[BIT:.*]] = spirv.Constant 2147483648 : i64
// CHECK: %[[RESULT:.*]] = spirv.ISub %[[WIDE]], %[[BIT]]
// CHECK: spirv.ReturnValue %[[RESULT]]
gpu.module @sign_extension {
  func.func @f(%x: i32) -> i64 {
    %0 = arith.extsi %x : i32 to i64
    return %0 : i64
  }
}
