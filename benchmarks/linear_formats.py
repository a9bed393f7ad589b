"""One query against GGUF's K-quants, in bytes a second as a share of Q4_0's."""

import functools
import itertools

import bags
import harness
import numpy as np
import products
import torch

import rowq

FORMATS = ["q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "iq4_xs"]
#: The heads of `linear.py`, in whole blocks of 256.
SHAPES = [(50_257, 768), (151_936, 1024)]


def make_table(format: str, rows: int, columns: int) -> rowq.PackedRows:
    data = bags.allocate(rows, rowq.RowFormat(format, columns).row_bytes)
    # Any two of these bytes are an f16 near 1.
    bags.repeat_rows(bags.RANDOM.integers(0x30, 0x40, (4096, data.shape[1]), np.uint8), data)
    return rowq.PackedRows(torch.from_numpy(data), format, columns=columns)


def main() -> None:
    options = harness.parse(harness.make_parser(__doc__))
    harness.set_threads(options.threads[0])
    report = harness.Report(options)
    for (rows, columns), format in itertools.product(SHAPES, FORMATS):
        tables = {
            "rowq": make_table(format, rows, columns),
            "q4_0": make_table("q4_0", rows, columns),
        }
        for precision in ("float32", "int8"):
            if not options.selects(name := f"{format} {rows}x{columns}, by {precision}"):
                continue
            contenders = {
                key: functools.partial(rowq.linear, table=table, precision=precision)
                for key, table in tables.items()
            }
            draw = functools.partial(products.draw, 1, columns)
            times = harness.race(contenders, options.seconds, draw)
            times["q4_0"] *= tables["rowq"].data.nbytes / tables["q4_0"].data.nbytes
            report.add(f"by {precision}", name, times, ["q4_0"])
    report.finish()


if __name__ == "__main__":
    main()
