"""Networks of linalg ops, which a CPU fuses into kernels, against the interpreter."""

import pytest

from .cases import Case, case, sweep
from .gen_linalg import SOURCES, STEPS, network

ONE = {"steps": 1, "step0_back": 0}
LAYOUTS = ["kn", "nk", "transposed", "half", "flipped"]
DYNAMIC = {"static_rows": False}

NETWORKS = [
    *sweep(network, step0=STEPS, source=["matrix", "cube", "matrix"], **ONE),
    *sweep(network, step0="dense", step0_layout=LAYOUTS, source=SOURCES[:2], **ONE, **DYNAMIC),
    *sweep(network, source=SOURCES[2:], step0="combine", extras=0, **ONE),
    *sweep(network, source=SOURCES[2:], step0="normalize", extras=0, step0_reduced="b", **ONE),
    *case(network, source="bag", step0="divide", **ONE, **DYNAMIC),
    *case(network, source="bag", step0="relu", bad_index=True, rounds=24, **ONE, **DYNAMIC),
    *(Case(network, seed) for seed in range(12)),
]
# The other targets have narrower vectors and fewer registers.
PAIRS = [
    *(("cpu", one) for one in NETWORKS),
    *(("qemu:aarch64", one) for one in NETWORKS[::5]),
    *(("qemu:x86-64-v3", one) for one in NETWORKS[2::5]),
]


@pytest.mark.parametrize(
    ("target", "one"), PAIRS, indirect=["target"], ids=[f"{t}-{one.seed}" for t, one in PAIRS]
)
def test_network(target, one, expect_pass):
    expect_pass(one, target)
