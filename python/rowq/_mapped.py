"""Tells the native module which mapped arrays are still on disk. It then reads only their rows."""

import contextlib
import functools
import mmap
import os
import weakref
from pathlib import Path

from . import _native
from ._places import NUMPY, Array

#: A table that fits in memory warms up once it has given a row for so many of its bytes. Up to
#: then, the rows have cost a fraction of what reading all of it does.
_BYTES_PER_ROW = 256 << 10
_LEAST_ROWS = 1024
_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@functools.cache
def _measure_memory() -> int:
    """That of the machine, or of the container."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE]
    for path in _LIMITS:
        with contextlib.suppress(OSError, ValueError):
            sizes.append(int(Path(path).read_text()))
    return min(sizes)


def note_mapped(data: Array, path: Path, total: int) -> None:
    """`data` is a run of bytes in a mapping of `path`, in a checkpoint of `total` bytes."""
    span, memory = (NUMPY.address(data), data.nbytes), _measure_memory()
    fits = total <= memory * 3 // 4
    # To a process that could not write the file, Linux calls every page resident.
    is_told = os.access(path, os.W_OK) or path.stat().st_uid == os.geteuid()
    if not data.size or (total <= memory and is_told and _native.is_resident(*span)):
        return
    if fits:
        allowance = max(data.nbytes // _BYTES_PER_ROW, _LEAST_ROWS)
    else:
        allowance = data.nbytes * memory // (4 * total * mmap.PAGESIZE)
    _native.mark_cold(*span, fits, allowance)
    weakref.finalize(data.base, _native.forget_cold, *span).atexit = False
