// RUN: rowq-opt %s --rowq-fuse | FileCheck %s

// CHECK-LABEL: @per_tensor(
// CHECK-NEXT: rowq.dequantize <u8> %arg0, %arg1, %arg2 :
// CHECK-NEXT: return
func.func @per_tensor(
    %cs: tensor<?x8xi8>, %ss: tensor<f32>, %zs: tensor<i8>, %init: tensor<?x8xf32>)
    -> tensor<?x8xf32> {
  %t = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%cs, %ss, %zs : tensor<?x8xi8>, tensor<f32>, tensor<i8>) outs(%init : tensor<?x8xf32>) {
  ^bb0(%c: i8, %s: f32, %z: i8, %out: f32):
    %a = arith.extui %c : i8 to i32
    %b = arith.extui %z : i8 to i32
    %d = arith.subi %a, %b : i32
    %f = arith.sitofp %d : i32 to f32
    %y = arith.mulf %f, %s : f32
    linalg.yield %y : f32
  } -> tensor<?x8xf32>
  return %t : tensor<?x8xf32>
}

// CHECK-LABEL: @zero_point_of_other_sign(
// CHECK-NEXT: %[[Z:.*]] = arith.extsi %arg2 : tensor<i8> to tensor<i64>
// CHECK-NEXT: rowq.dequantize <u8> %arg0, %arg1, %[[Z]] :
func.func @zero_point_of_other_sign(
    %cs: tensor<?x8xi8>, %ss: tensor<f32>, %zs: tensor<i8>, %init: tensor<?x8xf32>)
    -> tensor<?x8xf32> {
  %t = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%cs, %ss, %zs : tensor<?x8xi8>, tensor<f32>, tensor<i8>) outs(%init : tensor<?x8xf32>) {
  ^bb0(%c: i8, %s: f32, %z: i8, %out: f32):
    %a = arith.extui %c : i8 to i32
    %b = arith.extsi %z : i8 to i32
    %d = arith.subi %a, %b : i32
    %f = arith.sitofp %d : i32 to f32
    %y = arith.mulf %f, %s : f32
    linalg.yield %y : f32
  } -> tensor<?x8xf32>
  return %t : tensor<?x8xf32>
}

// CHECK-LABEL: @per_channel(
// CHECK-NEXT: %[[S:.*]] = tensor.expand_shape %arg1 {{.*}} into tensor<1x8xf32>
// CHECK-NEXT: rowq.dequantize <i8> %arg0, %[[S]] block [?, 1] :
func.func @per_channel(
    %cs: tensor<?x8xi8>, %ss: tensor<8xf32>, %init: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %t = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%cs, %ss : tensor<?x8xi8>, tensor<8xf32>) outs(%init : tensor<?x8xf32>) {
  ^bb0(%c: i8, %s: f32, %out: f32):
    %f = arith.sitofp %c : i8 to f32
    %y = arith.mulf %s, %f : f32
    linalg.yield %y : f32
  } -> tensor<?x8xf32>
  return %t : tensor<?x8xf32>
}

// CHECK-LABEL: @per_group(
// CHECK-NEXT: rowq.dequantize <i8> %arg0, %arg1 block [1, 4] :
// CHECK-NEXT: return
func.func @per_group(
    %cs: tensor<?x8xi8>, %ss: tensor<?x2xf32>, %init: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %t = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j floordiv 4)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%cs, %ss : tensor<?x8xi8>, tensor<?x2xf32>) outs(%init : tensor<?x8xf32>) {
  ^bb0(%c: i8, %s: f32, %out: f32):
    %f = arith.sitofp %c : i8 to f32
    %y = arith.mulf %s, %f : f32
    linalg.yield %y : f32
  } -> tensor<?x8xf32>
  return %t : tensor<?x8xf32>
}

