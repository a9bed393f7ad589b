"""`rowq.torch.convert` on models whose tables are tied to other tensors."""

import copy
import pickle

import pytest
from torch_support import W, assert_close, assert_equal, convert, normal, run_compiled, torch

import rowq

nn = torch.nn
TOKENS = torch.tensor([1, 3])
LOGITS = W[TOKENS] @ W.T
Warned = rowq.torch.ConversionWarning


def share(weight):
    return nn.Parameter(weight.detach())


class Tied(nn.Module):
    def __init__(self, tie=lambda weight: weight, values=None, bias=False):
        super().__init__()
        self.head = nn.Linear(4, 4, bias=bias)
        self.words = nn.Embedding(4, 4, _weight=None if values is None else values.clone())
        self.head.weight = tie(self.words.weight)

    def forward(self, tokens):
        return self.head(self.words(tokens))


def table(values=W):
    return rowq.quantize_rows(values, "int8")


@pytest.mark.parametrize("tie", [lambda weight: weight, share], ids=["parameter", "memory"])
@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("name", ["words", "head"])
def test_a_head_reads_the_table_of_a_checkpoint(tie, device, name):
    with torch.device(device):
        model = Tied(tie)
    convert(model, None, tables={f"{name}.weight": table()})
    assert_equal(model(TOKENS), LOGITS)
    assert list(model.state_dict()) == ["words.rows", "words._extra_state"]


def test_a_head_keeps_its_bias_and_passes_gradients():
    model = convert(Tied(values=W, bias=True))
    assert [name for name, _ in model.named_parameters()] == ["head.bias"]
    x = normal(2, 3, 4).requires_grad_()
    assert_close(model.head(x), x @ W.T + model.head.bias)
    model.head(x).sum().backward()
    assert_close(x.grad, W.sum(0).expand(2, 3, 4))
    assert model.head.bias.grad.tolist() == [6] * 4
    assert model.bfloat16()(TOKENS).dtype == model.head.weight.dtype == torch.bfloat16


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_a_tied_model_is_copied_and_traced():
    model = convert(Tied(values=W))
    others = [
        copy.deepcopy(model),
        pickle.loads(pickle.dumps(model)),
        torch.fx.symbolic_trace(model),
        torch.jit.trace(model, TOKENS * 0),
        torch.export.export(model, (TOKENS * 0,)).module(),
        torch.export.export(model, (TOKENS * 0,), strict=True).module(),
    ]
    for other in others:
        assert_equal(other(TOKENS), LOGITS)
    assert_equal(run_compiled(model, TOKENS)[0], LOGITS)
    others[0].words.rows.zero_()
    assert not others[0].head.weight.any() and model.head.weight.equal(W)


def test_a_coarse_head_warns():
    with pytest.warns(rowq.torch.AccuracyWarning, match="head is tied to words.weight, and int4"):
        convert(Tied(), "int4")


def test_a_head_that_is_kept_float():
    model = convert(Tied(), {"head": None}, tables={"words.weight": table()})
    assert type(model.head) is nn.Linear
    assert_equal(model(TOKENS), LOGITS)


def hooked():
    model = Tied()
    model.head.register_forward_hook(lambda _, __, result: -result)
    return model


def parametrized():
    model = Tied()
    nn.utils.parametrize.register_parametrization(model.head, "weight", nn.ReLU())
    return model


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (hooked, -LOGITS),
        (parametrized, W[TOKENS] @ W.relu().T),
        (lambda: Tied(lambda weight: share(weight.T)), W[TOKENS] @ W),
        (lambda: Tied(lambda weight: share(weight[1:3])), LOGITS[:, 1:3]),
    ],
    ids=["hooked", "parametrized", "transposed", "sliced"],
)
def test_other_ties_stay_float_and_take_the_values(make, expected, device):
    with torch.device(device):
        model = make()
    with pytest.warns(Warned, match="head.* is tied to words.weight but stays float"):
        rowq.torch.convert(model, tables={"words.weight": table()})
    assert_equal(model(TOKENS), expected)


def test_references_outside_the_registers():
    model = Tied()
    model.plain, model.listed = model.words.weight.data, [model.words.weight]
    model.by_name, model.method = {"words": model.words}, model.words.forward
    model.pair = (model.words, model.head)
    with pytest.warns(Warned) as caught:
        rowq.torch.convert(model, tables={"words.weight": table()})
    names = sorted(str(warning.message).split()[0] for warning in caught)
    assert names == ["listed.0", "pair.0", "pair.1", "plain"]
    assert model.plain.equal(W) and model.listed[0].equal(W)
    assert model.by_name["words"] is model.words and model.method(TOKENS).equal(W[TOKENS])


