// RUN: rowq-opt %s --rowq-vectorize-tiles | FileCheck %s

#tasks = #rowq_kernel.tasks<lanes = 1, per_thread = 2>

// The loop and the branch carry the sum as a vector, and it is written once.
// CHECK-LABEL: @accumulate
// CHECK-SAME:  %[[ROWS:[^:]*]]: tensor<?x8xf32>
// CHECK:       %[[SUM:.*]] = scf.for %[[ROW:.*]] = {{.*}} iter_args(%[[OLD:.*]] = %{{.*}}) -> (vector<8xf32>)
// CHECK-NEXT:    %[[NEXT:.*]] = scf.if %{{.*}} -> (vector<8xf32>)
// CHECK-NEXT:      %[[X:.*]] = vector.transfer_read %[[ROWS]][%[[ROW]], %c0]
// CHECK-NEXT:      %[[NEW:.*]] = arith.addf %[[X]], %[[OLD]]
// CHECK-NEXT:      scf.yield %[[NEW]]
// CHECK-NEXT:    else
// CHECK-NEXT:      scf.yield %[[OLD]]
// CHECK-NEXT:    }
// CHECK-NEXT:    scf.yield %[[NEXT]]
// CHECK:       vector.transfer_write %[[SUM]]
func.func @accumulate(%rows: tensor<?x8xf32>, %count: index, %valid: i1, %out: tensor<8xf32>)
    -> tensor<8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %result = scf.forall (%task) in (1) shared_outs(%shared = %out) -> tensor<8xf32> {
    %empty = tensor.empty() : tensor<8xf32>
    %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<8xf32>) -> tensor<8xf32>
    %sum = scf.for %row = %c0 to %count step %c1 iter_args(%old = %zeros) -> tensor<8xf32> {
      %next = scf.if %valid -> tensor<8xf32> {
        %x = tensor.extract_slice %rows[%row, 0] [1, 8] [1, 1] : tensor<?x8xf32> to tensor<8xf32>
        %new = linalg.add ins(%x, %old : tensor<8xf32>, tensor<8xf32>)
            outs(%empty : tensor<8xf32>) -> tensor<8xf32>
        scf.yield %new : tensor<8xf32>
      } else {
        scf.yield %old : tensor<8xf32>
      }
      scf.yield %next : tensor<8xf32>
    }
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %sum into %shared[0] [8] [1] : tensor<8xf32> into tensor<8xf32>
    }
  } {mapping = [#tasks]}
  return %result : tensor<8xf32>
}

// CHECK-LABEL: @regroup_and_reduce
// CHECK:       %[[BYTES:.*]] = vector.interleave %{{.*}} : vector<8xi8> -> vector<16xi8>
// CHECK-NEXT:  %[[WORDS:.*]] = vector.bitcast %[[BYTES]] : vector<16xi8> to vector<4xi32>
// CHECK-NEXT:  %[[MOST:.*]] = vector.reduction <maxsi>, %[[WORDS]], %c0_i32
// CHECK-NEXT:  memref.store %[[MOST]]
func.func @regroup_and_reduce(%even: tensor<8xi8>, %odd: tensor<8xi8>, %out: memref<i32>) {
  %init = arith.constant dense<0> : tensor<i32>
  scf.forall (%task) in (1) {
    %bytes = rowq_kernel.interleave %even, %odd : tensor<8xi8> to tensor<16xi8>
    %words = rowq_kernel.reinterpret %bytes : tensor<16xi8> to tensor<4xi32>
    %most = linalg.reduce { arith.maxsi } ins(%words : tensor<4xi32>) outs(%init : tensor<i32>)
        dimensions = [0]
    %scalar = tensor.extract %most[] : tensor<i32>
    memref.store %scalar, %out[] : memref<i32>
  } {mapping = [#tasks]}
  return
}

// CHECK-LABEL: @outside_kernels
// CHECK-NEXT:  linalg.add
func.func @outside_kernels(%x: tensor<8xf32>) -> tensor<8xf32> {
  %0 = linalg.add ins(%x, %x : tensor<8xf32>, tensor<8xf32>) outs(%x : tensor<8xf32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}
