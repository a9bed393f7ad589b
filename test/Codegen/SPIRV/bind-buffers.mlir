// RUN: rowq-opt %s --rowq-bind-buffers --split-input-file --verify-diagnostics | FileCheck %s

// Rows of 68 bytes start at multiples of 4, and those of 128 at multiples of 16.
// CHECK-LABEL: func.func @widest_words
// CHECK-SAME: (%[[IN:.*]]: memref<?x68xi8>, %[[OUT:.*]]: memref<?x128xi8>, %[[ROW:.*]]: index)
// CHECK: %[[FROM:.*]] = memref.extract_aligned_pointer_as_index %[[IN]]
// CHECK: %[[TO:.*]] = memref.extract_aligned_pointer_as_index %[[OUT]]
// CHECK: gpu.launch_func @kernels::@copy
// CHECK-SAME: args(%[[FROM]] : index, %{{[^ ]*}} : index, %[[TO]] : index, %{{[^ ]*}} : index, %[[ROW]] : index)
// CHECK-DAG: spirv.GlobalVariable @copy_buffer0_by4 bind(0, 0) {non_writable, restrict}
// CHECK-DAG: spirv.GlobalVariable @copy_buffer1_by16 bind(0, 1) {restrict}
// CHECK-DAG: spirv.GlobalVariable @copy_pushed_by8 : {{.*}}array<2 x vector<2xi32>{{.*}}PushConstant>
// CHECK: func.func @copy()
// CHECK-SAME: {access = "read", binding = 0 : i64, holds = "tensor"}
// CHECK-SAME: {access = "write", binding = 1 : i64, holds = "tensor"}
// CHECK-SAME: push_constant_words = 2 : i64, words = 2 : i64, workgroup_size = 64
// CHECK-COUNT-4: spirv.Load "StorageBuffer" %{{.*}} : i32
// CHECK: spirv.Store "StorageBuffer" {{.*}} : vector<4xi32>
module attributes {gpu.container_module} {
  func.func @widest_words(%in: memref<?x68xi8>, %out: memref<?x128xi8>, %row: index) {
    %c1 = arith.constant 1 : index
    %c64 = arith.constant 64 : index
    gpu.launch_func @kernels::@copy blocks in (%c1, %c1, %c1) threads in (%c64, %c1, %c1)
        args(%in : memref<?x68xi8>, %out : memref<?x128xi8>, %row : index)
    return
  }
  gpu.module @kernels {
    gpu.func @copy(%in: memref<?x68xi8>, %out: memref<?x128xi8>, %row: index) kernel {
      %c0 = arith.constant 0 : index
      %block = gpu.block_id x
      %0 = vector.load %in[%block, %c0] : memref<?x68xi8>, vector<16xi8>
      vector.store %0, %out[%block, %c0] : memref<?x128xi8>, vector<16xi8>
      %byte = arith.index_cast %row : index to i8
      %1 = vector.broadcast %byte : i8 to vector<16xi8>
      vector.store %1, %out[%c0, %c0] : memref<?x128xi8>, vector<16xi8>
      gpu.return
    }
  }
}

// -----

// CHECK-LABEL: func.func @dynamic_width
// CHECK: arith.andi %{{.*}}, %c3
// CHECK: scf.if
// CHECK: gpu.launch_func @kernels::@clear_aligned
// CHECK: else
// CHECK: gpu.launch_func @kernels::@clear blocks
// CHECK: func.func @clear_aligned()
// CHECK: spirv.Store "StorageBuffer" {{.*}} : vector<4xi32>
// CHECK: func.func @clear()
// CHECK-COUNT-4: spirv.Store "StorageBuffer" {{.*}} : i32
module attributes {gpu.container_module} {
  func.func @dynamic_width(%out: memref<?x?xf32>) {
    %c1 = arith.constant 1 : index
    gpu.launch_func @kernels::@clear blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
        args(%out : memref<?x?xf32>)
    return
  }
  gpu.module @kernels {
    gpu.func @clear(%out: memref<?x?xf32>) kernel {
      %c0 = arith.constant 0 : index
      %zeros = arith.constant dense<0.0> : vector<4xf32>
      %block = gpu.block_id x
      vector.store %zeros, %out[%block, %c0] : memref<?x?xf32>, vector<4xf32>
      gpu.return
    }
  }
}

// -----

// CHECK-LABEL: func.func @constant
// CHECK-NOT: memref.global
// CHECK: func.func @look_up()
// CHECK-SAME: {access = "read", binding = 1 : i64, contents = "0201FFFF", holds = "constant"}
module attributes {gpu.container_module} {
  func.func @constant(%out: memref<2xi16>) {
    %c1 = arith.constant 1 : index
    gpu.launch_func @kernels::@look_up blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
        args(%out : memref<2xi16>)
    return
  }
  gpu.module @kernels {
    memref.global "private" constant @table : memref<2xi16> = dense<[258, -1]>
    gpu.func @look_up(%out: memref<2xi16>) kernel {
      %i = gpu.thread_id x
      %table = memref.get_global @table : memref<2xi16>
      %0 = memref.load %table[%i] : memref<2xi16>
      memref.store %0, %out[%i] : memref<2xi16>
      gpu.return
    }
  }
}

// -----

module attributes {gpu.container_module} {
  func.func @dynamic_workgroup(%n: index) {
    // expected-error @+1 {{needs a constant workgroup size}}
    gpu.launch_func @kernels::@empty blocks in (%n, %n, %n) threads in (%n, %n, %n)
    return
  }
  gpu.module @kernels {
    gpu.func @empty() kernel {
      gpu.return
    }
  }
}

// -----

module attributes {gpu.container_module} {
  func.func @allocation() {
    %c1 = arith.constant 1 : index
    gpu.launch_func @kernels::@allocate blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
    return
  }
  gpu.module @kernels {
    gpu.func @allocate() kernel {
      // expected-error @+1 {{'memref.alloc' op cannot handle a buffer on Vulkan}}
      %0 = memref.alloc() : memref<4xf32>
      gpu.return
    }
  }
}

// -----

// A binding cannot be picked at run time, so the access branches instead.
// CHECK-LABEL: func.func @picked
// CHECK: func.func @store()
// CHECK-NOT: scf.index_switch
// CHECK: scf.if
// CHECK: spirv.mlir.addressof @store_buffer1_by4
// CHECK: else
// CHECK: spirv.mlir.addressof @store_buffer0_by4
module attributes {gpu.container_module} {
  func.func @picked(%a: memref<i32>, %b: memref<i32>) {
    %c1 = arith.constant 1 : index
    gpu.launch_func @kernels::@store blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
        args(%a : memref<i32>, %b : memref<i32>)
    return
  }
  gpu.module @kernels {
    gpu.func @store(%a: memref<i32>, %b: memref<i32>) kernel {
      %block = gpu.block_id x
      %either = scf.index_switch %block -> memref<i32>
      case 1 {
        scf.yield %b : memref<i32>
      }
      default {
        scf.yield %a : memref<i32>
      }
      %zero = arith.constant 0 : i32
      memref.store %zero, %either[] : memref<i32>
      gpu.return
    }
  }
}
