"""Unpooled lookups, and bags of one to three rows, in cache and from DRAM: RowQ against FBGEMM.

PyTorch runs its quantized embedding as bags of one, so those are the peer of an unpooled lookup.
Their offsets are made beforehand.
"""

import argparse
import functools
import itertools
from typing import Any

import bags
import harness
import torch

import rowq

COUNT = 4096
#: The least and the most rows in a bag.
LENGTHS = {"bags of 1": (1, 1), "bags of 2": (2, 2), "bags of 3": (3, 3), "bags of 1 to 3": (1, 3)}


def compare_unpooled(
    report: harness.Report, options: argparse.Namespace, group: str, name: str, table: Any
) -> None:
    offsets = torch.arange(COUNT + 1, dtype=torch.int32)
    data, peer = table.data, bags.FBGEMM[table.format].default
    contenders = {
        "rowq": lambda indices: rowq.embedding(table, indices),
        "fbgemm": lambda indices: peer(data, indices, offsets, False, 0, False, None, None, True),
    }

    def draw() -> tuple[torch.Tensor]:
        return (bags.uniform(len(data), COUNT),)

    (indices,) = draw()
    torch.testing.assert_close(contenders["rowq"](indices), contenders["fbgemm"](indices))
    for threads in options.threads:
        harness.set_threads(threads)
        times = harness.race(contenders, options.seconds, draw, harness.MANY_ROUNDS)
        report.add(group, name, times, ["fbgemm"], **{"ns/row": times["rowq"] * 1e9 / COUNT})


def main() -> None:
    parser = harness.make_parser(__doc__, seconds=0.15)
    parser.add_argument("--widths", default="16,64,128,256", help="the numbers of columns")
    parser.add_argument("--dram-rows", type=int, default=4_000_000)
    options = harness.parse(parser)
    options.no_limit = True

    report = harness.Report(options)
    sizes = {"cache": 4000, "dram": options.dram_rows}
    widths = [int(width) for width in options.widths.split(",")]
    for (size, rows), format, columns in itertools.product(sizes.items(), bags.FBGEMM, widths):
        make_table = functools.cache(functools.partial(bags.make_table, format, rows, columns))
        for kind in ["unpooled", *LENGTHS]:
            name = f"{size} {format} width {columns} {kind}"
            if not options.selects(name):
                continue
            if kind == "unpooled":
                compare_unpooled(report, options, f"{size}, unpooled", name, make_table())
                continue
            least, most = LENGTHS[kind]
            lengths = bags.RANDOM.integers(least, most + 1, COUNT).tolist()
            offsets = torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32)
            draw = functools.partial(bags.uniform, rows, sum(lengths))
            bags.compare(report, options, f"{size}, bags", name, make_table(), offsets, draw)
    report.finish()


if __name__ == "__main__":
    main()
