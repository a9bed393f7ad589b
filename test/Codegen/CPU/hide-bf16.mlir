// RUN: rowq-opt %s --rowq-hide-bf16 --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @moves(%{{.*}}: memref<?xi16>, %{{.*}}: index, %{{.*}}: i1) -> (i16, vector<4xi16>)
// CHECK-NEXT:  arith.constant 16256 : i16
// CHECK-NEXT:  arith.constant dense<-16384> : vector<4xi16>
// CHECK-NEXT:  vector.load %{{.*}} : memref<?xi16>, vector<4xi16>
// CHECK-NEXT:  arith.select %{{.*}} : vector<4xi16>
func.func @moves(%x: memref<?xbf16>, %at: index, %which: i1) -> (bf16, vector<4xbf16>) {
  %one = arith.constant 1.0 : bf16
  %twos = arith.constant dense<-2.0> : vector<4xbf16>
  %loaded = vector.load %x[%at] : memref<?xbf16>, vector<4xbf16>
  %chosen = arith.select %which, %loaded, %twos : vector<4xbf16>
  return %one, %chosen : bf16, vector<4xbf16>
}

// CHECK-LABEL: gpu.module @device
// CHECK-NEXT:  memref<?xbf16>
gpu.module @device {
  gpu.func @kernel(%x: memref<?xbf16>) kernel {
    gpu.return
  }
}

// -----

func.func @computes(%x: bf16) -> bf16 {
  // expected-error @below {{'arith.addf' op is not available for bf16}}
  %0 = arith.addf %x, %x : bf16
  return %0 : bf16
}
