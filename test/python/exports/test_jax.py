"""What JAX emits, by way of IREE's conversion to linalg, becomes one op."""

import pytest
from front_ends import COLUMNS, GROUP, check, export_with_jax

jnp = pytest.importorskip("jax.numpy")


def nibbles(u4):
    return jnp.stack((u4 & 15, u4 >> 4), -1).reshape(*u4.shape[:-1], COLUMNS)


def take(table, ids, **options):
    return jnp.take(table, ids, axis=0, **options)


NONE, SUM, MEAN, MAX = (f"embedding_bag <{mode}>" for mode in ("none", "sum", "mean", "max"))
CASES = {
    "plain": (NONE, lambda floats, ids: floats[ids]),
    "take": (MEAN, lambda u8, scale, bias, ids: take(u8 * scale + bias, ids).mean(1)),
    "clip": (SUM, lambda i8, scale, ids: take(i8 * scale, ids, mode="clip").sum(1)),
    "late": (
        SUM,
        lambda i8, flat_scale, signed_ids: (i8[signed_ids] * flat_scale[signed_ids, None]).sum(1),
    ),
    "late, take": (
        MAX,
        lambda u8, scale, bias, ids: (take(u8, ids) * take(scale, ids) + take(bias, ids)).max(1),
    ),
    "late, tokens": (NONE, lambda i8, scale, tokens: i8[tokens] * scale[tokens]),
    "zero point": (
        SUM,
        lambda u8, zero, scale, ids: ((u8.astype(jnp.int32) - zero) * scale)[ids].sum(1),
    ),
    "groups": (
        SUM,
        lambda i8, scales, ids: (
            (i8.reshape(len(i8), -1, GROUP) * scales).reshape(i8.shape)[ids].sum(1)
        ),
    ),
    "late, groups": (
        SUM,
        lambda cube, scales, ids: (cube[ids] * scales[ids]).reshape(*ids.shape, -1).sum(1),
    ),
    "nibbles": (SUM, lambda u4, scale, bias, ids: (nibbles(u4) * scale + bias)[ids].sum(1)),
    "nibbles, less 8": (
        SUM,
        lambda u4, scale, ids: ((nibbles(u4).astype(jnp.int8) - 8) * scale)[ids].sum(1),
    ),
    "late, nibbles": (NONE, lambda u4, scale, ids: nibbles(u4[ids]) * scale[ids]),
    "weights": (
        SUM,
        lambda i8, scale, ids, weights: ((i8 * scale)[ids] * weights[..., None]).sum(1),
    ),
    "einsum": (
        SUM,
        lambda i8, scale, ids, weights: jnp.einsum("bl,blc->bc", weights, (i8 * scale)[ids]),
    ),
    "product, nibbles": ("scaled_matmul", lambda u4, scale, x: x @ (nibbles(u4) * scale).T),
    "quantize": (
        "rowq.quantize",
        lambda x, step: jnp.clip(jnp.round(x / step), -128, 127).astype(jnp.int8),
    ),
    "per token": (
        "dynamic_quantize",
        lambda x: jnp.round(x / (jnp.maximum(abs(x).max(-1, keepdims=True), 1e-5) / 127)).astype(
            jnp.int8
        ),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_becomes_one_op(name):
    op, function = CASES[name]
    check(export_with_jax(function), op)
