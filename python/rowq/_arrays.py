"""Turns whatever a caller passes into a dense array of a type that kernels take."""

import functools
import itertools
import mmap
import sys
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._dtypes import DTYPES, FLOATS, FP8, name_of
from ._places import NUMPY, Array, Place, Region, is_tensor, place_of
from ._tracers import refuse_overrides, refuse_proxy, refuse_tangent, refuse_traced_items

_LITERALS = (list, tuple, range, bool, int, float)
_NUMBERS = {bool, int, float}
_BUFFERS = (bytes, bytearray, mmap.mmap)


class Role(NamedTuple):
    """What one operand may be."""

    name: str
    #: The dtypes that are used as they are. Lists become the first.
    dtypes: tuple[str, ...]
    #: The dtypes that are converted to the first, if their values fit.
    converts: tuple[str, ...] = ()
    #: Whether the result would have a gradient with respect to this operand.
    is_differentiable: bool = False
    #: Whether lists get the dtype that NumPy gives them.
    keeps_lists: bool = False
    #: Whether lists may hold integers of either signedness.
    is_signless: bool = False
    is_optional: bool = False
    #: Whether an integer that does not fit may become any value that is as bad an index.
    is_lossy: bool = False

    def optional(self) -> "Role":
        return self._replace(is_optional=True)


@functools.cache
def rename(role: Role, name: str) -> Role:
    return role._replace(name=name)


def floats(name: str, is_differentiable: bool = False) -> Role:
    return Role(name, FLOATS, ("float64",), is_differentiable)


def integers(name: str) -> Role:
    others = ("int8", "uint8", "int16", "uint16", "uint32", "uint64")
    return Role(name, ("int64", "int32"), others)


def is_literal(value: object) -> bool:
    """Whether `value` is plain Python, and so belongs to no device."""
    return isinstance(value, _LITERALS)


def _check_fits(values: Array, role: Role, dtype: str) -> None:
    limits = DTYPES[dtype].limits
    if limits and values.size:
        for value in (int(values.min()), int(values.max())):
            if not limits[0] <= value <= limits[1]:
                error = IndexError if role.name in ("indices", "rows") else ValueError
                raise error(f"{role.name} holds {value}, which does not fit {dtype}")


def refuse_mask(value: object, name: str) -> None:
    if isinstance(value, np.ndarray) and hasattr(type(value), "mask"):
        raise TypeError(f"{name} is a masked array, whose mask would be ignored")


def _check_items(value: Any, name: str) -> None:
    """NumPy takes the bare values of the arrays in a list, whatever masks or traces them."""
    level = value if isinstance(value, (list, tuple)) else ()
    for _ in range(_native.MAX_RANK):
        kinds = set(map(type, level))
        if kinds <= _NUMBERS:
            return
        refuse_traced_items(kinds, name)
        if any(issubclass(kind, np.ndarray) and hasattr(kind, "mask") for kind in kinds):
            raise TypeError(f"{name} holds a masked array, whose mask would be ignored")
        if not any(issubclass(kind, (list, tuple)) for kind in kinds):
            return
        level = list(itertools.chain(*(x for x in level if isinstance(x, (list, tuple)))))


def _from_literal(value: Any, role: Role) -> Array:
    _check_items(value, role.name)
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{role.name} has rows of unequal length: {value!r:.80}") from None
    if role.keeps_lists:
        return array
    dtype = DTYPES[role.dtypes[0]]
    kinds = "iu" if dtype.limits else "b" if dtype.name == "bool" else "iuf"
    if array.size and array.dtype.kind not in kinds:
        # NumPy turns integers past 64 bits into floats or objects.
        array = np.array(value, object)
        for item in array.flat:
            if type(item) is not int or kinds == "b":
                raise TypeError(f"{role.name} must hold {dtype.name} values, got {item!r:.80}")
    if role.is_signless and array.size and array.min() >= 0:
        dtype = DTYPES[role.dtypes[1]]
    if role.is_lossy and dtype.limits and array.dtype.kind in "uO":
        array = np.clip(array.astype(object), *dtype.limits, out=np.empty(array.shape, object))
    _check_fits(array, role, dtype.name)
    try:
        result = NUMPY.copy(array, dtype.storage)
    except OverflowError:
        raise ValueError(f"{role.name} does not fit {dtype.name}: {value!r:.80}") from None
    if dtype.name in FP8:
        inexact = array[(result.astype(np.float64) != array) & (array == array)]
        if inexact.size:
            raise ValueError(f"{role.name} holds {inexact[0]}, which is no {dtype.name} value")
    return result


