// RUN: rowq-opt %s --rowq-lower-accesses | FileCheck %s

// CHECK-LABEL: @transfers
// CHECK-NEXT:  %[[X:.*]] = vector.load %{{.*}} : memref<?x68xi8>, vector<8xi8>
// CHECK-NEXT:  vector.store %[[X]], %{{.*}} : memref<?xi8>, vector<8xi8>
func.func @transfers(%from: memref<?x68xi8>, %to: memref<?xi8>, %at: index, %padding: i8) {
  %0 = vector.transfer_read %from[%at, %at], %padding {in_bounds = [true]}
      : memref<?x68xi8>, vector<8xi8>
  vector.transfer_write %0, %to[%at] {in_bounds = [true]} : vector<8xi8>, memref<?xi8>
  return
}

// CHECK-LABEL: @two_dynamic_sizes
// CHECK-SAME:  %[[ROWS:[^:]*]]: index, %[[COLUMNS:[^:]*]]: index
// CHECK:       memref.reinterpret_cast %{{.*}} to offset: [0],
// CHECK-SAME:  sizes: [%[[ROWS]], %[[COLUMNS]]], strides: [%[[COLUMNS]], 1]
func.func @two_dynamic_sizes(%x: memref<?xf32>, %rows: index, %columns: index) -> memref<?x?xf32> {
  %0 = memref.expand_shape %x [[0, 1]] output_shape [%rows, %columns]
      : memref<?xf32> into memref<?x?xf32>
  return %0 : memref<?x?xf32>
}

// CHECK-LABEL: @one_dynamic_size
// CHECK-NEXT:  memref.expand_shape
func.func @one_dynamic_size(%x: memref<?xf32>, %rows: index) -> memref<?x4xf32> {
  %0 = memref.expand_shape %x [[0, 1]] output_shape [%rows, 4] : memref<?xf32> into memref<?x4xf32>
  return %0 : memref<?x4xf32>
}

// CHECK-LABEL: @gaps
// CHECK:       %[[A:.*]] = memref.load %{{.*}}[%[[AT:arg1]]]
// CHECK:       %[[NEXT:.*]] = arith.addi %[[AT]], %c1
// CHECK:       %[[B:.*]] = memref.load %{{.*}}[%[[NEXT]]]
// CHECK:       vector.from_elements %[[A]], %[[B]]
func.func @gaps(%from: memref<?xf32, strided<[2]>>, %at: index, %padding: f32) -> vector<2xf32> {
  %0 = vector.transfer_read %from[%at], %padding {in_bounds = [true]}
      : memref<?xf32, strided<[2]>>, vector<2xf32>
  return %0 : vector<2xf32>
}
