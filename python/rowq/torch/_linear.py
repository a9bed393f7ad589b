"""Linear layers whose weight is a packed table: their own, or another module's."""

import functools
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from .. import ir
from .._arrays import adopt, floats
from .._dtypes import to_choice, to_integer
from .._places import Array
from .._table import Table
from . import _ops
from ._modules import _Table, is_jagged, with_values
from ._packing import (
    check_like,
    check_table,
    have_same_rows,
    pack,
    pack_like,
    to_tensor,
    to_tensors,
)
from ._weight import PackedWeight, read_weight, refuse_write, to_plain


def _to_bias(bias: Array, table: _Table) -> nn.Parameter | None:
    """A parameter as it is, or else a frozen one beside the rows."""
    if bias is None:
        return None
    if not isinstance(bias, nn.Parameter):
        values = to_tensor(adopt(bias, floats("bias"))).to(table.rows.device)
        bias = nn.Parameter(values, requires_grad=False)
    if bias.shape != (table.num_embeddings,):
        raise ValueError(
            f"bias must have the shape {(table.num_embeddings,)}, got {tuple(bias.shape)}"
        )
    return bias  # type: ignore[no-any-return]


def _multiply(
    table: _Table, input: Tensor, bias: Tensor | None, rows: Array, precision: str
) -> Tensor:
    if is_jagged(input):
        return with_values(input, _multiply(table, input.values(), bias, rows, precision))
    if isinstance(rows, list | tuple | range):
        rows = torch.tensor(rows, dtype=None if rows else torch.int64, device=table.rows.device)
    ops: Any = torch.ops.rowq
    if _ops.is_plain_call(input):
        is_trained = bias is not None and bias.requires_grad
        if not (torch.is_grad_enabled() and (is_trained or input.requires_grad)):
            ops = _ops
    data, *params = table._list_tensors()
    result: Tensor = ops.linear(
        data, params, table._layout, input, bias, rows, precision, table.dtype
    )
    return result


class Linear(_Table):
    """`torch.nn.Linear` on packed rows. A new one holds zeros.

    `precision` is as for `rowq.linear`. The other options are `format`, `align`, `group`,
    `device` and `dtype`.
    """

    bias: nn.Parameter | None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        *,
        precision: str = "float32",
        **options: Any,
    ) -> None:
        if "bounds" in options:
            raise TypeError("Linear takes no bounds: a bad candidate is always an error")
        if not isinstance(bias, bool):
            raise TypeError(f"bias must be True or False, got {bias!r:.80}")
        if to_integer(out_features, "out_features") < 0:
            raise ValueError(f"out_features must not be negative, got {out_features}")
        super().__init__(out_features, to_integer(in_features, "in_features"), **options)
        self.in_features, self.out_features = in_features, out_features
        self.precision = to_choice(precision, "precision", ir.PRECISIONS)
        zeros = self.rows.new_zeros(out_features, dtype=self.dtype) if bias else None
        self.register_parameter("bias", None if zeros is None else nn.Parameter(zeros, False))

    @classmethod
    def from_packed(cls, table: Table, bias: Array = None, **options: Any) -> "Linear":
        """Shares the memory of any table, and of `bias`. `options` are `precision` and `dtype`."""
        check_table(table, options)
        self = cls(table.shape[1], table.shape[0], False, _table=table, **options)
        self.bias = _to_bias(bias, self)
        return self

    @classmethod
    def from_float(
        cls,
        module: nn.Linear,
        format: str = "int8",
        *,
        align: int = 1,
        group: int | None = None,
        **options: Any,
    ) -> "Linear":
        """Quantizes the weight of `module`, and copies its bias."""
        if not isinstance(module, nn.Linear):
            raise TypeError(f"expected an nn.Linear, got {type(module).__name__}")
        table = pack(module.weight, format, align, group)
        bias = None if module.bias is None else module.bias.detach().clone()
        return cls.from_packed(table, bias, **{"dtype": module.weight.dtype, **options})

    def forward(self, input: Tensor, rows: Tensor | None = None) -> Tensor:
        """With `rows`, only those outputs are computed, in that order."""
        return _multiply(self, input, self.bias, rows, self.precision)

    def extra_repr(self) -> str:
        return _describe(self, self)


