"""Ways to write a lookup, a product or a quantize in PyTorch, and the op that each is."""

import pytest
from front_ends import GROUP

torch = pytest.importorskip("torch")
pytest.importorskip("torch.ao.quantization.fx._decomposed")
F = torch.nn.functional
qd = torch.ops.quantized_decomposed
INT8 = (-128, 127, torch.int8)


def pairs(first, second):
    return torch.stack((first, second), -1).flatten(-2)


def nibbles(u4):
    return pairs(u4 & 15, u4 >> 4)


def grouped(codes):
    return codes.unflatten(-1, (-1, GROUP)).float()


def rounded(x, least=-128, most=127):
    return x.round().clamp(least, most).to(torch.int8)


NONE, SUM, MEAN, MAX = (f"embedding_bag <{mode}>" for mode in ("none", "sum", "mean", "max"))
CASES = {
    "plain": (NONE, lambda floats, ids: F.embedding(ids, floats)),
    "plain sum": (SUM, lambda floats, ids: F.embedding(ids, floats).sum(1)),
    "negative indices": (NONE, lambda i8, scale, signed_ids: (i8 * scale)[signed_ids]),
    "late": (NONE, lambda i8, scale, signed_ids: i8[signed_ids] * scale[signed_ids]),
    "late, flat scale": (
        NONE,
        lambda i8, flat_scale, tokens: flat_scale[tokens][:, None] * i8.index_select(0, tokens),
    ),
    "late, f16 scale": (
        SUM,
        lambda i8, scale16, ids: (F.embedding(ids, i8) * F.embedding(ids, scale16).float()).sum(1),
    ),
    "late, zero point": (
        MAX,
        lambda u8, zero, scale, ids: ((u8[ids].float() - zero[ids].float()) * scale[ids]).amax(1),
    ),
    "late, bias": (
        SUM,
        lambda u8, scale, flat_bias, ids: (
            flat_bias[ids].unsqueeze(-1) + u8[ids].float() * scale[ids]
        ).sum(1),
    ),
    "late, one scale": (SUM, lambda i8, ids: (i8[ids].float() * 0.25).sum(1)),
    "late, scale per column": (NONE, lambda i8, column_scale, ids: i8[ids] * column_scale),
    "late, groups": (
        SUM,
        lambda i8, scales, ids: (grouped(i8[ids]) * scales[ids]).flatten(-2).sum(1),
    ),
    "late, groups and biases": (
        NONE,
        lambda cube, scales, biases, ids: (cube[ids] * scales[ids] + biases[ids]).flatten(-2),
    ),
    "late, pooled in groups": (
        SUM,
        lambda cube, scales, ids: (cube[ids] * scales[ids]).sum(1).flatten(-2),
    ),
    "late, nibbles": (
        SUM,
        lambda u4, scale, bias, ids: (nibbles(u4[ids]).float() * scale[ids] + bias[ids]).sum(1),
    ),
    "bare codes": (SUM, lambda i8, ids: i8[ids].float().sum(1)),
    "less a bias": (SUM, lambda u8, scale, bias, ids: (u8.float() * scale - bias)[ids].sum(1)),
    "groups and biases": (
        SUM,
        lambda u8, scales, biases, ids: (grouped(u8) * scales + biases).flatten(1)[ids].sum(1),
    ),
    "groups of floats": (
        SUM,
        lambda u8, scales, ids: (
            ((u8.float() - 128).view(-1, 4, GROUP) * scales).flatten(1)[ids].sum(1)
        ),
    ),
    "groups, gathered in groups": (
        NONE,
        lambda cube, scales, tokens: (cube * scales)[tokens],
    ),
    "nibbles": (NONE, lambda u4, scale, ids: (nibbles(u4).float() * scale)[ids]),
    "nibbles, high first": (
        SUM,
        lambda u4, scale, ids: (pairs(u4 >> 4, u4 & 15).float() * scale)[ids].sum(1),
    ),
    "nibbles, less 8": (
        SUM,
        lambda u4, scales, ids: ((grouped(nibbles(u4)) - 8) * scales).flatten(1)[ids].sum(1),
    ),
    "nibbles, signed": (
        SUM,
        lambda i4, scale, ids: (pairs((i4 << 4) >> 4, i4 >> 4) * scale)[ids].sum(1),
    ),
    "nibbles, in halves": (
        SUM,
        lambda u4, scale, bias, ids: (torch.cat((u4 & 15, u4 >> 4), 1).float() * scale + bias)[
            ids
        ].sum(1),
    ),
    "two bits": (
        SUM,
        lambda u2, scale, ids: (
            torch.stack([(u2 >> n) & 3 for n in (0, 2, 4, 6)], -1).flatten(1).float() * scale
        )[ids].sum(1),
    ),
    "ragged, nibbles": (
        SUM,
        lambda u4, scale, bias, tokens, offsets: F.embedding_bag(
            tokens, bias + scale * nibbles(u4).float(), offsets, mode="sum"
        ),
    ),
    "flattened indices": (
        SUM,
        lambda i8, scale, ids: (
            (i8 * scale).index_select(0, ids.flatten()).view(*ids.shape, -1).sum(1)
        ),
    ),
    "mean": (MEAN, lambda i8, scale, ids: F.embedding(ids, i8 * scale).mean(1)),
    "mean, kept": (MEAN, lambda i8, scale, ids: (i8 * scale)[ids].mean(1, keepdim=True)),
    "max": (MAX, lambda i8, scale, ids: (i8 * scale)[ids].max(1).values),
    "one bag": (SUM, lambda i8, scale, tokens: (i8 * scale)[tokens].sum(0)),
    "bags along the columns": (SUM, lambda i8, scale, ids: (i8 * scale)[ids].sum(0)),
    "two dimensions of bags": (
        SUM,
        lambda i8, scale, deep_ids: F.embedding(deep_ids, i8 * scale).sum(2),
    ),
    "two dimensions in a bag": (
        SUM,
        lambda i8, scale, deep_ids: F.embedding(deep_ids, i8 * scale).sum((1, 2)),
    ),
    "weights": (
        SUM,
        lambda i8, scale, ids, weights: (weights[..., None] * (i8 * scale)[ids]).sum(1),
    ),
    "mask": (
        SUM,
        lambda i8, scale, ids, mask: ((i8 * scale)[ids] * mask[..., None].float()).sum(1),
    ),
    "shared weights": (
        SUM,
        lambda i8, scale, ids, decay: ((i8 * scale)[ids] * decay[:, None]).sum(1),
    ),
    "weights by bmm": (
        SUM,
        lambda i8, scale, ids, weights: torch.bmm(weights[:, None], (i8 * scale)[ids])[:, 0],
    ),
    "weights by einsum": (
        SUM,
        lambda i8, scale, ids, weights: torch.einsum("bl,blc->bc", weights, (i8 * scale)[ids]),
    ),
    "product, nibbles": (
        "scaled_matmul",
        lambda u4, scale, bias, x: x @ (nibbles(u4).float() * scale + bias).T,
    ),
    "product, groups and biases": (
        "scaled_matmul",
        lambda u8, scales, biases, x: F.linear(x, (grouped(u8) * scales + biases).flatten(1)),
    ),
    "product, with a bias": (
        "scaled_matmul",
        lambda u4, scale, x, flat_bias: F.linear(x, nibbles(u4).float() * scale, flat_bias),
    ),
    "product, late": (
        "scaled_matmul",
        lambda i8, scale, tokens, x: x @ (i8[tokens] * scale[tokens]).T,
    ),
    "quantize": ("rowq.quantize", lambda x, step: rounded(x / step)),
    "quantize, by a factor": ("rowq.quantize", lambda x: rounded(x * 30.0, -7, 7)),
    "quantize, unsigned": (
        "rowq.quantize <u8>",
        lambda x: qd.quantize_per_tensor(x, 0.011, 131, 0, 255, torch.uint8),
    ),
    "per token": (
        "dynamic_quantize",
        lambda x: rounded(x / (x.abs().amax(-1, keepdim=True).clamp(min=1e-5) / 127)),
    ),
    "per token, no floor": (
        "dynamic_quantize",
        lambda x: rounded(x / (x.abs().max(-1).values / 127)[:, None], -127),
    ),
    "per token, floor last": (
        "dynamic_quantize",
        lambda x: rounded(x / (x.abs().amax(-1, keepdim=True) / 127).clamp(min=1e-8)),
    ),
    "mul": (
        "rowq.mul",
        lambda left, right: qd.quantize_per_tensor(
            qd.dequantize_per_tensor(left, 0.02, 3, *INT8)
            * qd.dequantize_per_tensor(right, 0.01, -7, *INT8),
            0.03,
            5,
            *INT8,
        ),
    ),
}
