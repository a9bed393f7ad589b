"""Chooses the tensors to pack, and spares the parts of weights that are quantized already.

Such a weight is stored as codes, with float tensors beside them that are no tables:

    up.weight  (F8_E4M3)   up.weight_scale_inv            fp8
    up.qweight (I32)       up.scales                      GPTQ, AWQ
    up.weight  (U32)       up.scales, up.biases           MLX

No file says which tensors belong together, so their types and names must.
"""

import fnmatch
import re
from collections.abc import Collection, Sequence

from ._entry import Entry
from ._errors import list_some
from ._read import Checkpoint

_FLOATS = ("F32", "F16", "BF16", "F64")

#: Words of a name, by the part of a weight that they stand for.
_CODES = {"weight", "weights", "qweight", "codes", "blocks", "packed", "qdata", "data", "q", "w"}
_SCALES = {"scale", "scales", "qscale", "zero", "zeros", "qzeros", "zp", "absmax", "scb"}
_OFFSETS = {"bias", "biases", "qbias", "offset", "offsets", "shift", "min", "mins", "codebook"}
_PARTS = _CODES | _SCALES | _OFFSETS | {"inv", "point", "points", "global"}


def _is_table(entry: Entry) -> bool:
    is_float = entry.dtype in _FLOATS and not entry.packing
    return is_float and len(entry.shape) == 2 and entry.shape[1] > 0


def _is_narrow_float(entry: Entry) -> bool:
    return entry.dtype.startswith("F") and entry.bits <= 8


def _may_be_codes(entry: Entry) -> bool:
    is_integer = entry.dtype[0] in "IU" and entry.bits <= 32
    return not entry.packing and (is_integer or _is_narrow_float(entry))


def _split(name: str) -> tuple[tuple[str, ...], set[str]]:
    """The words that name a weight, and the last ones, which name a part of it."""
    words, parts = re.findall(r"[^\W_]+", name.lower()), set()
    while words and words[-1] in _PARTS:
        parts.add(words.pop())
    return tuple(words), parts


def _find_quantized_parts(entries: Collection[Entry]) -> set[str]:
    """The names of the 2-D float tensors that belong to a quantized weight."""
    stems, modules, described = set(), set(), set()
    for entry in entries:
        owner, is_state, _ = entry.name.partition(".quant_state.")
        if is_state:
            # bitsandbytes may store its codes as if they were floats.
            described.add(owner)
        if not _may_be_codes(entry):
            continue
        stem, parts = _split(entry.name)
        stems.add(stem)
        module, _, last = entry.name.rpartition(".")
        is_weight = parts & _CODES or _is_narrow_float(entry) or last in ("B", "bitmask")
        if module and is_weight and len(entry.shape) > 1:
            modules.add(module)

    def belongs(name: str) -> bool:
        stem, parts = _split(name)
        module, _, last = name.rpartition(".")
        return bool(
            name in described
            or (stem in stems and parts & (_SCALES | _OFFSETS) and last != "weight")
            # Whatever its maker calls it, if it shares a layer with the codes.
            or (module in modules and last != "weight")
            # The codes may be in another file, or still floats that wait to be rounded.
            or (parts & _SCALES and last.lower().lstrip("_").startswith("weight_"))
        )

    return {entry.name for entry in entries if _is_table(entry) and belongs(entry.name)}


def _match(checkpoint: Checkpoint, pattern: str) -> list[Entry]:
    if pattern in checkpoint.entries:
        return [checkpoint.entries[pattern]]
    found = [e for e in checkpoint.entries.values() if fnmatch.fnmatchcase(e.name, pattern)]
    if not found:
        raise ValueError(f"no tensor matches {pattern!r}; `rowq inspect` lists them")
    return found


def _to_patterns(patterns: Sequence[str]) -> Sequence[str]:
    return [patterns] if isinstance(patterns, str) else patterns


def select(
    checkpoint: Checkpoint, tensors: Sequence[str] | None, exclude: Sequence[str]
) -> tuple[set[str], str | None]:
    """The names to pack, and what to tell the user of those that were spared."""
    entries = checkpoint.entries
    matched = {name for name, entry in entries.items() if _is_table(entry) and tensors is None}
    for pattern in _to_patterns(tensors or ()):
        found = _match(checkpoint, pattern)
        if not any(map(_is_table, found)):
            first = found[0]
            if first.packing and first.packing.refusal:
                raise ValueError(first.packing.refusal)
            kind = "packed already" if first.packing else f"{first.dtype}{list(first.shape)}"
            raise ValueError(f"{pattern!r} matches no 2-D float tensor: {first.name!r} is {kind}")
        matched.update(entry.name for entry in found if _is_table(entry))
    for pattern in _to_patterns(exclude):
        matched.difference_update(entry.name for entry in _match(checkpoint, pattern))

    spared = matched & _find_quantized_parts(entries.values()) - set(_to_patterns(tensors or ()))
    note = (
        f"left {list_some(sorted(spared))} unpacked, as part of a weight that is quantized "
        "already; to pack such a tensor, give its full name"
    )
    if not (chosen := matched - spared):
        reason = f": {note}" if spared else ""
        raise ValueError(f"{checkpoint.files[0]}: leaves no 2-D float tensor to quantize{reason}")
    return chosen, note if spared else None
