"""The errors of products that docs/numerics.md states, against float64 on the same bytes."""

import re

import numpy as np
import pytest
from support import ROOT, normal
from table_support import put

import rowq

from .scores import round_queries

# Each has code of its own.
QUERY_COUNTS = [1, 8, 64]


def relative_error(found, table, x):
    exact = x.astype(float) @ table.dequantize().astype(float).T
    return np.linalg.norm(np.asarray(found) - exact) / np.linalg.norm(exact)


@pytest.mark.parametrize(
    ("format", "device"),
    [("int8", "cpu"), ("int4", "cpu"), ("q4_0", "cpu"), ("int4", "vulkan"), ("int4", "cuda")],
)
def test_float32_keeps_five_digits(format, device):
    """Also for a query with a mean, whose products with codes and with biases nearly cancel."""
    table = rowq.quantize_rows(normal(100, 8192), format)
    for count in QUERY_COUNTS:
        x = normal(count, 8192, seed=1)
        for query in (x, np.maximum(x, 0)):
            assert relative_error(rowq.linear(query, put(table, device)), table, query) < 1e-5, (
                count
            )


@pytest.mark.parametrize("line", ['`"int16"`', '`"int8"`', "one int8 scale"])
def test_rounded_queries_have_the_stated_error(line):
    page = (ROOT / "docs/numerics.md").read_text()
    stated = re.search(rf"^\| {line}.* \| (\S+) \| (\S+) \|$", page, re.M).groups()
    table, x = rowq.quantize_rows(normal(512, 4096), "q8_0"), normal(64, 4096, seed=1)
    for column, figure in zip([x[:, 5].copy(), 100], stated, strict=True):
        x[:, 5] = column
        if line.startswith("`"):
            found = rowq.linear(x, table, precision=line.strip('`"'))
        else:
            found = rowq.linear(
                rowq.dynamic_quantize(x, dtype="int8", scheme="absmax", block="token"), table
            )
        assert relative_error(found, table, x) == pytest.approx(float(figure), rel=0.05)


@pytest.mark.parametrize("count", QUERY_COUNTS)
@pytest.mark.parametrize("precision", ["int16", "int8"])
@pytest.mark.parametrize(("dtype", "top"), [("uint2", 3), ("uint4", 15)])
def test_narrow_codes_in_bytes_keep_the_digits_of_their_own_size(dtype, top, precision, count):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, top + 1, (256, 64), np.uint8)
    scale = rng.uniform(0.5, 2, (256, 1)).astype(np.float32)
    queries = rng.uniform(0.5, 2, (count, 64)).astype(np.float32)
    found = rowq.linear(queries, rowq.Quantized(codes, scale, dtype=dtype), precision=precision)
    exact = round_queries(queries, precision).astype(float) @ (codes * scale.astype(float)).T
    # All terms are positive, so only a centre outside the codes' range can cancel.
    assert abs(found / exact - 1).max() < 8 * 2.0**-24
