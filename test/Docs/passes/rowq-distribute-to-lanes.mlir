// RUN: rowq-opt %s --rowq-distribute-to-lanes --canonicalize --cse | FileCheck %s

func.func @f(%x: memref<?x64xf32>, %y: memref<?x64xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  scf.forall (%task) in (%n) {
    %row = vector.load %x[%task, %c0] : memref<?x64xf32>, vector<64xf32>
    vector.store %row, %y[%task, %c0] : memref<?x64xf32>, vector<64xf32>
  } {mapping = [#rowq_kernel.tasks<lanes = 16, per_thread = 1>]}
  return
}

// CHECK:      gpu.launch blocks(%arg3, {{.*}}) threads(%arg6, {{.*}}) {
// CHECK-NEXT:   %2 = arith.muli %arg3, %c8 : index
// CHECK-NEXT:   %3 = arith.divui %arg6, %c16 : index
// CHECK-NEXT:   %4 = arith.addi %2, %3 : index
// CHECK-NEXT:   %5 = arith.cmpi slt, %4, %arg2 : index
// CHECK-NEXT:   scf.if %5 {
// CHECK-NEXT:     %6 = arith.remui %arg6, %c16 : index
// CHECK-NEXT:     %7 = arith.muli %6, %c4 : index
// CHECK-NEXT:     %8 = vector.load %arg0[%4, %7] : memref<?x64xf32>, vector<4xf32>
// CHECK-NEXT:     vector.store %8, %arg1[%4, %7] : memref<?x64xf32>, vector<4xf32>
// CHECK-NEXT:   }
