// RUN: rowq-opt %s --rowq-vectorize-tiles | FileCheck %s

func.func @f(%x: tensor<8xf32>, %y: tensor<8xf32>) -> tensor<8xf32> {
  %r = scf.forall (%task) in (1) shared_outs(%out = %y) -> tensor<8xf32> {
    %empty = tensor.empty() : tensor<8xf32>
    %tile = linalg.abs ins(%x : tensor<8xf32>) outs(%empty : tensor<8xf32>) -> tensor<8xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %tile into %out[0] [8] [1] : tensor<8xf32> into tensor<8xf32>
    }
  } {mapping = [#rowq_kernel.tasks<lanes = 1, per_thread = 1>]}
  return %r : tensor<8xf32>
}

// CHECK:      %3 = vector.transfer_read %arg0[%c0], %0 {in_bounds = [true]} : tensor<8xf32>, vector<8xf32>
// CHECK-NEXT: %4 = math.absf %3 : vector<8xf32>
// CHECK-NEXT: %5 = vector.transfer_write %4, %2[%c0] {in_bounds = [true]} : vector<8xf32>, tensor<8xf32>
