"""The `weight` of a converted module: a tensor that holds no floats and takes no writes."""

from typing import TYPE_CHECKING, Any, NoReturn

import torch
from torch import Tensor
from torch.utils import _pytree

from . import _ops

if TYPE_CHECKING:
    from ._modules import _Table

aten = torch.ops.aten

_NO_MEMORY = "the weight of a converted module has no memory: use weight.clone()"


def _refuse(change: object) -> NoReturn:
    raise RuntimeError(
        f"the weight of a converted module is read-only, so {change} would be lost: change it "
        "before converting, load new values with load_state_dict, or work on weight.clone()"
    )


def _decode(module: "_Table", rows: range) -> Tensor:
    return module._decode(torch.arange(rows.start, rows.stop, rows.step, device=module.rows.device))


class PackedWeight(Tensor):
    """Stands for the values of a table, or for a view of them.

    Its shape, dtype and device cost nothing. An op that reads it decodes it first, and an op
    that writes to it raises. A faster way for one op belongs in `__torch_dispatch__`.
    """

    #: The module, or for a view the values that were decoded when it was made.
    _source: "_Table | Tensor"
    #: For the functions of `rowq` that refuse it.
    _rowq_advice = "use the module's .table for its packed rows, or weight.clone() for floats"

    @staticmethod
    def __new__(cls, source: "_Table | Tensor") -> "PackedWeight":
        if isinstance(source, Tensor):
            shape: Any = source.shape
            options = {
                "strides": source.stride(),
                "storage_offset": source.storage_offset(),
                "device": source.device,
            }
        else:
            shape = (source.num_embeddings, source.embedding_dim)
            options = {"device": source.rows.device}
        # PyTorch cannot make an inference tensor a view of an ordinary one.
        with torch.inference_mode(False):
            self = Tensor._make_wrapper_subclass(cls, shape, dtype=source.dtype, **options)  # type: ignore[arg-type]
        # What bypasses the dispatcher would read from a null pointer. So would a tensor whose
        # `data` is set to this one, which nothing can refuse, but it inherits the error.
        torch._C._set_storage_access_error_msg(self, _NO_MEMORY)
        self._source = source
        return self

    def _read(self, rows: range | None = None) -> Tensor:
        if isinstance(self._source, Tensor):
            return self._source
        values = _decode(self._source, range(len(self)) if rows is None else rows)
        # The module may have been moved or cast since.
        return values.to(self.device, self.dtype)

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def __torch_dispatch__(cls, op: Any, _: Any, arguments: Any = (), options: Any = None) -> Any:
        options = options or {}
        given = dict(zip((argument.name for argument in op._schema.arguments), arguments)) | options
        for argument in op._schema.arguments:
            is_written = argument.alias_info is not None and argument.alias_info.is_write
            if is_written and _pytree.tree_any_only(cls, lambda _: True, given.get(argument.name)):
                _refuse(op)
        if op in (aten.detach.default, aten.alias.default):
            return cls(arguments[0]._source)
        if op in (aten.select.int, aten.slice.Tensor) and (rows := _find_rows(op, given)):
            values = arguments[0]._read(rows)
            return cls(values[0] if op is aten.select.int else values)

        decoded: set[int] = set()

        def read(weight: PackedWeight) -> Tensor:
            values = weight._read()
            decoded.add(values.untyped_storage()._cdata)
            keep.append(values)
            return values

        def guard(result: Tensor) -> Tensor:
            is_view = result.layout == torch.strided and result.untyped_storage()._cdata in decoded
            return cls(result) if is_view else result

        keep: list[Tensor] = []
        arguments, options = _pytree.tree_map_only(cls, read, (arguments, options))
        return _pytree.tree_map_only(Tensor, guard, op(*arguments, **options))

    # What follows never reaches the dispatcher.

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "data" or (name == "requires_grad" and value):
            _refuse(f"setting its {name}")
        super().__setattr__(name, value)

    def requires_grad_(self, mode: bool = True, **options: bool) -> Tensor:
        self.requires_grad = options.get("requires_grad", mode)
        return self

    def numpy(self, *, force: bool = False) -> Any:
        values = self._read().numpy(force=force)
        values.flags.writeable = False
        return values

    def tolist(self) -> Any:
        return self._read().tolist()

    def apply_(self, *_: Any, **__: Any) -> NoReturn:
        _refuse("what apply_, map_ or map2_ writes")

    map_ = map2_ = apply_

    def data_ptr(self, *_: Any, **__: Any) -> NoReturn:
        raise RuntimeError(_NO_MEMORY)

    __dlpack__ = data_ptr

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.clone().__reduce_ex__(protocol)  # type: ignore[no-untyped-call]

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self.clone()

    def __format__(self, spec: str) -> str:
        return format(self._read(), spec)

    def __repr__(self) -> str:  # type: ignore[override]
        return f"PackedWeight({self._read()})"


def _find_rows(op: Any, given: dict[str, Any]) -> range | None:
    """The rows that a select or slice takes, so that the others need not be decoded."""
    weight = given["self"]
    if isinstance(weight._source, Tensor) or given.get("dim", 0) != 0:
        return None
    rows = range(len(weight))
    if op is aten.slice.Tensor:
        return rows[given.get("start") : given.get("end") : given.get("step")]
    row = rows[given["index"]]
    return range(row, row + 1)


def to_plain(tensor: Tensor) -> Tensor:
    return tensor._read() if isinstance(tensor, PackedWeight) else tensor


def read_weight(module: "_Table") -> Tensor:
    if _ops.is_plain_call(module.rows):
        return PackedWeight(module)
    # A tracer records the lookup of every row.
    return _decode(module, range(module.num_embeddings))


def refuse_write(module: "_Table", value: object) -> None:
    """For `module.weight = value`. Tying a weight to itself again changes nothing."""
    source = value._source if isinstance(value, PackedWeight) else None
    if source is None or isinstance(source, Tensor) or source.rows is not module.rows:
        _refuse("assigning to it")
