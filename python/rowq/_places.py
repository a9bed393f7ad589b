"""Where an array lives: which library holds it, and on which device."""

import abc
import contextlib
import functools
import itertools
import math
import sys
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from . import _native
from ._dtypes import ITEM_SIZE, TYPE_INDEX, name_of, to_numpy_dtype
from ._tracers import is_tensor as is_tensor
from ._tracers import unwatched

#: A NumPy array, a torch tensor or a `DeviceArray`; as an input, also a list.
Array = Any
Shape = tuple[int, ...]
Allocators = tuple[Callable[..., Array] | Array, Callable[[Shape], Array]]

_CACHE_LINE = 64
_HUGE_PAGE = 2 << 20

_identities = itertools.count()
_places: dict[object, "Place"] = {}


class Place(abc.ABC):
    """One library on one device. There is one object for each."""

    #: "cuda" or "vulkan", and which of its devices; None on the host.
    driver: str | None = None
    ordinal = 0
    #: Returns the stream that the caller is on.
    get_stream: Callable[[], int] | None = None

    def __init__(self, name: str) -> None:
        self.name = name
        self.identity = next(_identities)

    @functools.cached_property
    def device(self) -> _native.Device:
        assert self.driver is not None
        return _native.Device(self.driver, self.ordinal)

    @property
    def target(self) -> str:
        return self.device.target() if self.driver else "cpu"

    @abc.abstractmethod
    def address(self, array: Array) -> int: ...

    @abc.abstractmethod
    def is_dense(self, array: Array) -> bool:
        """Whether its memory holds its values in row-major order, aligned."""

    @abc.abstractmethod
    def copy(self, array: Array, dtype: str) -> Array:
        """A dense copy, converted to `dtype`."""

    @abc.abstractmethod
    def as_bytes(self, array: Array) -> Array:
        """The memory of a dense array, with its last dimension in bytes."""

    @abc.abstractmethod
    def reinterpret(self, array: Array, dtype: str) -> Array:
        """The same memory. If `dtype` has another size, so does the last dimension."""

    def view_rows(self, array: Array, start: int, stop: int) -> Array:
        """A part of a dense array's first dimension, over the same memory."""
        return array[start:stop]

    def make_bindable(self, views: list[Array]) -> list[Array]:
        """`views` if kernels can read them all where they are, and otherwise a copy of each."""
        return views

    def slice_rows(self, array: Array, start: int, stop: int) -> Array:
        return self.make_bindable([self.view_rows(array, start, stop)])[0]

    def check_writable(self, array: Array, name: str) -> None:  # noqa: B027
        """Refuses an array of a table that is to be updated."""

    def writing(self) -> contextlib.AbstractContextManager[object]:
        """The context in which to make and take the steps of `plan_write`."""
        return contextlib.nullcontext()

    @abc.abstractmethod
    def plan_write(self, array: Array, rows: Array, new: Array) -> list[Callable[[], object]]:
        """Steps that put `new`, which lies anywhere, at rising `rows` of a matrix of bytes.

        They run no Python code, so that no signal handler can come between them.
        """

    def allocate(self, shape: Shape, dtype: str) -> Array:
        array = self.allocators(dtype)[1](shape)
        return array.owner if type(array) is _native.View else array

    def wait(self) -> None:
        """Waits for all streams of a device."""
        self.device.wait()

    @abc.abstractmethod
    def from_numpy(self, array: Array) -> Array: ...

    @abc.abstractmethod
    def to_numpy(self, array: Array) -> Array: ...

    @abc.abstractmethod
    def allocators(self, dtype: str) -> Allocators:
        """Two makers of arrays that the native module can read.

        The first is for small ones, and takes one argument per size because torch parses
        those fastest. In its place, a host tensor has the native module make others like it.
        The second takes any shape.
        """

    def is_capturing(self) -> bool:
        return False

    def synchronize(self) -> None:
        """Waits for this thread's latest call, and raises its fault."""
        if self.driver:
            self.device.finish_call(self.get_stream() if self.get_stream else 0)

    def readable(self, array: Array) -> object:
        """A dense array as the native module can read it: itself, or a view."""
        if _native.locations((array,)) is not None:
            return array
        type = TYPE_INDEX[name_of(array.dtype)]
        return _native.View(array, self.address(array), type, tuple(array.shape), self.identity)

    def _advise(self, array: Array) -> Array:
        # The native module tests the size too, but an address is slow to ask NumPy for.
        if not self.driver and array.nbytes >= 2 * _HUGE_PAGE:
            _native.advise_huge_pages(self.address(array), array.nbytes)
        return array


