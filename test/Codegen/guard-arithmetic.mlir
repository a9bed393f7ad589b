// RUN: rowq-opt %s --rowq-guard-arithmetic --split-input-file --verify-diagnostics | FileCheck %s

// docs/abi.md lists the numbers of the faults.

// CHECK-LABEL: @unsigned
// CHECK-SAME:  %[[X:.*]]: i32, %[[Y:.*]]: i32
// CHECK:       %[[BAD:.*]] = arith.cmpi eq, %[[Y]], %c0
// CHECK-NEXT:  scf.if %[[BAD]]
// CHECK-NEXT:    rowq_kernel.report 13()
// CHECK:       %[[SAFE:.*]] = arith.select %[[BAD]], %c1{{.*}}, %[[Y]]
// CHECK-NEXT:  arith.divui %[[X]], %[[SAFE]]
func.func @unsigned(%x: i32, %y: i32) -> i32 {
  %0 = arith.divui %x, %y : i32
  return %0 : i32
}

// CHECK-LABEL: @safe_constants
// CHECK-NEXT:  arith.constant 3
// CHECK-NEXT:  arith.divsi
// CHECK-NEXT:  arith.shli
// CHECK-NEXT:  return
func.func @safe_constants(%x: i32) -> i32 {
  %c3 = arith.constant 3 : i32
  %0 = arith.divsi %x, %c3 : i32
  %1 = arith.shli %0, %c3 : i32
  return %1 : i32
}

// CHECK-LABEL: @parallel_steps
// CHECK:       rowq_kernel.report 16
// CHECK:       scf.forall
// CHECK:       rowq_kernel.report 16
// CHECK:       scf.parallel
func.func @parallel_steps(%n: index, %step: index) {
  scf.forall (%i) = (0) to (%n) step (%step) {}
  scf.parallel (%i) = (%n) to (%n) step (%step) {}
  return
}

// -----

func.func @static_step() {
  // expected-error @below {{has the step 0, expected a positive number}}
  scf.forall (%i) = (0) to (8) step (0) {}
  return
}
