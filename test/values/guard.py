"""Arrays that lie against pages which fault when touched."""

import ctypes
import mmap

import numpy as np

PAGE = mmap.PAGESIZE
FILLER = 0xA5
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class Guarded:
    """Holds `array`, which ends at a guard page, or with `at_start` begins at one."""

    def __init__(self, shape, dtype, at_start):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        room = size + -size % PAGE
        pages = np.frombuffer(mmap.mmap(-1, room + 2 * PAGE), np.uint8)
        self._inside = pages[PAGE : PAGE + room]
        self._inside[:] = FILLER
        own = self._inside[:size] if at_start else self._inside[room - size :]
        self._slack = self._inside[size:] if at_start else self._inside[: room - size]
        self.array = own.view(dtype).reshape(shape)
        _protect(pages[:PAGE], 0)
        _protect(pages[-PAGE:], 0)

    @classmethod
    def read_only(cls, array, at_start):
        guarded = cls(array.shape, array.dtype, at_start)
        guarded.array[...] = array
        if array.size:
            _protect(guarded._inside, mmap.PROT_READ)
        return guarded

    def is_intact(self):
        """Whether the bytes on the side without a guard page are as they were."""
        return bool((self._slack == FILLER).all())


def _protect(pages, protection):
    if _libc.mprotect(pages.ctypes.data, pages.nbytes, protection) != 0:
        raise OSError(ctypes.get_errno(), "mprotect failed")
