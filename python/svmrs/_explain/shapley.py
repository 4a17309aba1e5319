"""Exact Shapley values of linear and RBF models.

A coalition of features takes its values from the row x and the rest from a background row b. The
RBF kernel against a support vector s is then a product of aⱼ = k(xⱼ, sⱼ) over the coalition and
cⱼ = k(bⱼ, sⱼ) over the rest, and Owen's multilinear extension gives the Shapley value

    φⱼ = (aⱼ − cⱼ) ∫₀¹ Π_{i≠j} (cᵢ + t (aᵢ − cᵢ)) dt.

The model's value is the sum of these over its support vectors, averaged over the background.
"""

import itertools
import math
from functools import cache
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from .._bridge.records import Data, Floats
from .columns import sources
from .fitted import Fitted, dense, is_sparse, numeric

_TILE = 1 << 16
"""The size of the working arrays, which should stay in the processor's cache."""


class MulticlassValues(np.ndarray[Any, np.dtype[np.float64]]):
    """An array of rows by features by machines, whose slices remember the number of features.

    One row of it is features by machines, which a chart could otherwise take for rows by features.
    """

    n_features: int | None

    def __array_finalize__(self, source: Any) -> None:
        self.n_features = getattr(source, "n_features", None)

    def __array_wrap__(self, array: Any, *context: Any) -> Any:  # type: ignore[override, unused-ignore]
        # For a subclass, NumPy's sum() returns a 0-d array. Callers expect a plain number.
        return super().__array_wrap__(array, *context) if array.ndim else array[()]

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def shapley_values(
    model: Any, X: Data, background: Data, *, background_weight: Data = None
) -> Floats:
    """Split each row's decision value, less the background's mean, exactly among the features.

    The values are interventional: a feature that is left out takes its value from each background
    row in turn. They are exact up to float64 rounding.

    Parameters
    ----------
    model : estimator
        A fitted svmrs estimator with a linear or RBF kernel, or a Pipeline or search that ends in
        one. A Pipeline's steps may scale, impute, encode and drop columns, but not mix them.
    X : array, DataFrame or sparse matrix of shape (n_samples, n_features)
        The rows to explain.
    background : array, DataFrame or sparse matrix of shape (n_background, n_features)
        The rows to compare with, such as 100 of the training rows. An RBF model takes time in
        proportion to n_samples × n_background × n_SV × n_features.
    background_weight : array of shape (n_background,), optional
        Their weights, for example the sizes of the clusters that they stand for.

    Returns
    -------
    ndarray of shape (n_samples, n_features) or (n_samples, n_features, n_machines)
        A regressor's prediction is its decision value. More than two classes add an axis of
        machines, in the order of ``intercept_``: one for each class with one-vs-rest, and for each
        **pair** of classes with one-vs-one, as ``decision_function_shape="ovo"`` gives them.
    """
    fitted = Fitted(model)
    if fitted.kernel not in ("linear", "rbf"):
        raise ValueError(
            f"exact Shapley values need a linear or RBF kernel, but this model's is "
            f"{fitted.kernel!r}; use sklearn.inspection.permutation_importance"
        )
    fitted.refuse_own_term("shapley_values")
    rows = _checked(fitted, X)
    try:
        others = _checked(fitted, background)
    except ValueError as error:
        raise ValueError(f"background is not valid input for this model: {error}") from error
    weights = _shares(background_weight, others.shape[0])
    width = rows.shape[1]
    players, owners = sources(fitted, X, background) if fitted.steps else (width, np.arange(width))

    if fitted.kernel == "linear":
        normals, offsets = fitted.hyperplanes(), dense(rows) - weights @ others
        by_machine = normals[:, None] * offsets
        if fitted.steps:
            gather = sp.csr_array((np.ones(width), (np.arange(width), owners)), (width, players))
            by_machine = np.array([own @ gather for own in by_machine])
        values: Floats = np.moveaxis(by_machine, 0, -1)
    else:
        values = _rbf(fitted, rows, others[weights > 0], weights[weights > 0], players, owners)
    if values.shape[2] == 1:
        return values[:, :, 0]
    marked = values.view(MulticlassValues)
    marked.n_features = players
    return marked


def _checked(model: Fitted, X: Data) -> Data:
    """The transformed samples. Predicting on them applies the SVM's own input checks."""
    seen = model.transform(X)
    model.decisions(seen)
    return numeric(seen)


def _shares(background_weight: Data, count: int) -> Floats:
    if background_weight is None:
        return np.full(count, 1 / count)
    weights = np.asarray(background_weight, dtype=np.float64)
    if weights.shape != (count,) or not (weights.min() >= 0 < weights.sum() < math.inf):
        raise ValueError(
            f"background_weight must be {count} finite numbers, not negative and not all zero"
        )
    shares: Floats = weights / weights.sum()
    return shares


