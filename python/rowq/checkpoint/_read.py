"""Opens a checkpoint: one safetensors or .npy file, or an index and its shards."""

import contextlib
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from numpy.lib import format as npy

from . import _safetensors
from ._entry import TAGS, CheckpointError, Entry, PathLike, to_shape

_SHARD = re.compile(r"-\d+-of-(\d+)\.safetensors$")
_SAVE_HINT = "; save its tensors with safetensors or numpy.save"
_FOREIGN = {
    b"PK\x03\x04": "a zip archive, such as torch.save and numpy.savez write" + _SAVE_HINT,
    **{bytes([0x80, protocol]): "a pickle" + _SAVE_HINT for protocol in range(2, 6)},
    b"\x89HDF": "an HDF5 file" + _SAVE_HINT,
    b"GGUF": "a GGUF file",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"version https://git-lfs": "a Git LFS pointer; run `git lfs pull`",
}


class Checkpoint(NamedTuple):
    entries: dict[str, Entry]
    metadata: dict[str, str]
    #: Every file that it is read from.
    files: list[BinaryIO]


def _read_npy(file: BinaryIO, size: int) -> Entry:
    name = Path(file.name).stem
    try:
        major, _ = npy.read_magic(file)
        if major not in (1, 2, 3):
            raise ValueError(f"its version is {major}")
        read = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
        shape, is_column_major, dtype = read(file)
    except Exception as error:
        # NumPy parses the header as Python, and lets the parser's errors through.
        raise CheckpointError(f"the .npy header is damaged or truncated: {error}") from None
    if dtype.name not in TAGS:
        hint = "; .npy cannot record bfloat16, but safetensors can" * (dtype.name == "void16")
        raise CheckpointError(f"holds {dtype}, which is not a plain number type{hint}")
    entry = Entry(
        name,
        TAGS[dtype.name],
        to_shape(shape, name),
        file=file,
        offset=file.tell(),
        is_big_endian=dtype.byteorder == ">",
        is_column_major=is_column_major and len(shape) > 1,
    )
    end = entry.offset + entry.nbytes
    if end > size:
        raise CheckpointError(f"is truncated: it has {size} bytes of {end}")
    if end < size:
        raise CheckpointError(f"has {size - end} bytes after its array")
    return entry


def _find_in_directory(directory: Path) -> Path:
    for pattern in ("*.safetensors.index.json", "*.safetensors"):
        found = sorted(directory.glob(pattern))
        shards = [match for path in found if (match := _SHARD.search(path.name))]
        if shards and int(shards[0][1]) > 1:
            raise CheckpointError(
                f"{directory}: holds the shard {shards[0].string}, but no .safetensors.index.json"
            )
        if len(found) > 1:
            names = ", ".join(path.name for path in found)
            raise CheckpointError(f"{directory}: holds several checkpoints; name one of {names}")
        if found:
            return found[0]
    raise CheckpointError(f"{directory}: holds no safetensors file")


def _read_weight_map(file: BinaryIO) -> dict[str, str]:
    text = file.read(_safetensors.MAX_HEADER_BYTES)
    shards = _safetensors.parse_object(text, "the index").get("weight_map")
    if not isinstance(shards, dict):
        raise CheckpointError("is JSON, but not a shard index: it has no weight_map")
    for shard in shards.values():
        is_name = isinstance(shard, str) and shard.isprintable()
        if not is_name or os.path.isabs(shard) or ".." in Path(shard).parts:
            raise CheckpointError(f"the shard {shard!r:.80} is not a file beside the index")
    return shards


class _Reader:
    def __init__(self, stack: contextlib.ExitStack) -> None:
        self._stack = stack
        self.files: list[BinaryIO] = []

    @contextlib.contextmanager
    def _open(self, path: Path) -> Iterator[BinaryIO]:
        """The file stays open afterwards. Errors raised meanwhile get its name."""
        try:
            if not stat.S_ISREG(path.stat().st_mode):
                raise CheckpointError("is not a regular file")
            self.files.append(self._stack.enter_context(path.open("rb")))
            yield self.files[-1]
        except CheckpointError as error:
            raise CheckpointError(f"{path}: {error}") from None

    def read_file(self, path: Path) -> tuple[dict[str, Entry], dict[str, str]]:
        with self._open(path) as file:
            size = os.fstat(file.fileno()).st_size
            head = file.read(32)
            file.seek(0)
            if head.startswith(npy.MAGIC_PREFIX):
                entry = _read_npy(file, size)
                return {entry.name: entry}, {}
            length = int.from_bytes(head[:8], "little")
            if size >= 8 and 0 < length <= _safetensors.MAX_HEADER_BYTES:
                return _safetensors.read_header(file, size)
            for magic, kind in _FOREIGN.items():
                if head.startswith(magic):
                    raise CheckpointError(f"is {kind}")
            if size < 8:
                raise CheckpointError(f"is truncated: it has {size} bytes")
            raise CheckpointError(f"is neither safetensors nor .npy: it starts with {head[:16]!r}")

    def read_shards(self, index: Path) -> tuple[dict[str, Entry], dict[str, str]]:
        with self._open(index) as file:
            shards = _read_weight_map(file)
        entries: dict[str, Entry] = {}
        metadata: dict[str, str] = {}
        for shard in dict.fromkeys(shards.values()):
            found, own_metadata = self.read_file(index.parent / shard)
            for name in found:
                if shards.get(name) != shard:
                    raise CheckpointError(f"{index}: does not put {name!r} in {shard}, where it is")
            entries |= found
            metadata = own_metadata | metadata
        for name, shard in shards.items():
            if name not in entries:
                raise CheckpointError(f"{index}: puts {name!r} in {shard}, which lacks it")
        return entries, metadata


@contextlib.contextmanager
def open_checkpoint(path: PathLike) -> Iterator[Checkpoint]:
    """Reads and checks the headers, but none of the data."""
    path = Path(path)
    if path.is_dir():
        path = _find_in_directory(path)
    with contextlib.ExitStack() as stack:
        reader = _Reader(stack)
        read = reader.read_shards if path.suffix.lower() == ".json" else reader.read_file
        yield Checkpoint(*read(path), reader.files)
