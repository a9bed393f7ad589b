"""Random models of transformers. Importing this skips a test file without that library."""

import copy
import importlib

import pytest
from torch_support import torch

transformers = pytest.importorskip("transformers", minversion="5.27")
importlib.import_module("rowq.transformers")

VOCABULARY = 200
TOKENS = torch.arange(3, 11)[None]
SIZES = {
    "vocab_size": VOCABULARY,
    **dict.fromkeys(["hidden_size", "embedding_size", "word_embed_proj_dim"], 32),
    **dict.fromkeys(["intermediate_size", "d_ff", "ffn_dim", "hidden_dim"], 64),
    **dict.fromkeys(["encoder_ffn_dim", "decoder_ffn_dim", "max_position_embeddings"], 64),
    **dict.fromkeys(["num_hidden_layers", "num_decoder_layers", "decoder_layers"], 1),
    **dict.fromkeys(["num_attention_heads", "num_key_value_heads", "decoder_attention_heads"], 2),
    **dict.fromkeys(["head_dim", "d_kv"], 16),
    "pad_token_id": 0,
    "bos_token_id": 1,
    "decoder_start_token_id": 1,
    "eos_token_id": 2,
}


def build(name, seed=0, **options):
    kind = getattr(transformers, name)
    default = kind.config_class()
    sizes = {
        key: size
        for key, size in SIZES.items()
        if hasattr(default, key) and not isinstance(getattr(type(default), key, None), property)
    }
    torch.manual_seed(seed)
    model = kind(kind.config_class(**sizes | options)).eval()
    # Biases start as zeros, which would hide one that is lost.
    for key, parameter in model.named_parameters():
        if key.endswith("bias"):
            parameter.data.normal_(std=0.02)
    return model


@torch.no_grad()
def run(model):
    is_pair = getattr(model.config, "is_encoder_decoder", False)
    return model(input_ids=TOKENS, **{"decoder_input_ids": TOKENS} if is_pair else {})[0]


def count_bytes(model):
    return sum({t.data_ptr(): t.nbytes for t in (*model.parameters(), *model.buffers())}.values())


def load(kind, folder, **options):
    """Fails if a tensor is missing or left over."""
    model, notes = kind.from_pretrained(folder, output_loading_info=True, **options)
    assert not any(notes.values()), notes
    return model


def with_decoded_weights(original, converted):
    """What `converted` should compute, from PyTorch's own modules."""
    model = copy.deepcopy(original)
    for name, module in converted.named_modules():
        if hasattr(module, "table"):
            values = module.table.dequantize()
            layer = model.get_submodule(name)
            is_turned = isinstance(layer, transformers.pytorch_utils.Conv1D)
            layer.weight.data.copy_(values.T if is_turned else values)
    return model
