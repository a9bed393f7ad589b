"""The examples that take a model, each on a small one in a folder."""

import collections
import math
import re
import runpy
import sys
from pydoc_data.topics import topics

import pytest
from support import ROOT, normal

import rowq

torch = pytest.importorskip("torch")
tokenizers = pytest.importorskip("tokenizers")
save_file = pytest.importorskip("safetensors.numpy").save_file
pytest.importorskip("huggingface_hub")


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", ["example", *map(str, arguments)])
        runpy.run_path(str(ROOT / f"examples/{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    counts = rowq.get_num_threads(), torch.get_num_threads()
    yield run
    rowq.set_num_threads(counts[0])
    torch.set_num_threads(counts[1])


def test_sentence_pooling(run, tmp_path):
    words = tokenizers.models.WordLevel({"a": 0, "b": 1, "c": 2}, unk_token="c")
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    save_file({"wte.weight": normal(3, 100)}, tmp_path / "model.safetensors")
    (tmp_path / "text").write_text("a b a\n\nb x\n")

    output = run("sentence_pooling", tmp_path, "--text", tmp_path / "text")
    assert output.startswith("3 x 100 table, 2 lines, 5 tokens")
    errors = [float(error) for error in re.findall(r"^int\d +\S+ +(\S+)%", output, re.M)]
    assert 0 < errors[0] < 1 < errors[1] < 15 < errors[2] < 60

    save_file({"other": normal(3, 100)}, tmp_path / "model.safetensors")
    with pytest.raises(SystemExit, match="no tensor whose name ends in"):
        run("sentence_pooling", tmp_path / "model.safetensors")

    (tmp_path / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(SystemExit, match="header"):
        run("sentence_pooling", tmp_path)


def save_model(folder, kind, **sizes):
    """A random model of one layer, which knows the commonest words of Python's manual."""
    transformers = pytest.importorskip("transformers", minversion="5.27")
    common = collections.Counter(" ".join(topics.values()).split()).most_common(299)
    words = {word: i for i, (word, _) in enumerate([("<other>", 0), *common])}
    inner = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, unk_token="<other>"))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=inner, pad_token="<other>")
    tokenizer.save_pretrained(folder)
    build = getattr(transformers, kind)
    config = build.config_class(
        vocab_size=300, hidden_size=32, num_hidden_layers=1, num_attention_heads=1, **sizes
    )
    torch.manual_seed(0)
    model = build(config).eval()
    model.save_pretrained(folder)
    return model, tokenizer


def test_language_model(run, tmp_path):
    model, tokenizer = save_model(tmp_path, "GPT2LMHeadModel", initializer_range=0.5)
    (tmp_path / "text").write_text(topics["assert"], "utf-8")
    tokens = tokenizer(topics["assert"], return_tensors="pt").input_ids
    exact = math.exp(model(tokens, labels=tokens).loss.item())

    options = ("--formats", "int8", "int2", "--precisions", "float32", "--generate", 3)
    output = run("language_model", tmp_path, "--text", tmp_path / "text", *options)
    assert output.startswith(f"300 x 32 head, {tokens.numel()} tokens")
    lines = [line.split() for line in output.splitlines()[2:]]
    assert [(line[0], len(line)) for line in lines] == [("float32", 5), ("int8", 5), ("int2", 5)]
    errors = [abs(float(line[3]) / exact - 1) for line in lines]
    assert errors[0] < 1e-4 < errors[1] < 0.02 < errors[2]

    assert ", 600 tokens" in run("language_model", tmp_path, "--tokens", 600, *options)
    with pytest.raises(SystemExit, match="int3"):
        run("language_model", tmp_path, "--formats", "int3")
    (tmp_path / "text").write_text("the")
    with pytest.raises(SystemExit, match="2 tokens or more, got 1"):
        run("language_model", tmp_path, "--text", tmp_path / "text")


def test_sentence_search(run, tmp_path):
    save_model(tmp_path, "BertModel", intermediate_size=32)
    question = "If the expression is true, the suite is executed."
    options = ("--formats", "int8", "int2", "--precisions", "float32", "-k", 3)
    recalls = re.findall(r"([\d.]+)%$", run("sentence_search", tmp_path, *options), re.M)
    assert float(recalls[1]) < 50 < 80 < float(recalls[0]) <= 100

    (tmp_path / "text").write_text(f"the first\n{question}\n{topics['if']}", "utf-8")
    output = run(
        "sentence_search", tmp_path, "--text", tmp_path / "text", "--ask", question, *options
    )
    assert output.splitlines()[-3] == f" 1.000  {question}"
    with pytest.raises(SystemExit, match="stored sentences, got 900"):
        run("sentence_search", tmp_path, "--text", tmp_path / "text", "-k", 900)
