// A float copy of a table is reported even though no remarks were asked for.

// RUN: rowq-opt %s --rowq-fuse --verify-diagnostics

!codes = tensor<50x8xi8>
!table = tensor<50x8xf32>

func.func @bag(%codes: !codes, %ids: tensor<3x5xi32>) -> tensor<3x8xf32> {
  %floats = arith.sitofp %codes : !codes to !table
  %table = math.exp %floats : !table
  // expected-remark @below {{table not fused}}
  %sum = rowq.embedding_bag <sum> %table indices(%ids) : (!table, tensor<3x5xi32>) -> tensor<3x8xf32>
  return %sum : tensor<3x8xf32>
}

func.func @gather_of_columns(%codes: !codes, %ids: tensor<3xi32>) -> tensor<3x50xf32> {
  %table = arith.sitofp %codes : !codes to !table
  %empty = tensor.empty() : tensor<3x50xf32>
  // expected-remark @below {{table not fused}}
  %columns = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
                             iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<3xi32>) outs(%empty : tensor<3x50xf32>) {
  ^bb0(%id: i32, %out: f32):
    %column = arith.index_cast %id : i32 to index
    %row = linalg.index 1 : index
    %x = tensor.extract %table[%row, %column] : !table
    linalg.yield %x : f32
  } -> tensor<3x50xf32>
  return %columns : tensor<3x50xf32>
}

func.func @nothing_to_say(%table: !table, %ids: tensor<3x5xi32>) -> tensor<3x8xf32> {
  %sum = rowq.embedding_bag <sum> %table indices(%ids) : (!table, tensor<3x5xi32>) -> tensor<3x8xf32>
  return %sum : tensor<3x8xf32>
}

func.func @norm_of_rows(%codes: !codes, %ids: tensor<3xi32>, %start: tensor<3xf32>) -> tensor<3xf32> {
  %table = arith.sitofp %codes : !codes to !table
  %rows = rowq.embedding_bag <none> %table indices(%ids) : (!table, tensor<3xi32>) -> tensor<3x8xf32>
  %squares = arith.mulf %rows, %rows : tensor<3x8xf32>
  %sums = linalg.reduce { arith.addf } ins(%squares : tensor<3x8xf32>) outs(%start : tensor<3xf32>) dimensions = [1]
  return %sums : tensor<3xf32>
}
