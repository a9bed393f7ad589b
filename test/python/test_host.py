"""RowQ among a process's other libraries and limits: OpenMP runtimes and thread counts."""

import importlib.util
import os
import shutil
import subprocess
import textwrap

import pytest
from support import run_python

CPUS = os.sched_getaffinity(0)
needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")
needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")

PRELUDE = """
import ctypes, os, signal, sys, threading
from pathlib import Path
if not os.environ["OMP_NUM_THREADS"]:
    del os.environ["OMP_NUM_THREADS"]
import numpy as np
signal.alarm(100)

def pool(bags=20_000):
    import rowq
    table, indices = np.ones((9, 64), "f4"), np.ones((bags, 20), "i8")
    assert (rowq.embedding_bag(table, indices, mode="sum") == 20).all()

def own_workers():
    tasks = Path("/proc/self/task").iterdir()
    return [int(task.name) for task in tasks if (task / "comm").read_text() == "rowq\\n"]

def start_team(path):
    body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
    ctypes.CDLL(path).GOMP_parallel(body, None, 2, 0)

def in_child(function):
    sys.stdout.flush()
    if (child := os.fork()) == 0:
        signal.alarm(100)
        function()
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0
"""


def run(code, *arguments, **variables):
    """The words that `code` prints. OMP_NUM_THREADS is unset unless it is given."""
    variables = {"OMP_NUM_THREADS": "", "OPENBLAS_NUM_THREADS": "1", **variables}
    return run_python(PRELUDE + textwrap.dedent(code), *arguments, **variables).split()


def find_library(name):
    code = f"""
        import ctypes, re
        try: ctypes.CDLL("{name}")
        except OSError: pass
        print(*set(re.findall(r"/\\S*/{name}\\S*", open("/proc/self/maps").read())))
    """
    return run_python(code).strip() or pytest.skip(f"needs {name}")


@pytest.fixture
def intel_runtime(tmp_path):
    """Intel's runtime is LLVM's under another name, and the two cannot both start."""
    return shutil.copy(find_library("libomp.so.5"), tmp_path / "libiomp5.so")


def test_no_runtime_is_loaded_so_that_any_can_follow(intel_runtime):
    code = """
        pool()
        print(len(own_workers()), "omp" in Path("/proc/self/maps").read_text())
        start_team(sys.argv[1])
        pool()
    """
    assert run(code, intel_runtime, OMP_NUM_THREADS="3") == ["2", "False"]


@pytest.mark.parametrize("family", ["intel", "gnu"])
def test_a_loaded_runtime_is_shared(family, request):
    is_gnu = family == "gnu"
    path = find_library("libgomp.so.1") if is_gnu else request.getfixturevalue("intel_runtime")
    code = """
        start_team(sys.argv[1])
        pool()
        print(len(os.listdir("/proc/self/task")), len(own_workers()))
    """
    assert run(code, path, OMP_NUM_THREADS="3") == ["3", "0"]


def test_a_second_runtime_is_not_started(intel_runtime):
    code = """
        ctypes.CDLL(sys.argv[1])
        start_team(sys.argv[2])
        pool()
        print(len(own_workers()))
    """
    assert run(code, find_library("libomp.so.5"), intel_runtime, OMP_NUM_THREADS="2") == ["1"]


@pytest.mark.parametrize("name", ["libgomp.so.1", "libomp.so.5"])
def test_first_import_in_a_forked_child(name):
    code = """
        start_team(sys.argv[1])
        in_child(lambda: (pool(), print(len(own_workers()))))
    """
    assert run(code, find_library(name), OMP_NUM_THREADS="2") == ["1"]


@needs_torch
def test_count_follows_torch_until_it_is_set():
    code = """
        import rowq, torch
        def show(): print(rowq.get_num_threads())
        for count in (1, 3):
            torch.set_num_threads(count)
            pool()
            show()
            (thread := threading.Thread(target=show)).start()
            thread.join()
        rowq.set_num_threads(2)
        torch.set_num_threads(1)
        show()
        print(torch.get_num_threads(), len(own_workers()))
    """
    assert run(code, OMP_NUM_THREADS="2") == ["1", "1", "3", "3", "2", "1", "0"]