def _rbf(
    model: Fitted, X: Data, B: Data, weights: Floats, players: int, owners: NDArray[np.intp]
) -> Floats:
    coefficients, gamma = model.coefficients().T.tocsr(), model.svm.gamma_
    values = np.zeros((X.shape[0], players, coefficients.shape[1]))
    if not coefficients.nnz:
        return values
    S, order = model.svm.support_vectors_, np.argsort(owners, kind="stable")
    stored = sum(A.nnz / A.shape[0] if is_sparse(A) else A.shape[1] for A in (X, B))
    if 4 * stored > X.shape[1]:
        X, B, S = (dense(A)[:, order] for A in (X, B, S))
        _add_values(values, (X, B, S), weights, coefficients, gamma, owners[order])
        return values

    # A column that is zero in both rows gets a Shapley value of 0, and only scales the terms.
    X, B, S = (sp.csr_array(A, dtype=np.float64)[:, order] for A in (X, B, S))
    S, owners = S.tocsc(), owners[order]
    squares = S.multiply(S)
    for row, other in itertools.product(range(X.shape[0]), range(B.shape[0])):
        x, b = X[[row]], B[[other]]
        used = np.union1d(x.indices, b.indices)
        if len(used):
            unused = np.ones(len(owners))
            unused[used] = 0
            terms = sp.diags_array(np.exp(-gamma * (squares @ unused))) @ coefficients
            x, b, s = (dense(A[:, used]) for A in (x, b, S))
            _add_values(
                values[row : row + 1], (x, b, s), weights[[other]], terms, gamma, owners[used]
            )
    return values


def _add_values(
    values: Floats,
    samples: tuple[Floats, Floats, Floats],
    weights: Floats,
    coefficients: Data,
    gamma: float,
    owners: NDArray[np.intp],
) -> None:
    """Adds the values of rows, background rows and support vectors, a tile at a time.

    A player is an input feature, which a pipeline may have turned into several columns. `owners`
    gives the player of each column, in ascending order.
    """
    X, B, S = samples
    players, starts = np.unique(owners, return_index=True)

    def factors(rows: Floats, vectors: Floats) -> Floats:
        """(players, rows, vectors) kernel factors, kept above zero so that they can divide."""
        squares = np.subtract(rows.T[:, :, None], vectors.T[:, None, :], order="C") ** 2
        if len(players) < len(owners):
            squares = np.add.reduceat(squares, starts)
        found: Floats = np.exp(-np.minimum(gamma * squares, 600.0))
        return found

    # NumPy's inner loops run over the (row, background row, support vector) triples of a tile.
    # Short loops are slow, so a tile holds a few hundred triples even if there are many features.
    room, tiles = max(_TILE // len(players), min(256, 32 * _TILE // len(owners)), 1), []
    for count in (len(S), len(B), len(X)):
        parts = math.ceil(count / max(room, 1))
        step = math.ceil(count / parts)
        tiles.append([slice(start, start + step) for start in range(0, count, step)])
        room //= step
    for vectors, others in itertools.product(*tiles[:2]):
        terms, other = dense(coefficients[vectors]), factors(B[others], S[vectors])
        for rows in tiles[2]:
            sums = _product_values(factors(X[rows], S[vectors]), other, weights[others])
            gains = sums.reshape(-1, len(terms)) @ terms
            values[rows, players] += gains.reshape(*sums.shape[:2], -1).swapaxes(0, 1)


def _product_values(own: Floats, other: Floats, weights: Floats) -> Floats:
    """The (players, rows, vectors) Shapley values of the products, summed over the background."""
    start = other[:, None]
    change = own[:, :, None] - start
    mixed, integral = np.abs(change), np.zeros(change.shape)
    for node, weight in _quadrature(_nodes_needed(len(own), mixed.sum(axis=0).max())):
        np.multiply(change, node, out=mixed)
        mixed += start
        integral += np.divide(weight * mixed.prod(axis=0), mixed, out=mixed)
    integral *= change
    sums: Floats = weights @ integral
    return sums


def _nodes_needed(players: int, change: float) -> int:
    """The fewest Gauss-Legendre nodes that are exact in float64, given Σ|aᵢ − cᵢ|.

    The integrand's degree is players − 1, so half as many always are. Its factors lie in [0, 1],
    so its derivative of order 2q is at most change^2q, and the error of q nodes is at most
    change^2q q!⁴ / ((2q + 1) (2q)!³). That is below rounding at about 8, however many players.
    """
    for q in range(1, (players + 1) // 2):
        factorials = 4 * math.lgamma(q + 1) - 3 * math.lgamma(2 * q + 1) - math.log(2 * q + 1)
        if not change or 2 * q * math.log(change) + factorials < -53 * math.log(2):
            return q
    return (players + 1) // 2


@cache
def _quadrature(count: int) -> list[tuple[float, float]]:
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return list(zip((nodes + 1) / 2, weights / 2, strict=True))
