"""Writes jax-layers.mlir beside this script. IREE's iree-opt takes the StableHLO to linalg.

pip install jax==0.10.2 iree-base-compiler==3.14.0
python test/Import/Inputs/export_with_jax.py
"""

import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp

PASSES = "--inline --iree-stablehlo-input-transformation-pipeline --canonicalize --cse"


def layers(codes, scale, bias, x):
    table = codes * scale
    x = jax.nn.gelu(x @ table.T + bias)
    return jax.nn.sigmoid(jnp.einsum("btc,rc->btr", x, table) + bias)


if __name__ == "__main__":
    inputs = jnp.ones((16, 16), jnp.int8), jnp.ones((16, 1)), jnp.ones(16), jnp.ones((2, 3, 16))
    stablehlo = jax.jit(layers).lower(*inputs).as_text()
    linalg = subprocess.check_output(["iree-opt", *PASSES.split()], input=stablehlo, text=True)
    Path(__file__).with_name("jax-layers.mlir").write_text(linalg.rstrip() + "\n")
