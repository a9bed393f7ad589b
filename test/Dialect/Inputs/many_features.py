"""Prints a batched bag with the given number of features."""

import sys

count = int(sys.argv[1])
print(f"""
func.func @f(%t: tensor<?x9xi8>, %i: tensor<?xi32>) -> tensor<?x{count}xf32> {{
  %r = rowq.batched_embedding_bag <sum> tables(%t) formats [#rowq.row_format<int8, columns = 1>]
      features {[0] * count} indices(%i) offsets(%i)
      : (tensor<?x9xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x{count}xf32>
  return %r : tensor<?x{count}xf32>
}}""")
