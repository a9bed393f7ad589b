"""Thread counts, the GIL, concurrent callers and fork."""

import importlib.util
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_pooled, assert_same_bits, normal, ragged, run_python, values_of

import rowq

INDICES, OFFSETS = ragged(500, bags=2000, longest=60)


@pytest.fixture(autouse=True)
def restore_thread_count():
    count = rowq.get_num_threads()
    yield
    rowq.set_num_threads(count)


@pytest.fixture(scope="module")
def table():
    return rowq.quantize_rows(normal(500, 128), "int8")


@pytest.mark.parametrize("threads, tasks", [(2, 5), (3, 7), (7, 100), (70, 141)])
def test_every_task_is_taken(threads, tasks):
    """The tasks do not divide evenly, and at last there are more threads than shares of them."""
    x = normal(tasks << 16)
    codes = np.full(x.shape, -128, np.int8)
    rowq.set_num_threads(threads)
    rowq.quantize(x, 0.125, dtype="int8", out=codes)
    assert_same_bits(codes, np.rint(x * 8).astype(np.int8))


def test_every_thread_count_gives_the_same_bits(table):
    results = []
    for count in (1, 2, 7):
        rowq.set_num_threads(count)
        assert rowq.get_num_threads() == count
        results.append(rowq.embedding_bag(table, INDICES, OFFSETS, mode="sum"))
        assert_same_bits(results[-1], results[0])
    assert_pooled(results[0], values_of(table), INDICES, OFFSETS)


@pytest.mark.parametrize("count", [0, -1, 10**6, 2**70, 1.5, "2", True])
def test_bad_thread_count(count):
    with pytest.raises(ValueError if type(count) is int else TypeError, match=repr(count)):
        rowq.set_num_threads(count)


def test_only_large_calls_start_threads():
    code = """
        import os, numpy as np, rowq
        def count_after(bags):
            rowq.embedding_bag(np.ones((9, 64), "f4"), np.ones((bags, 20), "i8"), mode="sum")
            return len(os.listdir("/proc/self/task"))
        print(rowq.get_num_threads(), count_after(4), count_after(20_000))
    """
    assert run_python(code, OMP_NUM_THREADS="3", OPENBLAS_NUM_THREADS="1") == "3 1 3\n"


def test_a_middling_bag_has_a_thread_for_each_task():
    """Its 4,000 rows of 64 floats make five tasks, which are rounded up to eight."""
    code = """
        import os, numpy as np, rowq
        rowq.embedding_bag(np.ones((9, 64), "f4"), np.ones((200, 20), "i8"), mode="sum")
        print(len(os.listdir("/proc/self/task")))
    """
    assert run_python(code, OMP_NUM_THREADS="16", OPENBLAS_NUM_THREADS="1") == "8\n"


def lets_other_threads_run(call):
    call()
    go, ran = threading.Event(), []
    thread = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    # Now the interpreter never takes the GIL away.
    sys.setswitchinterval(1000)
    try:
        thread.start()
        go.set()
        for _ in range(1000):
            if not ran:
                call()
        return bool(ran)
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_calls_release_the_gil(table):
    out = np.empty((len(OFFSETS), 128), np.float32)
    assert lets_other_threads_run(
        lambda: rowq.embedding_bag(table, INDICES, OFFSETS, mode="sum", out=out)
    )
    assert not lets_other_threads_run(lambda: sum(range(1000)))


def test_concurrent_callers_get_their_own_results_and_errors():
    def work(seed):
        # No other test has this width, so the threads also race to compile.
        table = rowq.quantize_rows(normal(500, 43, seed=seed), "int8")
        bad = INDICES.copy()
        bad[seed] = 1000 + seed
        results = []
        for _ in range(10):
            results.append(rowq.embedding_bag(table, INDICES, OFFSETS, mode="sum"))
            with pytest.raises(IndexError, match=f"index {1000 + seed} at position {seed} "):
                rowq.embedding_bag(table, bad, OFFSETS, mode="sum")
            assert_same_bits(results[-1], results[0])
        assert_pooled(results[0], values_of(table), INDICES, OFFSETS)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_fork_while_other_threads_run_and_compile(library):
    if not importlib.util.find_spec(library):
        pytest.skip(f"needs {library}")
    code = f"""
        import itertools, os, signal, threading
        import numpy as np, {library}, rowq

        def check(columns):
            table, indices = np.ones((9, columns), "f4"), np.ones((5000, 20), "i8")
            assert (rowq.embedding_bag(table, indices, mode="sum") == 20).all()

        def repeat(widths):
            for columns in itertools.takewhile(lambda _: not stop, widths):
                check(columns)

        rowq.set_num_threads(2)
        check(64)
        stop = False
        for widths in (itertools.repeat(64), range(1, 4)):
            threading.Thread(target=repeat, args=(widths,)).start()
        statuses = []
        for columns in (65, 66):
            if (child := os.fork()) == 0:
                signal.alarm(200)
                check(64)
                check(columns)
                os._exit(0)
            statuses.append(os.waitpid(child, 0)[1])
        stop = True
        check(64)
        print(statuses)
    """
    assert run_python(code, ROWQ_CACHE="0") == "[0, 0]\n"
