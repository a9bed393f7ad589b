// A lookup in a table of 4-bit rows, written the plain way: unpack the table,
// dequantize all of it, then pool. `--rowq-fuse` turns the three ops into one
// that reads only the rows that the indices name.

#int4 = #rowq.row_format<int4, columns = 128>

func.func @lookup(%rows: tensor<?x68xi8>, %indices: tensor<?xi32>,
                  %offsets: tensor<?xi32>) -> tensor<?x128xf32> {
  %codes, %scale, %bias = rowq.unpack_rows #int4 %rows
      : (tensor<?x68xi8>) -> (tensor<?x128xi8>, tensor<?xf16>, tensor<?xf16>)
  %table = rowq.dequantize_rowwise #int4 %codes, %scale, %bias
      : (tensor<?x128xi8>, tensor<?xf16>, tensor<?xf16>) -> tensor<?x128xf32>
  %pooled = rowq.embedding_bag <sum> %table indices(%indices) offsets(%offsets)
      : (tensor<?x128xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x128xf32>
  return %pooled : tensor<?x128xf32>
}
