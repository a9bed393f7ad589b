"""Calls of compiled functions.

A warm call is one lookup in the native module, keyed by the options and by each
operand's type, rank and place. Anything else comes here, where operands are checked
and converted. Only what has passed these checks is ever filed under a key.
"""

import abc
import contextlib
import functools
import itertools
import random
import sys
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _cache, _native, ir
from ._arrays import Role, adopt, check_tensor, is_literal, refuse_mask
from ._device import DeviceArray, DevicePlace
from ._dtypes import name_of
from ._native import dispatch, dispatch_new
from ._places import NUMPY, Array, Place, is_tensor, move, overlaps_itself, place_of, share_memory
from .ir._module import compiler_lock

#: How many CPU kernels the ops keep loaded. Each takes about 40 KiB and three memory mappings,
#: of which Linux allows a process 65,530.
MAX_CALLS = 8192

_evictable: list[tuple["Kernel", Hashable]] = []

#: Given a call's operands, asks for the rows that it will read from files that are still on disk.
Fetch = Callable[[tuple[Any, ...]], object]
FetchPlanner = Callable[[Any, Sequence[Array]], Fetch | None]


class Entry(NamedTuple):
    """One function of an executable."""

    executable: _native.Executable
    function: int
    result_dtypes: Sequence[str]
    #: The IR of an op of the API.
    source: bytes | None = None


class Recorded(NamedTuple):
    """A call on the CPU that can be repeated with other code."""

    source: bytes
    inputs: tuple[object, ...]
    bind: Callable[[_native.Executable], _native.Call]
    #: Keeps the code loaded for the next such call.
    executable: _native.Executable


#: By the thread whose calls they are.
_recordings: dict[int, list[Recorded]] = {}
_MAX_RECORDED = 16384


def forget_cpu_calls() -> None:
    """Has the next call of each op look for its kernel again."""
    with compiler_lock:
        while _evictable:
            op, key = _evictable.pop()
            del op._calls[key]


def record(work: Callable[[], object]) -> list[Recorded]:
    """Runs `work`, and gives the first calls of ops that this thread makes on the CPU."""
    thread = threading.get_ident()
    if thread in _recordings:
        raise RuntimeError("tune cannot be called from the work that is being tuned")
    try:
        calls = _recordings[thread] = []
        forget_cpu_calls()
        work()
        return calls
    finally:
        del _recordings[thread]


class _Operand(NamedTuple):
    name: str
    array: Array
    #: None if it can go anywhere: a list, or a scalar that is passed by value.
    place: Place | None


def check_out(out: Array) -> None:
    if is_tensor(out):
        check_tensor(out, "out")
        if out.requires_grad:
            raise ValueError("out requires grad, but RowQ computes no gradients")
    elif isinstance(out, np.ndarray):
        refuse_mask(out, "out")
        if not out.flags.writeable:
            raise ValueError("out is read-only")
    elif not isinstance(out, DeviceArray):
        raise TypeError(f"out must be an array, got {out!r:.80}")
    if not place_of(out).is_dense(out) and overlaps_itself(out):
        raise ValueError(
            f"out overlaps itself: elements of its shape {tuple(out.shape)} share memory"
        )


def _check_out_dtypes(out: Sequence[Array], dtypes: Sequence[str]) -> None:
    if out and len(out) != len(dtypes):
        raise TypeError(f"out has {len(out)} arrays for {len(dtypes)} results")
    for array, dtype in zip(out, dtypes):
        if name_of(array.dtype) != dtype:
            raise TypeError(f"out must be an array of {dtype}, got {name_of(array.dtype)}")


def _check_out_is_disjoint(out: Sequence[Array]) -> None:
    """For arrays that get a copy of the results, and so are not seen by the runtime."""
    for (i, first), (j, second) in itertools.combinations(enumerate(out), 2):
        if share_memory(first, second):
            raise ValueError(f"out[{j}] overlaps out[{i}]")


