// RUN: rowq-opt %s --transform-interpreter --canonicalize --cse --symbol-dce -o %t
// RUN: FileCheck %s < %t
// RUN: mlir-opt --load-dialect-plugin=%{build}/lib/RowQPlugin.so %s \
// RUN:   --transform-interpreter --canonicalize --cse --symbol-dce | FileCheck %s
// DEFINE: %{inputs} = --input='dense<[[1, 2, 3, 4, 5, 6], [-1, -2, -3, -4, -5, -6]]> : tensor<2x6xi8>' \
// DEFINE:   --input='dense<[[1.0, 2.0, 4.0], [0.5, 8.0, 1.0]]> : tensor<2x3xf32>'
// RUN: rowq-run %t --function=whole_groups %{inputs} | FileCheck %s --check-prefix=GROUPS
// RUN: rowq-run %t --function=split_groups %{inputs} | FileCheck %s --check-prefix=SPLIT
// RUN: rowq-run %t --function=layer %{inputs} \
// RUN:   --input='dense<[[127.0, 0.0, 0.0, 0.0, 0.0, 1.0], [0.0, 254.0, 2.0, 0.0, 0.0, 0.0]]> : tensor<2x6xf32>' \
// RUN:   | FileCheck %s --check-prefix=LAYER
// UNSUPPORTED: sanitizers

// A tile of whole groups takes their scales, and one rowq op fuses into another.
// CHECK-LABEL: @whole_groups(
// CHECK-NOT:   rowq.
// CHECK:       scf.for
// CHECK:       scf.for
// CHECK:         %[[X:.*]] = rowq.dequantize {{.*}} : (tensor<1x2xi8>, tensor<1x1xf32>) -> tensor<1x2xf32>
// CHECK-NEXT:    rowq.quantize <i8> %[[X]], {{.*}} -> tensor<1x2xi8>
// GROUPS: int8[2, 6] {{\[}}[2, 4, 12, 16, 40, 48], [-1, -2, -48, -64, -10, -12]]
func.func @whole_groups(%codes: tensor<2x6xi8>, %scale: tensor<2x3xf32>) -> tensor<2x6xi8> {
  %half = arith.constant dense<0.5> : tensor<f32>
  %x = rowq.dequantize <i8> %codes, %scale block [1, 2]
      : (tensor<2x6xi8>, tensor<2x3xf32>) -> tensor<2x6xf32>
  %y = rowq.quantize <i8> %x, %half {whole} : (tensor<2x6xf32>, tensor<f32>) -> tensor<2x6xi8>
  return %y : tensor<2x6xi8>
}

// A tile that cuts a group is sliced out of the groups around it.
// CHECK-LABEL: @split_groups(
// CHECK:       scf.for
// CHECK:         %[[AROUND:.*]] = rowq.dequantize {{.*}} -> tensor<2x?xf32>
// CHECK:         tensor.extract_slice %[[AROUND]]{{.*}} to tensor<2x3xf32>
// SPLIT: float32[2, 6] {{\[}}[1, 2, 6, 8, 20, 24], [-0.5, -1, -24, -32, -5, -6]]
func.func @split_groups(%codes: tensor<2x6xi8>, %scale: tensor<2x3xf32>) -> tensor<2x6xf32> {
  %x = rowq.dequantize <i8> %codes, %scale block [1, 2] {split}
      : (tensor<2x6xi8>, tensor<2x3xf32>) -> tensor<2x6xf32>
  return %x : tensor<2x6xf32>
}

// A tile of scores takes some queries, which are quantized in the loop, and some rows.
// CHECK-LABEL: @layer(
// CHECK-NOT:   rowq.
// CHECK:       scf.for
// CHECK:       scf.for
// CHECK:         rowq.dynamic_quantize {{.*}} : (tensor<1x6xf32>)
// CHECK:         rowq.scaled_matmul {{.*}} : (tensor<1x6xi8>, tensor<1x3xf32>, tensor<1x6xi8>, tensor<1x1xf32>) -> tensor<1x1xf32>
// LAYER: float32[2, 2] {{\[}}[151, -69.5], [520, -302]]
func.func @layer(%codes: tensor<2x6xi8>, %scale: tensor<2x3xf32>, %x: tensor<2x6xf32>)
    -> tensor<2x2xf32> {
  %q, %s, %z = rowq.dynamic_quantize <i8> <absmax> %x block [1, ?]
      : (tensor<2x6xf32>) -> (tensor<2x6xi8>, tensor<2x1xf32>, tensor<2x1xi32>)
  %y = rowq.scaled_matmul %codes code <i8> scale(%scale) block [1, 2]
      query(%q) dequantize <i8> (%s) {layer}
      : (tensor<2x6xi8>, tensor<2x3xf32>, tensor<2x6xi8>, tensor<2x1xf32>) -> tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}

!op = !transform.any_op
module @script attributes {transform.with_named_sequence, sym_visibility = "private"} {
  transform.named_sequence @__transform_main(%root: !op) {
    %whole = transform.structured.match attributes {whole} in %root : (!op) -> !op
    %a:3 = transform.structured.fuse %whole tile_sizes [1, 2] : (!op) -> (!op, !op, !op)
    %split = transform.structured.match attributes {split} in %root : (!op) -> !op
    %b:2 = transform.structured.tile_using_for %split tile_sizes [0, 3] : (!op) -> (!op, !op)
    %layer = transform.structured.match attributes {layer} in %root : (!op) -> !op
    %c:3 = transform.structured.fuse %layer tile_sizes [1, 1] : (!op) -> (!op, !op, !op)
    transform.yield
  }
}
