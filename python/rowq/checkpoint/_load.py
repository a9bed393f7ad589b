"""Maps a checkpoint into memory."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._dtypes import to_choice
from .._places import NUMPY
from .._rows import PackedRows
from ._arrays import has_array_type, to_numpy, to_torch
from ._entry import Entry, PathLike
from ._errors import CheckpointError, CheckpointWarning, list_some
from ._read import open_checkpoint


def _read(entry: Entry) -> NDArray[np.uint8]:
    _, allocate_large = NUMPY.allocators("uint8")
    try:
        data: NDArray[np.uint8] = allocate_large((entry.nbytes,))
    except MemoryError:
        raise CheckpointError(
            f"{entry.source.path}: {entry.name!r} needs {entry.nbytes} bytes, more than is free"
        ) from None
    entry.read_into(data.data, 0)
    return data


def load(path: PathLike, *, framework: str = "numpy", copy: bool = False) -> dict[str, Any]:
    """The tensors of a checkpoint by name: a `PackedRows` for each table, and arrays.

    `path` is a safetensors, torch.save, .npy or .npz file, a shard index, or a directory that
    holds one. `framework` is "numpy" or "torch". The file is mapped where its kind allows, and
    writes to the arrays never reach it. With `copy` it is read into memory instead.
    """
    is_torch = to_choice(framework, "framework", ("numpy", "torch")) == "torch"
    result, left_out = {}, []
    with open_checkpoint(path) as checkpoint:
        for name, entry in checkpoint.entries.items():
            if not has_array_type(entry, is_torch):
                left_out.append(f"{name}: {entry.dtype}{list(entry.shape)}")
                continue
            data = None if copy else entry.source.view(entry.offset, entry.nbytes)
            array = (to_torch if is_torch else to_numpy)(
                entry, _read(entry) if data is None else data
            )
            if row := entry.format:
                array = PackedRows(array, row.name, columns=row.columns, align=row.align)
            result[name] = array
    if left_out:
        message = f"{checkpoint.files[0]}: left out {list_some(left_out)}, which no array can hold"
        warnings.warn(message, CheckpointWarning, stacklevel=2)
    return result
