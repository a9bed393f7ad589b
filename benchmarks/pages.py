"""Keeps all contenders on the same size of page, and checks that they are.

From DRAM the page size can matter more than the kernel. RowQ asks Linux for huge pages and its
peers do not, so the benchmarks ask for everyone.
"""

import ctypes
import gc
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

import rowq

T = TypeVar("T")


def _tune_malloc(**values: int) -> dict[str, str]:
    settings = (f"glibc.malloc.{name}={value}" for name, value in values.items())
    return {"GLIBC_TUNABLES": ":".join(settings)}


#: Has malloc and PyTorch's allocator ask for huge pages. Both read this as they load. malloc also
#: keeps freed results of up to 32 MiB, or else chance decides who pays for fresh pages.
_MALLOC = {"hugetlb": 1, "mmap_threshold": 32 << 20, "trim_threshold": 256 << 20}
VARIABLES = _tune_malloc(**_MALLOC) | {"THP_MEM_ALLOC_ENABLE": "1"}
#: On many threads, a result that lies where the last one did is already in the right cores' caches.
#: But small chunks that malloc holds back make it move between a few places, for either contender
#: and by chance. This rules that out. It slows small allocations, so it suits long calls only.
STEADY_RESULTS = _tune_malloc(**_MALLOC, tcache_count=0, mxfast=0)

#: The ends of an array may each miss a huge page, so a smaller one says nothing.
_ENDS = 4 << 20
#: How far apart two shares may be beyond that. Linux does not always have a huge page free.
_TOLERANCE = 0.1
_MAPPING = re.compile(r"^(\w+)-(\w+) .*?^Rss: +(\d+).*?^AnonHugePages: +(\d+)", re.M | re.S)


def _find_spans(value: object) -> Iterator[range]:
    """The addresses of each array in `value`."""
    if isinstance(value, rowq.PackedRows):
        yield from _find_spans(value.data)
    elif isinstance(value, rowq.Quantized | rowq.RowCodes):
        yield from _find_spans(value.codes)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _find_spans(item)
    elif isinstance(value, torch.Tensor):
        yield range(value.data_ptr(), value.data_ptr() + value.nbytes)
    elif isinstance(value, np.ndarray):
        yield range(value.ctypes.data, value.ctypes.data + value.nbytes)


def measure(value: object) -> tuple[float, float] | None:
    """The share of the large arrays in `value` that is on huge pages, and its margin.

    None if there are no large arrays. Linux counts by mapping, so arrays in one have one share.
    """
    spans = [span for span in _find_spans(value) if len(span) > _ENDS]
    if not spans:
        return None
    on_huge_pages = 0.0
    for start, stop, resident, huge in _MAPPING.findall(Path("/proc/self/smaps").read_text()):
        for span in spans:
            shared = min(span.stop, int(stop, 16)) - max(span.start, int(start, 16))
            on_huge_pages += max(shared, 0) * int(huge) / max(int(resident), 1)
    total = sum(map(len, spans))
    return on_huge_pages / total, _ENDS * len(spans) / total


def require_equal(what: str, measured: Mapping[str, tuple[float, float] | None]) -> None:
    """Ends the run unless what `measure` gave for each contender agrees."""
    found = {name: result for name, result in measured.items() if result}
    if not found:
        return
    shares, margins = zip(*found.values())
    if max(shares) - min(shares) > _TOLERANCE + max(margins):
        listed = ", ".join(f"{name} {share:.0%}" for name, (share, _) in found.items())
        sys.exit(f"the contenders' {what} are not equally on huge pages: {listed}")


def require_equal_inputs(**inputs: object) -> None:
    """For contenders that cannot read the same memory."""
    require_equal("inputs", {name: measure(value) for name, value in inputs.items()})


def measure_kept(make: Callable[[], T]) -> tuple[T, tuple[float, float] | None]:
    """Calls `make`, and measures as `measure` does the memory that it leaves in use.

    That is for a peer that keeps a copy of its input where no array shows it.
    """

    def count() -> tuple[int, int]:
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
        text = Path("/proc/self/smaps_rollup").read_text()
        found = dict(re.findall(r"^(Anon\w+): +(\d+)", text, re.M))
        return int(found["Anonymous"]) << 10, int(found["AnonHugePages"]) << 10

    before = count()
    made = make()
    total, huge = (now - then for now, then in zip(count(), before))
    return made, (min(huge / total, 1), 2 * _ENDS / total) if total > _ENDS else None


def describe() -> str:
    """How much of a new tensor this system puts on huge pages."""
    share, _ = measure(torch.ones(256 << 20, dtype=torch.uint8)) or (0, 0)
    return f"{share:.0%}"
