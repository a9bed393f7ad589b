// RUN: rowq-opt %s --split-input-file --verify-diagnostics

func.func @no_formats(%t: tensor<?x16xi8>, %i: tensor<?xi32>, %o: tensor<?xi32>) {
  // expected-error @below {{expected 1 to 65536 formats, found 0}}
  %0 = rowq.batched_embedding_bag <sum> tables(%t) formats [] features [0] indices(%i) offsets(%o)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @no_features(%t: tensor<?x16xi8>, %i: tensor<?xi32>, %o: tensor<?xi32>) {
  // expected-error @below {{expected 1 to 65536 features, found 0}}
  %0 = rowq.batched_embedding_bag <sum> tables(%t) formats [#rowq.row_format<int8, columns = 8>]
      features [] indices(%i) offsets(%o)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @not_a_format(%t: tensor<?x16xi8>, %i: tensor<?xi32>, %o: tensor<?xi32>) {
  // expected-error @below {{'formats' failed to satisfy constraint: an array of row formats}}
  %0 = rowq.batched_embedding_bag <sum> tables(%t) formats [8] features [0] indices(%i) offsets(%o)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @codes_without_params(%t: tensor<?x4xi8>, %i: tensor<?xi32>, %o: tensor<?xi32>) {
  // expected-error @below {{expected formats with parameters or with f32, f16, bf16 or hfp8 codes, found #rowq.row_format<et_int4, columns = 8>}}
  %0 = rowq.batched_embedding_bag <sum> tables(%t) formats [#rowq.row_format<et_int4, columns = 8>]
      features [0] indices(%i) offsets(%o)
      : (tensor<?x4xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @unknown_table(%t: tensor<?x16xi8>, %i: tensor<?xi32>, %o: tensor<?xi32>) {
  // expected-error @below {{expected features that name tables 0 to 0, found 1}}
  %0 = rowq.batched_embedding_bag <sum> tables(%t) formats [#rowq.row_format<int8, columns = 8>]
      features [1] indices(%i) offsets(%o)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @negative_table(%t: tensor<?x16xi8>, %i: tensor<?xi32>, %o: tensor<?xi32>) {
  // expected-error @below {{expected features that name tables 0 to 0, found -1}}
  %0 = rowq.batched_embedding_bag <sum> tables(%t) formats [#rowq.row_format<int8, columns = 8>]
      features [-1] indices(%i) offsets(%o)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @two_buffers(%t: tensor<?xi8>, %e: tensor<1x2xi64>, %i: tensor<?xi32>,
    %o: tensor<?xi32>) {
  // expected-error @below {{expected one buffer with 'extents', found 2}}
  %0 = rowq.batched_embedding_bag <sum> tables(%t, %t) extents(%e) formats [#rowq.row_format<int8,
      columns = 8>] features [0] indices(%i) offsets(%o)
      : (tensor<?xi8>, tensor<?xi8>, tensor<1x2xi64>, tensor<?xi32>, tensor<?xi32>)
      -> tensor<?x8xf32>
  return
}

// -----

func.func @extents_shape(%t: tensor<?xi8>, %e: tensor<?x2xi64>, %i: tensor<?xi32>,
    %o: tensor<?xi32>) {
  // expected-error @below {{expected extents of the shape 1x2, found 'tensor<?x2xi64>'}}
  %0 = rowq.batched_embedding_bag <sum> tables(%t) extents(%e) formats [#rowq.row_format<int8,
      columns = 8>] features [0] indices(%i) offsets(%o)
      : (tensor<?xi8>, tensor<?x2xi64>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @extent_align(%t: tensor<?xi8>, %e: tensor<1x2xi64>, %i: tensor<?xi32>,
    %o: tensor<?xi32>) {
  // expected-error @below {{expected 'extent_align' to be a power of two up to 4096, found -4}}
  %0 = rowq.batched_embedding_bag <sum> tables(%t) extents(%e) extent_align -4 formats
      [#rowq.row_format<int8, columns = 8>] features [0] indices(%i) offsets(%o)
      : (tensor<?xi8>, tensor<1x2xi64>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @buffer_rank(%t: tensor<?x16xi8>, %e: tensor<1x2xi64>, %i: tensor<?xi32>,
    %o: tensor<?xi32>) {
  // expected-error @below {{expected a buffer of rank 1, found 'tensor<?x16xi8>'}}
  %0 = rowq.batched_embedding_bag <sum> tables(%t) extents(%e) formats [#rowq.row_format<int8,
      columns = 8>] features [0] indices(%i) offsets(%o)
      : (tensor<?x16xi8>, tensor<1x2xi64>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @align_without_extents(%t: tensor<?x16xi8>, %i: tensor<?xi32>, %o: tensor<?xi32>) {
  // expected-error @below {{expected 'extents' with 'extent_align'}}
  %0 = rowq.batched_embedding_bag <sum> tables(%t) extent_align 16 formats [#rowq.row_format<int8,
      columns = 8>] features [0] indices(%i) offsets(%o)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @table_count(%t: tensor<?x16xi8>, %i: tensor<?xi32>, %o: tensor<?xi32>) {
  // expected-error @below {{expected 'extents' or 2 tables, one per format, found 1}}
  %0 = rowq.batched_embedding_bag <sum> tables(%t) formats [#rowq.row_format<int8, columns = 8>,
      #rowq.row_format<int4, columns = 4>] features [0] indices(%i) offsets(%o)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @table_width(%t: tensor<?x16xi8>, %i: tensor<?xi32>, %o: tensor<?xi32>) {
  // expected-error @below {{expected table 1 with a last dimension of 6, found 'tensor<?x16xi8>'}}
  %0 = rowq.batched_embedding_bag <sum> tables(%t, %t) formats [#rowq.row_format<int8, columns = 8>,
      #rowq.row_format<int4, columns = 4>] features [0] indices(%i) offsets(%o)
      : (tensor<?x16xi8>, tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @gather(%t: tensor<?x16xi8>, %i: tensor<?xi32>, %o: tensor<?xi32>) {
  // expected-error @below {{expected the sum, mean or max mode, found none}}
  %0 = rowq.batched_embedding_bag <none> tables(%t) formats [#rowq.row_format<int8, columns = 8>]
      features [0] indices(%i) offsets(%o)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @no_indices(%t: tensor<?x16xi8>) {
  // expected-error @below {{expected one operand of indices, or one per feature (2), found 0}}
  %0 = rowq.batched_embedding_bag <sum> tables(%t) formats [#rowq.row_format<int8, columns = 8>]
      features [0, 0] indices() offsets()
      : (tensor<?x16xi8>) -> tensor<?x16xf32>
  return
}

// -----

func.func @offsets_count(%t: tensor<?x16xi8>, %i: tensor<?xi32>, %o: tensor<?xi32>) {
  // expected-error @below {{expected as many operands of offsets as of indices (2), found 1}}
  %0 = rowq.batched_embedding_bag <sum> tables(%t) formats [#rowq.row_format<int8, columns = 8>]
      features [0, 0] indices(%i, %i) offsets(%o)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x16xf32>
  return
}

// -----

func.func @mixed_index_types(%t: tensor<?x16xi8>, %i: tensor<?xi32>, %j: tensor<?xi64>,
    %o: tensor<?xi32>) {
  // expected-error @below {{expected indices with 'i32' elements, found 'tensor<?xi64>'}}
  %0 = rowq.batched_embedding_bag <sum> tables(%t) formats [#rowq.row_format<int8, columns = 8>]
      features [0, 0] indices(%i, %j) offsets(%o, %o)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi64>, tensor<?xi32>, tensor<?xi32>)
      -> tensor<?x16xf32>
  return
}

// -----

func.func @weighted_max(%t: tensor<?x16xi8>, %i: tensor<?xi32>, %o: tensor<?xi32>,
    %w: tensor<?xf32>) {
  // expected-error @below {{expected the sum or mean mode with weights, found max}}
  %0 = rowq.batched_embedding_bag <max> tables(%t) formats [#rowq.row_format<int8, columns = 8>]
      features [0] indices(%i) offsets(%o) weights(%w)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>, tensor<?xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @weights_size(%t: tensor<?x16xi8>, %i: tensor<5xi32>, %o: tensor<?xi32>,
    %w: tensor<6xf32>) {
  // expected-error @below {{expected dimension 0 of operand #3 to be dimension 0 of operand #1 (5), found 6}}
  %0 = rowq.batched_embedding_bag <sum> tables(%t) formats [#rowq.row_format<int8, columns = 8>]
      features [0] indices(%i) offsets(%o) weights(%w)
      : (tensor<?x16xi8>, tensor<5xi32>, tensor<?xi32>, tensor<6xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @uneven_offsets(%t: tensor<?x16xi8>, %i: tensor<?xi32>, %o: tensor<6xi32>) {
  // expected-error @below {{expected dimension 0 of operand #2 to be 1 more than a multiple of 2, found 6}}
  %0 = rowq.batched_embedding_bag <sum> tables(%t) formats [#rowq.row_format<int8, columns = 8>]
      features [0, 0] indices(%i) offsets(%o) include_last_offset
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<6xi32>) -> tensor<3x16xf32>
  return
}

// -----

func.func @batch_sizes_differ(%t: tensor<?x16xi8>, %i: tensor<?xi32>, %o: tensor<3xi32>,
    %p: tensor<4xi32>) {
  // expected-error @below {{expected dimension 0 of operand #4 to be dimension 0 of operand #3 (3), found 4}}
  %0 = rowq.batched_embedding_bag <sum> tables(%t) formats [#rowq.row_format<int8, columns = 8>]
      features [0, 0] indices(%i, %i) offsets(%o, %p)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>, tensor<3xi32>, tensor<4xi32>)
      -> tensor<3x16xf32>
  return
}

// -----

func.func @map_without_starts(%t: tensor<?xi8>, %e: tensor<1x2xi64>, %i: tensor<?xi32>) {
  // expected-error @below {{expected extents alone, or with a row map and its starts, found 2 operands}}
  %0 = rowq.batched_embedding_bag <sum> tables(%t) extents(%e, %i)
      formats [#rowq.row_format<int8, columns = 8>] features [0] indices(%i) offsets(%i)
      : (tensor<?xi8>, tensor<1x2xi64>, tensor<?xi32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @too_few_starts(%t: tensor<?xi8>, %e: tensor<1x2xi64>, %s: tensor<2xi64>, %i: tensor<?xi32>) {
  // expected-error @below {{expected 3 starts of row maps, found 'tensor<2xi64>'}}
  %0 = rowq.batched_embedding_bag <sum> tables(%t) extents(%e, %i, %s)
      formats [#rowq.row_format<int8, columns = 8>] features [0, 0] indices(%i) offsets(%i)
      : (tensor<?xi8>, tensor<1x2xi64>, tensor<?xi32>, tensor<2xi64>, tensor<?xi32>, tensor<?xi32>)
      -> tensor<?x16xf32>
  return
}

// -----

func.func @narrow_extents(%t: tensor<?xi8>, %e: tensor<1x2xi32>, %i: tensor<?xi32>) {
  // expected-error @below {{expected extents}}
  %0 = rowq.batched_embedding_bag <sum> tables(%t) extents(%e)
      formats [#rowq.row_format<int8, columns = 8>] features [0] indices(%i) offsets(%i)
      : (tensor<?xi8>, tensor<1x2xi32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

// expected-error @below {{expected an exponent of 1 to 7 bits with a bias from 1 to 126, found 8 and 7}}
#format = #rowq.row_format<codes = hfp8 [8, 7] at 0, columns = 8>
