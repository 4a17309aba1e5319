"""Kernel values between fixed rows and movable centres, with their derivatives."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from ... import _core
from ..._bridge.records import Data, Floats, KernelSpec, Run
from ..._explain.fitted import dense, is_sparse
from ..formulas import chi2_term, spline_factor

Singles: TypeAlias = NDArray[np.float32]

_OF_DISTANCES = ("rbf", "laplace", "bessel")
_OF_PRODUCTS = ("poly", "sigmoid")
_OF_FEATURES = ("laplace_l1", "anova", "spline", "chi2", "intersection")
KERNELS = _OF_DISTANCES + _OF_PRODUCTS + _OF_FEATURES

_LEAST_EXPONENT = -30.0
"""Smaller kernel values count for nothing, and their products would be slow subnormal numbers."""


class Values(NamedTuple):
    table: NDArray[Any]
    """A row for each centre, and a column for each row of data."""
    back: Callable[[Singles], NDArray[Any]]
    """Turns a gradient for the table, which it may overwrite, into one for the centres."""


class Space:
    """The rows in float32, in coordinates in which gamma is 1.

    Where the kernel allows it, dense rows are centred, and sparse ones lose their empty columns.
    """

    def __init__(self, kernel: KernelSpec, rows: Data, run: Run) -> None:
        self.kernel, self.run, self.width = kernel, run, rows.shape[1]
        gamma, name = float(kernel.gamma), kernel.name
        power = 1.0 if name in ("laplace", "laplace_l1", "bessel", "chi2") else 0.5
        self.unit = gamma**power if gamma and kernel.has_gamma else 1.0
        self.coef0, self.factor = kernel.coef0, 1.0
        """Kernel values here are the true ones divided by this factor."""
        if name == "poly":
            # Powers of unscaled data would overflow float32.
            size = gamma * float((rows * rows).sum()) / rows.shape[0] + abs(kernel.coef0) or 1.0
            self.unit, self.coef0 = self.unit / size**0.5, kernel.coef0 / size
            self.factor = np.float64(size) ** kernel.degree
        self.columns, self.origin = np.arange(self.width), np.zeros(1)
        if is_sparse(rows) and name not in ("anova", "spline"):
            self.columns = np.unique(rows.indices)
            rows = rows[:, self.columns]
        # Dense products are so much faster that a few times the memory is a fair price.
        if is_sparse(rows) and rows.shape[0] * rows.shape[1] <= 16 * rows.nnz:
            rows = dense(rows)
        if not is_sparse(rows) and name not in _OF_PRODUCTS and not kernel.needs_nonnegative:
            self.origin = np.median(rows[:1000], axis=0).astype(np.float64)
            rows = rows - self.origin
        self.rows = (rows * self.unit).astype(np.float32)
        self.squares = np.asarray((self.rows * self.rows).sum(axis=1)).ravel()
        self.by_column = sp.csr_array(self.rows.T) if is_sparse(rows) else self.rows.T
        entries = 8 * self.rows.nnz if is_sparse(rows) else self.rows.size
        self.work_per_centre = (
            100 * rows.shape[0] * (rows.shape[1] if name in _OF_FEATURES else 1) + entries
        ) + 1000 * rows.shape[1]
        """About how many operations each centre adds to a step."""

    def allowed(self, centres: Singles) -> Singles:
        return np.abs(centres) if self.kernel.needs_nonnegative else centres

    def vectors(self, centres: Singles) -> Data:
        """The centres in the data's own coordinates, as a sparse matrix if that is smaller."""
        values = self.allowed(centres).astype(np.float64) / self.unit + self.origin
        starts = np.arange(len(values) + 1) * len(self.columns)
        parts = values.ravel(), np.tile(self.columns, len(values)), starts
        vectors = sp.csr_array(parts, shape=(len(values), self.width))
        return vectors if 2 * len(self.columns) < self.width else vectors.toarray()

    def values(self, centres: Singles) -> Values:
        if self.kernel.name in _OF_FEATURES:
            return self._of_features(centres)
        products = np.ascontiguousarray(centres @ self.by_column)
        if self.kernel.name in _OF_PRODUCTS:
            return self._of_products(products)
        return self._of_distances(centres, products)

    def _of_products(self, products: Singles) -> Values:
        products += np.float32(self.coef0)
        if self.kernel.name == "sigmoid":
            table = np.tanh(products)
            slopes = 1 - table * table
        else:
            degree, lower = self.kernel.degree, np.ones_like(products)
            for _ in range(degree - 1):
                lower *= products
            table, slopes = lower * products, degree * lower
        return Values(table, lambda gradient: (gradient * slopes) @ self.rows)

    def _of_distances(self, centres: Singles, products: Singles) -> Values:
        # This becomes −r², in place.
        exponents = products
        exponents *= 2
        exponents -= self.squares
        exponents -= (centres * centres).sum(axis=1, keepdims=True)
        # The slopes are the derivatives with respect to −r².
        if self.kernel.name == "rbf":
            table = slopes = np.exp(
                np.maximum(exponents, _LEAST_EXPONENT, out=exponents), out=exponents
            )
        elif self.kernel.name == "laplace":
            # The kernel has a cusp at its centre, where the slope is cut off.
            distances = np.sqrt(np.maximum(-exponents, 1e-6))
            table = np.exp(np.maximum(-distances, _LEAST_EXPONENT))
            slopes = table / (2 * np.maximum(distances, 0.01))
        else:
            table, slopes = self._bessel(np.sqrt(np.maximum(-exponents, 0)))

        def back(gradient: Singles) -> Data:
            gradient *= slopes
            return 2 * (gradient @ self.rows - gradient.sum(axis=1, keepdims=True) * centres)

        return Values(table, back)

    def _bessel(self, distances: Singles) -> tuple[Floats, Floats]:
        """The normalised Bessel function's derivative is a multiple of the next order's value."""
        order, degree = self.kernel.order, self.kernel.degree
        plain, higher = (
            _core.gram(
                KernelSpec("bessel", 1.0, order=min(nu, 100.0)),
                np.zeros((1, 1)),
                distances.reshape(-1, 1),
                self.run,
            ).reshape(distances.shape)
            for nu in (order, order + 1)
        )
        return plain**degree, degree * plain ** (degree - 1) * higher / (4 * (order + 1))

    def _of_features(self, centres: Singles) -> Values:
        name, degree, allowed = self.kernel.name, self.kernel.degree, self.allowed(centres)

        def pairs() -> Any:
            for feature, column in enumerate(allowed.T):
                yield dense(self.by_column[[feature]]).astype(np.float32), column[:, None]

        table: Data
        if name == "intersection":
            table, outer = sum(np.minimum(x, z) for x, z in pairs()), 1.0
        elif name in ("laplace_l1", "chi2"):
            distances = sum(chi2_term(x, z) if name == "chi2" else abs(x - z) for x, z in pairs())
            table = outer = np.exp(np.maximum(-distances, _LEAST_EXPONENT))
        elif name == "anova":
            sums = sum(_bump(x - z) for x, z in pairs())
            table, outer = sums**degree, degree * sums ** (degree - 1)
        else:
            table = outer = np.exp(sum(np.log(spline_factor(x, z)) for x, z in pairs()))

        def back(gradient: Singles) -> Data:
            gradient *= outer
            pulls = np.stack(
                [(gradient * _INNER[name](x, z)).sum(axis=1) for x, z in pairs()], axis=1
            )
            return np.where(allowed == centres, pulls, -pulls)

        return Values(table, back)


def _bump(differences: Data) -> Data:
    return np.exp(np.maximum(-differences * differences, _LEAST_EXPONENT))


def _spline_slope(x: Data, z: Data) -> Data:
    least = np.minimum(x, z)
    return (x + x * least - least * least / 2) / spline_factor(x, z)


_INNER: dict[str, Callable[[Data, Data], Data]] = {
    "laplace_l1": lambda x, z: np.sign(x - z),
    "anova": lambda x, z: 2 * (x - z) * _bump(x - z),
    "spline": _spline_slope,
    "chi2": lambda x, z: (2 * x / np.maximum(x + z, 1e-30)) ** 2 - 1,
    "intersection": lambda x, z: x > z,
}
"""The factor of a kernel's derivative that depends on one feature."""
