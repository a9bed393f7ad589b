"""What all tables have in common, whichever way they hold their values."""

import abc
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from ._arrays import adopt, floats
from ._dtypes import DTypeLike, name_of, to_integer
from ._params import Block, is_zero, shape_of
from ._places import Array, Shape, place_of
from ._tracers import eager
from .ir import RowFormat

if TYPE_CHECKING:
    from ._packed import PackedRows

_T = TypeVar("_T", bound="Table")

FLOAT_TABLE = floats("table", is_differentiable=True)


#: Makes a named tuple of a tuple. Its own constructor would take a sixth of a tiny call.
new_record = tuple.__new__


class Layout(NamedTuple):
    """What a kernel knows of a table when it is compiled."""

    columns: int
    #: For packed rows.
    format: RowFormat | None = None
    #: For one code per element.
    dtype: str | None = None
    #: What one scale covers, unless `format` says so.
    block: Block = None


class Storage(NamedTuple):
    """A table as kernels take it."""

    layout: Layout
    data: Any
    scale: Any = None
    zero_point: Any = None
    bias: Any = None
    tensor_scale: Any = None


class Table:
    """Rows of values, held as codes and their parameters.

    `PackedRows`, `RowCodes` and `Quantized` are tables. Whatever takes a table also takes an
    array of floats.
    """

    #: If it is set, the parameters that it shares with rows outside it, as a view may.
    __slots__ = ("_borrowed",)
    _borrowed: frozenset[str]

    _kinds: ClassVar[dict[str | None, type["Table"]]] = {}
    #: What its description calls the class. Packed rows need no such word.
    _KIND: ClassVar[str | None]
    #: The keys that a description and the arrays must have, and then those that they may have.
    _SETTINGS: ClassVar[tuple[tuple[str, ...], tuple[str, ...]]]
    _ARRAYS: ClassVar[tuple[tuple[str, ...], tuple[str, ...]]]

    def __init_subclass__(cls) -> None:
        if "_KIND" in vars(cls):
            Table._kinds[cls._KIND] = cls

    if TYPE_CHECKING:

        @property
        def _storage(self) -> Storage: ...

    @property
    @abc.abstractmethod
    def shape(self) -> Shape:
        """The shape of the values that the table stands for."""

    @abc.abstractmethod
    def dequantize(self, dtype: DTypeLike = "float32", *, out: Array = None) -> Array:
        """Decodes the whole table to floats of `dtype`."""

    @abc.abstractmethod
    def _list_arrays(self) -> dict[str, Any]:
        """The data, and then its parameters. Those may be numbers, or None."""

    @abc.abstractmethod
    def _list_settings(self) -> dict[str, Any]:
        """The keywords of the constructor that are not arrays."""

    @abc.abstractmethod
    def _rebuild(self: _T, data: Array, **params: Any) -> _T:
        """A table with the same settings."""

    def _find_height(self, name: str) -> int | None:
        """How many rows share an entry of the parameter `name`, or None if all do."""
        return 1

    def _owns(self, name: str) -> bool:
        """Whether each row has its own entries in the array `name`."""
        if name == "data":
            return True
        is_shared = name in getattr(self, "_borrowed", ()) or self._find_height(name) != 1
        return bool(shape_of(self._list_arrays().get(name))) and not is_shared

    @staticmethod
    def of(value: Any, name: str = "table") -> "Table":
        """`value` if it is a table, and for an array of floats a table over the same memory."""
        if isinstance(value, Table):
            return value
        values = adopt(value, FLOAT_TABLE._replace(name=name))
        if values.ndim == 0:
            raise ValueError(f"{name} must have at least 1 dimension, got 0")
        build: Callable[..., Table] = Table._kinds[None]
        data = place_of(values).as_bytes(values)
        return build(data, name_of(values.dtype), columns=values.shape[-1])

    @property
    def _arrays(self) -> tuple[Any, ...]:
        return tuple(self._list_arrays().values())

    @property
    def nbytes(self) -> int:
        """The size of its arrays. Single values do not count."""
        return sum(int(array.nbytes) for array in self._arrays if shape_of(array))

    def arrays(self) -> dict[str, Array]:
        """Its arrays, without a copy: "data", which is the rows or codes, and its parameters."""
        return {
            name: array if shape_of(array) else self._bring(array)
            for name, array in self._list_arrays().items()
            if array is not None and not (name == "zero_point" and is_zero(array))
        }

    def _bring(self, value: Any) -> Array:
        """A single value as an array beside the data."""
        source, place = place_of(value), place_of(self._arrays[0])
        if source is place and hasattr(value, "reshape") and not isinstance(value, np.generic):
            return value
        return place.from_numpy(np.asarray(source.to_numpy(value)))

    def describe(self) -> dict[str, Any]:
        """What `from_arrays` needs besides `arrays()`. It can be written as JSON."""
        return ({"kind": self._KIND} if self._KIND else {}) | self._list_settings()

    @staticmethod
    def from_arrays(description: Mapping[str, Any], arrays: Mapping[str, Array]) -> "Table":
        """The table that has this `describe()` and these `arrays()`. They are not copied."""
        for name, value in (("description", description), ("arrays", arrays)):
            if not isinstance(value, Mapping):
                raise TypeError(f"{name} must be a dict, got {value!r:.80}")
        settings, params = dict(description), dict(arrays)
        kind = settings.pop("kind", None)
        if not isinstance(kind, str | None) or kind not in Table._kinds:
            known = ", ".join(sorted(filter(None, Table._kinds)))
            raise ValueError(f"a table's kind must be absent or one of {known}; got {kind!r:.80}")
        cls = Table._kinds[kind]
        _check_keys(settings, *cls._SETTINGS, f"the description of a {cls.__name__}")
        _check_keys(params, *cls._ARRAYS, f"the arrays of a {cls.__name__}")
        build: Callable[..., Table] = cls
        return build(params.pop("data"), **params, **settings)

    def map_arrays(self: _T, function: Callable[[Array], Array]) -> _T:
        """The same table with each array passed through `function`, such as `torch.Tensor.cuda`."""
        params = self._list_arrays()
        data = function(params.pop("data"))
        for name, param in params.items():
            # A single value on the host serves every device.
            if shape_of(param) or place_of(param).driver:
                params[name] = function(param)
        result = self._rebuild(data, **params)
        if hasattr(self, "_borrowed"):
            result._borrowed = self._borrowed
        return result

    @eager
    def update(self, indices: Array, values: "Array | Table", *, scheme: str | None = None) -> None:
        """Replaces the rows at `indices` in place, with floats or with rows of the same format.

        If an index is repeated, its last row is kept. After a bad index or row, nothing has
        changed. A call in another thread sees all of the update or none of it. `scheme` is as
        for `choose_qparams`, where rows have scales of their own in a separate array.
        """
        from ._update import update

        update(self, indices, values, scheme)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a table of 0 dimensions has no length")
        return self.shape[0]

    def __getitem__(self: _T, rows: slice | int) -> _T:
        """`table[a:b]`, over the same memory. `table[i]` is one matrix of a stack of them."""
        start, stop = self._find_rows(rows)
        taken = self._list_arrays()
        for name, array in taken.items():
            if not shape_of(array):
                continue
            height = 1 if name == "data" else self._find_height(name)
            place = place_of(array)
            if height is None:
                part = array
            elif isinstance(rows, slice) and (start % height or stop % height):
                raise ValueError(
                    f"{height} rows share each {name}, so a slice must start and stop at "
                    f"multiples of that; got {start}:{stop}"
                )
            else:
                part = place.view_rows(array, start // height, -(-stop // height))
            taken[name] = part if isinstance(rows, slice) else part.reshape(tuple(part.shape[1:]))
        # A view of the rows beside a copy of their scales would be wrong after an update.
        parts = {name: part for name, part in taken.items() if shape_of(part)}
        taken |= zip(parts, place_of(taken["data"]).make_bindable(list(parts.values())))
        view = self._rebuild(taken.pop("data"), **taken)
        # The shape of one row's scale does not show that others share it.
        if borrowed := frozenset(name for name in parts if not self._owns(name)):
            view._borrowed = borrowed
        return view

    # Without this, Python would iterate with `__getitem__`.
    __iter__ = None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """To NumPy a table is one object, and not the sequence that it would take it for."""
        holder = np.empty((), object)
        holder.fill(self)
        return holder

    def _find_rows(self, rows: slice | int) -> tuple[int, int]:
        shape = self.shape
        if len(shape) < 2:
            raise ValueError(f"only a table of 2 or more dimensions has rows to take, got {shape}")
        if isinstance(rows, slice):
            start, stop, step = rows.indices(shape[0])
            if step != 1:
                raise ValueError(f"a slice of a table must have the step 1, got {step}")
            return start, max(start, stop)
        if len(shape) == 2:
            raise TypeError(
                f"a table takes a slice of its rows, got {rows!r:.80}: "
                "rowq.embedding gives the values of any rows"
            )
        index = to_integer(rows, "a table's index")
        if not -shape[0] <= index < shape[0]:
            raise IndexError(f"index {index} is out of range for {shape[0]} matrices")
        return index % shape[0], index % shape[0] + 1

    def _as_packed(self, name: str = "table") -> "PackedRows":
        """The same memory as rows whose format alone says how they are read."""
        from ._packed import spell_out

        if len(self.shape) != 2:
            raise ValueError(f"{name} must have 2 dimensions, got {len(self.shape)}")
        return spell_out(self)


def _check_keys(
    given: Mapping[str, Any], needed: tuple[str, ...], optional: tuple[str, ...], what: str
) -> None:
    if not set(needed) <= given.keys() <= {*needed, *optional}:
        extras = f", and may have {', '.join(optional)}" if optional else ""
        raise ValueError(f"{what} must have {', '.join(needed)}{extras}; got {list(given)!r:.200}")
