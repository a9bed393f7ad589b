"""`rowq.torch.convert` on float modules, PyTorch's quantized ones and checkpoints."""

import numpy as np
import pytest
from torch_support import (
    W,
    assert_close,
    assert_equal,
    convert,
    normal,
    ragged,
    torch,
)

import rowq

nn, quantized = torch.nn, torch.ao.nn.quantized
INDICES, OFFSETS = ragged(30)
pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(30, 8)
        self.bags = nn.ModuleList([nn.EmbeddingBag(30, 8), nn.EmbeddingBag(30, 8, mode="max")])
        self.bags[1].weight = self.bags[0].weight
        self.again = self.words
        self.head = nn.Linear(8, 30, bias=False)
        self.head.weight = self.words.weight

    def forward(self, indices, offsets):
        return self.head(self.again(indices)), [bag(indices, offsets) for bag in self.bags]


def test_float_modules():
    model = Model().eval()
    expected = model(INDICES, OFFSETS)
    assert convert(model, format="int8") is model
    assert isinstance(model.words, rowq.torch.Embedding) and model.again is model.words
    assert model.bags[0].rows is model.bags[1].rows and not model.bags[0].training
    torch.testing.assert_close(model(INDICES, OFFSETS), expected, rtol=0, atol=0.15)
    assert convert(nn.Embedding(3, 4), "fp8").format == "fp8"


def test_formats_by_name():
    model = convert(Model(), {"bags.1": None, "bags.*": "int4"})
    assert model.bags[0].format == "int4"
    assert (type(model.bags[1]), type(model.words)) == (nn.EmbeddingBag, nn.Embedding)
    with pytest.raises(ValueError, match=r"no float embedding module matches \['bgs'\]"):
        convert(Model(), {"bgs": "int4"})
    with pytest.raises(ValueError, match="bad row format 'int3'"):
        convert(nn.Linear(2, 2), "int3")


def test_an_error_leaves_the_model_unchanged():
    model = Model()
    model.bags[0].weight.data[7, 1] = torch.nan
    with pytest.raises(ValueError, match=r"cannot convert bags\.0: .*7"):
        convert(model)
    assert type(model.words) is nn.Embedding


def test_modules_that_do_more_than_look_up_stay():
    modules = [
        nn.Embedding(4, 4, max_norm=1),
        nn.Embedding(4, 4),
        nn.Embedding(4, 4).double(),
    ]
    modules[1].register_forward_hook(lambda *_: None)
    with pytest.warns(rowq.torch.ConversionWarning) as caught:
        assert list(rowq.torch.convert(nn.ModuleList(modules))) == modules
    for warning, text in zip(caught, ["max_norm", "hooks", "float64"], strict=True):
        assert text in str(warning.message)


@pytest.mark.parametrize(
    "config", ["float_qparams_weight_only_qconfig", "float_qparams_weight_only_qconfig_4bit"]
)
def test_quantized_modules_keep_their_bytes(config):
    table, bag = nn.Embedding(30, 16), nn.EmbeddingBag(30, 16, mode="sum")
    values = table.weight.detach()
    table.qconfig = bag.qconfig = getattr(torch.ao.quantization, config)
    table, bag = quantized.Embedding.from_float(table), quantized.EmbeddingBag.from_float(bag)
    new_table, new_bag = convert(nn.ModuleList([table, bag]), format="int2")
    word = "4bit" if config.endswith("4bit") else "byte"
    assert new_bag.format == new_table.format == {"4bit": "int4", "byte": "int8"}[word]

    # PyTorch's kernel gives the same bits from our rows as from its own.
    kernel = getattr(torch.ops.quantized, f"embedding_bag_{word}_rowwise_offsets")
    every = torch.arange(30)
    assert_equal(kernel(new_bag.rows, every, every), bag(every, every))
    # Not `table` itself, whose 4-bit results have the wrong width.
    assert_close(new_table(indices=every), kernel(new_table.rows, every, every))
    torch.testing.assert_close(new_table(every), values, rtol=0, atol=0.3)
    inputs = {"indices": INDICES, "offsets": OFFSETS, "per_sample_weights": normal(len(INDICES))}
    assert_close(new_bag(**inputs), bag(**inputs))
    assert_close(torch.export.export(new_bag, (), inputs).module()(**inputs), bag(**inputs))


