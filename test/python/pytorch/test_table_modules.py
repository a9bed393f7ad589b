"""Every kind of table in the modules of `rowq.torch`, and what version 0.1 has stored."""

import copy
import pickle
import warnings
from pathlib import Path

import pytest
from sample_tables import MAKERS, ROWS
from torch_support import W, assert_equal, convert, normal, run_compiled, torch

import rowq
from rowq.torch import Embedding, EmbeddingBag, TableBatchedEmbeddingBag

nn, tensor = torch.nn, torch.tensor
INDICES, OFFSETS = tensor([5, 0, 3, 3]), tensor([0, 1, 4])
#: One of each way in which a table holds its parameters.
KINDS = ["q4_k", "et_int4", "short group", "nvfp4-scale-tensor_scale", "row codes", "one scale"]
WRITTEN = [("q4_1", None), ("int4", 16), ("int8", 48), ("int2", 128), ("et_int4", 16)]


def values_of(table):
    return torch.as_tensor(table.dequantize())


@pytest.mark.parametrize("name", MAKERS)
def test_every_table(name):
    table = MAKERS[name]()
    module, expected = Embedding.from_packed(table), values_of(table)[INDICES]
    assert_equal(module(INDICES), expected)
    assert module.rows.data_ptr() == table.arrays()["data"].ctypes.data

    empty = copy.deepcopy(module).to("meta")
    assert empty(INDICES.to("meta")).shape == expected.shape
    empty.to_empty(device="cpu").load_state_dict(module.state_dict())
    rounded = pickle.loads(pickle.dumps(module)).bfloat16().half().float().share_memory()
    for other in (empty, rounded, Embedding.from_packed(module.table)):
        assert_equal(other(INDICES), expected)


@pytest.mark.parametrize("name", KINDS)
def test_bags_are_traced(name, tmp_path):
    table = MAKERS[name]()
    bag = EmbeddingBag.from_packed(table, mode="mean", padding_idx=0)
    expected = bag(INDICES, OFFSETS)
    values = values_of(table)
    torch.testing.assert_close(expected, torch.stack([values[5], values[3], 0 * values[0]]))
    for is_strict in (False, True):
        program = torch.export.export(bag, (INDICES, OFFSETS), strict=is_strict)
        torch.export.save(program, tmp_path / "bag.pt2")
        assert_equal(torch.export.load(tmp_path / "bag.pt2").module()(INDICES, OFFSETS), expected)
    assert_equal(run_compiled(bag, INDICES, OFFSETS, dynamic=True)[0], expected)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        traced = torch.jit.trace(bag, (INDICES[:3], OFFSETS[:2]))
    assert_equal(traced(INDICES, OFFSETS), expected)
    assert_equal(torch.fx.symbolic_trace(bag)(INDICES, OFFSETS, None, None), expected)


def test_a_batch_of_many_kinds():
    tables = [MAKERS[name]() for name in (*KINDS, "aligned", "bfloat16 scales", "int8")]
    batch = TableBatchedEmbeddingBag.from_packed(tables, mode="max")
    inputs = (torch.arange(len(tables)) % ROWS, torch.arange(len(tables) + 1))
    expected = torch.cat([values_of(t)[i % ROWS] for i, t in enumerate(tables)])[None]
    for table, held in zip(tables, batch.tables, strict=True):
        assert_equal(held.dequantize(), values_of(table))
    program = torch.export.export(batch, inputs).module()
    for module in (batch, pickle.loads(pickle.dumps(batch)).half().float(), program):
        assert_equal(module(*inputs), expected)


@pytest.mark.parametrize(("format", "group"), WRITTEN)
def test_from_float_and_into_an_empty_module(format, group):
    floats = nn.EmbeddingBag.from_pretrained(normal(ROWS, 64), mode="sum")
    options = {"mode": "sum", "group": group}
    rowq_rows = EmbeddingBag.from_float(floats, format, group=group).table
    error = (rowq_rows.dequantize() - floats.weight).norm() / floats.weight.norm()
    assert error < {"int8": 0.01, "int2": 0.6}.get(format, 0.12)
    for module, empty in [
        (
            EmbeddingBag.from_float(floats, format, group=group, include_last_offset=True),
            EmbeddingBag(ROWS, 64, format=format, include_last_offset=True, **options),
        ),
        (
            TableBatchedEmbeddingBag.from_float([floats], format, group=group),
            TableBatchedEmbeddingBag([(format, ROWS, 64)], **options),
        ),
    ]:
        assert not empty(INDICES, OFFSETS).any()
        empty.load_state_dict(module.state_dict())
        assert_equal(empty(INDICES, OFFSETS)[0], rowq_rows.dequantize()[5])


def tied_model(columns=64):
    model = nn.Sequential(nn.Embedding(ROWS, columns), nn.Linear(columns, ROWS, bias=False))
    model[1].weight = model[0].weight
    return model


@pytest.mark.filterwarnings("ignore::rowq.torch.AccuracyWarning")
@pytest.mark.parametrize(("format", "group"), WRITTEN)
def test_convert_and_refresh(format, group):
    model, newer = convert(tied_model(), format, group=group), tied_model()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.load_state_dict(newer.state_dict())
    values = Embedding.from_float(newer[0], format, group=group).table.dequantize()
    assert_equal(model[0].weight.clone(), values)
    # Scores cancel, so their error goes with the size of their terms.
    bound = 1e-6 * values[INDICES].abs() @ values.abs().T
    assert ((model(INDICES) - values[INDICES].double() @ values.double().T).abs() <= bound).all()


