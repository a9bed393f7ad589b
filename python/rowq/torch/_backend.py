"""The `torch.compile` backend, and the same for exported programs."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import fx

from ._importer import Region, find_regions
from ._rewrite import find_bodies, rewrite


def _find_inductor_options(mode: str | None, options: Mapping[str, Any]) -> dict[str, Any] | None:
    for name in options:
        if name != "inductor":
            raise ValueError(f"the rowq backend has the one option 'inductor', got {name!r}")
    if mode is not None:
        return dict(torch._inductor.list_mode_options(mode))
    chosen = options.get("inductor", False)
    if not isinstance(chosen, bool | Mapping):
        raise TypeError(f"the option 'inductor' must be a bool or a dict, got {chosen!r}")
    return dict(chosen) if isinstance(chosen, Mapping) else {} if chosen else None


def _boxed(function: Callable[..., Any]) -> Callable[..., Any]:
    """In the form that AOTAutograd calls: with one list of arguments."""

    def call(arguments: list[Any]) -> Any:
        return function(*arguments)

    call._boxed_call = True  # type: ignore[attr-defined]
    return call


def _compile_forward(
    inductor: dict[str, Any] | None, module: fx.GraphModule, inputs: Sequence[Any]
) -> Callable[..., Any]:
    rewrite(module, can_guard=True, is_traced=inductor is not None)
    if inductor is None:
        return _boxed(module.forward)
    # The graph computes no gradients of its own, so Inductor gets it as an inference graph.
    with torch.no_grad():
        return _boxed(torch._inductor.compile(module, list(inputs), inductor))


def backend(
    module: fx.GraphModule,
    inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(model, backend="rowq")` calls.

    The rest of the graph runs eagerly. It goes to Inductor with `options={"inductor": True}`,
    with a dict of Inductor's options in place of True, or with a `mode`.
    """
    from torch._dynamo.backends.common import aot_autograd

    compile_forward = functools.partial(
        _compile_forward, _find_inductor_options(mode, options or {})
    )
    return aot_autograd(
        fw_compiler=compile_forward,
        bw_compiler=lambda backward, _: _boxed(backward.forward),
    )(module, inputs)


def _to_module(program: torch.export.ExportedProgram) -> fx.GraphModule:
    """A graph without mutation, in which torchao's ops look as they do to the backend."""
    if not isinstance(program, torch.export.ExportedProgram):
        raise TypeError(f"expected the result of torch.export.export, got {type(program).__name__}")
    known = torch.export.default_decompositions()
    used = {node.target for node in program.graph.nodes}
    table = {
        op: known[op] for op in used if getattr(op, "namespace", "") == "torchao" and op in known
    }
    module: fx.GraphModule = program.run_decompositions(table).module()
    return module


def lower(program: torch.export.ExportedProgram) -> fx.GraphModule:
    """A module that runs `program`, with its quantized parts as calls of RowQ kernels.

    It shares the program's weights, and can be exported or compiled again.
    """
    module = _to_module(program)
    rewrite(module, can_guard=False, is_traced=True)
    return module


def save_ir(program: torch.export.ExportedProgram, path: str | os.PathLike[str]) -> None:
    """Writes the quantized parts of `program` as unfused rowq IR, one function each."""
    module = _to_module(program)
    regions: list[Region] = []
    refusals: dict[fx.Node, str] = {}
    for part in dict.fromkeys((module, *find_bodies(module))):
        found, refused = find_regions(part.graph, can_guard=False)
        regions += found
        refusals |= refused
    if not regions:
        reasons = "".join(f"; {node.name}: {reason}" for node, reason in refusals.items())
        raise ValueError(f"the program has no quantized op that RowQ takes{reasons}")
    functions = []
    for index, region in enumerate(regions):
        region.name = f"region_{index}"
        functions.append(region.describe_interface() + str(region))
    Path(path).write_text("\n".join(functions), encoding="ascii")
