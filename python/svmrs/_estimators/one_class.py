"""OneClassSVM and SVDD."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OutlierMixin

from .._bridge.inputs import as_sparse
from .._bridge.records import Data, Floats
from .._device.rows import beside
from .kernel_machine import KernelChoice, KernelMachine


class OutlierDetector(OutlierMixin, KernelMachine):
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Fit to samples X; y is ignored. Weight k is k copies of a row, and 0 its absence."""
        self._fit(X, y, sample_weight)
        return self

    def _publish(self) -> None:
        super()._publish()
        self.offset_ = -self.intercept_

    def decision_function(self, X: Data) -> Floats:
        """Return each sample's decision value, which is negative for an outlier."""
        return beside(X, self._predict(X, "decisions").ravel())

    def score_samples(self, X: Data) -> Floats:
        """Return each sample's score, which is lower the more it is an outlier."""
        return beside(X, self._predict(X, "decisions").ravel() + self.offset_)

    def predict(self, X: Data) -> NDArray[np.intp]:
        """Return 1 for each inlier and -1 for each outlier."""
        return beside(X, self._predict(X, "labels").ravel().astype(np.intp))


class OneClassSVM(OutlierDetector):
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


class SVDD(OutlierDetector):
    """Outlier detection by the smallest ball in the kernel's feature space that holds most samples.

    Where K(x, x) is constant, as under RBF, it is OneClassSVM. Under the linear kernel it is an
    ordinary ball, so it also works on centred data. The kernel cannot be "precomputed".

    Parameters
    ----------
    nu : float, default=0.5
        At least the share of training rows that are flagged, and at most that of support vectors.
    {shared}
    offset_ : ndarray of shape (1,)
        score_samples less decision_function.
    radius_ : float
        The ball's radius. At a distance d from the centre, the decision value is
        (radius_² − d²) × dual_coef_.sum() / 2.
    center_ : ndarray of shape (n_features,)
        The ball's centre, if the kernel is linear. It takes the place of ``coef_``.
    """

    _formulation = "SVDD"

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

    def _fit(self, X: Data, y: Data, sample_weight: Data) -> None:
        if isinstance(self.kernel, str) and self.kernel == "precomputed":
            raise ValueError(
                "SVDD needs K(x, x) of each new row, which a precomputed matrix does not hold; "
                "pass the kernel as a function, or use OneClassSVM if K(x, x) is constant"
            )
        super()._fit(X, y, sample_weight)

    def _publish(self) -> None:
        super()._publish()
        self.radius_ = self._model.radius()

    @property
    def coef_(self) -> Data:
        raise AttributeError("an SVDD is a ball and has no coef_; a linear one has center_")

    @property
    def center_(self) -> Floats:
        weights = self._fitted().weights()
        if weights is None:
            raise AttributeError("center_ is only available when using a linear kernel")
        sums = as_sparse(weights).toarray() if isinstance(weights, tuple) else weights
        center: Floats = sums[0] / self.dual_coef_.sum()
        return center
