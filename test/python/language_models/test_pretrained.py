"""`save_pretrained` and `from_pretrained` on converted models."""

import copy
import json
import pickle
import sys

import pytest
from support import run_python
from tiny_models import TOKENS, VOCABULARY, build, count_bytes, load, run, transformers
from torch.utils._python_dispatch import TorchDispatchMode
from torch_support import assert_close, assert_equal, convert, torch

import rowq
from rowq.transformers import RowQConfig

Auto = transformers.AutoModelForCausalLM


def llama(**options):
    return build("LlamaForCausalLM", **{"tie_word_embeddings": True} | options)


def round_trip(model, folder, **options):
    model.save_pretrained(folder, **options)
    loaded = load(type(model), folder)
    assert_close(run(loaded), run(model))
    return loaded


@pytest.mark.parametrize(("format", "group"), [("q8_0", None), ("int8", 16), ("bfloat16", None)])
@pytest.mark.parametrize("shard", ["1GB", "3KB"])
def test_formats_and_shards(format, group, shard, tmp_path):
    model = convert(build("GPT2LMHeadModel"), format, format, group=group)
    loaded = round_trip(model, tmp_path, max_shard_size=shard)
    assert (len(list(tmp_path.glob("*.safetensors"))) > 1) == (shard == "3KB")
    assert loaded.generate(TOKENS, max_new_tokens=3).equal(model.generate(TOKENS, max_new_tokens=3))
    # The files are in the convention that the rest of RowQ reads.
    other = convert(build("GPT2LMHeadModel", seed=1), format, format, group=group)
    other.load_state_dict(rowq.load(tmp_path, framework="torch"))
    assert_equal(run(other), run(model))


def test_saving_leaves_no_mark_and_may_overwrite(tmp_path):
    model = convert(llama())
    loaded = round_trip(model, tmp_path)
    assert not hasattr(model.config, "quantization_config") and not hasattr(model, "hf_quantizer")
    assert_close(run(round_trip(loaded, tmp_path)), run(model))
    assert count_bytes(round_trip(copy.deepcopy(loaded), tmp_path)) == count_bytes(model)


def test_loading_makes_no_float_table(tmp_path):
    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, arguments=(), options=None):
            result = op(*arguments, **options or {})
            if isinstance(result, torch.Tensor) and result.is_floating_point():
                seen.add((tuple(result.shape), result.is_meta))
            return result

    seen = set()
    convert(llama()).save_pretrained(tmp_path)
    with Watch():
        load(Auto, tmp_path)
    assert ((VOCABULARY, 32), True) in seen and ((VOCABULARY, 32), False) not in seen


def test_loading_without_the_import_fails(tmp_path):
    # Rows with separate scales have the shape of the floats, and a transposed table another name.
    convert(build("GPT2LMHeadModel")).save_pretrained(tmp_path / "plain")
    convert(build("GPT2LMHeadModel"), group=16).save_pretrained(tmp_path / "groups")
    convert(build("GPT2LMHeadModel"), None, {"*.c_fc": "int8"}).save_pretrained(tmp_path / "turned")
    code = """
    import pathlib, sys, pytest, transformers
    for folder in pathlib.Path(sys.argv[1]).iterdir():
        with pytest.raises(RuntimeError, match="mismatched"):
            transformers.GPT2LMHeadModel.from_pretrained(folder)
    # Converting is enough for a save to be right.
    import rowq.torch
    config = transformers.GPT2Config(n_embd=32, n_layer=1, n_head=1)
    rowq.torch.convert(transformers.GPT2Model(config)).save_pretrained(folder)
    print(rowq.load(folder)["wte.weight"].format)
    """
    assert run_python(code, tmp_path) == "int8\n"


@pytest.mark.parametrize(
    ("format", "linear", "head"),
    [
        ({"lm_head": None, "*": "int4"}, None, torch.nn.Linear),
        ("int4", {"lm_head": "q8_0"}, rowq.torch.Linear),
        ({"*.embed_tokens": None}, {"lm_head": "q8_0"}, rowq.torch.Linear),
    ],
)
def test_a_head_that_differs_from_its_table(format, linear, head, tmp_path):
    assert type(round_trip(convert(llama(), format, linear), tmp_path).lm_head) is head


