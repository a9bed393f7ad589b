"""AMD kernels are only compiled, so these read their assembly."""

import itertools
import re

import pytest

import rowq

from .cases import (
    PRESETS,
    bag,
    case,
    dequantize_rowwise,
    mul,
    quantize,
    quantize_rowwise,
    quick_cases,
    sweep,
)

CHIPS = ["gfx942", "gfx90a"]
# Nothing that these bags load but their codes could be narrower than 4 bytes.
BAGS = sweep(
    bag,
    format=["int8", "tbe_int8", "int4", "tbe_int4", "fp8"],
    table="rowwise",
    stored="packed",
    columns=128,
    align=16,
    mode="sum",
    weights="f32",
    quantized=False,
    static_rows=False,
    static_bags=False,
    static_length=False,
)
DECODING = sweep(dequantize_rowwise, format=["int8", "fp8"], columns=1024, align=1)
STREAMS = [
    *sweep(quantize_rowwise, format=PRESETS[:3], columns=1024, input="f32"),
    *case(quantize, granularity="tensor", rank=1, static_columns=False),
    *case(mul, code="i8", rank=1, static_columns=False, broadcast0=None),
]
# Its tail is a select of two masked words, on which LLVM 22 crashes unless it is split.
MASKED_PAIR = case(quantize_rowwise, format="fp8", columns=31, input="f32", valid_rows=True)


def get_assembly(case, chip):
    """With the tiling that RowQ selects: one that is set by hand may well spill."""
    text = re.sub(r"{rowq_kernel.tiling.*?}", "", case.generate(case.rounds[0])[0].text)
    return rowq.ir.Module(text).emit("asm", f"rocm:{chip}")


def get_metadata(assembly, name):
    return {int(value) for value in re.findall(rf"\.{name}:\s+(\d+)", assembly)}


def get_loads(case, chip):
    """The kinds of load from global memory, such as `ubyte` and `dwordx4`."""
    assembly = get_assembly(case, chip)
    assert "flat_load" not in assembly
    assert get_metadata(assembly, "private_segment_fixed_size") == {0}
    return set(re.findall(r"global_load_(\w+)", assembly))


def on_chips_in_turn(cases):
    pairs = [
        pytest.param(case, chip, id=f"{case.seed}-{chip}")
        for case, chip in zip(cases, itertools.cycle(CHIPS))
    ]
    return pytest.mark.parametrize(("case", "chip"), pairs)


@on_chips_in_turn(BAGS + DECODING)
def test_rows_load_at_least_four_bytes_a_lane(case, chip):
    loads = get_loads(case, chip)
    assert loads and all(kind.startswith("dword") for kind in loads), loads


@on_chips_in_turn(STREAMS)
def test_streams_load_sixteen_bytes_a_lane(case, chip):
    assert "dwordx4" in get_loads(case, chip)


@on_chips_in_turn(MASKED_PAIR + quick_cases(13, 0))
def test_kernels_use_no_scratch(case, chip):
    assembly = get_assembly(case, chip)
    assert f"amdgcn-amd-amdhsa--{chip}" in assembly
    # A function whose results are all empty has no kernels.
    if ".amdhsa_kernel" in assembly:
        assert get_metadata(assembly, "wavefront_size") == {64}
        assert get_metadata(assembly, "private_segment_fixed_size") == {0}
