"""Compares a target with the interpreter, or with a case's own expected values."""

import re
from dataclasses import dataclass

import numpy as np

from . import ptxas, targets, upstream
from .program import Dynamic


@dataclass
class Failure:
    message: str
    round: int
    fuse: bool


def attempt(function, *arguments):
    """The results, or the error about bad input."""
    try:
        return function(*arguments)
    except (IndexError, ValueError) as error:
        return error


def widen(array):
    return array.astype(np.int64 if array.dtype.kind in "iu" else np.float64)


def compare(actual, expected, tolerance):
    assert actual.shape == expected.shape, f"has shape {actual.shape}, expected {expected.shape}"
    assert actual.dtype == expected.dtype, f"has dtype {actual.dtype}, expected {expected.dtype}"
    bits = f"u{actual.itemsize}"
    agree = actual.view(bits) == expected.view(bits)
    a, b = widen(actual), widen(expected)
    # Only fp8 codes promise which NaN they are.
    if actual.itemsize > 1:
        agree = agree | (np.isnan(a) & np.isnan(b))
    allowed = np.broadcast_to(tolerance(b) if tolerance else 0, b.shape)
    if tolerance:
        is_near = np.where(
            np.isinf(allowed), np.isfinite(b) | ~np.isfinite(a), abs(a - b) <= allowed
        )
        agree = agree | (a == b) | is_near
    if not agree.all():
        at = tuple(map(int, np.argwhere(~agree)[0])) if agree.ndim else ()
        raise AssertionError(
            f"differs in {np.count_nonzero(~agree)} of {agree.size} elements, first at {at}: "
            f"{a[at]}, expected {b[at]} within {allowed[at]}"
        )


def check_outcome(program, outcome, reference):
    if program.error:
        kind, words = program.error
        assert isinstance(outcome, kind) and words in str(outcome), f"gave {outcome!r}"
    if isinstance(reference, Exception) or isinstance(outcome, Exception):
        assert repr(outcome) == repr(reference), f"gave {outcome!r:.300}, not {reference!r:.300}"
        return
    for index, (result, actual, expected) in enumerate(zip(program.results, outcome, reference)):
        if result.expected is not None:
            expected = np.asarray(result.expected).astype(expected.dtype)
        try:
            compare(actual, expected, result.tolerance)
        except AssertionError as error:
            raise AssertionError(f"result {index} {error}") from None
    for check_results in program.checks:
        check_results(*outcome)


def check_assertion(outcome, reference):
    """An assertion has the interpreter's words without its numbers, if a host keeps any."""
    assert isinstance(outcome, Exception), f"accepted the input, despite: {reference}"
    if isinstance(outcome, upstream.FailedAssertion):
        pattern = re.escape(str(outcome)).replace(r"\?", r"-?\d+")
        assert re.fullmatch(pattern, str(reference)), f"gave {outcome!r}, not {reference!r}"


def check_misfit(program, rng, function, interpreter):
    """Changes one dynamic size. If the interpreter then refuses the call, so must the target."""
    places = [
        (index, axis)
        for index, value in enumerate(program.inputs)
        for axis, size in enumerate(value.shape)
        if isinstance(size, Dynamic) and size > 0
    ]
    # A shorter table could make an index bad.
    if not places or "bounds <unchecked>" in program.text:
        return
    index, axis = places[rng.integers(len(places))]
    arrays = program.arrays
    arrays[index] = np.ascontiguousarray(np.delete(arrays[index], -1, axis))
    if isinstance(error := attempt(interpreter, arrays), Exception):
        outcome = attempt(function, arrays)
        assert isinstance(outcome, Exception), (
            f"accepted argument {index} with size {arrays[index].shape}, despite: {error}"
        )


def check_round(program, rng, target, fuse):
    if target == "ptxas":
        return ptxas.assemble(program.text, fuse)
    interpreter = targets.load(program.text, "interpreter")
    reference = attempt(interpreter, program.arrays)
    function = targets.load(program.text, target, fuse)
    like = None if isinstance(reference, Exception) else reference
    outcome = attempt(function, program.arrays, like)
    if like is not None or not targets.is_linalg_stage(target):
        try:
            check_outcome(program, outcome, reference)
        except AssertionError:
            if not targets.is_excused(target, program, like):
                raise
    elif targets.reports_faults(target):
        check_assertion(outcome, reference)
    if targets.checks_sizes(target, program):
        check_misfit(program, rng, function, interpreter)
    return None


def check(case, target):
    """The first failure, or None."""
    for round in case.rounds:
        program, choices = case.generate(round)
        # Only a function of several ops can compile in two ways.
        has_two_ways = len(program.ops) > 1 and targets.can_skip_fusion(target)
        for fuse in [True, False][: 1 + has_two_ways]:
            try:
                with np.errstate(all="ignore"):
                    check_round(program, choices.rng, target, fuse)
            except Exception as error:
                return Failure(f"{type(error).__name__}: {error}", round, fuse)
    return None
