"""Arrays in GPU memory that RowQ owns, for callers without torch."""

import atexit
import contextlib
import functools
import itertools
import math
import os
import re
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _native
from ._arrays import Role, adopt
from ._dtypes import ITEM_SIZE, name_of, to_numpy_dtype
from ._places import NUMPY, Allocators, Array, Place, Region, Shape, intern, move, place_of

_ARRAY = Role("the array", tuple(ITEM_SIZE), keeps_lists=True)

# DLPack's numbers for devices, and for the types whose names start so.
_HOST = (1, 0)
_DEVICE_TYPES = {"cuda": 2, "vulkan": 7}
_TYPE_CODES = {
    "int": 0,
    "uint": 1,
    "float8_e4m3fn": 10,
    "float8_e5m2": 12,
    "float": 2,
    "bfloat": 4,
    "bool": 6,
}

#: No Vulkan device needs a tensor's start in its buffer to be a multiple of more bytes.
_VULKAN_ALIGN = 256

_thread = threading.local()


class _ThreadEnd:
    """Passes on a thread's faults before `join` returns, which its real end may not."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def __del__(
        self, get_ident: Any = threading.get_ident, disown: Any = _native.disown_faults
    ) -> None:
        if get_ident() == self._thread:
            disown()


class _Allocation:
    address = 0
    #: Whether another library has had the memory, and so may be using it on any stream.
    is_exported = False
    #: Whether it holds a copy that was made because a slice could not be bound.
    stands_for_view = False

    def __init__(self, device: _native.Device, size: int, is_pinned: bool = False) -> None:
        self._device, self._process, self.is_pinned = device, os.getpid(), is_pinned
        # An empty array has an address too, for the fault of its call to stay with.
        self.address = device.allocate(size, is_pinned)
        if not hasattr(_thread, "end"):
            _thread.end = _ThreadEnd()

    # The defaults outlive this module's globals when Python exits.
    def __del__(
        self,
        getpid: Any = os.getpid,
        failure: Any = _native.DeviceError,
    ) -> None:
        # A forked child has no use of its parent's driver.
        if self.address and getpid() == self._process:
            try:
                if self.is_pinned:
                    self._device.deallocate_pinned(self.address)
                    return
                if self.is_exported:
                    self._device.wait()
                self._device.deallocate(self.address)
            except failure:
                pass


class DeviceArray(Region):
    """An array on a GPU, from `rowq.to_device` or from a call whose arrays are all there."""

    @property
    def device(self) -> str:
        """The name of its device, such as "cuda:0"."""
        return self.place.name

    @property
    def is_pinned(self) -> bool:
        """Whether it lies in host memory, which the device reads over its link."""
        return bool(self.owner.is_pinned)

    def numpy(self) -> Array:
        """Waits for the array and downloads it, or raises the fault of a call that it came from."""
        self.place.device.check(self.address)
        result = np.empty(self.shape, to_numpy_dtype(self.dtype))
        if self.nbytes:
            self.place.device.download(NUMPY.address(result), self.address, self.nbytes)
        return result

    def reshape(self, *shape: Any) -> "DeviceArray":
        """The same memory in another shape."""
        sizes = np.broadcast_to(False, self.shape).reshape(*shape).shape
        return DeviceArray(self.owner, self.address, self.dtype, sizes, self.place)

    def ravel(self) -> "DeviceArray":
        """The same memory in one dimension."""
        return self.reshape((-1,))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError(f"an array on {self.device} cannot reach NumPy without a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        assert self.place.driver is not None
        return _DEVICE_TYPES[self.place.driver], self.place.ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Shares a CUDA array, or copies any array to the host if `dl_device` asks for that.

        Unless `stream` is -1, it waits and raises as `numpy` does, so any stream may follow.
        """
        own = self.__dlpack_device__()
        wanted = own if dl_device is None else tuple(dl_device)
        owner: object
        if wanted == _HOST and copy is not False:
            if stream is not None:
                raise ValueError(f"stream must be None for a copy to the host, got {stream!r}")
            owner = self.numpy()
            address = NUMPY.address(owner)
        elif wanted != own:
            raise BufferError(
                f"an array on {self.device} cannot be shared with DLPack's device {wanted}"
            )
        elif self.place.driver == "vulkan":
            raise BufferError(
                f"an array on {self.device} is in a buffer that no other library can use: "
                "ask for a copy, as with numpy.from_dlpack(array, device='cpu')"
            )
        else:
            owner = shared = self._share(stream, bool(copy))
            address = shared.address
        code = next(code for name, code in _TYPE_CODES.items() if self.dtype.startswith(name))
        bits = 8 * ITEM_SIZE[self.dtype]
        exported = _native.to_dlpack(owner, address, self.shape, code, bits, *wanted)
        return exported.__dlpack__(max_version=max_version)

    def _share(self, stream: int | None, copy: bool) -> "DeviceArray":
        if stream is not None and (not isinstance(stream, int) or stream < -1 or stream == 0):
            raise ValueError(f"stream must be None, -1 or a positive integer, got {stream!r}")
        if stream != -1 or copy:
            self.place.device.check(self.address)
        shared = self
        if copy:
            shared = self.place.allocators(self.dtype)[1](self.shape)
            self.place.device.upload(shared.address, self.address, self.nbytes)
        shared.owner.is_exported = True
        return shared

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"DeviceArray({self.dtype}{list(self.shape)}, device={self.device!r})"


