// RUN: rowq-opt %s --rowq-lower-accesses | FileCheck %s

func.func @f(%x: memref<?xf32>, %i: index, %pad: f32) -> vector<8xf32> {
  %y = vector.transfer_read %x[%i], %pad {in_bounds = [true]} : memref<?xf32>, vector<8xf32>
  return %y : vector<8xf32>
}

// CHECK:      %0 = vector.load %arg0[%arg1] : memref<?xf32>, vector<8xf32>
