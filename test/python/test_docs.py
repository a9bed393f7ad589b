"""Runs the Python examples of the README and of docs/.

The blocks of one page share a namespace and an empty working directory. A block
is left out if `<!-- no-test: reason -->` is the line before it.
"""

import importlib.util
import re
import sys
import types

import pytest
from support import ROOT

BLOCK = re.compile(r"^(<!-- no-test: .+ -->\n)?```python\n((?s:.*?))^```$", re.M)


def read_examples(page):
    """Each block, padded so that a traceback gives the line in the page."""
    text = page.read_text()
    blocks = (block for block in BLOCK.finditer(text) if not block[1])
    return ["\n" * text.count("\n", 0, block.start(2)) + block[2] for block in blocks]


def find_missing(code):
    """What `code` needs that this machine lacks."""
    imported = re.findall(r"^(?:import|from) (\w+)", code, re.M)
    optional = {"executorch", "fbgemm_gpu", "safetensors", "torch", "torchao", "torchrec"}
    missing = [
        name for name in optional.intersection(imported) if not importlib.util.find_spec(name)
    ]
    if re.search(r"""["']cuda["']|\.cuda\b""", code) and (
        not importlib.util.find_spec("torch")
        or not importlib.import_module("torch").cuda.is_available()
    ):
        missing.append("an NVIDIA GPU")
    return missing


PAGES = [
    page for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]) if read_examples(page)
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch, subtests):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    # A real module, so that classes in the examples can be pickled and traced.
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    for code in read_examples(page):
        missing = find_missing(code)
        if missing == ["an NVIDIA GPU"]:
            with subtests.test("on a GPU"):
                pytest.skip("needs an NVIDIA GPU")
        elif missing:
            pytest.skip(f"the rest of the page needs {', '.join(missing)}")
        else:
            exec(compile(code, str(page), "exec"), vars(module))
