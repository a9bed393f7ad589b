"""Between the arrays of NumPy and torch, and the bytes that a file stores."""

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._dtypes import name_of
from .._places import NUMPY, is_tensor
from ._entry import DTYPES, TAGS, Entry, Tensor
from ._errors import CheckpointError

#: Files and torch keep two F4 values in a byte, the first in its low half. NumPy keeps one.
_F4_PAIRS = "float4_e2m1fn_x2"


def _find_oddity(tensor: Any) -> str | None:
    """Why a torch tensor's values do not simply lie in its memory."""
    import torch

    if tensor.is_meta:
        return "on the meta device"
    if tensor.is_nested or tensor.layout != torch.strided:
        return "nested" if tensor.is_nested else str(tensor.layout)
    return None


def describe(name: str, array: Any) -> Tensor:
    if is_tensor(array) and (oddity := _find_oddity(array)):
        raise TypeError(f"{name!r} is {oddity}, but only dense tensors with values can be stored")
    dtype, shape = name_of(array.dtype), tuple(array.shape)
    if dtype == _F4_PAIRS:
        return Tensor(name, "F4", (*shape[:-1], 2 * (shape[-1] if shape else 1)))
    tag = TAGS.get(dtype)
    if tag is None or (DTYPES[tag][1] < 8 and (tag != "F4" or array.size % 2)):
        raise TypeError(f"{name!r} is an array of {array.dtype}, which cannot be saved")
    return Tensor(name, tag, shape)


def to_stored(array: Any) -> NDArray[Any]:
    """The values of an array that `describe` takes. For a tensor, they are flat bytes."""
    if is_tensor(array):
        import torch

        dense = array.detach().cpu().resolve_conj().resolve_neg()
        # PyTorch has no strided copy for some dtypes of one byte.
        dense = (dense.view(torch.uint8) if dense.element_size() == 1 else dense).contiguous()
        return np.asarray(dense.as_strided((dense.numel(),), (1,)).view(torch.uint8))
    array = np.asarray(array)
    if TAGS[name_of(array.dtype)] == "F4":
        codes = array.reshape(-1).view(np.uint8)
        return np.asarray(codes[0::2] & 15 | codes[1::2] << 4)
    return array.byteswap() if array.dtype.byteorder == ">" else array  # type: ignore[no-any-return]


def has_array_type(entry: Entry, is_torch: bool) -> bool:
    if entry.dtype == "F4":
        return not is_torch or entry.shape[-1] % 2 == 0
    # safetensors does not say how F6 values lie in their bytes.
    return entry.bits >= 8


def _find_numpy_dtype(name: str) -> np.dtype[Any] | None:
    with contextlib.suppress(ImportError):
        if not hasattr(np, name) and name != "bool":
            import ml_dtypes  # noqa: F401  It adds its types to NumPy's.
    with contextlib.suppress(TypeError):
        return np.dtype(name)
    return None


def has_numpy_type(entry: Entry) -> bool:
    return _find_numpy_dtype(DTYPES[entry.dtype][0]) is not None


def to_numpy(entry: Entry, data: NDArray[np.uint8]) -> NDArray[Any]:
    name = DTYPES[entry.dtype][0]
    dtype = _find_numpy_dtype(name)
    if dtype is None:
        raise CheckpointError(
            f"{entry.source.path}: {entry.name!r} is {name}, which NumPy lacks: "
            "install ml_dtypes, or pass framework='torch'"
        )
    if entry.dtype == "F4":
        data = np.stack([data & 15, data >> 4], axis=1)
    values = data.view(dtype.newbyteorder(">") if entry.is_big_endian else dtype)
    return values.reshape(entry.shape, order="F" if entry.is_column_major else "C")


def to_torch(entry: Entry, data: NDArray[np.uint8]) -> Any:
    import torch

    name, shape = DTYPES[entry.dtype][0], entry.shape
    if entry.dtype == "F4":
        name, shape = _F4_PAIRS, (*shape[:-1], shape[-1] // 2)
    if (dtype := getattr(torch, name, None)) is None:
        raise CheckpointError(
            f"{entry.source.path}: {entry.name!r} is {name}, which this PyTorch lacks: upgrade it"
        )
    if not data.size:
        return torch.empty(shape, dtype=dtype)
    if entry.is_big_endian:
        data = data.view(name).byteswap().view(np.uint8)
    elif NUMPY.address(data) % dtype.itemsize:
        data = data.copy()
    values = torch.from_numpy(data).view(dtype)
    if not entry.is_column_major:
        return values.view(shape)
    return values.view(shape[::-1]).permute(*reversed(range(len(shape))))
