// RUN: rowq-opt %s --rowq-apply-tunings='target=cpu:x86-64-v3 list' 2>&1 | FileCheck %s

func.func @f(%rows: tensor<?x72xi8>) -> tensor<?x64xf32> {
  %y = rowq.dequantize_rowwise <int8, columns = 64> %rows
      : (tensor<?x72xi8>) -> tensor<?x64xf32>
  return %y : tensor<?x64xf32>
}

// CHECK:      remark: {{.*}} for dequantize int8, columns = 64 may have {{.*}}prefetch={{.*}}
