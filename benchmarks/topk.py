"""`rowq.topk` against a flat search of FAISS's scalar quantizer."""

import argparse
import functools
import itertools
from typing import Any

import harness
import pages
import products
import torch

import rowq

K = 10


def make_index(weights: torch.Tensor, bits: int, metric: str) -> Any:
    import faiss

    faiss.omp_set_num_threads(rowq.get_num_threads())
    index = faiss.IndexScalarQuantizer(
        weights.shape[1],
        {8: faiss.ScalarQuantizer.QT_8bit, 4: faiss.ScalarQuantizer.QT_4bit}[bits],
        {"dot": faiss.METRIC_INNER_PRODUCT, "l2": faiss.METRIC_L2}[metric],
    )
    index.train(weights[:10_000].numpy())
    index.add(weights.numpy())
    return index


def compare(
    report: harness.Report,
    options: argparse.Namespace,
    weights: torch.Tensor,
    format: str,
    metric: str,
) -> None:
    names = {count: f"{format} {metric}, {count} queries" for count in options.queries}
    names = {count: name for count, name in names.items() if options.selects(name)}
    if not names:
        return
    bits, _ = products.FORMATS[format]
    table = rowq.quantize_rows(weights, format)
    index, measured = pages.measure_kept(lambda: make_index(weights, bits, metric))
    pages.require_equal("tables", {"rowq": pages.measure(table), "faiss": measured})
    for count, name in names.items():
        # FAISS keeps its query in f32. The rounded one is shown, but not counted.
        contenders = {
            "rowq": lambda x: rowq.topk(x, table, K, metric=metric),
            "faiss": lambda x: index.search(x.numpy(), K),
        }
        if metric == "dot":
            contenders["by int8"] = lambda x: rowq.topk(x, table, K, precision="int8")
        x = torch.randn(count, weights.shape[1])
        exact = x @ weights.T if metric == "dot" else torch.cdist(x, weights) ** 2
        expected = exact.topk(K, largest=metric == "dot").values
        for peer, function in contenders.items():
            products.check(peer, function(x)[0], expected, bits)
        if count == 1 and rowq.get_num_threads() == 1:
            contenders["limit"] = products.make_limit(table)
        times = harness.race(
            contenders, options.seconds, functools.partial(products.draw, *x.shape)
        )
        report.add(f"{metric}, {count} queries", name, times, ["faiss"])


def main() -> None:
    parser = harness.make_parser(__doc__)
    parser.add_argument("--queries", type=int, nargs="+", default=[1, 64])
    parser.add_argument(
        "--shape", type=int, nargs=2, default=(1_000_000, 384), metavar=("ROWS", "COLUMNS")
    )
    options = harness.parse(parser)
    report = harness.Report(options)
    # How often the best rows change depends on the values, so none repeats.
    weights = torch.randn(*options.shape)
    for threads, format, metric in itertools.product(
        options.threads, products.FORMATS, ("dot", "l2")
    ):
        harness.set_threads(threads)
        compare(report, options, weights, format, metric)
    report.finish()


if __name__ == "__main__":
    main()
