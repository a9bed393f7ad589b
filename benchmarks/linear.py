"""`rowq.linear` on the heads of language models, against ONNX Runtime, FBGEMM and PyTorch."""

import argparse
import functools
import itertools
import warnings

import harness
import linear_peers
import pages
import products
import torch

import rowq

SHAPES = [(50_257, 768), (151_936, 896)]
QUERIES = [1, 8, 64]


def compare(
    report: harness.Report,
    options: argparse.Namespace,
    weights: torch.Tensor,
    format: str,
    precision: str,
) -> None:
    rows, columns = weights.shape
    names = {
        count: f"{format} {rows}x{columns}, {count} by {precision}" for count in options.queries
    }
    names = {count: name for count, name in names.items() if options.selects(name)}
    if not names:
        return
    bits, group = products.FORMATS[format]
    table = rowq.quantize_rows(weights, format)
    makers = linear_peers.find(weights, bits, group, precision)
    if options.avx2 and options.has_avx512:
        del makers["onnxruntime"]
    peers, measured = {}, {"rowq": pages.measure(table)}
    for name, make in makers.items():
        peers[name], measured[name] = pages.measure_kept(make)
    pages.require_equal("tables", measured)

    for count, name in names.items():
        contenders = {"rowq": lambda x: rowq.linear(x, table, precision=precision), **peers}
        x = torch.randn(count, columns)
        expected, first = x @ weights.T, {}
        for peer, function in contenders.items():
            products.check(peer, function(x), expected, bits)
            first[peer] = harness.time_call(function, x)
        # A peer that is far behind another would only take up the time.
        best = min(first[peer] for peer in peers)
        raced = [peer for peer in peers if first[peer] < 3 * best]
        contenders = {peer: contenders[peer] for peer in ["rowq", *raced]}
        if has_limit := count == 1 and rowq.get_num_threads() == 1:
            contenders["limit"] = products.make_limit(table)
        draw = functools.partial(products.draw, count, columns)
        times = harness.race(contenders, options.seconds, draw)
        notes = {"of limit": times["limit"] / times["rowq"]} if has_limit else {}
        report.add(f"{count} by {precision}", name, times, raced, **notes)


def main() -> None:
    parser = harness.make_parser(__doc__, seconds=0.5)
    parser.add_argument("--queries", type=int, nargs="+", default=QUERIES)
    parser.add_argument("--shape", type=int, nargs=2, action="append", metavar=("ROWS", "COLUMNS"))
    options = harness.parse(parser)
    options.has_avx512 = torch.cpu._is_avx512_supported()
    warnings.filterwarnings("ignore", message=".*quantize_per_channel")
    report = harness.Report(options)
    if options.avx2 and options.has_avx512:
        print("onnxruntime is left out, since it cannot be held to AVX2")
    for threads, shape in itertools.product(options.threads, options.shape or SHAPES):
        harness.set_threads(threads)
        weights = products.make_weights(*shape)
        for format, precision in itertools.product(products.FORMATS, ("float32", "int8")):
            compare(report, options, weights, format, precision)
    report.finish()


if __name__ == "__main__":
    main()
