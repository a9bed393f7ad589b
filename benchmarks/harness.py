"""What the benchmarks share: options, interleaved timing and the report."""

import argparse
import ctypes
import gc
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pages
import torch

import rowq

HERE = Path(__file__).resolve().parent
HIDE_AVX512 = HERE.parent / "build/benchmarks/hide_avx512.so"
#: Holds RowQ, FBGEMM, PyTorch and FAISS alike to AVX2. ONNX Runtime has no such setting.
AVX2 = {
    "ROWQ_CPU_TARGET": "cpu:x86-64-v3",
    "LD_PRELOAD": str(HIDE_AVX512),
    "ATEN_CPU_CAPABILITY": "avx2",
    "FAISS_SIMD_LEVEL": "AVX2",
    # Inductor would otherwise reuse loops that it cut for wider vectors, and compute wrong values.
    "TORCHINDUCTOR_CACHE_DIR": os.path.join(tempfile.gettempdir(), f"inductor-avx2-{os.getuid()}"),
}
ROUNDS = 5
#: For calls that are quick enough. Shorter turns spread a slow spell more evenly.
MANY_ROUNDS = 25


def make_basic_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases to run, by name")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    return parser


def make_parser(description: str | None, seconds: float = 0.3) -> argparse.ArgumentParser:
    parser = make_basic_parser(description)
    parser.add_argument("--threads", default="1", help="counts to run with, such as 1,4,all")
    parser.add_argument("--seconds", type=float, default=seconds, help="time for each case")
    parser.add_argument("--avx2", action="store_true", help="limit RowQ and its peers to AVX2")
    return parser


def parse(parser: argparse.ArgumentParser, *, steady_results: bool = False) -> argparse.Namespace:
    options = parser.parse_args()
    wanted = (AVX2 if options.avx2 else {}) | pages.VARIABLES
    if steady_results:
        wanted |= pages.STEADY_RESULTS
    if not wanted.items() <= os.environ.items():
        if options.avx2:
            HIDE_AVX512.parent.mkdir(parents=True, exist_ok=True)
            compile_library("hide_avx512.cpp", HIDE_AVX512)
        # The peers read these once, as they load.
        os.execve(sys.executable, sys.orig_argv, {**os.environ, **wanted})
    cores = len(os.sched_getaffinity(0))
    counts = (cores if count == "all" else int(count) for count in options.threads.split(","))
    options.threads = list(dict.fromkeys(counts))
    options.selects = re.compile(options.only).search
    # So that a first call shows the time to compile.
    os.environ["ROWQ_CACHE"] = "0"
    return options


def set_threads(count: int) -> None:
    rowq.set_num_threads(count)
    torch.set_num_threads(count)


def compile_library(name: str, library: Path, *options: str) -> None:
    command = [os.environ.get("CC", "cc"), "-O2", "-march=native", "-shared", "-fPIC", *options]
    subprocess.run([*command, HERE / name, "-o", library], check=True)


def load_c(name: str, *options: str) -> ctypes.CDLL:
    """Compiles the yardstick in the file `name` for this CPU."""
    with tempfile.TemporaryDirectory() as directory:
        # The loader knows a library by its path.
        library = Path(directory, f"{name}{''.join(options)}.so")
        compile_library(name, library, *options)
        return ctypes.CDLL(str(library))


def time_call(function: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def wait_until_idle() -> None:
    """A contender's threads spin for a while after its call, and would stall the next one's."""
    for _ in range(50):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def race(
    contenders: Mapping[str, Callable[..., object]],
    seconds: float,
    draw: Callable[[], tuple[Any, ...]] = tuple,
    rounds: int = ROUNDS,
) -> dict[str, float]:
    """The median seconds per call of each contender. Every call gets a new `draw()`.

    They take turns, so that a slow spell of the machine hits all of them. Their results must
    lie on the same size of page.
    """
    measured = {name: pages.measure(function(*draw())) for name, function in contenders.items()}
    pages.require_equal("results", measured)
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    gc.disable()
    for _ in range(rounds):
        for name, function in contenders.items():
            if rowq.get_num_threads() > 1:
                wait_until_idle()
            function(*draw())
            deadline = time.perf_counter() + seconds / rounds / len(contenders)
            while True:
                samples[name].append(time_call(function, *draw()))
                if time.perf_counter() > deadline:
                    break
    gc.enable()
    return {name: statistics.median(times) for name, times in samples.items()}


def describe_machine() -> dict[str, Any]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "cpu": model[1] if model else os.uname().machine,
        "cores": len(os.sched_getaffinity(0)),
        "peer_isa": torch.backends.cpu.get_cpu_capability(),
        "huge_pages": pages.describe(),
        "target": os.environ.get("ROWQ_CPU_TARGET", "cpu"),
        "rowq": rowq.__version__,
        "torch": torch.__version__,
    }


class Report:
    """Prints each case as it ends, and then the geometric mean of each group."""

    def __init__(self, options: argparse.Namespace, machine: dict[str, Any] | None = None) -> None:
        self._path: Path | None = options.json
        self._machine = machine or describe_machine()
        self._cases: list[dict[str, Any]] = []
        print(", ".join(f"{key} {value}" for key, value in self._machine.items()))

    def add(
        self, group: str, name: str, times: Mapping[str, float], peers: list[str], **notes: float
    ) -> None:
        """`times` has "rowq" and each of `peers`. The speed-up is over the fastest, if any."""
        speedup = min(times[peer] for peer in peers) / times["rowq"] if peers else None
        threads = rowq.get_num_threads()
        case = {"group": group, "name": name, "threads": threads, "speedup": speedup}
        self._cases.append({**case, "seconds": dict(times), **notes})
        cells = [f"{key} {value * 1e6:9.1f} us" for key, value in times.items()]
        cells += [f"{key} {value:5.2f}" for key, value in notes.items()]
        ratio = f"{speedup:5.2f}x" if speedup else ""
        print(f"{name:42} x{threads:<2} {ratio:6}  {'  '.join(cells)}", flush=True)

    def finish(self) -> None:
        groups: dict[tuple[int, str], list[float]] = {}
        for case in self._cases:
            if case["speedup"]:
                groups.setdefault((case["threads"], case["group"]), []).append(case["speedup"])
        if not self._cases:
            sys.exit("no case matches --only")
        summary = []
        for (threads, group), ratios in sorted(groups.items()):
            mean, worst = statistics.geometric_mean(ratios), min(ratios)
            summary.append({"group": group, "threads": threads, "mean": mean, "worst": worst})
            print(f"{group}, {threads} threads: geometric mean {mean:.2f}x, worst {worst:.2f}x")
        if self._path:
            results = {"machine": self._machine, "summary": summary, "cases": self._cases}
            self._path.write_text(json.dumps(results, indent=1) + "\n")
