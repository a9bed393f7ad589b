"""Saved models in examples/serve_model.cpp, a program that has no Python in it."""

import re
import subprocess
from pathlib import Path

import pytest
from support import ROOT
from torch_support import assert_close, assert_equal, codes, convert, normal, ragged, scales, torch
from torchrec_support import Model, SparseType, make_lookups, make_tbe
from values import commands

pytest.importorskip("torchrec")
import torchrec
from fbgemm_gpu.split_table_batched_embeddings_ops_common import PoolingMode
from torchrec.inference.modules import quantize_inference_model

import rowq
from rowq.torch import Embedding, EmbeddingBag, Linear

nn = torch.nn
LIBRARY, TORCH = ROOT / "build/lib", Path(torch.__file__).parent


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    if reason := commands.why_missing("clang++"):
        pytest.skip(reason)
    folder = tmp_path_factory.mktemp("serve")
    program, inputs, outputs = (folder / name for name in ("serve_model", "inputs", "outputs"))
    commands.run(
        *("clang++", "-std=c++20", ROOT / "examples/serve_model.cpp", "-o", program),
        *(f"-I{ROOT}/include", f"-I{TORCH}/include", f"-L{LIBRARY}", f"-L{TORCH}/lib"),
        *("-lRowQTorch", "-ltorch", "-ltorch_cpu", "-lc10", f"-Wl,-rpath,{LIBRARY}:{TORCH}/lib"),
    )
    linked = re.findall(r"^\s*(lib\S+)", commands.run("ldd", program).decode(), re.M)
    assert "libRowQTorch.so" in linked and not [name for name in linked if "python" in name]

    def serve(model, *tensors):
        torch.save(list(tensors), inputs)
        done = subprocess.run([program, model, inputs, outputs], capture_output=True, text=True)
        assert done.returncode in (0, 1), done.stderr
        if done.returncode:
            raise RuntimeError(done.stderr)
        return torch.load(outputs)

    return serve


class Recommender(nn.Module):
    def __init__(self):
        super().__init__()
        self.sparse = convert(quantize_inference_model(Model(pooling=["SUM"] * 3))).sparse
        self.history = Embedding.from_float(nn.Embedding(30, 16), "ort_int4", group=16)
        self.top = Linear.from_float(nn.Linear(128, 8), "int8", precision="int8")
        self.register_buffer("codes", codes(30, 16))
        self.register_buffer("scale", scales(30, 1))

    def forward(self, indices, offsets):
        features = torchrec.KeyedJaggedTensor(list("abcd"), indices, offsets=offsets)
        scores = self.top(self.sparse(features).values())
        spelled = nn.functional.embedding(indices, self.codes.float() * self.scale)
        return scores, self.history(indices) + spelled


def test_an_aotinductor_package(serve, tmp_path):
    model, size = Recommender(), {0: torch.export.Dim.AUTO}
    options = {"args": make_lookups(4), "dynamic_shapes": (size, size)}
    with torch.no_grad():
        lowered = rowq.torch.lower(torch.export.export(model, **options))
        program = torch.export.export(lowered, **options)
    assert {"batched_embedding_bag", "scaled_embedding_bag", "linear", "run"} <= set(
        re.findall(r"rowq\.(\w+)", program.graph_module.code)
    )
    package = torch._inductor.aoti_compile_and_package(
        program,
        package_path=str(tmp_path / "model.pt2"),
        # Only to be quick. These do not change which ops the package calls.
        inductor_configs={
            "aot_inductor.compile_wrapper_opt_level": "O0",
            "aot_inductor.precompile_headers": False,
            "cpp.vec_isa_ok": False,
        },
    )
    other_size = make_lookups(4, 7)
    assert_close(serve(package, *other_size), model(*other_size))


class EveryOp(nn.Module):
    """Each op, with each of its optional arguments."""

    def __init__(self):
        super().__init__()
        table = rowq.PackedRows(
            codes(30, 8, dtype=torch.uint8),
            "nvfp4",
            columns=16,
            scale=scales(30, 1).to(torch.float8_e4m3fn),
            tensor_scale=torch.tensor(0.5),
        )
        grouped = rowq.Quantized(codes(30, 16), scales(30, 2), codes(30, 2))
        options = {"include_last_offset": True, "padding_idx": 3, "dtype": torch.float16}
        floats = nn.EmbeddingBag(30, 16, mode="sum", **options)
        self.bag, self.rows = EmbeddingBag.from_float(floats), Embedding.from_packed(table)
        self.linear = Linear.from_packed(grouped, normal(30))
        kinds, maps = [SparseType.INT4, SparseType.FP8], [None, torch.arange(30).flip(0).int()]
        self.pooled = convert(make_tbe(kinds, index_remapping=maps))
        self.unpooled = convert(
            make_tbe(kinds, index_remapping=maps, pooling_mode=PoolingMode.NONE)
        )

    def forward(self, indices, offsets, weights, row_map):
        rows = self.rows(indices.expand(2, -1))
        return (
            self.unpooled(indices, offsets),
            self.pooled(indices, offsets, weights),
            self.bag(indices, offsets, weights, row_map),
            self.linear(rows, row_map[:5]),
        )


def test_torchscript(serve, tmp_path):
    model, path = EveryOp(), tmp_path / "model.pt"
    torch.jit.save(torch.jit.script(torch.fx.symbolic_trace(model)), path)
    indices, offsets = make_lookups(2)
    rest = normal(len(indices)), ragged(30, 40)[0][:30]
    assert_equal(serve(path, indices, offsets, *rest), model(indices, offsets, *rest))
    with pytest.raises(RuntimeError, match="must rise from 0"):
        serve(path, indices[:-1], offsets, *rest)
    indices[0] = 30
    with pytest.raises(RuntimeError, match="index 30 at position 0 is out of range for 30 rows"):
        serve(path, indices, offsets, *rest)
