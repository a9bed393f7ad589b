import re

import pytest

import rowq

from . import data, layouts, targets
from .cases import ENDS, FAULTS, TAILS, quick_cases
from .check import attempt


def test_case(case, target, expect_pass):
    expect_pass(case, target)


def test_each_case_is_about_what_it_pins():
    for case in quick_cases(1, 0):
        asked = {name for round in case.rounds for name in case.generate(round)[1].answers}
        assert asked >= set(case.pins), case.seed


def test_quick_cases_have_a_tail_of_every_width():
    assert {case.pins["columns"] for case in quick_cases(1, 0) if case in TAILS} == set(ENDS)


def test_every_preset_is_listed():
    with pytest.raises(rowq.CompileError) as error:
        rowq.ir.Module("#format = #rowq.row_format<unknown, columns = 8>")
    names = re.search("expected (.*), 'codes ='", str(error.value))[1].split(", ")
    assert set(names) == {name.split(",")[0] for name in [*data.PRESETS, *layouts.PRESETS]}


@pytest.mark.parametrize("case", FAULTS, ids=lambda case: case.seed)
def test_planted_fault_is_reported(case):
    programs = [case.generate(round)[0] for round in case.rounds]
    outcomes = [attempt(targets.load(p.text, "interpreter"), p.arrays) for p in programs]
    assert any(isinstance(outcome, Exception) for outcome in outcomes)
