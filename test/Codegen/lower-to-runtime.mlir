// RUN: rowq-opt %s --split-input-file --rowq-lower-to-runtime \
// RUN:   | FileCheck %s --check-prefixes=CHECK,RUNTIME
// RUN: rowq-opt %s --split-input-file --rowq-lower-to-runtime=standalone \
// RUN:   | FileCheck %s --check-prefixes=CHECK,ALONE

// A buffer is an address and its dynamic sizes. A scalar is one word.
// CHECK-LABEL: func.func @words
// CHECK-SAME:  (%[[WORDS:.*]]: !llvm.ptr) {
// CHECK:       llvm.getelementptr %[[WORDS]][0] : (!llvm.ptr) -> !llvm.ptr, i64
// CHECK-NEXT:  llvm.load {{.*}} -> !llvm.ptr
// CHECK:       llvm.getelementptr %[[WORDS]][1]
// CHECK-NEXT:  %[[ROWS:.*]] = llvm.load {{.*}} -> i64
// CHECK:       llvm.insertvalue %[[ROWS]], %{{.*}}[3, 0]
// CHECK:       llvm.getelementptr %[[WORDS]][2]
// CHECK-NEXT:  %[[X:.*]] = llvm.load {{.*}} -> f32
// CHECK:       llvm.getelementptr %[[WORDS]][3]
// CHECK-NEXT:  llvm.load {{.*}} -> !llvm.ptr
// CHECK-NOT:   llvm.load
// CHECK:       linalg.fill ins(%[[X]] :
func.func @words(%out: memref<?x8xf32>, %x: f32, %record: memref<8xi32>)
    attributes {rowq_kernel.entry} {
  linalg.fill ins(%x : f32) outs(%out : memref<?x8xf32>)
  return
}

// Without the runtime, the code itself records the fault and frees what it holds.
// CHECK-LABEL:  func.func @no_memory
// CHECK:        %[[FREED:.*]] = memref.alloc() : memref<1xf32>
// CHECK:        %[[HELD:.*]] = memref.alloc() : memref<2xf32>
// CHECK:        %[[LAST:.*]] = memref.alloc() : memref<3xf32>
// CHECK-NEXT:   memref.extract_aligned_pointer_as_index %[[LAST]]
// CHECK:        cf.cond_br %{{.*}}, ^[[EXIT:.*]], ^
// CHECK-NEXT:   ^[[EXIT]]:
// RUNTIME-NEXT: return
// ALONE:        memref.store %c1_i32
// ALONE:        memref.store %c11_i32
// ALONE-NEXT:   memref.dealloc %[[HELD]]
// ALONE-NEXT:   return
func.func @no_memory(%record: memref<8xi32>) attributes {rowq_kernel.entry} {
  %freed = memref.alloc() : memref<1xf32>
  %held = memref.alloc() : memref<2xf32>
  memref.dealloc %freed : memref<1xf32>
  %last = memref.alloc() : memref<3xf32>
  memref.dealloc %held : memref<2xf32>
  memref.dealloc %last : memref<3xf32>
  return
}

// CHECK-LABEL: func.func @no_entry_point(%{{.*}}: memref<?xf32>)
// CHECK-NOT:   rowq_launch
func.func @no_entry_point(%x: memref<?xf32>) {
  return
}

// -----

// Kernels are numbered as they are first launched. A buffer of rank 1 is five words.
// CHECK-LABEL: rowq_kernel.kernels = ["fill", "idle"]
// CHECK:       %[[WORDS:.*]] = llvm.alloca %c6_i64 x i64
// CHECK-COUNT-6: llvm.store
// CHECK:       call @rowq_launch(%c0_i64{{[_0-9]*}}, %{{.*}}, %c128_i64{{[_0-9]*}}, %c6_i64, %[[WORDS]])
// CHECK:       call @rowq_launch(%c1_i64
// CHECK:       func.func private @rowq_launch(i64, i64, i64, i64, !llvm.ptr)
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @idle() kernel {
      gpu.return
    }
    gpu.func @fill(%out: memref<?xf32>, %x: f32) kernel {
      gpu.return
    }
  }
  func.func @launches(%out: memref<?xf32>, %x: f32, %groups: index) {
    %c1 = arith.constant 1 : index
    %c128 = arith.constant 128 : index
    gpu.launch_func @kernels::@fill blocks in (%groups, %c1, %c1) threads in (%c128, %c1, %c1)
        args(%out : memref<?xf32>, %x : f32)
    gpu.launch_func @kernels::@idle blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
    return
  }
}
