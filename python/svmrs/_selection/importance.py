"""How much each remaining feature matters to a machine, round after round of an elimination."""

import itertools
import math
import warnings
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from .. import _core
from .._bridge.inputs import as_table
from .._bridge.notices import model_notices
from .._bridge.records import Data, Floats
from .._estimators.classifiers import SVC, NuSVC
from .._estimators.regressors import SVR, NuSVR
from .._explain.fitted import Fitted, dense, is_sparse

_LARGEST_GRAM = 4096
"""In rows. Its matrix takes 128 MB."""
_WIDEST_FOR_SERIES = 6.0
"""A feature's γ × range². Up to it, the series' terms cancel by at most a factor of exp(6)."""
_SHARE_FOR_SERIES = 0.05
"""If a smaller share of the vectors have a feature, visiting only those is quicker."""


class Ranker(Protocol):
    def importances(self, features: NDArray[np.intp]) -> Floats:
        """Fits on these ascending features, which are among those of the last call."""


class RefitRanker:
    """Refits the estimator on the remaining columns, from its last solution."""

    def __init__(self, svm: Any, X: Data, y: Data, weights: Data) -> None:
        self.model = clone(svm).set_params(warm_start=True)
        if getattr(svm, "probability", False):
            self.model.set_params(probability=False)
        self.X, self.y, self.weights, self.features = X, y, weights, np.arange(X.shape[1])

    def importances(self, features: NDArray[np.intp]) -> Floats:
        model = self.model
        if "coef_" in vars(model):
            model.coef_ = model.coef_[..., self.features.searchsorted(features)]
        self.features = features
        fitted = Fitted(
            model.fit(self.X[:, features], self.y, self.weights), allows_several_targets=True
        )
        if fitted.spec and any(part.columns is not None for part in fitted.spec.parts):
            raise ValueError("RFE renumbers the columns, so the kernel's parts cannot name any")
        if fitted.kernel == "linear":
            squares: Floats = (fitted.hyperplanes() ** 2).sum(axis=0)
            return squares
        return _objective_changes(fitted)


def _objective_changes(fitted: Fitted) -> Floats:
    """For each feature, the fall in βᵀKβ when it is set to zero, summed over the machines.

    Under a linear kernel that is its squared weight.
    """
    vectors, coefficients = dense(fitted.svm.support_vectors_), fitted.coefficients()
    changes = np.zeros(fitted.svm.n_features_in_)
    if not len(vectors):
        return changes
    pairs, run = dense(coefficients.T @ coefficients), fitted.svm._run()

    def kernel(rows: NDArray[np.intp]) -> Floats:
        if fitted.spec is None:
            return fitted.gram(vectors, rows, np.arange(len(vectors)))
        return _core.gram(fitted.spec, as_table(vectors[rows]), as_table(vectors), run)

    whole, left = kernel(np.arange(len(vectors))), vectors.any(axis=0)
    terms, gamma = pairs * whole, fitted.svm.gamma_
    # RBF is a product over the features, so one is divided out at the cost of one column. That
    # would magnify the rounding of values near zero, if the feature has a wide range.
    exponents = gamma * np.ptp(vectors, axis=0) ** 2 if fitted.kernel == "rbf" else changes + np.inf
    is_full = _SHARE_FOR_SERIES * len(vectors) < np.count_nonzero(vectors, axis=0)
    if (by_series := is_full & (exponents < _WIDEST_FOR_SERIES)).any():
        changes[by_series] = _rbf_changes(terms, gamma**0.5 * vectors[:, by_series])
    for k in np.flatnonzero(left & ~by_series):
        # Only the values of rows that have the feature change. By symmetry, those against a row
        # that lacks it count twice.
        column = vectors[:, k].copy()
        rows, counts = np.flatnonzero(column), np.where(column, 1.0, 2.0)
        if exponents[k] < 30:
            falls = terms[rows] * -np.expm1(gamma * np.subtract.outer(column[rows], column) ** 2)
        else:
            vectors[:, k] = 0
            falls = pairs[rows] * (whole[rows] - kernel(rows))
            vectors[:, k] = column
        changes[k] = falls.sum(axis=0) @ counts
    return changes


