"""Whole modules as Python callables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from . import _cache, _native
from ._arrays import Role
from ._calls import Caller, Entry
from ._device import device_place
from ._dtypes import DTYPES
from ._places import Array, Place
from ._rows import PackedRows
from ._tracers import eager
from .ir import RowFormat
from .ir._module import Source, check_text, to_bytes


class TensorSpec(NamedTuple):
    """One argument or result. None is a dynamic size."""

    dtype: str
    shape: tuple[int | None, ...]
    is_scalar: bool


def _to_specs(specs: Sequence[_native.TensorSpec]) -> tuple[TensorSpec, ...]:
    return tuple(
        TensorSpec(spec.dtype, tuple(None if n < 0 else n for n in spec.shape), spec.is_scalar)
        for spec in specs
    )


class _Program(NamedTuple):
    """What all the functions of a module share."""

    executable: _native.Executable
    target: str
    #: For "cuda" and "vulkan": the device that host arrays go to, and the code for any device.
    home: Place | None = None
    load: Callable[[str], _native.Executable] | None = None


def _to_role(name: str, spec: TensorSpec) -> Role:
    if not DTYPES[spec.dtype].limits:
        return Role(name, (spec.dtype,), is_differentiable=True)
    signed = spec.dtype.removeprefix("u")
    return Role(name, (signed, "u" + signed), is_signless=True)


class CompiledFunction(Caller):
    """A function of a compiled module: arrays in, one array or a tuple of them out.

    A `PackedRows` is passed as its bytes. It is an error if the IR reads them in another format.
    """

    def __init__(
        self,
        program: _Program,
        index: int,
        name: str,
        arguments: Sequence[TensorSpec],
        results: Sequence[TensorSpec],
    ) -> None:
        super().__init__(
            [_to_role(f"argument {i} of {name!r}", spec) for i, spec in enumerate(arguments)]
        )
        self.name = name
        self.arguments = arguments
        self.results = results
        self._program, self._target = program, program.target
        self._entry = Entry(program.executable, index, [spec.dtype for spec in results])
        self._checked_formats: set[tuple[int, RowFormat]] = set()

    @eager
    def __call__(self, *arguments: Any, out: Any = None) -> Any:
        """Runs the function. `out` is an array for its result, or a tuple for several."""
        return self.run(None, arguments, out)

    def _adopt(self, index: int, value: Any, role: Role) -> Any:
        if not isinstance(value, PackedRows):
            return super()._adopt(index, value, role)
        if (index, value.row_format) not in self._checked_formats:
            attribute = f"#rowq.row_format{value.row_format}"
            self._entry.executable.check_row_format(self._entry.function, index, attribute)
            self._checked_formats.add((index, value.row_format))
        return super()._adopt(index, value.data, role)

    def _is_scalar(self, index: int, array: Array) -> bool:
        return self.arguments[index].is_scalar

    def _settle(self, found: Place) -> Place:
        driver = self._target.partition(":")[0]
        if driver == found.driver or (driver in ("cpu", "interpreter") and not found.driver):
            return found
        if found.driver:
            raise ValueError(
                f"{self.name!r} is compiled for {self._target}, but its arrays are on {found.name}"
            )
        return self._program.home or device_place(driver)

    def _find_entry(self, options: Any, arrays: Sequence[Array], place: Place) -> Entry:
        if self._program.load and place.target != self._target:
            return self._entry._replace(executable=self._program.load(place.target))
        return self._entry

    def __repr__(self) -> str:
        return f"<rowq function {self.name!r} for {self._target}>"


class CompiledModule(Mapping[str, CompiledFunction]):
    """The public functions of a module, as `module.name` or `module["name"]`.

    A module with one function can itself be called.
    """

    def __init__(self, program: _Program) -> None:
        self._functions = {
            f.name: CompiledFunction(
                program, i, f.name, _to_specs(f.arguments), _to_specs(f.results)
            )
            for i, f in enumerate(program.executable.signatures())
        }
        # Set on the instance, so that a function called `get` or `keys` is found too.
        vars(self).update({k: v for k, v in self._functions.items() if not k.startswith("_")})

    def __getitem__(self, name: str) -> CompiledFunction:
        if name not in self._functions:
            raise KeyError(f"there is no function {name!r} among {list(self._functions)}")
        return self._functions[name]

    def __getattr__(self, name: str) -> CompiledFunction:
        functions: dict[str, CompiledFunction] = vars(self).get("_functions", {})
        if name not in functions:
            raise AttributeError(f"there is no function {name!r} among {list(functions)}")
        return functions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)

    @eager
    def __call__(self, *arguments: Any, out: Any = None) -> Any:
        """Runs the module's only function."""
        if len(self._functions) != 1:
            raise TypeError(f"say which function to call, of {list(self._functions)}")
        (function,) = self._functions.values()
        return function.run(None, arguments, out)

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<rowq module with {', '.join(self._functions) or 'no functions'}>"


def compile(ir: Source, target: str = "cpu", *, fuse: bool = True) -> CompiledModule:
    """Compiles MLIR text, bytecode, a `pathlib.Path`, `rowq.ir` objects or a foreign module.

    `target` is "cpu", "cuda", "vulkan", "interpreter", or a chip as in "cpu:x86-64-v3".
    "cuda" and "vulkan" serve every such device, whatever its chip. Bad IR raises `CompileError`.
    """
    check_text(target, "target")
    source = to_bytes(ir)

    def load(target: str) -> _native.Executable:
        return _cache.load(source, target, bool(fuse))

    if target not in ("cuda", "vulkan"):
        return CompiledModule(_Program(load(target), target))
    home = device_place(target)
    return CompiledModule(_Program(load(home.target), home.target, home, load))
