"""Steps on TorchRec's jagged tensors that depend on their keys or sizes.

`torch.fx` leaves each as one call, and TorchScript compiles it, so they keep to that subset.
"""

import torch
from torch import Tensor, nn
from torchrec.sparse.jagged_tensor import JaggedTensor, KeyedJaggedTensor


def choose(features: KeyedJaggedTensor, names: list[str]) -> KeyedJaggedTensor:
    """The named features in that order."""
    keys = features.keys()
    if keys == names:
        return features
    for name in names:
        if name not in keys:
            raise ValueError(f"the feature '{name}' is not among {keys}")
    return features.permute([keys.index(name) for name in names])


def split(features: KeyedJaggedTensor, counts: list[int]) -> list[KeyedJaggedTensor]:
    if len(counts) == 1:
        return [features]
    parts: list[KeyedJaggedTensor] = features.split(counts)
    return parts


def pad(features: KeyedJaggedTensor) -> KeyedJaggedTensor:
    """Adds empty bags until all features have one batch size."""
    if not features.variable_stride_per_key():
        return features
    lengths = features.lengths().split_with_sizes(features.stride_per_key())
    padded = nn.utils.rnn.pad_sequence(list(lengths), batch_first=True).flatten()
    return KeyedJaggedTensor(features.keys(), features.values(), features.weights_or_none(), padded)


def expand(
    values: Tensor, features: KeyedJaggedTensor, names: list[str], widths: list[int], always: bool
) -> Tensor:
    """Gives each sample its bags, if the features hold each distinct bag once.

    Without `always`, only a variable batch is expanded.
    """
    is_variable = features.variable_stride_per_key()
    has_inverse = features.inverse_indices_or_none() is not None
    if not is_variable and not (always and has_inverse):
        return values
    sizes = features.stride_per_key()
    counts = [sizes[features.keys().index(name)] for name in names]
    if not has_inverse:
        if min(counts) != max(counts):
            raise ValueError(f"features with the batch sizes {counts} need inverse indices")
        return values
    keys, inverse = features.inverse_indices()
    parts: list[Tensor] = []
    for name, count, part in zip(names, counts, values.split_with_sizes(widths, dim=1)):
        parts.append(part[:count].index_select(0, inverse[keys.index(name)]))
    return torch.cat(parts, dim=1)


def join_bags(features: KeyedJaggedTensor) -> tuple[Tensor, Tensor]:
    """The indices, and offsets that make one bag of each feature, whatever its batch size."""
    starts = features.offset_per_key()
    return features.values()[: starts[-1]], torch.tensor(starts)


def to_sequences(
    rows: Tensor, features: KeyedJaggedTensor, has_indices: bool
) -> list[JaggedTensor]:
    """The rows of each feature. With `has_indices`, their weights are the indices."""
    starts, bags = features.offset_per_key(), features.lengths_offset_per_key()
    lengths = features.lengths().flatten()
    sequences: list[JaggedTensor] = []
    for key in range(len(starts) - 1):
        start, end = starts[key], starts[key + 1]
        indices = features.values()[start:end] if has_indices else None
        sequences.append(JaggedTensor(rows[start:end], indices, lengths[bags[key] : bags[key + 1]]))
    return sequences
