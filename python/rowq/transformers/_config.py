"""What `config.json` says of a converted model. The file of weights describes its own tables."""

from collections.abc import Mapping
from typing import Any

from transformers import PreTrainedConfig
from transformers.quantizers.auto import register_quantization_config
from transformers.utils.quantization_config import QuantizationConfigMixin

from .. import ir
from .._dtypes import to_choice
from ..torch._settings import Choices, Formats

METHOD = "rowq"


@register_quantization_config(METHOD)
class RowQConfig(QuantizationConfigMixin):
    """Makes `from_pretrained` take the tables of a checkpoint, and convert what is still float.

    The arguments are those of `rowq.torch.convert`, but `precision` may also be a dict from the
    names of weights to precisions. `has_own_names` says that the tensors are named and laid out
    as the model has them, so that transformers need not translate them.
    """

    def __init__(
        self,
        format: Formats = "int8",
        linear: Formats = None,
        *,
        group: int | None = None,
        precision: str | Mapping[str, str] = "float32",
        has_own_names: bool = False,
        quant_method: str = METHOD,
        **others: Any,
    ) -> None:
        if others:
            raise ValueError(f"this version of RowQ does not know the settings {sorted(others)}")
        # A bad choice is refused before a model is downloaded.
        for formats in (format, linear):
            Choices(formats, group, {})
        for name in precision.values() if isinstance(precision, Mapping) else [precision]:
            to_choice(name, "precision", ir.PRECISIONS)
        self.quant_method: Any = to_choice(quant_method, "quant_method", (METHOD,))
        self.format, self.linear, self.group = format, linear, group
        self.precision, self.has_own_names = precision, has_own_names


def find_parts(config: PreTrainedConfig) -> dict[str, PreTrainedConfig]:
    """The configs of a model's parts. A part that is loaded alone sees only its own."""
    parts = {name: getattr(config, name, None) for name in config.sub_configs}
    return {name: part for name, part in parts.items() if isinstance(part, PreTrainedConfig)}
