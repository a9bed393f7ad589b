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
from values import targets

BLOCK = re.compile(r"^(<!-- no-test: .+ -->\n)?```python\n((?s:.*?))^```$", re.M)


def read_examples(page):
    """Each block, padded so that a traceback gives the line in the page."""
    text = page.read_text()
    blocks = (block for block in BLOCK.finditer(text) if not block[1])
    return ["\n" * text.count("\n", 0, block.start(2)) + block[2] for block in blocks]


def find_missing_packages(code):
    imported = re.findall(r"^(?:import|from) (\w+)", code, re.M)
    optional = {"executorch", "fbgemm_gpu", "iree", "safetensors", "torch", "torchao", "torchrec"}
    optional.add("transformers")
    return [name for name in optional.intersection(imported) if not importlib.util.find_spec(name)]


def find_missing_device(code):
    if re.search(r"""["']cuda["']|\.cuda\b""", code) and (
        not importlib.util.find_spec("torch")
        or not importlib.import_module("torch").cuda.is_available()
    ):
        return "an NVIDIA GPU"
    if re.search(r"""["']vulkan["':]""", code) and (reason := targets.why_unavailable("vulkan")):
        return f"Vulkan: {reason}"
    return None


PAGES = [
    page
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
    # That guide has shell and C blocks too, and a test of its own.
    if read_examples(page) and page.name != "torch-mlir.md"
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch, subtests):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    # A real module, so that classes in the examples can be pickled and traced.
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    for code in read_examples(page):
        if packages := find_missing_packages(code):
            pytest.skip(f"the rest of the page needs {', '.join(packages)}")
        elif device := find_missing_device(code):
            with subtests.test("on a GPU"):
                pytest.skip(f"a block of {page.name} needs {device}")
        else:
            exec(compile(code, str(page), "exec"), vars(module))
