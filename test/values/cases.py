"""The one table of cases that the interpreter and every target are held to.

A case names a generator and pins the choices that it is about. Its other choices follow from its
name, and it runs for several rounds with different sizes, values and planted faults.
"""

import itertools
import random
from dataclasses import dataclass, field

import numpy as np

from . import data, known, known_products, layouts
from .choices import Choices
from .data import CODES, FLOATS, FORMULAS, FP8_CODES, INTEGER_CODES, LAYOUTS, ROWWISE
from .gen_affine import (
    GRANULARITIES,
    SCHEMES,
    choose_qparams,
    dequantize,
    float_mul,
    mul,
    mul_scalar,
    quantize,
)
from .gen_bags import BOUNDS, MODES, bag, batched_bag, fields_bag, fields_batch, mapped_batch
from .gen_layouts import WRITABLE, dequantize_fields, quantize_blocks
from .gen_mixed import STEPS, chain, several
from .gen_products import ACTIVATIONS, METRICS, PRECISIONS, QUERY_CODES, linalg_matmul, matmul, topk
from .gen_rowwise import dequantize_rowwise, pack_rows, quantize_rowwise, repack_rows, unpack_rows
from .gen_tables import SCALINGS
from .gen_teams import company, team_bag
from .program import Program


@dataclass
class Case:
    generator: object
    seed: object
    rounds: tuple = tuple(range(6))
    pins: dict = field(default_factory=dict)
    preferred: dict = field(default_factory=dict)

    def generate(self, round):
        program, choices = Program(), Choices(self.seed, round, self.pins, self.preferred)
        with np.errstate(all="ignore"):
            self.generator(program, choices)
        if choices.flag("strided", 8, per_round=True):
            for value in program.inputs:
                value.data = data.strided(value.data)
        return program, choices


def case(generator, rounds=6, **pins):
    name = "-".join([generator.__name__, *(f"{key}={value}" for key, value in pins.items())])
    if generator.__module__ in (known.__name__, known_products.__name__):
        rounds = 1
    return [Case(generator, name, tuple(range(rounds)), pins)]


def as_lists(axes):
    return [list(v) if isinstance(v, list | dict) else [v] for v in axes.values()]


def grid(generator, **axes):
    """Every combination."""
    rows = itertools.product(*as_lists(axes))
    return [one for row in rows for one in case(generator, **dict(zip(axes, row, strict=True)))]


def sweep(generator, **axes):
    """Every value of each axis at least once."""
    lists = as_lists(axes)
    rows = itertools.islice(zip(*map(itertools.cycle, lists), strict=False), max(map(len, lists)))
    return [one for row in rows for one in case(generator, **dict(zip(axes, row, strict=True)))]


PRESETS = [name for name in ROWWISE if name in data.PRESETS]
TABLES = ["float", "rowwise", "affine", "biased", "plain"]
SHORT = {"granularity": "group", "short_group": True}

KNOWN = [
    *sweep(known.lookup, line=known.LOOKUPS),
    *case(known.strided_table),
    *case(known.one_column),
    *case(known.packed_bytes),
    *case(known.bag_output_saturates),
    *case(known.bag_keeps_zero_point),
    *case(known.groups),
    *case(known.short_group),
    *sweep(known.stored_row, line=known.STORED),
    *sweep(known.written_block, line=known.WRITTEN),
    *case(known.given_range),
    *case(known.formulas),
    *case(known.saturation),
    *case(known.rounding_is_kept),
    *case(known.token_parameters),
    *case(known.broadcast_mul),
    *sweep(known.fp8_codes, code=FP8_CODES),
    *sweep(known.fp8_boundaries, code=FP8_CODES),
    *case(known.fp4_boundaries),
    *sweep(known.narrow_floats, element=["f16", "bf16"]),
    *sweep(known_products.linear, line=known_products.LINEAR),
    *sweep(known_products.rounded_query, precision=PRECISIONS[1:]),
    *case(known_products.query_codes),
    *case(known_products.activations),
    *sweep(known_products.ranking, metric=METRICS),
    *case(known_products.too_few_rows),
]

