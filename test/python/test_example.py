"""examples/sentence_pooling.py, on a small model in a folder."""

import re
import runpy
import sys

import pytest
from support import ROOT, normal

import rowq

torch = pytest.importorskip("torch")
tokenizers = pytest.importorskip("tokenizers")
save_file = pytest.importorskip("safetensors.numpy").save_file
pytest.importorskip("huggingface_hub")


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["example", *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples/sentence_pooling.py"), run_name="__main__")
        return capsys.readouterr().out

    counts = rowq.get_num_threads(), torch.get_num_threads()
    yield run
    rowq.set_num_threads(counts[0])
    torch.set_num_threads(counts[1])


def test_local_model(run, tmp_path):
    words = tokenizers.models.WordLevel({"a": 0, "b": 1, "c": 2}, unk_token="c")
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    save_file({"wte.weight": normal(3, 100)}, tmp_path / "model.safetensors")
    (tmp_path / "text").write_text("a b a\n\nb x\n")

    output = run(tmp_path, "--text", tmp_path / "text")
    assert output.startswith("3 x 100 table, 2 lines, 5 tokens")
    errors = [float(error) for error in re.findall(r"^int\d +\S+ +(\S+)%", output, re.M)]
    assert 0 < errors[0] < 1 < errors[1] < 15 < errors[2] < 60

    save_file({"other": normal(3, 100)}, tmp_path / "model.safetensors")
    with pytest.raises(SystemExit, match="no tensor whose name ends in"):
        run(tmp_path / "model.safetensors")

    (tmp_path / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(SystemExit, match="header"):
        run(tmp_path)
