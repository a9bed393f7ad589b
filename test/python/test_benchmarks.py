"""The benchmarks compare what they say that they compare."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"

# FBGEMM works this out with the functions that its bags of 2 and 4 bits ask. It gives an
# `inst_set_t`, in which AVX2 is 1.
PRINT_INSTRUCTION_SET = """
import ctypes, harness, torch
harness.parse(harness.make_parser(None))
print(ctypes.CDLL(torch._C.__file__)._ZN6fbgemm20fbgemmInstructionSetEv())
"""


def test_avx2_hides_avx512_from_fbgemm():
    torch = pytest.importorskip("torch")
    if not torch.cpu._is_avx512_supported():
        pytest.skip("this CPU has no AVX-512 to hide")
    environment = {**os.environ}
    environment.pop("FBGEMM_ENABLE_INSTRUCTIONS", None)

    def find_instruction_set(*options):
        command = [sys.executable, "-c", PRINT_INSTRUCTION_SET, *options]
        return int(subprocess.check_output(command, cwd=BENCHMARKS, env=environment))

    assert find_instruction_set() > 1
    assert find_instruction_set("--avx2") == 1
