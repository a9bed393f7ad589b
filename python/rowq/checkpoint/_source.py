"""Where the bytes of tensors come from."""

import abc
import contextlib
import ctypes
import functools
import mmap
import os
import stat
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
from numpy.typing import NDArray

from ._errors import CheckpointError

_T = TypeVar("_T")

#: Python names this flag from 3.13 on.
_MAP_NORESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)


class Source(abc.ABC):
    """A run of bytes that holds one tensor or several."""

    #: The file, for messages.
    path: Path

    @abc.abstractmethod
    def read_into(self, buffer: memoryview, offset: int) -> None:
        """Fills `buffer` from `offset` on."""

    def view(self, offset: int, size: int) -> NDArray[np.uint8] | None:
        """Those bytes without a copy, if that is possible. Writes to them reach no file."""
        return None


class Memory(Source):
    """A few bytes that were computed from those of a file."""

    def __init__(self, path: Path, data: bytes) -> None:
        self.path, self._data = path, data

    def read_into(self, buffer: memoryview, offset: int) -> None:
        buffer[:] = self._data[offset : offset + len(buffer)]


class Slot:
    """Holds one thing open at a time, since a checkpoint may have thousands of parts."""

    def __init__(self) -> None:
        self._stack = contextlib.ExitStack()
        self._owner: object = None
        self._held: Any = None

    def close(self) -> None:
        self._owner = self._held = None
        self._stack.close()

    def hold(self, owner: object, open: Callable[[], contextlib.AbstractContextManager[_T]]) -> _T:
        if owner is not self._owner:
            self.close()
            self._held, self._owner = self._stack.enter_context(open()), owner
        held: _T = self._held
        return held


@functools.cache
def _load_libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    span = (ctypes.c_void_p, ctypes.c_size_t)
    libc.mmap.argtypes = (*span, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64)
    libc.mmap.restype = ctypes.c_void_p
    libc.madvise.argtypes = (*span, ctypes.c_int)
    libc.munmap.argtypes = span
    return libc


def _map(file: BinaryIO, size: int) -> NDArray[np.uint8]:
    # Not Python's mmap, which before 3.13 keeps a descriptor for as long as the mapping lives.
    libc = _load_libc()
    # Copy-on-write, because torch has no read-only tensors: a write to one would end the
    # process. Without a reservation, so that the file may be larger than memory.
    access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | _MAP_NORESERVE
    address = libc.mmap(None, size, access, flags, file.fileno(), 0)
    if address == ctypes.c_void_p(-1).value:
        raise OSError(number := ctypes.get_errno(), os.strerror(number), file.name)
    libc.madvise(address, size, mmap.MADV_HUGEPAGE)
    memory = (ctypes.c_uint8 * size).from_address(address)
    # Other threads and exit handlers may read it until the process ends.
    weakref.finalize(memory, libc.munmap, address, size).atexit = False
    return np.frombuffer(memoryview(memory), np.uint8)


class File(Source):
    """A regular file. If it must be opened again, it must be the same one."""

    def __init__(self, path: Path, slot: Slot) -> None:
        if not stat.S_ISREG(path.stat().st_mode):
            raise CheckpointError("is not a regular file")
        self.path, self._slot = path, slot
        self._mapping: NDArray[np.uint8] | None = None
        self._identity = self._identify(slot.hold(self, lambda: path.open("rb")))
        self.size = self._identity[0]

    @staticmethod
    def _identify(file: BinaryIO) -> tuple[int, int, int]:
        status = os.fstat(file.fileno())
        return status.st_size, status.st_ino, status.st_mtime_ns

    def _reopen(self) -> BinaryIO:
        file = self.path.open("rb")
        if self._identify(file) != self._identity:
            file.close()
            raise CheckpointError(f"{self.path}: was changed while it was being read")
        return file

    def open(self) -> BinaryIO:
        """Stays open until another file of the checkpoint is opened."""
        return self._slot.hold(self, self._reopen)

    def read_into(self, buffer: memoryview, offset: int) -> None:
        descriptor = self.open().fileno()
        while buffer:
            count = os.preadv(descriptor, [buffer], offset)
            if count == 0:
                raise CheckpointError(f"{self.path}: was truncated while it was being read")
            buffer, offset = buffer[count:], offset + count

    def view(self, offset: int, size: int) -> NDArray[np.uint8]:
        if self._mapping is None:
            self._mapping = _map(self.open(), self.size)
        return self._mapping[offset : offset + size]
