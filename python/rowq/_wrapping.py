"""Reads the arrays of packed rows in the shapes and dtypes that their makers give them."""

import math
import mmap
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._arrays import Role, adopt, adopt_beside, check_tensor, is_literal, rename
from ._bits import pack_bits
from ._dtypes import DTYPES, FLOATS, FP8, name_of, to_integer
from ._params import shape_of
from ._places import Array, Place, Shape, is_tensor, place_of
from .ir import Field, Preset, RowFormat, list_presets

BYTES = Role("data", ("uint8", "int8", *FP8))
_WORDS = Role("data", (*BYTES.dtypes, "uint32", "int32"))

#: Dtypes whose bytes are entries as they are stored, and what those entries are.
_TYPED_BYTES = {
    "float4_e2m1fn_x2": "float4_e2m1fn",
    **{name: name for name in ("float8_e8m0fnu", *FP8)},
}
#: Those of ml_dtypes that spend a byte on each small entry, and what to read that byte as.
_UNPACKED = {
    **dict.fromkeys(("int2", "int4"), "int8"),
    **dict.fromkeys(("uint2", "uint4", "float4_e2m1fn"), "uint8"),
}
_OPEN_NAMES = frozenset(preset.name for preset in list_presets() if preset.options)
#: Without `group=`, a group is a power of two from this one up.
_LEAST_GROUP = 16
_MID_BYTE = (
    "ONNX packs a tensor of 4 bits as one run, whose rows start in the middle of a byte if their "
    "length is odd: pass what onnx.numpy_helper.to_array gives for it"
)


def to_bytes(value: Any, name: str, role: Role = BYTES) -> Array:
    array = adopt(value, rename(role, name))
    if array.ndim == 0:
        raise ValueError(f"{name} must have at least 1 dimension, got 0")
    return array if name_of(array.dtype) == "uint8" else place_of(array).as_bytes(array)


def _name_dtype(value: Any) -> str:
    """The dtype of an array, or the one that a list or a number stands for."""
    if is_literal(value):
        is_integer = all(type(x) is int for x in np.array(value, object).flat)
        return "int64" if is_integer else "float32"
    # MLX's dtypes have a prefix of their own.
    name = name_of(value.dtype).rpartition(".")[2] if hasattr(value, "dtype") else "uint8"
    return "float32" if name == "float64" else name


