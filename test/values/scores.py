"""Scores queries against rows in NumPy, with the error that is allowed, and judges a top-k."""

from dataclasses import dataclass

import numpy as np

BLOCK = 32
TOPS = {"int16": 32767, "int8": 127}


def round_queries(queries, precision):
    """What `precision` makes of a matrix of f32."""
    if precision == "float32":
        return queries
    top, blocks = np.float32(TOPS[precision]), []
    for x in np.split(queries, range(BLOCK, queries.shape[1], BLOCK), 1):
        step = abs(x).max(1, keepdims=True) / top
        codes = np.where(step == 0, 0, np.clip(np.rint(x / step), -top, top))
        blocks.append(np.where(np.isfinite(step), codes * step, np.nan))
    return np.hstack(blocks)


def finite(values):
    """With 0 for NaN and the infinities, which must come out exactly."""
    return np.nan_to_num(values, posinf=0, neginf=0)


def _norms(matrix):
    """f32 decides whether one overflows."""
    return np.sqrt((matrix**2).sum(1).astype(np.float32).astype(float))


@dataclass
class Scores:
    """A row of `exact` and of `error` for each query, and a column for each row of the table."""

    metric: str
    exact: np.ndarray
    # Infinite where a sum may overflow.
    error: np.ndarray

    @classmethod
    def compute(cls, metric, queries, values, sizes, are_halves=False):
        """With `are_halves`, every product is a multiple of 2^-5, so small sums are exact."""
        queries, values = queries.astype(float), values.astype(float)
        shape, unit = (len(queries), len(values)), (values.shape[1] + 16) * 2.0**-24
        if metric == "l2":
            exact = total = np.reshape([((x - values) ** 2).sum(1) for x in queries], shape)
            is_exact = are_halves & (total < 2**16)
        else:
            # BLAS may skip a zero, and with it a NaN.
            exact = np.einsum("qc,rc->qr", queries, values)
            total = finite(abs(queries)) @ sizes.T
            is_exact = are_halves & (total < 2**19)
        error = np.where(is_exact, 0, unit * finite(total))
        may_overflow = np.isfinite(total) & (total > 1e38)
        if metric == "cosine":
            norms = np.outer(_norms(queries), _norms(values))
            exact = np.where(np.isfinite(norms), np.where(norms == 0, 0, exact / norms), np.nan)
            error = finite(np.where(norms == 0, 0, error / norms + unit * abs(exact)))
            may_overflow &= np.isfinite(norms)
        error = np.where(may_overflow, np.inf, error)
        return cls(metric, exact.astype(np.float32).astype(float), error)

    def _costs(self, scores):
        """The best is least."""
        return scores if self.metric == "l2" else -scores

    def check_best(self, scores, indices, twins):
        """Near ties may swap, so this accepts each ranking that scores within the bound give.

        Rows with the same number in `twins` are equal.
        """
        k = scores.shape[-1]
        pairs = zip(scores.reshape(-1, k).astype(float), indices.reshape(-1, k), strict=True)
        for query, (found, rows) in enumerate(pairs):
            try:
                self._check_one(self.exact[query], self.error[query], found, rows)
                _check_twins(found, rows, twins)
            except AssertionError as error:
                raise AssertionError(f"{error}: query {query} has {rows} with {found}") from None

    def _check_one(self, exact, error, found, rows):
        assert ((rows >= 0) & (rows < len(exact))).all(), "a row is outside the table"
        assert len(set(rows)) == len(rows), "a row is given twice"
        assert not np.signbit(found[found == 0]).any(), "a score is -0"
        own = exact[rows]
        is_own = (found == own) | (np.isnan(found) & np.isnan(own)) | np.isinf(error[rows])
        assert (is_own | (abs(found - own) <= error[rows])).all(), "a score is not its row's"
        # NumPy sorts NaN last.
        order = np.lexsort([rows, self._costs(found)])
        assert (order == np.arange(len(rows))).all(), "the order is wrong"

        # Even at its worst, no other row may come before the last.
        others = np.setdiff1d(np.flatnonzero(np.isfinite(error)), rows)
        costs = np.append(self._costs(found[-1]), self._costs(exact[others]) + error[others])
        rivals = np.append(rows[-1], others)
        best = rivals[np.lexsort([rivals, costs])[0]]
        assert best == rows[-1], f"a better row is left out, {best} with {exact[best]}"


def _check_twins(found, rows, twins):
    for twin in set(twins[rows]):
        is_twin = twins[rows] == twin
        assert len(np.unique(found[is_twin])) == 1, "equal rows have different scores"
        lowest = np.flatnonzero(twins == twin)[: is_twin.sum()]
        assert (rows[is_twin] == lowest).all(), "a lower of two equal rows is left out"


def check_twin_columns(result, twins):
    """The columns of a product that come from equal rows are equal."""
    _, first, inverse = np.unique(twins, return_index=True, return_inverse=True)
    result = result.astype(float)
    same = np.array_equal(result, result[..., first[inverse]], equal_nan=True)
    assert same, "equal rows have different scores"
