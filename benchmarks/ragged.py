"""Random widths, bag lengths, batch sizes and index distributions: RowQ against FBGEMM."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import bags
import harness
import numpy as np
import torch

import rowq

CACHE_BYTES = 512 << 10
ZIPF_EXPONENT = 1.05


class Case(NamedTuple):
    format: str
    columns: int
    lengths: list[int]
    is_zipf: bool
    is_weighted: bool

    def __str__(self) -> str:
        kind = ("zipf" if self.is_zipf else "uniform") + (" w" if self.is_weighted else "")
        mean = sum(self.lengths) / len(self.lengths)
        return f"{self.format} width {self.columns} {len(self.lengths)}x{mean:.0f} {kind}"


def draw_cases(count: int, seed: int) -> Iterator[Case]:
    """Widths spread over 1 to 1024; 1 to 4096 bags; longest bags of 1 to 200."""
    random = np.random.default_rng(seed)

    def log_uniform(high: int) -> int:
        return round(high ** random.random())

    for index, format in zip(range(count), itertools.cycle(bags.FBGEMM)):
        columns = round(1024 ** ((index + random.random()) / count))
        if format == "int4":
            columns += columns % 2  # FBGEMM has no odd 4-bit rows.
        longest = log_uniform(200)
        lengths = random.integers(0, longest + 1, log_uniform(4096))
        lengths[0] = longest
        yield Case(format, columns, lengths.tolist(), *(random.random(2) < 0.5))


def zipf(rows: int, count: int) -> torch.Tensor:
    """The k-th most popular row has weight k^-s, and popular rows lie far apart."""
    power = 1 - ZIPF_EXPONENT
    ranks = (1 + bags.RANDOM.random(count) * (rows**power - 1)) ** (1 / power)
    return torch.from_numpy((ranks.astype(np.int64) * 2654435761 % rows).astype(np.int32))


def main() -> None:
    parser = harness.make_parser(__doc__, seconds=0.15)
    bags.add_options(parser)
    parser.add_argument("--cases", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dram-mib", type=int, default=512, help="the size of a large table")
    options = harness.parse(parser)

    report = harness.Report(options)
    sizes = {"cache": CACHE_BYTES, "dram": options.dram_mib << 20}
    for case, group in itertools.product(draw_cases(options.cases, options.seed), sizes):
        name = f"{group} {case}"
        if not options.selects(name):
            continue
        rows = sizes[group] // rowq.RowFormat(case.format, case.columns).row_bytes
        table = bags.make_table(case.format, rows, case.columns)
        offsets = torch.tensor([0, *itertools.accumulate(case.lengths)], dtype=torch.int32)
        count = sum(case.lengths)
        source: Callable[[int, int], torch.Tensor] = zipf if case.is_zipf else bags.uniform
        weights = torch.rand(count) if case.is_weighted else None
        draw = functools.partial(source, rows, count)
        bags.compare(report, options, group, name, table, offsets, draw, weights)
    report.finish()


if __name__ == "__main__":
    main()
