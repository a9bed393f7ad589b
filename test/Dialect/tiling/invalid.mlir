// RUN: rowq-opt %s --transform-interpreter --verify-diagnostics

// No tile would give the new scale if there were no codes.
func.func @mul_scalar(%a: tensor<?xi8>, %s: tensor<f64>, %z: tensor<i8>) -> tensor<f64> {
  // expected-error @+3 {{to tile operation}}
  // expected-error @+2 {{failed to generate tiling loops}}
  // expected-error @+1 {{cannot be tiled, because it may have no codes}}
  %r:3 = rowq.mul_scalar <i8> %a(%s, %z), %s
      : (tensor<?xi8>, tensor<f64>, tensor<i8>, tensor<f64>) -> (tensor<?xi8>, tensor<f64>, tensor<i8>)
  return %r#1 : tensor<f64>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op) {
    %op = transform.structured.match ops {["rowq.mul_scalar"]} in %root : (!op) -> !op
    %a:2 = transform.structured.tile_using_for %op tile_sizes [2] : (!op) -> (!op, !op)
    transform.yield
  }
}