def _undress(value: Any, name: str, field: Field, format: RowFormat) -> Any:
    """Plain bytes, if the dtype of `value` says that it holds small entries."""
    dtype = _name_dtype(value)
    if dtype not in _TYPED_BYTES and not (dtype in _UNPACKED and isinstance(value, np.ndarray)):
        return value
    is_own = field.name != "row" or not format.params
    if _TYPED_BYTES.get(dtype, dtype) != field.entry_dtype or field.offset or not is_own:
        raise TypeError(f"the {name} of {format.preset} rows cannot be an array of {dtype}")
    if dtype in _TYPED_BYTES:
        if is_tensor(value):
            check_tensor(value, name)
        return place_of(value).reinterpret(value, "uint8")
    if 0 in value.shape[-1:] or value.ndim == 0:
        raise ValueError(f"{name} must have rows of 1 entry or more, got the shape {value.shape}")
    count = -(-format.columns // field.group)
    if value.ndim == 1 and value.size % count == 0:
        value = value.reshape(-1, count)
    if value.shape[-1] != count:
        raise ValueError(
            f"an array of {dtype} as {name} must have {count} entries in each row of "
            f"{format.columns} columns, got the shape {value.shape}"
        )
    entries = value.astype(_UNPACKED[dtype]) if "int" in dtype else value.view(np.uint8)
    return pack_bits(entries, field.bits, -(1 << field.bits - 1) * dtype.startswith("int"))


def _choose_preset(name: str, given: Mapping[str, Any]) -> Preset | None:
    """The preset called `name` that has just the `given` tensors."""
    if not needs_reading(name):
        return None
    named = [preset for preset in list_presets() if preset.name == name]
    tensors = [[option for option in preset.options if option != "group"] for preset in named]
    fitting = [preset for preset, names in zip(named, tensors) if set(names) == given.keys()]
    if not fitting:
        choices = dict.fromkeys(" and ".join(names) or "nothing" for names in tensors)
        raise ValueError(
            f"beside their data, {name} rows take {', or '.join(choices)}; "
            f"got {' and '.join(given) or 'nothing'}"
        )
    # A preset leaves the type of a tensor open if that holds floats.
    is_float = {key: _name_dtype(value) in FLOATS for key, value in given.items()}
    return max(fitting, key=lambda p: sum(p.options[key] == is_float[key] for key in given))


def spell_preset(preset: Preset, dtypes: Mapping[str, str], group: int) -> str:
    """`preset` with its open options filled in."""
    parts = [preset.name]
    for option, is_open in preset.options.items():
        if option == "group":
            parts.append(f"group = {group}")
        elif not is_open:
            parts.append(option)
        elif dtypes[option] in FLOATS:
            parts.append(f"{option} = {DTYPES[dtypes[option]].mlir}")
        else:
            raise TypeError(
                f"the {option} of {preset.name} rows must be an array of {', '.join(FLOATS)}; "
                f"got {dtypes[option]}"
            )
    return ", ".join(parts)


def _join_blocks(data: Array, row: RowFormat, scale: Shape) -> tuple[Array, int, int | None]:
    """Makes rows of data that has a dimension for blocks or groups.

    Also gives their alignment, which covers a padded last group, and the size of such a group.
    """
    shape = tuple(data.shape)
    is_one_group = shape[-2:-1] == (1,) and 0 < len(scale) < len(shape)
    if len(shape) < 3 or (shape[-1] == row.row_bytes and not is_one_group):
        return data, row.align, None
    count, size = shape[-2:]
    joined = data.reshape((*shape[:-2], count * size))
    if row.block_columns < row.columns or not row.separate:
        return joined if size == row.block_bytes else data, row.align, None
    group, spare = divmod(8 * size, row.fields[0].bits)
    if spare or not group or count != -(-row.columns // group):
        return data, row.align, None
    is_padded = count * size > row.row_bytes and row.align == 1 and size & size - 1 == 0
    return joined, size if is_padded else row.align, group


def infer_group(columns: int, count: int) -> int | None:
    """The power of two that makes `count` groups of `columns`. Only for one group do many."""
    group = max(_LEAST_GROUP, 1 << (-(-columns // max(count, 1)) - 1).bit_length())
    return group if -(-columns // group) == count else None


def _find_group(row: RowFormat, leading: Shape, scale: Shape) -> int:
    rows = math.prod(leading)
    if scale[:-1] == leading and scale:
        count = scale[-1]
    elif len(scale) == 1 and rows and scale[0] % rows == 0:
        count = scale[0] // rows
    else:
        raise ValueError(
            f"{row.preset} rows of the shape {(*leading, row.columns)} need a scale of the shape "
            f"({', '.join(map(str, (*leading, 'groups')))}), got {scale}"
        )
    if group := infer_group(row.columns, count):
        return group
    raise ValueError(
        f"a scale of the shape {scale} has {count} groups for each row of {row.columns} columns, "
        f"but no power of two from {_LEAST_GROUP} up makes so many: for another size, pass group="
    )


def _adopt_tensor(value: Any, field: Field, row: RowFormat, place: Place) -> Array:
    value = _undress(value, field.name, field, row)
    if field.dtype in FP8:
        role = Role(field.name, ("uint8",))
    elif field.dtype == "float32":
        role = Role(field.name, ("float32",), ("float64", *(() if field.rank else FLOATS)))
    else:
        role = Role(field.name, (field.dtype,))
    return adopt_beside(value, role, place)


def _shape_tensor(array: Array, field: Field, row: RowFormat, leading: Shape) -> Array:
    found, shape = shape_of(array), (*leading, row.columns)
    if field.rank == 0:
        if math.prod(found) != 1:
            raise ValueError(f"{field.name} must be a single value, got the shape {found}")
        return array.reshape(()) if found else array
    if field.height == 1:
        expected = (*leading, field.width)
    elif len(leading) != 1 or leading[0] % (field.height or 1):
        raise ValueError(
            f"with rows that share a {field.name}, a table must have 2 dimensions and "
            f"a multiple of {field.height or 1} rows; got the shape {shape}"
        )
    else:
        expected = (field.count_rows(leading[0]), field.width)
    if found == expected:
        return array
    if found == (math.prod(expected),):
        return array.reshape(expected)
    count = -(-row.columns // field.group)
    is_run = found == (-(-math.prod(leading) * count * field.bits // 8),)
    raise ValueError(
        f"{row.preset} rows of the shape {shape} in groups of {field.group} need a {field.name} "
        f"of the shape {expected}, got {found}"
        + (f" (its entries of {field.bits} bits share bytes)" if field.bits < 8 else "")
        + (f". {_MID_BYTE}" if is_run else "")
    )


def split_buffer(data: Any, rows: Array, row: RowFormat) -> Array:
    """Makes rows of a flat buffer, which unlike an array has no shape to say what it is."""
    is_buffer = not hasattr(data, "dtype") and not is_literal(data) and rows.ndim == 1
    if is_buffer and len(rows) % row.row_bytes == 0:
        return rows.reshape(-1, row.row_bytes)
    return rows


def check_width(rows: Array, row: RowFormat) -> None:
    if rows.shape[-1] != row.row_bytes:
        raise ValueError(
            f"{row.preset} rows of {row.columns} columns with align={row.align} take "
            f"{row.row_bytes} bytes, but data has the shape {tuple(rows.shape)}"
        )


def _split_run(rows: Array, row: RowFormat, scale: Shape) -> Array:
    """Makes rows of flat data whose scale shows that there are several."""
    if rows.ndim != 1 or not row.separate or (len(rows) == row.row_bytes and len(scale) < 2):
        return rows
    is_whole = len(rows) % row.row_bytes == 0
    count = math.prod(scale[:-1]) if len(scale) > 1 else 1
    if row.columns * row.fields[0].bits % 8 and len(rows) != count * row.row_bytes:
        raise ValueError(
            f"{row.preset} rows of {row.columns} columns take {row.row_bytes} bytes each, "
            f"but data is one run of {len(rows)}. {_MID_BYTE}"
        )
    return rows.reshape((-1, row.row_bytes)) if is_whole else rows


def _measure(value: Any) -> Shape:
    if isinstance(value, bytes | bytearray | mmap.mmap):
        return (len(value),)
    return np.array(value, object).shape if is_literal(value) else shape_of(value)


def needs_reading(format: Any) -> bool:
    """Whether the format that a caller names depends on the arrays that come with it."""
    return isinstance(format, str) and format in _OPEN_NAMES


def read_arrays(
    data: Any, format: str, columns: int, align: int, group: int | None, given: Mapping[str, Any]
) -> tuple[RowFormat, Array, dict[str, Array]]:
    """The format that is not plain, its rows of bytes, and the separate tensors out of `given`."""
    if group is not None and (group := to_integer(group, "group")) < 1:
        raise ValueError(f"group must be at least 1, got {group}")
    preset = _choose_preset(format, given)
    dtypes = {name: _name_dtype(value) for name, value in given.items()}
    if is_literal(given.get("scale")):
        dtypes["scale"] = "float32"

    def to_format(group: int | None, align: int) -> RowFormat:
        name = spell_preset(preset, dtypes, group or _LEAST_GROUP) if preset else format
        return RowFormat(name, columns, align)

    # Where the codes lie does not depend on the group.
    row = to_format(group, align)
    if (names := [field.name for field in row.separate]) != list(given):
        raise ValueError(
            f"beside their data, {row.preset} rows take {' and '.join(names) or 'nothing'}; "
            f"got {' and '.join(given) or 'nothing'}"
        )
    scale = _measure(given.get("scale"))
    rows = to_bytes(_undress(data, "data", row.fields[0], row), "data", _WORDS)
    rows = split_buffer(data, _split_run(rows, row, scale), row)
    rows, align, held = _join_blocks(rows, row, scale)
    check_width(rows, to_format(group, align))
    leading = tuple(rows.shape[:-1])
    if group is None and preset and "group" in preset.options:
        group = held or _find_group(row, leading, scale)
    row = to_format(group, align)

    least = min(field.group for field in row.fields[1:] or row.fields)
    for size, source in ((group, "group is"), (held, "the shape of data makes them")):
        if size is not None and min(size, row.columns) != least:
            raise ValueError(f"these {row.preset} rows have groups of {least}, but {source} {size}")
    tensors = {}
    for field in row.separate:
        array = _adopt_tensor(given[field.name], field, row, place_of(rows))
        tensors[field.name] = _shape_tensor(array, field, row, leading)
    return row, rows, tensors
