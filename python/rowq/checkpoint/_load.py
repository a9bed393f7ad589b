"""Maps a checkpoint into memory."""

import contextlib
import mmap
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from .._dtypes import to_choice
from .._places import NUMPY
from .._rows import PackedRows
from ._entry import DTYPES, CheckpointError, Entry, PathLike
from ._read import open_checkpoint

#: Python names this flag from 3.13 on.
_MAP_NORESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)


def _map(file: BinaryIO) -> mmap.mmap:
    # Copy-on-write, because torch has no read-only tensors: a write to one would end the
    # process. Without a reservation, so that the file may be larger than memory.
    mapping = mmap.mmap(file.fileno(), 0, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
    with contextlib.suppress(OSError):
        mapping.madvise(mmap.MADV_HUGEPAGE)
    return mapping


def _read(entry: Entry) -> NDArray[np.uint8]:
    _, allocate_large = NUMPY.allocators("uint8")
    data: NDArray[np.uint8] = allocate_large((entry.nbytes,))
    entry.read_into(data.data, 0)
    return data


def _find_numpy_dtype(name: str) -> np.dtype[Any] | None:
    with contextlib.suppress(ImportError):
        if not hasattr(np, name) and name != "bool":
            import ml_dtypes  # noqa: F401  It adds its types to NumPy's.
    with contextlib.suppress(TypeError):
        return np.dtype(name)
    return None


def _to_numpy(entry: Entry, data: NDArray[np.uint8]) -> NDArray[Any]:
    name = DTYPES[entry.dtype][0]
    dtype = _find_numpy_dtype(name)
    if dtype is None:
        raise CheckpointError(
            f"{entry.file.name}: {entry.name!r} is {name}, which NumPy lacks: "
            "install ml_dtypes, or pass framework='torch'"
        )
    values = data.view(dtype.newbyteorder(">") if entry.is_big_endian else dtype)
    return values.reshape(entry.shape, order="F" if entry.is_column_major else "C")


def _to_torch(entry: Entry, data: NDArray[np.uint8]) -> Any:
    import torch

    dtype = getattr(torch, DTYPES[entry.dtype][0])
    if not data.size:
        return torch.empty(entry.shape, dtype=dtype)
    if entry.is_big_endian:
        data = data.view(DTYPES[entry.dtype][0]).byteswap().view(np.uint8)
    elif NUMPY.address(data) % dtype.itemsize:
        data = data.copy()
    values = torch.from_numpy(data).view(dtype)
    if not entry.is_column_major:
        return values.view(entry.shape)
    return values.view(entry.shape[::-1]).permute(*reversed(range(len(entry.shape))))


def load(path: PathLike, *, framework: str = "numpy", copy: bool = False) -> dict[str, Any]:
    """The tensors of a checkpoint by name: a `PackedRows` for each table, and arrays.

    `path` is a safetensors or .npy file, a shard index, or a directory that holds one.
    `framework` is "numpy" or "torch". The file is mapped, and writes to the arrays never
    reach it. With `copy` it is read into memory instead.
    """
    is_torch = to_choice(framework, "framework", ("numpy", "torch")) == "torch"
    result = {}
    mappings: dict[BinaryIO, mmap.mmap] = {}
    with open_checkpoint(path) as checkpoint:
        for name, entry in checkpoint.entries.items():
            if entry.bits < 8:
                raise CheckpointError(
                    f"{entry.file.name}: {name!r} is {entry.dtype}, which no array can hold"
                )
            if copy:
                data = _read(entry)
            else:
                if entry.file not in mappings:
                    mappings[entry.file] = _map(entry.file)
                data = np.frombuffer(mappings[entry.file], np.uint8, entry.nbytes, entry.offset)
            array = _to_torch(entry, data) if is_torch else _to_numpy(entry, data)
            if row := entry.format:
                array = PackedRows(array, row.name, columns=row.columns, align=row.align)
            result[name] = array
    return result
