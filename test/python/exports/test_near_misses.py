"""An export with one thing changed gives the same values whether or not it is fused."""

import random
import re

import numpy as np
import pytest
from front_ends import export_with_torch_mlir
from torch_spellings import CASES

import rowq

_SWAPS = [
    ("arith.addf", "arith.subf"),
    ("arith.addf", "arith.mulf"),
    ("arith.subf", "arith.addf"),
    ("arith.mulf", "arith.addf"),
    ("arith.mulf", "arith.divf"),
    ("arith.divf", "arith.mulf"),
    ("arith.sitofp", "arith.uitofp"),
    ("arith.uitofp", "arith.sitofp"),
    ("arith.extui", "arith.extsi"),
    ("arith.extsi", "arith.extui"),
    ("arith.andi", "arith.ori"),
    ("arith.shrui", "arith.shrsi"),
    ("arith.shrsi", "arith.shrui"),
    ("arith.maximumf", "arith.minimumf"),
    ("math.roundeven", "math.floor"),
    ("math.absf", "arith.negf"),
    ("cmpf ult", "cmpf ugt"),
    ("cmpf ugt", "cmpf ult"),
    ("linalg.index 1", "linalg.index 0"),
    ("linalg.index 2", "linalg.index 1"),
]
#: Each is a pattern, and what replaces it.
EDITS = [
    *((re.escape(old), new) for old, new in _SWAPS),
    (r"(subf|divf|subi) (%\w+), (%\w+)", r"\1 \3, \2"),
    (r"(select %\w+), (%\w+), (%\w+)", r"\1, \3, \2"),
    (r"(constant (?:dense<)?)-?\d\.\d+e.\d+", r"\g<1>3.0"),
    (r"(constant (?:dense<)?)(\d+)(>? : (?:tensor<)?i)", r"\g<1>3\3"),
]


def find_mutants(text):
    return [
        text[: match.start()] + match.expand(new) + text[match.end() :]
        for pattern, new in EDITS
        for match in re.finditer(pattern, text)
    ]


def run(text, arrays, fuse):
    """The result, or None if an index is refused."""
    try:
        return rowq.compile(text, fuse=fuse)(*arrays)
    except (IndexError, ValueError) as error:
        if isinstance(error, rowq.ir.CompileError):
            raise
        return None


def check_mutant(text, arrays):
    fused, plain = (run(text, arrays, fuse) for fuse in (True, False))
    assert (fused is None) == (plain is None), text
    if plain is not None and plain.dtype.kind == "f":
        tolerance = 1e-5 * np.abs(plain[np.isfinite(plain)]).max(initial=1)
        np.testing.assert_allclose(fused, plain, atol=tolerance, err_msg=text)
    elif plain is not None:
        np.testing.assert_array_equal(fused.view(plain.dtype), plain, text)


@pytest.mark.parametrize("name", ["late, bias", "nibbles, less 8", "mean", "max", "weights"])
def test_mutants(name):
    text, arrays, _ = export_with_torch_mlir(CASES[name][1])
    for mutant in random.Random(0).sample(find_mutants(text), 4):
        check_mutant(mutant, arrays)
