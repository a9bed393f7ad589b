// RUN: rowq-opt %s --rowq-fuse | FileCheck %s

// test/python/test_fused_products.py compares the values of these functions, fused and not.

#mk = affine_map<(m, n, k) -> (m, k)>
#nk = affine_map<(m, n, k) -> (n, k)>
#mn = affine_map<(m, n, k) -> (m, n)>
#id = affine_map<(i, j) -> (i, j)>
#column = affine_map<(i, j) -> (j)>
!codes = tensor<6x8xi8>
!scales = tensor<6x1xf32>
!table = tensor<6x8xf32>
!query = tensor<4x8xf32>
!scores = tensor<4x6xf32>
!vector = tensor<6xf32>

// CHECK-LABEL: @table_of_floats(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) :
// CHECK-NEXT: return
func.func @table_of_floats(%c: !codes, %s: !scales, %x: !query) -> !scores {
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> !table
  %r = rowq.scaled_matmul %t code <f32> query(%x) : (!table, !query) -> !scores
  return %r : !scores
}

// CHECK-LABEL: @bias(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) add(%arg3) :
// CHECK-NEXT: return
func.func @bias(%c: !codes, %s: !scales, %x: !query, %b: tensor<6xf16>) -> !scores {
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  %wide = arith.extf %b : tensor<6xf16> to !vector
  %ebs = tensor.empty() : !scores
  %bs = linalg.broadcast ins(%wide : !vector) outs(%ebs : !scores) dimensions = [0]
  %r = arith.addf %bs, %y : !scores
  return %r : !scores
}

// CHECK-LABEL: @scale_afterwards(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) query(%arg2) add(%arg3) :
// CHECK-NEXT: return
func.func @scale_afterwards(%c: !codes, %v: !vector, %x: !query, %b: !vector) -> !scores {
  %y = rowq.scaled_matmul %c code <i8> query(%x) : (!codes, !query) -> !scores
  %ess = tensor.empty() : !scores
  %ss = linalg.broadcast ins(%v : !vector) outs(%ess : !scores) dimensions = [0]
  %ebs = tensor.empty() : !scores
  %bs = linalg.broadcast ins(%b : !vector) outs(%ebs : !scores) dimensions = [0]
  %scaled = arith.mulf %y, %ss : !scores
  %r = arith.addf %scaled, %bs : !scores
  return %r : !scores
}

// CHECK-LABEL: @one_scale_afterwards(
// CHECK-NEXT: %[[S:.+]] = arith.constant dense<2.5{{.*}}> : tensor<f32>
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%[[S]]) query(%arg1) :
// CHECK-NEXT: return
func.func @one_scale_afterwards(%c: !codes, %x: !query) -> !scores {
  %y = rowq.scaled_matmul %c code <i8> query(%x) : (!codes, !query) -> !scores
  %s = arith.constant dense<0.25> : !scores
  %r = arith.mulf %s, %y : !scores
  return %r : !scores
}

// CHECK-LABEL: @relu(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) activation <relu> :
// CHECK-NEXT: return
func.func @relu(%c: !codes, %s: !scales, %x: !query) -> !scores {
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  %zeros = arith.constant dense<0.0> : !scores
  %r = arith.maximumf %zeros, %y : !scores
  return %r : !scores
}

// CHECK-LABEL: @relu_by_select(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) activation <relu> :
// CHECK-NEXT: return
func.func @relu_by_select(%c: !codes, %s: !scales, %x: !query) -> !scores {
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  %zeros = arith.constant dense<0.0> : !scores
  %test = arith.cmpf ugt, %y, %zeros : !scores
  %r = arith.select %test, %y, %zeros : tensor<4x6xi1>, !scores
  return %r : !scores
}

// CHECK-LABEL: @relu_by_clamp(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) activation <relu> :
// CHECK-NEXT: return
func.func @relu_by_clamp(%c: !codes, %s: !scales, %x: !query) -> !scores {
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  %zeros = arith.constant dense<0.0> : !scores
  %test = arith.cmpf olt, %y, %zeros : !scores
  %r = arith.select %test, %zeros, %y : tensor<4x6xi1>, !scores
  return %r : !scores
}

// CHECK-LABEL: @relu_of_halves(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) activation <relu> :
// CHECK-NEXT: return
func.func @relu_of_halves(%c: !codes, %s: !scales, %x: !query) -> tensor<4x6xf16> {
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> tensor<4x6xf16>
  %zeros = arith.constant dense<0.0> : tensor<4x6xf16>
  %r = arith.maximumf %y, %zeros : tensor<4x6xf16>
  return %r : tensor<4x6xf16>
}