// CHECK-LABEL: @per_row_into_bag(
// CHECK-NEXT: rowq.scaled_embedding_bag <sum> %arg0 code <i8> scale(%arg1) zero_point(%arg2) indices
// CHECK-NEXT: return
func.func @per_row_into_bag(
    %cs: tensor<?x8xi8>, %ss: tensor<?xf32>, %zs: tensor<?xi8>, %init: tensor<?x8xf32>,
    %i: tensor<?xi32>, %o: tensor<?xi32>) -> tensor<?x8xf32> {
  %t = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%cs, %ss, %zs : tensor<?x8xi8>, tensor<?xf32>, tensor<?xi8>) outs(%init : tensor<?x8xf32>) {
  ^bb0(%c: i8, %s: f32, %z: i8, %out: f32):
    %a = arith.extsi %c : i8 to i32
    %b = arith.extsi %z : i8 to i32
    %d = arith.subi %a, %b : i32
    %f = arith.sitofp %d : i32 to f32
    %y = arith.mulf %f, %s : f32
    linalg.yield %y : f32
  } -> tensor<?x8xf32>
  %r = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

// CHECK-LABEL: @scale_of_size_one(
// CHECK-NEXT: %[[S:.*]] = tensor.collapse_shape %arg1 [] :
// CHECK-NEXT: rowq.dequantize <i8> %arg0, %[[S]] :
func.func @scale_of_size_one(
    %cs: tensor<?x8xi8>, %ss: tensor<1x1xf32>, %init: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %t = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (0, 0)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%cs, %ss : tensor<?x8xi8>, tensor<1x1xf32>) outs(%init : tensor<?x8xf32>) {
  ^bb0(%c: i8, %s: f32, %out: f32):
    %f = arith.sitofp %c : i8 to f32
    %y = arith.mulf %s, %f : f32
    linalg.yield %y : f32
  } -> tensor<?x8xf32>
  return %t : tensor<?x8xf32>
}

// CHECK-LABEL: @float_zero_point_and_casts(
// CHECK-NEXT: rowq.dequantize <u8> %arg0, %arg1, %arg2 : {{.*}} -> tensor<?x8xf16>
// CHECK-NEXT: return
func.func @float_zero_point_and_casts(
    %cs: tensor<?x8xi8>, %ss: tensor<f64>, %zs: tensor<f32>, %init: tensor<?x8xf16>)
    -> tensor<?x8xf16> {
  %t = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%cs, %ss, %zs : tensor<?x8xi8>, tensor<f64>, tensor<f32>) outs(%init : tensor<?x8xf16>) {
  ^bb0(%c: i8, %s: f64, %z: f32, %out: f16):
    %f = arith.uitofp %c : i8 to f32
    %d = arith.subf %f, %z : f32
    %n = arith.truncf %s : f64 to f32
    %m = arith.mulf %d, %n : f32
    %y = arith.truncf %m : f32 to f16
    linalg.yield %y : f16
  } -> tensor<?x8xf16>
  return %t : tensor<?x8xf16>
}

// CHECK-LABEL: @fp8_in_bf16(
// CHECK-NEXT: rowq.dequantize <e4m3> %arg0, %arg1 :
// CHECK-NEXT: return
func.func @fp8_in_bf16(
    %cs: tensor<?x8xf8E4M3FN>, %ss: tensor<bf16>, %init: tensor<?x8xbf16>) -> tensor<?x8xbf16> {
  %t = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%cs, %ss : tensor<?x8xf8E4M3FN>, tensor<bf16>) outs(%init : tensor<?x8xbf16>) {
  ^bb0(%c: f8E4M3FN, %s: bf16, %out: bf16):
    %f = arith.extf %c : f8E4M3FN to bf16
    %y = arith.mulf %f, %s : bf16
    linalg.yield %y : bf16
  } -> tensor<?x8xbf16>
  return %t : tensor<?x8xbf16>
}

