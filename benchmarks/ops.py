"""Quantize, mul and per-tensor bags, in cache and from DRAM: RowQ against PyTorch.

Every contender allocates its result. The last column is the bytes that the op must
read and write per second, as a share of what one copy or sum achieves from DRAM.
"""

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import bags
import harness
import pages
import torch
import torch.ao.quantization.fx._decomposed

import rowq

COLUMNS = 128
QUANTIZED, DECOMPOSED = torch.ops.quantized, torch.ops.quantized_decomposed
INT8 = (-128, 127, torch.int8)
FP8 = torch.float8_e4m3fn


class Case(NamedTuple):
    """RowQ first, then its peers."""

    contenders: dict[str, Callable[..., object]]
    bytes_moved: int
    draw: Callable[[], tuple[Any, ...]] = tuple


def check_codes(found: torch.Tensor, expected: torch.Tensor) -> None:
    """A peer's formula may round the other way on a boundary, but only there."""
    differs = found.view(torch.uint8) != expected.view(torch.uint8)
    assert differs.count_nonzero() <= found.numel() / 100, "the results differ"


def rowwise(format: str, x: torch.Tensor) -> Case:
    name = {"int8": "byte", "int4": "4bit", "int2": "2bit"}[format]
    peer = functools.partial(getattr(QUANTIZED, f"embedding_bag_{name}_prepack"), x)
    ours = functools.partial(rowq.quantize_rows, x, format)
    assert torch.equal(ours().data, peer())
    return Case({"rowq": ours, "prepack": peer}, x.nbytes + ours().nbytes)


def mul(dtype: torch.dtype, broadcast: bool, x: torch.Tensor) -> Case:
    a = torch.quantize_per_tensor(x, 0.03, 100, dtype)
    b = torch.quantize_per_tensor(x[0] if broadcast else x, 0.05, 60, dtype)
    sides = [rowq.Quantized(t.int_repr(), t.q_scale(), t.q_zero_point()) for t in (a, b)]
    ours = functools.partial(rowq.mul, *sides, out_scale=0.1, out_zero_point=7)
    peer = functools.partial(QUANTIZED.mul, a, b, 0.1, 7)
    assert torch.equal(ours().codes, peer().int_repr())
    pages.require_equal_inputs(rowq=sides, pytorch=(a, b))
    return Case({"rowq": ours, "quantized.mul": peer}, 2 * a.nbytes + b.nbytes)


def mul_of_large_codes(x: torch.Tensor) -> Case:
    """PyTorch's results wrap here, so RowQ's are compared with the formula."""
    a = torch.quantize_per_tensor(x, 1e-8, 100, torch.qint32)
    side = rowq.Quantized(a.int_repr(), 1.0, 100)
    ours = functools.partial(rowq.mul, side, side, out_scale=2.0**30)
    exact = ((side.codes.long() - 100).square().float() / 2**30).round()
    assert torch.equal(ours().codes, exact.int())
    peer = functools.partial(QUANTIZED.mul, a, a, 1e-7, 0)
    return Case({"rowq": ours, "quantized.mul": peer}, 2 * a.nbytes)


def against_formula(
    x: torch.Tensor,
    ours: Callable[[], Any],
    formula: Callable[[torch.Tensor], Any],
    **others: Callable[[], object],
) -> Case:
    torch.compiler.reset()
    eager, compiled = (functools.partial(f, x) for f in (formula, torch.compile(formula)))
    for peer in (eager, compiled):
        result = peer()
        check_codes(ours().codes, result[0] if isinstance(result, tuple) else result)
    contenders = {"rowq": ours, "eager": eager, "compiled": compiled, **others}
    return Case(contenders, x.nbytes + x.numel())


def per_tensor(x: torch.Tensor) -> Case:
    return against_formula(
        x,
        lambda: rowq.quantize(x, 0.03, 5, dtype="int8"),
        lambda x: DECOMPOSED.quantize_per_tensor(x, 0.03, 5, *INT8),
        native=lambda: torch.quantize_per_tensor(x, 0.03, 5, torch.qint8),
    )


def per_axis(axis: int, x: torch.Tensor) -> Case:
    scale, zero = torch.rand(x.shape[axis]) / 50 + 0.02, torch.randint(9, (x.shape[axis],))
    params = scale.unsqueeze(1 - axis), zero.unsqueeze(1 - axis)
    return against_formula(
        x,
        lambda: rowq.quantize(x, *params, dtype="int8"),
        lambda x: DECOMPOSED.quantize_per_channel(x, scale, zero, axis, *INT8),
        native=lambda: torch.quantize_per_channel(x, scale, zero, axis, torch.qint8),
    )


def fp8_per_tensor(x: torch.Tensor) -> Case:
    return against_formula(
        x,
        lambda: rowq.quantize(x, 0.01, dtype=FP8),
        lambda x: (x * 100.0).clamp(-448, 448).to(FP8),
    )


