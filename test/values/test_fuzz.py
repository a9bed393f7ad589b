"""The fuzzer's own parts, against a target that is wrong on purpose."""

import re
import subprocess

import numpy as np
import pytest

from . import check, commands, targets
from .cases import Case
from .gen_bags import bag
from .reduce import as_lit_test, shrink


class InProcess:
    check = staticmethod(check.check)


@pytest.fixture
def loses_column_9(monkeypatch):
    load = targets.load

    def load_wrong(text, target, fuse=True):
        function = load(text, "interpreter")

        def call(arrays, like=None):
            (result,) = function(arrays)
            result[..., 9:10] = 0
            return (result,)

        return call if target == "wrong" else function

    monkeypatch.setattr(targets, "load", load_wrong)


def test_failure_shrinks_to_a_lit_test(loses_column_9, tmp_path):
    case = Case(bag, "shrink", preferred={"columns": 200, "mode": "mean", "bags": 17})
    failure = check.check(case, "wrong")
    assert "differs in" in failure.message

    case, failure = shrink(InProcess, case, "wrong", failure)
    program, choices = case.generate(failure.round)
    assert 10 <= choices.answers["columns"] <= 16
    assert (choices.answers["mode"], choices.answers["bags"]) == ("sum", 1)
    assert sum(np.size(array) for array in program.arrays) < 100

    if reason := commands.why_missing("rowq-run"):
        pytest.skip(reason)
    path = tmp_path / "shrunk.mlir"
    path.write_text(as_lit_test(case, "cpu", failure))
    command = "\n".join(re.findall("// RUN: (.*)", path.read_text()))
    command = command.replace("rowq-run %s", '"$0" "$1"')
    done = subprocess.run(
        ["sh", "-c", command, commands.find("rowq-run"), path], capture_output=True
    )
    assert b"check: result 0 is within" in done.stdout, done.stderr
