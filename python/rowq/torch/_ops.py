"""The custom ops, `torch.ops.rowq.*`.

Their arguments say all there is to know, so a saved program runs in any process that has
imported `rowq.torch`. lib/Torch defines the same ops for programs without Python.
"""

import functools
import json
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._compile import CompiledFunction, compile
from .._lookup import LookupOptions, look_up
from .._places import place_of
from .._products import check_columns, multiply
from .._table import Layout, Storage, new_record
from ..ir import RowFormat
from ._batch_lookup import BatchSpec, batched_embedding_bag

_library = torch.library.Library("rowq", "DEF")  # type: ignore[no-untyped-call]


def _define(schema: str, real: Callable[..., Any], fake: Callable[..., Any]) -> None:
    name = _library.define(schema)  # type: ignore[no-untyped-call]
    _library.impl(name, real, "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
    torch.library.register_fake(f"rowq::{name}", fake, lib=_library)


def is_plain_call(indices: Tensor) -> bool:
    """Whether nothing traces this call, so that it can skip the dispatcher's microseconds."""
    return (
        not torch.compiler.is_compiling()
        and type(indices) is Tensor
        and not indices.is_meta
        and not torch._C._len_torch_dispatch_stack()
        and not torch._C._is_tracing()
    )


def _refuse_gradient(weights: Tensor | None) -> None:
    if weights is not None and weights.requires_grad and torch.is_grad_enabled():
        raise ValueError(
            "per_sample_weights requires grad, but RowQ computes no gradients: "
            "detach it, or call under torch.no_grad()"
        )


def spell_format(format: RowFormat) -> str:
    return json.dumps(format[:3])


@functools.lru_cache(maxsize=1024)
def parse_layout(text: str) -> Layout:
    format = RowFormat(*json.loads(text))
    return Layout(format.columns, format)


@functools.lru_cache(maxsize=1024)
def _name_params(text: str) -> tuple[str, ...]:
    return tuple(field.name for field in RowFormat(*json.loads(text)).separate)


def _to_storage(rows: Tensor, params: Sequence[Tensor], format: str) -> Storage:
    if not params:
        return new_record(Storage, (parse_layout(format), rows, None, None, None, None))
    named = dict(zip(_name_params(format), params, strict=True))
    return Storage(parse_layout(format), rows, **named)


def embedding_bag(
    rows: Tensor,
    format: str,
    indices: Tensor,
    offsets: Tensor | None,
    weights: Tensor | None,
    row_map: Tensor | None,
    mode: str,
    include_last_offset: bool,
    padding_idx: int | None,
    bounds: str,
    dtype: torch.dtype,
) -> Tensor:
    storage = _to_storage(rows, (), format)
    layout = storage[0]
    settings = (layout, mode, include_last_offset, padding_idx, bounds, dtype, None, "reciprocal")
    options = new_record(LookupOptions, settings)
    result: Tensor = look_up(storage, options, indices, offsets, weights, row_map)
    return result


def _fake_embedding_bag(
    rows: Tensor,
    format: str,
    indices: Tensor,
    offsets: Tensor | None,
    weights: Tensor | None,
    row_map: Tensor | None,
    mode: str,
    include_last_offset: bool,
    padding_idx: int | None,
    bounds: str,
    dtype: torch.dtype,
) -> Tensor:
    _refuse_gradient(weights)
    if offsets is not None:
        bags: Sequence[int] = (offsets.shape[0] - int(include_last_offset),)
    else:
        bags = indices.shape if mode == "none" else indices.shape[:-1]
    return rows.new_empty((*bags, parse_layout(format).columns), dtype=dtype)


_LOOKUP = (
    "str format, Tensor indices, Tensor? offsets, Tensor? weights, Tensor? row_map, str mode, "
    "bool include_last_offset, int? padding_idx, str bounds, ScalarType dtype) -> Tensor"
)
_define("embedding_bag(Tensor rows, " + _LOOKUP, embedding_bag, _fake_embedding_bag)


def scaled_embedding_bag(
    rows: Tensor,
    params: Sequence[Tensor],
    format: str,
    indices: Tensor,
    offsets: Tensor | None,
    weights: Tensor | None,
    row_map: Tensor | None,
    *settings: Any,
) -> Tensor:
    """`embedding_bag` for a format with separate tensors, which `params` has in its order."""
    storage = _to_storage(rows, params, format)
    options = LookupOptions(storage.layout, *settings)
    result: Tensor = look_up(storage, options, indices, offsets, weights, row_map)
    return result


_define(
    "scaled_embedding_bag(Tensor rows, Tensor[] params, " + _LOOKUP,
    scaled_embedding_bag,
    lambda rows, params, *rest: _fake_embedding_bag(rows, *rest),
)


def linear(
    rows: Tensor,
    params: Sequence[Tensor],
    format: str,
    input: Tensor,
    bias: Tensor | None,
    candidates: Tensor | None,
    precision: str,
    dtype: torch.dtype,
) -> Tensor:
    """`rowq.linear`, on a table as `scaled_embedding_bag` takes it. It records no gradients."""
    if bias is not None and bias.requires_grad:
        bias = bias.detach()
    storage = _to_storage(rows, params, format)
    result: Tensor = multiply(storage, input, bias, candidates, precision, None, dtype)
    return result


def _dispatched_linear(*arguments: Any) -> Tensor:
    # Autograd forbids writing to a view that an op has made, as an in-place ReLU would.
    with torch._C._AutoDispatchBelowADInplaceOrView():
        return linear(*arguments)


def _fake_linear(
    rows: Tensor,
    params: Sequence[Tensor],
    format: str,
    input: Tensor,
    bias: Tensor | None,
    candidates: Tensor | None,
    precision: str,
    dtype: torch.dtype,
) -> Tensor:
    check_columns(input.shape, parse_layout(format).columns)
    scored = rows if candidates is None else candidates
    return rows.new_empty((*input.shape[:-1], scored.shape[0]), dtype=dtype)


def _prepare_linear_backward(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    rows, params, ctx.format, _, _, candidates, *_ = inputs
    ctx.save_for_backward(rows, candidates, *params)


def _linear_backward(ctx: Any, slope: Tensor) -> tuple[Any, ...]:
    """The table is a constant, but the layers before it and its bias may still train."""
    rows, candidates, *params = ctx.saved_tensors
    scored = torch.arange(rows.shape[0], device=rows.device) if candidates is None else candidates
    for_input = for_bias = None
    if ctx.needs_input_grad[3]:
        lookup = (scored, None, None, None, "none", False, None, "error", slope.dtype)
        for_input = slope @ torch.ops.rowq.scaled_embedding_bag(rows, params, ctx.format, *lookup)
    if ctx.needs_input_grad[4]:
        sums = slope.sum_to_size(scored.shape)
        for_bias = sums.new_zeros(rows.shape[0]).index_add(0, scored, sums)
    return None, [None] * len(params), None, for_input, for_bias, None, None, None


_define(
    "linear(Tensor rows, Tensor[] params, str format, Tensor input, Tensor? bias, "
    "Tensor? candidates, str precision, ScalarType dtype) -> Tensor",
    _dispatched_linear,
    _fake_linear,
)
torch.library.register_autograd(
    "rowq::linear", _linear_backward, setup_context=_prepare_linear_backward, lib=_library
)


def _fake_batched_embedding_bag(
    rows: Tensor,
    extents: Tensor,
    spec: str,
    indices: Tensor,
    offsets: Tensor,
    weights: Tensor | None,
    dtype: torch.dtype,
    *row_maps: Tensor | None,
) -> Tensor:
    _refuse_gradient(weights)
    formats, features, _, mode, *_ = BatchSpec(*json.loads(spec))
    if mode == "none":
        return rows.new_empty((indices.shape[0], formats[0][1]), dtype=dtype)
    width = sum(formats[table][1] for table in features)
    return rows.new_empty(((offsets.shape[0] - 1) // len(features), width), dtype=dtype)


_define(
    "batched_embedding_bag(Tensor rows, Tensor extents, str spec, Tensor indices, "
    "Tensor offsets, Tensor? weights, ScalarType dtype, Tensor? row_map=None, "
    "Tensor? row_map_starts=None) -> Tensor",
    batched_embedding_bag,
    _fake_batched_embedding_bag,
)


def compile_for(ir: str, device: torch.device) -> CompiledFunction:
    (function,) = compile(ir, place_of(torch.empty(0, device=device)).target).values()
    return function


# Nothing is evicted, because a CUDA graph may still refer to a kernel.
_compile_once = functools.cache(compile_for)


def _run(ir: str, arguments: list[Tensor], *_: object) -> list[Tensor]:
    results = _compile_once(ir, arguments[0].device).run(None, tuple(arguments))
    return list(results) if isinstance(results, tuple) else [results]


def _fake_run(
    ir: str, arguments: list[Tensor], sizes: list[int], ranks: list[int], dtypes: list[str]
) -> list[Tensor]:
    rest = iter(sizes)
    return [
        arguments[0].new_empty([next(rest) for _ in range(rank)], dtype=getattr(torch, dtype))
        for rank, dtype in zip(ranks, dtypes)
    ]


# One function of rowq IR. The last three arguments describe its results.
_define(
    "run(str ir, Tensor[] arguments, SymInt[] sizes, int[] ranks, str[] dtypes) -> Tensor[]",
    _run,
    _fake_run,
)