// CHECK-LABEL: @sigmoid(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) activation <sigmoid> :
// CHECK-NEXT: return
func.func @sigmoid(%c: !codes, %s: !scales, %x: !query) -> !scores {
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  %one = arith.constant dense<1.0> : !scores
  %n = arith.negf %y : !scores
  %e = math.exp %n : !scores
  %d = arith.addf %e, %one : !scores
  %r = arith.divf %one, %d : !scores
  return %r : !scores
}

// CHECK-LABEL: @tanh(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) activation <tanh> :
// CHECK-NEXT: return
func.func @tanh(%c: !codes, %s: !scales, %x: !query) -> !scores {
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  %r = math.tanh %y : !scores
  return %r : !scores
}

// CHECK-LABEL: @silu_by_division(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) activation <silu> :
// CHECK-NEXT: return
func.func @silu_by_division(%c: !codes, %s: !scales, %x: !query) -> !scores {
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  %one = arith.constant dense<1.0> : !scores
  %n = arith.negf %y : !scores
  %e = math.exp %n : !scores
  %d = arith.addf %e, %one : !scores
  %r = arith.divf %y, %d : !scores
  return %r : !scores
}

// CHECK-LABEL: @silu_by_product(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) activation <silu> :
// CHECK-NEXT: return
func.func @silu_by_product(%c: !codes, %s: !scales, %x: !query) -> !scores {
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  %one = arith.constant dense<1.0> : !scores
  %n = arith.negf %y : !scores
  %e = math.exp %n : !scores
  %d = arith.addf %e, %one : !scores
  %gate = arith.divf %one, %d : !scores
  %r = arith.mulf %gate, %y : !scores
  return %r : !scores
}

// CHECK-LABEL: @gelu(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) activation <gelu> :
// CHECK-NEXT: return
func.func @gelu(%c: !codes, %s: !scales, %x: !query) -> !scores {
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  %half = arith.constant dense<0.5> : !scores
  %one = arith.constant dense<1.0> : !scores
  %root = arith.constant dense<1.41421354> : !scores
  %u = arith.divf %y, %root : !scores
  %e = math.erf %u : !scores
  %gate = arith.addf %e, %one : !scores
  %h = arith.mulf %gate, %half : !scores
  %r = arith.mulf %y, %h : !scores
  return %r : !scores
}

// CHECK-LABEL: @gelu_by_erfc(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) activation <gelu> :
// CHECK-NEXT: return
func.func @gelu_by_erfc(%c: !codes, %s: !scales, %x: !query) -> !scores {
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  %half = arith.constant dense<0.5> : !scores
  %k = arith.constant dense<-0.707106769> : !scores
  %u = arith.mulf %y, %k : !scores
  %gate = math.erfc %u : !scores
  %h = arith.mulf %half, %y : !scores
  %r = arith.mulf %h, %gate : !scores
  return %r : !scores
}

// CHECK-LABEL: @gelu_tanh(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) activation <gelu_tanh> :
// CHECK-NEXT: return
func.func @gelu_tanh(%c: !codes, %s: !scales, %x: !query) -> !scores {
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  %half = arith.constant dense<0.5> : !scores
  %one = arith.constant dense<1.0> : !scores
  %three = arith.constant dense<3.0> : !scores
  %k = arith.constant dense<0.797884583> : !scores
  %cubic = arith.constant dense<0.044715> : !scores
  %y3 = math.powf %y, %three : !scores
  %a = arith.mulf %cubic, %y3 : !scores
  %u = arith.addf %y, %a : !scores
  %ku = arith.mulf %k, %u : !scores
  %t = math.tanh %ku : !scores
  %gate = arith.addf %one, %t : !scores
  %h = arith.mulf %half, %y : !scores
  %r = arith.mulf %h, %gate : !scores
  return %r : !scores
}

