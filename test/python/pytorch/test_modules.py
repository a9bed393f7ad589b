"""The modules of `rowq.torch`."""

import copy
import io
import pickle

import pytest
from torch_support import (
    W,
    assert_close,
    assert_equal,
    check,
    compile,
    normal,
    ragged,
    run_compiled,
    torch,
)

import rowq
from rowq.torch import Embedding, EmbeddingBag, TableBatchedEmbeddingBag

nn, tensor = torch.nn, torch.tensor
INDICES, OFFSETS = ragged(30)
CLOSED = nn.functional.pad(OFFSETS[:8], (0, 1), value=len(INDICES))


def float_bag(weight=W, **options):
    return nn.EmbeddingBag.from_pretrained(weight, **{"mode": "sum", **options})


def make_batch(format="int4"):
    bags = [float_bag(normal(30, 8)), float_bag(normal(40, 6, seed=1))]
    return TableBatchedEmbeddingBag.from_float(bags, format)


#: How to make each module from floats, how to make it empty, and its inputs.
MODULES = {
    "bag": (
        lambda: EmbeddingBag.from_float(float_bag(normal(30, 8)), "int4"),
        lambda format: EmbeddingBag(30, 8, mode="sum", format=format),
        (INDICES, OFFSETS, normal(len(INDICES))),
    ),
    "embedding": (
        lambda: Embedding.from_float(nn.Embedding(30, 8), "int4"),
        lambda format: Embedding(30, 8, format=format),
        (INDICES[:12].view(3, 4),),
    ),
    "batch": (
        make_batch,
        lambda format: TableBatchedEmbeddingBag([(format, 30, 8), (format, 40, 6)], mode="sum"),
        (INDICES, CLOSED),
    ),
}
each_module = pytest.mark.parametrize(
    ("make", "make_empty", "inputs"), MODULES.values(), ids=MODULES
)


@pytest.mark.parametrize(
    ("options", "inputs", "expected"),
    [
        (
            {"mode": "mean"},
            ([0, 1, 2, 3], [0, 2]),
            [[0.5, 133, 11.5, 129.5], [-1.5, 1, 253.5, 53.5]],
        ),
        ({"mode": "max"}, ([[0, 1], [2, 3]],), [[1, 256, 20, 255], [2, 2, 257, 100]]),
        ({"mode": "mean", "padding_idx": -3}, ([0, 1, 2], [0]), [[-2.5, 5, 135, 131]]),
        ({"mode": "mean"}, ([2, 3], [0, 0, 2]), [[0] * 4, [-1.5, 1, 253.5, 53.5], [0] * 4]),
        ({"include_last_offset": True}, ([1, 3], [0, 2]), [[3, 258, 260, 104]]),
        ({}, ([0, 2, 1], [0, 2], [0.5, -2, 0]), [[10, 5, -490, 113.5], [0] * 4]),
    ],
)
def test_known_bags(options, inputs, expected):
    bag = EmbeddingBag.from_float(float_bag(**options))
    assert bag(*map(tensor, inputs)).tolist() == expected


def test_no_indices_row_maps_and_strided_weights():
    bag = EmbeddingBag.from_float(float_bag())
    assert bag(INDICES[:0], tensor([0, 0])).tolist() == [[0] * 4] * 2
    found = bag(tensor([1, 0, 4, 3]), tensor([0, 3]), row_map=tensor([2, -1, 0, -1, 1]))
    assert found.tolist() == [[-4, 256, 253, 11], [0] * 4]
    strided = EmbeddingBag.from_float(float_bag(W[:, ::2]), "float32")
    assert strided(tensor([[0, 3]])).tolist() == [[2, 277]]


def test_embedding_gives_the_padding_row_as_pytorch_does():
    source = nn.Embedding.from_pretrained(W, padding_idx=1)
    assert_equal(Embedding.from_float(source)(tensor([[1, 2]])), source(tensor([[1, 2]])))


def test_batch_equals_its_bags():
    bags = [float_bag(normal(30, 5), mode="mean"), float_bag(normal(40, 16), mode="mean")]
    batch = TableBatchedEmbeddingBag.from_float(bags, ["int2", "float16"], features=[1, 0, 1, 1])
    expected = [
        rowq.embedding_bag(
            batch.tables[table], INDICES, CLOSED[2 * t :][:3], mode="mean", include_last_offset=True
        )
        for t, table in enumerate(batch.features)
    ]
    assert_close(batch(INDICES, CLOSED), torch.cat(expected, dim=1))
    assert_equal(batch.tables[0].data, rowq.quantize_rows(bags[0].weight, "int2").data)
    assert_equal(batch.tables[1].dequantize(), bags[1].weight.half().float())
    with pytest.raises(ValueError, match=r"expected 4 features \* B \+ 1 offsets"):
        batch(INDICES, CLOSED[1:])


