// RUN: rowq-opt %s --split-input-file --verify-diagnostics

func.func @left_elements(%a: tensor<4xi32>, %s: tensor<f32>, %z: tensor<i8>, %b: tensor<4xi8>) {
  // expected-error @below {{expected a left operand with 'i8' elements, found 'tensor<4xi32>'}}
  %0 = rowq.mul <i8> %a(%s, %z), %b(%s, %z) to (%s, %z)
      : (tensor<4xi32>, tensor<f32>, tensor<i8>, tensor<4xi8>, tensor<f32>, tensor<i8>,
         tensor<f32>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @right_elements(%a: tensor<4xi8>, %s: tensor<f32>, %z: tensor<i8>, %b: tensor<4xi16>) {
  // expected-error @below {{expected a right operand with 'i8' elements, found 'tensor<4xi16>'}}
  %0 = rowq.mul <i8> %a(%s, %z), %b(%s, %z) to (%s, %z)
      : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<4xi16>, tensor<f32>, tensor<i8>,
         tensor<f32>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @result_elements(%a: tensor<4xi8>, %s: tensor<f32>, %z: tensor<i8>, %b: tensor<4xi8>) {
  // expected-error @below {{expected a result with 'i8' elements, found 'tensor<4xi32>'}}
  %0 = rowq.mul <i8> %a(%s, %z), %b(%s, %z) to (%s, %z)
      : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<4xi8>, tensor<f32>, tensor<i8>,
         tensor<f32>, tensor<i8>) -> tensor<4xi32>
  return
}

// -----

func.func @fp8_code(%a: tensor<4xi8>, %s: tensor<f32>, %z: tensor<i8>, %b: tensor<4xi8>) {
  // expected-error @below {{expected a left operand with 'f8E4M3FN' elements, found 'tensor<4xi8>'}}
  %0 = rowq.mul <e4m3> %a(%s, %z), %b(%s, %z) to (%s, %z)
      : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<4xi8>, tensor<f32>, tensor<i8>,
         tensor<f32>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @no_broadcast(%a: tensor<2x4xi8>, %s: tensor<f32>, %z: tensor<i8>, %b: tensor<3xi8>) {
  // expected-error @below {{expected dimension 0 of operand #3 to be dimension 1 of operand #0 (4), found 3}}
  %0 = rowq.mul <i8> %a(%s, %z), %b(%s, %z) to (%s, %z)
      : (tensor<2x4xi8>, tensor<f32>, tensor<i8>, tensor<3xi8>, tensor<f32>, tensor<i8>,
         tensor<f32>, tensor<i8>) -> tensor<2x4xi8>
  return
}

// -----

func.func @result_shape(%a: tensor<2x1xi8>, %s: tensor<f32>, %z: tensor<i8>, %b: tensor<3xi8>) {
  // expected-error @below {{expected result #0 to be 'tensor<2x3xi8>', found 'tensor<2x1xi8>'}}
  %0 = rowq.mul <i8> %a(%s, %z), %b(%s, %z) to (%s, %z)
      : (tensor<2x1xi8>, tensor<f32>, tensor<i8>, tensor<3xi8>, tensor<f32>, tensor<i8>,
         tensor<f32>, tensor<i8>) -> tensor<2x1xi8>
  return
}

// -----

func.func @scale_per_element(%a: tensor<4xi8>, %sa: tensor<4xf32>, %z: tensor<i8>,
    %b: tensor<4xi8>, %s: tensor<f32>) {
  // expected-error @below {{operand #1 must be 0D tensor}}
  %0 = rowq.mul <i8> %a(%sa, %z), %b(%s, %z) to (%s, %z)
      : (tensor<4xi8>, tensor<4xf32>, tensor<i8>, tensor<4xi8>, tensor<f32>, tensor<i8>,
         tensor<f32>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @scalar_input_elements(%a: tensor<4xi8>, %s: tensor<f32>, %z: tensor<i8>) {
  // expected-error @below {{expected an input with 'i16' elements, found 'tensor<4xi8>'}}
  %0:3 = rowq.mul_scalar <u16> %a(%s, %z), %s
      : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<f32>)
      -> (tensor<4xi16>, tensor<f64>, tensor<i16>)
  return
}

// -----

func.func @scalar_result_elements(%a: tensor<4xi8>, %s: tensor<f32>, %z: tensor<i8>) {
  // expected-error @below {{expected result codes with 'i8' elements, found 'tensor<4xi16>'}}
  %0:3 = rowq.mul_scalar <u8> %a(%s, %z), %s
      : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<f32>)
      -> (tensor<4xi16>, tensor<f64>, tensor<i8>)
  return
}

// -----

func.func @scalar_result_zero_point(%a: tensor<4xi8>, %s: tensor<f32>, %z: tensor<i8>) {
  // expected-error @below {{expected a result zero point with 'i8' elements, found 'tensor<i32>'}}
  %0:3 = rowq.mul_scalar <u8> %a(%s, %z), %s
      : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<f32>)
      -> (tensor<4xi8>, tensor<f64>, tensor<i32>)
  return
}

// -----

func.func @fp4_product(%a: tensor<4xi8>, %s: tensor<f32>, %z: tensor<i8>) {
  // expected-error @below {{expected an integer code type, found e2m1}}
  %0 = rowq.mul <e2m1> %a(%s, %z), %a(%s, %z) to (%s, %z)
      : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @fp4_times_a_number(%a: tensor<4xi8>, %s: tensor<f64>, %z: tensor<i8>) {
  // expected-error @below {{expected an integer code type, found e2m1}}
  %0:3 = rowq.mul_scalar <e2m1> %a(%s, %z), %s
      : (tensor<4xi8>, tensor<f64>, tensor<i8>, tensor<f64>) -> (tensor<4xi8>, tensor<f64>, tensor<i8>)
  return
}
