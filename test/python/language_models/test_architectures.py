"""Each kind of model is converted, saved, loaded and quantized as a folder."""

import copy

import pytest
from tiny_models import VOCABULARY, build, count_bytes, load, run, with_decoded_weights
from torch_support import assert_close, convert, torch

import rowq
from rowq.torch._weight import PackedWeight

ARCHITECTURES = {
    # A tied head.
    "GPT2LMHeadModel": {},
    "LlamaForCausalLM": {"tie_word_embeddings": True},
    "Qwen2ForCausalLM": {"tie_word_embeddings": True},
    "BloomForCausalLM": {},
    # A tied head whose bias is tied too.
    "BertForMaskedLM": {},
    "RobertaForMaskedLM": {},
    "DistilBertForMaskedLM": {},
    "AlbertForMaskedLM": {},
    # A head of its own.
    "MistralForCausalLM": {},
    "GPTNeoXForCausalLM": {},
    # Subclasses of nn.Embedding or nn.Linear.
    "GemmaForCausalLM": {},
    "OPTForCausalLM": {},
    "FalconForCausalLM": {},
    # Several modules on one table.
    "T5ForConditionalGeneration": {},
    "BartForConditionalGeneration": {"scale_embedding": True},
    "M2M100ForConditionalGeneration": {},
    # Tables that transformers does not save.
    "MarianMTModel": {},
    # Code that reads a weight.
    "CLIPTextModel": {},
    "DebertaV2Model": {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]},
    "MambaForCausalLM": {"time_step_rank": 4},
    # No float parameter is left.
    "OlmoForCausalLM": {},
    # Checkpoints with other names and layouts than the model.
    "MixtralForCausalLM": {},
}


@pytest.fixture(scope="module", params=ARCHITECTURES)
def original(request):
    return build(request.param, **ARCHITECTURES[request.param])


def list_floats(model):
    return [name for name, p in model.named_parameters() if p.ndim == 2 and len(p) == VOCABULARY]


@pytest.mark.parametrize("linear", [None, "int8"])
def test_convert_save_and_load(original, linear, tmp_path):
    model = convert(copy.deepcopy(original), linear=linear)
    expected = run(with_decoded_weights(original, model))
    assert_close(run(model), expected)
    assert (expected - run(original)).norm() < 0.03 * expected.norm()
    # int8 rows of 32 columns take 40 bytes for 128. A table of two columns grows a little.
    assert count_bytes(original) - count_bytes(model) >= VOCABULARY * 85
    is_untied = not getattr(model.config, "tie_word_embeddings", True)
    assert len(list_floats(model)) == (is_untied and not linear and model.can_generate())
    assert (model.dtype, model.device.type) == (torch.float32, "cpu")

    model.tie_weights()
    model.save_pretrained(tmp_path)
    loaded = load(type(model), tmp_path)
    assert_close(run(loaded), expected)
    assert count_bytes(loaded) == count_bytes(model)
    assert loaded.state_dict().keys() == model.state_dict().keys()


def test_the_folder_of_the_command(original, tmp_path):
    original.save_pretrained(tmp_path / "float")
    rowq.transformers.quantize(tmp_path / "float", tmp_path / "small", "int8", "int8")
    model = load(type(original), tmp_path / "small")
    assert_close(run(model), run(with_decoded_weights(original, model)))
    assert not list_floats(model)
    assert not any(type(module) is torch.nn.Linear for module in model.modules())


def test_running_decodes_no_token_table(original, monkeypatch):
    model, read = convert(copy.deepcopy(original), linear="int8"), PackedWeight._read

    def check(weight, rows=None):
        assert rows is not None or VOCABULARY not in weight.shape
        return read(weight, rows)

    monkeypatch.setattr(PackedWeight, "_read", check)
    assert run(model).isfinite().all()