AFFINE = [
    *sweep(quantize, code=CODES, granularity=GRANULARITIES, input=FLOATS, scale=data.SCALES),
    *grid(quantize, formula=FORMULAS, code=["u8", "i32"], zero_point="i32"),
    *case(quantize, code="i8", narrowed=True),
    *case(quantize, granularity="tensor", rank=0),
    *sweep(dequantize, code=CODES, granularity=GRANULARITIES, output=FLOATS, scale=data.SCALES),
    *sweep(dequantize, code=["u32", "u8", "i4"], zero_point=["i64", "i8", "f16"]),
    *grid(choose_qparams, scheme=SCHEMES, form=["alone", "dynamic_quantize", "then_quantize"]),
    *sweep(choose_qparams, granularity=GRANULARITIES, form="then_quantize"),
    *sweep(choose_qparams, code=FP8_CODES, scheme=SCHEMES[:2], form="dynamic_quantize"),
    *sweep(quantize, code="e2m1", granularity=["tensor", "group"], formula=FORMULAS[::2]),
    *sweep(dequantize, code="e2m1", granularity=["token", "group"]),
    *sweep(choose_qparams, code="e2m1", scheme=SCHEMES[:2], form=["dynamic_quantize", "alone"]),
    *sweep(quantize, group=[16, 128, 2], rank=[2, 1, 3], **SHORT),
    *sweep(dequantize, group=[32, 3, 48], groups=[9, 2, 1], **SHORT),
    *sweep(choose_qparams, group=[16, 128, 2], groups=[3, 9], form="then_quantize", **SHORT),
    *case(choose_qparams, form="alone", granularity="tile", rank=2, block1=3, short_group=True),
    *sweep(mul, code=INTEGER_CODES, relu=[False, True, False]),
    *case(mul, rank=2, size0=0, static_size0=True, static_columns=False),
    *case(mul, rank=2, broadcast0="lhs", broadcast1="rhs"),
    *sweep(mul_scalar, code=["i8", "u8", "i4", "i32"], relu=[False, True], rounds=12),
    *sweep(float_mul, code=["i8", "u8"], relu=[False, True]),
]

ROWS = [
    *sweep(quantize_rowwise, format=ROWWISE, form=["packed", "split", "then_pack"], input=FLOATS),
    *sweep(quantize_rowwise, format=PRESETS, columns=[128, 67, 1], input="f32", rounds=12),
    *case(quantize_rowwise, format="fp8", scale_ub=True, rank=3, valid_rows=True, rounds=12),
    *sweep(quantize_rowwise, format=["int8", "int4", "fp8"], min_max=True, check=False),
    *case(quantize_rowwise, min_max=True, rank=3, valid_rows=True, check=False),
    *sweep(dequantize_rowwise, format=ROWWISE, form=["packed", "split", "after_unpack"]),
    *sweep(pack_rows, format=list(LAYOUTS)[::2]),
    *sweep(unpack_rows, format=list(LAYOUTS)[1::2]),
    *sweep(repack_rows, format=["int8", "tbe_int8"], to_format=["tbe_int8", "int8"], check=False),
    *sweep(repack_rows, format=["int4", "fp8", "et_int2"]),
]

