"""Tiles random programs with the transform dialect, and compares them with the interpreter."""

import random
import re

import numpy as np
import pytest

import rowq

from . import targets
from .cases import GENERATORS, Case
from .check import attempt, check_outcome
from .gen_affine import mul_scalar
from .gen_mixed import chain, several
from .gen_products import linalg_matmul

SCRIPT = """
module attributes {{transform.with_named_sequence}} {{
  transform.named_sequence @__transform_main(%root: !transform.any_op) {{
    {}
    transform.yield
  }}
}}
"""
ANY = "!transform.any_op"
PAIRS = [
    (generator, way)
    for generator in dict.fromkeys(GENERATORS)
    for way in (["fuse"] if generator is mul_scalar else ["for", "forall", "fuse"])
    if generator not in (chain, several, linalg_matmul)
]


def mark(program, index, tag):
    program.ops[index] = program.ops[index].replace("\n      :", f" {{{tag}}}\n      :")
    return f"%{tag} = transform.structured.match attributes {{{tag}}} in %root : ({ANY}) -> {ANY}"


def tile_last_op(program, way, rng):
    """An op has a loop for each dimension of its last result."""
    index = max(i for i, op in enumerate(program.ops) if "= rowq." in op)
    rank = re.findall(r"tensor<(.*?)>", program.ops[index])[-1].count("x")
    if not rank:
        return []
    sizes = [rng.choice([1, 2, 3, 8, 32]) for _ in range(rank)]
    if way == "for":
        step, handles = f"tile_using_for %last tile_sizes {sizes}", 1 + rank
    else:
        step, handles = f"tile_using_forall %last num_threads {[min(n, 5) for n in sizes]}", 2
    types = ", ".join([ANY] * handles)
    return [
        mark(program, index, "last"),
        f"%tiled:{handles} = transform.structured.{step} : ({ANY}) -> ({types})",
    ]


def fuse_into_copies(program, rng):
    """Copies each result a tile at a time, and computes each tile where it is needed."""
    steps, choices = [], [rng.choice([2, 3, 8, 32]) for _ in range(8)]
    for i, result in enumerate(program.results):
        value = result.value
        if not value.shape:
            continue
        result.value = program.op(
            f"linalg.copy {{copy{i}}} ins({value} : {value.type}) outs(%empty{i} : {value.type}) "
            f"-> {value.type}",
            (value.shape, value.element),
            types="",
        )
        sizes = [f"%size{i}_{d}" for d, n in enumerate(value.type[7:].split("x")) if n == "?"]
        program.ops[-1:-1] = [
            *(f"{size}_at = arith.constant {size[-1]} : index" for size in sizes),
            *(f"{size} = tensor.dim {value}, {size}_at : {value.type}" for size in sizes),
            f"%empty{i} = tensor.empty({', '.join(sizes)}) : {value.type}",
        ]
        tile = choices[: len(value.shape)]
        types = ", ".join([ANY] * (1 + len(tile)))
        steps += [
            f"%c{i} = transform.structured.match attributes {{copy{i}}} in %root"
            f" : ({ANY}) -> {ANY}",
            f"%f{i}:{1 + len(tile)} = transform.structured.fuse %c{i} tile_sizes {tile}"
            f" : ({ANY}) -> ({types})",
        ]
    return steps


def check_tiled(case, way, script):
    """Gives how many rounds had a rowq op in a loop."""
    count = 0
    for round in case.rounds:
        program, _ = case.generate(round)
        reference = attempt(targets.load(program.text, "interpreter"), program.arrays)
        # Upstream refuses any slice of a dimension that is statically empty.
        if re.search("[<x]0x", program.text):
            continue
        # Each tile of a row computes all of it.
        if isinstance(reference, tuple) and max(array.size for array in reference) > 20000:
            continue
        # A tiling attribute is for the whole op's sizes.
        program.ops = [re.sub(r"{rowq_kernel.tiling.*?}", "", op) for op in program.ops]
        rng = random.Random(case.seed)
        steps = fuse_into_copies(program, rng) if way == "fuse" else tile_last_op(program, way, rng)
        script.write_text(SCRIPT.format("\n".join(steps)))
        tiled = rowq.ir.Module(program.text).run(
            f"transform-preload-library{{transform-library-paths={script}}}, "
            "transform-interpreter, resolve-ranked-shaped-type-result-dims"
        )
        count += bool(re.search(r"^ {6,}%.* = rowq\.", str(tiled), re.M))
        outcome = attempt(targets.load(str(tiled), "cpu"), program.arrays)
        if isinstance(reference, Exception):
            # A message counts positions from the start of its tile.
            assert isinstance(outcome, Exception), f"did not report {reference!r} in\n{tiled}"
        else:
            # Neither a copy nor an op that folds away says whether its bytes are signed.
            if way == "fuse" or "rowq." not in str(tiled):
                outcome = [a.view(b.dtype) for a, b in zip(outcome, reference, strict=True)]
            with np.errstate(all="ignore"):
                check_outcome(program, outcome, reference)
    return count


@pytest.mark.parametrize(("generator", "way"), PAIRS, ids=lambda x: getattr(x, "__name__", x))
def test_tiles_give_the_values_of_the_whole(generator, way, tmp_path):
    cases = (Case(generator, f"{way}-{n}", rounds=(0, 1, 2)) for n in range(8))
    assert any(check_tiled(case, way, tmp_path / "script.mlir") for case in cases)