@each_module
def test_state_dict_and_pickling(make, make_empty, inputs):
    module = make()
    expected = module(*inputs)
    file = io.BytesIO()
    torch.save(module.state_dict(), file)
    file.seek(0)
    state = torch.load(file, weights_only=True)

    fresh = make_empty("int4")
    assert not fresh(*inputs).any()
    fresh.load_state_dict(state)
    from_meta = make_empty("int4").to("meta")
    assert from_meta(*(x.to("meta") for x in inputs)).shape == expected.shape
    from_meta.load_state_dict(state, assign=True)
    for other in (fresh, from_meta, pickle.loads(pickle.dumps(module)), copy.deepcopy(module)):
        assert_equal(other(*inputs), expected)

    # These rows have the same size.
    with pytest.raises(RuntimeError, match=r"expected the layout .*tbe_int4.*, got .*\"int4\""):
        make_empty("tbe_int4").load_state_dict(state)


@each_module
def test_dtype_changes_only_the_results(make, make_empty, inputs):
    module = make()
    expected, rows = module(*inputs), module.rows
    assert_equal(module.bfloat16()(*inputs), expected.bfloat16())
    for change in (module.double, lambda: module.type(torch.float32)):
        with pytest.raises((ValueError, TypeError), match=r"float64|uint8"):
            change()
    assert module.rows is rows and not hasattr(module, "weight")


@each_module
def test_tracing(make, make_empty, inputs):
    module = make()
    expected = module(*inputs)
    program = torch.export.export(module, inputs, strict=True)
    assert "torch.ops.rowq." in program.graph_module.code
    assert_equal(program.module()(*inputs), expected)
    assert_equal(torch.export.export(module, inputs).module()(*inputs), expected)
    assert_equal(run_compiled(module, *inputs, dynamic=True)[0], expected)
    torch._dynamo.reset()
    assert_equal(torch.compile(module, fullgraph=True)(*inputs), expected)


def test_the_backend_batches_separate_modules():
    bags = [EmbeddingBag.from_float(float_bag(normal(30, 8)), name) for name in ("int8", "fp8")]

    def model(indices, offsets):
        return torch.cat([bag(indices, offsets) for bag in bags], dim=1)

    expect = ["fused: rowq.batched_embedding_bag"] * 2 + ["compiled"]
    check(model, INDICES, OFFSETS, expect=expect)


def test_nested_indices():
    def nest(values):
        return torch.nested.nested_tensor_from_jagged(values, CLOSED)

    floats, weights = float_bag(normal(30, 8)), normal(len(INDICES))
    bag = EmbeddingBag.from_float(floats, "float32")
    for inputs in ([nest(INDICES)], [nest(INDICES), None, nest(weights)]):
        assert_close(bag(*inputs), floats(*inputs))
    with pytest.raises(ValueError, match="nested with the same offsets"):
        bag(nest(INDICES), None, weights)
    found = Embedding.from_packed(bag.table)(nest(INDICES))
    assert_equal((found.values(), found.offsets()), (floats.weight[INDICES], CLOSED))


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_scripting_is_refused():
    with pytest.raises(TypeError, match="cannot be scripted"):
        torch.jit.script(nn.Sequential(Embedding(4, 4)))


def test_gradients_are_refused():
    bag = EmbeddingBag.from_float(float_bag(normal(30, 8)))
    weights = normal(len(INDICES)).requires_grad_()
    calls = (
        lambda: bag(INDICES, OFFSETS, weights),
        lambda: make_batch()(INDICES, CLOSED, weights),
        lambda: compile(bag)(INDICES, OFFSETS, weights),
        bag.requires_grad_,
    )
    for call in calls:
        with pytest.raises(Exception, match="RowQ computes no gradients"):
            call()
    with torch.no_grad():
        assert_equal(bag(INDICES, OFFSETS, weights), bag(INDICES, OFFSETS, weights.detach()))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: EmbeddingBag.from_float(float_bag())(tensor([[4]])), "4"),
        (
            lambda: EmbeddingBag.from_float(float_bag())(tensor([0, 1, 2]), tensor([0, 2, 1])),
            "offset",
        ),
        (lambda: EmbeddingBag.from_float(float_bag(max_norm=1.0)), "max_norm is 1.0"),
        (lambda: EmbeddingBag.from_float(nn.Embedding(2, 2)), "got Embedding"),
        (lambda: EmbeddingBag.from_float(float_bag(W * 1e3), "float16"), "overflows float16"),
        (lambda: EmbeddingBag(4, 4, mode="sum", padding_idx=4), r"in \[-4, 4\), got 4"),
        (lambda: Embedding(4, 4, format="et_int4"), "keep their scale outside"),
        (
            lambda: TableBatchedEmbeddingBag([("int8", 4, 4)], mode="sum", features=[1]),
            r"got \(1,\)",
        ),
        (
            lambda: TableBatchedEmbeddingBag.from_float([float_bag(), float_bag(mode="max")]),
            "of one mode",
        ),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((IndexError, ValueError, TypeError), match=message):
        call()
