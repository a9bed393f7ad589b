"""A DLRM end to end, and its embedding part alone, with each way to run the tables.

eager and inductor run PyTorch's quantized bag on each table, and torchrec is its quantized
EmbeddingBagCollection on FBGEMM. rowq is that collection after `rowq.torch.convert`, on the
same bytes. The speed-up is rowq's over the fastest of the three.

Two more are shown: backend is the eager model under torch.compile(backend="rowq"), and tbe
is FBGEMM's module without TorchRec around it.

In the cases named "converted", rowq's dense layers are int8 too, and the peer is TorchRec with
float ones. dynamic is TorchRec with PyTorch's own int8 layers, for comparison. The change of
each is the root mean square of what it adds to the peer's logits, in percent of their standard
deviation over 2,048 samples.
"""

import argparse
import copy
import functools
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import bags
import harness
import pages
import torch
import torchrec
from dlrm_shape import COLUMNS, LENGTHS, ROWS
from torch import Tensor, nn
from torchrec.quant import EmbeddingBagCollection

import rowq.torch

DENSE_FEATURES = 13
KEYS = [f"feature{index}" for index in range(len(ROWS))]
PEERS = ["eager", "inductor", "torchrec"]
#: In percent. Past this, quantizing cannot be the cause.
MOST_CHANGE = 10


class Batch(NamedTuple):
    """One input in the form that each contender takes, so that none pays to convert it."""

    dense: Tensor
    indices: list[Tensor]
    offsets: list[Tensor]
    jagged: Any


class SeparateBags(nn.Module):
    def __init__(self, format: str, tables: list[Tensor]) -> None:
        super().__init__()
        self.bag = bags.FBGEMM[format]
        for index, table in enumerate(tables):
            self.register_buffer(f"table{index}", table)

    def forward(self, indices: list[Tensor], offsets: list[Tensor]) -> Tensor:
        lookups = zip(self.buffers(), indices, offsets)
        return torch.cat([self.bag(*lookup, include_last_offset=True) for lookup in lookups], dim=1)


def make_mlp(*widths: int) -> nn.Sequential:
    layers = (layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU()))
    return nn.Sequential(*layers)