@needs_two_cpus
@pytest.mark.parametrize("name", ["libgomp.so.1", "libomp.so.5"])
@pytest.mark.parametrize("setting", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}], ids=str)
def test_a_bound_main_thread_does_not_lower_the_count(name, setting):
    (expected,) = run("import rowq; print(rowq.get_num_threads())")
    code = """
        start_team(sys.argv[1])
        import rowq
        assert len(os.sched_getaffinity(0)) < int(sys.argv[2])
        print(rowq.get_num_threads())
        def in_worker():
            rowq.set_num_threads(2)
            pool()
            print(len(os.sched_getaffinity(*own_workers())))
        in_child(in_worker)
    """
    assert run(code, find_library(name), len(CPUS), **setting) == [expected, str(len(CPUS))]


@needs_two_cpus
def test_count_is_the_process_s_not_the_first_caller_s():
    code = """
        import rowq
        def tie_down():
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
            print(rowq.get_num_threads())
        (thread := threading.Thread(target=tie_down)).start()
        thread.join()
        in_child(tie_down)
    """
    assert run(code) == [*run("import rowq; print(rowq.get_num_threads())"), "1"]


V1, V2 = "cgroup cgroup rw,cpu,cpuacct", "cgroup2 cgroup2 rw"


def count_in_cgroup(directory, kind, root, group, quotas, code="", **variables):
    """The default count of a process whose /proc shows a made-up hierarchy.

    `quotas` maps each directory below the mount to its quota in CPUs, or to None.
    """
    mount = directory / "cgroup fs"
    for path, cpus in quotas.items():
        (mount / path).mkdir(parents=True, exist_ok=True)
        quota = cpus and int(cpus * 50_000)
        if kind == V2:
            (mount / path / "cpu.max").write_text(f"{quota or 'max'} 50000\n")
        else:
            (mount / path / "cpu.cfs_quota_us").write_text(f"{quota or -1}\n")
            (mount / path / "cpu.cfs_period_us").write_text("50000\n")
    escaped = str(mount).replace(" ", r"\040")
    (directory / "mountinfo").write_text(f"37 36 0:33 {root} {escaped} rw shared:9 - {kind}\n")
    ours = f"0::{group}" if kind == V2 else f"2:cpu,cpuacct:{group}\n0::/"
    (directory / "cgroup").write_text(f"3:cpuset:/other\n{ours}\n")

    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    script = """
        for name in cgroup mountinfo; do mount --bind "$1/$name" /proc/$$/$name || exit; done
        exec "$2" -c "$3"
    """
    launcher = """
        os.execvp("unshare", ["unshare", "-rm", "sh", "-c", sys.argv[1], "sh", sys.argv[2],
                              sys.executable, sys.argv[3]])
    """
    program = f"import rowq\n{code}\nprint(rowq.get_num_threads())"
    return int(*run(launcher, script, directory, program, **variables))


@needs_two_cpus
@pytest.mark.parametrize("kind", [V1, V2], ids=["v1", "v2"])
@pytest.mark.parametrize(
    ("root", "group", "quotas", "expected"),
    [
        ("/", "/", {".": 0.5}, 1),
        ("/", "/a", {"a": 1.5}, 2),
        ("/", "/a/b/c", {"a": 8, "a/b": 1, "a/b/c": None}, 1),
        ("/", "/a", {"a": None, "a/b": 1, "other": 1}, len(CPUS)),
        ("/pod", "/pod/a", {".": None, "a": 1}, 1),
        ("/pod", "/pod2", {".": 1}, len(CPUS)),
    ],
    ids=["own", "rounded up", "nested", "none", "container", "another's"],
)
def test_cgroup_quota(tmp_path, kind, root, group, quotas, expected):
    assert count_in_cgroup(tmp_path, kind, root, group, quotas) == expected


@pytest.mark.parametrize(
    ("code", "variable", "expected"),
    [
        ("rowq.set_num_threads(3)", "", 3),
        ("", "3", 3),
        pytest.param("import torch; torch.set_num_threads(3)", "", 1, marks=needs_torch),
    ],
)
def test_what_overrides_a_quota(tmp_path, code, variable, expected):
    found = count_in_cgroup(tmp_path, V2, "/", "/", {".": 1}, code, OMP_NUM_THREADS=variable)
    assert found == expected