// CHECK-LABEL: @arith_on_tensors(
// CHECK-NEXT: %[[S:.*]] = tensor.from_elements %arg0
// CHECK-NEXT: %[[Z:.*]] = arith.constant dense<3> : tensor<i16>
// CHECK-NEXT: rowq.dequantize <i8> %arg1, %[[S]], %[[Z]] :
// CHECK-NEXT: return
func.func @arith_on_tensors(%s: f32, %c: tensor<4x8xi8>) -> tensor<4x8xf32> {
  %z = arith.constant dense<3> : tensor<4x8xi16>
  %a = arith.extsi %c : tensor<4x8xi8> to tensor<4x8xi16>
  %d = arith.subi %a, %z : tensor<4x8xi16>
  %f = arith.sitofp %d : tensor<4x8xi16> to tensor<4x8xf32>
  %ss = tensor.splat %s : tensor<4x8xf32>
  %t = arith.mulf %f, %ss : tensor<4x8xf32>
  return %t : tensor<4x8xf32>
}

// The rest only nearly match.
// CHECK-LABEL: @wrapping_subtraction(
// CHECK-NOT: rowq.
// CHECK: linalg.generic
func.func @wrapping_subtraction(
    %cs: tensor<?x8xi8>, %ss: tensor<f32>, %zs: tensor<i8>, %init: tensor<?x8xf32>)
    -> tensor<?x8xf32> {
  %t = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%cs, %ss, %zs : tensor<?x8xi8>, tensor<f32>, tensor<i8>) outs(%init : tensor<?x8xf32>) {
  ^bb0(%c: i8, %s: f32, %z: i8, %out: f32):
    %d = arith.subi %c, %z : i8
    %f = arith.sitofp %d : i8 to f32
    %y = arith.mulf %f, %s : f32
    linalg.yield %y : f32
  } -> tensor<?x8xf32>
  return %t : tensor<?x8xf32>
}

// CHECK-LABEL: @unsigned_difference(
// CHECK-NOT: rowq.
// CHECK: linalg.generic
func.func @unsigned_difference(
    %cs: tensor<?x8xi8>, %ss: tensor<f32>, %zs: tensor<i8>, %init: tensor<?x8xf32>)
    -> tensor<?x8xf32> {
  %t = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%cs, %ss, %zs : tensor<?x8xi8>, tensor<f32>, tensor<i8>) outs(%init : tensor<?x8xf32>) {
  ^bb0(%c: i8, %s: f32, %z: i8, %out: f32):
    %a = arith.extsi %c : i8 to i32
    %b = arith.extsi %z : i8 to i32
    %d = arith.subi %a, %b : i32
    %f = arith.uitofp %d : i32 to f32
    %y = arith.mulf %f, %s : f32
    linalg.yield %y : f32
  } -> tensor<?x8xf32>
  return %t : tensor<?x8xf32>
}

// CHECK-LABEL: @sign_extended_then_unsigned(
// CHECK-NOT: rowq.
// CHECK: linalg.generic
func.func @sign_extended_then_unsigned(
    %cs: tensor<?x8xi8>, %ss: tensor<f32>, %init: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %t = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%cs, %ss : tensor<?x8xi8>, tensor<f32>) outs(%init : tensor<?x8xf32>) {
  ^bb0(%c: i8, %s: f32, %out: f32):
    %a = arith.extsi %c : i8 to i32
    %f = arith.uitofp %a : i32 to f32
    %y = arith.mulf %f, %s : f32
    linalg.yield %y : f32
  } -> tensor<?x8xf32>
  return %t : tensor<?x8xf32>
}

// CHECK-LABEL: @swapped_subtraction(
// CHECK-NOT: rowq.
// CHECK: linalg.generic
func.func @swapped_subtraction(
    %cs: tensor<?x8xi8>, %ss: tensor<f32>, %zs: tensor<i8>, %init: tensor<?x8xf32>)
    -> tensor<?x8xf32> {
  %t = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%cs, %ss, %zs : tensor<?x8xi8>, tensor<f32>, tensor<i8>) outs(%init : tensor<?x8xf32>) {
  ^bb0(%c: i8, %s: f32, %z: i8, %out: f32):
    %a = arith.extsi %c : i8 to i32
    %b = arith.extsi %z : i8 to i32
    %d = arith.subi %b, %a : i32
    %f = arith.sitofp %d : i32 to f32
    %y = arith.mulf %f, %s : f32
    linalg.yield %y : f32
  } -> tensor<?x8xf32>
  return %t : tensor<?x8xf32>
}

