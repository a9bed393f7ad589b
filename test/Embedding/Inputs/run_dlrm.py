"""Runs examples/dlrm.mlir with the rowq-run command given, and compares it with NumPy."""

import subprocess
import sys

import numpy as np

BATCH = 37
random = np.random.default_rng(0)


def make_table(rows, columns, bits, param_type):
    codes = random.integers(0, 2**bits, (rows, columns), dtype=np.uint8)
    params = (random.normal(size=(rows, 2)) / [2**bits, 1]).astype(param_type)
    stored = codes if bits == 8 else codes[:, ::2] | codes[:, 1::2] << 4
    values = codes * params[:, :1].astype(np.float64) + params[:, 1:]
    return np.hstack([stored, params.view(np.uint8)]), values


def make_bags(table, lengths):
    bags = [random.integers(0, len(table), length) for length in lengths]
    means = [table[bag].sum(axis=0) / max(len(bag), 1) for bag in bags]
    offsets = np.cumsum(lengths) - lengths
    return (np.concatenate(bags).astype(np.int32), offsets.astype(np.int32)), np.stack(means)


def main():
    shapes = (BATCH, 13), (13, 16), (96, 1)
    dense, bottom, top = (random.normal(size=shape).astype(np.float32) for shape in shapes)
    user_rows, users = make_table(50, 16, 8, np.float32)
    item_rows, items = make_table(200, 32, 4, np.float16)
    one = np.ones(BATCH, int)
    lookups, pooled = zip(
        make_bags(users, one), make_bags(items, random.integers(0, 9, BATCH)), make_bags(items, one)
    )
    expected = np.hstack([np.maximum(dense @ bottom, 0), *pooled]) @ top

    command = [*sys.argv[1:], "--output=scores.npy"]
    for number, array in enumerate([dense, bottom, top, user_rows, item_rows, *sum(lookups, ())]):
        np.save(f"{number}.npy", array)
        command.append(f"--input={number}.npy")
    subprocess.run(command, check=True)
    np.testing.assert_allclose(np.load("scores.npy"), expected, atol=1e-4)


if __name__ == "__main__":
    main()