BAGS = [
    *grid(bag, table=TABLES, mode=MODES),
    *sweep(bag, table="rowwise", format=ROWWISE, stored="packed", mode=["sum", "mean", "max"]),
    *sweep(bag, table="rowwise", format=PRESETS, columns=128, mode="sum", unfused=True),
    *sweep(bag, table="affine", code=CODES, packed=False, scaling=SCALINGS),
    *sweep(bag, table="affine", packed=True, format=["et_int4", "et_int2"], scaling="group"),
    *sweep(
        bag, table="affine", scaling="group", short_group=True, packed=[False, True], columns=37
    ),
    *sweep(bag, table=["affine", "biased"], code="e2m1", packed=False, mode=["sum", "none"]),
    *case(bag, table="affine", format="bare_e2m1", packed=True),
    *sweep(bag, table="float", code=FLOATS, mode="sum", weights=FLOATS, output=FLOATS),
    *sweep(bag, quantized=True, out_code=["i8", "u8", "e4m3"], mode=["sum", "mean", "max"]),
    *sweep(bag, bounds=BOUNDS, row_map=["i32", "i64"], padding_idx=1, mode="mean"),
    *sweep(bag, square=True, mode=["sum", "max"]),
    *grid(batched_bag, form=["tbe", "separate", "concat"], mode=MODES[:3]),
    *sweep(batched_bag, form="tbe", one_buffer=True, allow_pruned=True, bounds=BOUNDS),
    *sweep(mapped_batch, form=["tbe", "separate"], allow_pruned=[True, False], bounds=BOUNDS),
]

# Two bags are then few and long enough to be spread over the whole device.
SPREAD = {"team_wide_lanes": 128, "team_busy": 512, "tile_rows": 1, "length": 600, "bags": 2}
SPREAD |= {"tile_width_classes": "false", "rounds": 2}
TEAMS = [
    *sweep(team_bag, kind="bag", mode=MODES[:3], length=[70, 1, 20], bags=[3, 90]),
    *case(team_bag, kind="bag", mode="none", bags=90, rank=1),
    *sweep(team_bag, kind="bag", mode="mean", padding_idx=1, length=[200, 1], bags=[2, 90]),
    *sweep(
        team_bag,
        kind="bag",
        mode="sum",
        bad_index=True,
        bounds="error",
        length=[70, 1],
        bags=[2, 90],
    ),
    *sweep(team_bag, kind="bag", mode="sum", bad_offset=True, square=False, length=1, bags=90),
    *sweep(team_bag, kind="fields", preset=["q4_0", "q4_k"], mode="sum", length=[70, 1]),
    *sweep(team_bag, kind="batch", tile_width_classes="true", tables=[3, 2], length=[1, 70]),
    *sweep(team_bag, kind="bag", mode=MODES[:3], padding_idx=[1, None, 0], **SPREAD),
    *case(team_bag, kind="bag", mode="sum", bad_index=True, bounds="error", **SPREAD),
    *case(team_bag, kind="bag", mode="sum", bad_offset=True, square=False, **SPREAD),
    *case(team_bag, kind="fields", preset="q4_k", mode="sum", **SPREAD),
    *sweep(team_bag, kind="batch", tables=2, form=["tbe", "separate"], **SPREAD),
    *sweep(company, by_hand=True, length=[1, 17, 70, 300, 2049], columns=[36, 130], rounds=1),
    *sweep(company, by_hand=False, length=[300, 4500], columns=[128, 20], rounds=1),
    *case(company, by_hand=True, length=300, columns=1, tile_lanes=1, rounds=1),
    *case(company, by_hand=False, length=17, columns=32, others=20000, rounds=1),
]

FIELDS = [
    *sweep(dequantize_fields, preset=layouts.PRESETS, output="f32"),
    *sweep(fields_bag, preset=layouts.PRESETS, mode=["sum", "mean", "sum", "max", "sum"]),
    *sweep(fields_bag, preset=["q4_k", "nvfp4,scale,tensor_scale"], mode="none", unfused=True),
    *sweep(dequantize_fields, invented=True, formula=["scale", "bias", "zero"], block=[None, 32]),
    *sweep(fields_bag, invented=True, mode=MODES, formula=["bias", "zero", "scale", "none"]),
    *sweep(
        fields_bag, invented=True, codes=list(layouts.HFP8), mode=["none", "sum"], formula="none"
    ),
    *sweep(fields_batch, form=["tbe", "separate", "concat"], tables=2, t0_preset=["q6_k", "q4_1"]),
    *sweep(fields_batch, form=["tbe", "concat"], tables=2, t0_preset="nvfp4,scale,tensor_scale"),
    *sweep(quantize_blocks, preset=WRITABLE, input="f32", round_trip=False, rounds=12),
    *case(chain, columns=64, steps=2, step0="rowwise", step0_in_blocks=True, step1="lookup"),
]

