"""The `weight` of a converted module: a tensor that holds no floats and takes no writes."""

from collections.abc import Callable, Sequence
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

    Its shape, dtype and device cost nothing. Lookups and products read the packed rows, any
    other op that reads it decodes it first, and an op that writes to it raises.
    """

    #: The module, or for a view the values that were decoded when it was made.
    _source: "_Table | Tensor"
    #: Whether it has a column for each row of the module's table.
    _is_transposed: bool
    #: For the functions of `rowq` that refuse it.
    _rowq_advice = "use the module's .table for its packed rows, or weight.clone() for floats"

    @staticmethod
    def __new__(cls, source: "_Table | Tensor", is_transposed: bool = False) -> "PackedWeight":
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
            if is_transposed:
                shape, options["strides"] = shape[::-1], (1, shape[1])
        # PyTorch cannot make an inference tensor a view of an ordinary one.
        with torch.inference_mode(False):
            self = Tensor._make_wrapper_subclass(cls, shape, dtype=source.dtype, **options)  # type: ignore[arg-type]
        # What bypasses the dispatcher would read from a null pointer. So would a tensor whose
        # `data` is set to this one, which nothing can refuse, but it inherits the error.
        torch._C._set_storage_access_error_msg(self, _NO_MEMORY)
        vars(self).update(_source=source, _is_transposed=is_transposed)
        return self

    def _read(self, rows: range | None = None) -> Tensor:
        if isinstance(self._source, Tensor):
            return self._source
        values = _decode(self._source, range(self._source.num_embeddings) if rows is None else rows)
        # The module may have been moved or cast since.
        values = values.to(self.device, self.dtype)
        return values.T if self._is_transposed else values

    def _find_module(self, is_transposed: bool) -> "_Table | None":
        """The module whose table this is, in that orientation and as the module now gives it."""
        source = self._source
        if isinstance(source, Tensor) or self._is_transposed != is_transposed:
            return None
        return source if (source.dtype, source.rows.device) == (self.dtype, self.device) else None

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
            return cls(arguments[0]._source, arguments[0]._is_transposed)
        # Only in inference mode do ops such as `linear` and `to` arrive whole.
        if (result := op.decompose(*arguments, **options)) is not NotImplemented:
            return result
        if op in _SHORTCUTS and (result := _SHORTCUTS[op](*arguments, **options)) is not None:
            return result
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
    if isinstance(weight._source, Tensor) or weight._is_transposed or given.get("dim", 0) != 0:
        return None
    rows = range(len(weight))
    if op is aten.slice.Tensor:
        return rows[given.get("start") : given.get("end") : given.get("step")]
    row = rows[given["index"]]
    return range(row, row + 1)


def _transpose(weight: PackedWeight, order: Sequence[int] = (1, 0)) -> Tensor | None:
    if isinstance(weight._source, Tensor) or tuple(order) not in _SWAPS:
        return None
    return PackedWeight(weight._source, not weight._is_transposed)


def _look_up(weight: Any, indices: Tensor | None, *_: Any, **__: Any) -> Tensor | None:
    module = weight._find_module(False) if isinstance(weight, PackedWeight) else None
    if module is None or indices is None or indices.dtype not in (torch.int32, torch.int64):
        return None
    rows, *params = module._list_tensors()
    # Whatever the module's own bounds are, PyTorch's ops refuse a bad index.
    lookup = (indices.to(rows.device), None, None, None, "none", False, None, "error", module.dtype)
    return _ops.scaled_embedding_bag(rows, params, module._layout, *lookup)


def _index(weight: Tensor, indices: Sequence[Tensor | None]) -> Tensor | None:
    if len(indices) != 1 or (rows := indices[0]) is None or rows.dtype in (torch.bool, torch.uint8):
        return None
    return _look_up(weight, rows.where((rows >= 0) | (rows < -len(weight)), rows + len(weight)))


def _select(weight: Tensor, dim: int, rows: Tensor) -> Tensor | None:
    return _look_up(weight, rows) if dim == 0 and rows.ndim == 1 else None


def _multiply(input: Tensor, weight: Any, bias: Tensor | None = None) -> Tensor | None:
    module = weight._find_module(True) if isinstance(weight, PackedWeight) else None
    if module is None or type(input) is not Tensor or input.dtype != weight.dtype:
        return None
    if bias is not None and (type(bias) is PackedWeight or bias.shape != weight.shape[1:]):
        return None
    rows, *params = module._list_tensors()
    precision = getattr(module, "precision", "float32")
    layout, input = module._layout, input.detach()
    return _ops.linear(rows, params, layout, input, bias, None, precision, module.dtype)


def _multiply_add(bias: Tensor, input: Tensor, weight: Tensor, **factors: Any) -> Tensor | None:
    return None if factors else _multiply(input, weight, bias)


_SWAPS = ((1, 0), (-1, 0), (1, -2), (-1, -2))
#: Ways to run an op without decoding the table. One that gives None does not apply.
_SHORTCUTS: dict[Any, Callable[..., Tensor | None]] = {
    aten.t.default: _transpose,
    aten.permute.default: _transpose,
    aten.transpose.int: lambda weight, *dims: _transpose(
        weight, dims if dims in _SWAPS else dims[::-1]
    ),
    aten.embedding.default: _look_up,
    aten.index.Tensor: _index,
    aten.index_select.default: _select,
    aten.mm.default: _multiply,
    aten.addmm.default: _multiply_add,
}


def to_plain(tensor: Tensor) -> Tensor:
    return tensor._read() if isinstance(tensor, PackedWeight) else tensor


def read_weight(module: "_Table") -> Tensor:
    if _ops.is_plain_call(module.rows):
        weight = PackedWeight(module, module._is_transposed)
        # So it passes for an nn.Parameter, as code that ties weights by name requires.
        vars(weight)["_is_param"] = True
        return weight
    # A tracer records the lookup of every row.
    values = _decode(module, range(module.num_embeddings))
    return values.T if module._is_transposed else values


def refuse_write(module: "_Table", value: object) -> None:
    """For `module.weight = value`. Tying a weight to itself again changes nothing."""
    source = value._source if isinstance(value, PackedWeight) else None
    if source is None or isinstance(source, Tensor) or source.rows is not module.rows:
        _refuse("assigning to it")