// CHECK-LABEL: @gelu_tanh_factored(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) activation <gelu_tanh> :
// CHECK-NEXT: return
func.func @gelu_tanh_factored(%c: !codes, %s: !scales, %x: !query) -> !scores {
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  %half = arith.constant dense<0.5> : !scores
  %one = arith.constant dense<1.0> : !scores
  %k = arith.constant dense<0.797884583> : !scores
  %cubic = arith.constant dense<0.044715> : !scores
  %y2 = arith.mulf %y, %y : !scores
  %a = arith.mulf %cubic, %y2 : !scores
  %u = arith.addf %one, %a : !scores
  %ky = arith.mulf %y, %k : !scores
  %ku = arith.mulf %ky, %u : !scores
  %t = math.tanh %ku : !scores
  %gate = arith.addf %t, %one : !scores
  %g = arith.mulf %y, %gate : !scores
  %r = arith.mulf %g, %half : !scores
  return %r : !scores
}

// CHECK-LABEL: @all_in_one_generic(
// CHECK-NEXT: scale(%arg1) query(%arg2) add(%arg3) activation <tanh> : {{.*}} -> tensor<4x6xbf16>
// CHECK-NEXT: return
func.func @all_in_one_generic(
    %c: !codes, %v: !vector, %x: !query, %b: !vector) -> tensor<4x6xbf16> {
  %y = rowq.scaled_matmul %c code <i8> query(%x) : (!codes, !query) -> !scores
  %er = tensor.empty() : tensor<4x6xbf16>
  %r = linalg.generic {indexing_maps = [#id, #column, #column, #id],
      iterator_types = ["parallel", "parallel"]}
      ins(%y, %v, %b : !scores, !vector, !vector) outs(%er : tensor<4x6xbf16>) {
  ^bb0(%score: f32, %scale: f32, %bias: f32, %out: bf16):
    %p = arith.mulf %score, %scale : f32
    %sum = arith.addf %p, %bias : f32
    %t = math.tanh %sum : f32
    %h = arith.truncf %t : f32 to bf16
    linalg.yield %h : bf16
  } -> tensor<4x6xbf16>
  return %r : tensor<4x6xbf16>
}

// CHECK-LABEL: @quantized_result(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) activation <relu> quantize <u8> (%arg3) :
// CHECK-NEXT: return
func.func @quantized_result(
    %c: !codes, %s: !scales, %x: !query, %so: tensor<f32>) -> tensor<4x6xi8> {
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  %zeros = arith.constant dense<0.0> : !scores
  %a = arith.maximumf %y, %zeros : !scores
  %r = rowq.quantize <u8> %a, %so : (!scores, tensor<f32>) -> tensor<4x6xi8>
  return %r : tensor<4x6xi8>
}

// CHECK-LABEL: @widened_query(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) :
// CHECK-NEXT: return
func.func @widened_query(%c: !codes, %s: !scales, %h: tensor<4x8xf16>) -> !scores {
  %x = arith.extf %h : tensor<4x8xf16> to !query
  %r = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  return %r : !scores
}

// CHECK-LABEL: @query_per_tensor(
// CHECK-NEXT: %[[Z:.+]] = arith.constant
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) dequantize <u8> (%arg3, %[[Z]]) :
// CHECK-NEXT: return
func.func @query_per_tensor(
    %c: !codes, %s: !scales, %q: tensor<4x8xi8>, %sx: tensor<f32>) -> !scores {
  %z = arith.constant dense<200> : tensor<i32>
  %x = rowq.dequantize <u8> %q, %sx, %z : (tensor<4x8xi8>, tensor<f32>, tensor<i32>) -> !query
  %r = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  return %r : !scores
}

// CHECK-LABEL: @query_per_token(
// CHECK-NEXT: %[[Q:.+]], %[[S:.+]], %[[Z:.+]] = rowq.dynamic_quantize
// CHECK-NEXT: query(%[[Q]]) dequantize <i8> (%[[S]], %[[Z]]) :
// CHECK-NEXT: return
func.func @query_per_token(%c: !codes, %s: !scales, %in: !query) -> !scores {
  %sx, %z = rowq.choose_qparams <i8> <asymmetric> %in block [1, ?]
      : (!query) -> (tensor<4x1xf32>, tensor<4x1xi32>)
  %q = rowq.quantize <i8> %in, %sx, %z block [1, ?]
      : (!query, tensor<4x1xf32>, tensor<4x1xi32>) -> tensor<4x8xi8>
  %x = rowq.dequantize <i8> %q, %sx, %z block [1, ?]
      : (tensor<4x8xi8>, tensor<4x1xf32>, tensor<4x1xi32>) -> !query
  %r = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  return %r : !scores
}

