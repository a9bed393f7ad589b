"""Finds and runs the programs that some targets are built with."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[2]
_PATH = [os.environ["PATH"], _ROOT / "build/bin", "/usr/local/cuda/bin"]
_numbers = itertools.count()


def find(name):
    """LLVM's tools are tried under their Debian names first."""
    path = os.pathsep.join(map(str, _PATH))
    return shutil.which(f"{name}-22", path=path) or shutil.which(name, path=path)


def why_missing(*names):
    return next((f"{name} is not installed" for name in names if not find(name)), None)


def run(name, *arguments, input=b""):
    """The output of a command that must succeed."""
    done = subprocess.run([find(name), *arguments], input=input, capture_output=True)
    assert done.returncode == 0, f"{name} failed: {done.stderr.decode(errors='replace')[:2000]}"
    return done.stdout


def new_path(suffix=""):
    """A path in the directory that a `Worker` gives its child."""
    return Path(tempfile.gettempdir(), f"{next(_numbers)}{suffix}")
