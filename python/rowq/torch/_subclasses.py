"""Lets a subclass of a float module keep its own code, on top of RowQ's module.

For `class Scaled(nn.Embedding)`, the replacement looks methods up in this order:

    Scaled, rowq.torch.Embedding, nn.Embedding

So `super().forward(tokens)` reads the packed rows, and `self.weight` stands for their values.
"""

import dis
import functools
import inspect
from typing import Any

from torch import nn

from ._settings import Unsupported


def _rebuild(own: type, packed: type, base: type) -> Any:
    return object.__new__(_derive(own, packed, base))


@functools.cache
def _derive(own: type, packed: type, base: type) -> type:
    def reduce(self: nn.Module, protocol: int) -> Any:
        # Pickle could not find this class by its name.
        return _rebuild, (own, packed, base), self.__getstate__()  # type: ignore[no-untyped-call]

    middle = type(packed.__name__, (packed, base), {"__module__": __name__})
    return type(own.__name__, (own, middle), {"__module__": __name__, "__reduce_ex__": reduce})


def replaces_weight(module: nn.Module) -> bool:
    """Whether `forward` can assign to `weight`, as a table of positions does that grows."""
    names = ["forward"]
    for name in names:
        for kind in type(module).__mro__:
            if kind is nn.Module or not inspect.isfunction(method := vars(kind).get(name)):
                continue
            for step in dis.get_instructions(inspect.unwrap(method)):
                if (step.opname, step.argval) == ("STORE_ATTR", "weight"):
                    return True
                if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval not in names:
                    names.append(step.argval)
    return False


def inherit(module: nn.Module, base: type, replacement: nn.Module) -> nn.Module:
    """Gives `replacement` what the class of `module` adds to `base`."""
    own: Any = type(module)
    if own is base:
        return replacement
    needed = {*dir(replacement), "weight"} - {*dir(base), *dir(nn.Module())}
    if clashes := sorted(name for name in needed if hasattr(own, name) and name[:2] != "__"):
        raise Unsupported(f"RowQ's module has another use for {own.__name__}.{clashes[0]}")
    replacement.__class__ = _derive(own, type(replacement), base)  # type: ignore[arg-type]
    return replacement