# With a dynamic number of queries, four rounds in a row reach every way of scoring.
DYNAMIC = {"rank": 2, "static_queries": False, "query_code": None}
ROUNDED = {"precision": ["int8", "int16"], **DYNAMIC}
PRODUCTS = [
    *sweep(matmul, table=TABLES, query=FLOATS, precision="float32", **DYNAMIC),
    *sweep(matmul, table="rowwise", format=["int8", "int4", "int2"], columns=[96, 67], **ROUNDED),
    *sweep(matmul, preset=["q8_0", "q4_0", "q4_k"], blocks=3, precision="float32", **DYNAMIC),
    *sweep(matmul, preset=["q4_0", "q6_k", "q8_0", "iq4_nl", "q5_1"], blocks=3, **ROUNDED),
    *sweep(matmul, fields=True, invented=True, formula=["bias", "zero"]),
    # Some pairs of these codes lie in one byte, and others in two.
    *case(matmul, preset="mlx_int3,group=G,scale=S,bias", group=2, columns=16, rank=1),
    *sweep(matmul, query_code=QUERY_CODES, table=["affine", "rowwise"], rank=[2, 1, 3]),
    *sweep(matmul, candidates=data.INDICES, addend=["f32", "bf16"], table=["rowwise", "affine"]),
    *sweep(matmul, activation=ACTIVATIONS[1:], table="rowwise", static_queries=True, rank=2),
    *sweep(matmul, quantized=True, out_code=["u8", "e4m3"], table="plain"),
    *sweep(matmul, by_hand=True, for_gpu=False, fields=[False, True], **ROUNDED),
    *sweep(linalg_matmul, table=["rowwise", "affine"], transposed=[False, True], addend=True),
    *sweep(topk, metric=METRICS, table="rowwise", precision="float32", k=[10, 1, 3], **DYNAMIC),
    *sweep(topk, metric=METRICS, preset=["q4_0", "q8_0", "q2_k"], blocks=2, **ROUNDED),
    *sweep(
        topk, metric=METRICS, by_hand=True, repeats=True, rows=403, k=[3, 2], tile_parts=5, rank=2
    ),
    *sweep(topk, metric=METRICS, query_code=["u8", "e4m3"], table="float", rank=[1, 3]),
    *case(topk, metric="dot", also_matmul=True, table="rowwise", **DYNAMIC),
]

# By default, tables this small would all take the same fragments.
ON_GPU = {"by_hand": True, "for_gpu": True, **DYNAMIC}
FRAGMENTS = [
    *sweep(matmul, table="rowwise", columns=[300, 520], tile_queries=[8, 64], **ON_GPU),
    *sweep(matmul, preset=["q8_0", "q6_k", "q4_1"], blocks=5, tile_queries=[64, 64, 8], **ON_GPU),
    *sweep(
        topk, metric="dot", table="rowwise", rows=403, k=[3, 17], tile_queries=[8, 64], **ON_GPU
    ),
    *case(topk, metric="dot", table="rowwise", flavour="nan", also_matmul=True, **ON_GPU),
    *sweep(
        topk, metric="cosine", table="rowwise", columns=[320, 48], tile_queries=[8, 64], **ON_GPU
    ),
    *sweep(
        topk, metric="cosine", preset=["q4_1", "q6_k"], blocks=3, tile_queries=[64, 8], **ON_GPU
    ),
    *case(topk, metric="cosine", table="rowwise", columns=64, flavour="nan", **ON_GPU),
    # Only rows that are far from the table's end are fetched in whole chunks.
    *sweep(
        matmul,
        table="rowwise",
        format=["fp8", "int4"],
        columns=200,
        rows=403,
        tile_queries=64,
        **ON_GPU,
    ),
]

