"""Runs the Python examples of the README and of docs/, and checks their links.

The blocks of one page share a namespace and an empty working directory. A block
is left out if `<!-- no-test: reason -->` is the line before it.
"""

import importlib.util
import re
import runpy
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


MANUAL = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
PAGES = [
    page
    for page in MANUAL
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


def read_prose(page):
    return re.sub(r"^```(?s:.*?)^```$", "", page.read_text(), flags=re.M)


def list_anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"^#+ (.+)", read_prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def list_links(page):
    """The file and the anchor of each link within the repository."""
    links = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", read_prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


def find_broken_links(page):
    return [
        f"{file.name}#{anchor}"
        for file, anchor in list_links(page)
        if not file.exists() or (anchor and anchor not in list_anchors(file))
    ]


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_links(page):
    assert find_broken_links(page) == []


def test_broken_links_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b`.c\n[good](#a-bc) [good](page.md) [bad](page.md#a) [bad](gone.md)\n")
    assert find_broken_links(page) == ["page.md#a", "gone.md#"]


def test_the_readme_links_to_every_page():
    linked = {file.name for file, _ in list_links(ROOT / "README.md")}
    assert {page.name for page in ROOT.glob("docs/*.md")} <= linked


def test_the_sources_name_pages_that_exist():
    for folder in ("benchmarks", "examples", "include", "lib", "python", "scripts", "tools"):
        for file in (ROOT / folder).rglob("*"):
            if file.is_file() and file.suffix not in (".so", ".pyc"):
                for name in re.findall(r"docs/[\w-]+\.md", file.read_text(errors="replace")):
                    assert (ROOT / name).exists(), file


def test_the_api_reference_is_current():
    pytest.importorskip("transformers", minversion="5.27")
    generate = runpy.run_path(str(ROOT / "scripts/update-api"))["generate"]
    page = (ROOT / "docs/api.md").read_text()
    assert page == generate(), "run .venv/bin/python scripts/update-api"
