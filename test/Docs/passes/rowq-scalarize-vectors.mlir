// RUN: rowq-opt %s --rowq-scalarize-vectors | FileCheck %s

func.func @f(%x: f32, %y: f32) -> f32 {
  %both = vector.from_elements %x, %y : vector<2xf32>
  %squares = arith.mulf %both, %both : vector<2xf32>
  %sum = vector.reduction <add>, %squares : vector<2xf32> into f32
  return %sum : f32
}

// CHECK:      %0 = arith.mulf %arg0, %arg0 : f32
// CHECK-NEXT: %1 = arith.mulf %arg1, %arg1 : f32
// CHECK-NEXT: %2 = arith.addf %0, %1 : f32