def test_a_head_whose_scales_alone_differ_is_untied():
    floats = tied_model()
    model = convert(copy.deepcopy(floats), "int8", group=16)
    with pytest.warns(UserWarning, match="no longer tied"):
        model.load_state_dict({"0.weight": floats[0].weight, "1.weight": 2 * floats[0].weight})


def test_convert_with_the_tables_of_a_gguf_file(tmp_path):
    gguf = pytest.importorskip("gguf")
    kinds, data = gguf.GGMLQuantizationType, MAKERS["q6_k"]().data
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "llama")
    writer.add_tensor("token_embd.weight", data, raw_dtype=kinds.Q6_K)
    writer.add_tensor("odd", data[:, :110].copy(), raw_dtype=kinds.IQ3_S)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    tensors = rowq.load(tmp_path / "m.gguf")
    with pytest.raises(ValueError, match=r"as in .*tables\['token_embd.weight'\]"):
        convert(tied_model(256), tables=tensors)
    with pytest.raises(ValueError, match=r"cannot convert 0: .* GGUF type IQ3_S"):
        convert(tied_model(256), tables={"0.weight": tensors["odd"]})
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = convert(tied_model(256), tables={"1.weight": tensors["token_embd.weight"]})
    values = torch.from_numpy(gguf.dequantize(data, kinds.Q6_K))
    # Scores cancel, so their error goes with the size of their terms.
    bound = 1e-6 * values[INDICES].abs() @ values.abs().T
    assert ((model(INDICES) - values[INDICES].double() @ values.double().T).abs() <= bound).all()
    with pytest.raises(RuntimeError, match="does not quantize to q6_k"):
        model.load_state_dict({"0.weight": values})


def test_a_table_loads_whole_or_not_at_all():
    module = Embedding.from_packed(MAKERS["short group"]())
    expected, state = module(INDICES), {k: 0 * v for k, v in module.state_dict().items()}
    del state["_extra_state"]
    for change, message in [
        ({"rows_scale": state["rows_scale"].half()}, "rows_scale: expected float32, got torch.fl"),
        ({"rows_scale": None}, r"lacks \['rows_scale'\]"),
        ({"rows_scale": state["rows_scale"][:, :1]}, r"rows_scale: .*\[6, 2\], got \[6, 1\]"),
        (Embedding(ROWS, 40, format="int4", group=20).state_dict(), "expected the layout"),
    ]:
        changed = {key: value for key, value in (state | change).items() if value is not None}
        with pytest.raises(RuntimeError, match=message):
            module.load_state_dict(changed, strict=False)
        assert_equal(module(INDICES), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Embedding(4, 64, format="mlx_int4"), "or use from_packed"),
        (lambda: Embedding.from_float(nn.Embedding(4, 256), "q4_k"), "does not quantize to q4_k"),
        (lambda: convert(tied_model(40), "q8_0"), "cannot convert 0: .*40"),
        (lambda: convert(tied_model(), "float16", group=8), "group is for"),
        (lambda: Embedding.from_packed(MAKERS["int8"](), format="int4"), "decides its own format"),
        (
            lambda: convert(nn.Embedding.from_pretrained(W / (W - 3)), "int4", group=2),
            "row 1 holds inf",
        ),
        (
            lambda: convert(nn.Embedding.from_pretrained(tensor([[3e38, -3e38]])), "int4", group=2),
            "row 0 spans too wide a range",
        ),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_what_version_0_1_has_stored():
    stored = torch.load(Path(__file__).parent / "frozen/modules-0.1.pt", weights_only=False)
    inputs, sums = (torch.arange(4), tensor([0, 2, 4])), W.view(2, 2, 4).sum(1)
    fresh = {
        "bag": EmbeddingBag(4, 4, mode="sum", include_last_offset=True),
        "batch": TableBatchedEmbeddingBag([("int8", 4, 4), ("float16", 4, 4)], mode="sum"),
    }
    for name, expected in (("bag", sums), ("batch", sums.view(1, 8))):
        fresh[name].load_state_dict(stored["states"][name])
        assert_equal(fresh[name](*inputs), expected)
        assert_equal(stored["modules"][name].half().float()(*inputs), expected)
    assert_equal(stored["modules"]["bag"].table.dequantize(), W)
    assert_equal(stored["modules"]["batch"].tables[1].dequantize(), W)

    # The calls in its exported programs.
    bag, batch, ops = stored["states"]["bag"], stored["states"]["batch"], torch.ops.rowq
    settings = (None, None, "sum", True, None, "error", torch.float32)
    assert_equal(ops.embedding_bag(bag["rows"], '["int8", 4, 1]', *inputs, *settings), sums)
    spec = '[[["int8",4,1],["float16",4,1]],[0,1],16,"sum",false,"error"]'
    found = ops.batched_embedding_bag(batch["rows"], batch["extents"], spec, *inputs, None, W.dtype)
    assert_equal(found, sums.view(1, 8))
