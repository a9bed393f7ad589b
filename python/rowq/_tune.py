"""Times the tilings that the compiler offers for some calls, and keeps the fastest."""

import contextlib
import fcntl
import hashlib
import itertools
import math
import os
import re
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from . import _cache, _native, ir
from ._calls import Recorded, forget_cpu_calls, record
from ._places import place_of

_FILE = "tunings.txt"
_OFFER = re.compile(r"([0-9a-f]{16}) for (.*) may have (.*)")
#: Less of a gain is not worth the risk that it is noise.
_LEAST_GAIN = 1.02
_SAMPLE_SECONDS = 0.002
_RACE_SECONDS = 0.15
_LEAST_ROUNDS = 7

#: Each is "name=value".
Changes = tuple[str, ...]
Progress = Callable[[str, int, int], object]


class Tuning(NamedTuple):
    """What `tune` has found for one kind of op in one format."""

    #: Such as "sum in int8, columns = 64".
    work: str
    #: The parameters of the tiling that differ from the default. Empty if that is best.
    changes: dict[str, int]
    #: Over the default, in a measurement made after the choice.
    speedup: float
    #: How many changes were timed, out of `offered`.
    tried: int
    offered: int


class _Job(NamedTuple):
    """The calls that share a tuning."""

    key: str
    work: str
    offers: Changes
    calls: list[Recorded]


