"""Makes tables of the weights that other programs have quantized and stored as several tensors.

    ModelOpt             up.weight         up.weight_scale   up.weight_scale_2
    compressed-tensors   up.weight_packed  up.weight_scale   up.weight_global_scale
    gpt-oss              up.blocks         up.scales
    MLX                  up.weight         up.scales         up.biases

Names and types must agree with one of these. Tensors of any other scheme stay as they are.
"""

import dataclasses
import functools
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ._arrays import to_numpy
from ._entry import Contents, Entry, is_count
from ._errors import CheckpointError, naming
from ._safetensors import parse_object
from ._source import Memory
from ._tables import to_table

#: The rows and columns of the tiles in which NVIDIA's kernels take scales.
_TILE = (128, 4)


class _Microscaled(NamedTuple):
    format: str
    bits: int
    group: int


_MXFP4, _NVFP4 = _Microscaled("mxfp4", 4, 32), _Microscaled("nvfp4", 4, 16)
_MXFP8 = _Microscaled("mxfp8", 8, 32)
#: By the dtypes of the codes and of the scales.
_BY_DTYPES = {
    **{(codes, "F8_E4M3"): _NVFP4 for codes in ("U8", "F4")},
    **{
        (codes, scales): kind
        for codes, kind in (
            ("U8", _MXFP4),
            ("F4", _MXFP4),
            ("F8_E4M3", _MXFP8),
            ("F8_E5M2", _MXFP8._replace(format="mxfp8_e5m2")),
        )
        for scales in ("U8", "F8_E8M0")
    },
}
_MLX_MODES = {kind.format: kind for kind in (_MXFP4, _MXFP8, _NVFP4)}


def _show(entry: Entry) -> str:
    return f"{entry.name!r} is {entry.dtype}{list(entry.shape)}"