def test_modules_that_did_not_come_from_converting_the_whole(tmp_path):
    model = llama(tie_word_embeddings=False)
    convert(model.model)
    model.lm_head = rowq.torch.TiedLinear(model.model.embed_tokens, precision="int8")
    model.model.layers[0].mlp.up_proj = rowq.torch.Linear.from_float(torch.nn.Linear(32, 64, False))
    loaded = round_trip(model, tmp_path)
    assert loaded.lm_head.precision == "int8"
    assert loaded.model.layers[0].mlp.up_proj.precision == "float32"


def test_another_class_and_dtype(tmp_path):
    model = convert(build("BertForMaskedLM"), linear="int8", precision="int16")
    model.save_pretrained(tmp_path / "whole")
    base = transformers.AutoModel.from_pretrained(tmp_path / "whole", dtype="bfloat16")
    assert base.encoder.layer[0].output.dense.precision == "int16"
    torch.testing.assert_close(run(base), run(model.bert).bfloat16(), rtol=0, atol=0.06)
    model.bert.save_pretrained(tmp_path / "base")
    again = transformers.AutoModelForMaskedLM.from_pretrained(tmp_path / "base")
    assert_close(run(again.bert), run(model.bert))
    assert isinstance(again.get_output_embeddings(), rowq.torch.TiedLinear)


def test_one_part_of_a_model_loads_alone(tmp_path):
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1}
    sizes["num_attention_heads"] = 2
    model = build("CLIPModel", text_config=sizes | {"vocab_size": 50}, vision_config=sizes)
    model.save_pretrained(tmp_path / "float")
    rowq.transformers.quantize(tmp_path / "float", tmp_path / "command", linear="int8")
    convert(model, linear="int8").save_pretrained(tmp_path / "saved")
    for name in ("command", "saved"):
        text = transformers.CLIPTextModel.from_pretrained(tmp_path / name)
        assert_close(run(text), run(model.text_model))


def test_layers_that_stay_float32(tmp_path):
    convert(build("T5ForConditionalGeneration"), linear="int8").save_pretrained(tmp_path)
    model = load(transformers.T5ForConditionalGeneration, tmp_path, dtype="float16")
    block = model.encoder.block[0].layer[1].DenseReluDense
    assert (block.wi.dtype, block.wo.dtype, run(model).dtype) == (
        torch.half,
        torch.float,
        torch.half,
    )


def test_converting_while_loading(tmp_path):
    llama().save_pretrained(tmp_path / "float")
    model = load(Auto, tmp_path / "float", quantization_config=RowQConfig("q8_0", "int8"))
    assert_close(run(model), run(convert(llama(), "q8_0", "int8")))
    round_trip(model, tmp_path / "small")


def test_a_folder_of_the_first_release(tmp_path):
    """It holds a state dict, in which the head is float, and its config names no method."""
    model = convert(llama(), {"lm_head": None, "*": "int8"})
    model.config.save_pretrained(tmp_path)
    rowq.save(model.state_dict(), tmp_path / "model.safetensors")
    assert_close(run(load(Auto, tmp_path, quantization_config=RowQConfig(None))), run(model))


@pytest.mark.parametrize(("format", "width"), [("int8", 32), ("int4", 8)])
@pytest.mark.filterwarnings("ignore::rowq.torch.AccuracyWarning")
def test_a_file_that_safetensors_has_read(format, width, tmp_path):
    """int4 rows of 8 columns have the shape of the floats."""
    from safetensors.torch import load_file

    def make(format, **options):
        return convert(llama(hidden_size=width, **options), format)

    model, other = make(format), make(format, seed=1)
    model.save_pretrained(tmp_path)
    state = load_file(tmp_path / "model.safetensors")
    with pytest.warns(UserWarning, match=f"taken as {format} rows"):
        other.load_state_dict(state)
    assert_equal(run(other), run(model))
    with pytest.raises(RuntimeError, match="do not fit its int2 rows: read the file with"):
        make("int2").load_state_dict(state)