def fp8_rowwise(x: torch.Tensor) -> Case:
    def formula(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        factor = 448 / x.abs().amax(1, keepdim=True).clamp(min=1e-12)
        return (x * factor).clamp(-448, 448).to(FP8), 1 / factor

    return against_formula(x, lambda: rowq.quantize_rows(x, "fp8", packed=False), formula)


def has_torchao_kernel() -> bool:
    try:
        import torchao  # noqa: F401
    except ImportError:
        return False
    return bool(
        torch._C._dispatch_has_kernel_for_dispatch_key("torchao::_scaled_embedding_bag", "CPU")
    )


def per_tensor_bag(dtype: torch.dtype, x: torch.Tensor) -> Case:
    """Against torchao's kernel, or where its build has none, FBGEMM's 8-bit rows."""
    rows, count = 4 * len(x), 2048 * 40
    codes = torch.from_numpy(bags.allocate(rows, COLUMNS))
    bags.repeat_rows(rowq.quantize(x[:4096], 0.03, dtype=dtype).codes.view(torch.uint8), codes)
    table = rowq.Quantized(codes.view(dtype), 0.03)
    offsets = torch.arange(0, count + 1, 40, dtype=torch.int32)

    def ours(indices: torch.Tensor) -> Any:
        return rowq.embedding_bag(table, indices, offsets, mode="sum", include_last_offset=True)

    indices = bags.uniform(rows, count)
    expected = (codes[indices].view(dtype).float() * 0.03).view(-1, 40, COLUMNS).sum(1)
    torch.testing.assert_close(ours(indices), expected, rtol=1e-4, atol=1e-4)
    contenders: dict[str, Callable[..., object]] = {"rowq": ours}
    if has_torchao_kernel():
        rest = offsets, torch.tensor([0.03]), 1.0, 0, True, torch.float32
        peer = torch.ops.torchao._scaled_embedding_bag
        contenders["torchao"] = lambda indices: peer(table.codes, indices, *rest)
    else:
        data, peer = bags.make_table("int8", rows, COLUMNS).data, bags.FBGEMM["int8"]
        pages.require_equal_inputs(rowq=table, fbgemm=data)
        rest = offsets, False, 0, False, None, None, True
        contenders["fbgemm"] = lambda indices: peer(data, indices, *rest)
    moved = count * (COLUMNS + 4) + expected.nbytes
    return Case(contenders, moved, lambda: (bags.uniform(rows, count),))


def list_cases() -> Iterator[tuple[str, str, Callable[[torch.Tensor], Case]]]:
    for format in ("int8", "int4", "int2"):
        yield "rowwise", format, functools.partial(rowwise, format)
    yield "mul", "uint8", functools.partial(mul, torch.quint8, False)
    yield "mul", "int8", functools.partial(mul, torch.qint8, False)
    yield "mul", "int32", functools.partial(mul, torch.qint32, False)
    yield "wrapping mul", "int32", mul_of_large_codes
    yield "mul", "uint8 by a row", functools.partial(mul, torch.quint8, True)
    yield "affine", "per tensor", per_tensor
    yield "affine", "per token", functools.partial(per_axis, 0)
    yield "affine", "per channel", functools.partial(per_axis, 1)
    yield "fp8", "per tensor", fp8_per_tensor
    yield "fp8", "rowwise", fp8_rowwise
    yield "bag", "int8", functools.partial(per_tensor_bag, torch.int8)
    yield "bag", "fp8", functools.partial(per_tensor_bag, FP8)


def measure_bandwidth(x: torch.Tensor) -> float:
    """Bytes per second, of the faster of a copy and a sum."""
    target = torch.zeros_like(x)
    times = harness.race({"copy": lambda: target.copy_(x), "sum": x.sum}, 0)
    return max(2 * x.nbytes / times["copy"], x.nbytes / times["sum"])


def main() -> None:
    parser = harness.make_parser(__doc__)
    parser.add_argument("--dram-mib", type=int, default=192, help="the size of a large input")
    options = harness.parse(parser)
    warnings.filterwarnings("ignore", ".*deprecated")

    report = harness.Report(options)
    large = torch.randn((options.dram_mib << 20) // (4 * COLUMNS), COLUMNS)
    inputs = {"cache": large[:1024].clone(), "dram": large}
    for threads in options.threads:
        harness.set_threads(threads)
        bandwidth = measure_bandwidth(large)
        print(f"{threads} threads: memory bandwidth {bandwidth / 1e9:.1f} GB/s")
        for group, variant, make in list_cases():
            for size, x in inputs.items():
                if options.selects(name := f"{group} {variant} {size}"):
                    case = make(x)
                    times = harness.race(case.contenders, options.seconds, case.draw)
                    share = case.bytes_moved / times["rowq"] / bandwidth
                    report.add(group, name, times, list(times)[1:], bandwidth=share)
    report.finish()


if __name__ == "__main__":
    main()
