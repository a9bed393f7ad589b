"""`convert` on linear layers and subclasses, its report, and the files of `rowq.torch.save`."""

import copy
import pickle

import pytest
from torch_support import W, assert_close, assert_equal, convert, normal, run_compiled, torch

import rowq
from rowq.torch._weight import PackedWeight

nn, F = torch.nn, torch.nn.functional
IDS = torch.tensor([3, 0])


class Scaled(nn.Embedding):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.extra = nn.Embedding.from_pretrained(W.flip(0))
        self.register_buffer("factor", torch.tensor(2.0))

    def forward(self, tokens, shift=0):
        return super().forward(tokens + shift) * self.factor + self.extra(tokens)


class Direct(nn.Embedding):
    def forward(self, tokens):
        return F.embedding(tokens, self.weight) - nn.Embedding.forward(self, tokens // 2)


class Bag(nn.EmbeddingBag):
    def forward(self, tokens):
        return super().forward(tokens[None]) + self.weight[tokens - 4].sum()


class Product(nn.Linear):
    def __init__(self):
        super().__init__(4, 4)
        self.weight.data = W.clone()

    def forward(self, tokens):
        return W[tokens] @ self.weight.T + super().forward(W[tokens])


@pytest.mark.parametrize("kind", [Scaled, Direct, Bag, Product])
def test_a_subclass_keeps_its_code_on_packed_rows(kind, monkeypatch):
    original = kind() if kind is Product else kind.from_pretrained(W.clone())
    expected, module = original(IDS), convert(copy.deepcopy(original), linear="int8")
    assert isinstance(module, kind) and all(p.ndim == 1 for p in module.parameters())
    for other in (copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        assert_close(other(IDS), expected)
    assert_close(run_compiled(module, IDS)[0], expected)
    assert_close(torch.export.export(module, (IDS,)).module()(IDS), expected)
    monkeypatch.setattr(PackedWeight, "_read", None)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert_close(module(IDS), expected)


def test_a_subclass_that_uses_one_of_the_names_stays():
    class Listed(nn.Embedding):
        def table(self):
            return self.weight.tolist()

    module = Listed(4, 4)
    with pytest.warns(rowq.torch.ConversionWarning, match=r"another use for Listed\.table"):
        assert rowq.torch.convert(module) is module


def test_products_with_the_weight_pass_gradients_and_check_indices():
    weight, x = convert(nn.Embedding.from_pretrained(W)).weight, normal(2, 4).requires_grad_()
    F.linear(x, weight, torch.ones(4)).sum().backward()
    assert_close(x.grad, W.sum(0).expand(2, 4))
    for index in (4, -5):
        with pytest.raises(IndexError):
            weight[torch.tensor([index])]


def make(seed=0, is_tied=True):
    torch.manual_seed(seed)
    layers = [nn.Embedding(50, 32), nn.Linear(32, 40), nn.Linear(40, 32), nn.Linear(32, 50, False)]
    if is_tied:
        layers[3].weight = layers[0].weight
    return nn.Sequential(*layers)


def list_formats(model):
    return [getattr(layer, "format", type(layer).__name__) for layer in model]


@pytest.mark.parametrize(
    ("linear", "formats"),
    [
        (None, ["int8", "Linear", "Linear", "TiedLinear"]),
        ("fp8", ["int8", "fp8", "fp8", "TiedLinear"]),
        ({"1": None, "*": "int4"}, ["int8", "Linear", "int4", "TiedLinear"]),
        ({"3": "q8_0"}, ["int8", "Linear", "Linear", "q8_0"]),
        ({"3": None, "*": "int8"}, ["int8", "int8", "int8", "Linear"]),
    ],
)
def test_chosen_layers(linear, formats):
    model = convert(make(), linear=linear)
    assert list_formats(model) == formats
    x = normal(3, 32)
    assert_close(model[1](x), x @ model[1].weight.clone().T + make()[1].bias)


def test_bad_choices():
    with pytest.warns(rowq.torch.ConversionWarning, match="2 stays as it is: .* 40 columns"):
        model = rowq.torch.convert(make(), "q8_0", "q8_0")
    assert list_formats(model) == ["q8_0", "q8_0", "Linear", "TiedLinear"]
    with pytest.raises(ValueError, match=r"cannot convert 2: .*40"):
        convert(make(), linear={"2": "q8_0"})
    with pytest.raises(ValueError, match=r"no float linear layer matches \['0'\]"):
        convert(make(), linear={"0": "int8"})
    with pytest.raises(ValueError, match="precision"):
        convert(make(), precision="int4")


def test_a_coarse_head_of_its_own_warns(recwarn):
    convert(make(is_tied=False), "int4", {"[12]": "int4", "3": "int8"})
    assert not recwarn
    with pytest.warns(rowq.torch.AccuracyWarning, match="3 is the model's head, and int4 rows"):
        convert(make(is_tied=False), linear="int4")


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
def test_layers_whose_parent_reads_the_weights(mode):
    original = nn.TransformerEncoderLayer(32, 2, 64, batch_first=True).eval()
    model, x = convert(copy.deepcopy(original), None, "float32"), normal(2, 3, 32)
    with mode():
        assert_close(model(x), original(x))


def test_the_report():
    original, report = make(), rowq.torch.ConversionReport()
    model = convert(make(), linear={"1": "int4"}, report=report)
    assert [line[:5] for line in report] == [
        ("0", "int8", (50, 32), 50 * 128, 50 * 40),
        ("1", "int4", (40, 32), 40 * 128, 40 * 20),
        ("3", "int8", (50, 32), 0, 0),
    ]
    for line in report:
        weight = original[int(line.name)].weight.detach()
        errors = model[int(line.name)].weight - weight
        expected = (float(errors.abs().max()), float(errors.norm() / weight.norm()))
        assert line[5:] == pytest.approx(expected, rel=1e-4)
    assert str(report).splitlines()[-1].split() == ["total", "11.2", "KiB", "2.7", "KiB"]


@pytest.mark.parametrize("group", [None, 8])
def test_one_file_convention(group, tmp_path):
    model = convert(make(), linear="int8", group=group)
    rowq.torch.save(model, tmp_path / "saved")
    rowq.save(make().state_dict(), tmp_path / "float")
    rowq.checkpoint.quantize(tmp_path / "float", tmp_path / "command", "int8", group=group)
    rowq.save(model.state_dict(), tmp_path / "state")
    assert {*rowq.load(tmp_path / "saved"), "3.weight"} == set(rowq.load(tmp_path / "command"))
    for name in ("saved", "command", "state"):
        tensors = rowq.load(tmp_path / name, framework="torch")
        other = convert(make(seed=1), linear="int8", group=group)
        other.load_state_dict(tensors)
        fresh = make(seed=1)
        fresh.load_state_dict({k: v for k, v in tensors.items() if "bias" in k}, strict=False)
        for loaded in (other, convert(fresh, None, tables=tensors)):
            assert_equal(loaded(IDS), model(IDS))
            assert all(parameter.ndim == 1 for parameter in loaded.parameters())
