"""Runs what rowq-compile builds for another CPU under qemu-user, from a C program."""

import functools
import platform
import struct
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from . import commands

# The architecture, and the oldest CPU that must be able to run the code.
MACHINES = {
    "aarch64": ("aarch64", "cortex-a53"),
    "neoverse-n1": ("aarch64", "neoverse-n1"),
    "x86-64-v2": ("x86_64", "Nehalem"),
    "x86-64-v3": ("x86_64", "Haswell-v4"),
}
_VALUE, _INPUT, _OUTPUT = range(3)
_INDEX_STATUSES = (1, 2, 3)


def _root(architecture):
    return Path("/" if architecture == platform.machine() else f"/usr/{architecture}-linux-gnu")


def why_unavailable(chip):
    architecture, _ = MACHINES[chip]
    if not (_root(architecture) / "lib").is_dir():
        return f"there is no C library for {architecture}"
    return commands.why_missing("rowq-compile", "clang", f"qemu-{architecture}")


def _link_flags(chip):
    return [f"--target={MACHINES[chip][0]}-linux-gnu", "-fuse-ld=lld"]


@functools.cache
def _build_runner(chip):
    directory = commands.new_path()
    directory.mkdir()
    commands.run("rowq-compile", "-", "--emit=header", "-o", directory / "Kernels.h")
    source, runner = Path(__file__).with_name("runner.c"), directory / "runner"
    commands.run("clang", *_link_flags(chip), "-O1", f"-I{directory}", source, "-o", runner)
    return runner


@functools.cache
def _start(chip):
    architecture, cpu = MACHINES[chip]
    emulator = [commands.find(f"qemu-{architecture}"), "-cpu", cpu, "-L", _root(architecture)]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    # Unlike a real CPU, qemu 7.2 faults on the lanes that an AVX2 load masks off.
    slack = "32" if chip == "x86-64-v3" else "0"
    command = [*emulator, _build_runner(chip), slack]
    return subprocess.Popen(command, cwd=tempfile.gettempdir(), **pipes)


def _words(*values):
    return struct.pack(f"<{len(values)}q", *values)


def _call(chip, library, symbol, at_start, words):
    """The bytes of each output. A word is a kind, a number and any bytes; see runner.c."""
    runner = _start(chip)

    def receive(size):
        if len(received := runner.stdout.read(size)) < size:
            _start.cache_clear()
            raise AssertionError(f"the emulator stopped: {runner.communicate()[1][-300:]}")
        return received

    for text in (bytes(library), symbol.encode()):
        runner.stdin.write(_words(len(text)) + text)
    runner.stdin.write(_words(at_start, len(words)))
    for kind, number, payload in words:
        runner.stdin.write(_words(kind, number) + payload)
    runner.stdin.flush()

    status, length = struct.unpack("<2q", receive(16))
    message = receive(length).decode()
    outputs = [receive(number) for kind, number, _ in words if kind == _OUTPUT]
    if status:
        raise (IndexError if status in _INDEX_STATUSES else ValueError)(message)
    return outputs


def _dynamic_sizes(spec, shape):
    return [(_VALUE, size, b"") for size, static in zip(shape, spec.shape) if static is None]


def load(text, chip, fuse, signature):
    library = commands.new_path(".so")
    options = [f"--target=cpu:{chip}", f"--cc={commands.find('clang')}"]
    options += ["--verify-each"] if fuse else ["--verify-each", "--no-fuse"]
    options += [f"--link-flag={flag}" for flag in _link_flags(chip)]
    commands.run("rowq-compile", "-", "--emit=shared", "-o", library, *options, input=text.encode())

    def call(arrays, at_start):
        words = []
        for spec, array in zip(signature.arguments, arrays, strict=True):
            words += [(_INPUT, array.nbytes, array.tobytes()), *_dynamic_sizes(spec, array.shape)]
        count = sum(len(spec.shape) for spec in signature.results)
        room = (_OUTPUT, 8 * count, b"")
        (sizes,) = _call(chip, library, "rowq_shapes_main", at_start, [*words, room])

        sizes = iter(struct.unpack(f"<{count}q", sizes))
        results = [np.empty([next(sizes) for _ in s.shape], s.dtype) for s in signature.results]
        for spec, array in zip(signature.results, results):
            words += [(_OUTPUT, array.nbytes, b""), *_dynamic_sizes(spec, array.shape)]
        outputs = _call(chip, library, "rowq_run_main", at_start, words)
        return tuple(np.frombuffer(o, a.dtype).reshape(a.shape) for o, a in zip(outputs, results))

    return call
