"""Reads GGUF files, which llama.cpp writes, and the parts of one that is split.

A type is readable if the dialect has a preset of its name. Its size is listed here all the same,
so that the file can be checked where it is not.
"""

import dataclasses
import itertools
import math
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from ..ir import RowFormat, list_presets
from ._entry import DTYPES, Contents, Entry, Packing, is_count, to_shape
from ._errors import CheckpointError, naming
from ._folder import GGUF_PART, Folder
from ._gguf_header import TensorInfo, read_header
from ._source import File, Slot


class _Type(NamedTuple):
    name: str
    #: The values in a block, and its bytes.
    columns: int
    size: int


TYPES = {
    0: _Type("F32", 1, 4),
    1: _Type("F16", 1, 2),
    2: _Type("Q4_0", 32, 18),
    3: _Type("Q4_1", 32, 20),
    6: _Type("Q5_0", 32, 22),
    7: _Type("Q5_1", 32, 24),
    8: _Type("Q8_0", 32, 34),
    9: _Type("Q8_1", 32, 36),
    10: _Type("Q2_K", 256, 84),
    11: _Type("Q3_K", 256, 110),
    12: _Type("Q4_K", 256, 144),
    13: _Type("Q5_K", 256, 176),
    14: _Type("Q6_K", 256, 210),
    15: _Type("Q8_K", 256, 292),
    16: _Type("IQ2_XXS", 256, 66),
    17: _Type("IQ2_XS", 256, 74),
    18: _Type("IQ3_XXS", 256, 98),
    19: _Type("IQ1_S", 256, 50),
    20: _Type("IQ4_NL", 32, 18),
    21: _Type("IQ3_S", 256, 110),
    22: _Type("IQ2_S", 256, 82),
    23: _Type("IQ4_XS", 256, 136),
    24: _Type("I8", 1, 1),
    25: _Type("I16", 1, 2),
    26: _Type("I32", 1, 4),
    27: _Type("I64", 1, 8),
    28: _Type("F64", 1, 8),
    29: _Type("IQ1_M", 256, 56),
    30: _Type("BF16", 1, 2),
    34: _Type("TQ1_0", 256, 54),
    35: _Type("TQ2_0", 256, 66),
    39: _Type("MXFP4", 32, 17),
    40: _Type("NVFP4", 64, 36),
    41: _Type("Q1_0", 128, 18),
}

_FLOATS = ("F32", "F16", "BF16")
_DEFAULT_ALIGNMENT = 32
_NUMBER, _COUNT, _TOTAL = "split.no", "split.count", "split.tensors.count"


def _refuse(entry: Entry, format: str, shape: tuple[int, ...], reason: str) -> Entry:
    refusal = f"{entry.source.path}: {entry.name!r} {reason}"
    packing = Packing({"format": format}, shape, refusal=refusal)
    return dataclasses.replace(entry, packing=packing)


