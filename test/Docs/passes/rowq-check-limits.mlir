// RUN: not rowq-opt %s --rowq-check-limits 2>&1 | FileCheck %s

func.func @f(%x: vector<1000000000xf32>) -> vector<1000000000xf32> {
  %y = arith.addf %x, %x : vector<1000000000xf32>
  return %y : vector<1000000000xf32>
}

// CHECK:      error: 'func.func' op has a vector of length 1000000000, which is past the limit of 4096
