"""What the GPU benchmarks share: timing by CUDA graph, and a description of the card."""

import argparse
import re
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import harness
import torch

import rowq

REPLAYS = 7


def start(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, harness.Report]:
    options = parser.parse_args()
    options.selects = re.compile(options.only).search
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs an NVIDIA GPU, and a PyTorch built for it")
    # One thread launches everything.
    rowq.set_num_threads(1)
    machine = {"gpu": torch.cuda.get_device_name(), "rowq": rowq.__version__}
    return options, harness.Report(options, machine | {"torch": torch.__version__})


def race(
    contenders: Mapping[str, Callable[..., object]], inputs: Sequence[tuple[Any, ...]]
) -> dict[str, float]:
    """The median seconds per call, from replays of a graph with one call for each input."""
    graphs = {name: torch.cuda.CUDAGraph() for name in contenders}
    for name, function in contenders.items():
        function(*inputs[0])
        with torch.cuda.graph(graphs[name]):
            for arguments in inputs:
                function(*arguments)

    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(REPLAYS):
        for name, graph in graphs.items():
            begin, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            # The first replay hides the time that it takes to launch the second.
            graph.replay()
            begin.record()
            graph.replay()
            end.record()
            end.synchronize()
            samples[name].append(begin.elapsed_time(end) / 1e3 / len(inputs))
    rowq.synchronize()
    return {name: statistics.median(times) for name, times in samples.items()}
