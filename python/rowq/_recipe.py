"""How `rowq quantize` and the PyTorch modules make a table of floats."""

import numpy as np

from ._affine import dynamic_quantize
from ._dtypes import DTYPES, to_integer
from ._packed import PackedRows
from ._places import Array
from ._rows import pack_rows, quantize_rows
from ._wrapping import spell_preset
from .ir import Preset, RowFormat, list_presets

#: Every block divides this width, so it serves to ask about a format alone.
ANY_WIDTH = 1024

_ASYMMETRIC = {"group": True, "scale": True, "zero_point": False}
#: The default would flatten tables of small values.
_LEAST_SCALE = float(np.finfo(np.float32).tiny)


def _find_grouped(format: str) -> tuple[str, str, str] | None:
    """The format for scales per group, the dtype to quantize to, and the scheme."""
    # int4 has one scale per row, and ort_int4 is its kin with groups.
    for name in (format, f"ort_{format}"):
        if (preset := Preset(name, _ASYMMETRIC)) in list_presets():
            row = RowFormat(spell_preset(preset, {"scale": "float32"}, ANY_WIDTH), ANY_WIDTH)
            return name, f"uint{row.fields[0].bits}", "asymmetric"
    if Preset(format, {}) in list_presets():
        row = RowFormat(format, ANY_WIDTH)
        if not row.has_scale and DTYPES[row.dtype].limits:
            return format, row.dtype, "symmetric"
    return None


def _is_writable(format: str, align: int) -> bool:
    forms = [preset.options for preset in list_presets() if preset.name == format]
    needs_tensors = forms and all(forms)
    return not needs_tensors and RowFormat(format, ANY_WIDTH, align).is_writable


class Recipe:
    """A format that RowQ can write, and how many columns share a scale if it has a choice."""

    def __init__(self, format: str, align: int = 1, group: int | None = None) -> None:
        self.format, self._align, self._group = format, align, group
        is_writable, self._grouped = _is_writable(format, align), _find_grouped(format)
        if group is not None:
            if to_integer(group, "group") < 1:
                raise ValueError(f"group must be at least 1, got {group}")
            if not self._grouped:
                names = dict.fromkeys(p.name for p in list_presets() if _find_grouped(p.name))
                raise ValueError(f"group is for {', '.join(names)}; got {format}")
        elif not is_writable and self._grouped:
            raise ValueError(
                f"{format} rows have no scale of their own, but keep their scale outside, "
                "one for each group of columns: give the size of a group"
            )
        elif not is_writable:
            names = dict.fromkeys(p.name for p in list_presets() if _is_writable(p.name, 1))
            raise ValueError(f"RowQ does not quantize to {format}; choose from {', '.join(names)}")

    def pack(self, values: Array) -> PackedRows:
        """For a matrix of NumPy or torch. A row that cannot be represented is an error."""
        if self._group is None:
            return quantize_rows(values, self.format, align=self._align)
        assert self._grouped
        format, dtype, scheme = self._grouped
        codes = dynamic_quantize(
            values, dtype=dtype, scheme=scheme, block=self._group, eps=_LEAST_SCALE
        )
        check_finite(values, "holds")
        check_finite(codes.scale, "spans too wide a range, so a scale is")
        return pack_rows(codes, format, align=self._align)


def check_finite(matrix: Array, verb: str) -> None:
    is_bad = ~(abs(matrix) < float("inf"))
    if is_bad.any():
        row = int((is_bad.any(1) * 1).argmax())
        raise ValueError(f"row {row} {verb} {float(matrix[row][is_bad[row]][0])}")
