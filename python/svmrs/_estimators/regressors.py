"""SVR, NuSVR and QuantileSVR."""

from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.metrics import d2_pinball_score
from sklearn.utils import Tags

from .._bridge.inputs import as_values
from .._bridge.records import Data, Floats
from .._bridge.several_targets import several_values
from .._device.libraries import to_host
from .._device.rows import beside, for_scoring
from .kernel_machine import KernelChoice, KernelMachine


class KernelRegressor(RegressorMixin, KernelMachine):
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit to samples X with targets y, which may have a column for each of several targets.

        Weight k is k copies of a row, and 0 its absence.
        """
        self._fit(X, y, sample_weight)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.target_tags.multi_output = True
        return tags

    def _targets(self, y: Data, weights: Floats | None) -> dict[str, Any]:
        several = several_values(self, y)
        return {"several": several} if several else {"values": as_values(y, self)}

    def predict(self, X: Data) -> Floats:
        """Return the prediction for each sample, with a column for each of several targets."""
        values = self._predict(X, "decisions")
        return beside(X, values.ravel() if values.shape[1] == 1 else values)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return R², the share of the variance of y that the predictions explain."""
        mixin: Any = super()
        return float(mixin.score(for_scoring(X), to_host(y), to_host(sample_weight)))


class SVR(KernelRegressor):
    """Support vector regression.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a unit of error outside the tube.
    epsilon : float, default=0.1
        The half-width of the tube within which errors cost nothing.
    {shared}
    """

    _formulation = "SVR"

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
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


class NuSVR(KernelRegressor):
    """Support vector regression that finds the tube's width.

    Parameters
    ----------
    nu : float, default=0.5
        At least the share of rows outside the tube, and at most the share of support vectors.
    C : float, default=1.0
        The cost of a unit of error outside the tube.
    {shared}
    """

    _formulation = "NuSVR"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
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


class QuantileSVR(KernelRegressor):
    """Support vector regression of a quantile of y, by the pinball loss.

    Two of them, such as for 0.05 and 0.95, give a prediction interval.

    Parameters
    ----------
    quantile : float, default=0.5
        The share of the targets that should lie below the prediction.
    C : float, default=1.0
        The cost of a unit of pinball loss. A target above the prediction costs C × quantile for
        each unit of distance, and one below it C × (1 − quantile).
    {shared}
    """

    _formulation = "QuantileSVR"
    quantile: float

    def __init__(
        self,
        *,
        quantile: float = 0.5,
        C: float = 1.0,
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

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return D², the share of the best constant's pinball loss that the model removes.

        It takes the place of R², under which a search would favour a model of the mean.
        """
        predictions, quantile = self.predict(for_scoring(X)), self._fit_params["quantile"]
        y, weights = to_host(y), to_host(sample_weight)
        return float(d2_pinball_score(y, predictions, sample_weight=weights, alpha=quantile))
