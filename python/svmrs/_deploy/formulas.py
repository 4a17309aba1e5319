"""What a model computes, in plain NumPy and in the precision of the rows that it is given.

These functions serve twice. Given arrays, they show what float32 does to a model. Given a
`tracing.Tensor`, they write its ONNX graph, so they keep to the NumPy that a Tensor understands.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._bridge.records import Data, Floats, KernelSpec
from .plain import Classes, PlainModel

KERNELS = (
    *("linear", "poly", "rbf", "sigmoid", "laplace", "laplace_l1", "anova", "spline"),
    *("tanimoto", "intersection", "chi2"),
)
LEAST_PROBABILITY = 1e-12
"""As in the core, this keeps the coupling's system regular when a pair is certain."""


def check_kernel(model: PlainModel, target: str) -> None:
    for part in () if model.kernel is None else model.kernel.parts:
        if part.name not in KERNELS:
            raise ValueError(
                f"{target} cannot express the kernel {part.name!r}; it has {', '.join(KERNELS)}"
            )


def transformed(model: PlainModel, x: Data) -> Data:
    for operation in model.operations:
        x = operation.apply(x)
    return x


def decisions(model: PlainModel, x: Data, *, by_norms: bool = True) -> Data:
    """Each machine's decision for transformed rows.

    With `by_norms`, the RBF kernel's distances come from one matrix product, which is much faster
    than taking differences and less accurate.
    """
    if model.kernel is None:
        assert model.weights is not None
        sums = x @ model.weights.T.astype(x.dtype)
    else:
        parts = [
            _kernel(model.kernel, x, group.vectors, by_norms) @ group.coefficients.astype(x.dtype)
            for group in model.groups
        ]
        sums = _add_by_machine(model, parts)
    return sums + rounded_intercepts(model, x.dtype)


def rounded_intercepts(model: PlainModel, dtype: Any) -> Data:
    """None is rounded to zero, since its sign decides the rows that are far from every vector."""
    sizes = np.maximum(np.abs(model.intercepts), np.finfo(dtype).tiny)
    return (np.sign(model.intercepts) * sizes).astype(dtype)


def _add_by_machine(model: PlainModel, parts: list[Data]) -> Data:
    """Adds up the groups' sums. A machine has terms in at most two groups."""
    owners = np.concatenate([group.machines for group in model.groups])
    if len(parts) == 1 and len(owners) == len(model.intercepts):
        return parts[0]
    sums = np.concatenate([*parts, _zero_column(parts[0])], axis=1)
    places = np.full((2, len(model.intercepts)), len(owners))
    for place, machine in enumerate(owners):
        places[int(places[0, machine] < len(owners)), machine] = place
    return sums.take(places[0], axis=1) + sums.take(places[1], axis=1)


def _zero_column(x: Data) -> Data:
    return x.take([0], axis=1) * 0.0


def combined(
    kernel: KernelSpec, value_of: Callable[[KernelSpec], Any], apply: Callable[..., Any]
) -> Any:
    """Works out a kernel's formula from `value_of(part)` and `apply(sign, left, right)`."""
    stack: list[Any] = []
    for symbol in kernel.formula or (kernel,):
        if isinstance(symbol, KernelSpec):
            stack.append(value_of(symbol))
        else:
            sign, right = (symbol, stack.pop()) if isinstance(symbol, str) else ("*", symbol)
            stack.append(apply(sign, stack.pop(), right))
    return stack.pop()


def _kernel(kernel: KernelSpec, x: Data, vectors: Floats, by_norms: bool) -> Data:
    return combined(
        kernel,
        lambda part: _simple_kernel(part, x, vectors, by_norms),
        lambda sign, left, right: left + right if sign == "+" else left * right,
    )


def _simple_kernel(kernel: KernelSpec, x: Data, vectors: Floats, by_norms: bool) -> Data:
    if kernel.columns is not None:
        x, vectors = x.take(kernel.columns, axis=1), vectors[:, kernel.columns]
    gamma, coef0, z = float(kernel.gamma), float(kernel.coef0), vectors.astype(x.dtype)
    match kernel.name:
        case "linear":
            return x @ z.T + coef0
        case "poly":
            return (x @ (gamma * vectors.T).astype(x.dtype) + coef0) ** float(kernel.degree)
        case "sigmoid":
            return np.tanh(x @ (gamma * vectors.T).astype(x.dtype) + coef0)
        case "rbf" if by_norms:
            # Norms from the vectors' own centre are small, and so lose less by cancellation.
            centre = np.median(vectors, axis=0).astype(x.dtype)
            x, z = x - centre, vectors - centre
            products = x @ (2 * gamma * z.T).astype(x.dtype)
            squares = (gamma * (z * z).sum(axis=1)).astype(x.dtype)
            return np.exp(products - squares - (x * x).sum(axis=1, keepdims=True) * gamma)
        case "rbf":
            return np.exp(_fold(lambda s, a, b: s + np.square(a - b), 0.0, x, z) * -gamma)
        case "laplace":
            return np.exp(np.sqrt(_fold(lambda s, a, b: s + np.square(a - b), 0.0, x, z)) * -gamma)
        case "laplace_l1":
            return np.exp(_fold(lambda s, a, b: s + abs(a - b), 0.0, x, z) * -gamma)
        case "anova":
            sums = _fold(lambda s, a, b: s + np.exp(np.square(a - b) * -gamma), 0.0, x, z)
            return sums ** float(kernel.degree)
        case "intersection":
            return _fold(lambda s, a, b: s + np.minimum(a, b), 0.0, x, z)
        case "tanimoto":
            shared = _fold(lambda s, a, b: s + np.minimum(a, b), 0.0, x, z)
            either = x.sum(axis=1, keepdims=True) + z.sum(axis=1) - shared
            are_empty = np.equal(either, 0.0).astype(x.dtype)
            return (shared + are_empty) / (either + are_empty)
        case "chi2":
            return np.exp(_fold(lambda s, a, b: s + chi2_term(a, b), 0.0, x, z) * -gamma)
    assert kernel.name == "spline"
    return _fold(lambda s, a, b: s * spline_factor(a, b), 1.0, x, z)


