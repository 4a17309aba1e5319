"""Places and moves the centres."""

from typing import NamedTuple

import numpy as np

from ..._bridge.records import Data, Floats
from ..._explain.fitted import dense
from .goal import Goal
from .lbfgs import Blocks, minimise
from .slopes import Singles, Space

_RIDGE = 1e-6
"""Keeps the coefficients moderate, so that float32 can still evaluate the result."""
_FAINT = 1e-10
"""A centre fades away if its kernel values fall below this. `Space` cuts values off at about 1e-13,
and a huge coefficient would otherwise fit that cut, which the real kernel does not have."""
_FEWEST_STEPS, _MOST_STEPS = 30, 120
_WORK = 2e10
"""The operations that one round of steps may take, which is about a second. Steps are counted and
not timed, so that the result is repeatable."""


class Expansion(NamedTuple):
    """Outputs of the form Σ coefficient × K(vector, x) + intercept."""

    vectors: Data
    coefficients: Floats
    """A row for each output, and a column for each vector."""
    intercepts: Floats


class _Regression:
    """Weighted ridge regression on the rows of a table of kernel values, and on a constant."""

    def __init__(self, table: Data, weights: Floats, has_intercept: bool) -> None:
        self.roots = np.sqrt(weights)
        self.basis = np.empty((len(table) + has_intercept, len(weights)))
        np.multiply(table, self.roots, out=self.basis[: len(table)])
        self.basis[len(table) :] = self.roots
        self.gram = self.basis @ self.basis.T
        # Under a wide kernel all values are nearly equal, and only their variation sets the ridge.
        # The second term stays above their rounding errors. Each centre has its own ridge, since a
        # far centre of a polynomial has huge values, but one that fades away keeps the usual one.
        own = np.arange(len(table))
        sizes = self.gram[own, own]
        variations = sizes - (self.basis[: len(table)] @ self.roots) ** 2 / weights.sum()
        ridges = np.maximum(_RIDGE * variations + 1e-10 * sizes, _FAINT**2 * weights.sum())
        self.gram[own, own] += np.maximum(ridges, np.median(ridges))

    def solve(self, sums: Floats) -> Floats:
        solution: Data = np.linalg.solve(self.gram, self.basis @ sums.T)
        return np.ascontiguousarray(solution.T)

    def coefficients(self, targets: Floats) -> Floats:
        return self.solve(targets * self.roots)

    def outputs(self, coefficients: Floats) -> Floats:
        return coefficients @ self.basis / self.roots


class Centres:
    """A small model in the making.

    Centres and coefficients are too tightly coupled for a descent in both at once. So the
    coefficients are no variables: at every step they are the least-squares fit to some "aims"
    (variable projection). In each round the aims start as the goal's targets. They are variables
    themselves, which lets the method minimise any cost and not only the squared error.
    """

    def __init__(self, space: Space, goal: Goal, intercepts: Floats | None = None) -> None:
        """`intercepts` that are given stay as they are."""
        self.space, self.goal, self.fixed = space, goal, intercepts
        self.random = np.random.default_rng(0)
        self.positions: Singles = np.empty((0, space.rows.shape[1]), np.float32)
        # The aims are centred and scaled, so that float32 suits them.
        self.offsets = (
            goal.targets.mean(axis=1, keepdims=True) if intercepts is None else intercepts[:, None]
        )
        self.unit = float((goal.targets - self.offsets).std()) or 1.0
        self.first_aims = ((goal.targets - self.offsets) / self.unit).astype(np.float32, order="C")
        self.costs = goal.weights
        self.coefficients = np.empty((0, 0))

    def __len__(self) -> int:
        return len(self.positions)

    def grow(self, count: int) -> None:
        """Adds centres up to `count`, at rows that are drawn in proportion to their cost."""
        chances = np.maximum(self.costs, 0) + 1e-9 * self.costs.mean() + 1e-300
        rows = self.random.choice(
            len(chances), count - len(self), replace=False, p=chances / chances.sum()
        )
        self.positions = np.vstack(
            [self.positions, dense(self.space.rows[rows]).astype(np.float32)]
        )

    def prune(self, count: int) -> None:
        """Drops centres down to `count`, each time the one whose loss adds least squared error."""
        table = self.space.values(self.positions).table
        inverse = np.linalg.inv(_Regression(table, self.goal.weights, self.fixed is None).gram)
        coefficients, kept = self.coefficients, list(range(len(self)))
        while len(kept) > count:
            errors = (coefficients[:, kept] ** 2).sum(axis=0) / inverse.diagonal()[kept]
            dropped = kept.pop(int(errors.argmin()))
            # The other coefficients make up for it as well as they can.
            shares = inverse[dropped] / inverse[dropped, dropped]
            coefficients = coefficients - np.outer(coefficients[:, dropped], shares)
            inverse -= np.outer(inverse[dropped], shares)
        self.positions = self.positions[kept]

    def move(self, effort: int) -> None:
        """Takes one round of steps, or `effort` times as many where steps are cheap."""
        rows, count, outputs = len(self.costs), len(self), len(self.first_aims)
        work = (
            count * (self.space.work_per_centre + rows * (count + 8 * outputs))
            + 1000 * rows * outputs
        )
        steps = int(np.clip(effort * _WORK // work, _FEWEST_STEPS, effort * _MOST_STEPS))
        start: Blocks = [self.positions, self.first_aims]
        first_steps = 0.03 * len(self) ** 0.5, 0.03 * self.first_aims.size**0.5
        with np.errstate(over="ignore", invalid="ignore", under="ignore"):
            best = minimise(self._objective, start, first_steps, steps)
            if not np.isfinite(self._objective(best)[0]):
                raise ValueError("the kernel's values overflow float32 on these rows; scale X")
        self.positions = best[0]

    def _objective(self, blocks: Blocks) -> tuple[float, Blocks]:
        positions, aims = blocks[0], blocks[1].astype(np.float64) * self.unit
        values = self.space.values(positions)
        regression = _Regression(values.table, self.goal.weights, self.fixed is None)
        if not np.isfinite(regression.gram).all():
            return np.inf, blocks
        self.coefficients = regression.coefficients(aims)
        outputs = regression.outputs(self.coefficients)
        self.costs, slopes = self.goal.cost(outputs + self.offsets)
        # The chain rule through the regression needs one more solve with the same matrix.
        adjoint = regression.solve(slopes / regression.roots)
        for_aims = regression.outputs(adjoint) * self.goal.weights
        left = np.vstack([self.coefficients, adjoint])[:, : len(positions)].T
        right = np.vstack([slopes - for_aims, (aims - outputs) * self.goal.weights])
        for_positions = values.back(left.astype(np.float32) @ right.astype(np.float32))
        return float(self.costs.sum()), [
            for_positions.astype(np.float32),
            (for_aims * self.unit).astype(np.float32),
        ]

    def expansion(self) -> Expansion:
        return Expansion(
            vectors=self.space.vectors(self.positions),
            coefficients=self.coefficients[:, : len(self)] / self.space.factor,
            intercepts=self.coefficients[:, -1] + self.offsets[:, 0]
            if self.fixed is None
            else self.fixed,
        )