def test_a_quantized_mean_is_a_mean():
    scale, zero = torch.ones(4), -W.amin(1)
    weight = torch.quantize_per_channel(W, scale, zero, 0, torch.quint8)
    with pytest.warns(rowq.torch.ConversionWarning, match="now gives the mean"):
        bag = rowq.torch.convert(quantized.EmbeddingBag(4, 4, mode="mean", _weight=weight))
    assert bag.rows[1].tolist() == [0, 255, 2, 3, 0, 0, 128, 63, 0, 0, 128, 63]
    found = bag(torch.arange(4), torch.tensor([0, 2]))
    assert found.tolist() == [[0.5, 133, 11.5, 129.5], [-1.5, 1, 253.5, 53.5]]


@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_tables_from_a_checkpoint(tmp_path, framework):
    source = nn.Sequential(nn.Embedding(30, 8), nn.Linear(8, 2)).bfloat16()
    rowq.save(source.state_dict(), tmp_path / "float")
    rowq.checkpoint.quantize(tmp_path / "float", tmp_path / "packed", "int4", tensors=["0.*"])
    loaded = rowq.load(tmp_path / "packed", framework=framework)
    model = nn.Sequential(nn.Embedding(30, 8, device="meta", dtype=torch.bfloat16), source[1])
    convert(model, None, tables=loaded)
    assert model[0].rows.data_ptr() == torch.as_tensor(loaded["0.weight"].data).data_ptr()
    assert_equal(model(INDICES), convert(source, "int4")(INDICES))
    with pytest.raises(ValueError, match=r"its weight is \[31, 8\]"):
        convert(nn.Sequential(nn.Embedding(31, 8)), tables=loaded)


@pytest.mark.parametrize("name", ["words", "again", "head"])
def test_a_table_under_any_name_of_its_weight(name):
    table = rowq.quantize_rows(normal(30, 8), "int4")
    model = convert(Model(), tables={f"{name}.weight": table, "bags.1.weight": table})
    assert model.words.rows is model.bags[0].rows is model.bags[1].rows is table.data
    assert convert(Model(), {"again": "int2"}).words.format == "int2"


def test_tables_are_not_ignored():
    table = rowq.quantize_rows(normal(30, 8), "int4")
    with pytest.raises(ValueError, match=r"no module takes the tables \['model.words.weight'\]"):
        convert(Model(), tables={"model.words.weight": table})
    with pytest.warns(rowq.torch.ConversionWarning, match=r"takes the tables \['tail.weight'\]"):
        names = ("words.weight", "again.weight", "head.weight", "tail.weight")
        rowq.torch.convert(Model(), tables=dict.fromkeys(names, table))
    with pytest.raises(ValueError, match="tables holds no PackedRows"):
        convert(Model(), tables=Model().state_dict())
    with pytest.raises(TypeError, match=r"as from rowq\.load, got 'small"):
        convert(Model(), tables="small.safetensors")


def test_swapping_nothing_warns():
    with pytest.warns(rowq.torch.ConversionWarning, match="found no embedding module"):
        rowq.torch.convert(torch.jit.trace(nn.Embedding(30, 8), INDICES))


def test_load_gives_tensors(tmp_path):
    tensors = {"a": normal(3, 4).bfloat16().T, "b": torch.tensor(True), "c": torch.ones(0, 2)}
    rowq.save(tensors, tmp_path / "file")
    assert_equal(rowq.load(tmp_path / "file", framework="torch"), tensors)
    np.save(tmp_path / "w.npy", W[:3].numpy().astype(">f4", order="F"))
    assert_equal(rowq.load(tmp_path / "w.npy", framework="torch")["w"], W[:3])
