"""Batches of tables on an NVIDIA GPU: RowQ against FBGEMM's inference TBE.

Where FBGEMM is not installed for CUDA, the speed-up is over its times as recorded on an
H100 80GB HBM3, which mean nothing on another card. PyTorch's own ops and, where nvcc is
installed, a loads-only limit run too.
"""

import argparse
import ctypes
import functools
import itertools
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import bags
import dlrm_shape
import gpu_harness
import harness
import torch

import rowq

ALIGN = 16
INDEX_SETS = 8
#: Tables repeat this many rows. It is prime, so that no slip in an address goes unseen.
PERIOD = 4093
#: PyTorch's ops get copies of the tables, cut short so that all fit on the card.
PYTORCH_ROWS = 4_000_000


class Workload(NamedTuple):
    group: str
    name: str
    rows: list[int]
    lengths: list[int]
    columns: int
    batch: int
    #: Microseconds of FBGEMM 71d6f8b22's forward kernel, without its bounds-check kernel.
    recorded: dict[str, float]


def tbe(batch: int, columns: int, length: int, int8: float, int4: float) -> Workload:
    group = "batch 4096" if (batch, length) == (4096, 20) else "others"
    name = f"tbe batch {batch} width {columns} bags of {length}"
    shape = [1_000_000] * 32, [length] * 32, columns, batch
    return Workload(group, name, *shape, {"int8": int8, "int4": int4})


def dlrm(batch: int, int8: float, int4: float) -> Workload:
    shape = dlrm_shape.ROWS, dlrm_shape.LENGTHS, dlrm_shape.COLUMNS, batch
    return Workload("others", f"dlrm batch {batch}", *shape, {"int8": int8, "int4": int4})


WORKLOADS = [
    tbe(4096, 32, 20, 140, 175),
    tbe(4096, 64, 20, 155, 177),
    tbe(4096, 128, 20, 236, 194),
    tbe(4096, 256, 20, 409, 307),
    tbe(512, 128, 20, 38.3, 37.8),
    tbe(4096, 128, 1, 61.1, 44.7),
    dlrm(2048, 80, 88),
    dlrm(16384, 413, 316),
]


