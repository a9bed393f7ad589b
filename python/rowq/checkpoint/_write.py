"""Writes a safetensors file whole or not at all."""

import contextlib
import errno
import os
import secrets
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._places import is_tensor
from .._table import Table
from . import _safetensors
from ._arrays import describe, to_stored
from ._entry import PathLike, Tensor
from ._tables import describe_table, name_params

#: Takes the name of a tensor, a key of its `parts`, a byte offset and the values that go there.
Write = Callable[[str, str, int, NDArray[Any]], None]


@contextlib.contextmanager
def _blaming(path: PathLike) -> Iterator[None]:
    """Makes an `OSError` name the file that the caller asked for, not the temporary one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _write_at(descriptor: int, data: memoryview, offset: int) -> None:
    while data:
        count = os.pwrite(descriptor, data, offset)
        data, offset = data[count:], offset + count


def _reserve(descriptor: int, size: int) -> None:
    """Finds a full disk before the work, where the file system can tell."""
    try:
        os.posix_fallocate(descriptor, 0, size)
    except OSError as error:
        if error.errno not in (errno.EOPNOTSUPP, errno.EINVAL):
            raise OSError(error.errno, f"{error.strerror} for its {size} bytes") from None


def _sync_directory(directory: Path) -> None:
    # The file is in place by now, and not every file system can do this.
    with contextlib.suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def writing(
    path: PathLike, tensors: Sequence[Tensor], metadata: Mapping[str, str]
) -> Iterator[Write]:
    """`path` is replaced when the block ends, and only if it raises nothing."""
    tensors = name_params(tensors)
    header, offsets = _safetensors.lay_out(tensors, metadata)
    parts = {tensor.name: tensor.parts for tensor in tensors}
    target = Path(os.path.realpath(path))
    if os.fspath(path).endswith(os.sep) or (target.exists() and not target.is_file()):
        raise ValueError(f"{os.fspath(path)}: is not a regular file")
    partial = target.with_name(f".rowq-{secrets.token_hex(8)}.partial")

    def write(name: str, key: str, start: int, values: NDArray[Any]) -> None:
        data = np.ascontiguousarray(values).reshape(-1).view(np.uint8).data
        with _blaming(path):
            _write_at(descriptor, data, offsets[parts[name][key].name] + start)

    with _blaming(path):
        descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
    try:
        with _blaming(path):
            if target.exists():
                os.fchmod(descriptor, stat.S_IMODE(target.stat().st_mode))
            _reserve(descriptor, len(header) + sum(tensor.total_bytes for tensor in tensors))
            _write_at(descriptor, memoryview(header), 0)
        yield write
        with _blaming(path):
            os.fsync(descriptor)
            os.replace(partial, target)
        _sync_directory(target.parent)
    finally:
        partial.unlink(missing_ok=True)
        os.close(descriptor)


def _describe(name: str, value: Any) -> Tensor:
    if isinstance(value, Table):
        return describe_table(name, value)
    if not isinstance(value, np.ndarray) and not is_tensor(value):
        raise TypeError(f"{name!r} must be an array or a table, got {value!r:.80}")
    return describe(name, value)


def flatten(tables: Mapping[str, Table]) -> tuple[dict[str, Any], dict[str, str]]:
    """The arrays and the metadata that `save` would write, for another writer of safetensors."""
    described = name_params([describe_table(name, table) for name, table in tables.items()])
    arrays = {
        tensor.parts[key].name: array
        for tensor in described
        for key, array in tables[tensor.name].arrays().items()
    }
    return arrays, _safetensors.make_metadata(described)


def save(
    tensors: Mapping[str, Any], path: PathLike, *, metadata: Mapping[str, str] | None = None
) -> None:
    """Writes arrays and tables as a safetensors file that `load` reads back."""
    described = [_describe(name, value) for name, value in tensors.items()]
    with writing(path, described, metadata or {}) as write:
        for name, value in tensors.items():
            arrays = value.arrays() if isinstance(value, Table) else {"data": value}
            for key, array in arrays.items():
                write(name, key, 0, to_stored(array))
