"""One table, bags of 40, in cache and from DRAM: RowQ against FBGEMM."""

import functools
import itertools

import bags
import harness
import torch

LENGTH = 40


def main() -> None:
    parser = harness.make_parser(__doc__)
    bags.add_options(parser)
    parser.add_argument("--widths", default="32,64,128,256", help="the numbers of columns")
    parser.add_argument("--bags", type=int, default=2048, help="the bags in a call")
    parser.add_argument("--dram-rows", type=int, default=4_000_000)
    options = harness.parse(parser, steady_results=True)

    report = harness.Report(options)
    offsets = torch.arange(0, options.bags * LENGTH + 1, LENGTH, dtype=torch.int32)
    sizes = {"cache": 4000, "dram": options.dram_rows}
    widths = [int(width) for width in options.widths.split(",")]
    for (group, rows), format, columns in itertools.product(sizes.items(), bags.FBGEMM, widths):
        name = f"{group} {format} width {columns}"
        if options.selects(name):
            table = bags.make_table(format, rows, columns)
            draw = functools.partial(bags.uniform, rows, options.bags * LENGTH)
            bags.compare(report, options, group, name, table, offsets, draw)
    report.finish()


if __name__ == "__main__":
    main()
