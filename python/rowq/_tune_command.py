"""`rowq tune`: makes up typical calls for some tables, and tunes those."""

import argparse
import json
import re
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from . import checkpoint, ir
from ._bags import embedding, embedding_bag
from ._packed import PackedRows
from ._places import NUMPY
from ._products import linear, topk
from ._rows import quantize_rows
from ._table import Table
from ._threads import set_num_threads
from ._tune import find_store, tune

_WORK = ("sum", "weighted-sum", "mean", "max", "lookup", "linear", "topk")
#: A round of calls reads up to so many bytes of rows, so that a large table does not stay cached.
_ROUND_BYTES = 96 << 20
_MOST_CALLS = 1024
_MOST_INDICES = 1 << 26
_SAMPLE_ROWS = 1024


def _count(text: str) -> int:
    if not re.fullmatch(r"[1-9]\d{0,7}", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"expected a number from 1 to 99999999, got {text!r}")
    return int(text)


def _make_table(text: str, random: np.random.Generator) -> Table:
    if not (match := re.fullmatch(r"(.+):([1-9]\d{0,9})x([1-9]\d{0,9})", text, re.ASCII)):
        raise ValueError(f"--table takes FORMAT:ROWSxCOLUMNS, such as int8:1000x64; got {text!r}")
    rows, row = int(match[2]), ir.RowFormat(match[1], int(match[3]))
    values = random.standard_normal((min(rows, _SAMPLE_ROWS), row.columns), np.float32)
    sample = quantize_rows(values, row.name).data
    data = NUMPY.allocate((rows, row.row_bytes), "uint8")
    for start in range(0, rows, len(sample)):
        data[start : start + len(sample)] = sample[: rows - start]
    return PackedRows(data, row.name, columns=row.columns)


def _read_tables(source: str) -> list[Table]:
    """The largest table of each format, since a tuning holds for all of them."""
    found = (t for t in checkpoint.load(source).values() if isinstance(t, Table))
    tables = sorted((t for t in found if len(t.shape) == 2 and len(t)), key=len)
    if not tables:
        raise ValueError(f"{source} holds no quantized table: make one with rowq quantize")
    return list({table._as_packed().row_format: table for table in tables}.values())


def _call(
    table: Table, work: str, options: argparse.Namespace, random: np.random.Generator
) -> None:
    if work in ("linear", "topk"):
        queries = random.standard_normal((options.queries, table.shape[1]), np.float32)
        if work == "linear":
            linear(queries, table, precision=options.precision)
        else:
            topk(queries, table, min(10, len(table)), precision=options.precision)
        return
    count = options.bags * options.bag_length
    calls = min(_ROUND_BYTES * len(table) // table.nbytes, 2 * len(table)) // count
    for _ in range(min(max(calls, 1), _MOST_CALLS)):
        indices = random.integers(0, len(table), count)
        if work == "lookup":
            embedding(table, indices)
            continue
        offsets = np.arange(0, count, options.bag_length)
        weights = random.random(count, np.float32) if work == "weighted-sum" else None
        mode = work.removeprefix("weighted-")
        embedding_bag(table, indices, offsets, mode=mode, per_sample_weights=weights)


def _make_progress() -> Callable[[str, int, int], None]:
    """One line on a terminal. A log gets a new line now and then."""
    is_terminal, shown = sys.stderr.isatty(), 0.0

    def show(work: str, done: int, total: int) -> None:
        nonlocal shown
        line = f"{done:2} of {total} tilings: {work:.55}"
        if is_terminal:
            print(f"\r\033[K{line * (done < total)}", end="", file=sys.stderr, flush=True)
        elif not done or time.monotonic() - shown > 5:
            shown = time.monotonic()
            print(line, file=sys.stderr, flush=True)

    return show


def _run(options: argparse.Namespace) -> None:
    if not options.source and not options.table:
        raise ValueError("name a checkpoint, or describe a table with --table int8:1000000x64")
    if (count := options.bags * options.bag_length) > _MOST_INDICES:
        raise ValueError(f"a call may have {_MOST_INDICES} indices, got {count}")
    path = None if options.dry_run else find_store()
    if options.threads:
        set_num_threads(options.threads)
    random = np.random.default_rng(0)

    try:
        tables = [_make_table(text, random) for text in options.table]
    except MemoryError as error:
        raise ValueError(f"a table does not fit in memory: {error}") from None
    tables += _read_tables(options.source) if options.source else []

    def work() -> None:
        for table in tables:
            for kind in dict.fromkeys(options.work or ["sum"]):
                _call(table, kind, options, random)

    progress = None if options.quiet else _make_progress()
    try:
        tunings = tune(work, seconds=options.seconds, store=bool(path), progress=progress)
    except MemoryError as error:
        raise ValueError(f"a call of this size does not fit in memory: {error}") from None
    if options.json:
        print(json.dumps([tuning._asdict() for tuning in tunings], indent=1))
    elif not options.quiet:
        for found in tunings:
            changes = " ".join(f"{name}={value}" for name, value in found.changes.items())
            cut = f" (time ran out after {found.tried} of {found.offered} tilings)"
            outcome = (changes or "no faster tiling found") + cut * (found.tried < found.offered)
            print(f"{found.speedup:.2f}x  {found.work}: {outcome}")
        if path and any(found.changes for found in tunings):
            print(f"stored in {path}")


def add_tune_command(commands: Any) -> None:
    parser = commands.add_parser("tune", help="find the fastest tilings for tables on this CPU")
    parser.set_defaults(run=_run)
    add = parser.add_argument
    add("source", nargs="?", help="a checkpoint with quantized tables")
    add(
        "--table",
        action="append",
        default=[],
        metavar="FORMAT:ROWSxCOLUMNS",
        help="a table to make up, such as int8:1000000x64; may be repeated",
    )
    add("--work", action="append", choices=_WORK, help="may be repeated (default: sum)")
    add("--bags", type=_count, default=256, help="the bags in a call (default: 256)")
    add("--bag-length", type=_count, default=32, help="the indices in a bag (default: 32)")
    add("--queries", type=_count, default=1, help="for linear and topk (default: 1)")
    add("--precision", choices=ir.PRECISIONS, default="float32", help="for linear and topk")
    add("--threads", type=_count, help="as many as a call will have (default: all)")
    add("--seconds", type=float, default=60, help="when to stop trying tilings (default: 60)")
    add("--dry-run", action="store_true", help="store nothing")
    add("--json", action="store_true", help="print the result as JSON")
    add("--quiet", action="store_true", help="show no progress and no table")
