"""Whole DLRMs, each compiled as one function, beside eager PyTorch with its quantized bags.

`example` is examples/dlrm.mlir with wider layers and tables. `export` has the 26 tables and the
layers of the DLRM for Criteo's terabyte set, and goes through torch-mlir, which must be installed.
"""

import argparse
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import bags
import harness
import torch
import torch.nn.functional as F
from dlrm_shape import LENGTHS, ROWS

import rowq

EXAMPLE = Path(__file__).parent.parent / "examples/dlrm.mlir"
COLUMNS, BOTTOM, TOP = 64, [13, 512, 256, 64], [512, 512, 256, 1]

Contenders = dict[str, Callable[..., Any]]
Draw = Callable[[], tuple[torch.Tensor, ...]]


def widen_example(dense: int, hidden: int, user: int, item: int, outputs: int) -> str:
    lines = []
    features = hidden + user + 2 * item
    for line in EXAMPLE.read_text().splitlines():
        is_user = "%user_rows :" in line or (lines and "<mean> %users" in lines[-1])
        for old, new in [
            ("x16xf32>, tensor<?x16xf32>,", f"x16xf32>, tensor<?x{user}xf32>,"),
            ("x16xf32", f"x{user if is_user else hidden}xf32"),
            ("x32xf32", f"x{item}xf32"),
            ("x13xf32", f"x{dense}xf32"),
            ("<13x", f"<{dense}x"),
            ("x96xf32", f"x{features}xf32"),
            ("<96x", f"<{features}x"),
            ("x1xf32", f"x{outputs}xf32"),
            ("x24xi8", f"x{user + 8}xi8"),
            ("x20xi8", f"x{item // 2 + 4}xi8"),
            ("= 16>", f"= {user}>"),
            ("= 32>", f"= {item}>"),
        ]:
            line = line.replace(old, new)
        lines.append(line)
    return "\n".join(lines)


def make_example(batch: int, cap: int) -> tuple[Contenders, Draw]:
    dense, hidden, user, item, outputs, history = 512, 256, 64, 128, 256, 20
    score = rowq.compile(widen_example(dense, hidden, user, item, outputs)).score
    users, items = bags.make_table("int8", cap, user).data, bags.make_table("int4", cap, item).data
    x = torch.randn(batch, dense)
    bottom = torch.randn(dense, hidden) / dense**0.5
    top = torch.randn(hidden + user + 2 * item, outputs) / hidden**0.5
    single = torch.arange(batch, dtype=torch.int32)
    several = single * history

    def ours(*ids: torch.Tensor) -> Any:
        return score(x, bottom, top, users, items, ids[0], single, ids[1], several, ids[2], single)

    def eager(*ids: torch.Tensor) -> Any:
        # PyTorch's quantized bags only sum.
        parts = [
            (x @ bottom).relu_(),
            bags.FBGEMM["int8"](users, ids[0], single),
            bags.FBGEMM["int4"](items, ids[1], several).div_(history),
            bags.FBGEMM["int4"](items, ids[2], single),
        ]
        return torch.cat(parts, 1) @ top

    def draw() -> tuple[torch.Tensor, ...]:
        return tuple(bags.uniform(cap, batch * length) for length in (1, history, 1))

    return {"rowq": ours, "eager": eager}, draw


def run_layers(
    x: torch.Tensor,
    pooled: Sequence[torch.Tensor],
    pairs: torch.Tensor,
    weights: Sequence[torch.Tensor],
) -> torch.Tensor:
    """The bottom layers, the dot product of each pair of features, and the top layers."""
    layers = list(zip(weights[::2], weights[1::2], strict=True))
    for layer in layers[: len(BOTTOM) - 1]:
        x = F.linear(x, *layer).relu()
    features = torch.cat([x, *pooled], 1).view(len(x), -1, COLUMNS)
    dots = torch.bmm(features, features.transpose(1, 2)).flatten(1).index_select(1, pairs)
    x = torch.cat([x, dots], 1)
    for layer in layers[len(BOTTOM) - 1 : -1]:
        x = F.linear(x, *layer).relu()
    return F.linear(x, *layers[-1]).sigmoid()


class Exported(torch.nn.Module):
    def forward(self, x: Any, pairs: Any, weights: Any, tables: Any, ids: Any, offsets: Any) -> Any:
        pooled = [
            F.embedding_bag(own, codes.float() * scale + bias, starts, mode="sum")
            for (codes, scale, bias), own, starts in zip(tables, ids, offsets, strict=True)
        ]
        return run_layers(x, pooled, pairs, weights)


def make_export(batch: int, cap: int) -> tuple[Contenders, Draw]:
    from torch_mlir import fx

    rows = [min(count, cap) for count in ROWS]
    packed = [bags.make_table("int8", count, COLUMNS).data for count in rows]
    tables = []
    for data in packed:
        parts = [data[:, :COLUMNS], data[:, COLUMNS : COLUMNS + 4], data[:, COLUMNS + 4 :]]
        codes, scale, bias = (
            torch.from_numpy(bags.allocate(*part.shape)).copy_(part) for part in parts
        )
        tables.append((codes, scale.view(torch.float32), bias.view(torch.float32)))
    count = len(rows) + 1
    pairs = torch.tensor([i * count + j for i in range(count) for j in range(i)])
    weights = []
    for sizes in (BOTTOM, [COLUMNS + len(pairs), *TOP]):
        for inputs, outputs in itertools.pairwise(sizes):
            weights += [torch.randn(outputs, inputs) / inputs**0.5 / 2, torch.randn(outputs) / 8]
    x = torch.randn(batch, BOTTOM[0])
    offsets = [torch.arange(batch) * length for length in LENGTHS]

    def draw() -> tuple[torch.Tensor, ...]:
        return tuple(bags.uniform(n, batch * k).long() for n, k in zip(rows, LENGTHS, strict=True))

    program = torch.export.export(Exported(), (x, pairs, weights, tables, list(draw()), offsets))
    main = rowq.compile(str(fx.export_and_import(program, output_type="linalg-on-tensors"))).main
    fixed = [x, pairs, *weights, *itertools.chain(*tables)]

    def ours(*ids: torch.Tensor) -> Any:
        return main(*fixed, *ids, *offsets)

    def eager(*ids: torch.Tensor) -> Any:
        pooled = list(map(bags.FBGEMM["int8"], packed, ids, offsets))
        return run_layers(x, pooled, pairs, weights)

    return {"rowq": ours, "eager": eager}, draw


def compare(report: harness.Report, options: argparse.Namespace, model: str, batch: int) -> None:
    name = f"{model}, batch {batch}"
    if not options.selects(name):
        return
    contenders, draw = {"example": make_example, "export": make_export}[model](batch, options.cap)
    ids = draw()
    torch.testing.assert_close(*(run(*ids) for run in contenders.values()), rtol=1e-3, atol=1e-3)
    for threads in options.threads:
        harness.set_threads(threads)
        times = harness.race(contenders, options.seconds, draw)
        report.add(model, name, times, ["eager"], time=times["rowq"] / times["eager"])


@torch.inference_mode()
def main() -> None:
    parser = harness.make_parser(__doc__, seconds=2)
    parser.set_defaults(threads="1,all")
    parser.add_argument("--batches", default="1,256", help="batch sizes")
    parser.add_argument("--cap", type=int, default=1_000_000, help="the most rows in a table")
    options = harness.parse(parser)
    torch.manual_seed(0)
    report = harness.Report(options)
    for model in ("example", "export"):
        for batch in options.batches.split(","):
            compare(report, options, model, int(batch))
    report.finish()


if __name__ == "__main__":
    main()
