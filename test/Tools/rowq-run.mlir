// DEFINE: %{table} = --input='dense<[[0.0, 10.0], [1.0, 256.0], [-5.0, 0.25]]> : tensor<3x2xf32>'
// DEFINE: %{offsets} = --input='dense<[0, 2]> : tensor<2xi64>'
// DEFINE: %{run} = rowq-run %s --function=pool %{table} --input='dense<[0, 1, 2]> : tensor<3xi32>' %{offsets}

// RUN: %{run} --interpret | FileCheck %s --check-prefix=POOL
// RUN: %{run} --check --num-threads=2 --repeat=3 | FileCheck %s --check-prefixes=TIMED,POOL,CHECKED
// RUN: %{run} --no-fuse | FileCheck %s --check-prefix=POOL
// TIMED: memory:
// TIMED-NEXT: time: {{.*}} ms median, {{.*}} ms best, of 3 calls
// POOL: result 0: float32[2, 2] {{\[}}[1, 266], [-5, 0.25]]
// CHECKED-NEXT: check: result 0 is within 0 of the interpreter's
func.func @pool(%table: tensor<?x2xf32>, %indices: tensor<?xi32>,
                %offsets: tensor<?xi64>) -> tensor<?x2xf32> {
  %pooled = rowq.embedding_bag <sum> %table indices(%indices) offsets(%offsets)
      : (tensor<?x2xf32>, tensor<?xi32>, tensor<?xi64>) -> tensor<?x2xf32>
  return %pooled : tensor<?x2xf32>
}

// RUN: rowq-run %s --function=scalars --input='1.5 : f32' --input='-3 : i8' | FileCheck %s --check-prefix=SCALARS
// SCALARS: result 0: int8[] -3
// SCALARS-NEXT: result 1: float32[] 3
func.func @scalars(%x: f32, %n: i8) -> (i8, f32) {
  %twice = arith.addf %x, %x : f32
  return %n, %twice : i8, f32
}

// The interpreter adds in f64, so it keeps what a sum in f32 loses.
// DEFINE: %{lossy} = rowq-run %s --function=pool --check \
// DEFINE:   --input='dense<[[1.0e8, 0.0], [-1.0e8, 0.0], [1.0, 0.0]]> : tensor<3x2xf32>' \
// DEFINE:   --input='dense<[2, 0, 0, 0, 0, 1, 1, 1, 1]> : tensor<9xi32>' --input='dense<0> : tensor<1xi64>'
// RUN: not %{lossy} 2>&1 | FileCheck %s --check-prefix=DIFFERS
// RUN: %{lossy} --tolerance=1 | FileCheck %s --check-prefix=TOLERATED
// DIFFERS: error: element 0 of result 0 is 0, but the interpreter gives 1 (--tolerance is 0)
// TOLERATED: check: result 0 is within 1 of the interpreter's

// RUN: not rowq-run %s --function=pool %{table} --input='dense<[0, 3]> : tensor<2xi32>' %{offsets} 2>&1 \
// RUN:   | FileCheck %s --check-prefix=INDEX
// INDEX: error: index 3 at position 1 is out of range for 3 rows

// RUN: not rowq-run %s --function=pool %{table} %{offsets} %{offsets} 2>&1 | FileCheck %s --check-prefix=TYPE
// TYPE: error: argument 1 of 'pool' is int64[2], expected int32[?]

// RUN: not rowq-run %s --interpret --function=pool %{table} 2>&1 | FileCheck %s --check-prefix=COUNT
// COUNT: error: 'pool' takes 3 arguments, but got 1 of --input

// RUN: not rowq-run %s --interpret 2>&1 | FileCheck %s --check-prefix=WHICH
// WHICH: error: --function is '', expected one of: pool, scalars

// RUN: not rowq-run %s --interpret --function=scalars --input='"text"' --input=1 2>&1 | FileCheck %s --check-prefix=TEXT
// TEXT: error: '"text"' is not a .npy file, a number or a dense attribute

// RUN: not %{run} --num-threads=0 2>&1 | FileCheck %s --check-prefix=THREADS
// THREADS: error: --num-threads is 0, expected 1 to

// RUN: not %{run} --target=abacus 2>&1 | FileCheck %s --check-prefix=TARGET
// TARGET: unknown target 'abacus'

// RUN: not rowq-run %t.missing 2>&1 | FileCheck %s --check-prefix=MISSING
// MISSING: error: cannot open input file '{{.*}}.missing'
