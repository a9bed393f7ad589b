// RUN: rowq-opt %s --convert-rowq-to-linalg --canonicalize --cse \
// RUN:   | FileCheck %s --implicit-check-not=rowq.

#dots = #rowq_kernel.tiling<vector = 8, unroll = 2, product = <sums = 8, single_rows = 2>>
#bytes = #rowq_kernel.tiling<product = <sums = 16, integers = true, byte_bits = 8>>
#halves = #rowq_kernel.tiling<product = <sums = 8, integers = true, byte_bits = 7>>
#panels = #rowq_kernel.tiling<product = <sums = 8, panel_from = 8, panel_rows = 2>>
#lanes = #rowq_kernel.tiling<lanes = 8, parts = 16, product = <sums = 1, fan_in = 4>>
!rows = tensor<?x136xi8>
!one = tensor<1x128xf32>

// Two rows share each load of the query. Their parameters are read before the loop.
// CHECK-LABEL: @dots
// CHECK:       %[[QUERY:.*]] = scf.forall
// CHECK:       scf.forall
// CHECK-COUNT-4: tensor<4xi8> to tensor<1xi32>
// CHECK:         scf.for %{{.*}} = %c0 to %c128 step %c16 {{.*}} -> (tensor<8xf32>, tensor<8xf32>)
// CHECK-COUNT-2:   tensor.extract_slice %[[QUERY]][0, %{{.*}}] [1, 8]
// CHECK-NOT:       tensor.extract_slice %[[QUERY]]
// CHECK:           scf.yield
// CHECK:         rowq_kernel.shuffle
// CHECK:         tensor.insert_slice %{{.*}} : tensor<2xf32> into
func.func @dots(%t: !rows, %x: !one) -> tensor<1x?xf32> {
  %0 = rowq.scaled_matmul %t format <int8, columns = 128> query(%x) {rowq_kernel.tiling = #dots}
      : (!rows, !one) -> tensor<1x?xf32>
  return %0 : tensor<1x?xf32>
}

// Four blocks fill a register, and both of their nibbles add into one set of words.
// CHECK-LABEL: @blocks_in_bytes
// CHECK-COUNT-3: scf.forall (
// CHECK:       %[[LOW:.*]] = rowq_kernel.dot %{{.*}} bits 4 : tensor<64xi8> into tensor<16xi32>
// CHECK-NEXT:  rowq_kernel.dot %{{.*}}, %{{.*}}, %[[LOW]] bits 4
// CHECK:       arith.sitofp
func.func @blocks_in_bytes(%t: tensor<?x144xi8>, %x: tensor<1x256xf32>) -> tensor<1x?xf32> {
  %0 = rowq.scaled_matmul %t format <q4_0, columns = 256> query(%x) precision <int8>
      {rowq_kernel.tiling = #bytes} : (tensor<?x144xi8>, tensor<1x256xf32>) -> tensor<1x?xf32>
  return %0 : tensor<1x?xf32>
}

// Codes that are too wide for the target's bytes are multiplied in 16 bits.
// CHECK-LABEL: @wide_codes
// CHECK:       rowq_kernel.dot %{{.*}} bits 8 : tensor<16xi16> into tensor<8xi32>
func.func @wide_codes(%t: !rows, %x: !one) -> tensor<1x?xf32> {
  %0 = rowq.scaled_matmul %t format <int8, columns = 128> query(%x) precision <int8>
      {rowq_kernel.tiling = #halves} : (!rows, !one) -> tensor<1x?xf32>
  return %0 : tensor<1x?xf32>
}

// A query keeps its precision unless the op says otherwise.
// CHECK-LABEL: @exact_query
// CHECK-NOT:   rowq_kernel.dot
// CHECK:       return
func.func @exact_query(%t: !rows, %x: !one) -> tensor<1x?xf32> {
  %0 = rowq.scaled_matmul %t format <int8, columns = 128> query(%x) {rowq_kernel.tiling = #bytes}
      : (!rows, !one) -> tensor<1x?xf32>
  return %0 : tensor<1x?xf32>
}

// Candidates are checked in a kernel of their own. The number of queries picks the rest.
// CHECK-LABEL: @any_number_of_queries
// CHECK:       scf.forall
// CHECK:         rowq_kernel.report 1
// CHECK:       %[[FEW:.*]] = arith.cmpi slt, %{{.*}}, %c8
// CHECK:       scf.if %[[FEW]]
// CHECK:         scf.for %{{.*}} = %c0 to %c128 step %c8 {{.*}} -> (tensor<8xf32>)
// CHECK:       } else {
// CHECK:         tensor.empty() : tensor<2x256xf32>
// CHECK:         scf.for %{{.*}} = %c0 to %c128 step %c1 {{.*}} -> (tensor<8xf32>, tensor<8xf32>)
func.func @any_number_of_queries(%t: !rows, %x: tensor<?x128xf32>, %c: tensor<?xi32>)
    -> tensor<?x?xf32> {
  %0 = rowq.scaled_matmul %t format <int8, columns = 128> query(%x) rows(%c)
      {rowq_kernel.tiling = #panels} : (!rows, tensor<?x128xf32>, tensor<?xi32>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}

// One lane keeps each heap. Sixteen of them take two rounds of merging.
// CHECK-LABEL: @topk
// CHECK:       rowq_kernel.report 20
// CHECK:       rowq_kernel.report 21
// CHECK:       %[[FIRST:.*]] = rowq_kernel.first_lane
// CHECK:       } {rowq_kernel.across_lanes}
// CHECK:       scf.if %[[FIRST]]
// CHECK:       arith.cmpf ule
// CHECK:       #rowq_kernel.tasks<lanes = 8
// CHECK-COUNT-2: #rowq_kernel.tasks<lanes = 1
// CHECK-NOT:   scf.forall
// CHECK:       return
func.func @topk(%t: !rows, %x: !one) -> (tensor<1x5xf32>, tensor<1x5xi64>) {
  %0:2 = rowq.scaled_topk <l2> 5 %t format <int8, columns = 128> query(%x)
      {rowq_kernel.tiling = #lanes} : (!rows, !one) -> (tensor<1x5xf32>, tensor<1x5xi64>)
  return %0#0, %0#1 : tensor<1x5xf32>, tensor<1x5xi64>
}
