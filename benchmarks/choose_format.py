"""Bytes, error and speed of the formats that RowQ writes, as the table of docs/choosing.md.

The error is the norm of all errors over the norm of the values. Each speed is float32's time over
the format's, from a race of the two on tables that lie on the same size of page.
"""

import argparse
import functools
from collections.abc import Callable
from typing import Any

import bags
import harness
import numpy as np
import pages
import torch
from formats import COLUMNS, GROUP, LENGTH, PERIOD, enlarge

import rowq

BAGS, K = 1024, 10
#: The first column's value in the second error figure. The others are standard normal.
OUTLIER = 20
#: In the order of their size. Those of ONNX Runtime get a scale for each `GROUP` columns.
FORMATS = (
    *("float16", "q8_0", "int8", "fp8", "q5_1", "q5_0", "ort_int4", "q4_1", "q4_0", "mxfp4"),
    *("int4", "ort_int2", "int2"),
)
HEADER = """\
| Format | Bytes in a row | Error | With an outlier | Bags, in cache | Bags, from DRAM | Search |
|---|--:|--:|--:|--:|--:|--:|"""


def pack(values: Any, format: str) -> rowq.Table:
    if format.startswith("float"):
        return rowq.Table.of(values.astype(format))
    if format.startswith("ort_"):
        codes = rowq.dynamic_quantize(values, dtype=format.replace("ort_", "u"), block=GROUP)
        return rowq.pack_rows(codes, format)
    return rowq.quantize_rows(values, format)


def measure_error(values: Any, format: str) -> float:
    """Over all columns but the first, so that an outlier there does not hide the others' loss."""
    errors = pack(values, format).dequantize() - values
    return float(np.linalg.norm(errors[:, 1:]) / np.linalg.norm(values[:, 1:]))


def race(
    run: Callable[..., object], tables: dict[str, rowq.Table], seconds: float, draw: Any
) -> float:
    """The first table's time over the second's."""
    pages.require_equal_inputs(**{name: [*t.arrays().values()] for name, t in tables.items()})
    contenders = {name: functools.partial(run, table) for name, table in tables.items()}
    baseline, own = harness.race(contenders, seconds, draw).values()
    return baseline / own


def race_bags(tables: dict[str, rowq.Table], seconds: float) -> float:
    def draw() -> tuple[torch.Tensor]:
        return (bags.uniform(len(tables["float32"]), BAGS * LENGTH).view(BAGS, LENGTH),)

    return race(functools.partial(rowq.embedding_bag, mode="sum"), tables, seconds, draw)


def race_search(tables: dict[str, rowq.Table], seconds: float) -> float:
    def search(table: rowq.Table, query: torch.Tensor) -> object:
        return rowq.topk(query, table, K)

    return race(search, tables, seconds, lambda: (torch.randn(COLUMNS),))


def report(options: argparse.Namespace) -> None:
    values = bags.RANDOM.standard_normal((PERIOD, COLUMNS), np.float32)
    spiked = values.copy()
    spiked[:, 0] = OUTLIER
    sizes = (PERIOD, options.dram_rows // PERIOD * PERIOD)
    baselines = [enlarge(pack(values, "float32"), rows, is_gpu=False) for rows in sizes]

    print(HEADER)
    print(f"| `float32` | {values[0].nbytes:,} | 0% | 0% | 1x | 1x | 1x |")
    for format in filter(options.selects, FORMATS):
        table = pack(values, format)
        small, large = (
            {"float32": baseline, format: enlarge(table, len(baseline), is_gpu=False)}
            for baseline in baselines
        )
        last = rowq.embedding_bag(large[format], [[sizes[1] - 1]], mode="sum")
        assert np.allclose(last, table[-1:].dequantize(), atol=1e-5), format
        speeds = [race_bags(small, options.seconds), race_bags(large, options.seconds)]
        speeds.append(race_search(large, options.seconds))
        cells = [f"`{format}`", f"{table.nbytes // PERIOD:,}"]
        cells += [f"{measure_error(x, format):.2%}" for x in (values, spiked)]
        cells += [f"{speed:.1f}x" for speed in speeds]
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = harness.make_parser(__doc__, seconds=1)
    parser.add_argument("--dram-rows", type=int, default=1_000_000)
    options = harness.parse(parser)
    harness.set_threads(options.threads[0])
    print(", ".join(f"{key} {value}" for key, value in harness.describe_machine().items()))
    report(options)


if __name__ == "__main__":
    main()
