"""Rows without their copies, for the estimators that choose their own parameters.

Working on these makes a weight of k give the very same model as k copies, in any order of rows.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils import check_array

from .._bridge.inputs import as_sparse, as_weights, features
from .._bridge.records import Data, Floats


def checked_rows(estimator: Any, X: Data, *, reset: bool) -> Data:
    """X as a finite float64 array, or as a CSR array that stores no zeros."""
    table = features(estimator, X, reset=reset)
    rows = sp.csr_array(as_sparse(table), copy=True) if isinstance(table, tuple) else table
    if isinstance(rows, sp.csr_array):
        rows.eliminate_zeros()
    return check_array(rows, accept_sparse="csr", dtype=np.float64, input_name="X")


def checked_weights(sample_weight: Data, count: int) -> Floats:
    weights = as_weights(sample_weight, count)
    if weights is None:
        return np.ones(count)
    if not (np.isfinite(weights).all() and weights.min() >= 0 < weights.max()):
        raise ValueError("sample_weight must be finite, not negative, and not all zero")
    return weights


def copy_numbers(rows: Data) -> NDArray[np.intp]:
    """A number for each row that only its copies share. It does not depend on the rows' order."""
    if isinstance(rows, np.ndarray):
        # Adding zero turns -0.0 into 0.0, so that equal rows have equal bytes.
        keys = np.ascontiguousarray(rows + 0.0).view(f"V{8 * rows.shape[1]}").ravel()
    else:
        spans = map(slice, rows.indptr[:-1], rows.indptr[1:])
        keys = np.array([rows.data[s].tobytes() + rows.indices[s].tobytes() for s in spans], object)
    return np.unique(keys, return_inverse=True)[1]


class DistinctRows(NamedTuple):
    rows: Data
    weights: Floats
    """The total weight of each row's copies, which is positive."""

    @classmethod
    def of(cls, rows: Data, weights: Floats) -> Self:
        numbers = copy_numbers(rows)
        firsts, totals = np.unique(numbers, return_index=True)[1], np.bincount(numbers, weights)
        return cls(rows[firsts[totals > 0]], totals[totals > 0].astype(np.float64))

    def spread(self) -> float:
        """The mean squared distance from the mean row, or 1 if there is only one row."""
        shares = self.weights / self.weights.sum()
        mean = shares @ self.rows
        if isinstance(self.rows, np.ndarray):
            spread = (shares @ (self.rows - mean) ** 2).sum()
        else:
            spread = (shares @ self.rows**2 - mean**2).sum()
        if not np.isfinite(spread):
            raise ValueError("the squares of X overflow float64; scale its columns")
        return float(spread) if spread > 0 and len(shares) > 1 else 1.0

    def where(self, wanted: NDArray[np.bool_]) -> Self:
        return type(self)(self.rows[np.flatnonzero(wanted)], self.weights[wanted])

    def thinned(self, size: int) -> Self:
        """A seeded random part with a total weight of about `size`, unless the rows are fewer."""
        if len(self.weights) <= size:
            return self
        expected = self.weights * (size / self.weights.sum())
        kept = np.random.default_rng(0).random(len(expected)) < expected
        return type(self)(self.rows, np.maximum(expected, 1)).where(kept)
