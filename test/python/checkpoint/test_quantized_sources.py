"""`rowq quantize` on checkpoints in which some weights are quantized already."""

import warnings

import ml_dtypes
import numpy as np
import pytest
from support import assert_same_bits, normal

import rowq
from rowq.__main__ import run
from rowq.checkpoint import CheckpointWarning, quantize

FLOATS = normal(4, 8)
FP8, I8, U8, I32, U32 = (
    np.ones((4, 8), t) for t in (ml_dtypes.float8_e4m3fn, "i1", "u1", "i4", "u4")
)

#: The codes of a layer, and its float parts.
LAYERS = {
    "fp8": ({"weight": FP8}, ["weight_scale_inv"]),
    "fp8 experts": ({"gate_up_proj": FP8[None]}, ["gate_up_proj_scale"]),
    "GPTQ and AWQ": ({"qweight": I32, "qzeros": I32, "g_idx": I32[0]}, ["scales"]),
    "bitsandbytes": ({"weight.quant_state.bitsandbytes__nf4": U8[0]}, ["weight"]),
    "compressed-tensors": ({"weight_packed": I32}, ["weight_scale", "weight_zero_point"]),
    "MX": ({"up_blocks": U8[None], "up_scales": U8}, ["up_bias"]),
    "NVFP4": ({"weight": U8, "weight_scale": FP8}, ["weight_scale_2"]),
    "MLX": ({"weight": U32}, ["scales", "biases"]),
    "HQQ": ({"W_q": U8}, ["scale", "zero"]),
    "Marlin": ({"B": I32}, ["s"]),
    "quanto": ({"weight._data._data": U8}, ["weight._scale", "weight._shift"]),
    "codes in another shard": ({}, ["weight_scale"]),
}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_layer(kind, prefix="model.up."):
    codes, parts = LAYERS[kind]
    layer = {prefix + name: array for name, array in (codes | dict.fromkeys(parts, FLOATS)).items()}
    rowq.save({"model.embed.weight": FLOATS, **layer}, "in")
    return layer


@pytest.mark.parametrize("tensors", [None, ["*"]])
@pytest.mark.parametrize("kind", LAYERS)
def test_the_parts_of_a_quantized_weight_are_copied(kind, tensors):
    layer = save_layer(kind)
    with pytest.warns(CheckpointWarning, match=f"'model.up.{LAYERS[kind][1][0]}'.* unpacked"):
        reports = quantize("in", "out", "int4", tensors=tensors)
    assert [report.name for report in reports] == ["model.embed.weight"]
    found = rowq.load("out")
    for name, array in layer.items():
        assert_same_bits(found[name], array)


def test_names_without_dots(capsys):
    save_layer("MLX", "up_")
    assert run(["quantize", "in", "out", "--format=int8", "--quiet"]) == 0
    assert capsys.readouterr().err.startswith("rowq: warning: left 'up_biases', 'up_scales' unp")


def test_a_part_that_is_named_or_excluded():
    save_layer("MLX")
    with warnings.catch_warnings():
        warnings.simplefilter("error", CheckpointWarning)
        assert len(quantize("in", "out", "int8", exclude=["*.up.*"])) == 1
        assert (
            quantize("in", "out", "int8", tensors=["model.up.scales"])[0].name == "model.up.scales"
        )
    with pytest.raises(ValueError, match=r"no 2-D float tensor to quantize: left 'model\.up\.b"):
        quantize("in", "out", "int8", tensors=["*.up.*"])


def test_tables_beside_other_integers_are_packed():
    tables = ["attn.proj.weight", "emb.weight", "emb.table", "user_bias", "scale.weight"]
    others = {"attn.bias": U8[None], "emb.position_ids": I32, "emb.weight_mask": U8, "ids": I8}
    rowq.save(dict.fromkeys(tables, FLOATS) | others, "in")
    assert [report.name for report in quantize("in", "out", "int8")] == tables