// CHECK-LABEL: @added_zero_point(
// CHECK-NOT: rowq.
// CHECK: linalg.generic
func.func @added_zero_point(
    %cs: tensor<?x8xi8>, %ss: tensor<f32>, %zs: tensor<i8>, %init: tensor<?x8xf32>)
    -> tensor<?x8xf32> {
  %t = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%cs, %ss, %zs : tensor<?x8xi8>, tensor<f32>, tensor<i8>) outs(%init : tensor<?x8xf32>) {
  ^bb0(%c: i8, %s: f32, %z: i8, %out: f32):
    %a = arith.extsi %c : i8 to i32
    %b = arith.extsi %z : i8 to i32
    %d = arith.addi %a, %b : i32
    %f = arith.sitofp %d : i32 to f32
    %y = arith.mulf %f, %s : f32
    linalg.yield %y : f32
  } -> tensor<?x8xf32>
  return %t : tensor<?x8xf32>
}

// CHECK-LABEL: @huge_zero_point(
// CHECK-NOT: rowq.
// CHECK: linalg.generic
func.func @huge_zero_point(
    %cs: tensor<?x8xi8>, %ss: tensor<f32>, %init: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %t = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%cs, %ss : tensor<?x8xi8>, tensor<f32>) outs(%init : tensor<?x8xf32>) {
  ^bb0(%c: i8, %s: f32, %out: f32):
    %a = arith.extsi %c : i8 to i32
    %b = arith.constant 16777217 : i32
    %d = arith.subi %a, %b : i32
    %f = arith.sitofp %d : i32 to f32
    %y = arith.mulf %f, %s : f32
    linalg.yield %y : f32
  } -> tensor<?x8xf32>
  return %t : tensor<?x8xf32>
}

// CHECK-LABEL: @division(
// CHECK-NOT: rowq.
// CHECK: linalg.generic
func.func @division(
    %cs: tensor<?x8xi8>, %ss: tensor<f32>, %init: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %t = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%cs, %ss : tensor<?x8xi8>, tensor<f32>) outs(%init : tensor<?x8xf32>) {
  ^bb0(%c: i8, %s: f32, %out: f32):
    %f = arith.sitofp %c : i8 to f32
    %y = arith.divf %f, %s : f32
    linalg.yield %y : f32
  } -> tensor<?x8xf32>
  return %t : tensor<?x8xf32>
}

// CHECK-LABEL: @accumulation(
// CHECK-NOT: rowq.
// CHECK: linalg.generic
func.func @accumulation(
    %cs: tensor<?x8xi8>, %ss: tensor<f32>, %init: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %t = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%cs, %ss : tensor<?x8xi8>, tensor<f32>) outs(%init : tensor<?x8xf32>) {
  ^bb0(%c: i8, %s: f32, %out: f32):
    %f = arith.sitofp %c : i8 to f32
    %m = arith.mulf %s, %f : f32
    %y = arith.addf %m, %out : f32
    linalg.yield %y : f32
  } -> tensor<?x8xf32>
  return %t : tensor<?x8xf32>
}

// CHECK-LABEL: @scale_from_init(
// CHECK-NOT: rowq.
// CHECK: linalg.generic
func.func @scale_from_init(%cs: tensor<?x8xi8>, %init: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %t = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%cs : tensor<?x8xi8>) outs(%init : tensor<?x8xf32>) {
  ^bb0(%c: i8, %out: f32):
    %f = arith.sitofp %c : i8 to f32
    %y = arith.mulf %out, %f : f32
    linalg.yield %y : f32
  } -> tensor<?x8xf32>
  return %t : tensor<?x8xf32>
}