def _to_entry(info: TensorInfo, file: File, start: int) -> Entry:
    name, shape = info.name, to_shape(info.shape, info.name)
    place: dict[str, Any] = {"source": file, "offset": start + info.offset}
    if (kind := TYPES.get(info.type)) is None:
        reason = f"has the GGUF type {info.type}, which RowQ does not know"
        return _refuse(Entry(name, "U8", (0,), **place), f"type {info.type}", shape, reason)
    if kind.name in _FLOATS:
        return Entry(name, kind.name, shape, **place)
    *leading, columns = shape or (1,)
    if columns % kind.columns:
        raise CheckpointError(
            f"{name!r} has rows of {columns} columns, which are not whole {kind.name} blocks "
            f"of {kind.columns}"
        )
    entry = Entry(name, "U8", (*leading, columns // kind.columns * kind.size), **place)
    format = kind.name.lower()
    if not any(preset.name == format for preset in list_presets()):
        reason = f"has the GGUF type {kind.name}, which RowQ cannot read"
        return _refuse(entry, format, shape, reason)
    try:
        row = RowFormat(format, columns)
    except ValueError as error:
        return _refuse(entry, format, shape, f"cannot be a table: {error}")
    description = {"format": row.name, "columns": row.columns, "align": row.align}
    return dataclasses.replace(entry, packing=Packing(description, shape))


def _check_extents(entries: Collection[Entry], size: int) -> None:
    ordered = sorted((entry for entry in entries if entry.nbytes), key=lambda entry: entry.offset)
    for before, entry in itertools.pairwise(ordered):
        if entry.offset < (end := before.offset + before.nbytes):
            raise CheckpointError(
                f"{entry.name!r} starts at byte {entry.offset}, but {before.name!r} ends at {end}"
            )
    # A tensor of an unknown type has no known size, but it must start within the file.
    ends = (
        e.offset + e.nbytes for e in entries if e.nbytes or (e.packing and all(e.packing.shape))
    )
    if (end := max(ends, default=0)) > size:
        raise CheckpointError(f"is truncated: it has {size} bytes of {end}")


def read(file: File) -> Contents:
    """The tensors of one file, which may be a part."""
    values, tensors, size = read_header(file)
    alignment = values.get("general.alignment", _DEFAULT_ALIGNMENT)
    if not is_count(alignment) or alignment.bit_count() != 1:
        raise CheckpointError(f"general.alignment must be a power of two, got {alignment!r:.80}")
    entries = {}
    for info in tensors:
        if info.name in entries:
            raise CheckpointError(f"holds {info.name!r} twice")
        if info.offset % alignment:
            raise CheckpointError(
                f"the offset of {info.name!r} is {info.offset}, not a multiple of {alignment}"
            )
        entries[info.name] = _to_entry(info, file, size + -size % alignment)
    _check_extents(entries.values(), file.size)
    return Contents(entries, {key: str(value) for key, value in values.items()}, is_gguf=True)


class _Split(NamedTuple):
    """What a file says of the model that it is a part of."""

    number: int
    parts: int
    tensors: int

    def __str__(self) -> str:
        if self.parts < 2:
            return "a whole file"
        return f"part {self.number} of {self.parts} of a model with {self.tensors} tensors"


def _take_split(contents: Contents) -> _Split:
    fields = {key: contents.metadata.pop(key, "0") for key in (_NUMBER, _COUNT, _TOTAL)}
    for key, text in fields.items():
        if not re.fullmatch(r"[0-9]{1,9}", text):
            raise CheckpointError(f"{key} must be a count, got {text!r:.80}")
    number, parts, tensors = map(int, fields.values())
    return _Split(number + 1, parts, tensors)


def join_parts(given: Contents, files: list[Path], slot: Slot) -> Contents:
    """The whole model that `given`, from `files[0]`, belongs to. Adds to `files`."""
    path = files[0]
    with naming(path):
        split = _take_split(given)
    name = GGUF_PART.fullmatch(path.name)
    number, count = (int(name["number"]), int(name["count"])) if name else (1, 1)
    if split.parts < 2 and count < 2:
        return given
    if not name:
        raise CheckpointError(
            f"{path}: is {split}, whose other parts are found by name: "
            f"call it NAME-{split.number:05}-of-{split.parts:05}.gguf"
        )
    if (number, count) != split[:2] or number > count:
        raise CheckpointError(f"{path}: is named as part {number} of {count}, but is {split}")

    folder, whole = Folder(path.parent), Contents({}, is_gguf=True)
    for other in range(1, count + 1):
        part, found = given, path
        if other != number:
            found = folder.find(f"{name['stem']}-{other:05}-of-{count:05}{path.suffix}")
            if not found.exists():
                raise CheckpointError(f"{path}: part {other} of {count}, {found.name}, is missing")
            files.append(found)
            with naming(found):
                part = read(File(found, slot))
                if (own := _take_split(part)) != split._replace(number=other):
                    raise CheckpointError(f"is {own}, but {path.name} is {split}")
        for key in part.entries.keys() & whole.entries.keys():
            holder = whole.entries[key].source.path
            raise CheckpointError(f"{found}: holds {key!r}, as does {holder.name}")
        whole.entries.update(part.entries)
        for key, value in part.metadata.items():
            whole.metadata.setdefault(key, value)
    if len(whole.entries) != split.tensors:
        raise CheckpointError(
            f"{path}: is {split}, but the parts hold {len(whole.entries)}: one is another model's"
        )
    return whole


def _apply_tensor_scale(entry: Entry, packing: Packing, scale: Entry) -> Entry:
    if scale.dtype == "F32" and math.prod(scale.shape) == 1:
        params = {"tensor_scale": dataclasses.replace(scale, shape=())}
        return dataclasses.replace(entry, packing=dataclasses.replace(packing, params=params))
    kind = scale.packing.description["format"] if scale.packing else DTYPES[scale.dtype][0]
    reason = (
        f"is NVFP4 and {scale.name!r} is {kind}{list(scale.shape)}, "
        "but a table takes one float32 as its tensor scale"
    )
    return _refuse(entry, packing.description["format"], packing.shape, reason)


def apply_tensor_scales(entries: dict[str, Entry]) -> None:
    """An NVFP4 `NAME.weight` is to be multiplied by `NAME.scale`, which may be in another part."""
    for name, entry in entries.items():
        packing, scale = entry.packing, entries.get(name.removesuffix(".weight") + ".scale")
        if scale and packing and not packing.refusal and packing.description["format"] == "nvfp4":
            entries[name] = _apply_tensor_scale(entry, packing, scale)
