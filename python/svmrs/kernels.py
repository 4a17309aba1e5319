"""The built-in kernels, as objects.

Pass one as an estimator's ``kernel``, search its parameters as ``kernel__name``, or call it as
``k(X, Z)`` for the Gram matrix. ``gamma=None`` is the estimator's ``gamma``; in a direct call it
is ``1 / n_features``. Below, r is the Euclidean distance between x and z.
"""

from sklearn.base import BaseEstimator

from . import _core
from ._bridge.inputs import as_table
from ._bridge.parameters import (
    FINITE,
    NONE,
    NOT_NEGATIVE,
    POSITIVE,
    RULES,
    InvalidParameterError,
    check_parameters,
    one_of,
)
from ._bridge.records import Data, Floats, KernelSpec, Run

__all__ = [
    "ANOVA",
    "RBF",
    "Bessel",
    "Kernel",
    "Laplace",
    "Linear",
    "Polynomial",
    "Sigmoid",
    "Spline",
]

_RULES = RULES | {
    "constant": FINITE,
    "gamma": NONE | NOT_NEGATIVE,
    "metric": one_of("euclidean", "l1"),
    "order": NOT_NEGATIVE,
    "sigma": NONE | POSITIVE,
}


class Kernel(BaseEstimator):
    """The base of the kernels that the Rust core computes."""

    def __call__(self, X: Data, Z: Data = None) -> Floats:
        """Return the (len(X), len(Z)) matrix of kernel values; Z defaults to X."""
        left = as_table(X)
        right = left if Z is None else as_table(Z)
        return _core.gram(self._resolve("auto"), left, right, Run())

    def _resolve(self, default_gamma: float | str) -> KernelSpec:
        check_parameters(type(self).__name__, vars(self), _RULES)
        gamma = getattr(self, "gamma", None)
        return self._spec(default_gamma if gamma is None else gamma)

    def _spec(self, gamma: float | str) -> KernelSpec:
        raise NotImplementedError


class Linear(Kernel):
    """x·z + constant."""

    def __init__(self, constant: float = 0.0) -> None:
        self.constant = constant

    def _spec(self, gamma: float | str) -> KernelSpec:
        return KernelSpec("linear", gamma, coef0=self.constant)


class Polynomial(Kernel):
    """(gamma x·z + coef0)^degree."""

    def __init__(self, degree: int = 3, gamma: float | None = None, coef0: float = 0.0) -> None:
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0

    def _spec(self, gamma: float | str) -> KernelSpec:
        return KernelSpec("poly", gamma, self.degree, self.coef0)


class RBF(Kernel):
    """exp(−gamma r²). Give ``gamma``, or the width ``sigma``: gamma = 1 / (2 sigma²)."""

    def __init__(self, gamma: float | None = None, sigma: float | None = None) -> None:
        self.gamma = gamma
        self.sigma = sigma

    def _spec(self, gamma: float | str) -> KernelSpec:
        if self.sigma is None:
            return KernelSpec("rbf", gamma)
        if self.gamma is not None:
            raise InvalidParameterError(f"{self!r} has both gamma and sigma; give one of them.")
        return KernelSpec("rbf", 0.5 / self.sigma / self.sigma)


class Laplace(Kernel):
    """exp(−gamma r); with ``metric="l1"``, r is the sum of absolute differences."""

    def __init__(self, gamma: float | None = None, metric: str = "euclidean") -> None:
        self.gamma = gamma
        self.metric = metric

    def _spec(self, gamma: float | str) -> KernelSpec:
        return KernelSpec("laplace_l1" if self.metric == "l1" else "laplace", gamma)


class Sigmoid(Kernel):
    """tanh(gamma x·z + coef0). It is indefinite in general."""

    def __init__(self, gamma: float | None = None, coef0: float = 0.0) -> None:
        self.gamma = gamma
        self.coef0 = coef0

    def _spec(self, gamma: float | str) -> KernelSpec:
        return KernelSpec("sigmoid", gamma, coef0=self.coef0)


class Bessel(Kernel):
    """[Γ(order + 1) (2/t)^order J_order(t)]^degree with t = gamma r, for an order of 0 to 100.

    It is indefinite above 2 order + 2 features.
    """

    def __init__(self, gamma: float | None = None, order: float = 1.0, degree: int = 1) -> None:
        self.gamma = gamma
        self.order = order
        self.degree = degree

    def _spec(self, gamma: float | str) -> KernelSpec:
        return KernelSpec("bessel", gamma, self.degree, order=self.order)


class ANOVA(Kernel):
    """(Σₖ exp(−gamma (xₖ − zₖ)²))^degree."""

    def __init__(self, gamma: float | None = None, degree: int = 1) -> None:
        self.gamma = gamma
        self.degree = degree

    def _spec(self, gamma: float | str) -> KernelSpec:
        return KernelSpec("anova", gamma, self.degree)


class Spline(Kernel):
    """Πₖ [1 + xz + xz m − (x + z) m²/2 + m³/3] with m = min(xₖ, zₖ), for x, z ≥ 0."""

    def _spec(self, gamma: float | str) -> KernelSpec:
        return KernelSpec("spline", gamma)