class TransposedLinear(Linear):
    """Replaces a layer whose weight is [inputs, outputs]. Its table has a row for each output."""

    _is_transposed = True


def _describe(layer: "Linear | TiedLinear", table: _Table) -> str:
    return (
        f"{layer.in_features}, {layer.out_features}, bias={layer.bias is not None}, "
        f"format={table.format!r}, precision={layer.precision!r}"
    )


def _stands_for(table: _Table, weight: Tensor | Table, is_from_floats: bool) -> bool:
    """Whether a head that has loaded `weight` may read `table` instead."""
    if table.rows.is_meta:
        return False
    if isinstance(weight, Tensor) and not is_from_floats:
        # Floats beside packed rows are those of a model whose head was not quantized.
        values = to_plain(read_weight(table))
        return not weight.is_meta and weight.to(values).equal(values)
    try:
        return have_same_rows(pack_like(table.table, weight), table.table)
    except ValueError:
        return False


class TiedLinear(nn.Module):
    """`nn.Linear` on the rows of another module, such as an `Embedding`.

    That module is no child, so its rows are stored and moved once, and the tie holds.
    """

    _tied: _Table
    bias: nn.Parameter | None

    def __init__(self, module: _Table, bias: Array = None, *, precision: str = "float32") -> None:
        if not isinstance(module, _Table):
            raise TypeError(
                "expected RowQ's Embedding, EmbeddingBag or Linear, "
                f"got {type(module).__module__}.{type(module).__name__}"
            )
        super().__init__()
        vars(self)["_tied"] = module
        self.out_features, self.in_features = module.num_embeddings, module.embedding_dim
        self.precision = to_choice(precision, "precision", ir.PRECISIONS)
        self.register_parameter("bias", _to_bias(bias, module))
        #: Floats of its own, if it has loaded some that are not the table's.
        self._parameters["weight"] = None

    @property
    def weight(self) -> Tensor:
        """The table's values, or the floats of its own that it has loaded."""
        own = self._parameters["weight"]
        return read_weight(self._tied) if own is None else own

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "weight":
            super().__setattr__(name, value)
        elif isinstance(value, nn.Parameter) and not isinstance(value, PackedWeight):
            self._parameters["weight"] = value
        else:
            refuse_write(self._tied, value)
            self._parameters["weight"] = None

    def forward(self, input: Tensor, rows: Tensor | None = None) -> Tensor:
        """With `rows`, only those outputs are computed, in that order."""
        if self._parameters["weight"] is None:
            return _multiply(self._tied, input, self.bias, rows, self.precision)
        result = nn.functional.linear(input, self.weight, self.bias)
        return result if rows is None else result.index_select(-1, rows)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        """A float model's state dict has the head's weight, as may a converted one's."""
        *_, errors = rest
        if self._parameters["weight"] is not None or (key := prefix + "weight") not in state:
            super()._load_from_state_dict(state, prefix, *rest)
            return
        table = self._tied
        try:
            weight = check_like(table.table, state[key])
            if isinstance(weight, Table):
                state[key] = to_tensors(weight).dequantize()
        except ValueError as error:
            errors.append(f"{key}: {error}")
            return
        # The table may load later, or not at all. Until it has, only the floats are right.
        self._parameters["weight"] = nn.Parameter(torch.empty_like(read_weight(table)))
        super()._load_from_state_dict(state, prefix, *rest)
        settle = functools.partial(self._tie_if_same, key, weight)
        if prefix:
            table._call_when_loaded(errors, settle)
        else:
            settle(False)

    def _tie_if_same(self, key: str, weight: Tensor | Table, is_from_floats: bool) -> None:
        if _stands_for(self._tied, weight, is_from_floats):
            self._parameters["weight"] = None
        else:
            warnings.warn(f"{key} differs from its table, so it is no longer tied", stacklevel=2)

    def extra_repr(self) -> str:
        return _describe(self, self._tied)