def _is_in_storage(tensor: Any) -> bool:
    try:
        address, size = tensor.data_ptr(), tensor.untyped_storage().nbytes()
    except RuntimeError:
        return False
    first, width = tensor.storage_offset(), tensor.element_size()
    last = first + sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride()))
    return bool(tensor.numel() == 0 or (address != first * width and last * width + width <= size))


def check_tensor(tensor: Any, name: str) -> None:
    """Refuses tensors whose values are not simply in their memory."""
    torch = sys.modules["torch"]
    if tensor.is_quantized:
        raise TypeError(
            f"{name} is a {tensor.dtype} tensor: "
            "pass rowq.Quantized(t.int_repr(), scale, zero_point)"
        )
    if tensor.layout != torch.strided or tensor.is_nested:
        raise TypeError(f"{name} must be a dense tensor, got a sparse or nested one")
    refuse_overrides(tensor, name)
    place_of(tensor)
    if not _is_in_storage(tensor):
        raise TypeError(
            f"{name} is a {type(tensor).__name__} without plain memory of its own: "
            "its storage was freed or shrunk, or a transform such as vmap has wrapped it"
        )
    refuse_tangent(tensor, name)


def _from_tensor(tensor: Any, role: Role) -> Array:
    check_tensor(tensor, role.name)
    if not tensor.requires_grad:
        return tensor
    if role.is_differentiable and sys.modules["torch"].is_grad_enabled():
        raise ValueError(
            f"{role.name} requires grad, but RowQ computes no gradients: "
            "detach it, or call under torch.no_grad()"
        )
    return tensor.detach()


def _from_foreign(value: Any, role: Role) -> Array:
    if isinstance(value, _BUFFERS):
        if "uint8" not in role.dtypes:
            raise TypeError(
                f"{role.name} must be an array, got {type(value).__name__}, which has no "
                "dtype: use numpy.frombuffer"
            )
        return np.frombuffer(value, np.uint8)
    refuse_proxy(value, role.name)
    if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack_device__"):
        if value.__dlpack_device__()[0] != 1:
            raise TypeError(
                f"{role.name} is a {type(value).__name__} on a device: use torch.from_dlpack"
            )
        if not hasattr(value, "__array__"):
            return np.from_dlpack(value)
    try:
        array = np.asanyarray(value)
    except ValueError as error:
        raise ValueError(f"NumPy cannot read {role.name}: {error}") from None
    refuse_mask(array, role.name)
    array = np.asarray(array)
    if array.ndim == 0 and array.dtype.kind in "OUS":
        raise TypeError(f"{role.name} must be an array, got {value!r:.80}")
    return array


def adopt(value: Any, role: Role) -> Array:
    """`value` itself if a kernel can use it, or else a copy that it can."""
    if _native.dense_dtype(value) in role.dtypes:
        return value
    if type(value) is np.ndarray or isinstance(value, Region):
        array = value
    elif is_tensor(value):
        array = _from_tensor(value, role)
    elif is_literal(value):
        array = _from_literal(value, role)
    else:
        array = _from_foreign(value, role)

    if array.ndim > _native.MAX_RANK:
        raise ValueError(
            f"{role.name} has {array.ndim} dimensions; at most {_native.MAX_RANK} work"
        )
    place, dtype = place_of(array), name_of(array.dtype)
    if dtype in role.dtypes or dtype == DTYPES[role.dtypes[0]].storage:
        return (
            array
            if isinstance(array, Region) or place.is_dense(array)
            else place.copy(array, dtype)
        )
    if dtype not in role.converts:
        expected = ", ".join(role.dtypes)
        raise TypeError(f"{role.name} must be an array of {expected}; got {dtype}")
    # Those that do not fit turn negative.
    if dtype == "uint64" and not role.is_lossy:
        _check_fits(place.to_numpy(array), role, role.dtypes[0])
    return place.copy(array, role.dtypes[0])


def adopt_beside(value: Any, role: Role, place: Place) -> Array:
    """`adopt`, for an array that is kept with others at `place`."""
    array = adopt(value, role)
    if array is not value and array.ndim and is_literal(value):
        return place.from_numpy(array)
    found = place_of(array)
    if found is not place and (found.driver or (place.driver and array.ndim)):
        raise ValueError(f"{role.name} is on {found.name}, but its data is on {place.name}")
    return array


def check_kept(array: Array, name: str) -> None:
    """For an array that a table has kept, before anything but a kernel reads it."""
    if _native.dense_dtype(array) is None and is_tensor(array):
        check_tensor(array, name)


def flatten(array: Array) -> Array:
    if array.ndim == 1:
        return array
    try:
        return array.ravel()
    except RuntimeError:
        check_kept(array, "an operand")
        raise