def repeat_rows(source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    whole = len(target) - len(target) % PERIOD
    target[:whole].view(-1, *source.shape).copy_(source.expand(whole // PERIOD, -1, -1))
    target[whole:] = source[: len(target) - whole]
    return target


def make_buffer(source: torch.Tensor, rows: list[int]) -> tuple[torch.Tensor, list[int]]:
    """A TBE weight buffer, and the byte at which each table starts."""
    sizes = [count * source.shape[1] for count in rows]
    *starts, end = itertools.accumulate((size + -size % 128 for size in sizes), initial=0)
    buffer = torch.empty(end, dtype=torch.uint8, device="cuda")
    for start, size, count in zip(starts, sizes, rows):
        repeat_rows(source, buffer[start : start + size].view(count, -1))
    return buffer, starts


def draw_indices(work: Workload) -> list[torch.Tensor]:
    return [
        torch.randint(rows, (work.batch * length,), dtype=torch.int32, device="cuda")
        for rows, length in zip(work.rows, work.lengths)
    ]


@functools.cache
def compile_limit() -> Any:
    with tempfile.TemporaryDirectory() as directory:
        library, source = (
            Path(directory, "loads_only.so"),
            Path(__file__).with_name("loads_only.cu"),
        )
        command = ["nvcc", "-O2", "-arch=native", "-shared", "-Xcompiler=-fPIC"]
        subprocess.run([*command, source, "-o", library], check=True)
        function = ctypes.CDLL(str(library)).loadsOnly
    function.argtypes = [ctypes.c_void_p] * 6 + [ctypes.c_int] * 5
    return function


def make_limits(
    work: Workload, buffer: torch.Tensor, starts: list[int], row_bytes: int, out: torch.Tensor
) -> dict[str, Callable[..., None]]:
    """The loads-only kernel, with several numbers of lanes to a bag."""
    sizes = len(starts), work.batch, row_bytes, 4 * work.columns
    table_starts = torch.tensor(starts, device="cuda")

    def run(lanes: int, indices: torch.Tensor, offsets: torch.Tensor) -> None:
        pointers = (t.data_ptr() for t in (buffer, table_starts, indices, offsets, out))
        status = compile_limit()(*pointers, torch.cuda.current_stream().cuda_stream, *sizes, lanes)
        assert status == 0, f"CUDA error {status}"

    return {f"limit {lanes}": functools.partial(run, lanes) for lanes in (4, 8, 16, 32)}


def make_fbgemm(work: Workload, format: str, source: torch.Tensor) -> Any:
    """FBGEMM's module, or None without its CUDA build."""
    try:
        import fbgemm_gpu
        from fbgemm_gpu import split_table_batched_embeddings_ops_inference as inference
    except ImportError:
        return None
    if fbgemm_gpu.__variant__ != "cuda":
        return None
    kind = inference.SparseType[format.upper()], inference.EmbeddingLocation.DEVICE
    module = inference.IntNBitTableBatchedEmbeddingBagsCodegen(
        [("", count, work.columns, *kind) for count in work.rows],
        output_dtype=inference.SparseType.FP32,
        row_alignment=ALIGN,
        device="cuda",
    )
    module.initialize_weights()
    for data, _ in module.split_embedding_weights(split_scale_shifts=False):
        repeat_rows(source[:, : data.shape[1]], data)
    return module


def time_pytorch(
    work: Workload, format: str, values: torch.Tensor, offsets: torch.Tensor
) -> dict[str, float]:
    """PyTorch has no batched op, so it gets all the tables as one."""
    work = work._replace(rows=[min(count, PYTORCH_ROWS) for count in work.rows])
    *starts, total = itertools.accumulate(work.rows, initial=0)
    inputs = [
        (torch.cat([part + start for part, start in zip(draw_indices(work), starts)]),)
        for _ in range(2)
    ]
    packed, half = (
        repeat_rows(source, source.new_empty(total, source.shape[1]))
        for source in (rowq.quantize_rows(values, format).data, values.half())
    )
    contenders = {
        "torch quantized": lambda indices: bags.FBGEMM[format](
            packed, indices, offsets, False, 0, False, None, None, True
        ),
        "torch f16": lambda indices: torch.nn.functional.embedding_bag(
            indices, half, offsets, mode="sum", include_last_offset=True
        ),
    }
    return gpu_harness.race(contenders, inputs)


def compare(
    report: harness.Report, options: argparse.Namespace, work: Workload, format: str
) -> None:
    values = torch.randn(PERIOD, work.columns, device="cuda")
    source = rowq.quantize_rows(values, f"tbe_{format}", align=ALIGN)
    buffer, starts = make_buffer(source.data, work.rows)
    tables = [(source.format, count, work.columns) for count in work.rows]
    batch = rowq.TableBatch.from_buffer(buffer, tables, mode="sum", align=ALIGN)
    lengths = torch.tensor(work.lengths, device="cuda").repeat_interleave(work.batch)
    offsets = torch.cat([lengths[:1] * 0, lengths.cumsum(0)]).int()
    inputs = [(torch.cat(draw_indices(work)), offsets) for _ in range(INDEX_SETS)]

    expected = torch.nn.functional.embedding_bag(
        inputs[0][0] % PERIOD, source.dequantize(), offsets, mode="sum", include_last_offset=True
    )
    expected = torch.cat(expected.split(work.batch), 1)
    contenders = {"rowq": batch}
    if module := make_fbgemm(work, format, source.data):
        contenders["fbgemm"] = module
    for function in contenders.values():
        torch.testing.assert_close(function(*inputs[0]), expected, rtol=1e-3, atol=2e-2)

    limits = {}
    if not options.only_rowq and shutil.which("nvcc"):
        limits = make_limits(work, buffer, starts, source.data.shape[1], expected)
    times = gpu_harness.race(contenders | limits, inputs)
    if limits:
        times["limit"] = min(times.pop(name) for name in limits)
    if not options.only_rowq:
        times |= time_pytorch(work, format, values, offsets)
    times["recorded"] = work.recorded[format] / 1e6
    report.add(work.group, f"{format} {work.name}", times, ["fbgemm" if module else "recorded"])


def main() -> None:
    parser = harness.make_basic_parser(__doc__)
    parser.add_argument("--only-rowq", action="store_true", help="skip PyTorch and the limit")
    options, report = gpu_harness.start(parser)
    for format, work in itertools.product(bags.FBGEMM, WORKLOADS):
        if options.selects(f"{format} {work.name}"):
            compare(report, options, work, format)
            torch.cuda.empty_cache()
    report.finish()


if __name__ == "__main__":
    main()
