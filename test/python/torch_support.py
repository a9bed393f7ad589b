"""Helpers of the tests of `rowq.torch`. Importing this skips a test file without PyTorch."""

import importlib
import warnings

import pytest
import support

import rowq

torch = pytest.importorskip("torch")
importlib.import_module("rowq.torch")
importlib.import_module("torch.ao.quantization.fx._decomposed")

qd = torch.ops.quantized_decomposed
W = torch.from_numpy(support.W)
INT8 = (-128, 127, torch.int8)
UINT8 = (0, 255, torch.uint8)


def normal(*shape, seed=0):
    return torch.from_numpy(support.normal(*shape, seed=seed))


def codes(*shape, dtype=torch.int8, seed=0):
    limits = torch.iinfo(dtype)
    return torch.from_numpy(support.integers(limits.min, limits.max + 1, *shape, seed=seed)).to(
        dtype
    )


def scales(*shape, seed=0):
    return normal(*shape, seed=seed).abs() / 50 + 0.01


def ragged(rows, bags=9, seed=0):
    return tuple(map(torch.from_numpy, support.ragged(rows, bags, seed=seed)))


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-4)


def assert_equal(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def compile(model, **options):
    torch._dynamo.reset()
    return torch.compile(model, backend=rowq.torch.backend, fullgraph=True, **options)


def run_compiled(model, *inputs, **options):
    """The result of the backend, and its report."""
    with torch.no_grad(), rowq.torch.explain() as report:
        return compile(model, **options)(*inputs), report


def check(model, *inputs, expect, compare=assert_close, **options):
    """Compares the backend with eager mode. `expect` has a text for each line of the report."""
    found, report = run_compiled(model, *inputs, **options)
    assert_report(report, expect)
    with torch.no_grad():
        compare(found, model(*inputs))
    return found


def check_both(model, *inputs, expect, compare=assert_close):
    """`check`, and the same through torch.export."""
    check(model, *inputs, expect=expect, compare=compare)
    module = model if isinstance(model, torch.nn.Module) else Function(model)
    with torch.no_grad(), rowq.torch.explain() as report:
        compare(rowq.torch.lower(torch.export.export(module, inputs))(*inputs), model(*inputs))
    assert_report(report, expect)


def assert_report(report, expect):
    lines = [f"{finding.status}: {finding.detail}" for finding in report]
    assert len(lines) == len(expect), str(report)
    for line, text in zip(lines, expect):
        status, _, detail = text.partition(": ")
        assert line.startswith(status) and detail in line, str(report)


def convert(model, *arguments, **options):
    """Fails if anything is left unconverted."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", rowq.torch.ConversionWarning)
        return rowq.torch.convert(model, *arguments, **options)


class Function(torch.nn.Module):
    """A module around a function, whose first arguments are buffers."""

    def __init__(self, function, **buffers):
        super().__init__()
        self.function = function
        for name, value in buffers.items():
            self.register_buffer(name, value)

    def forward(self, *inputs):
        return self.function(*self._buffers.values(), *inputs)
