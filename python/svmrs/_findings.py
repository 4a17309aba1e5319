"""The common faults of a fitted SVM, each with its remedy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._fitted import dense, is_sparse, numeric
from ._margins import Margins
from ._types import Data, Floats

_PROBES = 256
"""The rows at which the kernel is examined."""
_COLUMNS_PER_BLOCK = 8192


@dataclass(frozen=True)
class Finding:
    """A likely fault of a model.

    Attributes
    ----------
    code : str
        "not_converged", "unscaled_columns", "indefinite_kernel", "flat_kernel", "narrow_kernel",
        "no_boundary", "one_class_predicted", "classes_never_predicted" or "many_support_vectors".
    message : str
        What was seen.
    remedy : str
        What to do about it.
    """

    code: str
    message: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}"


def find(
    margins: Margins,
    X: Data,
    names: Sequence[str] | None,
    predictions: NDArray[Any] | None,
    support_share: float,
) -> Iterator[Finding]:
    """The findings, with causes before their symptoms."""
    model, rows = margins.model, np.flatnonzero(margins.weights)
    if not model.converged():
        yield Finding(
            "not_converged",
            "The fit stopped before it reached the optimum.",
            "Scale X, lower C, or raise max_iter and max_time.",
        )
    if model.kernel not in ("precomputed", "callable"):
        table = numeric(X)
        yield from _scales(table if len(rows) == table.shape[0] else table[rows], names)
    if model.kernel != "linear":
        yield from _kernel(margins, X, rows)
    if model.task == "outliers" and model.svm.offset_[0] <= 0:
        yield Finding(
            "no_boundary",
            "The rows surround the origin of the kernel's feature space, from which one class is "
            "separated, so that what the model flags is arbitrary.",
            "Use a distance kernel, such as 'rbf'.",
        )
    if predictions is not None:
        yield from _classes(model.svm.classes_, margins.targets[rows], predictions[rows])
    # A linear estimator keeps only its weights, so that its support vectors cost nothing.
    if model.has_support and support_share > 0.75 and len(rows) >= 20:
        if "nu" in model.parameters:
            remedy = "Lower nu, which is a floor under that share, or tune gamma."
        elif model.task == "values":
            remedy = "Raise epsilon to about the noise in y, or scale y; then tune with SVRCV."
        else:
            remedy = "Tune C and gamma with SVCCV: a small C and a large gamma both cause this."
        yield Finding(
            "many_support_vectors",
            f"Most rows ({support_share:.0%}) are support vectors: the model is large, and may "
            "fit too loosely or too closely.",
            remedy,
        )


def _listed(items: Sequence[str], most: int = 4) -> str:
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def _scales(X: Data, names: Sequence[str] | None) -> Iterator[Finding]:
    count = X.shape[0]
    spans = dense(X.max(axis=0)).ravel() - dense(X.min(axis=0)).ravel()
    if is_sparse(X):
        X = X.astype(np.float64)
        means = X.sum(axis=0) / count
        used = np.bincount(X.indices[X.data != 0], minlength=X.shape[1])
        offsets = np.where(X.data != 0, X.data - means[X.indices], 0)
        squares = np.bincount(X.indices, offsets**2, X.shape[1]) + (count - used) * means**2
        deviations = np.sqrt(squares / count)
    else:
        used, deviations = np.count_nonzero(X, axis=0), X.std(axis=0, dtype=np.float64)
    # Rare words and corner pixels are small by nature. Both measures must agree, so that data
    # scaled by either one passes.
    varies = (spans > 1e-12 * min(1.0, spans.max())) & (used >= 0.05 * count)
    small = varies & (100 * spans <= spans.max()) & (100 * deviations <= deviations.max())
    if not small.any():
        return

    def described(columns: NDArray[np.intp]) -> str:
        labels = (repr(str(names[k])) if names else f"column {k}" for k in columns)
        return _listed([f"{a} ({b:.3g})" for a, b in zip(labels, deviations[columns], strict=True)])

    order = np.argsort(deviations, kind="stable")
    large = order[deviations[order] > deviations.max() / 10][::-1]
    yield Finding(
        "unscaled_columns",
        "The columns differ in scale by orders of magnitude. By standard deviation, the model "
        f"sees mostly {described(large)}, and hardly {described(order[small[order]])}.",
        "Put a StandardScaler before the model, in a Pipeline.",
    )


def _kernel(margins: Margins, X: Data, rows: NDArray[np.intp]) -> Iterator[Finding]:
    model = margins.model
    probes = np.sort(np.random.default_rng(0).choice(rows, min(len(rows), _PROBES), replace=False))
    block = model.gram(X, probes, probes)
    own, size = block.diagonal(), np.abs(block).max()

    # The coefficients have a fixed sum, so that only the centred matrix bears on convexity.
    centred = block - block.mean(axis=0) - block.mean(axis=1)[:, None] + block.mean()
    lowest, highest = np.linalg.eigvalsh(centred)[[0, -1]]
    # The floor is what rounding the values to float32 could do.
    if lowest < -1e-7 * len(probes) * size - 1e-6 * highest:
        yield Finding(
            "indefinite_kernel",
            f"The kernel is indefinite on this data: on {len(probes)} rows its centred matrix has "
            f"eigenvalues from {lowest:.2g} to {highest:.2g}. The fit may be only a local optimum, "
            "and its duality gap proves nothing.",
            "Use a positive definite kernel, such as 'rbf'.",
        )

    # Half the mean squared distance between rows, in the kernel's feature space.
    spread = np.abs((own[:, None] + own) / 2 - block).mean()
    if spread < 0.02 * max(size, 1.0):
        if _is_flat(margins, rows):
            saturated = model.kernel == "sigmoid" and size > 0.99
            yield Finding(
                "flat_kernel",
                "The kernel is so wide that the model is flat: all rows look alike to it, and "
                "its output hardly varies.",
                "Centre and scale X, or lower gamma and coef0: tanh is saturated."
                if saturated
                else "Raise gamma (lower sigma), or leave it at 'scale' on scaled columns.",
            )
    elif own.min() > 0 and _isolated(margins, X, probes, own, rows).mean() > 0.5:
        yield Finding(
            "narrow_kernel",
            "The kernel is so narrow that the model memorises: most rows weigh more on themselves "
            "than all the others do together, so that new rows get nearly the same output.",
            "Lower gamma (raise sigma), or leave it at 'scale' on scaled columns."
            if model.kernel not in ("poly", "spline")
            else "Lower the kernel's degree, or use 'rbf'.",
        )


def _is_flat(margins: Margins, rows: NDArray[np.intp]) -> bool:
    """Whether the output spans little of what it should. A large C makes up for a wide kernel."""
    if margins.model.task == "outliers":
        return True
    needed = 2.0 if margins.model.task == "classes" else np.ptp(margins.targets[rows])
    return bool(np.median(np.ptp(margins.decisions[rows], axis=0)) < 0.25 * needed)


def _isolated(
    margins: Margins, X: Data, probes: NDArray[np.intp], own: Floats, rows: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """Whether each probe's kernel value with itself exceeds the sum of those with other rows."""
    others, copies = np.zeros(len(probes)), np.zeros(len(probes))
    for start in range(0, len(rows), _COLUMNS_PER_BLOCK):
        block = margins.model.gram(X, probes, rows[start : start + _COLUMNS_PER_BLOCK])
        likeness = np.abs(block) / own[:, None]
        same = np.abs(likeness - 1) < 1e-6
        others += likeness.sum(axis=1, where=~same)
        copies += same.sum(axis=1)
        if (others >= 1).mean() >= 0.5:
            break
    # With only a few distinct rows, remembering them is the right model.
    return (others < 1) & (copies <= 0.05 * len(rows))


def _classes(
    classes: NDArray[Any], targets: NDArray[np.intp], predictions: NDArray[np.intp]
) -> Iterator[Finding]:
    predicted = np.unique(predictions)
    missed = classes[np.setdiff1d(targets, predicted)].tolist()
    remedy = (
        "Use class_weight='balanced' if the classes differ in size; else raise C or tune gamma."
    )
    if missed and len(predicted) == 1:
        only = classes[predicted].tolist()[0]
        yield Finding(
            "one_class_predicted", f"Only one class, {only!r}, is ever predicted.", remedy
        )
    elif missed:
        message = f"Some classes are never predicted: {_listed([repr(name) for name in missed])}."
        yield Finding("classes_never_predicted", message, remedy)
