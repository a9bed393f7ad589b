"""A small table of every kind that RowQ has, found through the dialect's presets."""

import ml_dtypes
import numpy as np
from support import integers, normal

import rowq
from rowq._wrapping import spell_preset

ROWS, COLUMNS = 6, 256


def _from_preset(preset):
    dtypes = dict.fromkeys(preset.options, "float16")
    row = rowq.RowFormat(spell_preset(preset, dtypes, 64), COLUMNS)
    if not row.has_scale and "int" in row.dtype:
        params = {"scale": normal(ROWS, 4)}
    else:
        params = {}
        for field in row.separate:
            shape = (ROWS, field.width)[: field.rank]
            if field.dtype in ("float16", "float32"):
                params[field.name] = np.asarray(normal(*shape), field.dtype)
            else:
                params[field.name] = integers(112, 124, *shape, dtype=np.uint8)
    # No float that is made of such bytes is NaN or infinite.
    data = integers(0, 256, ROWS, row.row_bytes, dtype=np.uint8) & 0xBB
    return rowq.PackedRows(data, preset.name, columns=COLUMNS, **params)


def _quantize(dtype, **options):
    return rowq.dynamic_quantize(normal(ROWS, 40), dtype=dtype, **options)


CODES = integers(-8, 8, ROWS, 40, dtype=np.int8)

#: Each makes a table of `ROWS` rows.
MAKERS = {
    **{
        "-".join((preset.name, *preset.options))
        + "-floats" * preset.options.get("zero_point", 0): (
            lambda preset=preset: _from_preset(preset)
        )
        for preset in rowq.ir.list_presets()
    },
    "aligned": lambda: rowq.quantize_rows(normal(ROWS, 32), "q4_0", align=16),
    "short group": lambda: rowq.pack_rows(_quantize("uint4", block=32), "ort_int4"),
    "row codes": lambda: rowq.quantize_rows(normal(ROWS, 40), "int4", packed=False),
    "fp8 row codes": lambda: rowq.quantize_rows(normal(ROWS, 40), "fp8", packed=False),
    "codes in groups": lambda: _quantize("int4", block=8),
    "codes with a short group": lambda: _quantize("int4", block=32),
    "codes per channel": lambda: _quantize("int8", block="channel"),
    "fp4 codes": lambda: rowq.quantize(normal(ROWS, 40), 0.5, dtype="float4_e2m1fn"),
    "one scale": lambda: rowq.Quantized(CODES, 0.1, 3),
    "bfloat16 scales": lambda: rowq.Quantized(CODES, normal(ROWS, 1).astype(ml_dtypes.bfloat16)),
}
