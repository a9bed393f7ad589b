// RUN: rowq-opt %s --split-input-file --verify-diagnostics

func.func @table_rank(%t: tensor<8xf32>, %i: tensor<?x?xi32>) {
  // expected-error @below {{expected a table of rank 2, found 'tensor<8xf32>'}}
  %0 = rowq.embedding_bag <sum> %t indices(%i) : (tensor<8xf32>, tensor<?x?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @dynamic_width(%t: tensor<?x?xf32>, %i: tensor<?x?xi32>) {
  // expected-error @below {{expected a table with a static width from 1 to 16777216, found 'tensor<?x?xf32>'}}
  %0 = rowq.embedding_bag <sum> %t indices(%i)
      : (tensor<?x?xf32>, tensor<?x?xi32>) -> tensor<?x?xf32>
  return
}

// -----

func.func @no_columns(%t: tensor<?x0xf32>, %i: tensor<?x?xi32>) {
  // expected-error @below {{static width from 1 to 16777216, found 'tensor<?x0xf32>'}}
  %0 = rowq.embedding_bag <sum> %t indices(%i)
      : (tensor<?x0xf32>, tensor<?x?xi32>) -> tensor<?x0xf32>
  return
}

// -----

func.func @too_wide(%t: tensor<?x16777217xf32>, %i: tensor<?x?xi32>) {
  // expected-error @below {{static width from 1 to 16777216, found 'tensor<?x16777217xf32>'}}
  %0 = rowq.embedding_bag <sum> %t indices(%i)
      : (tensor<?x16777217xf32>, tensor<?x?xi32>) -> tensor<?x16777217xf32>
  return
}

// -----

func.func @index_elements(%t: tensor<?x8xf32>, %i: tensor<?x?xi16>) {
  // expected-error @below {{operand #1 must be ranked tensor of 32-bit signless integer or 64-bit signless integer}}
  %0 = rowq.embedding_bag <sum> %t indices(%i)
      : (tensor<?x8xf32>, tensor<?x?xi16>) -> tensor<?x8xf32>
  return
}

// -----

func.func @last_offset_without_offsets(%t: tensor<?x8xf32>, %i: tensor<?x?xi32>) {
  // expected-error @below {{expected offsets with 'include_last_offset'}}
  %0 = rowq.embedding_bag <sum> %t indices(%i) include_last_offset
      : (tensor<?x8xf32>, tensor<?x?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @no_last_offset(%t: tensor<?x8xf32>, %i: tensor<?xi32>, %o: tensor<0xi32>) {
  // expected-error @below {{expected dimension 0 of operand #2 to be at least 1, found 0}}
  %0 = rowq.embedding_bag <sum> %t indices(%i) offsets(%o) include_last_offset
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<0xi32>) -> tensor<0x8xf32>
  return
}

// -----

func.func @last_offset_counted_as_bag(%t: tensor<?x8xf32>, %i: tensor<?xi32>, %o: tensor<4xi32>) {
  // expected-error @below {{expected result #0 to be 'tensor<3x8xf32>', found 'tensor<4x8xf32>'}}
  %0 = rowq.embedding_bag <sum> %t indices(%i) offsets(%o) include_last_offset
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<4xi32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @gather_with_offsets(%t: tensor<?x8xf32>, %i: tensor<?xi32>, %o: tensor<?xi32>) {
  // expected-error @below {{expected no offsets in the mode none}}
  %0 = rowq.embedding_bag <none> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @no_bags(%t: tensor<?x8xf32>, %i: tensor<?xi32>) {
  // expected-error @below {{expected offsets or indices of rank 2, found 'tensor<?xi32>'}}
  %0 = rowq.embedding_bag <sum> %t indices(%i) : (tensor<?x8xf32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @indices_rank(%t: tensor<?x8xf32>, %i: tensor<?x?xi32>, %o: tensor<?xi32>) {
  // expected-error @below {{expected indices of rank 1, found 'tensor<?x?xi32>'}}
  %0 = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?x?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @offsets_rank(%t: tensor<?x8xf32>, %i: tensor<?xi32>, %o: tensor<i32>) {
  // expected-error @below {{expected offsets of rank 1, found 'tensor<i32>'}}
  %0 = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<i32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @weighted_max(%t: tensor<?x8xf32>, %i: tensor<?x?xi32>, %w: tensor<?x?xf32>) {
  // expected-error @below {{expected the sum or mean mode with weights, found max}}
  %0 = rowq.embedding_bag <max> %t indices(%i) weights(%w)
      : (tensor<?x8xf32>, tensor<?x?xi32>, tensor<?x?xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @weights_rank(%t: tensor<?x8xf32>, %i: tensor<?x?xi32>, %w: tensor<?xf32>) {
  // expected-error @below {{expected weights of rank 2, found 'tensor<?xf32>'}}
  %0 = rowq.embedding_bag <sum> %t indices(%i) weights(%w)
      : (tensor<?x8xf32>, tensor<?x?xi32>, tensor<?xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @weights_size(%t: tensor<?x8xf32>, %i: tensor<?x3xi32>, %w: tensor<?x4xf32>) {
  // expected-error @below {{expected dimension 1 of operand #2 to be dimension 1 of operand #1 (3), found 4}}
  %0 = rowq.embedding_bag <sum> %t indices(%i) weights(%w)
      : (tensor<?x8xf32>, tensor<?x3xi32>, tensor<?x4xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @row_map_rank(%t: tensor<?x8xf32>, %i: tensor<?x?xi32>, %m: tensor<?x2xi32>) {
  // expected-error @below {{expected a row map of rank 1, found 'tensor<?x2xi32>'}}
  %0 = rowq.embedding_bag <sum> %t indices(%i) row_map(%m)
      : (tensor<?x8xf32>, tensor<?x?xi32>, tensor<?x2xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @negative_padding(%t: tensor<?x8xf32>, %i: tensor<?x?xi32>) {
  // expected-error @below {{'padding_idx' failed to satisfy constraint: 64-bit signless integer attribute whose value is non-negative}}
  %0 = rowq.embedding_bag <sum> %t indices(%i) padding_idx -1
      : (tensor<?x8xf32>, tensor<?x?xi32>) -> tensor<?x8xf32>
  return
}
