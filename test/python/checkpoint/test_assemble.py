"""`rowq.load(assemble=True)` on MX, NVFP4 and MLX weights under their writers' names."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support import assert_same_bits, integers, normal
from table_support import assert_same_floats

import rowq
from rowq.__main__ import run

E4M3, E5M2, E8M0 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float8_e8m0fnu

FP4 = integers(0, 16, 6, 64, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn)
PAIRS = FP4.view(np.uint8)[:, 0::2] | FP4.view(np.uint8)[:, 1::2] << 4
FP8 = normal(6, 64).astype(E4M3)
POWERS = integers(120, 130, 6, 2, dtype=np.uint8)
SCALES = abs(normal(6, 4)).astype(E4M3)
FOUR = np.float32([4])


def scaled(codes, scales):
    scales = (scales.view(E8M0) if scales.dtype == np.uint8 else scales).astype(np.float32)
    return codes.astype(np.float32) * scales.repeat(64 // scales.shape[1], 1)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(layer, quantization=None, **options):
    tensors = {"up." + name: array for name, array in layer.items()}
    rowq.save(tensors | {"up.bias": FOUR}, "model.safetensors", **options)
    if quantization:
        Path("config.json").write_text(json.dumps({"quantization": quantization}))


MODELOPT = {"weight": PAIRS, "weight_scale": SCALES, "weight_scale_2": FOUR.reshape(())}
COMPRESSED = {"weight_packed": PAIRS, "weight_scale": SCALES, "weight_global_scale": FOUR}
WORDS = PAIRS.view(np.uint32)
MLX = {"weight": WORDS, "scales": np.float32([[2, -1]] * 6), "biases": np.float32([[1, 3]] * 6)}
MLX_4 = scaled(FP4.view(np.uint8), MLX["scales"]) + MLX["biases"].repeat(32, 1)


@pytest.mark.parametrize(
    ("layer", "config", "expected"),
    [
        (MODELOPT, None, scaled(FP4, SCALES) * 4),
        (COMPRESSED, None, scaled(FP4, SCALES) / 4),
        ({"weight_packed": PAIRS, "weight_scale": POWERS}, None, scaled(FP4, POWERS)),
        ({"weight": FP4, "weight_scale": POWERS.view(E8M0)}, None, scaled(FP4, POWERS)),
        ({"weight": FP8, "weight_scale": POWERS}, None, scaled(FP8, POWERS)),
        (
            {"weight": FP8.astype(E5M2), "weight_scale": POWERS},
            None,
            scaled(FP8.astype(E5M2), POWERS),
        ),
        (
            {"weight.blocks": PAIRS.reshape(2, 3, 2, 16), "weight.scales": POWERS.reshape(2, 3, 2)},
            None,
            scaled(FP4, POWERS).reshape(2, 3, 64),
        ),
        (
            {"weight_blocks": PAIRS.reshape(6, 2, 16), "weight_scales": POWERS},
            None,
            scaled(FP4, POWERS),
        ),
        (MLX, {"bits": 4, "group_size": 32}, MLX_4),
        (MLX, {"bits": 2, "group_size": 64, "up": {"bits": 4, "group_size": 32}}, MLX_4),
        ({"weight": WORDS, "scales": POWERS}, {"mode": "mxfp4"}, scaled(FP4, POWERS)),
        ({"weight": WORDS, "scales": SCALES.view("u1")}, {"mode": "nvfp4"}, scaled(FP4, SCALES)),
        ({"weight": FP8.view("u4"), "scales": POWERS}, {"mode": "mxfp8"}, scaled(FP8, POWERS)),
    ],
)
def test_writers(layer, config, expected, capsys):
    save(layer, config)
    for name, array in layer.items():
        assert_same_bits(rowq.load(".")["up." + name], array)
    found = rowq.load(".", assemble=True)
    assert list(found) == ["up.weight", "up.bias"]
    assert_same_floats(found["up.weight"].dequantize(), expected)
    assert run(["inspect", ".", "--assemble", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["tensors"][0]["shape"] == list(expected.shape)


def test_parts_in_several_shards_as_tensors():
    pytest.importorskip("torch")
    for name, array in COMPRESSED.items():
        rowq.save({name: array}, name)
    Path("index.json").write_text(json.dumps({"weight_map": {name: name for name in COMPRESSED}}))
    (table,) = rowq.load("index.json", framework="torch", assemble=True).values()
    assert_same_floats(table.dequantize(), scaled(FP4, SCALES) / 4)


@pytest.mark.parametrize(
    "layer",
    [
        {"weight": FP8, "weight_scale": normal(6, 1)},
        {"weight_packed": WORDS.view(np.int32), "weight_scale": normal(6, 2)},
        {"weight": WORDS, "scales": normal(6, 2)},
        {"weight": PAIRS},
    ],
)
def test_other_schemes_stay_arrays(layer):
    save(layer)
    found = rowq.load(".", assemble=True)
    assert len(found) == len(layer) + 1 and all(type(a) is np.ndarray for a in found.values())


@pytest.mark.parametrize(
    ("layer", "config", "message"),
    [
        (MODELOPT | {"weight_scale": np.ones((128, 4), E4M3)}, None, "seem to be swizzled"),
        (MODELOPT | {"weight_scale": np.ones((32, 16), E4M3)}, None, "seem to be swizzled"),
        (MODELOPT | {"weight_scale": np.ones(512, E4M3)}, None, "seem to be swizzled"),
        (MODELOPT | {"comfy_quant": POWERS[0]}, None, "is ComfyUI's, and so swizzled"),
        (MODELOPT | {"weight_scale": SCALES.T}, None, r"E4M3\[4, 6\], but .* shape \[6, 4\]$"),
        (MODELOPT | {"weight_scale_2": normal(2)}, None, "one F32 as its tensor scale"),
        (MODELOPT | {"weight_zero_point": POWERS}, None, "have no zero point"),
        ({"weight": PAIRS, "weight_scale": SCALES}, None, "needs one of .*, but has 0"),
        (COMPRESSED | {"weight_global_scale": 0 * FOUR}, None, "is 0.0, which scales cannot"),
        (COMPRESSED | {"weight": FOUR}, None, "would become 'up.weight', which exists"),
        (MLX, None, "config.json must give those"),
        (MLX, {"bits": 4, "group_size": 64}, "4 bits and groups of 64"),
        (MLX, {"bits": 1, "group_size": 128}, "bad row format 'mlx_int1'"),
        (MLX, {"bits": 4, "group_size": 32, "mode": "mxfp4"}, "the mode 'mxfp4'"),
        (MLX | {"biases": normal(6, 1)}, {"bits": 4, "group_size": 32}, r"\(6, 2\), got \(6, 1\)"),
        ({"weight": WORDS, "scales": POWERS, "global_scale": FOUR}, {"mode": "nvfp4"}, "global_sc"),
    ],
)
def test_what_is_ambiguous_or_does_not_fit(layer, config, message):
    save(layer, config)
    with pytest.raises(rowq.CheckpointError, match=f"^model.safetensors: .*{message}"):
        rowq.load(".", assemble=True)
