"""Keeps every pytest run away from the user's kernel cache."""

import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_kernel_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "ROWQ_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
        patch.delenv("ROWQ_CACHE", raising=False)
        yield
