// RUN: rowq-opt %s --rowq-expand-kernel-ops --canonicalize | FileCheck %s

func.func @f(%isBad: i1) {
  scf.if %isBad {
    rowq_kernel.report 13()
  }
  return
}

// CHECK:      %0 = arith.xori %arg0, %true : i1
// CHECK-NEXT: cf.assert %0, "an integer op divides by zero"
