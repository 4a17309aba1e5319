"""The built-in kernels, as objects.

Pass one as an estimator's ``kernel``, search its parameters as ``kernel__name``, or call it as
``k(X, Z)`` for the Gram matrix. Combine them as in ``0.5 * RBF() + Linear()``. ``gamma=None`` is
the estimator's ``gamma``; in a direct call it is ``"auto"``. Below, r is the Euclidean distance
between x and z.
"""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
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
    Rule,
    check_parameters,
    one_of,
)
from ._bridge.records import Data, Floats, KernelSpec, Run

__all__ = [
    "ANOVA",
    "RBF",
    "Bessel",
    "Chi2",
    "Columns",
    "Intersection",
    "Kernel",
    "Laplace",
    "Linear",
    "Polynomial",
    "Product",
    "Scaled",
    "Sigmoid",
    "Spline",
    "Sum",
    "Tanimoto",
]

_KERNEL = Rule("a kernel from svmrs.kernels", lambda value: isinstance(value, Kernel))
_RULES = RULES | {
    "constant": FINITE,
    "gamma": NONE | NOT_NEGATIVE,
    "k1": _KERNEL,
    "k2": _KERNEL,
    "kernel": _KERNEL,
    "metric": one_of("euclidean", "l1"),
    "order": NOT_NEGATIVE,
    "sigma": NONE | POSITIVE,
    "weight": POSITIVE,
}


class Kernel(BaseEstimator):
    """The base of the kernels that the Rust core computes."""

    def __call__(self, X: Data, Z: Data = None) -> Floats:
        """Return the (len(X), len(Z)) matrix of kernel values; Z defaults to X."""
        left = as_table(X, keep_bytes=True)
        right = left if Z is None else as_table(Z, keep_bytes=True)
        return _core.gram(self._resolve("auto"), left, right, Run())

    def __add__(self, other: "Kernel") -> "Sum":
        """Return the sum of two kernels."""
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        """Return the product of two kernels, or a positive multiple of this one."""
        if isinstance(other, Kernel):
            return Product(self, other)
        if isinstance(other, Real):
            return Scaled(self, other)
        return NotImplemented

    __rmul__ = __mul__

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


class Tanimoto(Kernel):
    """Σₖ min(xₖ, zₖ) / Σₖ max(xₖ, zₖ), for bits or counts. It is 1 if both rows are all zeros.

    On bits it is the number of ones that both rows have, over the number that either has.
    """

    def _spec(self, gamma: float | str) -> KernelSpec:
        return KernelSpec("tanimoto", gamma)


class Intersection(Kernel):
    """Σₖ min(xₖ, zₖ), for histograms."""

    def _spec(self, gamma: float | str) -> KernelSpec:
        return KernelSpec("intersection", gamma)


class Chi2(Kernel):
    """exp(−gamma Σₖ (xₖ − zₖ)² / (xₖ + zₖ)), for histograms, as scikit-learn's ``chi2_kernel``."""

    def __init__(self, gamma: float | None = None) -> None:
        self.gamma = gamma

    def _spec(self, gamma: float | str) -> KernelSpec:
        return KernelSpec("chi2", gamma)


class Sum(Kernel):
    """k1 + k2."""

    def __init__(self, k1: Kernel, k2: Kernel) -> None:
        self.k1 = k1
        self.k2 = k2

    def _spec(self, gamma: float | str) -> KernelSpec:
        return _composite(gamma, *_formula(self.k1, gamma), *_formula(self.k2, gamma), "+")


class Product(Kernel):
    """k1 * k2."""

    def __init__(self, k1: Kernel, k2: Kernel) -> None:
        self.k1 = k1
        self.k2 = k2

    def _spec(self, gamma: float | str) -> KernelSpec:
        return _composite(gamma, *_formula(self.k1, gamma), *_formula(self.k2, gamma), "*")


class Scaled(Kernel):
    """weight * kernel, for a weight above zero."""

    def __init__(self, kernel: Kernel, weight: float = 1.0) -> None:
        self.kernel = kernel
        self.weight = weight

    def _spec(self, gamma: float | str) -> KernelSpec:
        return _composite(gamma, *_formula(self.kernel, gamma), float(self.weight))


class Columns(Kernel):
    """A kernel on ``X[:, columns]``, where ``columns`` are distinct positions counted from 0."""

    def __init__(self, kernel: Kernel, columns: Sequence[int] | NDArray[np.integer[Any]]) -> None:
        self.kernel = kernel
        self.columns = columns

    def _spec(self, gamma: float | str) -> KernelSpec:
        chosen = self._positions()

        def restricted(part: KernelSpec) -> KernelSpec:
            if part.columns is not None and part.columns[-1] >= len(chosen):
                raise InvalidParameterError(
                    f"a kernel reads column {part.columns[-1]} of only {len(chosen)} chosen columns"
                )
            # No kernel depends on the order of its columns, and the core reads them in theirs.
            own = chosen if part.columns is None else chosen[part.columns]
            return part._replace(columns=np.sort(own).tolist())

        formula = _formula(self.kernel, gamma)
        return _composite(
            gamma, *(restricted(s) if isinstance(s, KernelSpec) else s for s in formula)
        )

    def _positions(self) -> NDArray[np.integer[Any]]:
        positions = np.asarray(self.columns)
        is_list = positions.ndim == 1 and positions.size > 0 and positions.dtype.kind in "iu"
        if not (
            is_list
            and 0 <= positions.min() <= positions.max() < 2**32
            and len(np.unique(positions)) == len(positions)
        ):
            raise InvalidParameterError(
                "The 'columns' parameter of Columns must be one or more distinct integers >= 0, "
                f"such as range(10). Got {self.columns!r} instead."
            )
        return positions


def needs_nonnegative(kernel: object) -> bool:
    """Whether an estimator's ``kernel`` is a valid one that refuses negative values."""
    if not isinstance(kernel, Kernel):
        return isinstance(kernel, str) and KernelSpec(kernel).needs_nonnegative
    try:
        return kernel._resolve("auto").needs_nonnegative
    except InvalidParameterError:
        return False


def _formula(kernel: Kernel, gamma: float | str) -> Sequence[KernelSpec | str | float]:
    """The kernel as a formula in postfix order."""
    spec = kernel._resolve(gamma)
    return spec.formula or [spec]


def _composite(gamma: float | str, *formula: KernelSpec | str | float) -> KernelSpec:
    return KernelSpec("composite", gamma, formula=formula)