// CHECK-LABEL: @query_of_fp8(
// CHECK-NEXT: %[[Q:.+]] = rowq.quantize
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%[[Q]]) dequantize <e4m3> (%arg3) :
// CHECK-NEXT: return
func.func @query_of_fp8(%c: !codes, %s: !scales, %in: !query, %sx: tensor<4x1xf32>) -> !scores {
  %q = rowq.quantize <e4m3> %in, %sx block [1, ?]
      : (!query, tensor<4x1xf32>) -> tensor<4x8xf8E4M3FN>
  %x = rowq.dequantize <e4m3> %q, %sx block [1, ?]
      : (tensor<4x8xf8E4M3FN>, tensor<4x1xf32>) -> !query
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> !table
  %zeros = arith.constant dense<0.0> : !scores
  %r = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %t : !query, !table) outs(%zeros : !scores) -> !scores
  return %r : !scores
}

// The activation is reached once the reshapes have cancelled.
// CHECK-LABEL: @reshapes(
// CHECK-NOT: tensor.expand_shape
// CHECK: query(%arg2) dequantize <i8> (%arg3) activation <tanh> :
// CHECK-NEXT: return
func.func @reshapes(
    %c: !codes, %s: !scales, %q: tensor<?x2x8xi8>, %sx: tensor<?x2x1xf32>) -> tensor<?x2x6xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %q, %c0 : tensor<?x2x8xi8>
  %x = rowq.dequantize <i8> %q, %sx block [1, 1, ?]
      : (tensor<?x2x8xi8>, tensor<?x2x1xf32>) -> tensor<?x2x8xf32>
  %flat = tensor.collapse_shape %x [[0, 1], [2]] : tensor<?x2x8xf32> into tensor<?x8xf32>
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%flat)
      : (!codes, !scales, tensor<?x8xf32>) -> tensor<?x6xf32>
  %back = tensor.expand_shape %y [[0, 1], [2]] output_shape [%n, 2, 6]
      : tensor<?x6xf32> into tensor<?x2x6xf32>
  %r = math.tanh %back : tensor<?x2x6xf32>
  return %r : tensor<?x2x6xf32>
}

// CHECK-LABEL: @collapsed_result(
// CHECK-NEXT: %[[X:.+]] = tensor.collapse_shape %arg2
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%[[X]]) :
// CHECK-NEXT: return
func.func @collapsed_result(%c: !codes, %s: !scales, %x: tensor<2x2x8xf32>) -> !scores {
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, tensor<2x2x8xf32>) -> tensor<2x2x6xf32>
  %r = tensor.collapse_shape %y [[0, 1], [2]] : tensor<2x2x6xf32> into !scores
  return %r : !scores
}

// CHECK-LABEL: @heads_stay(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) :
// CHECK-NEXT: tensor.expand_shape
// CHECK-NEXT: return
func.func @heads_stay(%c: !codes, %s: !scales, %x: !query) -> tensor<4x2x3xf32> {
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  %r = tensor.expand_shape %y [[0], [1, 2]] output_shape [4, 2, 3] : !scores into tensor<4x2x3xf32>
  return %r : tensor<4x2x3xf32>
}

// CHECK-LABEL: @scores_used_twice(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) :
// CHECK-NEXT: math.tanh
// CHECK-NEXT: return
func.func @scores_used_twice(%c: !codes, %s: !scales, %x: !query) -> (!scores, !scores) {
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  %r = math.tanh %y : !scores
  return %y, %r : !scores, !scores
}

// CHECK-LABEL: @bias_used_twice(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) add(%arg3) :
// CHECK-NEXT: math.tanh
// CHECK-NEXT: return
func.func @bias_used_twice(%c: !codes, %s: !scales, %x: !query, %b: !vector) -> (!scores, !scores) {
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  %ebs = tensor.empty() : !scores
  %bs = linalg.broadcast ins(%b : !vector) outs(%ebs : !scores) dimensions = [0]
  %sum = arith.addf %y, %bs : !scores
  %r = math.tanh %sum : !scores
  return %sum, %r : !scores, !scores
}

// CHECK-LABEL: @not_quite_a_sigmoid(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) :
// CHECK: math.exp
func.func @not_quite_a_sigmoid(%c: !codes, %s: !scales, %x: !query) -> !scores {
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  %one = arith.constant dense<1.0> : !scores
  %e = math.exp %y : !scores
  %d = arith.addf %e, %one : !scores
  %r = arith.divf %one, %d : !scores
  return %r : !scores
}