class NumPyPlace(Place):
    def address(self, array: Array) -> int:
        return int(array.__array_interface__["data"][0])

    def is_dense(self, array: Array) -> bool:
        return bool(array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative)

    def copy(self, array: Array, dtype: str) -> Array:
        with np.errstate(over="ignore"):
            return np.array(array, to_numpy_dtype(dtype), order="C")

    def as_bytes(self, array: Array) -> Array:
        return array.view(np.uint8)

    def reinterpret(self, array: Array, dtype: str) -> Array:
        return np.asanyarray(array).view(to_numpy_dtype(dtype))

    def check_writable(self, array: Array, name: str) -> None:
        if not array.flags.writeable:
            raise ValueError(
                f"the table's {name} is read-only: rowq.concatenate([table]) copies it"
            )

    def plan_write(self, array: Array, rows: Array, new: Array) -> list[Callable[[], object]]:
        return [functools.partial(array.__setitem__, rows, move(new, self))]

    def from_numpy(self, array: Array) -> Array:
        return array

    def to_numpy(self, array: Array) -> Array:
        return array

    def allocators(self, dtype: str) -> Allocators:
        type = to_numpy_dtype(dtype)

        def small(*shape: int) -> Array:
            return np.empty(shape, type)

        def large(shape: Shape) -> Array:
            # Rows and vector stores should not straddle cache lines.
            block = np.empty(math.prod(shape) * type.itemsize + _CACHE_LINE, np.uint8)
            return self._advise(np.ndarray(shape, type, block, -self.address(block) % _CACHE_LINE))

        if _native.locations((small(),)) is not None:
            return small, large
        return (
            lambda *sizes: self.readable(small(*sizes)),
            lambda shape: self.readable(large(shape)),
        )


class TorchPlace(Place):
    def __init__(self, device: Any) -> None:
        super().__init__(str(device))
        self._torch = torch = sys.modules["torch"]
        self._device = device
        if device.type == "cuda" and not torch.version.hip:
            self.driver, self.ordinal = "cuda", device.index
            if raw_stream := getattr(torch._C, "_cuda_getCurrentRawStream", None):
                self.get_stream = functools.partial(raw_stream, device.index)
            else:
                self.get_stream = lambda: torch.cuda.current_stream(device).cuda_stream
        elif device.type != "cpu":
            raise ValueError(f"tensors must be on the CPU or an NVIDIA GPU, got one on {device}")
        if exchange := getattr(torch.Tensor, "__dlpack_c_exchange_api__", None):
            types = torch.Tensor, torch.nn.Parameter, torch.UntypedStorage
            _native.register_torch(*types, vars(torch.autograd.forward_ad), exchange)

    def address(self, array: Array) -> int:
        return int(array.data_ptr())

    def is_dense(self, array: Array) -> bool:
        is_aligned = array.data_ptr() % array.element_size() == 0
        return bool(array.is_contiguous() and is_aligned and not array.is_neg())

    def copy(self, array: Array, dtype: str) -> Array:
        if array.data_ptr() % array.element_size() and array.is_contiguous():
            array = (
                array.reshape(-1).view(self._torch.uint8).clone().view(array.dtype).view_as(array)
            )
        result = self._torch.empty(array.shape, dtype=self._dtype(dtype), device=self._device)
        return result.copy_(array)

    def as_bytes(self, array: Array) -> Array:
        shape = (*array.shape[:-1], array.shape[-1] * array.element_size())
        return array.as_strided((array.numel(),), (1,)).view(self._torch.uint8).view(shape)

    def reinterpret(self, array: Array, dtype: str) -> Array:
        return array.view(self._dtype(dtype))

    def from_numpy(self, array: Array) -> Array:
        raw = np.array(array, order="C").view(f"i{array.itemsize}")
        dtype = self._dtype(name_of(array.dtype))
        with unwatched():
            return self._torch.from_numpy(raw).view(dtype).to(self._device)

    def to_numpy(self, array: Array) -> Array:
        raw = array.detach().cpu().view(self._dtype(f"int{8 * array.element_size()}"))
        return raw.numpy().view(to_numpy_dtype(name_of(array.dtype)))

    def allocators(self, dtype: str) -> Allocators:
        # A method of a tensor has less to parse than `torch.empty` with keywords.
        with unwatched():
            model = self._torch.empty(0, dtype=self._dtype(dtype), device=self._device)
        without_transforms = self._torch._C._DisableFuncTorch

        def large(shape: Shape) -> Array:
            # Under `torch.func.grad` even a new tensor would be a wrapper without memory.
            with without_transforms():
                return self._advise(model.new_empty(*shape or ((),)))

        if _native.locations((model,)) is None:
            return (
                lambda *sizes: self.readable(large(sizes)),
                lambda shape: self.readable(large(shape)),
            )
        if not self.driver:
            return model, large
        return model.new_empty, lambda shape: model.new_empty(*shape or ((),))

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        # Only in this mode can the tensors that were made in it be written.
        with unwatched(), self._torch.inference_mode():
            yield

    def plan_write(self, array: Array, rows: Array, new: Array) -> list[Callable[[], object]]:
        return [functools.partial(array.index_copy_, 0, self.from_numpy(rows), move(new, self))]

    def wait(self) -> None:
        self._torch.cuda.synchronize(self._device)

    def is_capturing(self) -> bool:
        if not self.driver:
            return False
        with self._torch.cuda.device(self._device):
            return bool(self._torch.cuda.is_current_stream_capturing())

    def _dtype(self, name: str) -> Any:
        return getattr(self._torch, name)


