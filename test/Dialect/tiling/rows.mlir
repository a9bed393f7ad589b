// RUN: rowq-opt %s --transform-interpreter --symbol-dce \
// RUN:   | rowq-run - --input='dense<[[1.0, 100.0, 3.0], [4.0, 5.0, 127.0]]> : tensor<2x3xf32>' | FileCheck %s

// Each tile is part of one row, of a dynamic size. The codes are still known to be unsigned.
// CHECK: uint8[2, 3] {{\[}}[2, 200, 6], [8, 10, 254]]
func.func @parts_of_rows(%x: tensor<?x?xf32>) -> tensor<?x?xi8> {
  %half = arith.constant dense<0.5> : tensor<f32>
  %y = rowq.quantize <u8> %x, %half : (tensor<?x?xf32>, tensor<f32>) -> tensor<?x?xi8>
  return %y : tensor<?x?xi8>
}

!op = !transform.any_op
module @script attributes {transform.with_named_sequence, sym_visibility = "private"} {
  transform.named_sequence @__transform_main(%root: !op) {
    %op = transform.structured.match ops {["rowq.quantize"]} in %root : (!op) -> !op
    %a:3 = transform.structured.tile_using_for %op tile_sizes [1, 2] : (!op) -> (!op, !op, !op)
    transform.yield
  }
}
