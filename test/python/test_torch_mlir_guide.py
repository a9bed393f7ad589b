"""Follows docs/torch-mlir.md from its first block to its last, in an empty directory."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from support import ROOT
from values import commands

PAGE = ROOT / "docs/torch-mlir.md"
BLOCK = re.compile(r"^(?:<!-- Save as (\S+) -->\n)?```(\w+)\n(.*?)^```$", re.M | re.S)


def test_guide(tmp_path, monkeypatch):
    for package in "torch", "torch_mlir":
        pytest.importorskip(package, reason=f"{package} is not installed")
    if reason := commands.why_missing("rowq-compile", "cc"):
        pytest.skip(reason)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(commands.find("rowq-compile")).parent), os.pathsep)

    text, names, printed, compared = PAGE.read_text(), {"__name__": __name__}, None, 0
    for block in BLOCK.finditer(text):
        file, language, code = block.groups()
        if file:
            Path(file).write_text(code)
        elif language == "python":
            padding = "\n" * text.count("\n", 0, block.start(3))
            exec(compile(padding + code, str(PAGE), "exec"), names)
        elif language == "sh":
            printed = subprocess.check_output(["sh", "-ec", code], text=True)
        else:
            assert printed == code
            compared += 1
    assert compared