class DevicePlace(Place):
    def __init__(self, driver: str, ordinal: int) -> None:
        super().__init__(f"{driver}:{ordinal}")
        self.driver, self.ordinal = driver, ordinal
        self.device = _native.Device(driver, ordinal)
        if driver == "vulkan":
            # The runtime drains the queue at exit in good time only if the main thread knows it.
            atexit.register(self._wait_at_exit)

    def _wait_at_exit(self) -> None:
        with contextlib.suppress(_native.DeviceError):
            self.device.wait()

    def address(self, array: Array) -> int:
        return int(array.address)

    def is_dense(self, array: Array) -> bool:
        return True

    def copy(self, array: Array, dtype: str) -> Array:
        return self.from_numpy(NUMPY.copy(array.numpy(), dtype))

    def as_bytes(self, array: Array) -> Array:
        return self.reinterpret(array, "uint8")

    def reinterpret(self, array: Array, dtype: str) -> Array:
        last = [size * ITEM_SIZE[array.dtype] // ITEM_SIZE[dtype] for size in array.shape[-1:]]
        return DeviceArray(array.owner, array.address, dtype, (*array.shape[:-1], *last), self)

    def view_rows(self, array: Array, start: int, stop: int) -> Array:
        shape = (stop - start, *array.shape[1:])
        skipped = start * math.prod(shape[1:]) * ITEM_SIZE[array.dtype] if stop > start else 0
        return DeviceArray(array.owner, array.address + skipped, array.dtype, shape, self)

    def make_bindable(self, views: list[Array]) -> list[Array]:
        skips = (view.address - view.owner.address for view in views)
        if self.driver != "vulkan" or not any(skip % _VULKAN_ALIGN for skip in skips):
            return views
        copies = [self.upload(self.as_bytes(view).numpy()) for view in views]
        for copy in copies:
            copy.owner.stands_for_view = True
        return [self.reinterpret(copy, view.dtype) for copy, view in zip(copies, views)]

    def check_writable(self, array: Array, name: str) -> None:
        if array.owner.stands_for_view:
            raise ValueError(
                f"on Vulkan a slice that does not start a multiple of {_VULKAN_ALIGN} bytes into "
                "each array is a copy: update the table that it was taken from"
            )

    def plan_write(self, array: Array, rows: Array, new: Array) -> list[Callable[[], object]]:
        new, size = move(new, NUMPY), array.shape[1]
        # One copy for each run of rows.
        bounds = [0, *(np.flatnonzero(np.diff(rows) != 1) + 1).tolist(), len(rows)]
        source, steps = NUMPY.address(new), []
        for first, end in itertools.pairwise(bounds):
            to, count = array.address + int(rows[first]) * size, (end - first) * size
            steps.append(functools.partial(self.device.upload, to, source + first * size, count))
        # This one keeps the rows alive.
        return [*steps, new.__len__]

    def from_numpy(self, array: Array) -> Array:
        return self.upload(array)

    def to_numpy(self, array: Array) -> Array:
        return array.numpy()

    def allocators(self, dtype: str) -> Allocators:
        def allocate(shape: Shape) -> DeviceArray:
            memory = _Allocation(self.device, math.prod(shape) * ITEM_SIZE[dtype])
            return DeviceArray(memory, memory.address, dtype, shape, self)

        return lambda *sizes: allocate(sizes), allocate

    def upload(self, array: Array, is_pinned: bool = False) -> DeviceArray:
        """Copies a dense array of either host library."""
        memory = _Allocation(self.device, array.nbytes, is_pinned)
        result = DeviceArray(memory, memory.address, name_of(array.dtype), tuple(array.shape), self)
        if result.nbytes:
            self.device.upload(result.address, place_of(array).address(array), result.nbytes)
        return result


def device_place(driver: str, ordinal: int | None = None) -> DevicePlace:
    """Without an ordinal, the device that is current in this thread."""
    number = _native.current_device(driver) if ordinal is None else ordinal
    place = intern((driver, number), lambda: DevicePlace(driver, number))
    assert isinstance(place, DevicePlace)
    return place


def to_device(value: Any, device: str, *, pinned: bool = False) -> Any:
    """Copies a host array, or a table's arrays, to "cuda", "vulkan" or such as "cuda:1".

    With `pinned` the copy is in host memory that a CUDA device reads over its link, and so may be
    larger than the device's own.
    """
    match = re.fullmatch(r"(cuda|vulkan)(?::(\d{1,4}))?", str(device))
    if not match:
        raise ValueError(f"device must be 'cuda' or 'vulkan', with an optional :N; got {device!r}")
    if pinned and match[1] != "cuda":
        raise ValueError(f"pinned host memory is for CUDA, got the device {device!r}")
    place = device_place(match[1], int(match[2]) if match[2] else None)
    if hasattr(value, "map_arrays"):
        return value.map_arrays(lambda array: to_device(array, device, pinned=pinned))
    array = adopt(value, _ARRAY)
    source = place_of(array)
    if source is place and array.is_pinned == bool(pinned):
        return array
    return place.upload(source.to_numpy(array) if source.driver else array, bool(pinned))