class _Variant:
    """A job's calls, compiled with some changes."""

    def __init__(self, job: _Job, changes: Changes, target: str) -> None:
        self.changes, tuning = changes, ":".join((job.key, *changes))
        sources = dict.fromkeys(call.source for call in job.calls)
        compiled = {s: _native.Executable(_cache.compile(s, target, True, tuning)) for s in sources}
        self._calls = [(call.bind(compiled[call.source]), call.inputs) for call in job.calls]
        digest = hashlib.sha256()
        for call, inputs in self._calls:
            try:
                results = call.run(inputs, ())
            except IndexError as error:
                raise ValueError(
                    f"a call of work cannot be repeated: {error}. Its calls must succeed, and it "
                    "must not overwrite their indices or offsets"
                ) from None
            for array in results if isinstance(results, tuple) else (results,):
                digest.update(place_of(array).to_numpy(array).tobytes())
        self.bits = digest.digest()

    def time(self, repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            for call, inputs in self._calls:
                call.run(inputs, ())
        return time.perf_counter() - start


def _race(old: _Variant, new: _Variant, length: int = 1) -> float:
    """How much faster `new` is, or at most 1 unless it wins three rounds in four."""
    repeats = math.ceil(_SAMPLE_SECONDS / old.time(1))
    ratios: list[float] = []
    end = time.perf_counter() + length * _RACE_SECONDS
    while len(ratios) < length * _LEAST_ROUNDS or time.perf_counter() < end:
        # They take turns, and each goes first as often, so that a slow spell hits both.
        times = {side: side.time(repeats) for side in (old, new)[:: -1 if len(ratios) % 2 else 1]}
        ratios.append(times[old] / times[new])
    lower, median, _ = statistics.quantiles(ratios)
    return median if lower > 1 else min(median, 1)


def _list_jobs(calls: Sequence[Recorded], target: str) -> list[_Job]:
    jobs: dict[str, _Job] = {}
    pipeline = f"rowq-fuse,rowq-apply-tunings{{target={target} list=true}}"
    for source in dict.fromkeys(call.source for call in calls):
        remarks = (_OFFER.fullmatch(r.message) for r in ir.Module(source).run(pipeline).records)
        for key, work, offers in dict.fromkeys(match.groups() for match in remarks if match):
            jobs.setdefault(key, _Job(key, work, tuple(offers.split()), []))
            jobs[key].calls.extend(call for call in calls if call.source == source)
    return list(jobs.values())


def _name(change: str) -> str:
    return change.partition("=")[0]


def _search(job: _Job, target: str, deadline: float, progress: Progress) -> Tuning:
    """Tries each change once, on top of those that have won so far."""
    default = best = _Variant(job, (), target)

    def challenge(changes: Changes) -> _Variant:
        variant = _Variant(job, changes, target)
        wins = variant.bits == default.bits and _race(best, variant) >= _LEAST_GAIN
        return variant if wins else best

    # A search that is cut short must not lose what a longer one has found.
    for key, *stored in (tuning.split(":") for tuning in _native.stored_tunings().split(",")):
        if key == job.key and set(stored) <= set(job.offers):
            best = challenge(tuple(stored))
    tried = 0
    for change in itertools.takewhile(lambda _: time.perf_counter() < deadline, job.offers):
        progress(job.work, tried, len(job.offers))
        if change not in best.changes:
            best = challenge((*(c for c in best.changes if _name(c) != _name(change)), change))
        tried += 1
    # The best of many noisy races looks better than it is, so it must win once more.
    speedup = 1.0 if best is default else _race(default, best, length=3)
    if speedup < _LEAST_GAIN:
        best, speedup = default, 1.0
    progress(job.work, len(job.offers), len(job.offers))
    changes = {name: int(value) for name, value in (c.split("=") for c in best.changes)}
    return Tuning(job.work, changes, speedup, tried, len(job.offers))


def find_store() -> Path:
    """The file of tunings, in a directory that can be written."""
    if (directory := _cache.find_directory()) is None:
        raise ValueError(
            "tunings are stored beside the kernel cache, which is off: "
            "unset ROWQ_CACHE, or set ROWQ_CACHE_DIR"
        )
    _cache.make_directory(directory)
    if not os.access(directory, os.W_OK):
        raise PermissionError(f"tunings cannot be stored in {directory}: set ROWQ_CACHE_DIR")
    return directory / _FILE


def _store(path: Path, key: str, tuning: Tuning, target: str) -> None:
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        # Another process may be tuning other work.
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        lines = []
        with contextlib.suppress(FileNotFoundError):
            lines = path.read_text("utf-8-sig", "replace").splitlines()
        lines = [line for line in lines if not line.lstrip().startswith(key)]
        if tuning.changes:
            changes = ":".join(f"{name}={value}" for name, value in tuning.changes.items())
            lines.append(
                f"{key}:{changes}  # {tuning.speedup:.2f}x on {target}: {tuning.work:.200}"
            )
        _cache.publish(path, "".join(line + "\n" for line in lines).encode())
    finally:
        os.close(descriptor)


def tune(
    work: Callable[[], object],
    *,
    seconds: float = 60,
    store: bool = True,
    progress: Progress | None = None,
) -> list[Tuning]:
    """Finds the fastest tilings on this CPU for the RowQ calls that `work()` makes.

    `work` runs once, and its calls are then repeated on the same arrays. Only tilings that give
    the same bits can win. With `store`, this process, later ones and `rowq-compile` use the
    winners. After about `seconds` no more are tried. `progress(work, done, total)` is called
    before each trial, and when a search ends.
    """
    if not callable(work):
        raise TypeError(
            "work must be a function that makes the calls to tune, such as "
            f"lambda: rowq.embedding(table, indices); got {work!r:.80}"
        )
    if not isinstance(seconds, int | float) or not seconds > 0:
        raise ValueError(f"seconds must be a positive number, got {seconds!r:.80}")
    if (target := _cache.resolve("cpu")) == "interpreter":
        raise ValueError("ROWQ_CPU_TARGET names the interpreter, which has no tilings")
    path = find_store() if store else None
    end = time.perf_counter() + seconds
    jobs = _list_jobs(record(work), target)
    if not jobs:
        raise ValueError(
            "work made no call that can be tuned: a lookup, a product, quantize_rows or the "
            "dequantize of rows, on the CPU and in this thread"
        )
    tunings = []
    for number, job in enumerate(jobs):
        now = time.perf_counter()
        deadline = now + (end - now) / (len(jobs) - number)
        tunings.append(_search(job, target, deadline, progress or (lambda *_: None)))
        if path:
            _store(path, job.key, tunings[-1], target)
            forget_cpu_calls()
    return tunings