MIXED = [
    *sweep(chain, step0=STEPS, steps=3),
    *sweep(several, parts=[2, 3]),
    *sweep(
        chain, steps=2, step0="columns", step0_step=2, step1=["rowwise", "lookup"], step1_back=0
    ),
]

FAULTS = [
    *sweep(bag, bad_index=True, bounds="error", indices=["i32", "i64"], mode=["sum", "none"]),
    *sweep(bag, bad_offset=True, square=False, mode="sum", include_last_offset=[False, True]),
    *case(bag, bad_mapped_row=True, bounds="error", row_map="i64", mode="sum", length=20),
    *sweep(batched_bag, bad_index=True, bounds="error", form=["tbe", "separate"]),
    *case(mapped_batch, bad_index=True, bounds="error", form="tbe"),
    *case(mapped_batch, bad_mapped_row=True, bounds="error", form="separate"),
    *case(mapped_batch, bad_map_start=True, bounds="skip", form="tbe"),
    *sweep(batched_bag, bad_offset=True, form=["tbe", "separate"]),
    *sweep(batched_bag, bad_extent=True, form="tbe", one_buffer=True, bounds=BOUNDS, rounds=12),
    *case(fields_batch, bad_extent=True, form="tbe", tables=1, t0_preset="mxfp4,scale", rounds=24),
    *sweep(matmul, bad_candidate=True, candidates=data.INDICES, table="rowwise", rank=[2, 1]),
    *case(matmul, bad_query_zero_point=True, query_code="u8", query_zero_point="i32", rank=2),
    *case(topk, bad_k=True, static_rows=False, table="rowwise", k=5),
    *case(quantize_blocks, bad_row=True, preset="mxfp4", rank=2, rounds=12),
    *case(quantize, bad_zero_point=True, code="u8", zero_point="i32", granularity="token"),
    *case(mul, bad_rhs_zero_point=True, code="i4", rhs_zero_point="i8"),
    *sweep(quantize_rowwise, bad_row=True, check=True, format=["int4", "fp8"], rank=2),
    *case(repack_rows, bad_row=True, check=True, format="int8", to_format="tbe_int8"),
]

# Enough work for several threads or workgroups, and rows that must loop rather than unroll.
LARGE = [
    *case(bag, bags=700, length=9, table="rowwise", columns=36, mode="sum", rounds=2),
    *case(batched_bag, bags=300, length=3, tables=2, t0_columns=20, t1_columns=8, rounds=2),
    *case(batched_bag, bags=2, tables=500, t0_columns=4, t1_columns=8, form="tbe", rounds=1),
    *sweep(bag, columns=[65536, 4099], table="rowwise", rows=2, bags=2, mode="sum", rounds=1),
    *sweep(dequantize_rowwise, columns=[4096, 4099], format=["int8", "int4"], size0=3, rounds=1),
    *sweep(quantize_rowwise, columns=[65536, 70], rank=2, size0=[2, 3000], rounds=1),
    *case(quantize, granularity="token", rank=2, size0=500, columns=523, rounds=1),
    *case(choose_qparams, form="alone", granularity="tensor", rank=1, columns=300001, rounds=1),
    *case(quantize, rank=2, size0=3000, group=32, rounds=1, **SHORT),
    *case(choose_qparams, rank=2, size0=3000, group=32, form="then_quantize", rounds=1, **SHORT),
    *case(fields_bag, preset="q4_k", blocks=16, bags=40, mode="sum", rounds=1),
    *case(fields_bag, preset="mxfp4,scale", columns=4099, mode="sum", rounds=1),
    *case(quantize_blocks, preset="q5_0", blocks=129, rank=2, size0=60, rounds=1),
    *case(matmul, table="rowwise", columns=200, rows=3001, rounds=4, candidates=None, **DYNAMIC),
    *case(matmul, table="rowwise", columns=8195, rows=19, rounds=4, **DYNAMIC),
    *case(topk, table="rowwise", columns=100, rows=9001, k=2, by_hand=False, rounds=4, **DYNAMIC),
    *case(mul, rank=1, columns=300001, rounds=1),
]

