// RUN: rowq-opt %s --convert-quant-to-rowq | FileCheck %s --implicit-check-not=rowq.
// RUN: not rowq-compile %s 2>&1 | FileCheck %s --check-prefix=COMPILE
// COMPILE: error: {{.*}}!quant.

!range = !quant.calibrated<f32<-1.0:1.0>>
!any = !quant.any<i8:f32>

// CHECK-LABEL: @stay(
// CHECK-NEXT: quant.qcast
// CHECK-NEXT: quant.dcast
// CHECK-NEXT: quant.scast
func.func @stay(%x: tensor<2xf32>, %q: !any, %bare: tensor<2x!quant.any<i8>>)
    -> (tensor<2x!range>, f32, tensor<2xi8>) {
  %0 = quant.qcast %x : tensor<2xf32> to tensor<2x!range>
  %1 = quant.dcast %q : !any to f32
  %2 = quant.scast %bare : tensor<2x!quant.any<i8>> to tensor<2xi8>
  return %0, %1, %2 : tensor<2x!range>, f32, tensor<2xi8>
}
