// RUN: rowq-opt %s --rowq-make-floats-exact --split-input-file --verify-diagnostics | FileCheck %s

// The device's quotient is an estimate, in a function that all divisions share.
// CHECK-LABEL: gpu.module @division
// CHECK: func.func private @rowq_divide
// CHECK: arith.divf
// CHECK-NOT: func.func private
// CHECK: func.func @f
// CHECK-COUNT-3: call @rowq_divide
// CHECK-NOT: arith.divf
gpu.module @division {
  func.func @f(%x: f32, %y: f32, %v: vector<2xf32>) -> (f32, vector<2xf32>) {
    %0 = arith.divf %x, %y : f32
    %1 = arith.divf %v, %v : vector<2xf32>
    return %0, %1 : f32, vector<2xf32>
  }
}

// -----

// CHECK-LABEL: gpu.module @fma
// CHECK: func.func @exact(%[[X:.*]]: f32, %[[Y:.*]]: f32, %[[Z:.*]]: f32)
// CHECK: %[[PROBE:.*]] = math.fma
// CHECK: %[[FUSES:.*]] = arith.cmpf ogt, %[[PROBE]]
// CHECK: scf.if %[[FUSES]]
// CHECK-NEXT: math.fma %[[X]], %[[Y]], %[[Z]]
// CHECK: else
// CHECK-NEXT: call @rowq_fma(%[[X]], %[[Y]], %[[Z]])
// CHECK: func.func @either_way
// CHECK-NEXT: math.fma {{.*}} fastmath<contract>
// CHECK-NEXT: return
gpu.module @fma {
  func.func @exact(%x: f32, %y: f32, %z: f32) -> f32 {
    %0 = math.fma %x, %y, %z : f32
    return %0 : f32
  }
  func.func @either_way(%x: f32, %y: f32, %z: f32) -> f32 {
    %0 = math.fma %x, %y, %z fastmath<contract> : f32
    return %0 : f32
  }
}

// -----

// CHECK-LABEL: gpu.module @halves
// CHECK-NOT: {{f16|arith.truncf}}
// CHECK: arith.constant 15360 : i16
// CHECK-NOT: {{f16|arith.extf|UnpackHalf}}
// CHECK: arith.mulf
// CHECK-NOT: {{f16|arith.extf|UnpackHalf}}
// CHECK: return
gpu.module @halves {
  func.func @f(%x: f32, %which: i1) -> f32 {
    %half = arith.truncf %x : f32 to f16
    %one = arith.constant 1.0 : f16
    %either = arith.select %which, %half, %one : f16
    %wide = arith.extf %either : f16 to f32
    return %wide : f32
  }
}

// -----

gpu.module @rounding_mode {
  func.func @f(%x: f32) {
    // expected-error @+1 {{'arith.truncf' op is not available on Vulkan from 'f32' to 'f16'}}
    %0 = arith.truncf %x upward : f32 to f16
    return
  }
}
