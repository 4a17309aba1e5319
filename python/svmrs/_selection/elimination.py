"""Recursive feature elimination."""

import warnings
from contextlib import ExitStack
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import feature_selection
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import validate_data

from .._bridge.progress import progress_bar
from .._bridge.records import Data, Floats
from .._device.libraries import to_host
from .._device.rows import on_host
from .._estimators.base import Estimator
from .._estimators.kernel_machine import KernelMachine
from .engine import final_step, routes_metadata, runs_in_core
from .importance import GramRanker, Ranker, RefitRanker
from .steps import Steps


class RFE(feature_selection.RFE):
    """Recursive feature elimination, with the parameters and attributes of scikit-learn's RFE.

    Each round starts from the one before it, and on wide data it updates one Gram matrix. A
    linear model ranks features by their squared weights. Any other kernel ranks them by how much
    the dual objective changes without each, at fixed coefficients (Guyon et al. 2002).

    The estimator may be a Pipeline of column scalers that ends in an svmrs estimator. Any other
    estimator, or an `importance_getter`, is handled as in scikit-learn. `verbose` shows a progress
    bar.
    """

    __module__ = "svmrs.model_selection"

    def fit(self, X: Data, y: Data, **fit_params: Any) -> Self:
        """Eliminate features, and fit estimator_ on those that are left."""
        X, y = on_host(X, "RFE"), to_host(y)
        svm = final_step(self.estimator)
        weights_name = "sample_weight"
        if svm is not self.estimator:
            weights_name = f"{self.estimator.steps[-1][0]}__{weights_name}"
        routes = routes_metadata() and fit_params
        if routes or set(fit_params) - {weights_name} or not self._ranks_for_itself():
            return super().fit(X, y, **fit_params)  # type: ignore[no-any-return]
        self._validate_params()  # type: ignore[no-untyped-call]
        X, y = validate_data(
            self, X, y, accept_sparse="csr", ensure_min_features=2, multi_output=True
        )
        scaled = X if svm is self.estimator else clone(self.estimator[:-1]).fit_transform(X, y)
        kind = GramRanker if runs_in_core(svm, y) and GramRanker.suits(svm, scaled) else RefitRanker
        self.ranking_ = self._ranking(
            kind(svm, scaled, y, fit_params.get(weights_name)), X.shape[1]
        )
        self.support_ = self.ranking_ == 1
        self.n_features_ = self.support_.sum()
        self.estimator_ = clone(self.estimator).fit(X[:, self.support_], y, **fit_params)
        return self

    def _ranks_for_itself(self) -> bool:
        estimator, svm = self.estimator, final_step(self.estimator)
        if not isinstance(svm, Estimator) or not runs_in_core(svm, None):
            return False
        if self.importance_getter != "auto":
            return False
        if isinstance(estimator, Pipeline):
            return len(estimator) > 1 and Steps(estimator[:-1]).work_by_column
        return not (isinstance(svm, KernelMachine) and svm.kernel == "precomputed")

    def _ranking(self, ranker: Ranker, width: int) -> NDArray[np.intp]:
        wanted = self._features_wanted(width)
        step = int(max(1, self.step * width)) if self.step < 1 else int(self.step)
        # The round in which each feature left, and those that are still there.
        rounds, left, count = np.full(width, -1), np.arange(width), 0
        with ExitStack() as stack:
            show = stack.enter_context(progress_bar("RFE", 1.0)) if self.verbose else None
            while len(left) > wanted:
                places = _lowest(ranker.importances(left), min(step, len(left) - wanted))
                rounds[left[places]] = count
                left, count = np.delete(left, places), count + 1
                if show:
                    show(width - wanted, width - len(left), 0.0)
        return np.where(rounds < 0, 1, count + 1 - rounds)

    def _features_wanted(self, width: int) -> int:
        wanted = self.n_features_to_select
        if wanted is None:
            return width // 2
        if not isinstance(wanted, Integral):
            return int(width * wanted)
        if int(wanted) > width:
            text = f"n_features_to_select={wanted} > n_features={width}, so all features are kept"
            warnings.warn(text, stacklevel=4)
        return int(wanted)


def _lowest(values: Floats, count: int) -> NDArray[np.intp]:
    """The places of the `count` lowest values. Among equal ones, the first go first."""
    if count == 1:
        return np.array([values.argmin()])
    candidates = np.flatnonzero(values <= np.partition(values, count - 1)[count - 1])
    return candidates[values[candidates].argsort(kind="stable")[:count]]
