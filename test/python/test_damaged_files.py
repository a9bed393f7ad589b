"""A damaged file is read, or refused with a message that names it. Nothing else may happen.

`ROWQ_FUZZ_HEADERS=n` runs the nth set of seeds in place of the first.
"""

import collections
import contextlib
import io
import json
import os
import random
import re
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

import damaged_checkpoints
import numpy as np
import pytest
from capped import capped
from damage import damage_bytes, damage_json
from support import assert_same_bits, normal
from values import commands

import rowq
from rowq import _calls
from rowq.__main__ import run
from rowq.checkpoint import UnreadableTable

#: Lists the changes that a tuning may make.
OFFERS = "rowq-fuse,rowq-apply-tunings{target=cpu list=true}"


def try_seeds(count, attempt):
    """Calls `attempt(rng)` in an empty directory. Both True and False must come of it."""
    first, outcomes = count * int(os.environ.get("ROWQ_FUZZ_HEADERS", 0)), collections.Counter()
    before = Path.cwd()
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as directory:
            os.chdir(directory)
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    outcomes[attempt(random.Random(seed))] += 1
            except Exception as error:
                raise AssertionError(
                    f"{attempt.__qualname__} fails with the seed {seed}"
                ) from error
            finally:
                os.chdir(before)
    assert min(outcomes[True], outcomes[False]) >= count // 20, outcomes


def succeeds(*command):
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as log,
    ):
        status = run(command)
    assert status == 0 or re.search("rowq: error: ['\"]?model", log.getvalue()), log.getvalue()
    return status == 0


def use(value):
    if isinstance(value, UnreadableTable):
        with pytest.raises(rowq.CheckpointError, match=r"^model"):
            value.dequantize()
    elif isinstance(value, rowq.Table):
        assert tuple(value.dequantize().shape) == value.shape
    elif isinstance(value, np.ndarray):
        # This would fault if the array reached past its file.
        assert len(value.tobytes()) == value.nbytes


def check_checkpoints(kind, count, frameworks=("numpy",)):
    def load(rng):
        path = getattr(damaged_checkpoints, kind)(rng)
        options = {"copy": rng.random() < 0.3, "framework": rng.choice(frameworks)}
        try:
            tensors = rowq.load(path, assemble=kind == "layers", **options)
        except (rowq.CheckpointError, OSError) as error:
            message = str(error.filename if isinstance(error, OSError) else error)
            assert message.startswith("model") and len(message) < 1500, message
            return False
        for value in tensors.values():
            use(value)
        if rng.random() < 0.1:
            assert succeeds("inspect", path)
            if succeeds("quantize", path, "out.safetensors"):
                rowq.load("out.safetensors")
        return True

    load.__qualname__ = kind
    try_seeds(count, load)


@capped
def test_checkpoints():
    check_checkpoints("safetensors", 800)
    for kind in ("layers", "shards", "gguf", "npy", "npz"):
        check_checkpoints(kind, 400)


@capped
def check_with_torch():
    check_checkpoints("torch_save", 500, ("numpy", "torch"))
    for kind in ("safetensors", "layers", "npy"):
        check_checkpoints(kind, 200, ("torch",))


def test_checkpoints_with_torch():
    pytest.importorskip("torch")
    check_with_torch()


@capped
def check_configs():
    from tiny_models import build

    with tempfile.TemporaryDirectory() as valid:
        build("LlamaForCausalLM").save_pretrained(valid)
        config = json.loads(Path(valid, "config.json").read_text())
        config["transformers_weights"] = "model.safetensors"

        def quantize(rng):
            shutil.copytree(valid, "model")
            Path("model/config.json").write_bytes(damage_json(rng, config))
            is_written = succeeds("quantize", "model", "out/", "--quiet")
            assert sorted(os.listdir()) == ["model", "out"][: 1 + is_written]
            return is_written and bool(rowq.load("out"))

        try_seeds(60, quantize)


def test_the_config_of_a_model():
    pytest.importorskip("transformers", minversion="5.27")
    check_configs()


def test_tunings_and_cached_kernels(monkeypatch):
    table, indices = rowq.quantize_rows(normal(9, 16), "int8"), [[1, 8, 3]]

    def pool():
        """As a new process would."""
        _calls.forget_cpu_calls()
        return rowq.embedding_bag(table, indices, mode="sum")

    expected = pool()
    source = _calls.record(pool)[0].source
    (offer,) = (r.message for r in rowq.ir.Module(source).run(OFFERS).records)
    key, changes = offer.split()[0], offer.partition(" may have ")[2].split()
    monkeypatch.setenv("ROWQ_CACHE_DIR", ".")

    def read(rng):
        line = ":".join([key, *rng.sample(changes, 3)]).encode() + b"  # 1.10x on cpu\n"
        Path("tunings.txt").write_bytes(damage_bytes(rng, line))
        assert_same_bits(pool(), expected)
        (entry,) = Path().glob("*.rowq-kernel")
        valid, compiled = entry.read_bytes(), rowq.cache_info().compiled
        entry.write_bytes(damaged := damage_bytes(rng, valid, 200))
        assert_same_bits(pool(), expected)
        assert rowq.cache_info().compiled - compiled == (damaged != valid)
        return bool(rowq._native.stored_tunings())

    try_seeds(20, read)


def test_the_npy_files_of_rowq_run():
    if reason := commands.why_missing("rowq-run"):
        pytest.skip(reason)
    same = b"func.func @f(%x: tensor<?x?xf32>) -> tensor<?x?xf32> { return %x : tensor<?x?xf32> }"
    command = [commands.find("rowq-run"), "-", "--interpret", "--input=x.npy", "--output=y.npy"]

    def copy(rng):
        Path("x.npy").write_bytes(damaged_checkpoints.damage_npy(rng))
        ended = subprocess.run(command, input=same, capture_output=True, timeout=60)
        if ended.returncode:
            assert ended.returncode == 1, ended.stderr
            assert b"'x.npy'" in ended.stderr or b"argument 0" in ended.stderr, ended.stderr
            return False
        # NumPy is stricter about the header. Where both read the file, they must agree.
        with contextlib.suppress(rowq.CheckpointError):
            assert_same_bits(np.load("y.npy"), rowq.load("x.npy")["x"].astype("<f4", order="C"))
        return True

    try_seeds(60, copy)
