"""From IR to an executable: found in memory, read from disk, or compiled."""

import contextlib
import hashlib
import os
import secrets
import weakref
from pathlib import Path
from typing import NamedTuple

from . import _native
from .ir._module import compiler_lock, compiling, parse

_MAX_FILES = 16384
_SUFFIX = ".rowq-kernel"

_loaded: "weakref.WeakValueDictionary[bytes, _native.Executable]" = weakref.WeakValueDictionary()
_counts = {"compiled": 0, "read": 0}


class CacheInfo(NamedTuple):
    #: How many modules this process has compiled, and how many it has read from disk.
    compiled: int
    read: int
    #: None if the disk cache is off.
    directory: Path | None


def cache_info() -> CacheInfo:
    """How many kernels this process has `compiled` and `read` from disk, and the `directory`."""
    return CacheInfo(_counts["compiled"], _counts["read"], find_directory())


def find_directory() -> Path | None:
    """The compiler's tools look for tunings there, so the library decides."""
    name = _native.cache_directory()
    return Path(os.fsdecode(name)) if name else None


def make_directory(directory: Path) -> None:
    # Other users trust only root's entries. The umask still has its say.
    directory.mkdir(0o755 if os.geteuid() == 0 else 0o700, parents=True, exist_ok=True)


def _read(path: Path, key: bytes) -> _native.Executable | None:
    try:
        with path.open("rb") as file:
            # An entry is machine code, so it must not come from another user.
            status = os.fstat(file.fileno())
            if status.st_uid not in (0, os.geteuid()) or status.st_mode & 0o022:
                return None
            if file.read(len(key)) != key:
                return None
            return _native.Executable(file.read())
    except (OSError, ValueError):
        return None


def publish(path: Path, content: bytes) -> None:
    """Writes a file whole or not at all."""
    partial = path.with_name(f"partial-{secrets.token_hex(8)}{_SUFFIX}")
    descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
        os.replace(partial, path)
    except BaseException:
        os.unlink(partial)
        raise


def _write(path: Path, entry: bytes) -> None:
    """The cache is optional, so failure is silent."""
    with contextlib.suppress(OSError):
        make_directory(path.parent)
        publish(path, entry)
        _prune(path.parent)


def _prune(directory: Path) -> None:
    with os.scandir(directory) as listing:
        entries = [entry for entry in listing if entry.name.endswith(_SUFFIX)]
    if len(entries) > _MAX_FILES:
        entries.sort(key=lambda entry: entry.stat().st_mtime)
        for entry in entries[: len(entries) - _MAX_FILES * 3 // 4]:
            os.unlink(entry)


def compile(source: bytes, target: str, fuse: bool, tunings: str) -> bytes:
    module = parse(source)
    module.set_tunings(tunings)
    with compiling(lambda: source, _native.pipeline_text(target, fuse)):
        return module.compile_to_program(target, fuse)


def _read_or_compile(
    source: bytes, target: str, fuse: bool, tunings: str, key: bytes
) -> _native.Executable:
    directory = find_directory()
    path = directory / (key.hex() + _SUFFIX) if directory else None
    if path and (executable := _read(path, key)):
        _counts["read"] += 1
        return executable
    program = compile(source, target, fuse, tunings)
    _counts["compiled"] += 1
    executable = _native.Executable(program)
    if path:
        _write(path, key + program)
    return executable


def resolve(target: str) -> str:
    if target == "cpu":
        target = os.environ.get("ROWQ_CPU_TARGET") or target
        if target != "interpreter" and target.partition(":")[0] != "cpu":
            raise ValueError(f"ROWQ_CPU_TARGET must name a CPU or the interpreter, got {target!r}")
    return target


def load(source: bytes, target: str, fuse: bool = True) -> _native.Executable:
    target = resolve(target)
    if target == "interpreter":
        with compiling(lambda: source):
            return parse(source).compile(target, fuse)
    with compiler_lock:
        tunings = _native.stored_tunings() if target.startswith("cpu") else ""
        parts = _native.cache_key(target, fuse), tunings.encode(), source
        key = hashlib.sha256(b"\0".join(parts)).digest()
        executable = _loaded.get(key)
        if executable is None:
            executable = _loaded[key] = _read_or_compile(source, target, fuse, tunings, key)
        return executable
