"""The threads that CPU kernels run on."""

from . import _native
from ._dtypes import to_integer


def set_num_threads(count: int) -> None:
    """Sets the most threads that any later call on the CPU may use, whatever PyTorch uses."""
    count = to_integer(count, "the number of threads")
    if count.bit_length() > 63:
        raise ValueError(f"{count} is no number of threads")
    _native.set_num_threads(count)


def get_num_threads() -> int:
    """The count that was set, or else the default.

    That is PyTorch's count, OMP_NUM_THREADS, or the number of CPUs that the process may run on,
    whichever is found first. A cgroup's quota caps it, unless OMP_NUM_THREADS is set.
    """
    return _native.get_num_threads()
