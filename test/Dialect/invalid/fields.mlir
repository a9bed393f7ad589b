// RUN: rowq-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{expected whole blocks of 256 columns, found 300 columns}}
#format = #rowq.row_format<q4_k, columns = 300>

// -----

// expected-error @below {{expected 'q4_0', found 'q4_0, scale'}}
#format = #rowq.row_format<q4_0, columns = 32, scale>

// -----

// expected-error @below {{expected 'columns', 'align', 'group' or the name of a separate tensor, found 'params'}}
#format = #rowq.row_format<q4_0, columns = 32, params = f16>

// -----

// expected-error @below {{expected 'mxfp4' or 'mxfp4, scale', found 'mxfp4, scale = f16'}}
#format = #rowq.row_format<mxfp4, columns = 32, scale = f16>

// -----

// expected-error @below {{expected 'mlx_int4, group = ..., scale = ..., bias', found 'mlx_int4, scale = f16, bias'}}
#format = #rowq.row_format<mlx_int4, columns = 32, scale = f16, bias>

// -----

// expected-error @below {{expected a group of 1 to 2147483647, found 0}}
#format = #rowq.row_format<ort_int4, columns = 32, group = 0, scale = f16>

// -----

// expected-error @below {{expected f32, f16 or bf16 for 'scale', found 'f64'}}
#format = #rowq.row_format<ort_int4, columns = 32, group = 16, scale = f64>

// -----

// expected-error @below {{expected 'columns', 'align', 'zero', 'scale', 'bias', 'round' or 'block', found 'group'}}
#format = #rowq.row_format<codes = u4 at 0, columns = 8, group = 2>

// -----

// expected-error @below {{'codes' is given twice}}
#format = #rowq.row_format<codes = u4 at 0, codes = u4 at 4, columns = 8>

// -----

// expected-error @below {{expected a number such as u4, i8, e4m3 or f16, found 'e3m2'}}
#format = #rowq.row_format<codes = e3m2 at 0, columns = 8>

// -----

// expected-error @below {{expected a number from 0 to 2147483647, found -1}}
#format = #rowq.row_format<codes = u4 at -1, columns = 8>

// -----

// expected-error @below {{expected half the range of at most 8 bits to be subtracted, found 7 for 4 bits}}
#format = #rowq.row_format<codes = u4 - 7 at 0, columns = 8>

// -----

// expected-error @below {{expected a value from -128 to 127, found 128}}
#format = #rowq.row_format<codes = u4 of [128] at 0, columns = 8>

// -----

// expected-error @below {{expected a list of 16 values for u4, found 4 for u2}}
#format = #rowq.row_format<codes = u2 of [1, 2, 3, 4] at 0, columns = 8>

// -----

// expected-error @below {{expected scale, tensor_scale, zero_point or bias}}
#format = #rowq.row_format<codes = u8 at 0, scale = f16 in row, columns = 8>

// -----

// expected-error @below {{expected 'block' to be a power of two from 8 to 1024, found 12}}
#format = #rowq.row_format<codes = u8 at 0, block = 12, columns = 24>

// -----

// expected-error @below {{expected one code for each column, in the row}}
#format = #rowq.row_format<codes = u8 in scale, columns = 8>

// -----

// expected-error @below {{expected one code for each column, in the row}}
#format = #rowq.row_format<codes = u8 per 2 at 0, columns = 8>

// -----

// expected-error @below {{expected codes of at most 32 bits, found 64}}
#format = #rowq.row_format<codes = f64 at 0, columns = 8>

// -----

// expected-error @below {{expected planes of 1 to 64 bits, found 0}}
#format = #rowq.row_format<codes = u0 at 0, columns = 8>

// -----

// expected-error @below {{expected planes of 1 to 64 bits, found -1}}
#format = #rowq.row_format<codes = u4 at 0 high 5 at 4, columns = 8>

// -----

// expected-error @below {{expected at most 8 bits, or else a plain number of 16, 32 or 64 in one plane, found 12}}
#format = #rowq.row_format<codes = u12 at 0, columns = 8>

// -----

// expected-error @below {{expected at most 8 bits, or else a plain number of 16, 32 or 64 in one plane, found 16}}
#format = #rowq.row_format<codes = f16 at 0 high 8 at 8, columns = 8>

