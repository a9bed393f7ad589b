"""Runs a test in a child, where a crash or a runaway fails that test alone."""

import functools
import inspect
import os
from pathlib import Path

from support import ROOT, run_python

MOST_BYTES, MOST_SECONDS = 4 << 30, 120


def capped(test):
    """The test's parameters must be literals."""

    @functools.wraps(test)
    def run(**parameters):
        # AddressSanitizer reserves terabytes of addresses.
        is_sanitized = "asan" in os.environ.get("LD_PRELOAD", "")
        run_python(
            f"""
            import resource, sys
            sys.path.append({str(ROOT / "test")!r})
            resource.setrlimit(resource.RLIMIT_CPU, ({MOST_SECONDS},) * 2)
            if not {is_sanitized}:
                resource.setrlimit(resource.RLIMIT_DATA, ({MOST_BYTES},) * 2)
            import {Path(inspect.getfile(test)).stem} as tests
            tests.{test.__name__}.__wrapped__(**{parameters!r})
            """,
            OPENBLAS_NUM_THREADS="1",
        )

    return run
