"""RowQ as a quantizer of transformers."""

import contextlib
import functools
import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from transformers import PreTrainedModel
from transformers.core_model_loading import PrefixChange
from transformers.quantizers.auto import register_quantizer
from transformers.quantizers.base import HfQuantizer

from . import _saving
from ._config import METHOD, RowQConfig, find_parts
from ._loading import Load


@register_quantizer(METHOD)
class RowQQuantizer(HfQuantizer):
    """transformers makes one for a model whose `quantization_config` is a `RowQConfig`."""

    quantization_config: RowQConfig
    _files: Sequence[str] = ()
    _device: Any = "cpu"
    #: The `state_dict` of `save_pretrained`, which transformers drops if there is a quantizer.
    _state: Mapping[str, Any] | None = None

    def update_device_map(self, device_map: Any) -> Any:
        if isinstance(device_map, str):
            # Such as "auto", which could spread the model.
            device_map = {"": 0 if torch.cuda.is_available() else "cpu"}
        if device_map is not None:
            devices = set(device_map.values())
            if len(devices) != 1 or "disk" in devices:
                raise ValueError(f"RowQ loads a model onto one device, got {device_map}")
            (self._device,) = devices
        return device_map

    def _process_model_before_weight_loading(self, model: PreTrainedModel, **options: Any) -> None:
        self._files = options.get("checkpoint_files") or ()

    def update_weight_conversions(self, transforms: list[Any], model: PreTrainedModel) -> list[Any]:
        """This is the first hook that knows how the checkpoint's names become the model's."""
        if self.quantization_config.has_own_names:
            transforms = [step for step in transforms if isinstance(step, PrefixChange)]
        # Adapters that load later ask again.
        if "_load" not in vars(self) and getattr(model, "hf_quantizer", None) is not self:
            self._load = Load(model, self._files, transforms, self._device)
        return transforms

    def _process_model_after_weight_loading(
        self, model: PreTrainedModel, **_: Any
    ) -> PreTrainedModel:
        vars(self).pop("_load").finish(self.quantization_config)
        return model

    def get_state_dict_and_metadata(
        self, model: PreTrainedModel
    ) -> tuple[dict[str, Any], dict[str, str]]:
        return _saving.collect(model, self._state)

    def is_serializable(self) -> bool:
        return True

    @property
    def is_trainable(self) -> bool:
        return False

    @property
    def is_compileable(self) -> bool:
        return True


@contextlib.contextmanager
def _setting(owner: object, **values: object) -> Iterator[None]:
    attributes = vars(owner)
    before = {name: attributes[name] for name in values if name in attributes}
    attributes.update(values)
    try:
        yield
    finally:
        for name in values:
            del attributes[name]
        attributes.update(before)


_save_pretrained: Any = PreTrainedModel.save_pretrained


@functools.wraps(_save_pretrained)
def _save(model: PreTrainedModel, *arguments: Any, **options: Any) -> Any:
    """Lends a quantizer to any model that holds RowQ's modules, however it came by them.

    Without one, transformers would save buffers that its loader drops for random weights.
    """
    readers, quantizer = _saving.find_readers(model), getattr(model, "hf_quantizer", None)
    is_ours = isinstance(quantizer, RowQQuantizer)
    # With adapters, transformers saves nothing else.
    if not (readers or is_ours) or getattr(model, "_hf_peft_config_loaded", False):
        return _save_pretrained(model, *arguments, **options)
    if quantizer is not None and not is_ours:
        raise ValueError(
            f"the model is also quantized by {type(quantizer).__name__}, "
            "but a folder can name only one method"
        )
    config = _saving.describe(model)
    call = inspect.signature(_save_pretrained).bind(model, *arguments, **options)
    # The way back to an older layout splits and joins weights, which rows do not survive.
    call.arguments["save_original_format"] = False
    quantizer = RowQQuantizer(config)
    quantizer._state = call.arguments.get("state_dict")
    unsaved = set(model._keys_to_ignore_on_save or ()) - set(readers)
    with contextlib.ExitStack() as stack:
        stack.enter_context(
            _setting(model, hf_quantizer=quantizer, _keys_to_ignore_on_save=unsaved)
        )
        for part in (model.config, *find_parts(model.config).values()):
            stack.enter_context(_setting(part, quantization_config=config.to_dict()))
        return _save_pretrained(*call.args, **call.kwargs)


PreTrainedModel.save_pretrained = _save  # type: ignore[method-assign, assignment]
