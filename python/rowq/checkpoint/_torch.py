"""Reads what `torch.save` writes, without running any code from the file."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import describe, to_stored
from ._entry import Contents, Entry, to_shape
from ._errors import CheckpointError
from ._source import File, Source

#: How files began before PyTorch 1.6 made them zip archives.
LEGACY_MAGIC = bytes.fromhex("80028a0a6cfc9c46f9206aa85019")

# A pickle may hold one container many times, or within itself.
_MAX_DEPTH = 64
_MAX_VALUES = 1_000_000

#: The metadata key for the values that are not tensors.
_OTHERS = "other_values"


class _Loaded(Source):
    """A tensor that PyTorch has loaded or mapped."""

    def __init__(self, path: Path, tensor: Any) -> None:
        self.path, self._tensor = path, tensor
        self._bytes: NDArray[np.uint8] | None = None

    def view(self, offset: int, size: int) -> NDArray[np.uint8]:
        # A strided tensor is copied, and the copy is kept only until its end has been read.
        data = to_stored(self._tensor) if self._bytes is None else self._bytes
        self._bytes = data if offset + size < len(data) else None
        return data[offset : offset + size]

    def read_into(self, buffer: memoryview, offset: int) -> None:
        buffer[:] = self.view(offset, len(buffer)).data


def _flatten(root: Any, root_name: str) -> dict[str, Any]:
    """The values in nested dicts and lists, under names that are joined with dots."""
    leaves: dict[str, Any] = {}
    pending: list[tuple[tuple[str, ...], Any]] = [((), root)]
    count = 0
    while pending:
        path, value = pending.pop()
        if isinstance(value, Mapping | list | tuple):
            count += len(value)
            if len(path) >= _MAX_DEPTH or count > _MAX_VALUES:
                raise CheckpointError(
                    f"holds more than {_MAX_VALUES} values, or nests more than {_MAX_DEPTH} levels"
                )
            items = value.items() if isinstance(value, Mapping) else enumerate(value)
            pending += reversed([((*path, str(key)), item) for key, item in items])
        elif (name := ".".join(path) if path else root_name) in leaves:
            raise CheckpointError(f"holds two values that would both be named {name!r}")
        else:
            leaves[name] = value
    return leaves


def _explain(error: Exception) -> str:
    # PyTorch's message would advise turning its safeguard off.
    if found := re.search(r"GLOBAL (\S+)", str(error)):
        return (
            f"holds a {found[1]} object, and loading that could run code; "
            "save only tensors, as with torch.save(model.state_dict(), path)"
        )
    cause = str(error).rpartition("WeightsUnpickler error:")[2].strip().partition("\n")[0]
    return f"cannot be read by torch.load(weights_only=True): {cause or repr(error):.300}"


def read(file: File, *, can_map: bool) -> Contents:
    try:
        import torch
    except ImportError:
        raise CheckpointError("was written by torch.save: install PyTorch to read it") from None
    # PyTorch takes a path with this ending for safetensors, and can map only a path.
    can_map = can_map and not file.path.name.endswith(".safetensors")
    try:
        given = file.path if can_map else file.open()
        root = torch.load(given, map_location="cpu", weights_only=True, mmap=can_map)
    except Exception as error:
        # A damaged pickle raises nearly anything.
        raise CheckpointError(_explain(error)) from None
    entries, others = {}, {}
    for name, value in _flatten(root, file.path.stem).items():
        if not isinstance(value, torch.Tensor):
            others[name] = value
            continue
        try:
            tensor = describe(name, value)
        except TypeError as error:
            raise CheckpointError(str(error)) from None
        shape, source = to_shape(tensor.shape, name), _Loaded(file.path, value)
        entries[name] = Entry(name, tensor.dtype, shape, source=source, offset=0)
    if not entries:
        raise CheckpointError("was written by torch.save, but holds no tensor")
    return Contents(entries, {_OTHERS: json.dumps(others, default=str)} if others else {})
