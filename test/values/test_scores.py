"""The judge of a top-k accepts what rounding can do, and nothing else."""

import numpy as np
import pytest

from .scores import Scores, check_twin_columns

NAN, NEAR = np.nan, 5 + 2.0**-21
# Rows 0 and 1 are a near tie, rows 2 and 3 are equal, and row 5 scores NaN.
ROWS = np.array([[5], [NEAR], [3], [3], [0], [NAN], [-2]])
TWINS = np.array([0, 1, 2, 2, 4, 5, 6])


def judge(scores, rows, metric="dot", query=1):
    reference = Scores.compute(metric, np.array([[query]]), ROWS, np.nan_to_num(abs(ROWS)))
    reference.check_best(np.float32([scores]), np.array([rows]), TWINS)


def test_near_ties_may_swap():
    judge([NEAR, 5, 3], [1, 0, 2])
    judge([NEAR, 5, 3], [0, 1, 2])
    judge([5], [0])
    judge([NEAR, 5, 3, 3, 0, -2, NAN], [1, 0, 2, 3, 4, 6, 5])
    judge([0, 0, 4], [2, 3, 0], "l2", query=3)


@pytest.mark.parametrize(
    ("scores", "rows", "complaint"),
    [
        ([NEAR, 5], [1, 7], "outside the table"),
        ([5, 5], [0, 0], "given twice"),
        ([5.001, 5], [1, 0], "not its row's"),
        ([NEAR, NAN], [1, 0], "not its row's"),
        ([5, NEAR], [0, 1], "order is wrong"),
        ([5, 5], [1, 0], "order is wrong"),
        ([NAN, NEAR], [5, 1], "order is wrong"),
        ([NEAR, 3], [1, 2], "better row is left out, 0"),
        ([NEAR, 5, 3, 3, 0, NAN], [1, 0, 2, 3, 4, 5], "better row is left out, 6"),
        ([NEAR, 5, 3], [1, 0, 3], "lower of two equal rows"),
        ([NEAR, 5, 3 + 2.0**-22, 3], [1, 0, 2, 3], "equal rows have different scores"),
        ([NEAR, 5, 3, 3, -0.0], [1, 0, 2, 3, 4], "is -0"),
    ],
)
def test_wrong_ranking_is_refused(scores, rows, complaint):
    with pytest.raises(AssertionError, match=complaint):
        judge(scores, rows)


def test_equal_rows_must_give_equal_columns():
    check_twin_columns(np.float32([[1, NAN, 1, NAN]]), np.array([7, 2, 7, 2]))
    with pytest.raises(AssertionError, match="equal rows"):
        check_twin_columns(np.float32([[1, 2, 1 + 2.0**-23]]), np.array([7, 2, 7]))
