// RUN: rowq-opt %s --rowq-lower-reports --canonicalize | FileCheck %s

// Only the thread that claims the record fills it in: the fault, then each
// detail as two words.
// CHECK-LABEL: @report
// CHECK-SAME:  (%[[ROW:.*]]: i64, %[[RECORD:.*]]: memref<8xi32>)
// CHECK:       %[[OLD:.*]] = memref.atomic_rmw assign %c1_i32, %[[RECORD]][%c0]
// CHECK-NEXT:  %[[FIRST:.*]] = arith.cmpi eq, %[[OLD]], %c0_i32
// CHECK-NEXT:  scf.if %[[FIRST]]
// CHECK-NEXT:    memref.store %c5_i32, %[[RECORD]][%c1]
// CHECK-NEXT:    %[[LOW:.*]] = arith.trunci %[[ROW]]
// CHECK-NEXT:    memref.store %[[LOW]], %[[RECORD]][%c2]
// CHECK-NEXT:    %[[SHIFTED:.*]] = arith.shrui %[[ROW]], %c32_i64
// CHECK-NEXT:    %[[HIGH:.*]] = arith.trunci %[[SHIFTED]]
// CHECK-NEXT:    memref.store %[[HIGH]], %[[RECORD]][%c3]
// CHECK-NEXT:  }
func.func @report(%row: i64) attributes {rowq_kernel.entry} {
  rowq_kernel.report 5(%row)
  return
}

// An assertion must not end the caller's process.
// CHECK-LABEL: @assertion
// CHECK-SAME:  (%[[HOLDS:.*]]: i1, %[[RECORD:.*]]: memref<8xi32>)
// CHECK:       %[[FAILS:.*]] = arith.xori %[[HOLDS]], %true
// CHECK-NEXT:  scf.if %[[FAILS]]
// CHECK:         memref.store %c10_i32, %[[RECORD]][%c1]
// CHECK-NOT:   cf.assert
func.func @assertion(%holds: i1) attributes {rowq_kernel.entry} {
  cf.assert %holds, "it holds"
  return
}

// CHECK-LABEL: @nothing_to_report(%{{.*}}: memref<8xi32>)
func.func @nothing_to_report() attributes {rowq_kernel.entry} {
  return
}

// CHECK-LABEL: @no_entry_point(%{{[^:]*}}: i64)
// CHECK:       cf.assert %false, "row ? cannot be represented
func.func @no_entry_point(%row: i64) {
  rowq_kernel.report 5(%row)
  return
}