// CHECK-LABEL: @transposed_codes(
// CHECK-NOT: rowq.
// CHECK: linalg.generic
func.func @transposed_codes(
    %cs: tensor<8x?xi8>, %ss: tensor<f32>, %init: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %t = linalg.generic {indexing_maps = [affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%cs, %ss : tensor<8x?xi8>, tensor<f32>) outs(%init : tensor<?x8xf32>) {
  ^bb0(%c: i8, %s: f32, %out: f32):
    %f = arith.sitofp %c : i8 to f32
    %y = arith.mulf %s, %f : f32
    linalg.yield %y : f32
  } -> tensor<?x8xf32>
  return %t : tensor<?x8xf32>
}

// CHECK-LABEL: @scale_per_element(
// CHECK-NOT: rowq.
// CHECK: linalg.generic
func.func @scale_per_element(
    %cs: tensor<?x8xi8>, %ss: tensor<?x8xf32>, %init: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %t = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%cs, %ss : tensor<?x8xi8>, tensor<?x8xf32>) outs(%init : tensor<?x8xf32>) {
  ^bb0(%c: i8, %s: f32, %out: f32):
    %f = arith.sitofp %c : i8 to f32
    %y = arith.mulf %s, %f : f32
    linalg.yield %y : f32
  } -> tensor<?x8xf32>
  return %t : tensor<?x8xf32>
}

// CHECK-LABEL: @uneven_groups(
// CHECK-NOT: rowq.
// CHECK: linalg.generic
func.func @uneven_groups(
    %cs: tensor<?x8xi8>, %ss: tensor<?x3xf32>, %init: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %t = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j floordiv 3)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%cs, %ss : tensor<?x8xi8>, tensor<?x3xf32>) outs(%init : tensor<?x8xf32>) {
  ^bb0(%c: i8, %s: f32, %out: f32):
    %f = arith.sitofp %c : i8 to f32
    %y = arith.mulf %s, %f : f32
    linalg.yield %y : f32
  } -> tensor<?x8xf32>
  return %t : tensor<?x8xf32>
}

// CHECK-LABEL: @zero_point_along_other_axis(
// CHECK-NOT: rowq.
// CHECK: linalg.generic
func.func @zero_point_along_other_axis(
    %cs: tensor<?x8xi8>, %ss: tensor<?xf32>, %zs: tensor<8xi8>, %init: tensor<?x8xf32>)
    -> tensor<?x8xf32> {
  %t = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%cs, %ss, %zs : tensor<?x8xi8>, tensor<?xf32>, tensor<8xi8>) outs(%init : tensor<?x8xf32>) {
  ^bb0(%c: i8, %s: f32, %z: i8, %out: f32):
    %a = arith.extsi %c : i8 to i32
    %b = arith.extsi %z : i8 to i32
    %d = arith.subi %a, %b : i32
    %f = arith.sitofp %d : i32 to f32
    %y = arith.mulf %f, %s : f32
    linalg.yield %y : f32
  } -> tensor<?x8xf32>
  return %t : tensor<?x8xf32>
}

// CHECK-LABEL: @wide_codes_in_f16(
// CHECK-NOT: rowq.
// CHECK: linalg.generic
func.func @wide_codes_in_f16(
    %cs: tensor<?x8xi16>, %ss: tensor<f16>, %init: tensor<?x8xf16>) -> tensor<?x8xf16> {
  %t = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%cs, %ss : tensor<?x8xi16>, tensor<f16>) outs(%init : tensor<?x8xf16>) {
  ^bb0(%c: i16, %s: f16, %out: f16):
    %f = arith.sitofp %c : i16 to f16
    %y = arith.mulf %f, %s : f16
    linalg.yield %y : f16
  } -> tensor<?x8xf16>
  return %t : tensor<?x8xf16>
}

// CHECK-LABEL: @f64(
// CHECK-NOT: rowq.
// CHECK: linalg.generic
func.func @f64(%cs: tensor<?x8xi8>, %ss: tensor<f64>, %init: tensor<?x8xf64>) -> tensor<?x8xf64> {
  %t = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%cs, %ss : tensor<?x8xi8>, tensor<f64>) outs(%init : tensor<?x8xf64>) {
  ^bb0(%c: i8, %s: f64, %out: f64):
    %f = arith.sitofp %c : i8 to f64
    %y = arith.mulf %s, %f : f64
    linalg.yield %y : f64
  } -> tensor<?x8xf64>
  return %t : tensor<?x8xf64>
}
