"""What --rowq-fuse makes of a contraction computes what the contraction does."""

import functools
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import ROOT, integers, normal

import rowq

SIGNATURE = re.compile(r"func\.func (?:public )?@(\w+)\((.*?)\)\s+->", re.DOTALL)
#: The size of a dynamic dimension, which is also the width of the tables.
DYNAMIC = 8


def split(path):
    """Each function of a lit test, as a module of its own."""
    head, *functions = re.split(r"(?m)^(?=func\.func)", (ROOT / "test" / path).read_text())
    return [pytest.param(head + text, id=SIGNATURE.search(text)[1]) for text in functions]


def make_inputs(text):
    """Scales are small, so that the scores stay where the activations differ."""
    arguments = SIGNATURE.search(str(rowq.ir.Module(text)))[2]
    for seed, (sizes, element) in enumerate(re.findall(r"tensor<((?:[\d?]+x)*)(\w+)>", arguments)):
        shape = [int(size) for size in sizes.replace("?", str(DYNAMIC)).split("x")[:-1]]
        if element == "i8":
            yield integers(-128, 128, *shape, dtype=np.int8, seed=seed)
        elif element in ("i32", "i64"):
            yield integers(0, 6, *shape, dtype=f"int{element[1:]}", seed=seed)
        else:
            values = np.asarray(normal(*shape, seed=seed))
            if shape[-1:] in ([], [1]):
                values = np.asarray(np.abs(values) / 200 + 0.002)
            if element == "bf16":
                yield values.astype(pytest.importorskip("ml_dtypes").bfloat16)
            else:
                yield values.astype(f"float{element[1:]}")


def run(text, inputs, *, fuse):
    """The interpreter is quickest, but has no `erf` or `powf`."""
    if fuse:
        text = str(rowq.ir.Module(text).run("rowq-fuse"))
    target = "cpu" if re.search(r"= math\.(erf|powf)", text) else "interpreter"
    results = rowq.compile(text, target, fuse=False)(*inputs)
    return results if isinstance(results, tuple) else (results,)


def assert_fusion_keeps_values(text, inputs):
    for found, expected in zip(run(text, inputs, fuse=True), run(text, inputs, fuse=False)):
        assert found.dtype == expected.dtype
        found, expected = found.astype(np.float64), expected.astype(np.float64)
        largest = np.nanmax(np.abs(expected))
        assert largest > 0
        assert_allclose(found, expected, rtol=0, atol=largest * 2.0**-19)


@pytest.mark.parametrize(
    "text", split("Transforms/raise-contraction.mlir") + split("Transforms/fuse-product.mlir")
)
def test_functions_of_the_lit_tests(text):
    assert_fusion_keeps_values(text, list(make_inputs(text)))


@pytest.mark.parametrize("name", ["torch-mlir-layers", "jax-layers"])
def test_exports(name):
    text = (ROOT / f"test/Import/Inputs/{name}.mlir").read_text()
    inputs = list(make_inputs(text))
    found, expected = (rowq.compile(text, fuse=fuse)(*inputs) for fuse in (True, False))
    assert_allclose(found, expected, rtol=0, atol=np.abs(expected).max() * 1e-5)


@pytest.mark.parametrize(
    "text", [case for case in split("Transforms/fuse-product.mlir") if "relu" in case.id]
)
def test_a_fused_relu_keeps_nan(text):
    codes, scale, x = make_inputs(text)
    x[1, 2] = np.nan
    assert_array_equal(np.isnan(run(text, (codes, scale, x), fuse=True)[0]).all(1), [0, 1, 0, 0])
    assert_fusion_keeps_values(text, (codes, scale, x))


def test_a_tied_table_and_candidates_that_count_from_the_end():
    text = (ROOT / "test/Import/Inputs/torch-mlir-tied.mlir").read_text()
    codes, scale, bias, tokens, _ = make_inputs(text)
    score = functools.partial(rowq.compile(text), codes, scale, bias, tokens)
    table, candidates = codes * scale + bias, np.array([-1, 4, -10])
    assert_allclose(score(candidates), table[tokens] @ table[candidates].T, rtol=0, atol=1e-4)
    with pytest.raises(IndexError, match="11"):
        score(np.array([0, 11, 0]))
