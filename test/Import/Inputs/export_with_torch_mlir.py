"""Writes the torch-mlir-*.mlir files beside this script, with torch-mlir's output unchanged.

pip install torch==2.13.0 torch-mlir==20261001
python test/Import/Inputs/export_with_torch_mlir.py
"""

from pathlib import Path

import torch
from torch.export import Dim
from torch_mlir import fx


def pool(table, indices, offsets):
    return torch.nn.functional.embedding_bag(indices, table, offsets, mode="sum")


class FloatBag(torch.nn.Module):
    def forward(self, table, indices, offsets):
        return pool(table, indices, offsets)


class QuantizedBag(torch.nn.Module):
    """Unsigned codes with a scale and a zero point per row."""

    def forward(self, codes, scale, zero_point, indices, offsets):
        table = (codes.to(torch.float32) - zero_point.to(torch.float32)) * scale
        return pool(table, indices, offsets)


class TwoTables(torch.nn.Module):
    """Two tables of signed codes with one scale each, and a dense layer."""

    def forward(self, users, items, scales, indices, offsets, weight):
        pooled = [
            pool(codes.to(torch.float32) * scale, indices, offsets)
            for codes, scale in zip((users, items), scales)
        ]
        return torch.relu(torch.cat(pooled, dim=1) @ weight)


class GroupedEmbedding(torch.nn.Module):
    """An unpooled lookup in signed codes with a scale for each 16 columns."""

    def forward(self, codes, scale, indices):
        table = codes.unflatten(1, (4, 16)).to(torch.float32) * scale
        return torch.nn.functional.embedding(indices, table.flatten(1))


class Layers(torch.nn.Module):
    """Three linear layers on a batch of sequences."""

    def forward(self, codes, scale, bias, x):
        for activation in (torch.nn.functional.gelu, torch.nn.functional.silu):
            x = activation(torch.nn.functional.linear(x, codes * scale, bias))
        return ((x @ codes.T.float()) * scale.flatten() + bias).relu()


class Tied(torch.nn.Module):
    """One table, with a bias for each row, embeds tokens and scores candidates."""

    def forward(self, codes, scale, bias, tokens, candidates):
        table = codes.to(torch.float32) * scale + bias
        return torch.nn.functional.embedding(tokens, table) @ table[candidates].T


def export(name, model, arguments, dynamic_shapes=None):
    program = torch.export.export(model, arguments, dynamic_shapes=dynamic_shapes)
    module = fx.export_and_import(program, output_type="linalg-on-tensors")
    Path(__file__).with_name(f"torch-mlir-{name}.mlir").write_text(str(module))


def main():
    indices, offsets = torch.arange(7), torch.tensor([0, 2, 5])
    rows, lookup = {0: Dim("rows")}, ({0: Dim("indices")}, {0: Dim("bags")})
    codes = torch.zeros(10, 64, dtype=torch.int8)
    column = torch.ones(10, 1)

    export("float-bag", FloatBag(), (codes.float(), indices, offsets), (rows, *lookup))
    export(
        "quantized-bag",
        QuantizedBag(),
        (codes.to(torch.uint8), column, column.to(torch.uint8), indices, offsets),
        (rows, rows, rows, *lookup),
    )
    export("one-bag", FloatBag(), (codes.float(), indices, offsets[:1]))
    export(
        "grouped-embedding",
        GroupedEmbedding(),
        (codes, torch.ones(10, 4, 1), indices),
        (rows, rows, lookup[0]),
    )
    scales = (torch.tensor(0.5), torch.tensor(0.25))
    export(
        "two-tables",
        TwoTables(),
        (codes, codes[:, :16].clone(), scales, indices, offsets, torch.ones(80, 4)),
    )
    square = torch.zeros(16, 16, dtype=torch.int8), torch.ones(16, 1)
    export("layers", Layers(), (*square, torch.ones(16), torch.ones(2, 3, 16)))
    export("tied", Tied(), (codes, column, column.clone(), indices, offsets))


if __name__ == "__main__":
    main()
