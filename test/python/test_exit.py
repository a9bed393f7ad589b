"""Python exits while a daemon thread is inside RowQ."""

import importlib.util

import pytest
from support import start_python

#: Triples a number until it is 1, which 0 never is.
ENDLESS = """
func.func @f(%start: i64) -> tensor<i64> {
  %one = arith.constant 1 : i64
  %three = arith.constant 3 : i64
  %last = scf.while (%x = %start) : (i64) -> i64 {
    %goes_on = arith.cmpi ne, %x, %one : i64
    scf.condition(%goes_on) %x : i64
  } do {
  ^bb0(%x: i64):
    %next = arith.muli %x, %three : i64
    scf.yield %next : i64
  }
  %result = tensor.from_elements %last : tensor<i64>
  return %result : tensor<i64>
}
"""

PROGRAM = """
import ctypes, itertools, sys, threading, time
import numpy as np, rowq

def pool(bags):
    rowq.embedding_bag(np.ones((9, 64), "f4"), np.ones((bags, 20), "i8"), mode="sum")

{setup}
def serve():
    for step in itertools.count(1):
        started.set()
        {work}

started = threading.Event()
threading.Thread(target=serve, daemon=True).start()
started.wait()
time.sleep(0.05)
# Gives the thread time to meet what the C library's exit has destroyed.
libc = ctypes.CDLL(None)
libc.__cxa_atexit(libc.usleep, ctypes.c_void_p(100_000), None)
print("done")
sys.exit(7)
"""

CASES = {
    "small lookups": ("pool(100)", "pool(100)"),
    "lookups on several threads": ("rowq.set_num_threads(2); pool(9000)", "pool(9000)"),
    "compiling": ("", "rowq.quantize_rows(np.ones((1, step), 'f4'), 'int4')"),
    # Python can take the GIL from a thread at any line of an allocator.
    "allocating a result": (
        "pool(9000); empty = np.empty; np.empty = lambda *a: (time.sleep(0.03), empty(*a))[1]",
        "pool(9000)",
    ),
    "torch tensors": (
        "import torch; table, ids = torch.ones(9, 8), torch.zeros(1, 1, dtype=int);"
        "(bag := lambda: rowq.embedding_bag(table, ids, mode='sum'))()",
        "bag()",
    ),
    "freeing torch results": (
        "import torch; ids = torch.zeros(1, 1, dtype=int); table = torch.ones(9, 8);"
        "results = [rowq.embedding(table, ids) for _ in range(50_000)]",
        "rowq.embedding(table, ids); results.clear()",
    ),
    "a call without end": ("endless = rowq.compile(sys.argv[1])", "endless(0)"),
}


@pytest.mark.parametrize("case", CASES)
def test_the_status_and_output_are_the_program_s(case):
    setup, work = CASES[case]
    if "torch" in setup and not importlib.util.find_spec("torch"):
        pytest.skip("needs torch")
    process = start_python(PROGRAM.format(setup=setup, work=work), ENDLESS, ROWQ_CACHE="0")
    try:
        assert (*process.communicate(timeout=200), process.returncode) == ("done\n", "", 7)
    finally:
        process.kill()