def _rbf_changes(terms: Floats, columns: Floats) -> Floats:
    """Σ terms[i, j] (1 − exp((x[i] − x[j])²)) for each column x, by matrix products.

    With x centred and u = exp(x²), the exponential is Σ (−2)ᵖ/p! (u xᵖ)[i] (u xᵖ)[j] over the
    powers p, so each power adds a quadratic form in the terms.
    """
    x = columns - (columns.max(axis=0) + columns.min(axis=0)) / 2
    # The power 0, less the 1, is written in u − 1 so that nothing cancels.
    excess, reach = np.expm1(x**2), 2 * (x**2).max(axis=0)
    growth: Floats = np.einsum("ij,ij->j", excess, terms @ excess + 2 * terms.sum(axis=1)[:, None])
    factors, left = excess + 1, np.arange(x.shape[1])
    for power in itertools.count(1):
        factors *= x * (2 / power) ** 0.5
        growth[left] += (-1) ** power * np.einsum("ij,ij->j", factors, terms @ factors)
        # The next power's size against that of the first.
        matters = reach[left] ** power / math.factorial(power + 1) > np.finfo(float).eps
        x, factors, left = x[:, matters], factors[:, matters], left[matters]
        if not len(left):
            break
    return -growth


class GramRanker:
    """For a linear kernel on wide data: takes each round's columns out of one Gram matrix."""

    @staticmethod
    def suits(svm: Any, X: Data) -> bool:
        # These machines do not depend on the origin, so the columns can be centred.
        is_linear = type(svm) in (SVC, NuSVC, SVR, NuSVR) and svm.kernel == "linear"
        return is_linear and not is_sparse(X) and X.shape[0] <= min(X.shape[1], _LARGEST_GRAM)

    def __init__(self, svm: Any, X: Data, y: Data, weights: Data) -> None:
        self.columns = np.array(X.T, dtype=np.float64, order="C")
        """The centred features as rows, among them some that have left."""
        self.columns -= self.columns.mean(axis=1, keepdims=True)
        self.features = np.arange(len(self.columns))
        self.places = self.features.copy()
        """Each feature's row in `columns`."""
        self._compute()
        self.svm = clone(svm).set_params(kernel="precomputed")
        if getattr(svm, "probability", False):
            self.svm.set_params(probability=False)
        with self.svm._fitting():
            self.task = self.svm._task(self.gram, y, weights)[0]
        self.model: _core.Model | None = None

    def _compute(self) -> None:
        self.gram = self.columns.T @ self.columns
        self.computed_size = self.gram.trace()

    def _keep(self, features: NDArray[np.intp]) -> None:
        gone = np.zeros(len(self.places), bool)
        gone[self.features], gone[features] = True, False
        removed, self.features = self.columns[self.places[gone]], features
        self.gram -= removed.T @ removed
        # Starting afresh now and then keeps the digits that subtracting would lose.
        if 4 * len(features) < 3 * len(self.columns) or 4 * self.gram.trace() < self.computed_size:
            self.columns = self.columns[self.places[features]]
            self.places[features] = np.arange(len(features))
            self._compute()

    def importances(self, features: NDArray[np.intp]) -> Floats:
        self._keep(features)
        run = self.svm._run()._replace(max_time=self.svm.max_time)
        self.model = _core.fit(self.task._replace(table=self.gram, start=self.model), run)
        for notice in model_notices(type(self.svm).__name__, self.model, vars(self.svm)):
            warnings.warn(notice.text, ConvergenceWarning, stacklevel=4)
        values, vectors, starts, (count, _) = self.model.coefficients()
        by_row = np.zeros((count, len(self.gram)))
        by_row[np.arange(count).repeat(np.diff(starts)), self.model.support()[vectors]] = values
        weights = by_row @ self.columns.T
        squares: Floats = np.einsum("ij,ij->j", weights, weights)[self.places[features]]
        return squares
