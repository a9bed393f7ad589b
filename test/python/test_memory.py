"""Very large tables, temporaries and huge pages."""

import mmap
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import W, run_python

import rowq

MAP_NORESERVE = 0x4000


def test_table_over_4_gib_with_int32_indices():
    count = 2**32 // 12 + 1000
    # Only the pages that are touched take memory.
    memory = mmap.mmap(-1, count * 12, mmap.MAP_PRIVATE | MAP_NORESERVE)
    table = rowq.PackedRows(memory, "int8", columns=4)
    rows = np.int32([1, 2**31 // 12 + 1, 2**32 // 12 + 1, count - 1])
    table.data[rows] = rowq.quantize_rows(W, "int8").data
    assert_array_equal(rowq.embedding_bag(table, rows, np.int32(range(4)), mode="sum"), W)
    assert_array_equal(rowq.embedding(table, rows), W)
    assert_array_equal(rowq.TableBatch([table], mode="sum")(rows, np.int32(range(5))), W)


def test_no_op_needs_memory_beyond_its_output():
    run_python(r"""
        import re
        import numpy as np
        import rowq

        def peak():
            return int(re.search(r"VmHWM:\s*(\d+)", open("/proc/self/status").read())[1]) << 10

        def calls(count):
            x, y = np.ones((count, 128), "f4"), np.ones((count, 128), "f4")
            a, b = np.ones((count, 128), "i1"), np.ones((count, 128), "i1")
            rows = rowq.PackedRows(np.ones((count, 68), "u1"), "int4", columns=128)
            codes = rowq.Quantized(a, 0.5)
            indices, offsets = np.ones(count * 16, "i4"), np.arange(count, dtype="i4") * 16
            return {
                "quantize_rows": lambda: rowq.quantize_rows(x, "int4", out=rows.data),
                "dequantize": lambda: rows.dequantize(out=y),
                "bag": lambda: rowq.embedding_bag(rows, indices, offsets, mode="sum", out=y),
                "quantized bag": lambda: rowq.embedding_bag(
                    codes, indices, offsets, mode="sum", out_scale=2.0, out=b
                ),
                "quantize": lambda: rowq.quantize(x, 0.5, dtype="int8", out=b),
                "mul": lambda: rowq.mul(codes, codes, out_scale=1.0, out=b),
                "a copy": lambda: a.copy(),
            }

        for call in calls(1000).values():
            call()
        for name, call in calls(250_000).items():
            before = peak()
            call()
            growth = peak() - before
            assert (growth > 4 << 20) == (name == "a copy"), (name, growth)
    """)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_large_tables_ask_for_huge_pages(library):
    if not Path("/sys/kernel/mm/transparent_hugepage").exists():
        pytest.skip("the kernel has no transparent huge pages")
    data = rowq.quantize_rows(pytest.importorskip(library).zeros((400_000, 4)), "int8").data
    start = np.asarray(data).ctypes.data
    assert start % 64 == 0
    smaps = Path("/proc/self/smaps").read_text()
    mappings = re.findall(r"^(\w+)-(\w+) .*?^VmFlags:(.*?)$", smaps, re.M | re.S)
    middle = start + data.nbytes // 2
    (flags,) = (flags for low, high, flags in mappings if int(low, 16) <= middle < int(high, 16))
    assert "hg" in flags.split()