class Region(_native.View):
    """Dense memory that no array library describes."""

    def __init__(
        self,
        owner: object,
        address: int,
        dtype: str,
        shape: Shape,
        place: Place,
        scattered: bool = False,
    ) -> None:
        super().__init__(owner, address, TYPE_INDEX[dtype], shape, place.identity, scattered)
        self.dtype = dtype
        self.place = place

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * ITEM_SIZE[self.dtype]


NUMPY = NumPyPlace("cpu")


def intern(key: object, create: Callable[[], Place]) -> Place:
    return _places.get(key) or _places.setdefault(key, create())


def place_of(array: Array) -> Place:
    if isinstance(array, np.ndarray):
        return NUMPY
    if is_tensor(array):
        device = array.device
        return _places.get(device) or intern(device, lambda: TorchPlace(device))
    return array.place if isinstance(array, Region) else NUMPY


def move(array: Array, place: Place) -> Array:
    """`array` if it is at `place`, and otherwise its values there."""
    source = place_of(array)
    return array if source is place else place.from_numpy(source.to_numpy(array))


def to_host(array: Array) -> Array:
    """As a NumPy array, wherever it is."""
    return place_of(array).to_numpy(array)


def outline(array: Array) -> Array:
    """A NumPy array at the same addresses, which may be a device's and must not be read."""
    if isinstance(array, np.ndarray):
        return array
    size = ITEM_SIZE[name_of(array.dtype)]
    interface = {
        "version": 3,
        "data": (place_of(array).address(array), True),
        "typestr": f"|V{size}",
        "shape": tuple(array.shape),
        "strides": tuple(size * stride for stride in array.stride()) if is_tensor(array) else None,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def share_memory(first: Array, second: Array) -> bool:
    """Whether some byte belongs to both. Arrays that interleave share none."""
    devices = {(place.driver, place.ordinal) for place in map(place_of, (first, second))}
    if len(devices) > 1 or 0 in (*first.shape, *second.shape):
        return False
    return bool(np.shares_memory(outline(first), outline(second)))


def overlaps_itself(array: Array) -> bool:
    """Whether some byte belongs to two of its elements."""
    if 0 in array.shape:
        return False
    # Two such elements can be moved so that they share zeros up to where they first differ.
    rest = outline(array)
    while rest.ndim:
        if np.shares_memory(rest[:1], rest[1:]):
            return True
        rest = rest[0, ...]
    return False


def synchronize() -> None:
    """Waits for every GPU that RowQ has used, and raises any fault of this thread's calls.

    It also raises the faults that a thread left behind when it ended.
    """
    devices = [place.device for place in list(_places.values()) if place.driver]
    for device in devices:
        device.wait()
    for device in devices:
        device.take_fault()
