"""What is compiled again, and the kernel cache on disk."""

import os

import numpy as np
import pytest
from support import integers, kernels_made, normal, output_of, ragged, run_python, start_python

import rowq

SOURCE = """
func.func @f(%x: tensor<?xf32>, %s: tensor<f32>) -> tensor<?xi8> {
  %q = rowq.quantize <i8> %x, %s : (tensor<?xf32>, tensor<f32>) -> tensor<?xi8>
  return %q : tensor<?xi8>
} // cache tests
"""


def test_sizes_and_parameters_do_not_recompile():
    def run_everything(rows, bags, scale, zero_point):
        x = normal(rows, 33)
        table = rowq.quantize_rows(x, "int8")
        indices, offsets = ragged(rows, bags)
        rowq.embedding_bag(table, indices, offsets, mode="sum")
        rowq.TableBatch([table], mode="sum", include_last_offset=False)(indices, offsets)
        codes = rowq.quantize(x, scale, zero_point, dtype="int8")
        rowq.mul(codes, codes, out_scale=scale, out_zero_point=zero_point)
        rowq.quantize(x, abs(normal(rows, 1)), integers(0, 9, rows, 1), dtype="int8")

    run_everything(20, 5, 0.5, 3)
    before = kernels_made()
    assert before > 0
    for arguments in [(1, 2, 1, 0), (33, 33, 0.1, -7), (5000, 900, 3.0, 0)]:
        run_everything(*arguments)
    assert kernels_made() == before


def test_many_kernels_stay_loaded_and_one_too_many_costs_little():
    run_python(
        """
        import numpy as np, rowq
        from rowq import _cache, _calls

        loads, load = [], _cache.load
        _cache.load = lambda *arguments: loads.append(0) or load(*arguments)

        def count_loads(kernels, rounds):
            loads.clear()
            for padding in [*range(kernels)] * rounds:
                rowq.embedding(np.ones((400, 1), "f4"), np.zeros(1, "i8"), padding_idx=padding)
            return len(loads)

        assert count_loads(300, 2) == 300
        _calls.MAX_CALLS = 300
        assert 0 < count_loads(301, 3) < 100
        """,
        ROWQ_CPU_TARGET="interpreter",
    )


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.setenv("ROWQ_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def load(source=SOURCE, **options):
    """Compiles, checks and drops a module. Says where it came from."""
    before = rowq.cache_info()
    assert rowq.compile(source, **options)(np.float32([3, -9]), 3.0).tolist() == [1, -3]
    after = rowq.cache_info()
    origins = {(1, 0): "compiler", (0, 1): "disk", (0, 0): "memory"}
    return origins[after.compiled - before.compiled, after.read - before.read]


def test_entries_are_keyed_by_ir_and_options(directory):
    assert [load(), load()] == ["compiler", "disk"]
    assert load(SOURCE.replace("@f", "@g")) == load(fuse=False) == "compiler"
    assert len(list(directory.iterdir())) == 3
    kept = rowq.compile(SOURCE)
    assert (load(), list(kept)) == ("memory", ["f"])


def test_damaged_entries_are_rebuilt(directory):
    load(SOURCE.replace("@f", "@g"))
    (other,) = directory.iterdir()
    load()
    (path,) = set(directory.iterdir()) - {other}
    good = path.read_bytes()
    middle = len(good) // 2
    flipped = good[:middle] + bytes([good[middle] ^ 1]) + good[middle + 1 :]
    for damaged in (b"", good[:middle], flipped, other.read_bytes()):
        path.write_bytes(damaged)
        assert [load(), load()] == ["compiler", "disk"]


def test_entry_that_others_can_write_is_not_run(directory):
    load()
    (path,) = directory.iterdir()
    path.chmod(0o666)
    assert [load(), load()] == ["compiler", "disk"]


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0, 0o644), (0o077, 0o600)])
def test_others_can_read_what_root_has_cached(directory, monkeypatch, umask, mode):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    before = os.umask(umask)
    try:
        load()
    finally:
        os.umask(before)
    (path,) = directory.iterdir()
    assert path.stat().st_mode & 0o777 == mode
    assert directory.stat().st_mode & 0o777 == 0o755 & ~umask


def test_unusable_directory_is_no_error(directory):
    directory.write_text("a file")
    assert [load(), load()] == ["compiler", "compiler"]
    assert directory.read_text() == "a file"


def test_cache_can_be_turned_off(directory, monkeypatch):
    monkeypatch.setenv("ROWQ_CACHE", "0")
    assert (load(), rowq.cache_info().directory, directory.exists()) == ("compiler", None, False)


def test_concurrent_processes_share_one_entry(directory):
    code = """
        import sys, rowq
        print(rowq.compile(sys.argv[1])([3, -9], 3.0), rowq.cache_info().compiled)
    """
    for process in [start_python(code, SOURCE) for _ in range(4)]:
        assert output_of(process).startswith("[ 1 -3]")
    assert len(list(directory.iterdir())) == 1
    assert run_python(code, SOURCE) == "[ 1 -3] 0\n"
