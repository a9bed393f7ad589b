// RUN: rowq-opt %s --resolve-ranked-shaped-type-result-dims --canonicalize \
// RUN:   | FileCheck %s --implicit-check-not=rowq.

// Each function returns a dynamic size of a result, which must follow from the operands alone.

// CHECK-LABEL: @quantize(
// CHECK: %[[SIZE:.*]] = tensor.dim %arg0, %c1
// CHECK-NEXT: return %[[SIZE]]
func.func @quantize(%x: tensor<4x?xf32>, %s: tensor<f32>) -> index {
  %0 = rowq.quantize <i8> %x, %s : (tensor<4x?xf32>, tensor<f32>) -> tensor<4x?xi8>
  %dim = arith.constant 1 : index
  %size = tensor.dim %0, %dim : tensor<4x?xi8>
  return %size : index
}

// CHECK-LABEL: @dequantize(
// CHECK: %[[SIZE:.*]] = tensor.dim %arg0, %c0
// CHECK-NEXT: return %[[SIZE]]
func.func @dequantize(%c: tensor<?xi8>, %s: tensor<f32>) -> index {
  %0 = rowq.dequantize <i8> %c, %s : (tensor<?xi8>, tensor<f32>) -> tensor<?xf32>
  %dim = arith.constant 0 : index
  %size = tensor.dim %0, %dim : tensor<?xf32>
  return %size : index
}

// CHECK-LABEL: @choose_qparams(
// CHECK: %[[DIM:.*]] = tensor.dim %arg0, %c1
// CHECK-NEXT: %[[SIZE:.*]] = arith.divui %[[DIM]], %c32
// CHECK-NEXT: return %[[SIZE]]
func.func @choose_qparams(%x: tensor<4x?xf32>) -> index {
  %0:2 = rowq.choose_qparams <i8> <absmax> %x block [1, 32]
      : (tensor<4x?xf32>) -> (tensor<4x?xf32>, tensor<4x?xi32>)
  %dim = arith.constant 1 : index
  %size = tensor.dim %0#1, %dim : tensor<4x?xi32>
  return %size : index
}

// CHECK-LABEL: @dynamic_quantize(
// CHECK: %[[SIZE:.*]] = tensor.dim %arg0, %c0
// CHECK-NEXT: return %[[SIZE]]
func.func @dynamic_quantize(%x: tensor<?x?xf32>) -> index {
  %0:3 = rowq.dynamic_quantize <i8> <absmax> %x block [1, ?]
      : (tensor<?x?xf32>) -> (tensor<?x?xi8>, tensor<?x1xf32>, tensor<?x1xi32>)
  %dim = arith.constant 0 : index
  %size = tensor.dim %0#2, %dim : tensor<?x1xi32>
  return %size : index
}

// CHECK-LABEL: @quantize_rowwise(
// CHECK: %[[SIZE:.*]] = tensor.dim %arg0, %c1
// CHECK-NEXT: return %[[SIZE]]
func.func @quantize_rowwise(%x: tensor<2x?x8xf32>) -> index {
  %0:2 = rowq.quantize_rowwise <fp8, columns = 8> %x
      : (tensor<2x?x8xf32>) -> (tensor<2x?x8xf8E4M3FN>, tensor<2x?xf32>)
  %dim = arith.constant 1 : index
  %size = tensor.dim %0#1, %dim : tensor<2x?xf32>
  return %size : index
}

// CHECK-LABEL: @dequantize_rowwise(
// CHECK: %[[SIZE:.*]] = tensor.dim %arg0, %c0
// CHECK-NEXT: return %[[SIZE]]
func.func @dequantize_rowwise(%rows: tensor<?x16xi8>) -> index {
  %0 = rowq.dequantize_rowwise <int8, columns = 8> %rows : (tensor<?x16xi8>) -> tensor<?x8xf32>
  %dim = arith.constant 0 : index
  %size = tensor.dim %0, %dim : tensor<?x8xf32>
  return %size : index
}

// CHECK-LABEL: @pack_rows(
// CHECK: %[[SIZE:.*]] = tensor.dim %arg0, %c0
// CHECK-NEXT: return %[[SIZE]]
func.func @pack_rows(%c: tensor<?x8xi8>) -> index {
  %0 = rowq.pack_rows <et_int4, columns = 8> %c : (tensor<?x8xi8>) -> tensor<?x4xi8>
  %dim = arith.constant 0 : index
  %size = tensor.dim %0, %dim : tensor<?x4xi8>
  return %size : index
}

// CHECK-LABEL: @unpack_rows(
// CHECK: %[[SIZE:.*]] = tensor.dim %arg0, %c0
// CHECK-NEXT: return %[[SIZE]]
func.func @unpack_rows(%rows: tensor<?x16xi8>) -> index {
  %0:3 = rowq.unpack_rows <int8, columns = 8> %rows
      : (tensor<?x16xi8>) -> (tensor<?x8xi8>, tensor<?xf32>, tensor<?xf32>)
  %dim = arith.constant 0 : index
  %size = tensor.dim %0#2, %dim : tensor<?xf32>
  return %size : index
}

