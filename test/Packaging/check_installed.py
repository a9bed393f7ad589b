"""Checks the rowq that pip has installed for this interpreter. scripts/wheel runs it.

With --self-contained, LLVM and MLIR must come from the package too, and no OpenMP is loaded.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import rowq

ROOT = Path(__file__).resolve().parents[2]
PREFIX = Path(sys.prefix).resolve()


def check_package():
    assert Path(rowq.__file__).resolve().is_relative_to(PREFIX), rowq.__file__
    for name in ("py.typed", "_native.pyi"):
        assert Path(rowq.__file__).with_name(name).exists(), name
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1], {})
    rowq.set_num_threads(2)
    assert (rowq.embedding_bag([[1.0] * 64], np.zeros((9000, 40), int), mode="sum") == 40).all()


def check_tools():
    def run(*command):
        return subprocess.check_output(command, env={"PATH": str(PREFIX / "bin")}, text=True)

    example = ROOT / "examples/embedding_bag.mlir"
    assert "rowq.scaled_embedding_bag" in run("rowq-opt", "--rowq-fuse", example)
    assert "lookup" in run("rowq-compile", "--emit=asm", example, "-o", "-")
    for tool in ("rowq", "rowq-run", "rowq-lsp-server"):
        assert "usage" in run(tool, "--help").lower()


def check_self_contained():
    maps = Path("/proc/self/maps").read_text()
    assert not re.search(r"/lib[gi]?omp", maps)
    for name in ("LLVM", "MLIR"):
        paths = set(re.findall(rf"/\S*/lib{name}\S*", maps))
        assert paths and all(Path(path).is_relative_to(PREFIX) for path in paths), (name, paths)
    tools = PREFIX.glob("lib/*/site-packages/rowq.scripts/*")
    links = subprocess.check_output(["ldd", *tools], text=True)
    for path in re.findall(r"lib(?:LLVM|MLIR)\S* => (\S+)", links):
        assert Path(path).resolve().is_relative_to(PREFIX), path


if __name__ == "__main__":
    os.environ["ROWQ_CACHE"] = "0"
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        check_package()
        check_tools()
        if sys.argv[1:] == ["--self-contained"]:
            check_self_contained()
    print(f"rowq {rowq.__version__} works from {PREFIX}")
