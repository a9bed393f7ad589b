"""Chips and drivers other than the one at hand. None of this needs a GPU."""

import os
import re
import textwrap

import pytest
from support import ROOT, run_python
from values import commands, ptxas

import rowq

COPY = "func.func @f(%x: tensor<4xi32>) -> tensor<4xi32> { return %x : tensor<4xi32> }"


@pytest.mark.parametrize(
    ("asked", "found"),
    [(n, n) for n in (75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 110, 120, 121)]
    + [(79, 75), (85, 80), (99, 90), (107, 103), (130, 121), (999, 121)],
)
def test_a_chip_gets_its_own_code_or_that_of_the_nearest_older_one(asked, found):
    ptx = rowq.ir.Module(COPY).emit("asm", f"cuda:sm_{asked}")
    assert re.search(r"\.target (\w+)", ptx)[1] == f"sm_{found}"


@pytest.mark.parametrize(
    "chip", ["", "sm_", "sm_0", "sm_70", "sm_74", "sm_090", "sm_-90", "sm_90a", "sm_" + "9" * 30]
)
def test_other_chips_are_refused(chip):
    with pytest.raises(ValueError, match=f"'cuda:{chip}': expected cuda:sm_75 or later"):
        rowq.compile(COPY, f"cuda:{chip}")


@pytest.mark.parametrize("element", ["f16", "bf16", "f32", "f64"])
def test_the_oldest_chip_has_all_float_arithmetic(element):
    if reason := commands.why_missing("ptxas"):
        pytest.skip(reason)
    type = f"tensor<?x{element}>"
    names = ["addf", "subf", "mulf", "divf", "maximumf", "minimumf", "maxnumf", "minnumf"]
    ops = [f"arith.{name} %x, %y" for name in names] + ["arith.negf %x", "math.fma %x, %y, %x"]
    ops += [f"math.{name} %x" for name in ("absf", "ceil", "floor", "roundeven", "sqrt")]
    functions = [
        f"func.func @f{i}(%x: {type}, %y: {type}) -> {type} {{"
        f"%0 = {op} : {type}\n return %0 : {type} }}"
        for i, op in enumerate(ops)
    ]
    ptxas.assemble_for("\n".join(functions), "sm_75")


@pytest.fixture(scope="module")
def run_on_fake_gpus(tmp_path_factory):
    """Gives the lines that some code prints, among those of fake_cuda.c."""
    if reason := commands.why_missing("cc"):
        pytest.skip(reason)
    folder = tmp_path_factory.mktemp("driver")
    source = ROOT / "test/python/fake_cuda.c"
    commands.run("cc", "-shared", "-fPIC", source, "-o", folder / "libcuda.so.1")
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))
    prelude = f"""
        import ctypes, numpy as np, rowq
        COPY, x = {COPY!r}, np.int32([1, 2, 3, 4])
        def make_current(ordinal):
            ctypes.CDLL("libcuda.so.1").cuCtxPushCurrent_v2(ctypes.c_void_p(ordinal + 1))
        """

    def run(code, version="12010"):
        code = textwrap.dedent(prelude) + textwrap.dedent(code)
        settings = {"LD_LIBRARY_PATH": path, "FAKE_CUDA_VERSION": version, "PYTHONUNBUFFERED": "1"}
        return run_python(code, **settings).splitlines()

    return run


def test_a_module_serves_each_device_and_opens_no_other(run_on_fake_gpus):
    lines = run_on_fake_gpus("""
        copy = rowq.compile(COPY, "cuda")
        for device in "cuda:1", "cuda:2":
            copy(rowq.to_device(x, device))
        rowq.synchronize()
        """)
    assert {"sm_75 on 1", "sm_121 on 2"} <= set(lines)
    assert not [line for line in lines if line.endswith("on 0")]


def test_cuda_means_the_current_device(run_on_fake_gpus):
    lines = run_on_fake_gpus("""
        make_current(1)
        rowq.compile(COPY, "cuda")(x)
        print(rowq.to_device(x, "cuda").device)
        print(".target sm_75" in rowq.ir.Module(COPY).emit("asm", "cuda"))
        """)
    assert {"sm_75 on 1", "cuda:1", "True"} <= set(lines)
    assert not [line for line in lines if line.endswith("on 0")]


def test_a_device_without_memory_pools(run_on_fake_gpus):
    lines = run_on_fake_gpus("""
        for device in "cuda:0", "cuda:1":
            assert (rowq.to_device(x, device).numpy() == x).all()
        """)
    assert [line for line in lines if "free" in line] == ["ordered free on 0", "plain free on 1"]


def test_shared_memory_outlives_its_array_and_any_work_on_it(run_on_fake_gpus):
    lines = run_on_fake_gpus("""
        capsule = rowq.to_device(x, "cuda").__dlpack__()
        print("array is gone")
        del capsule
        """)
    assert lines[-3:] == ["array is gone", "wait for all on 0", "ordered free on 0"]


def test_a_table_in_pinned_memory(run_on_fake_gpus):
    lines = run_on_fake_gpus("""
        import os
        host = rowq.quantize_rows(np.arange(32.0).reshape(4, 8), "int8")
        expected, indices = host.data[[0, 1, 2, 0, 1, 2, 3]], rowq.to_device(x, "cuda")

        # No memory can be had on the device meanwhile.
        os.environ["FAKE_CUDA_FAIL"] = "cuMemAllocAsync"
        table = rowq.to_device(host, "cuda", pinned=True)
        table = rowq.concatenate([table[:3], table])
        assert table.data.is_pinned
        assert rowq.to_device(table.data, "cuda", pinned=True) is table.data
        print("update")
        table.update([1, 0], host[2:])
        print("updated")
        del os.environ["FAKE_CUDA_FAIL"]

        expected[[1, 0]] = host.data[2:]
        assert ctypes.string_at(table.data.address, table.nbytes) == expected.tobytes()
        assert not rowq.to_device(table, "cuda").data.is_pinned
        os.environ["FAKE_CUDA_TRACE"] = "1"
        pooled = rowq.embedding(table, indices)
        print("drop")
        del table
        print("dropped")

        os.environ["FAKE_CUDA_FAIL"] = "cuMemHostAlloc"
        for device in "cuda", "vulkan":
            try:
                rowq.to_device(host, device, pinned=True)
            except (rowq.DeviceError, ValueError) as error:
                print(error)
        """)

    def between(first, last):
        return lines[lines.index(first) + 1 : lines.index(last)]

    assert between("update", "updated") == ["wait for all on 0"] * 2
    assert between("updated", "drop")[-1].startswith("launch")
    assert between("drop", "dropped") == ["wait for all on 0", "host free on 0"]
    no_memory, no_cuda = lines[lines.index("dropped") + 1 :][:2]
    assert "allocate host memory" in no_memory and "is for CUDA, got the device 'vulkan'" in no_cuda


def test_a_driver_that_is_too_old(run_on_fake_gpus):
    code = """
        try:
            rowq.to_device(x, "cuda")
        except rowq.DeviceError as error:
            print(error)
        """
    (line,) = run_on_fake_gpus(code, version="11080")
    assert "it is for CUDA 11.8, but RowQ needs 12.1, which is driver 530" in line
