// RUN: rowq-opt %s --convert-quant-to-rowq --split-input-file --verify-diagnostics

!q = !quant.uniform<i8:f32, 0.5:300>
func.func @zero_point(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @+1 {{cannot import this cast to 'tensor<2x!quant.uniform<i8:f32, 5.000000e-01:300>>'}}
  %q = quant.qcast %x : tensor<2xf32> to tensor<2x!q>
  // expected-note @+1 {{folding it with this cast would drop the rounding}}
  %y = quant.dcast %q : tensor<2x!q> to tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

!q = !quant.uniform<i8:f64, 0.5>
func.func private @callee(%x: f64) -> !q {
  // expected-error @+1 {{f32, f16 or bf16 values}}
  %q = quant.qcast %x : f64 to !q
  return %q : !q
}

func.func @after_inlining(%x: f64) -> f64 {
  %q = call @callee(%x) : (f64) -> !q
  // expected-note @+1 {{would drop the rounding}}
  %y = quant.dcast %q : !q to f64
  return %y : f64
}

// -----

!q = !quant.calibrated<f32<-1.0:1.0>>
func.func @calibrated(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @+1 {{cannot import this cast to 'tensor<2x!quant.calibrated<f32<-1.000000e+00:1.000000e+00>>>': expected a uniform type}}
  %q = quant.qcast %x : tensor<2xf32> to tensor<2x!q>
  // expected-note @+1 {{would drop the rounding}}
  %y = quant.dcast %q : tensor<2x!q> to tensor<2xf32>
  return %y : tensor<2xf32>
}
