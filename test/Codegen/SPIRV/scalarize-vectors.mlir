// RUN: rowq-opt %s --rowq-scalarize-vectors --canonicalize --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s

// CHECK-LABEL: @loop
// CHECK-SAME: (%[[X:.*]]: f32, %[[Y:.*]]: f32, %{{.*}}: index)
// CHECK: %[[R:.*]]:2 = scf.for {{.*}} iter_args(%[[A:.*]] = %[[X]], %[[B:.*]] = %[[Y]]) -> (f32, f32)
// CHECK-NEXT: %[[C:.*]] = arith.mulf %[[A]], %[[Y]] : f32
// CHECK-NEXT: %[[D:.*]] = arith.mulf %[[B]], %[[Y]] : f32
// CHECK-NEXT: scf.yield %[[C]], %[[D]]
// CHECK: %[[SUM:.*]] = arith.addf %[[R]]#0, %[[R]]#1
// CHECK: return %[[SUM]]
func.func @loop(%x: f32, %y: f32, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %start = vector.from_elements %x, %y : vector<2xf32>
  %factor = vector.broadcast %y : f32 to vector<2xf32>
  %end = scf.for %i = %c0 to %n step %c1 iter_args(%v = %start) -> vector<2xf32> {
    %next = arith.mulf %v, %factor : vector<2xf32>
    scf.yield %next : vector<2xf32>
  }
  %sum = vector.reduction <add>, %end : vector<2xf32> into f32
  return %sum : f32
}

// The bytes 1, 2, 3, 4 and 5, 6, 7, 8 interleave to 0x0501, 0x0602, 0x0703, 0x0804.
// CHECK-LABEL: @little_endian
// CHECK: %[[THIRD:.*]] = arith.constant 1795 : i16
// CHECK: return %[[THIRD]]
func.func @little_endian() -> i16 {
  %word = arith.constant dense<0x04030201> : vector<1xi32>
  %even = vector.bitcast %word : vector<1xi32> to vector<4xi8>
  %odd = arith.constant dense<[5, 6, 7, 8]> : vector<4xi8>
  %both = vector.interleave %even, %odd : vector<4xi8> -> vector<8xi8>
  %halves = vector.bitcast %both : vector<8xi8> to vector<4xi16>
  %third = vector.extract %halves[2] : i16 from vector<4xi16>
  return %third : i16
}

// -----

func.func @no_rule(%memory: memref<4xf32>, %i: index) {
  // expected-error @+1 {{failed to legalize operation 'vector.load'}}
  %0 = vector.load %memory[%i] : memref<4xf32>, vector<4xf32>
  return
}
