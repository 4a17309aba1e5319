"""OneClassSVM."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OutlierMixin

from .._bridge.records import Data, Floats
from .kernel_machine import KernelChoice, KernelMachine


class OneClassSVM(OutlierMixin, KernelMachine):
    """Outlier detection: finds a region that holds most of the samples.

    Parameters
    ----------
    nu : float, default=0.5
        At least the share of training rows that are flagged, and at most that of support vectors.
    {shared}
    offset_ : ndarray of shape (1,)
        score_samples less decision_function.
    """

    _formulation = "OneClassSVM"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        warm_start: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._set_parameters(locals())

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Fit to samples X; y is ignored. Weight k is k copies of a row, and 0 its absence."""
        self._fit(X, y, sample_weight)
        return self

    def _publish(self) -> None:
        super()._publish()
        self.offset_ = -self.intercept_

    def decision_function(self, X: Data) -> Floats:
        """Return each sample's decision value, which is negative for an outlier."""
        return self._predict(X, "decisions").ravel()

    def score_samples(self, X: Data) -> Floats:
        """Return each sample's score, which is lower the more it is an outlier."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Data) -> NDArray[np.intp]:
        """Return 1 for each inlier and -1 for each outlier."""
        return self._predict(X, "labels").ravel().astype(np.intp)
