"""Runs the portable linalg stage through IREE's CPU back end, as docs/iree.md does."""

import importlib.util

import numpy as np

from . import upstream

FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-input-demote-f64-to-f32=false",
]


def why_unavailable():
    for part in ("compiler", "runtime"):
        if not importlib.util.find_spec("iree") or not importlib.util.find_spec(f"iree.{part}"):
            return f"iree-base-{part} is not installed"
    return upstream.why_unavailable()


def load(text, signature):
    import iree.compiler
    import iree.runtime

    binary = iree.compiler.compile_str(upstream.lower(text), extra_args=FLAGS)
    function = iree.runtime.load_vm_flatbuffer(binary, driver="local-sync").main

    def call(arrays):
        try:
            results = function(*(np.array(array, order="C") for array in arrays))
        except RuntimeError as error:
            if "FAILED_PRECONDITION" not in str(error):
                raise
            raise upstream.FailedAssertion(str(error).split("; ")[1]) from None
        results = results if isinstance(results, tuple) else (results,)
        # IREE does not know which integers are unsigned.
        pairs = zip(results, signature.results, strict=True)
        return tuple(np.array(result.to_host()).view(spec.dtype) for result, spec in pairs)

    return call