def test_embeddings_that_share_memory():
    model = nn.ModuleList(nn.Embedding(rows, 4) for rows in (2, 4, 4))
    model[0].weight, model[2].weight = share(model[1].weight[2:]), share(model[1].weight)
    convert(model, tables={"1.weight": table()})
    assert model[1].rows is model[2].rows
    assert model[0].weight.equal(W[2:])


def test_neighbours_in_one_buffer_are_not_tied():
    model, flat = Tied(), torch.cat([W, 2 * W])
    model.words.weight, model.head.weight = share(flat[:4]), share(flat[4:])
    assert type(convert(model).head) is nn.Linear
    assert_equal(model(TOKENS), 2 * LOGITS)


def test_a_partial_overlap_is_refused():
    model, flat = Tied(), normal(6, 4)
    model.words.weight, model.head.weight = share(flat[:4]), share(flat[2:])
    with pytest.raises(ValueError, match=r"only part of its memory with words\.weight"):
        convert(model, tables={"words.weight": table()})
    assert type(model.words) is nn.Embedding


def test_a_tie_that_was_lost_before_converting():
    with torch.device("meta"):
        model = Tied(bias=True)
    tensors = {"words.weight": table(), "head.bias": torch.zeros(4)}
    with pytest.warns(Warned, match="head.weight is not in the checkpoint"):
        rowq.torch.convert(model.to_empty(device="cpu"), tables=tensors)


def test_state_dicts_with_a_float_head():
    state = {**convert(Tied(values=W)).state_dict(), "head.weight": W}
    model = convert(Tied(values=W))
    model.load_state_dict(state)
    assert not list(model.parameters())
    with pytest.warns(UserWarning, match="head.weight differs from its table"):
        model.load_state_dict(state | {"head.weight": W / 4})
    assert_equal(model(TOKENS), LOGITS / 4)
    assert model.state_dict().keys() == state.keys()
    model.head.weight = model.words.weight
    assert_equal(model(TOKENS), LOGITS)


def tied_pair(is_head_first):
    words, head = nn.Embedding(8, 16), nn.Linear(16, 8, bias=False)
    head.weight = words.weight
    parts = [("words", words), ("head", head)]
    return nn.ModuleDict(parts[::-1] if is_head_first else parts)


@pytest.mark.parametrize("is_head_first", [True, False])
def test_a_float_head_beside_packed_rows_is_kept(is_head_first):
    saved = convert(tied_pair(is_head_first), {"head": None, "*": "int8"})
    model, x = convert(tied_pair(is_head_first)), normal(3, 16)
    model.load_state_dict(saved.state_dict() | {"head.weight": saved.words.weight.clone()})
    assert not list(model.parameters())
    with pytest.warns(UserWarning, match="head.weight differs from its table"):
        model.load_state_dict(saved.state_dict())
    assert_equal(model.head(x), saved.head(x))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("is_head_first", [True, False])
@pytest.mark.parametrize("assign", [True, False])
def test_a_float_tied_model_loads_and_stays_tied(is_head_first, assign):
    model = convert(tied_pair(is_head_first))
    for source in (tied_pair(is_head_first), tied_pair(is_head_first)):
        model.load_state_dict(source.state_dict(), assign=assign)
        assert not list(model.parameters())
        assert model.head.weight.equal(table(source.words.weight).dequantize())
        model = pickle.loads(pickle.dumps(model))


def test_a_head_loads_without_its_table():
    model, other = convert(Tied(values=W)), convert(Tied(values=W))
    with pytest.warns(UserWarning, match="differs from its table"):
        model.load_state_dict({"head.weight": 2 * W}, strict=False)
    with pytest.warns(UserWarning, match="differs from its table"):
        other.head.load_state_dict({"weight": 2 * W})
    assert_equal(model(TOKENS), 2 * LOGITS)
    assert_equal(other(TOKENS), 2 * LOGITS)


@pytest.mark.filterwarnings("error")
def test_a_checkpoint_with_a_table_for_each_name():
    model = convert(Tied(), tables={"words.weight": table(), "head.weight": table()})
    assert not list(model.parameters())
    assert_equal(model(TOKENS), LOGITS)
    tables = {"words.weight": table(), "head.weight": table(2 * W)}
    model = convert(Tied(), tables=tables)
    assert type(model.head) is rowq.torch.Linear
    assert_equal(model(TOKENS), 2 * LOGITS)
    assert_equal(convert(Tied(), {"head": None}, tables=tables)(TOKENS), 2 * LOGITS)