def _move(array: Array, place: Place) -> Array:
    if isinstance(place, DevicePlace) and not place_of(array).driver:
        return place.upload(array)
    return move(array, place)


def _store(out: Array, result: Array) -> Array:
    if tuple(out.shape) != tuple(result.shape):
        raise ValueError(f"out has the shape {tuple(out.shape)}, expected {tuple(result.shape)}")
    out[...] = _move(result, place_of(out))
    return out


class Caller(abc.ABC):
    """Checks and converts operands, and remembers a native call for each kind of them."""

    def __init__(self, roles: Sequence[Role]) -> None:
        self._roles = roles
        self._calls: dict[Hashable, _native.Call] = {}

    def run(self, options: Hashable, operands: tuple[Any, ...], out: Any = None) -> Any:
        """Gives the one result, or a tuple of them. `out` is the same, or None.

        No tracer sees this, so it is for functions marked `eager` and for custom ops.
        """
        if out is None:
            result = dispatch(self._calls, options, operands, ())
            return self._run_checked(options, operands, ()) if result is None else result
        out = out if isinstance(out, tuple) else (out,)
        try:
            result = dispatch(self._calls, options, operands, out)
            if result is None:
                result = self._run_checked(options, operands, out)
        except ir.CompileError:
            raise
        except ValueError as error:
            problem = getattr(error, "_tensor_problem", None)
            if problem and (message := self._reword(problem, operands)):
                raise ValueError(message) from None
            raise
        for array in out:
            if is_tensor(array):
                sys.modules["torch"].autograd.graph.increment_version(array)
        return result

    @abc.abstractmethod
    def _is_scalar(self, index: int, array: Array) -> bool:
        """Whether an operand is passed by value, from the host."""

    @abc.abstractmethod
    def _find_entry(self, options: Any, arrays: Sequence[Array], place: Place) -> Entry: ...

    def _reword(self, problem: _native.TensorProblem, operands: Sequence[Any]) -> str | None:
        """An error of the runtime about `out` in the caller's terms, if those differ."""
        return None

    def _settle(self, found: Place) -> Place:
        """Where to run, given where the operands are."""
        return found

    def _find_roles(self, options: Any) -> Sequence[Role]:
        return self._roles

    def _plan_fetch(self, options: Any, arrays: Sequence[Array]) -> Fetch | None:
        """None if the call reads all of each array."""
        return None

    def _note_filed(self, key: Hashable, place: Place) -> None:  # noqa: B027
        """Learns of a new call, under the compiler's lock."""

    def _adopt(self, index: int, value: Any, role: Role) -> _Operand:
        if value is None and role.is_optional:
            return _Operand(role.name, None, None)
        array = adopt(value, role)
        if self._is_scalar(index, array):
            return _Operand(
                role.name, _move(array, NUMPY) if place_of(array).driver else array, None
            )
        return _Operand(role.name, array, None if is_literal(value) else place_of(array))

    @staticmethod
    def _find_place(operands: Sequence[_Operand]) -> Place:
        """The one device among `operands`, or else the host."""
        placed = [(operand.name, operand.place) for operand in operands if operand.place]
        for name, device in placed:
            if device.driver:
                # RowQ uploads host arrays to its own devices; torch users do that themselves.
                uploads = isinstance(device, DevicePlace)
                for other, place in placed:
                    if place is not device and (place.driver or not uploads):
                        raise ValueError(f"{name} is on {device.name}, but {other} on {place.name}")
                return device
        return _find_host(operands)

    def _run_checked(self, options: Hashable, values: tuple[Any, ...], out: tuple[Any, ...]) -> Any:
        if len(values) != len(self._roles):
            raise TypeError(f"expected {len(self._roles)} arguments, got {len(values)}")
        roles = self._find_roles(options)
        operands = [self._adopt(index, value, roles[index]) for index, value in enumerate(values)]
        for array in out:
            check_out(array)
        everything = operands + [_Operand("out", array, place_of(array)) for array in out]
        found = self._find_place(everything)
        place = self._settle(found)

        # With host arrays among them, the call is as synchronous as one on the host.
        is_staged = isinstance(place, DevicePlace) and (
            found is not place or any(o.place and not o.place.driver for o in everything)
        )
        arrays = [operand.array for operand in operands]
        for index, array in enumerate(arrays):
            if place.driver and array is not None and not self._is_scalar(index, array):
                arrays[index] = _move(array, place)
        is_direct = all(
            place_of(array).driver == place.driver and place_of(array).is_dense(array)
            for array in out
        )
        if not is_direct:
            _check_out_is_disjoint(out)

        inputs = tuple(map(_readable, values, arrays))
        outputs = tuple(place_of(a).readable(a) for a in out) if is_direct else ()
        # The native module must not find a call whose results have yet to be moved.
        label = options if is_direct and not is_staged else (options, *(a.dtype for a in out), ...)
        call = self._find_call(
            _native.call_key(label, inputs, outputs), options, arrays, out, place
        )
        result = call.run(inputs, outputs)

        results = result if isinstance(result, tuple) else (result,)
        if is_staged:
            place.synchronize()
        if out:
            results = out if is_direct else tuple(map(_store, out, results))
        elif is_staged:
            results = tuple(_move(array, _find_host(everything)) for array in results)
        return results[0] if len(results) == 1 else results

    def _find_call(
        self,
        key: Hashable,
        options: Hashable,
        arrays: Sequence[Array],
        out: Sequence[Array],
        place: Place,
    ) -> _native.Call:
        try:
            if call := self._calls.get(key):
                return call
        except TypeError:
            # An option is a list or the like. Building the IR says which.
            self._find_entry(options, arrays, place)
            raise
        entry = self._find_entry(options, arrays, place)
        _check_out_dtypes(out, entry.result_dtypes)
        allocators = tuple(a for dtype in entry.result_dtypes for a in place.allocators(dtype))
        site = place.ordinal, place.get_stream, not place.driver
        fetch = self._plan_fetch(options, arrays)

        def bind(executable: _native.Executable) -> _native.Call:
            return _native.Call(executable, entry.function, allocators, *site, fetch)

        call = bind(entry.executable)
        with compiler_lock:
            # A call that is filed no longer passes through here.
            if _recordings and entry.source and not place.driver:
                calls = _recordings.get(threading.get_ident())
                if calls is not None and len(calls) < _MAX_RECORDED:
                    inputs = tuple(_readable(array, array) for array in arrays)
                    calls.append(Recorded(entry.source, inputs, bind, entry.executable))
                return call
            if key in self._calls:
                return self._calls[key]
            self._calls[key] = call
            self._note_filed(key, place)
        return call


