// RUN: rowq-opt %s --transform-interpreter --canonicalize --cse --symbol-dce -o %t
// RUN: FileCheck %s < %t
// DEFINE: %{table} = --input='dense<[[1, 2], [10, 20], [-5, 6]]> : tensor<3x2xi8>' \
// DEFINE:   --input='dense<[0.5, 1.0, 2.0]> : tensor<3xf32>'
// DEFINE: %{indices} = --input='dense<[0, 1, 2, 2, 1, 0]> : tensor<6xi32>'
// RUN: rowq-run %t --function=ragged %{table} %{indices} \
// RUN:   --input='dense<[0, 2, 2, 3, 4]> : tensor<5xi32>' | FileCheck %s --check-prefix=RAGGED
// RUN: not rowq-run %t --function=ragged %{table} %{indices} \
// RUN:   --input='dense<[0, 2, 7, 3, 4]> : tensor<5xi32>' 2>&1 | FileCheck %s --check-prefix=BAD
// RUN: rowq-run %t --function=relu %{table} %{indices} \
// RUN:   --input='dense<[0, 2, 2, 3, 6]> : tensor<5xi32>' | FileCheck %s --check-prefix=RELU

// The last bag of a tile ends where the next tile starts, and only the last of all runs on.
// CHECK-LABEL: @ragged(
// CHECK-SAME:  %[[CODES:[^:]*]]: {{.*}}, %[[INDICES:[^:]*]]: tensor<?xi32>, %{{[^:]*}}: tensor<?xi32>)
// CHECK:       scf.for
// CHECK:         %[[BOUNDS:.*]] = tensor.generate
// CHECK:         rowq.scaled_embedding_bag <sum> %[[CODES]] {{.*}} indices(%[[INDICES]]) offsets(%[[BOUNDS]]) include_last_offset
// CHECK:         tensor.insert_slice
// CHECK-NOT:   rowq.
// RAGGED: float32[5, 2] {{\[}}[10.5, 21], [0, 0], [-10, 12], [-10, 12], [10.5, 21]]
// BAD: offset 7 at position
func.func @ragged(%codes: tensor<?x2xi8>, %scale: tensor<?xf32>, %indices: tensor<?xi32>,
                  %offsets: tensor<?xi32>) -> tensor<?x2xf32> {
  %0 = rowq.scaled_embedding_bag <sum> %codes code <i8> scale(%scale)
      indices(%indices) offsets(%offsets) {ragged}
      : (tensor<?x2xi8>, tensor<?xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x2xf32>
  return %0 : tensor<?x2xf32>
}

// CHECK-LABEL: @relu(
// CHECK-NOT:   rowq.
// CHECK:       scf.forall
// CHECK:         %[[BOUNDS:.*]] = tensor.extract_slice {{.*}} to tensor<3xi32>
// CHECK:         %[[TILE:.*]] = rowq.scaled_embedding_bag {{.*}} offsets(%[[BOUNDS]]) {{.*}} -> tensor<2x2xf32>
// CHECK:         linalg.max ins(%[[TILE]],
// RELU: float32[4, 2] {{\[}}[10.5, 21], [0, 0], [0, 12], [0.5, 33]]
func.func @relu(%codes: tensor<?x2xi8>, %scale: tensor<?xf32>, %indices: tensor<?xi32>,
                %offsets: tensor<5xi32>) -> tensor<4x2xf32> {
  %0 = rowq.scaled_embedding_bag <sum> %codes code <i8> scale(%scale)
      indices(%indices) offsets(%offsets) include_last_offset {producer}
      : (tensor<?x2xi8>, tensor<?xf32>, tensor<?xi32>, tensor<5xi32>) -> tensor<4x2xf32>
  %zero = arith.constant dense<0.0> : tensor<4x2xf32>
  %empty = tensor.empty() : tensor<4x2xf32>
  %1 = linalg.max ins(%0, %zero : tensor<4x2xf32>, tensor<4x2xf32>) outs(%empty : tensor<4x2xf32>)
      -> tensor<4x2xf32>
  return %1 : tensor<4x2xf32>
}

!op = !transform.any_op
module @script attributes {transform.with_named_sequence, sym_visibility = "private"} {
  transform.named_sequence @__transform_main(%root: !op) {
    %ragged = transform.structured.match attributes {ragged} in %root : (!op) -> !op
    %a:2 = transform.structured.tile_using_for %ragged tile_sizes [2] : (!op) -> (!op, !op)

    %max = transform.structured.match ops {["linalg.max"]} in %root : (!op) -> !op
    %bag = transform.structured.match attributes {producer} in %root : (!op) -> !op
    %tile, %loop = transform.structured.tile_using_forall %max tile_sizes [2] : (!op) -> (!op, !op)
    %b:2 = transform.structured.fuse_into_containing_op %bag into %loop : (!op, !op) -> (!op, !op)
    transform.yield
  }
}