def spline_factor(a: Data, b: Data) -> Data:
    least = np.minimum(a, b)
    return a * b * (least + 1.0) + least * least * (least / 3.0 - (a + b) / 2.0) + 1.0


def chi2_term(a: Data, b: Data) -> Data:
    difference = a - b
    return difference * (difference / np.maximum(a + b, np.finfo(a.dtype).tiny))


def _fold(step: Callable[[Data, Data, Data], Data], start: float, x: Data, z: Data) -> Data:
    """Updates a value for each row and vector by `step(value, x[k], z[k])`, feature by feature."""
    values = _zero_column(x) + np.full(len(z), start, x.dtype)
    if not isinstance(x, np.ndarray):
        return values.scan(step, x, z)
    for a, b in zip(x.T, z.T, strict=True):
        values = step(values, a[:, None], b)
    return values


def _by_pair(first: Data, second: Data, count: int) -> Data:
    """A table [row, a, b] of what class a has against class b, from a column for each pair."""
    pairs = count * (count - 1) // 2
    places = np.full((count, count), 2 * pairs)
    for number, (a, b) in enumerate(itertools.combinations(range(count), 2)):
        places[a, b], places[b, a] = number, pairs + number
    return np.concatenate([first, second, _zero_column(first)], axis=1).take(places, axis=1)


def scores(classes: Classes, decisions: Data, *, confidence: bool = True) -> Data:
    """A score for each class. Pairs give votes, and less than a third of one for confidence."""
    count = len(classes.labels)
    if count == 2:
        return np.concatenate([-decisions, decisions], axis=1)
    if not classes.paired:
        return decisions
    wins = (decisions >= 0.0).astype(decisions.dtype)
    votes = _by_pair(wins, 1.0 - wins, count).sum(axis=2)
    if not confidence:
        return votes
    sizes = _by_pair(decisions, -decisions, count).sum(axis=2)
    return votes + sizes / ((abs(sizes) + 1.0) * 3.0)


def winners(classes: Classes, decisions: Data) -> Data:
    """The place in `tie_order` of each row's class."""
    ranked = scores(classes, decisions, confidence=classes.break_ties)
    return ranked.take(classes.tie_order, axis=1).argmax(axis=1)


def probabilities(classes: Classes, decisions: Data) -> Data:
    assert classes.sigmoids is not None
    slopes, offsets = classes.sigmoids.astype(decisions.dtype)
    logits, count = decisions * slopes + offsets, len(classes.labels)
    positive, negative = 1.0 / (np.exp(-logits) + 1.0), 1.0 / (np.exp(logits) + 1.0)
    if count == 2:
        return np.concatenate([negative, positive], axis=1)
    present = classes.present
    if classes.paired:
        wins = _by_pair(
            np.maximum(positive, LEAST_PROBABILITY), np.maximum(negative, LEAST_PROBABILITY), count
        )
        shares = _couple(wins.take(present, axis=1).take(present, axis=2), len(present))
    else:
        shares = np.maximum(positive.take(present, axis=1), float(np.finfo(logits.dtype).tiny))
    shares = shares / shares.sum(axis=1, keepdims=True)
    places = np.full(count, len(present))
    places[present] = np.arange(len(present))
    return np.concatenate([shares, _zero_column(shares)], axis=1).take(places, axis=1)


def _couple(wins: Data, count: int) -> Data:
    """The second method of Wu, Lin and Weng, up to a factor: the solution of (Q + 11ᵀ) p = 1.

    The matrix is positive definite, so Gauss-Jordan elimination needs no pivoting.
    """
    identity, losses = np.eye(count, dtype=wins.dtype), wins.transpose((0, 2, 1))
    matrix = (losses * losses).sum(axis=2, keepdims=True) * identity - wins * losses + 1.0
    system = np.concatenate([matrix, matrix.take([0], axis=2) * 0.0 + 1.0], axis=2)
    for pivot in range(count):
        row = system.take([pivot], axis=1)
        column = system.take([pivot], axis=2) - identity[:, [pivot]]
        system = system - column * (row / row.take([pivot], axis=2))
    return np.maximum(system.take(count, axis=2), LEAST_PROBABILITY)
