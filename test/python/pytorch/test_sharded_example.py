"""The torchrun example, on two processes over loopback."""

import re

import pytest
from support import ROOT, run_python

pytest.importorskip("torch")


def test_sharded_results_equal_the_unsharded_ones():
    output = run_python(
        "from torch.distributed.run import main; main()",
        *("--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"),
        *("--local-addr=127.0.0.1", ROOT / "examples/sharded_tables.py"),
        GLOO_SOCKET_IFNAME="lo",
    )
    differences = dict(re.findall(r"(\w+ \w+): differs from unsharded by (.*)", output))
    assert set(differences) == {"TableWise sum", "TableWise mean", "RowWise sum", "RowWise mean"}
    assert max(map(float, differences.values())) < 1e-4