def _as_bytes(entry: Entry) -> Entry:
    *leading, last = entry.shape or (1,)
    if last * entry.bits % 8 or entry.is_big_endian or entry.is_column_major:
        raise CheckpointError(f"{_show(entry)}, but its rows are not whole little-endian bytes")
    return dataclasses.replace(entry, dtype="U8", shape=(*leading, last * entry.bits // 8))


def _describe(format: str, columns: int) -> dict[str, Any]:
    return {"format": format, "columns": columns, "align": 1}


def _to_microscaled(kind: _Microscaled, codes: Entry, scale: Entry, **others: Entry) -> Entry:
    data = _as_bytes(codes)
    *leading, size = data.shape
    columns = 8 * size // kind.bits
    expected = (*leading, -(-columns // kind.group))
    if scale.shape != expected:
        padded = (n + -n % step for n, step in zip(expected[-2:], _TILE))
        is_tiled = math.prod(scale.shape) == math.prod((*expected[:-2], *padded))
        raise CheckpointError(
            f"{_show(scale)}, but {kind.format} codes of the shape {[*leading, columns]} need "
            f"scales of the shape {list(expected)}"
            + "; these seem to be swizzled, that is, stored in tiles for a GPU"
            * is_tiled
        )
    return to_table(data, _describe(kind.format, columns), {"scale": _as_bytes(scale), **others})


def _to_single(entry: Entry, is_divisor: bool) -> Entry:
    if entry.dtype != "F32" or math.prod(entry.shape) != 1:
        raise CheckpointError(f"{_show(entry)}, but a table takes one F32 as its tensor scale")
    entry = dataclasses.replace(entry, shape=())
    if not is_divisor:
        return entry
    value = to_numpy(entry, entry.read())
    with np.errstate(all="ignore"):
        inverse = np.float32(1) / value
    if not np.isfinite(inverse):
        raise CheckpointError(f"{entry.name!r} is {value}, which scales cannot be divided by")
    source = Memory(entry.source.path, inverse.tobytes())
    return Entry(entry.name, "F32", (), source=source, offset=0)


class _Assembler:
    """Each method gives a table with the name of the weight, or None for another scheme."""

    def __init__(self, contents: Contents, folder: Path) -> None:
        self._entries = {name: e for name, e in contents.entries.items() if not e.packing}
        self._metadata, self._config = contents.metadata, folder / "config.json"

    def find(self, codes: Entry) -> Entry | None:
        match = re.fullmatch(r"(.*[._]|)(weight|weight_packed|blocks)", codes.name, re.DOTALL)
        if not match or codes.packing:
            return None
        prefix, word = match.groups()
        if word == "blocks":
            return self._find_blocks(prefix, codes)
        if word == "weight" and codes.dtype == "U32":
            return self._find_mlx(prefix, codes)
        return self._find_weight(prefix, codes)

    def _find_blocks(self, prefix: str, codes: Entry) -> Entry | None:
        scale = self._entries.get(prefix + "scales")
        is_blocked = len(codes.shape) > 2 and codes.shape[-1] == _MXFP4.group // 2
        if not scale or not is_blocked or _BY_DTYPES.get((codes.dtype, scale.dtype)) != _MXFP4:
            return None
        *leading, count, size = _as_bytes(codes).shape
        rows = dataclasses.replace(codes, dtype="U8", shape=(*leading, count * size))
        return _to_microscaled(_MXFP4, rows, scale)

    def _find_weight(self, prefix: str, codes: Entry) -> Entry | None:
        scale = self._entries.get(prefix + "weight_scale")
        if not scale or not (kind := _BY_DTYPES.get((codes.dtype, scale.dtype))):
            return None
        # ComfyUI uses ModelOpt's names and shapes, but not its order.
        if prefix + "comfy_quant" in self._entries or "_quantization_metadata" in self._metadata:
            raise CheckpointError(
                f"{scale.name!r} is ComfyUI's, and so swizzled, that is, stored in tiles for a GPU"
            )
        if zero := self._entries.get(prefix + "weight_zero_point"):
            raise CheckpointError(f"{_show(zero)}, but {kind.format} codes have no zero point")
        names = [prefix + "weight_scale_2", prefix + "weight_global_scale"]
        found = [self._entries[name] for name in names if name in self._entries]
        if len(found) != (kind is _NVFP4):
            raise CheckpointError(
                f"the {kind.format} weight {codes.name!r} needs "
                f"{'one' if kind is _NVFP4 else 'none'} of {names}, but has {len(found)}"
            )
        if not found:
            return _to_microscaled(kind, codes, scale)
        factor = _to_single(found[0], is_divisor=found[0].name == names[1])
        return _to_microscaled(kind, codes, scale, tensor_scale=factor)

    @functools.cached_property
    def _quantization(self) -> dict[str, Any]:
        found = None
        if self._config.is_file():
            with naming(self._config):
                found = parse_object(self._config.read_bytes(), "it").get("quantization")
        if not isinstance(found, dict):
            raise CheckpointError(
                "has MLX weights, whose shapes do not tell their bits and group size: "
                f"{self._config} must give those under 'quantization'"
            )
        return found

    def _find_mlx(self, prefix: str, codes: Entry) -> Entry | None:
        scale, bias = (self._entries.get(prefix + word) for word in ("scales", "biases"))
        if not scale or (not bias and scale.dtype != "U8"):
            return None
        own = self._quantization.get(prefix[:-1])
        settings = own if isinstance(own, dict) else self._quantization
        mode = settings.get("mode", "affine")
        if prefix + "global_scale" in self._entries:
            raise CheckpointError(f"{prefix + 'global_scale'!r} is a scale that RowQ cannot apply")
        if not bias and isinstance(mode, str) and mode in _MLX_MODES:
            return _to_microscaled(_MLX_MODES[mode], codes, scale)
        bits, group = settings.get("bits", 0), settings.get("group_size", 0)
        data = _as_bytes(codes)
        is_valid = mode == "affine" and is_count(bits) and is_count(group) and scale.shape
        if not bias or not is_valid or scale.shape[-1] * group * bits != 8 * data.shape[-1]:
            raise CheckpointError(
                f"{_show(codes)} and {_show(scale)}, which does not fit what {self._config.name} "
                f"gives: the mode {mode!r:.40}, {bits!r:.40} bits and groups of {group!r:.40}"
            )
        description = _describe(f"mlx_int{bits}", scale.shape[-1] * group) | {"group": group}
        return to_table(data, description, {"scale": scale, "bias": bias})


def assemble(contents: Contents, folder: Path) -> None:
    """Puts a table in the place of the tensors of each such weight."""
    assembler, entries = _Assembler(contents, folder), {}
    used: set[str] = set()
    for name, entry in contents.entries.items():
        if table := assembler.find(entry):
            used.update(part.name for key, part in table.parts.items() if key != "data")
            # As the weight is called in a float model.
            name = re.sub(r"[._](packed|blocks)\Z", "", name)
            if name != entry.name and (name in contents.entries or name in entries):
                raise CheckpointError(f"{entry.name!r} would become {name!r}, which exists already")
            entry = dataclasses.replace(table, name=name)
        entries[name] = entry
    contents.entries = {name: entry for name, entry in entries.items() if name not in used}
