// RUN: rowq-opt %s --inline --loop-invariant-code-motion | FileCheck %s

func.func private @callee(%t: tensor<?x8xf32>, %i: tensor<2x3xi32>) -> tensor<2x8xf32> {
  %r = rowq.embedding_bag <sum> %t indices(%i)
      : (tensor<?x8xf32>, tensor<2x3xi32>) -> tensor<2x8xf32>
  return %r : tensor<2x8xf32>
}

// The bag is inlined. It stays in the loop, since it may report a bad index and the loop may
// not run.
// CHECK-LABEL: @caller(
// CHECK: scf.for
// CHECK-NEXT: rowq.embedding_bag
func.func @caller(%t: tensor<?x8xf32>, %i: tensor<2x3xi32>, %x: tensor<2x8xf32>, %n: index)
    -> tensor<2x8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %k = %c0 to %n step %c1 iter_args(%sum = %x) -> tensor<2x8xf32> {
    %bag = func.call @callee(%t, %i) : (tensor<?x8xf32>, tensor<2x3xi32>) -> tensor<2x8xf32>
    %next = arith.addf %sum, %bag : tensor<2x8xf32>
    scf.yield %next : tensor<2x8xf32>
  }
  return %r : tensor<2x8xf32>
}