class DLRM(nn.Module):
    """The dense layers, with dot-product interaction. The tables are an argument."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("pairs", torch.triu_indices(len(ROWS) + 1, len(ROWS) + 1, 1))
        self.bottom = make_mlp(DENSE_FEATURES, 512, 256, COLUMNS)
        self.top = make_mlp(COLUMNS + self.pairs.shape[1], 1024, 1024, 512, 256, 1)[:-1]

    def forward(self, embed: Callable[..., Tensor], dense: Tensor, *sparse: Any) -> Tensor:
        bottom = self.bottom(dense)
        vectors = torch.cat([bottom, embed(*sparse)], dim=1).view(len(dense), -1, COLUMNS)
        products = torch.bmm(vectors, vectors.transpose(1, 2))[:, self.pairs[0], self.pairs[1]]
        return self.top(torch.cat([bottom, products], dim=1))


def make_tables(format: str, rows: list[int]) -> tuple[Any, SeparateBags]:
    """The same values in TorchRec's layout and in PyTorch's."""
    data_type = torchrec.DataType[format.upper()]
    configs = [
        torchrec.EmbeddingBagConfig(count, COLUMNS, key, data_type, feature_names=[key])
        for count, key in zip(rows, KEYS)
    ]
    collection = EmbeddingBagCollection(
        configs, is_weighted=False, device=torch.device("cpu"), cache_features_order=True
    )
    align = collection.row_alignment
    stored = bags.random_rows(f"tbe_{format}", COLUMNS, align)
    source = rowq.PackedRows(stored, f"tbe_{format}", columns=COLUMNS, align=align)
    plain = source.convert(format).data
    tables = [torch.empty(count, plain.shape[1], dtype=torch.uint8) for count in rows]
    batched = collection._emb_modules[0].split_embedding_weights(split_scale_shifts=False)
    for table, (data, _) in zip(tables, batched):
        bags.repeat_rows(stored, data.numpy())
        bags.repeat_rows(plain, table.numpy())
    return collection, SeparateBags(format, tables)


def draw(rows: list[int], size: int) -> tuple[Batch]:
    indices = [bags.uniform(count, size * length) for count, length in zip(rows, LENGTHS)]
    offsets = [torch.arange(0, size * n + 1, n, dtype=torch.int32) for n in LENGTHS]
    lengths = torch.tensor(LENGTHS, dtype=torch.int32).repeat_interleave(size)
    jagged = torchrec.KeyedJaggedTensor(KEYS, torch.cat(indices), lengths=lengths).sync()
    jagged.offsets()
    return (Batch(torch.randn(size, DENSE_FEATURES), indices, offsets, jagged),)


def make_contenders(
    collection: Any, separate: SeparateBags, model: DLRM | None
) -> dict[str, Callable[[Batch], Tensor]]:
    """With `model` they run end to end, and without it the embedding part."""
    converted, tbe = rowq.torch.convert(collection), collection._emb_modules[0]
    pages.require_equal_inputs(
        rowq=list(converted.state_dict().values()),
        torchrec=tbe.weights_host,
        pytorch=list(separate.buffers()),
    )

    def run(embed: Callable[..., Tensor], dense: Tensor, *sparse: Any) -> Tensor:
        return embed(*sparse) if model is None else model(embed, dense, *sparse)

    def on_lists(function: Callable[..., Tensor]) -> Callable[[Batch], Tensor]:
        return lambda batch: function(separate, batch.dense, batch.indices, batch.offsets)

    def on_jagged(embed: Callable[[Any], Tensor]) -> Callable[[Batch], Tensor]:
        return lambda batch: run(embed, batch.dense, batch.jagged)

    # Each case is compiled for its own sizes, which suits Inductor best.
    torch.compiler.reset()
    compile = functools.partial(torch.compile, run, fullgraph=True, dynamic=False)
    contenders = {
        "rowq": on_jagged(lambda features: converted(features).values()),
        "backend": on_lists(compile(backend=rowq.torch.backend)),
        "eager": on_lists(run),
        "inductor": on_lists(compile()),
        "torchrec": on_jagged(lambda features: collection(features).values()),
        "tbe": on_jagged(lambda features: tbe(features.values(), features.offsets())),
    }
    if separate.bag is bags.FBGEMM["int4"]:
        # PyTorch cannot trace its 4-bit op.
        del contenders["backend"], contenders["inductor"]
    return contenders


def make_converted(
    collection: Any, model: DLRM, precision: str
) -> dict[str, Callable[[Batch], Tensor]]:
    """The whole model with its dense layers quantized, and its peer without."""
    converted = rowq.torch.convert(collection)
    dense = rowq.torch.convert(copy.deepcopy(model), linear="int8", precision=precision)
    dynamic = torch.ao.quantization.quantize_dynamic(model)

    def join(tables: Any, rest: nn.Module) -> Callable[[Batch], Tensor]:
        return lambda batch: rest(lambda sparse: tables(sparse).values(), batch.dense, batch.jagged)

    return {
        "rowq": join(converted, dense),
        "torchrec": join(collection, model),
        "dynamic": join(collection, dynamic),
    }


def measure_changes(
    contenders: dict[str, Callable[[Batch], Tensor]], batch: Batch
) -> dict[str, float]:
    expected = contenders["torchrec"](batch)
    errors = {name: contenders[name](batch) - expected for name in ("rowq", "dynamic")}
    return {
        f"{name}_change": float(100 * error.square().mean().sqrt() / expected.std())
        for name, error in errors.items()
    }


def compare(report: harness.Report, options: argparse.Namespace, format: str) -> None:
    dlrm = DLRM().eval()
    cases = {
        f"{group} {format} batch {size}": (group, model, int(size))
        for group, model in {"embedding": None, "model": dlrm, "converted": dlrm}.items()
        for size in options.batches.split(",")
    }
    if not any(map(options.selects, cases)):
        return
    rows = [min(count, options.cap) for count in ROWS]
    tables = make_tables(format, rows)
    for name in filter(options.selects, cases):
        group, model, size = cases[name]
        for threads in options.threads:
            harness.set_threads(threads)
            changes = {}
            if group == "converted":
                contenders = make_converted(tables[0], dlrm, options.precision)
                changes = measure_changes(contenders, *draw(rows, 2048))
                if not changes["rowq_change"] < MOST_CHANGE:
                    raise SystemExit(f"{name}: the logits change by {changes['rowq_change']}%")
            else:
                contenders = make_contenders(*tables, model)
                (batch,) = draw(rows, size)
                expected = contenders["eager"](batch)
                for contender in contenders.values():
                    torch.testing.assert_close(contender(batch), expected, rtol=1e-3, atol=2e-3)
            times = harness.race(contenders, options.seconds, functools.partial(draw, rows, size))
            report.add(group, name, times, [peer for peer in PEERS if peer in times], **changes)


def main() -> None:
    parser = harness.make_parser(__doc__, seconds=4)
    parser.add_argument("--batches", default="1,64,2048", help="the batch sizes")
    parser.add_argument("--cap", type=int, default=4_000_000, help="the most rows in a table")
    parser.add_argument(
        "--precision",
        default="int8",
        choices=rowq.ir.PRECISIONS,
        help="of the dense layers' inputs",
    )
    options = harness.parse(parser)
    torch.manual_seed(0)
    report = harness.Report(options)
    with torch.no_grad():
        for format in bags.FBGEMM:
            compare(report, options, format)
    report.finish()


if __name__ == "__main__":
    main()
