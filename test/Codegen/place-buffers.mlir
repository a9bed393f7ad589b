// RUN: rowq-opt %s --rowq-place-buffers | FileCheck %s

// CHECK-LABEL: @built_in_place
// CHECK-SAME:  (%{{.*}}: index, %{{.*}}: f32, %[[OUT:.*]]: memref<?xf32>) attributes
// CHECK-NEXT:  linalg.fill {{.*}} outs(%[[OUT]] :
// CHECK-NEXT:  return
func.func @built_in_place(%size: index, %x: f32) -> memref<?xf32> attributes {rowq_kernel.entry} {
  %0 = memref.alloc(%size) : memref<?xf32>
  linalg.fill ins(%x : f32) outs(%0 : memref<?xf32>)
  return %0 : memref<?xf32>
}

// CHECK-LABEL: @reshaped
// CHECK-SAME:  %[[OUT:[^:]*]]: memref<2x3xf32>)
// CHECK-NEXT:  %[[FLAT:.*]] = memref.reinterpret_cast %[[OUT]] to offset: [0], sizes: [6], strides: [1]
// CHECK-NEXT:  linalg.fill {{.*}} outs(%[[FLAT]] :
// CHECK-NEXT:  return
func.func @reshaped(%x: f32) -> memref<2x3xf32> attributes {rowq_kernel.entry} {
  %0 = memref.alloc() : memref<6xf32>
  linalg.fill ins(%x : f32) outs(%0 : memref<6xf32>)
  %1 = memref.expand_shape %0 [[0, 1]] output_shape [2, 3] : memref<6xf32> into memref<2x3xf32>
  return %1 : memref<2x3xf32>
}

// CHECK-LABEL: @argument_and_repeat
// CHECK-SAME:  (%[[IN:.*]]: memref<4xf32>, %{{.*}}: f32,
// CHECK-SAME:  %[[A:.*]]: memref<4xf32>, %[[B:.*]]: memref<4xf32>, %[[C:.*]]: memref<4xf32>)
// CHECK-NEXT:  linalg.fill {{.*}} outs(%[[B]] :
// CHECK-NEXT:  linalg.copy ins(%[[IN]] : memref<4xf32>) outs(%[[A]] :
// CHECK-NEXT:  linalg.copy ins(%[[B]] : memref<4xf32>) outs(%[[C]] :
func.func @argument_and_repeat(%in: memref<4xf32>, %x: f32)
    -> (memref<4xf32>, memref<4xf32>, memref<4xf32>) attributes {rowq_kernel.entry} {
  %0 = memref.alloc() : memref<4xf32>
  linalg.fill ins(%x : f32) outs(%0 : memref<4xf32>)
  return %in, %0, %0 : memref<4xf32>, memref<4xf32>, memref<4xf32>
}

// CHECK-LABEL: @temporary
// CHECK-NEXT:  %[[TEMPORARY:.*]] = memref.alloc()
// CHECK-NOT:   memref.alloc
// CHECK:       linalg.exp ins(%[[TEMPORARY]] :
// CHECK-NEXT:  memref.dealloc %[[TEMPORARY]]
// CHECK-NEXT:  return
func.func @temporary(%x: f32) -> memref<4xf32> attributes {rowq_kernel.entry} {
  %0 = memref.alloc() : memref<4xf32>
  %1 = memref.alloc() : memref<4xf32>
  linalg.fill ins(%x : f32) outs(%0 : memref<4xf32>)
  linalg.exp ins(%0 : memref<4xf32>) outs(%1 : memref<4xf32>)
  return %1 : memref<4xf32>
}

// CHECK-LABEL: @no_entry_point() -> memref<4xf32>
// CHECK-NEXT:  %[[RESULT:.*]] = memref.alloc()
// CHECK-NEXT:  return %[[RESULT]]
func.func @no_entry_point() -> memref<4xf32> {
  %0 = memref.alloc() : memref<4xf32>
  return %0 : memref<4xf32>
}

// CHECK-LABEL: @temporaries_of_a_task
// CHECK:       scf.forall
// CHECK-NEXT:    memref.alloca() : memref<64xf32>
// CHECK:         %[[LARGE:.*]] = memref.alloc() : memref<1000000xf32>
// CHECK:         memref.dealloc %[[LARGE]]
func.func @temporaries_of_a_task(%tasks: index, %x: f32, %out: memref<?xf32>) {
  scf.forall (%task) in (%tasks) {
    %large = memref.alloc() : memref<1000000xf32>
    %small = memref.alloc() : memref<64xf32>
    linalg.fill ins(%x : f32) outs(%small : memref<64xf32>)
    linalg.fill ins(%x : f32) outs(%large : memref<1000000xf32>)
    %0 = memref.load %small[%task] : memref<64xf32>
    %1 = memref.load %large[%task] : memref<1000000xf32>
    %2 = arith.addf %0, %1 : f32
    memref.store %2, %out[%task] : memref<?xf32>
  } {mapping = [#rowq_kernel.tasks<lanes = 1, per_thread = 1>]}
  return
}
