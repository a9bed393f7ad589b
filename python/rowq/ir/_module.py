"""Parsed IR: printing, pass pipelines and the stages of compilation."""

import contextlib
import functools
import os
import re
import shlex
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, Union

from .. import _native
from .._dtypes import to_choice
from .._native import Diagnostic as Diagnostic
from .._native import FunctionInfo as FunctionInfo
from ._builder import Function

STAGES = ("fused", "linalg", "vector", "lowered", "llvm", "asm")


class ForeignModule(Protocol):
    """A module of any package with MLIR's Python bindings, such as torch-mlir, JAX or IREE."""

    @property
    def operation(self) -> Any: ...


#: MLIR text or bytecode, a path to either, IR made here, or another package's module.
Source = Union[
    str, bytes, "os.PathLike[str]", Function, Sequence[Function], "Module", ForeignModule
]

#: Held while the compiler runs. A fork waits for it, so that no child inherits
#: LLVM's own locks from a thread that it does not have.
compiler_lock = threading.RLock()
os.register_at_fork(
    before=compiler_lock.acquire,
    after_in_parent=compiler_lock.release,
    after_in_child=compiler_lock._at_fork_reinit,  # type: ignore[attr-defined]
)


class CompileError(ValueError):
    """IR that does not parse, verify or compile."""

    def __init__(
        self,
        diagnostics: str,
        source: bytes,
        pipeline: str | None,
        records: Sequence[Diagnostic] = (),
    ) -> None:
        super().__init__(diagnostics, source, pipeline)
        self.diagnostics = diagnostics
        #: What the text in `diagnostics` says, as data.
        self.records = tuple(records)
        self.source = source
        #: The passes that failed, or None if the input itself is at fault.
        self.pipeline = pipeline

    @property
    def reason(self) -> str:
        """What the first error says, without its place."""
        errors = (record.message for record in self.records if record.severity == "error")
        return next(errors, self.diagnostics)

    @functools.cached_property
    def command(self) -> str:
        """A shell command that repeats the failure. Asking for it saves `source` to a file."""
        with tempfile.NamedTemporaryFile(prefix="rowq-", suffix=".mlir", delete=False) as file:
            file.write(self.source)
        return self._spell_command(file.name)

    def _spell_command(self, *files: str) -> str:
        passes = [f"--pass-pipeline={self.pipeline}"] if self.pipeline else []
        return shlex.join(["rowq-opt", *passes, *files])

    def __str__(self) -> str:
        # A diagnostic quotes its line, which may hold all of a model's weights.
        text = re.sub(r"(?m)^(.{2000}).+", r"\1...", self.diagnostics)
        if "command" in vars(self):
            return f"{text}\nTo repeat: {self.command}"
        return (
            f"{text}\nTo repeat, run this error's .command, "
            f"or give its .source to: {self._spell_command()}"
        )


@contextlib.contextmanager
def compiling(source: Callable[[], bytes], pipeline: str | None = None) -> Iterator[None]:
    """Holds the compiler, and raises its diagnostics as a `CompileError`."""
    with compiler_lock:
        try:
            yield
        except _native.DiagnosticError as error:
            if pipeline and not pipeline.lstrip().startswith("builtin.module("):
                pipeline = f"builtin.module({pipeline})"
            raise CompileError(str(error), source(), pipeline, error.records) from None


def _print_foreign(operation: Any) -> bytes:
    """Gives text, because upstream's dialects change their bytecode between versions of MLIR."""
    # Only the outermost op is printed with the resources and the symbols that it uses.
    if operation.parent is not None:
        raise TypeError(
            f"expected a whole module, got a {operation.name} inside a {operation.parent.name}"
        )
    return bytes(operation.get_asm(binary=True))


def to_bytes(source: Source) -> bytes:
    if isinstance(source, bytes):
        return source
    if isinstance(source, Module):
        return source.bytecode()
    if isinstance(source, os.PathLike):
        with open(source, "rb") as file:
            return file.read()
    if isinstance(source, str | Function):
        return str(source).encode()
    if isinstance(source, list | tuple) and all(isinstance(f, Function) for f in source):
        return "".join(map(str, source)).encode()
    if hasattr(operation := getattr(source, "operation", None), "get_asm"):
        return _print_foreign(operation)
    raise TypeError(f"expected MLIR text, bytecode, a path or a module, got {source!r:.80}")


def parse(source: bytes) -> _native.Module:
    with compiling(lambda: source):
        return _native.Module(source)


def check_text(value: str, what: str) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise TypeError(f"{what} must be a string without NUL, got {value!r}")
    return value


class Module:
    """A verified module. It never changes: `run` gives a new one."""

    def __init__(self, source: Source) -> None:
        self._module = parse(to_bytes(source))
        #: The remarks and warnings of the pipeline that made this module.
        self.diagnostics = ""
        #: The same remarks and warnings as data.
        self.records: tuple[Diagnostic, ...] = ()

    @property
    def functions(self) -> dict[str, FunctionInfo]:
        """The functions by name, in their order, each with its types and the names of its ops."""
        with compiler_lock:
            return {function.name: function for function in self._module.functions()}

    @property
    def ops(self) -> tuple[str, ...]:
        """The names of the ops in all functions, in the order of the text."""
        return tuple(op for function in self.functions.values() for op in function.ops)

    def print(self, *, generic: bool = False) -> str:
        """The text. Tools without the dialect can read the generic form."""
        with compiler_lock:
            return self._module.print(bool(generic))

    def bytecode(self) -> bytes:
        """The bytecode, for a RowQ on the same version of MLIR."""
        with compiler_lock:
            return self._module.bytecode()

    def run(self, pipeline: str) -> "Module":
        """Applies passes, written as for `rowq-opt --pass-pipeline`."""
        result = Module(self)
        with compiling(self.bytecode, check_text(pipeline, "pipeline")):
            result._module.run(pipeline)
            result.diagnostics = result._module.diagnostics()
            result.records = result._module.records()
        return result

    def emit(self, stage: str, target: str = "cpu", *, fuse: bool = True) -> str:
        """The text at one of `STAGES`. The target need not be this machine."""
        index = STAGES.index(to_choice(stage, "stage", STAGES))
        return self._emit(index, target, fuse).decode(errors="replace")

    def object_code(self, target: str = "cpu", *, fuse: bool = True) -> bytes:
        """An object file, or for a GPU the device image."""
        return self._emit(len(STAGES), target, fuse)

    def _emit(self, stage: int, target: str, fuse: bool) -> bytes:
        pipeline = _native.pipeline_text(check_text(target, "target"), bool(fuse))
        with compiling(self.bytecode, pipeline):
            self._module.set_tunings(_native.stored_tunings())
            return self._module.emit(stage, target, bool(fuse))

    def __str__(self) -> str:
        return self.print()

    def __reduce__(self) -> tuple[Any, ...]:
        return Module, (self.bytecode(),)
