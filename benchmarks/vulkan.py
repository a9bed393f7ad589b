"""Bandwidth of the same ops through Vulkan and through CUDA, with the data on the device.

Bytes count what an op must read and write. It needs NumPy only.
"""

import argparse
import contextlib
import re
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import rowq

COLUMNS = 1024
TABLE_COLUMNS = 128
BAG_LENGTH = 64


class Case(NamedTuple):
    name: str
    #: Takes the arrays on a device, and returns an array or what holds them.
    call: Callable[..., Any]
    arrays: tuple[Any, ...]
    bytes: int


def fill(block: Any, rows: int) -> Any:
    """Repeats random rows, which is quicker than drawing them all."""
    return np.tile(block, (-(-rows // len(block)), 1))[:rows]


def quantize_cases(rng: np.random.Generator, megabytes: int) -> Iterator[Case]:
    rows = (megabytes << 20) // (4 * COLUMNS)
    block = rng.standard_normal((256, COLUMNS), np.float32)
    x = fill(block, rows)
    codes = fill(rng.integers(-128, 128, block.shape, np.int8), rows)
    scale = np.array(0.02, np.float32)
    scales = rng.uniform(0.01, 0.03, (rows, 1)).astype(np.float32)
    moved = x.nbytes + codes.nbytes

    for name, s in (("tensor", scale), ("token", scales)):
        yield Case(
            f"quantize per {name}", lambda x, s: rowq.quantize(x, s, dtype="int8"), (x, s), moved
        )
        yield Case(
            f"dequantize per {name}",
            lambda q, s: rowq.Quantized(q, s).dequantize(),
            (codes, s),
            moved,
        )
    yield Case(
        "choose_qparams per tensor",
        lambda x: rowq.choose_qparams(x, dtype="int8", block="tensor")[0],
        (x,),
        x.nbytes,
    )
    yield Case(
        "dynamic quantize per token",
        lambda x: rowq.dynamic_quantize(x, dtype="int8", block="token"),
        (x,),
        moved,
    )
    for format in ("int8", "int4", "fp8"):
        data = fill(rowq.quantize_rows(block, format).data, rows)

        def quantize(x: Any, format: str = format) -> Any:
            return rowq.quantize_rows(x, format, check=False)

        moved = x.nbytes + data.nbytes
        yield Case(f"quantize rows {format}", quantize, (x,), moved)
        table = rowq.PackedRows(data, format, columns=COLUMNS)
        yield Case(f"dequantize rows {format}", lambda t: t.dequantize(), (table,), moved)
    yield Case(
        "mul int8",
        lambda a, b, s: rowq.mul(rowq.Quantized(a, s), rowq.Quantized(b, s), out_scale=s),
        (codes, codes[::-1].copy(), scale),
        3 * codes.nbytes,
    )


def bag_cases(rng: np.random.Generator, megabytes: int) -> Iterator[Case]:
    block = rng.standard_normal((4096, TABLE_COLUMNS), np.float32)
    for format in ("int8", "int4", "tbe_int8", "fp8", "float16"):
        packed = rowq.quantize_rows(block, format) if format != "float16" else None
        data = packed.data if packed is not None else block.astype(np.float16)
        row_bytes = data[0].nbytes
        data = fill(data, (megabytes << 20) // row_bytes)
        table = rowq.PackedRows(data, format, columns=TABLE_COLUMNS) if packed is not None else data
        bags = len(data) // BAG_LENGTH
        indices = rng.integers(0, len(data), bags * BAG_LENGTH, np.int32)
        offsets = np.arange(bags, dtype=np.int32) * BAG_LENGTH
        yield Case(
            f"bag {format}",
            lambda t, i, o: rowq.embedding_bag(t, i, o, mode="sum", out_dtype="float32"),
            (table, indices, offsets),
            len(indices) * (row_bytes + 4) + bags * TABLE_COLUMNS * 4,
        )


def to_numpy(result: Any) -> Any:
    for name in ("codes", "data"):
        result = getattr(result, name, result)
    return result.numpy()


def measure(case: Case, device: str, calls: int) -> tuple[float, Any]:
    """GB/s over the best of five runs of queued calls, and the result."""
    arrays = [rowq.to_device(array, device) for array in case.arrays]
    result = to_numpy(case.call(*arrays))
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        for _ in range(calls):
            case.call(*arrays)
        rowq.synchronize()
        seconds.append((time.perf_counter() - start) / calls)
    return case.bytes / min(seconds) / 1e9, result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases to run, by name")
    parser.add_argument("--megabytes", type=int, default=512, help="of each input or table")
    parser.add_argument("--calls", type=int, default=20, help="in each timed run")
    options = parser.parse_args()

    devices = []
    for device in ("vulkan", "cuda"):
        try:
            print(f"{device}: {rowq.to_device(np.zeros(1), device).place.device.name()}")
            devices.append(device)
        except rowq.DeviceError as error:
            print(f"{device}: skipped, as {error}")

    print(f"{'GB/s':28}" + "".join(f"{device:>9}" for device in devices) + "    ratio")
    rng = np.random.default_rng(0)
    for group, make in (("quantize", quantize_cases), ("bag", bag_cases)):
        ratios = []
        for case in make(rng, options.megabytes):
            if not re.search(options.only, case.name):
                continue
            runs = [measure(case, device, options.calls) for device in devices]
            line = f"{case.name:28}" + "".join(f"{speed:9.1f}" for speed, _ in runs)
            if len(runs) == 2:
                (ours, result), (theirs, expected) = runs
                ratios.append(ours / theirs)
                agree = np.array_equal(result, expected) or (
                    group == "bag" and np.allclose(result, expected, atol=1e-3)
                )
                line += f"{ratios[-1]:9.2f}" + ("" if agree else "  RESULTS DIFFER")
            print(line, flush=True)
        with contextlib.suppress(statistics.StatisticsError):
            print(f"{group + ', geometric mean':46}{statistics.geometric_mean(ratios):9.2f}")


if __name__ == "__main__":
    main()
