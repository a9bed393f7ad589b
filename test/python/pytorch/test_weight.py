"""Code that reads or writes the weight and other attributes of a converted module."""

import copy
import pickle

import numpy as np
import pytest
from torch_support import W, assert_equal, convert, run_compiled, torch

import rowq

nn = torch.nn
IDS = torch.tensor([3, 0])
pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")


@pytest.fixture(params=[nn.Embedding, nn.EmbeddingBag])
def module(request):
    return convert(request.param.from_pretrained(W.clone()))


READS = [
    lambda w: w + 1,
    lambda w: w[1] * w[-1] + w[1:4:2].sum(0) + w[:, 2] + w[:0].sum(0),
    lambda w: w[IDS] + float(f"{w[1, 1]:.1f}"),
    lambda w: w.T[1:].unsqueeze(0).expand(2, -1, -1) @ W,
    lambda w: torch.cat([w, W]).half(),
    lambda w: torch.stack(list(w)),
    lambda w: nn.functional.linear(W, w),
    lambda w: nn.functional.layer_norm(w, [4]),
    lambda w: nn.functional.embedding(IDS, w.data),
    lambda w: w.clone().mul_(2),
    lambda w: torch.zeros_like(w).copy_(w),
    lambda w: w.new_ones(w.shape[0], w.size(1)),
    lambda w: torch.tensor(w.tolist()) + w[1, 1].item(),
    lambda w: torch.tensor(w.detach().cpu().numpy() + np.asarray(w)),
    lambda w: copy.deepcopy(w).add_(pickle.loads(pickle.dumps(w))),
    lambda w: rowq.quantize_rows(w.clone(), "int4").data,
]


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_reads_give_the_values(module, mode):
    before = module.weight
    for read in READS:
        with mode():
            assert_equal([read(module.weight), read(before)], [read(W)] * 2)


def test_its_description_decodes_nothing(module, monkeypatch):
    monkeypatch.setattr(type(module), "_decode", None)
    weight = module.half().weight.detach()
    assert (weight.shape, weight.dtype, weight.device) == (W.shape, torch.float16, W.device)


WRITES = [
    lambda m: m.weight.zero_(),
    lambda m: m.weight.data.normal_(),
    lambda m: m.weight.data[1].fill_(0),
    lambda m: m.weight.float().contiguous().T.mul_(2),
    lambda m: m.weight.to("cpu").view(-1).__setitem__(0, 1),
    lambda m: m.weight.__setitem__(IDS, 0),
    lambda m: m.weight.chunk(2)[1].copy_(W[:2]),
    lambda m: torch.add(W, 1, out=m.weight),
    lambda m: torch._foreach_mul_([m.weight], 2),
    lambda m: nn.init.uniform_(m.weight),
    lambda m: m.weight.numpy().fill(0),
    lambda m: m.weight.requires_grad_(),
    lambda m: setattr(m.weight, "data", W),
    lambda m: setattr(m, "weight", nn.Parameter(W)),
]


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_writes_are_refused(module, mode):
    for write in WRITES:
        with mode(), pytest.raises((RuntimeError, ValueError), match="read-only"):
            write(module)
    module.weight.requires_grad = False
    assert module.weight.equal(W)


def test_tracers_record_the_rows():
    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.positions = nn.Embedding.from_pretrained(W)

        def forward(self, x):
            weight = self.positions.weight
            return x.to(weight.dtype) @ weight.T + weight[: weight.shape[0]]

    model, expected = convert(Encoder()), Encoder()(W)
    assert_equal(run_compiled(model, W)[0], expected)
    assert_equal(torch.fx.symbolic_trace(model)(W), expected)
    traces = [torch.jit.trace(model, W), torch.export.export(model, (W,)).module()]
    for traced in traces:
        assert_equal(traced(W), expected)
        traced.positions.rows.zero_()
        assert not traced(W).any()
        model.load_state_dict({"positions.weight": W})


@pytest.mark.parametrize("strict", [False, True])
def test_the_originals_state_dict_loads(module, strict):
    for weight in (W.flip(0), rowq.quantize_rows(W.flip(1), "int8")):
        assert module.load_state_dict({"weight": weight}, strict) == ([], [])
        assert module.weight.equal(weight if torch.is_tensor(weight) else W.flip(1))
    for weight, message in [(W[:2], "shape"), (rowq.quantize_rows(W, "int4"), "int4")]:
        with pytest.raises(RuntimeError, match=message):
            module.load_state_dict({"weight": weight}, strict)


def test_a_quantized_modules_weight_and_state_dict():
    def make(values):
        weight = torch.quantize_per_channel(values, torch.ones(4), -values.amin(1), 0, torch.quint8)
        return torch.ao.nn.quantized.Embedding(4, 4, _weight=weight)

    module, snapshot = convert(make(W)), make(W.flip(0))
    assert_equal(module.weight().dequantize(), W)
    module.load_state_dict(snapshot.state_dict(), strict=False)
    assert_equal(module(IDS), W.flip(0)[IDS])


def test_other_attributes_are_kept():
    source = nn.Embedding(4, 4, padding_idx=-1)
    source.vocabulary, source.gain = ["a"], nn.Parameter(torch.ones(1))
    source.register_buffer("ids", IDS, persistent=False)
    module = convert(source)
    assert (module.padding_idx, module.max_norm, module.sparse) == (3, None, False)
    assert module.vocabulary == ["a"] and module.gain is source.gain and module.ids is IDS
    assert set(module.state_dict()) == {"rows", "gain", "_extra_state"}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda m: setattr(m, "rows", 4), "another use for its attribute 'rows'"),
        (nn.utils.parametrizations.weight_norm, "parametrized"),
        (lambda m: m.register_state_dict_post_hook(lambda *_: None), "state dict hooks"),
    ],
)
def test_what_cannot_be_kept_stays(change, reason):
    module = nn.Embedding(4, 4)
    change(module)
    with pytest.warns(rowq.torch.ConversionWarning, match=reason):
        assert rowq.torch.convert(module) is module


def read_through_data(weight):
    other = nn.Linear(4, 4).weight
    other.data = weight.data
    return other - W


@pytest.mark.parametrize(
    "use",
    [
        read_through_data,
        lambda w: w.untyped_storage().share_memory_(),
        lambda w: w.share_memory_(),
        lambda w: w.apply_(lambda x: 0),
        lambda w: w.map_(W, lambda x, y: 0),
        lambda w: w.map2_(W, W, lambda x, y, z: 0),
        lambda w: W.clone().map_(w, lambda x, y: y),
        lambda w: torch.utils.dlpack.to_dlpack(w),
        lambda w: torch.utils.dlpack.to_dlpack(w[1]),
    ],
)
def test_what_needs_its_memory_is_refused(use):
    weight = convert(nn.Embedding.from_pretrained(W)).weight
    with pytest.raises((RuntimeError, TypeError), match=r"no memory|read-only|subclass"):
        use(weight)
    assert weight.equal(W)


def test_functions_say_what_to_pass_instead():
    module = convert(nn.Embedding.from_pretrained(W))
    with pytest.raises(TypeError, match=r"module's \.table"):
        rowq.quantize_rows(module.weight, "int4")
    with pytest.raises(TypeError, match=r"module's \.table"):
        rowq.embedding_bag(module.weight, [1], [0], mode="sum")
