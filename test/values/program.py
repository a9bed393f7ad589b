"""Builds one MLIR function together with its inputs and what to expect of it."""

import re
from dataclasses import dataclass

import ml_dtypes
import numpy as np

DTYPES = {
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
}


class Dynamic(int):
    """A size that the function's type leaves open."""


def like(size, value):
    """`value` as a size that is dynamic if `size` is."""
    return type(size)(value)


@dataclass
class Value:
    name: str
    shape: tuple
    element: str
    data: np.ndarray | None = None

    def __str__(self):
        return self.name

    @property
    def type(self):
        sizes = ["?" if isinstance(size, Dynamic) else str(size) for size in self.shape]
        return f"tensor<{'x'.join([*sizes, self.element])}>"


@dataclass
class Result:
    value: Value
    # Without it, the interpreter decides.
    expected: object = None
    # Takes the expected elements to the differences allowed. Without it, all bits must agree.
    # An infinite difference allows anything, except a finite number for one that is not.
    tolerance: object = None


def clause(template, value):
    """One optional part of an op."""
    return "" if value is None or value is False else template.format(value)


def listed(items):
    return ", ".join(map(str, items))


class Program:
    def __init__(self):
        self.inputs = []
        self.results = []
        self.ops = []
        # The exception that a call must raise, and a part of its message.
        self.error = None
        # Each takes all the results, and asserts what a comparison of elements cannot.
        self.checks = []
        self._values = {}

    def _add(self, shape, element, data=None):
        value = Value(f"%v{len(self._values)}", tuple(shape), element, data)
        self._values[value.name] = value
        return value

    def input(self, data, element, shape=None):
        """Adds an argument. By default the first size of a tensor is dynamic."""
        data = np.asarray(data)
        if data.dtype != DTYPES[element]:
            data = data.astype(DTYPES[element])
        if shape is None:
            shape = (*map(Dynamic, data.shape[:1]), *data.shape[1:])
        self.inputs.append(self._add(shape, element, data.reshape(shape)))
        return self.inputs[-1]

    def op(self, text, *results, types="({operands}) -> ({results})"):
        """Adds an op, given without its types; each result is a (shape, element) pair."""
        values = [self._add(*result) for result in results]
        operands = [self._values[name] for name in re.findall(r"%v\d+", text)]
        types = types.format(
            operands=listed(operand.type for operand in operands),
            results=listed(value.type for value in values),
        )
        suffix = types and f"\n      : {types}"
        self.ops.append(f"{listed(values)} = {' '.join(text.split())}{suffix}")
        return values[0] if len(values) == 1 else values

    def convert(self, value, element):
        """Widens to f32, or narrows from it."""
        if value.element == element:
            return value
        name = "extf" if element == "f32" else "truncf"
        types = "{operands} to {results}"
        return self.op(f"arith.{name} {value}", (value.shape, element), types=types)

    def returns(self, *values, expected=None, tolerance=None):
        self.results += [Result(value, expected, tolerance) for value in values]

    @property
    def arrays(self):
        return [value.data for value in self.inputs]

    @property
    def text(self):
        arguments = listed(f"{value}: {value.type}" for value in self.inputs)
        values = [result.value for result in self.results]
        types = listed(value.type for value in values)
        body = "\n  ".join([*self.ops, f"return {listed(values)} : {types}"])
        return f"func.func @main({arguments})\n    -> ({types}) {{\n  {body}\n}}\n"
