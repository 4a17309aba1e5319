"""The usual scores, for many trials at once.

scikit-learn's scorers take longer to check their input than a small fit takes. Each function here
gives NaN for a special case, such as a fold with equal targets, and the real scorer then decides.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from .._bridge.records import Floats


class HeldOut(NamedTuple):
    """The held-out rows of several folds, end to end. No fold is empty."""

    truth: NDArray[Any]
    """Class numbers or values."""
    weights: Floats
    sizes: NDArray[np.intp]

    def by_fold(self, combine: np.ufunc, values: NDArray[Any]) -> Floats:
        combined: Floats = combine.reduceat(values, self.sizes.cumsum() - self.sizes, axis=-1)
        return combined

    def mean(self, values: NDArray[Any], counted: Any = 1.0) -> Floats:
        """Each fold's weighted mean over its `counted` rows."""
        weights = self.weights * counted
        return self.by_fold(np.add, values * weights) / self.by_fold(np.add, weights)


def _accuracy(rows: HeldOut, predicted: Floats) -> Floats:
    return rows.mean(predicted == rows.truth)


def _balanced_accuracy(rows: HeldOut, predicted: Floats) -> Floats:
    right, classes = predicted == rows.truth, np.unique(rows.truth)
    recalls = np.array([rows.mean(right, rows.truth == label) for label in classes])
    means: Floats = np.nansum(recalls, axis=0) / np.isfinite(recalls).sum(axis=0)
    return means


def _roc_auc(rows: HeldOut, decisions: Floats) -> Floats:
    """By the rank-sum formula, which needs equal weights."""
    areas = np.full((len(decisions), len(rows.sizes)), np.nan)
    for fold, end in enumerate(rows.sizes.cumsum() if (rows.weights == 1).all() else ()):
        span = slice(end - rows.sizes[fold], end)
        positive = rows.truth[span] == 1
        count, ranks = positive.sum(), rankdata(decisions[:, span], axis=1)
        areas[:, fold] = (ranks @ positive - count * (count + 1) / 2) / (count * (~positive).sum())
    return areas


def _squared_error(rows: HeldOut, predicted: Floats) -> Floats:
    return rows.mean((predicted - rows.truth) ** 2)


def _r2(rows: HeldOut, predicted: Floats) -> Floats:
    spread = _squared_error(rows, rows.mean(rows.truth).repeat(rows.sizes))
    counted = np.where(rows.weights > 0, rows.truth, np.nan)
    varies = rows.by_fold(np.fmax, counted) > rows.by_fold(np.fmin, counted)
    return np.where(varies, 1 - _squared_error(rows, predicted) / spread, np.nan)


class Metric(NamedTuple):
    scores: Callable[[HeldOut, Floats], Floats]
    """Takes values of the shape (settings, rows), and gives (settings, folds)."""
    reads_decisions: bool = False
    """Whether those are the decision values of two classes, and not the predictions."""


FOR_CLASSES: dict[str | None, Metric] = {
    None: Metric(_accuracy),
    "accuracy": Metric(_accuracy),
    "balanced_accuracy": Metric(_balanced_accuracy),
    "roc_auc": Metric(_roc_auc, reads_decisions=True),
}
FOR_VALUES: dict[str | None, Metric] = {
    None: Metric(_r2),
    "r2": Metric(_r2),
    "neg_mean_squared_error": Metric(lambda rows, found: -_squared_error(rows, found)),
    "neg_root_mean_squared_error": Metric(
        lambda rows, found: -(_squared_error(rows, found) ** 0.5)
    ),
    "neg_mean_absolute_error": Metric(lambda rows, found: -rows.mean(abs(found - rows.truth))),
}
