"""`rowq.torch.Linear` and `TiedLinear`."""

import copy
import io
import pickle

import pytest
from support import kernels_made
from torch_support import W, assert_close, assert_equal, normal, run_compiled, torch

import rowq
from rowq.torch import Embedding, Linear, TiedLinear

nn = torch.nn
X = torch.tensor([[[1.0, 0, -1, 2], [0, 3, 1, 0]], [[-2, 1, 0, 1], [1, 1, 1, 1]]])
BIAS = torch.tensor([1.0, -2000, 3])
SCORES = X @ W[:3].T + BIAS


def make():
    return Linear.from_packed(rowq.quantize_rows(W[:3], "int8"), BIAS.clone())


@pytest.mark.parametrize("options", [{"format": "q8_0"}, {"format": "int4", "group": 16}])
def test_from_float_and_state_dicts(options):
    floats, x = nn.Linear(32, 5), normal(3, 32)
    layer = Linear.from_float(floats, **options)
    assert_close(layer(x), x @ layer.table.dequantize().T + floats.bias)
    assert (layer(x) - floats(x)).abs().max() < 0.2
    assert not layer(x).requires_grad and layer.bias.data_ptr() != floats.bias.data_ptr()

    empty = Linear(32, 5, **options)
    assert not empty(x).any()
    empty.load_state_dict(layer.state_dict())
    assert_equal(empty(x), layer(x))
    with pytest.raises(RuntimeError, match="expected the layout"):
        Linear(32, 5).load_state_dict(layer.state_dict())


def test_candidates_precision_and_nested_input():
    layer = make()
    assert_equal(layer(X, torch.tensor([2, 0])), SCORES[..., [2, 0]])
    trained = X.clone().requires_grad_()
    assert_equal(layer(trained, [2, 0]), SCORES[..., [2, 0]])
    assert layer(trained, []).shape == (2, 2, 0)
    with pytest.raises(IndexError, match="3 at position 0"):
        layer(X, torch.tensor([3]))
    nested = torch.nested.nested_tensor([X[0], X[1, :1]], layout=torch.jagged)
    assert_equal(layer(nested).values(), SCORES.flatten(0, 1)[:3])
    rounding = Linear.from_packed(layer.table, precision="int8")
    assert_close(rounding(torch.tensor([127, 0.75, 0.25, 0])), 127 * W[:3, 0] + W[:3, 1])


def test_copies_and_casts():
    layer = make()
    for other in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert other.rows.data_ptr() != layer.rows.data_ptr()
        assert_equal(other(X), SCORES)
    assert_equal(layer.half()(X.half()), SCORES.half())
    result = layer.to("meta")(X.to("meta"))
    assert (result.shape, result.dtype, result.is_meta) == ((2, 2, 3), torch.float16, True)
    assert repr(layer) == "Linear(4, 3, bias=True, format='int8', precision='float32')"


@pytest.mark.parametrize("rows", [None, torch.tensor([2, 0, 2])])
def test_gradients_pass_through(rows):
    def find_slopes(function, bias):
        x = X.clone().requires_grad_()
        return torch.autograd.grad(function(x).relu_().square().sum(), (x, bias))

    bias = nn.Parameter(BIAS.clone())
    layer, taken = Linear.from_packed(make().table, bias), slice(None) if rows is None else rows
    expected = find_slopes(lambda x: (x @ W[:3].T + bias)[..., taken], bias)
    assert_close(find_slopes(lambda x: layer(x, rows), bias), expected)
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True)
    assert_close(find_slopes(lambda x: compiled(x, rows) + 0, bias), expected)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(ValueError, match="tangent"):
        make()(torch.autograd.forward_ad.make_dual(X, X))


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_tracers_record_the_op():
    layer, file = make(), io.BytesIO()
    size = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    program = torch.export.export(layer, (X * 0,), dynamic_shapes=(size,))
    assert "rowq.linear" in str(program)
    torch.export.save(program, file)
    file.seek(0)
    others = [
        torch.export.load(file).module(),
        torch.fx.symbolic_trace(nn.Sequential(layer)),
        torch.jit.trace(layer, X * 0),
        lambda x: run_compiled(layer, x)[0],
    ]
    assert_equal(layer(X), SCORES)
    before = kernels_made()
    for other in others:
        assert_equal(other(X.repeat(3, 2, 1)), SCORES.repeat(3, 2, 1))
    assert kernels_made() == before
    with pytest.raises(ValueError, match=r"4 columns, but x has the shape \(2, 5\)"):
        torch.export.export(layer, (normal(2, 5),))


def test_one_table_serves_an_embedding_and_a_head():
    words, tokens = Embedding.from_packed(rowq.quantize_rows(W, "int8")), torch.tensor([1, 3])
    assert Linear.from_packed(words.table).rows.data_ptr() == words.rows.data_ptr()
    model = nn.Sequential(words, TiedLinear(words, [0, 1, 2, 3]))
    expected = W[tokens] @ W.T + torch.arange(4)
    assert_equal(model(tokens), expected)
    assert list(model.state_dict()) == ["0.rows", "0._extra_state", "1.bias"]
    other = copy.deepcopy(model).to("meta")
    other.load_state_dict(model.state_dict(), assign=True)
    assert_equal(other(tokens), expected)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Linear(4, -1), ValueError, "out_features must not be negative, got -1"),
        (lambda: Linear(4, 3, BIAS), TypeError, "True or False"),
        (lambda: Linear(4, 3, precision="int4"), ValueError, "got 'int4'"),
        (lambda: Linear(4, 3, bounds="skip"), TypeError, "no bounds"),
        (lambda: Linear(40, 3, format="q8_0"), ValueError, "40"),
        (lambda: Linear.from_float(nn.Embedding(3, 4)), TypeError, "got Embedding"),
        (lambda: Linear.from_packed(W), TypeError, "got Tensor"),
        (lambda: Linear.from_packed(make().table, W[0]), ValueError, r"\(3,\), got \(4,\)"),
        (lambda: Linear.from_packed(make().table, format="int4"), TypeError, "its own format"),
        (lambda: TiedLinear(nn.Embedding(3, 4)), TypeError, r"got torch\.nn"),
        (lambda: make()(normal(2, 5)), ValueError, r"4 columns, but x has the shape \(2, 5\)"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
