"""Keeps PyTorch's tracers from taking the result of a call for a constant.

Kernels read and write memory behind PyTorch's back. So a function that runs one on tensors
is shown to function modes, runs as it is between Dynamo's graphs, and refuses all else that
watches operators. `rowq.torch` has the modules and custom ops that tracers can record.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar, cast

from . import _native

_F = TypeVar("_F", bound=Callable[..., Any])


def is_tensor(value: object) -> bool:
    """Whether `value` is torch's, without importing torch."""
    tensor = getattr(sys.modules.get("torch"), "Tensor", None)
    return tensor is not None and isinstance(value, tensor)


def _find_probes() -> tuple[Callable[..., object], ...] | None:
    """What the native module asks before each call. None while torch is half imported."""
    try:
        native = sys.modules["torch"]._C
        return (
            native._dynamo.eval_frame.set_eval_frame,
            native._is_tracing,
            native._len_torch_dispatch_stack,
            native._is_torch_function_mode_enabled,
        )
    except AttributeError:
        return None


_native.set_probe_finder(_find_probes)


def _holds_tensor(value: object) -> bool:
    """Tables list their arrays as `_arrays`."""
    parts = value if isinstance(value, tuple) else getattr(value, "_arrays", None)
    return any(map(_holds_tensor, parts)) if isinstance(parts, tuple) else is_tensor(value)


def _find_tracer() -> str | None:
    """The name of what would miss a call that goes around PyTorch's dispatcher."""
    native = sys.modules["torch"]._C
    if native._is_tracing():
        return "torch.jit.trace"
    keys, is_excluded = native.DispatchKey, native._dispatch_tls_is_dispatch_key_excluded
    if (count := native._len_torch_dispatch_stack()) and not is_excluded(keys.Python):
        return type(native._get_dispatch_stack_at(count - 1)).__name__
    if native._dispatch_tls_is_dispatch_key_included(keys.PreDispatch):
        return None if is_excluded(keys.PreDispatch) else "torch.export or make_fx"
    return None


def _refuse_tracer(what: str) -> None:
    if tracer := _find_tracer():
        raise RuntimeError(
            f"{tracer} cannot record {what}: "
            "use the modules of rowq.torch, or make the call in a torch.library.custom_op"
        )


def eager(function: _F) -> _F:
    """Marks a public function or method that runs kernels."""

    def when_watched(*arguments: Any, **options: Any) -> Any:
        if _holds_tensor((*arguments, *options.values())):
            _refuse_tracer(f"rowq's {function.__qualname__} on tensors")
            torch = sys.modules["torch"]
            if torch._C._is_torch_function_mode_enabled():
                return torch.overrides.handle_torch_function(wrapper, (), *arguments, **options)
        return function(*arguments, **options)

    native = functools.update_wrapper(_native.Eager(function, when_watched), function)

    @functools.wraps(function)
    def method(*arguments: Any, **options: Any) -> Any:
        return native(*arguments, **options)

    # Dynamo binds `self` only to Python's own functions, except in a call of the object itself.
    is_method = "." in function.__qualname__ and function.__name__ != "__call__"
    wrapper = cast(_F, method if is_method else native)
    return wrapper


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """For making RowQ's own tensors, which must be real and outlive any mode or transform."""
    native = sys.modules["torch"]._C
    with native.DisableTorchFunction(), native._DisableTorchDispatch(), native._DisableFuncTorch():
        yield


def refuse_traced_items(kinds: Iterable[type], name: str) -> None:
    """For the types of the items in a list, which NumPy is about to read."""
    tensor = getattr(sys.modules.get("torch"), "Tensor", ())
    if any(issubclass(kind, tensor) for kind in kinds):
        _refuse_tracer(f"the tensors that are listed in {name}")


def refuse_proxy(value: object, name: str) -> None:
    if isinstance(value, getattr(sys.modules.get("torch.fx"), "Proxy", ())):
        raise TypeError(f"{name} is a torch.fx proxy: use the modules of rowq.torch")


def refuse_overrides(tensor: Any, name: str) -> None:
    """A subclass that intercepts operators may hold other values than its memory, or trace."""
    torch, kind = sys.modules["torch"], type(tensor)
    if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        message = f"{name} is a {kind.__name__} without plain memory of its own"
        advice = getattr(kind, "_rowq_advice", None)
        raise TypeError(f"{message}: {advice}" if advice else message)
    handler = getattr(kind.__torch_function__, "__func__", kind.__torch_function__)
    harmless = (torch.Tensor.__torch_function__.__func__, torch._C._disabled_torch_function_impl)
    if handler not in harmless and torch._C._is_torch_function_enabled():
        raise TypeError(
            f"{name} is a {kind.__name__}, whose __torch_function__ would miss this call: "
            "if that does no harm, pass its .as_subclass(torch.Tensor)"
        )


def refuse_tangent(tensor: Any, name: str) -> None:
    forward = sys.modules["torch"].autograd.forward_ad
    if forward._current_level >= 0 and tensor.is_floating_point():
        with unwatched():
            tangent = forward.unpack_dual(tensor).tangent
        if tangent is not None:
            raise ValueError(f"{name} has a forward-mode tangent, but RowQ computes no gradients")