// CHECK-LABEL: @repack_rows(
// CHECK: %[[SIZE:.*]] = tensor.dim %arg0, %c0
// CHECK-NEXT: return %[[SIZE]]
func.func @repack_rows(%rows: tensor<?x16xi8>) -> index {
  %0 = rowq.repack_rows <int8, columns = 8> %rows to <tbe_int8, columns = 8>
      : (tensor<?x16xi8>) -> tensor<?x12xi8>
  %dim = arith.constant 0 : index
  %size = tensor.dim %0, %dim : tensor<?x12xi8>
  return %size : index
}

// CHECK-LABEL: @mul(
// CHECK: %[[SIZE:.*]] = tensor.dim %arg3, %c0
// CHECK-NEXT: return %[[SIZE]]
func.func @mul(%a: tensor<4x1xi8>, %s: tensor<f32>, %z: tensor<i8>, %b: tensor<?xi8>) -> index {
  %0 = rowq.mul <i8> %a(%s, %z), %b(%s, %z) to (%s, %z)
      : (tensor<4x1xi8>, tensor<f32>, tensor<i8>, tensor<?xi8>, tensor<f32>, tensor<i8>,
         tensor<f32>, tensor<i8>) -> tensor<4x?xi8>
  %dim = arith.constant 1 : index
  %size = tensor.dim %0, %dim : tensor<4x?xi8>
  return %size : index
}

// CHECK-LABEL: @mul_scalar(
// CHECK: %[[SIZE:.*]] = tensor.dim %arg0, %c0
// CHECK-NEXT: return %[[SIZE]]
func.func @mul_scalar(%a: tensor<?xi8>, %s: tensor<f32>, %z: tensor<i8>) -> index {
  %0:3 = rowq.mul_scalar <i8> %a(%s, %z), %s
      : (tensor<?xi8>, tensor<f32>, tensor<i8>, tensor<f32>)
      -> (tensor<?xi8>, tensor<f64>, tensor<i8>)
  %dim = arith.constant 0 : index
  %size = tensor.dim %0#0, %dim : tensor<?xi8>
  return %size : index
}

// CHECK-LABEL: @embedding_bag(
// CHECK: %[[DIM:.*]] = tensor.dim %arg2, %c0
// CHECK-NEXT: %[[SIZE:.*]] = arith.subi %[[DIM]], %c1
// CHECK-NEXT: return %[[SIZE]]
func.func @embedding_bag(%t: tensor<?x8xf32>, %i: tensor<?xi32>, %o: tensor<?xi32>) -> index {
  %0 = rowq.embedding_bag <sum> %t indices(%i) offsets(%o) include_last_offset
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %dim = arith.constant 0 : index
  %size = tensor.dim %0, %dim : tensor<?x8xf32>
  return %size : index
}

// CHECK-LABEL: @scaled_embedding_bag(
// CHECK: %[[SIZE:.*]] = tensor.dim %arg1, %c1
// CHECK-NEXT: return %[[SIZE]]
func.func @scaled_embedding_bag(%t: tensor<?x8xi8>, %i: tensor<2x?xi32>) -> index {
  %0 = rowq.scaled_embedding_bag <none> %t code <i8> indices(%i)
      : (tensor<?x8xi8>, tensor<2x?xi32>) -> tensor<2x?x8xf32>
  %dim = arith.constant 1 : index
  %size = tensor.dim %0, %dim : tensor<2x?x8xf32>
  return %size : index
}

// CHECK-LABEL: @batched_embedding_bag(
// CHECK: %[[DIM:.*]] = tensor.dim %arg2, %c0
// CHECK-NEXT: %[[SIZE:.*]] = arith.divui %[[DIM]], %c3
// CHECK-NEXT: return %[[SIZE]]
func.func @batched_embedding_bag(%t: tensor<?x16xi8>, %i: tensor<?xi32>, %o: tensor<?xi32>) -> index {
  %0 = rowq.batched_embedding_bag <sum> tables(%t) formats [#rowq.row_format<int8, columns = 8>]
      features [0, 0, 0] indices(%i) offsets(%o)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x24xf32>
  %dim = arith.constant 0 : index
  %size = tensor.dim %0, %dim : tensor<?x24xf32>
  return %size : index
}

// CHECK-LABEL: @scaled_matmul(
// CHECK: %[[SIZE:.*]] = tensor.dim %arg2, %c0
// CHECK-NEXT: return %[[SIZE]]
func.func @scaled_matmul(%t: tensor<?x8xf32>, %x: tensor<8xf32>, %rows: tensor<?xi32>) -> index {
  %0 = rowq.scaled_matmul %t code <f32> query(%x) rows(%rows)
      : (tensor<?x8xf32>, tensor<8xf32>, tensor<?xi32>) -> tensor<?xf32>
  %dim = arith.constant 0 : index
  %size = tensor.dim %0, %dim : tensor<?xf32>
  return %size : index
}

// CHECK-LABEL: @scaled_topk(
// CHECK: %[[SIZE:.*]] = tensor.dim %arg1, %c1
// CHECK-NEXT: return %[[SIZE]]
func.func @scaled_topk(%t: tensor<?x8xf32>, %x: tensor<2x?x8xf32>) -> index {
  %0:2 = rowq.scaled_topk <dot> 3 %t code <f32> query(%x)
      : (tensor<?x8xf32>, tensor<2x?x8xf32>) -> (tensor<2x?x3xf32>, tensor<2x?x3xi64>)
  %dim = arith.constant 1 : index
  %size = tensor.dim %0#1, %dim : tensor<2x?x3xi64>
  return %size : index
}