@pytest.mark.parametrize("group", [None, 16])
def test_a_given_state_dict_is_what_is_saved(group, tmp_path):
    name = "T5ForConditionalGeneration"
    model = convert(build(name), linear="int8")
    other = convert(build(name, seed=1), linear="int8", group=group)
    model.save_pretrained(tmp_path, True, other.state_dict())
    assert_close(run(load(type(model), tmp_path)), run(other))
    state = {key: value for key, value in model.state_dict().items() if "_extra" not in key}
    with pytest.raises(ValueError, match="rows without its format"):
        model.save_pretrained(tmp_path, state_dict=state)


def test_a_table_that_grows_stays_float(tmp_path):
    sizes = {"src_vocab_size": VOCABULARY, "tgt_vocab_size": VOCABULARY, "encoder_layers": 1}
    model = build("FSMTModel", max_position_embeddings=4, **sizes)
    model.save_pretrained(tmp_path / "float")
    tables = rowq.transformers.quantize(tmp_path / "float", tmp_path / "small")
    assert not [table for table in tables if "positions" in table.name]
    expected = convert(copy.deepcopy(model), {"*.embed_positions": None, "*": "int8"})
    with pytest.warns(rowq.torch.ConversionWarning, match="can replace its weight as it runs"):
        rowq.torch.convert(model)
    assert_equal(run(model), run(expected))


def test_converting_does_not_need_the_quantizer(monkeypatch):
    model = llama()
    monkeypatch.setitem(sys.modules, "rowq.transformers", None)
    with pytest.warns(rowq.torch.ConversionWarning, match="that rowq.transformers can import"):
        assert rowq.torch.convert(model).model.embed_tokens.format == "int8"


def test_tables_that_no_module_takes_are_decoded(tmp_path):
    """A file's tables are as the file has them, which is transposed for GPT-2's layers."""
    build("GPT2LMHeadModel").save_pretrained(tmp_path)
    rowq.checkpoint.quantize(tmp_path, tmp_path / "packed", "int8")
    (tmp_path / "packed").replace(tmp_path / "model.safetensors")
    with pytest.warns(rowq.torch.ConversionWarning, match="no module takes"):
        model = load(Auto, tmp_path, quantization_config=RowQConfig(None))
    table = rowq.load(tmp_path, framework="torch")["transformer.h.0.mlp.c_fc.weight"]
    assert_equal(model.transformer.h[0].mlp.c_fc.weight.data, table.dequantize())


def test_a_subclass_is_pickled_and_compiled():
    model = convert(build("GemmaForCausalLM"), linear="int8")
    assert_equal(run(pickle.loads(pickle.dumps(model))), run(model))
    assert_close(run(torch.compile(model, backend="eager", fullgraph=True)), run(model))


def test_bad_settings(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="int3"):
        RowQConfig(linear="int3")
    convert(llama()).save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=r"embed_tokens.weight is \[99, 32\] in the model"):
        Auto.from_pretrained(tmp_path, vocab_size=99)
    with pytest.raises(ValueError, match="onto one device"):
        rowq.transformers.RowQQuantizer(RowQConfig()).update_device_map({"a": 0, "b": "cpu"})
    settings = json.loads((tmp_path / "config.json").read_text())
    settings["quantization_config"]["rotation"] = 3
    (tmp_path / "config.json").write_text(json.dumps(settings))
    with pytest.raises(ValueError, match=r"does not know the settings \['rotation'\]"):
        Auto.from_pretrained(tmp_path)
    model = llama()
    monkeypatch.setattr("transformers.__version__", "4.57.0")
    with pytest.warns(rowq.torch.ConversionWarning, match="with transformers 4.57.0"):
        rowq.torch.convert(model)
