"""How much a call reads from a mapped file that is not in memory."""

import os
import resource

import numpy as np
import pytest
from support import assert_same_bits, integers, normal

import rowq
from rowq import _mapped

ROWS, MB = 1 << 19, 10**6
INDICES = integers(0, ROWS, 16)


def count_read(call):
    """The result of `call`, and the bytes that it has read from disk."""
    before = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
    result = call()
    return result, 512 * (resource.getrusage(resource.RUSAGE_SELF).ru_inblock - before)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Tensors of 110 MB, and their file."""
    pieces = [
        rowq.quantize_rows(normal(4096, 64), "int8"),
        rowq.pack_rows(rowq.dynamic_quantize(normal(4096, 64), dtype="uint8", block=8), "ort_int8"),
    ]
    rows, groups = (rowq.concatenate([piece] * (ROWS // 4096)) for piece in pieces)
    tensors = {"rows": rows, "groups": groups, "map": integers(-1, ROWS, 4 * ROWS)}
    path = tmp_path_factory.mktemp("cold") / "tables.safetensors"
    rowq.save(tensors, path)
    yield tensors, path
    path.unlink()


@pytest.fixture
def load_cold(saved):
    def load(**options):
        with saved[1].open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return rowq.load(saved[1], **options)

    if not count_read(lambda: load()["rows"].data[ROWS // 2].sum())[1]:
        pytest.skip("the temporary directory is not on a disk whose reads are counted")
    return load


def pool(tensors):
    batch = rowq.TableBatch([tensors["rows"], tensors["groups"]], mode="sum", features=[1, 0])
    return batch(INDICES, [0, 2, 7, 7, 16])


CALLS = {
    "lookup": lambda t: rowq.embedding(t["rows"], INDICES.astype(np.int32)),
    "bag": lambda t: rowq.embedding_bag(t["groups"], INDICES, [0, 9], mode="mean"),
    "slice": lambda t: rowq.embedding(t["rows"][1000:], INDICES // 2),
    "row map": lambda t: rowq.embedding(t["rows"], 4 * INDICES, row_map=t["map"]),
    "bad indices": lambda t: rowq.embedding(t["rows"], [-1, 2**62, *INDICES], bounds="skip"),
    "candidates": lambda t: rowq.linear(normal(2, 64), t["rows"], rows=INDICES),
    "batch": pool,
    "small scan": lambda t: t["groups"][ROWS // 2 :][:16].dequantize(),
}


@pytest.mark.parametrize("memory", [1 << 40, 16 * MB], ids=["fits", "larger than memory"])
@pytest.mark.parametrize("name", CALLS)
def test_sixteen_rows_read_under_a_megabyte(name, memory, saved, load_cold, monkeypatch):
    monkeypatch.setattr(_mapped, "_measure_memory", lambda: memory)
    expected, tensors = CALLS[name](saved[0]), load_cold()
    found, read = count_read(lambda: CALLS[name](tensors))
    assert_same_bits(found, expected)
    assert 0 < read < MB


def test_an_update_reads_as_little(load_cold):
    new = rowq.quantize_rows(normal(16, 64), "int8")
    table = load_cold()["rows"]
    assert 0 < count_read(lambda: table.update(INDICES, new))[1] < MB
    assert_same_bits(table.data[INDICES], new.data)


def test_a_module(saved, load_cold):
    torch = pytest.importorskip("torch")
    from rowq.torch import Embedding

    def look_up(table):
        return Embedding.from_packed(table)(torch.from_numpy(INDICES))

    expected = look_up(saved[0]["rows"].map_arrays(torch.from_numpy))
    table = load_cold(framework="torch")["rows"]
    found, read = count_read(lambda: look_up(table))
    assert_same_bits(found, expected)
    assert 0 < read < MB


@pytest.mark.parametrize("warm_up", ["scan", "lookups"])
def test_a_table_that_fits_warms_up_and_keeps_its_updates(warm_up, saved, load_cold):
    table, expected = load_cold()["rows"], rowq.concatenate([saved[0]["rows"]])
    rowq.embedding(table, INDICES)
    for each in (table, expected):
        each.update(INDICES[:8], normal(8, 64, seed=1))
    if warm_up == "scan":
        rowq.linear(normal(1, 64), table)
    else:
        for seed in range(100):
            rowq.embedding(table, integers(0, ROWS, 16, seed=seed))
    # Those rows alone would have left 80% of it on disk.
    is_same, read = count_read(lambda: np.array_equal(table.data, expected.data))
    assert is_same and read < table.nbytes / 4


def test_a_table_larger_than_memory_stays_cold(load_cold, monkeypatch):
    monkeypatch.setattr(_mapped, "_measure_memory", lambda: 16 * MB)
    table = load_cold()["rows"]
    for seed in range(200):
        indices = integers(0, ROWS, 16, seed=seed)
        assert count_read(lambda rows=indices: rowq.embedding(table, rows))[1] < MB