# Every way that a row can end. Half of the bags' rounds have a bad index or offset.
ENDS = list(range(1, 66))
LOOKUP = {
    "table": "rowwise",
    "bounds": "error",
    "stored": "packed",
    "align": 1,
    "unfused": False,
    "faults": 2,
}
TAILS = [
    *grid(bag, format=["int8", "int4", "int2", "fp8"], columns=ENDS, **LOOKUP),
    *grid(quantize_rowwise, format=["int8", "int4", "int2"], columns=ENDS, align=1, form="packed"),
    *grid(dequantize_rowwise, format=["int4", "int2"], columns=ENDS, align=1, form="packed"),
    *grid(quantize, granularity="token", columns=ENDS, static_columns=True),
    *grid(mul, rank=2, columns=ENDS),
]

# Only with --all-cases.
EVERY_MODE = grid(fields_bag, preset=layouts.PRESETS, mode=MODES, round_table="f32")
EVERY_PRODUCT = [
    *grid(matmul, preset=layouts.PRESETS, precision=PRECISIONS, round_table="f32", **DYNAMIC),
    *grid(matmul, table="rowwise", format=["int8", "int4"], columns=ENDS, **DYNAMIC),
]

# What the random cases draw from. The fuzzer takes a few more.
GENERATORS = [
    *[bag] * 8,
    *[batched_bag, quantize, choose_qparams, quantize_rowwise, chain] * 2,
    *[dequantize, dequantize_rowwise, pack_rows, unpack_rows, repack_rows],
    *[mul, mul_scalar, float_mul, several],
    *[fields_bag] * 6,
    *[dequantize_fields, dequantize_fields, fields_batch, quantize_blocks],
    *[matmul, matmul, topk] * 3,
    *[linalg_matmul] * 2,
]
FUZZED = [*GENERATORS, *[team_bag] * 4, company]


def random_case(seed, generators=GENERATORS):
    return Case(random.Random(seed).choice(generators), seed)


# NVIDIA's compilers got these wrong, for CUDA and for Vulkan.
MISCOMPILED = [
    Case(batched_bag, 40065),
    Case(batched_bag, 30613),
    Case(bag, 40261),
    Case(bag, 40783, pins={"format": "bare_i2_high"}),
    Case(bag, 30305),
    Case(chain, 30362),
    Case(chain, 30609),
    Case(chain, 30870),
]
# These slice out one column.
STRIDED = [Case(chain, 15500), Case(chain, 19902), Case(chain, 20260)]
STRAY = [
    # A bad offset gives one table's indices to a smaller one.
    Case(batched_bag, 880023),
    # An f16 in a tensor of its own has the offset that a neighbour of one in the row would have.
    Case(dequantize_fields, 1003807),
]
# IREE could not compile these: queries of codes, and queries with two dynamic sizes.
REFUSED = [Case(topk, 20068), Case(topk, 21074)]
# Two-bit codes that each have a byte lose digits if they are centred as bytes.
CANCELLED = [Case(matmul, 2014493)]
RANDOM = [*map(random_case, range(40)), *MISCOMPILED, *STRIDED, *STRAY, *REFUSED, *CANCELLED]
MAIN = AFFINE + ROWS + BAGS + TEAMS + FIELDS + PRODUCTS + FRAGMENTS + MIXED + FAULTS + LARGE
CASES = KNOWN + MAIN + TAILS + EVERY_MODE + EVERY_PRODUCT + RANDOM


def quick_cases(share, phase):
    """One case in `share`, and among those of a share of 1 a tail of every width.

    Targets in different phases take different cases.
    """
    # The step has no factor in common with the number of widths.
    return (KNOWN + MAIN + TAILS[::11] + RANDOM)[phase % share :: share]
