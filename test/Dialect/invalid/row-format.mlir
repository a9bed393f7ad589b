// RUN: rowq-opt %s --split-input-file --verify-diagnostics

// expected-error-re @below {{expected int8, int4, int2, tbe_int8, tbe_int4, tbe_int2, fp8, et_int4, et_int2, float32, float16, bfloat16, {{.*}}, 'codes =' or 'code =', found 'int3'}}
#format = #rowq.row_format<int3, columns = 8>

// -----

// expected-error @below {{for how stored values are read, got: u3}}
#format = #rowq.row_format<code = u3, columns = 8>

// -----

// expected-error @below {{expected 'columns' in the row format}}
#format = #rowq.row_format<int8>

// -----

// expected-error @below {{expected 1 to 16777216 columns, found 0}}
#format = #rowq.row_format<int8, columns = 0>

// -----

// expected-error @below {{expected 1 to 16777216 columns, found 16777217}}
#format = #rowq.row_format<int8, columns = 16777217>

// -----

// expected-error @below {{integer value too large}}
#format = #rowq.row_format<int8, columns = 18446744073709551624>

// -----

// expected-error @below {{'columns' is given twice}}
#format = #rowq.row_format<int8, columns = 8, columns = 8>

// -----

// expected-error @below {{expected 'align' to be a power of two up to 4096, found 0}}
#format = #rowq.row_format<int8, columns = 8, align = 0>

// -----

// expected-error @below {{expected 'align' to be a power of two up to 4096, found 24}}
#format = #rowq.row_format<int8, columns = 8, align = 24>

// -----

// expected-error @below {{expected 'align' to be a power of two up to 4096, found 8192}}
#format = #rowq.row_format<int8, columns = 8, align = 8192>

// -----

// expected-error @below {{expected 'columns' or 'align' after a preset, found 'params_first'}}
#format = #rowq.row_format<int8, columns = 8, params_first>

// -----

// expected-error @below {{expected 'columns', 'align', 'params', 'params_first' or 'high_first', found 'rows'}}
#format = #rowq.row_format<code = u8, columns = 8, rows = 2>

// -----

// expected-error @below {{expected integer codes of at most 8 bits, found i16}}
#format = #rowq.row_format<code = i16, columns = 8>

// -----

// expected-error @below {{or f16 parameters with u8, u4 or u2, found 'f32' with u4}}
#format = #rowq.row_format<code = u4, columns = 8, params = f32>

// -----

// expected-error @below {{found 'f16' with i8}}
#format = #rowq.row_format<code = i8, columns = 8, params = f16>

// -----

// expected-error @below {{found 'bf16' with u8}}
#format = #rowq.row_format<code = u8, columns = 8, params = bf16>

// -----

// expected-error @below {{invalid kind of type specified}}
#format = #rowq.row_format<code = u8, columns = 8, params = i32>

// -----

// expected-error @below {{expected 'params' with 'params_first'}}
#format = #rowq.row_format<code = u8, columns = 8, params_first>

// -----

// expected-error @below {{expected codes of 2 or 4 bits with 'high_first', found u8}}
#format = #rowq.row_format<code = u8, columns = 8, high_first>
