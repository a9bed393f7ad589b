"""Functions under construction, and the pieces of syntax that ops share."""

from collections.abc import Iterable, Sequence

from .._dtypes import DTYPES, DTypeLike, to_dtype, to_integer

#: None is a dynamic size.
Shape = tuple[int | None, ...]
#: Per dimension, how many elements share a scale. None is the whole dimension.
Block = Sequence[int | None]


def _to_sizes(sizes: Iterable[int | None]) -> Shape:
    return tuple(None if size is None else to_integer(size, "a size") for size in sizes)


class Value:
    """A tensor in a function. Its dtype also says how its codes are read."""

    def __init__(self, function: "Function", name: str, dtype: DTypeLike, shape: Shape) -> None:
        self.function = function
        self.name = name
        self.dtype = to_dtype(dtype).name
        self.shape = shape

    @property
    def rank(self) -> int:
        """How many dimensions it has."""
        return len(self.shape)

    @property
    def type(self) -> str:
        """Its type as MLIR text, such as "tensor<?x4xf32>"."""
        sizes = "".join("?x" if size is None else f"{size}x" for size in self.shape)
        return f"tensor<{sizes}{DTYPES[self.dtype].mlir}>"

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<{self.name}: {self.type}>"


class Function:
    """Declare arguments, apply ops to them, then call `returns`. `str` gives the IR."""

    def __init__(self, name: str = "main") -> None:
        self.name = name
        self._arguments: list[Value | str] = []
        self._lines: list[str] = []
        self._results: tuple[Value, ...] = ()

    def argument(self, dtype: DTypeLike, shape: Iterable[int | None]) -> Value:
        """Adds a tensor argument. None is a dynamic size."""
        value = Value(self, f"%arg{len(self._arguments)}", dtype, _to_sizes(shape))
        for size in value.shape:
            if size is not None and size < 0:
                raise ValueError(f"a size must be None or at least 0, got {size}")
        self._arguments.append(value)
        return value

    def scalar(self, dtype: DTypeLike) -> Value:
        """Adds an argument that is passed by value, and gives it as a tensor of rank 0."""
        name = f"%arg{len(self._arguments)}"
        value = Value(self, f"%v{len(self._lines)}", dtype, ())
        self._arguments.append(f"{name}: {DTYPES[value.dtype].mlir}")
        self._lines.append(f"{value} = tensor.from_elements {name} : {value.type}")
        return value

    def returns(self, *results: Value) -> "Function":
        """Sets the results of the function, and gives the function."""
        self._results = self._own(results)
        return self

    def append(
        self,
        syntax: str,
        operands: Iterable[Value | None],
        *types: tuple[DTypeLike, Shape],
    ) -> list[Value]:
        """Adds an op that is written as `syntax : (operand types) -> result types`."""
        inputs = ", ".join(value.type for value in self._own(operands))
        stem = f"%v{len(self._lines)}"
        results = [Value(self, f"{stem}_{i}", *type) for i, type in enumerate(types)]
        outputs = ", ".join(value.type for value in results)
        self._lines.append(f"{join(*results)} = {syntax} : ({inputs}) -> ({outputs})")
        return results

    def _own(self, values: Iterable[Value | None]) -> tuple[Value, ...]:
        present = tuple(value for value in values if value is not None)
        for value in present:
            if not isinstance(value, Value):
                raise TypeError(f"expected an ir.Value, got {value!r}")
            if value.function is not self:
                raise ValueError(f"{value!r} belongs to the function {value.function.name!r}")
        return present

    def __str__(self) -> str:
        name = "".join(
            chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}"
            for byte in self.name.encode()
        )
        arguments = ", ".join(
            argument if isinstance(argument, str) else f"{argument}: {argument.type}"
            for argument in self._arguments
        )
        types = ", ".join(value.type for value in self._results)
        last = f"return {join(*self._results)} : {types}" if types else "return"
        body = "".join(f"  {line}\n" for line in (*self._lines, last))
        return f'func.func @"{name}"({arguments}) -> ({types}) {{\n{body}}}\n'


def join(*items: object) -> str:
    return ", ".join(str(item) for item in items if item is not None)


def clause(template: str, item: object) -> str:
    """`template` around `item`, or nothing if that is None."""
    return "" if item is None else " " + template.format(item)


def flag(keyword: str, is_set: bool) -> str:
    return " " + keyword if is_set else ""


def code_of(dtype: DTypeLike) -> str:
    code = to_dtype(dtype).code
    if code is None:
        raise TypeError(f"{dtype} is no code type")
    return f"<{code}>"


def block_clause(block: Block | None) -> str:
    if block is None:
        return ""
    return f" block [{join(*('?' if size is None else size for size in _to_sizes(block)))}]"


def range_clause(code_range: Sequence[int] | None) -> str:
    return "" if code_range is None else f" range [{join(*_to_sizes(code_range))}]"


def refine(shape: Shape, *others: Value | Shape | None) -> Shape:
    """`shape`, with leading sizes made static where one of `others` knows them."""
    sizes = list(shape)
    for other in others:
        known = other.shape if isinstance(other, Value) else other or ()
        for dim, size in enumerate(known[: len(sizes)]):
            if sizes[dim] is None:
                sizes[dim] = size
    return tuple(sizes)