// -----

// expected-error @below {{expected at most 3 factors, found 4}}
#format = #rowq.row_format<codes = u8 at 0, scale = f16 at 8 * u8 at 10 * u8 at 11 * u8 at 12, columns = 8>

// -----

// expected-error @below {{expected one zero point or a bias, but not more}}
#format = #rowq.row_format<codes = u8 at 0, scale = f16 at 8, zero = u8 at 10, bias = f16 at 11, columns = 8>

// -----

// expected-error @below {{expected one zero point or a bias, but not more}}
#format = #rowq.row_format<codes = u8 at 0, scale = f16 at 8, zero = u8 at 10 * u8 at 11, columns = 8>

// -----

// expected-error @below {{expected a scale with a zero point or a bias}}
#format = #rowq.row_format<codes = u8 at 0, bias = f16 at 8, columns = 8>

// -----

// expected-error @below {{expected a bias with 'round'}}
#format = #rowq.row_format<codes = u8 at 0, scale = f16 at 8, round = f16, columns = 8>

// -----

// expected-error @below {{expected 'round' to be f32, f16 or bf16, found e4m3}}
#format = #rowq.row_format<codes = u8 at 0, scale = f16 at 8, bias = f16 at 10, round = e4m3, columns = 8>

// -----

// expected-error @below {{expected an entry to serve 1 to 2147483647 columns or rows, found 0}}
#format = #rowq.row_format<codes = u8 at 0, scale = f16 per 0 at 8, columns = 8>

// -----

// expected-error @below {{expected 'rows' only for a separate tensor}}
#format = #rowq.row_format<codes = u8 at 0, scale = f16 rows 2 at 8, columns = 8>

// -----

// expected-error @below {{expected groups that divide the block of 8 columns, found 16}}
#format = #rowq.row_format<codes = u8 at 0, scale = f16 per 16 at 8, block = 8, columns = 8>

// -----

// expected-error @below {{expected every field in 'scale' to be the same}}
#format = #rowq.row_format<codes = u8 at 0, scale = f16 in scale, bias = f32 in scale, columns = 8>

// -----

// expected-error @below {{expected a plane to start at a bit from 0 to 1073741824, found 1073741832}}
#format = #rowq.row_format<codes = u8 at 134217729, columns = 8>

// -----

// expected-error @below {{expected at most 4 digits, found 5}}
#format = #rowq.row_format<codes = u8 at 0 [2:8, 2:16, 2:32, 1:0, 1:0], columns = 8>

// -----

// expected-error @below {{expected a digit's size to be a power of two up to 1024, or '?' for the last, found 3}}
#format = #rowq.row_format<codes = u8 at 0 [3:8, ?:24], columns = 8>

// -----

// expected-error @below {{or '?' for the last, found -1}}
#format = #rowq.row_format<codes = u8 at 0 [?:8, 2:64], columns = 8>

// -----

// expected-error @below {{expected a stride from -7 to 32768 bits, found -8}}
#format = #rowq.row_format<codes = u8 at 7 [8:-8], columns = 8>

// -----

// expected-error @below {{expected digits for 8 entries, found them for 4}}
#format = #rowq.row_format<codes = u8 at 0 [4:8], columns = 8>

// -----

// expected-error @below {{expected a power of two of entries where digits span bytes, found 7}}
#format = #rowq.row_format<codes = u8 at 0 [2:64, ?:8], columns = 7>

// -----

// expected-error @below {{expected entries of 4 bits to stay inside their bytes, found that they start at the bits 2 to 6}}
#format = #rowq.row_format<codes = u4 at 0 bit 2, columns = 8>

// -----

// expected-error @below {{found that they start at the bits -4 to 0}}
#format = #rowq.row_format<codes = u4 at 0 [2:-4, ?:8], columns = 8>

// -----

// expected-error @below {{expected entries of 3 bits to stay inside their bytes}}
#format = #rowq.row_format<codes = u8 at 0, scale = u3 per 1 in scale, columns = 8>

// -----

// expected-error @below {{expected at most 1536 bytes in a block of 8 columns, found 100000002}}
#format = #rowq.row_format<codes = u8 at 0, scale = f16 at 100000000, block = 8, columns = 8>
