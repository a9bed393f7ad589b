"""Arrays in GPU memory that RowQ owns, for callers without torch."""

import contextlib
import math
import os
import re
from typing import Any

import numpy as np

from . import _native
from ._arrays import Role, adopt
from ._dtypes import ITEM_SIZE, name_of, to_numpy_dtype
from ._places import NUMPY, Allocators, Array, Place, Region, Shape, intern, place_of

_ARRAY = Role("the array", tuple(ITEM_SIZE), keeps_lists=True)


class _Allocation:
    address = 0

    def __init__(self, device: _native.Device, size: int) -> None:
        self._device, self._process = device, os.getpid()
        if size:
            self.address = device.allocate(size)

    def __del__(self, getpid: Any = os.getpid) -> None:
        # A forked child has no use of its parent's driver.
        if self.address and getpid() == self._process:
            with contextlib.suppress(_native.DeviceError):
                self._device.deallocate(self.address)


class DeviceArray(Region):
    """An array on a GPU, from `rowq.to_device` or from a call whose arrays are all there."""

    @property
    def device(self) -> str:
        return self.place.name

    def numpy(self) -> Array:
        """Waits for the device, raises any fault, and downloads the array."""
        self.place.synchronize()
        result = np.empty(self.shape, to_numpy_dtype(self.dtype))
        if self.nbytes:
            self.place.device.download(NUMPY.address(result), self.address, self.nbytes)
        return result

    def reshape(self, *shape: Any) -> "DeviceArray":
        sizes = np.broadcast_to(False, self.shape).reshape(*shape).shape
        return DeviceArray(self.owner, self.address, self.dtype, sizes, self.place)

    def ravel(self) -> "DeviceArray":
        return self.reshape((-1,))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError(f"an array on {self.device} cannot reach NumPy without a copy")
        return np.asarray(self.numpy(), dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"DeviceArray({self.dtype}{list(self.shape)}, device={self.device!r})"


class DevicePlace(Place):
    def __init__(self, driver: str, ordinal: int) -> None:
        super().__init__(f"{driver}:{ordinal}")
        self.driver, self.ordinal = driver, ordinal
        self.device = _native.Device(driver, ordinal)

    def address(self, array: Array) -> int:
        return int(array.address)

    def is_dense(self, array: Array) -> bool:
        return True

    def copy(self, array: Array, dtype: str) -> Array:
        return self.from_numpy(NUMPY.copy(array.numpy(), dtype))

    def as_bytes(self, array: Array) -> Array:
        shape = (*array.shape[:-1], array.shape[-1] * ITEM_SIZE[array.dtype])
        return DeviceArray(array.owner, array.address, "uint8", shape, self)

    def from_numpy(self, array: Array) -> Array:
        return self.upload(array)

    def to_numpy(self, array: Array) -> Array:
        return array.numpy()

    def allocators(self, dtype: str) -> Allocators:
        def allocate(shape: Shape) -> DeviceArray:
            memory = _Allocation(self.device, math.prod(shape) * ITEM_SIZE[dtype])
            return DeviceArray(memory, memory.address, dtype, shape, self)

        return lambda *sizes: allocate(sizes), allocate

    def upload(self, array: Array) -> DeviceArray:
        """Copies a dense array of either host library."""
        result: DeviceArray = self.allocators(name_of(array.dtype))[1](tuple(array.shape))
        if result.nbytes:
            self.device.upload(result.address, place_of(array).address(array), result.nbytes)
        return result


def device_place(driver: str, ordinal: int = 0) -> DevicePlace:
    place = intern((driver, ordinal), lambda: DevicePlace(driver, ordinal))
    assert isinstance(place, DevicePlace)
    return place


def to_device(value: Any, device: str) -> Any:
    """Copies a host array, or a table's arrays, to "cuda", "vulkan" or such as "cuda:1"."""
    match = re.fullmatch(r"(cuda|vulkan)(?::(\d{1,4}))?", str(device))
    if not match:
        raise ValueError(f"device must be 'cuda' or 'vulkan', with an optional :N; got {device!r}")
    place = device_place(match[1], int(match[2] or 0))
    if hasattr(value, "map_arrays"):
        return value.map_arrays(lambda array: to_device(array, device))
    array = adopt(value, _ARRAY)
    source = place_of(array)
    if source is place:
        return array
    return place.upload(source.to_numpy(array) if source.driver else array)
