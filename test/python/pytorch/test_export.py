"""Exported programs: lowered, saved as IR, and loaded by another process."""

import importlib.metadata

import pytest
from support import kernels_made, run_python
from torch_support import (
    Function,
    assert_close,
    assert_report,
    check,
    codes,
    ragged,
    scales,
    torch,
)

import rowq

AUTO = torch.export.Dim.DYNAMIC
INDICES, OFFSETS = ragged(30)


def pool(table, scale, indices, offsets):
    floats = table.to(torch.float32) * scale
    return torch.nn.functional.embedding_bag(indices, floats, offsets, mode="mean").tanh()


MODEL = Function(pool, table=codes(30, 16), scale=scales(30, 1))


def export(model):
    sizes = torch.export.ShapesCollection()
    sizes[INDICES], sizes[OFFSETS] = {0: AUTO}, {0: AUTO}
    return torch.export.export(model, (INDICES, OFFSETS), dynamic_shapes=sizes)


def test_lower_serves_every_batch_size_with_one_kernel():
    program = export(MODEL)
    before = str(program)
    with rowq.torch.explain() as report:
        lowered = rowq.torch.lower(program)
    assert_report(report, ["fused"])
    assert "_to_copy" not in lowered.code and str(program) == before
    assert_close(lowered(INDICES, OFFSETS), MODEL(INDICES, OFFSETS))
    made = kernels_made()
    assert_close(lowered(*ragged(30, 50)), MODEL(*ragged(30, 50)))
    assert kernels_made() == made


def test_a_buffer_that_the_program_updates():
    def model(table, indices):
        floats = table.float() * 0.5
        table.add_(1)
        return torch.nn.functional.embedding(indices, floats)

    module = Function(model, table=torch.zeros(30, 4, dtype=torch.int8))
    lowered = rowq.torch.lower(torch.export.export(module, (INDICES,)))
    assert [lowered(INDICES).unique().item() for _ in range(3)] == [0, 0.5, 1]


def test_saved_ir_compiles_and_runs(tmp_path):
    path = tmp_path / "model.mlir"
    rowq.torch.save_ir(export(MODEL), path)
    text = path.read_text()
    assert "// %arg0: 'table'" in text and "rowq.dequantize" in text and "scaled_" not in text
    found = rowq.compile(path).region_0(MODEL.table, MODEL.scale, INDICES, OFFSETS)
    assert_close(found.tanh(), MODEL(INDICES, OFFSETS))


def test_nothing_to_save(tmp_path):
    program = torch.export.export(torch.nn.Embedding(30, 4), (INDICES,))
    with pytest.raises(ValueError, match="its table is not made by a dequantize"):
        rowq.torch.save_ir(program, tmp_path / "model.mlir")
    with pytest.raises(TypeError, match="got Embedding"):
        rowq.torch.lower(torch.nn.Embedding(30, 4))


def test_a_dynamic_width_stays_with_pytorch():
    inputs = (MODEL.table, MODEL.scale, INDICES, OFFSETS)
    sizes = (({1: AUTO}, None, None, None),)
    with rowq.torch.explain() as report:
        lowered = rowq.torch.lower(
            torch.export.export(Function(pool), inputs, dynamic_shapes=sizes)
        )
    assert_report(report, ["compiled: rowq.dequantize", "left: the table's width is dynamic"])
    assert_close(lowered(codes(30, 5), *inputs[1:]), pool(codes(30, 5), *inputs[1:]))


def test_another_process_loads_programs_and_finds_the_backend(tmp_path):
    if not importlib.metadata.entry_points(group="torch_dynamo_backends", name="rowq"):
        pytest.skip("the rowq package is not installed, so it has no entry point")
    bag = rowq.torch.EmbeddingBag.from_float(torch.nn.EmbeddingBag(30, 8), "int4")
    models = {"lowered": rowq.torch.lower(export(MODEL)), "module": bag}
    inputs = ragged(30, 20)
    for name, model in models.items():
        torch.export.save(export(model), tmp_path / f"{name}.pt2")
    torch.save((inputs, {name: model(*inputs) for name, model in models.items()}), tmp_path / "io")
    output = run_python(
        """
        import sys, torch
        half = torch.compile(lambda codes: codes.float() * 0.5, backend="rowq")
        print(half(torch.CharTensor([3, -4])).tolist())
        print(sys.modules["rowq"].cache_info()[:2] != (0, 0))
        inputs, results = torch.load("io")
        for name, expected in results.items():
            print(torch.export.load(name + ".pt2").module()(*inputs).equal(expected))
        """,
        cwd=tmp_path,
    )
    assert output.splitlines() == ["[1.5, -2.0]", "True", "True", "True"]


def test_branches_are_rewritten_too(tmp_path):
    def model(table, scale, indices, offsets):
        def negate(*operands):
            return -pool(*operands)

        return torch.cond(indices[0] > 0, pool, negate, (table, scale, indices, offsets))

    module = Function(model, table=codes(30, 16), scale=scales(30, 1))
    check(module, INDICES, OFFSETS, expect=["fused", "fused"])
    program = torch.export.export(module, (INDICES, OFFSETS))
    before = str(program)
    lowered = rowq.torch.lower(program)
    assert str(program) == before
    for indices in (INDICES.clamp(min=1), INDICES * 0):
        assert_close(lowered(indices, OFFSETS), module(indices, OFFSETS))
    rowq.torch.save_ir(program, tmp_path / "ir")
    assert (tmp_path / "ir").read_text().count("rowq.embedding_bag") == 2