def _find_host(operands: Sequence[_Operand]) -> Place:
    """Torch's place on the host if any array is there, or else NumPy's."""
    places = (place_of(operand.array) for operand in operands)
    return next((place for place in places if place is not NUMPY and not place.driver), NUMPY)


def _readable(value: Any, array: Array) -> object:
    if array is None:
        return None
    if type(value) is float and type(array) is np.ndarray and array.dtype == np.float64:
        return value
    return place_of(array).readable(array)


class Kernel(Caller):
    """An op of the Python API.

    `build` gets the options and then one `ir.Value` or None per operand, with every
    size dynamic, and returns the results.
    """

    def __init__(self, build: Callable[..., ir.Value | Sequence[ir.Value]], *roles: Role) -> None:
        super().__init__(roles)
        self._build = build
        self._built: set[Hashable] = set()
        self._planner: FetchPlanner | None = None
        #: Takes the options and the operands, and gives what `run` does if that is a single
        #: lookup, or else None. It has no frame of its own, which a small call would notice.
        self.try_warm = functools.partial(dispatch_new, self._calls, False)
        #: The same for an elementwise kernel on vectors, and arrays that all have one shape.
        self.try_warm_flat = functools.partial(dispatch_new, self._calls, True)

    def fetches(self, planner: FetchPlanner) -> FetchPlanner:
        """Marks the function that is this op's `_plan_fetch`."""
        self._planner = planner
        return planner

    def _plan_fetch(self, options: Any, arrays: Sequence[Array]) -> Fetch | None:
        return self._planner(options, arrays) if self._planner else None

    def _summarize(self, options: Hashable, operands: Sequence[Any]) -> Hashable:
        summary = [options]
        for role, operand in zip(self._roles, operands[:3]):
            dtype = None if operand is None else name_of(getattr(operand, "dtype", "float64"))
            summary.append(role.dtypes[0] if dtype in role.converts else dtype)
        return tuple(summary)

    def has_built(self, options: Hashable, operands: Sequence[Any]) -> bool:
        """Whether it has had these options, for the data and parameters that lead `operands`."""
        try:
            return self._summarize(options, operands) in self._built
        except TypeError:
            return False

    def _note_filed(self, key: Hashable, place: Place) -> None:
        # A GPU kernel stays, because a CUDA graph may still refer to it.
        if place.driver:
            return
        if len(_evictable) >= MAX_CALLS:
            # By any fixed order, a model that takes turns with one kernel too many loses all.
            op, old = _evictable.pop(random.SystemRandom().randrange(len(_evictable)))
            del op._calls[old]
        _evictable.append((self, key))

    def _is_scalar(self, index: int, array: Array) -> bool:
        return array.ndim == 0 and not place_of(array).driver

    def _reword(self, problem: _native.TensorProblem, operands: Sequence[Any]) -> str | None:
        if problem.role != "result":
            return None
        if not problem.other_role:
            return f"out {problem.text}"
        if problem.other_role == "result":
            return f"out[{problem.number}] {problem.text} out[{problem.other_number}]"
        names = [role.name for role, value in zip(self._roles, operands) if value is not None]
        return f"out {problem.text} {names[problem.other_number]}"

    def _find_entry(self, options: Any, arrays: Sequence[Array], place: Place) -> Entry:
        function = ir.Function(self._build.__name__.lstrip("_"))
        values: list[ir.Value | None] = []
        for index, array in enumerate(arrays):
            if array is None:
                values.append(None)
            elif place.driver and self._is_scalar(index, array):
                values.append(function.scalar(array.dtype))
            else:
                values.append(function.argument(array.dtype, [None] * array.ndim))
        built = self._build(options, *values)
        function.returns(*([built] if isinstance(built, ir.Value) else built))
        source = str(function).encode()
        try:
            executable = _cache.load(source, place.target)
        except ir.CompileError as error:
            # The verifier has refused an option, and the caller has never seen the IR.
            if error.pipeline is None:
                raise ValueError(error.reason) from None
            raise
        with contextlib.suppress(TypeError):
            self._built.add(self._summarize(options, arrays))
        dtypes = [spec.dtype for spec in executable.signatures()[0].results]
        return Entry(executable, 0, dtypes, source)


def kernel(*roles: Role) -> Callable[[Callable[..., ir.Value | Sequence[ir.Value]]], Kernel]:
    """Makes a `Kernel` of the function that builds its IR."""
    return lambda build: Kernel(build, *roles)


def declare(argument: ir.Value | None, width: int | None, dtype: str | None = None) -> None:
    """Says more about an argument before its first use: its last size, and its codes."""
    if argument is not None:
        if argument.rank:
            argument.shape = (*argument.shape[:-1], width)
        argument.dtype = dtype or argument.dtype


def run_any(
    op: Kernel,
    operands: Sequence[Any],
    likely: Sequence[Hashable],
    others: Iterable[Hashable],
    run: Callable[[Any, Any], Any],
    out: Any,
) -> Any:
    """Calls `run(options, out)` where a size of 0 or 1 lets several options do the same.

    Options that `op` has had before are best, since they need no compile. Failing those, all
    of `likely` are compiled, because there is no telling which the next size will need.
    """
    for options in itertools.chain(likely, others):
        if op.has_built(options, operands):
            return run(options, out)
    for options in likely[1:]:
        run(options, None)
    return run(likely[0], out)
