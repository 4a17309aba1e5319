"""L-BFGS over several blocks of variables that have unrelated units.

SciPy's method starts from one scale for all variables, and then the stiffest block sets the pace of
the others. This one estimates a scale for each block, and works in float32 if they are.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import get_blas_funcs

Blocks: TypeAlias = list[NDArray[Any]]

_HISTORY = 15
_STEP_LENGTHS = [0.4**k for k in range(8)]


def _dot(a: Blocks, b: Blocks) -> float:
    return sum(float(np.vdot(x, y)) for x, y in zip(a, b, strict=True))


def _plus(a: Blocks, factor: float, b: Blocks) -> Blocks:
    return [x + factor * y for x, y in zip(a, b, strict=True)]


def _add_to(a: Blocks, factor: float, b: Blocks) -> None:
    """`_plus` in place, for blocks in C order. It makes no temporary arrays."""
    for x, y in zip(a, b, strict=True):
        get_blas_funcs("axpy", (x,))(y.ravel(), x.ravel(), a=factor)


def _squares(blocks: Blocks) -> NDArray[np.float64]:
    return np.array([float(np.vdot(block, block)) for block in blocks])


class _Step(NamedTuple):
    """A past step s, and the change y that it made to the gradient."""

    s: Blocks
    y: Blocks
    curvature: float
    """s · y"""
    s_squares: NDArray[np.float64]
    y_squares: NDArray[np.float64]


def minimise(
    objective: Callable[[Blocks], tuple[float, Blocks]],
    start: Blocks,
    first_steps: Sequence[float],
    steps: int,
) -> Blocks:
    """Takes up to `steps` steps down an objective that returns its value and its gradient.

    `first_steps` says how far each block may move at first.
    """
    point, (value, gradient) = start, objective(start)
    scales = _ratios(np.array(first_steps), np.sqrt(_squares(gradient)))
    history: deque[_Step] = deque(maxlen=_HISTORY)
    for _ in range(steps):
        direction = _two_loops(gradient, history, scales)
        descent = _dot(gradient, direction)
        for length in _STEP_LENGTHS:
            trial = _plus(point, -length, direction)
            lower, new_gradient = objective(trial)
            if lower < value - 1e-4 * length * max(descent, 0.0):
                break
        else:
            break
        s, y = _plus(trial, -1.0, point), _plus(new_gradient, -1.0, gradient)
        if (curvature := _dot(s, y)) > 0:
            history.append(_Step(s, y, curvature, _squares(s), _squares(y)))
            scales = _scales(history)
        point, value, gradient = trial, lower, new_gradient
    return point


def _ratios(a: Any, b: Any) -> NDArray[np.float64]:
    """a / b, and 0 for a block that has no gradient."""
    return np.asarray(a / np.where(b > 0, b, np.inf))


def _scales(history: Sequence[_Step]) -> NDArray[np.float64]:
    """Estimates each block's inverse curvature.

    The estimates are in proportion to |s| / |y| over the history. A common factor then fits them
    to the last step, as in plain L-BFGS.
    """
    moved = sum(step.s_squares / step.curvature for step in history)
    turned = sum(step.y_squares / step.curvature for step in history)
    ratios, last = np.sqrt(_ratios(moved, turned)), history[-1]
    return _ratios(ratios * last.curvature, ratios @ last.y_squares)


def _two_loops(gradient: Blocks, history: Sequence[_Step], scales: NDArray[np.float64]) -> Blocks:
    """The estimate of the inverse Hessian, times the gradient."""
    direction, shares = [block.copy() for block in gradient], []
    for step in reversed(history):
        shares.append(_dot(step.s, direction) / step.curvature)
        _add_to(direction, -shares[-1], step.y)
    direction = [float(scale) * block for scale, block in zip(scales, direction, strict=True)]
    for step, share in zip(history, reversed(shares), strict=True):
        _add_to(direction, share - _dot(step.y, direction) / step.curvature, step.s)
    return direction
