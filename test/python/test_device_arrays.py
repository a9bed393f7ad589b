"""RowQ's own arrays on each kind of GPU: whom a fault reaches, DLPack, and the process's end."""

import contextlib
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import ROOT, W, assert_same_bits, run_python
from values import commands, targets

import rowq


@pytest.fixture(params=["cuda", "vulkan"])
def driver(request):
    if reason := targets.why_unavailable(request.param):
        pytest.skip(reason)
    yield request.param
    rowq.synchronize()


@pytest.fixture
def look_up(driver):
    """Gives a row of W: on the device if the call is queued, and otherwise on the host."""
    table, offsets = (rowq.to_device(x, driver) for x in (W, np.int64([0])))

    def look_up(row, is_queued=True, **options):
        indices = rowq.to_device(np.int64([row]), driver) if is_queued else np.int64([row])
        return rowq.embedding_bag(table, indices, offsets, mode="sum", **options)

    return look_up


def raises_for(row):
    """Expects the fault of this very row, if it is bad."""
    if row < len(W):
        return contextlib.nullcontext()
    return pytest.raises(IndexError, match=f"index {row} at")


# Faults


@pytest.mark.parametrize("way", ["host arrays", "read", "synchronize"])
def test_threads_get_their_own_faults(look_up, way):
    def work(row):
        for _ in range(100):
            with raises_for(row):
                found = look_up(row, is_queued=way != "host arrays")
                if way == "synchronize":
                    rowq.synchronize()
                else:
                    assert_same_bits(np.asarray(found), W[[row]])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [1, 77, 2, 88]))


def test_a_fault_stays_with_its_result(look_up):
    rows = [1, 77, 2, 88, 3]
    results = [look_up(row) for row in rows]
    assert_same_bits(look_up(0, is_queued=False), W[:1])
    for row, found in [*zip(rows, results)] * 2:
        with raises_for(row):
            assert_same_bits(found.numpy(), W[[row]])


def test_a_fault_follows_its_result_to_another_thread(look_up):
    rows = [77, 1, 88, 2]
    with ThreadPoolExecutor(1) as pool:
        results = list(pool.map(look_up, rows))
        rowq.synchronize()
        for row, found in zip(rows, results):
            with raises_for(row):
                assert_same_bits(found.numpy(), W[[row]])


def test_a_fault_passes_to_what_is_computed_from_it(look_up):
    codes = rowq.quantize(look_up(77).ravel(), 1.0, dtype="int8").codes
    with raises_for(77):
        codes.numpy()


def test_a_good_call_clears_the_array_that_it_overwrites(look_up):
    out = look_up(77)
    assert_same_bits(look_up(2, out=out).numpy(), W[[2]])
    with raises_for(77):
        rowq.synchronize()
    with raises_for(88):
        look_up(88, is_queued=False, out=out)


def test_an_unread_fault_outlasts_many_calls(driver, look_up):
    look_up(77)
    x = rowq.to_device(W, driver)
    for _ in range(1100):
        codes = rowq.quantize(x, 1.0, dtype="int16").codes
    assert_same_bits(codes.numpy(), W.astype(np.int16))
    with raises_for(77):
        rowq.synchronize()


def test_the_fault_of_a_thread_that_ended_is_not_lost(look_up):
    for _ in range(20):
        thread = threading.Thread(target=look_up, args=[77])
        thread.start()
        thread.join()
        with raises_for(77):
            rowq.synchronize()


def test_a_bad_row_is_reported_to_its_call_alone(driver, look_up):
    spoiled = look_up(77)
    rowq.quantize_rows(rowq.to_device(W, driver), "int8")
    with pytest.raises(ValueError, match="row 0 cannot be represented"):
        rowq.quantize_rows(rowq.to_device(W * np.nan, driver), "int8")
    with raises_for(77):
        spoiled.numpy()


def test_the_c_api_tells_each_thread_its_own_faults(driver, tmp_path):
    library, program = ROOT / "build/lib", tmp_path / "faults"
    if commands.why_missing("cc") or not (library / "libRowQ.so").exists():
        pytest.skip("needs a C compiler and a build tree")
    flags = [f"-I{ROOT}/include", f"-L{library}", f"-Wl,-rpath,{library}", "-lRowQ", "-pthread"]
    commands.run("cc", ROOT / "test/python/device_faults.c", *flags, "-o", program)
    output = subprocess.run([program, driver], capture_output=True, text=True, check=True).stdout
    assert [line.partition(" at position")[0] for line in output.splitlines()] == [
        "other thread's call: ok",
        "other thread's wait: ok",
        "other thread's look: ok",
        "own wait: index error: index 77",
        "second wait: ok",
        "later call: index error: index 88",
        "call after a thread's end: ok",
        "its finish: ok",
        "look after a thread's end: index error: index 99",
        "wait at exit: ok",
        "release at exit: ok",
    ]


# DLPack


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64", "float16", "float64"])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_dlpack_copies_to_the_host(driver, dtype, shape):
    x = np.arange(1, 1 + np.prod(shape)).astype(dtype).reshape(shape)
    assert_same_bits(np.from_dlpack(rowq.to_device(x, driver), device="cpu"), x)


def test_dlpack_raises_a_fault(look_up):
    with raises_for(77):
        np.from_dlpack(look_up(77), device="cpu")


def test_dlpack_refuses_what_it_cannot_give(driver):
    x = rowq.to_device(W, driver)
    assert x.__dlpack_device__() == ({"cuda": 2, "vulkan": 7}[driver], 0)
    for options in {"dl_device": (1, 0), "copy": False}, {"dl_device": (2, 99)}:
        with pytest.raises(BufferError, match="cannot be shared with"):
            x.__dlpack__(**options)
    error, message = (
        (BufferError, "ask for a copy") if driver == "vulkan" else (ValueError, "got 0")
    )
    with pytest.raises(error, match=message):
        x.__dlpack__(stream=0)


# Exit and fork

QUEUE_WORK = """
import ctypes, os, sys, threading
def queue():
    import numpy as np, rowq
    x = rowq.to_device(np.ones((512, 512), np.float32), sys.argv[1])
    kept = rowq.quantize_rows(x, "int4", check=False), rowq.dynamic_quantize(x, dtype="int8")
    # Never freed, so nothing waits for the work by chance.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((kept, dict(vars(rowq._rows)))))
def queue_forever(started):
    while True:
        queue()
        started.set()
"""


@pytest.mark.parametrize(
    "ending",
    [
        "queue()",
        "queue(); ctypes.PyDLL(None).exit(0)",
        "thread = threading.Thread(target=queue); thread.start(); thread.join()",
        "started = threading.Event()\n"
        "threading.Thread(target=queue_forever, args=[started], daemon=True).start()\n"
        "started.wait()",
    ],
    ids=["main thread", "exit from C", "other thread", "daemon thread"],
)
def test_exit_with_work_queued(driver, ending):
    # Without its cache, Mesa is still compiling the kernels at the end.
    run_python(QUEUE_WORK + ending, driver, MESA_SHADER_CACHE_DISABLE="true")


def test_a_forked_child_is_refused(driver):
    code = """
import rowq, signal
queue()
if os.fork() == 0:
    signal.alarm(60)
    try:
        queue()
    except rowq.DeviceError:
        sys.exit(5)
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run_python(QUEUE_WORK + code, driver).strip() == "5"
