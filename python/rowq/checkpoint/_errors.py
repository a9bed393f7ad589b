"""What goes wrong with a checkpoint."""

import contextlib
from collections.abc import Iterator, Sequence


class CheckpointError(ValueError):
    """A file that cannot be read or quantized. The message names the file and the cause."""


class CheckpointWarning(UserWarning):
    """Tensors were left out or left unpacked. The message names them and the cause."""


@contextlib.contextmanager
def naming(place: object) -> Iterator[None]:
    """Errors raised meanwhile start with `place`."""
    try:
        yield
    except CheckpointError as error:
        raise CheckpointError(f"{place}: {error}") from None


def list_some(names: Sequence[str], count: int = 4) -> str:
    rest = f" and {len(names) - count} more" if len(names) > count else ""
    return ", ".join(map(repr, names[:count])) + rest
