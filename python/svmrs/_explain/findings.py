"""The common faults of a fitted SVM, each with its remedy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._bridge.records import Data, Floats
from .._core import Status
from . import remedies
from .fitted import Fitted, dense, is_sparse, numeric
from .margins import Margins, pinball
from .remedies import one_of

_PROBES = 256
"""The number of rows at which the kernel is examined."""
_COLUMNS_PER_BLOCK = 8192
_SAME = 1e-6
"""Two rows count as copies if their kernel values differ by less than this share."""


@dataclass(frozen=True)
class Finding:
    """A likely fault of a model.

    Attributes
    ----------
    code : str
        "not_converged", "unscaled_columns", "indefinite_kernel", "flat_kernel", "narrow_kernel",
        "no_boundary", "too_many_outliers", "no_better_than_constant", "one_class_predicted",
        "classes_never_predicted" or "many_support_vectors".
    message : str
        What was seen.
    remedy : str
        What to do about it with this estimator and kernel. Equality ignores it, so that one model
        has equal findings however its kernel was supplied.
    """

    __module__ = "svmrs"  # Pickles name it, so it must not follow this file.
    code: str
    message: str
    remedy: str = field(compare=False)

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
    certificate = model.core.certificate()
    if certificate and certificate.status != Status.CONVERGED:
        yield Finding(
            "not_converged",
            "The fit stopped before it reached the optimum.",
            one_of(
                remedies.scale_columns(model, sparse=is_sparse(X)),
                remedies.regularise_more(model),
                "raise max_iter and max_time",
            ),
        )
    if model.reads_columns:
        table = numeric(X)
        yield from _scales(model, table if len(rows) == table.shape[0] else table[rows], names)
    if model.kernel != "linear":
        yield from _kernel(margins, X, rows)
    if model.task == "outliers":
        yield from _outliers(margins, X, rows)
    elif model.quantile is not None:
        yield from _quantile(margins, rows, model.quantile)
    elif predictions is None:
        yield from _values(margins, rows)
    else:
        yield from _classes(margins, rows, predictions[rows])
    # A linear estimator keeps only its weights, so its support vectors cost nothing.
    # Every row of a QuantileSVR is one, and OneClassSVMCV has chosen its own nu.
    is_expected = model.quantile is not None or "false_alarm_rate" in model.parameters
    if model.has_support and support_share > 0.75 and len(rows) >= 20 and not is_expected:
        if "nu" in model.parameters:
            first = "lower nu, which is a floor under that share"
        elif model.task == "values":
            first = "raise epsilon to about the noise in y, or raise C"
        else:
            # If no row violates its margin, no coefficient is held back by C.
            first = "raise C" if margins.shortfall[rows].max() > margins.tolerance else ""
        smoother = remedies.smoother_kernel(model)
        if not (first or smoother):
            # This is the usual optimum of a linear kernel on more columns than rows.
            return
        remedy = one_of(first, smoother and f"if it fits too closely, {smoother}")
        yield Finding(
            "many_support_vectors",
            f"Most rows ({support_share:.0%}) are support vectors: the model is large, and may "
            "fit too loosely or too closely.",
            remedy,
        )


def _listed(items: Sequence[str], most: int = 4) -> str:
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def _scales(model: Fitted, X: Data, names: Sequence[str] | None) -> Iterator[Finding]:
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
    # Only the columns that one part of a kernel reads compete with each other.
    for part in model.spec.parts if model.spec else [None]:
        is_read = np.isin(np.arange(X.shape[1]), part.columns) if part and part.columns else True
        cause = _unequal_scales(spans * is_read, deviations * is_read, used / count, names)
        if cause:
            remedy = one_of(remedies.scale_columns(model, sparse=is_sparse(X)))
            yield Finding("unscaled_columns", cause, remedy)
            return


def _unequal_scales(
    spans: Floats, deviations: Floats, nonzero_shares: Floats, names: Sequence[str] | None
) -> str | None:
    # Columns that are mostly zero, such as rare words, are naturally small and do not count. A
    # column must be small in both range and deviation, so that data scaled by either one passes.
    varies = (spans > 1e-12 * min(1.0, spans.max())) & (nonzero_shares >= 0.05)
    small = varies & (100 * spans <= spans.max()) & (100 * deviations <= deviations.max())
    if not small.any():
        return None

    def described(columns: NDArray[np.intp]) -> str:
        labels = (repr(str(names[k])) if names else f"column {k}" for k in columns)
        return _listed([f"{a} ({b:.3g})" for a, b in zip(labels, deviations[columns], strict=True)])

    order = np.argsort(deviations, kind="stable")
    large = order[deviations[order] > deviations.max() / 10][::-1]
    return (
        "The columns differ in scale by orders of magnitude. By standard deviation, the model "
        f"sees mostly {described(large)}, and hardly {described(order[small[order]])}."
    )


def _probes(rows: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.sort(np.random.default_rng(0).choice(rows, min(len(rows), _PROBES), replace=False))


def _kernel(margins: Margins, X: Data, rows: NDArray[np.intp]) -> Iterator[Finding]:
    model = margins.model
    probes = _probes(rows)
    block = model.gram(X, probes, probes)
    own, size = block.diagonal(), np.abs(block).max()

    # The coefficients have a fixed sum, so convexity depends only on the centred matrix.
    centred = block - block.mean(axis=0) - block.mean(axis=1)[:, None] + block.mean()
    lowest, highest = np.linalg.eigvalsh(centred)[[0, -1]]
    # Rounding the values to float32 could make an eigenvalue this negative, so it is allowed.
    if lowest < -1e-7 * len(probes) * size - 1e-6 * highest:
        yield Finding(
            "indefinite_kernel",
            f"The kernel is indefinite on this data: on {len(probes)} rows its centred matrix has "
            f"eigenvalues from {lowest:.2g} to {highest:.2g}. The fit may be only a local optimum, "
            "and its duality gap proves nothing.",
            "Use a positive definite kernel, such as 'rbf'."
            if model.reads_columns
            else "Make the kernel positive definite, for example as an inner product of features.",
        )

    # Half the mean squared distance between rows, in the kernel's feature space.
    spread = np.abs((own[:, None] + own) / 2 - block).mean()
    if spread < 0.02 * max(size, 1.0):
        if _is_flat(margins, rows):
            if model.kernel == "sigmoid" and size > 0.99:
                remedy = "Centre and scale X, or lower gamma and coef0: tanh is saturated."
            elif model.kernel in ("poly", "sigmoid"):
                remedy = "Centre and scale X, or raise gamma."
            else:
                remedy = one_of(remedies.more_flexible_kernel(model))
            yield Finding(
                "flat_kernel",
                "The kernel is so wide that the model is flat: all rows look alike to it, and "
                "its output hardly varies.",
                remedy,
            )
    elif own.min() > 0 and _isolated(margins, X, probes, own, rows).mean() > 0.5:
        yield Finding(
            "narrow_kernel",
            "The kernel is so narrow that the model memorises: most rows weigh more on themselves "
            "than all the others do together, so that new rows get nearly the same output.",
            one_of(remedies.smoother_kernel(model)),
        )


def _is_flat(margins: Margins, rows: NDArray[np.intp]) -> bool:
    """Whether the output covers under a quarter of the margin, or of the range of y.

    A wide kernel alone is no fault, because a large C can make up for it.
    """
    if margins.model.task == "outliers":
        return True
    needed = 2.0 if margins.model.task == "classes" else np.ptp(margins.targets[rows])
    return bool(np.median(np.ptp(margins.decisions[rows], axis=0)) < 0.25 * needed)


def _blocks(
    model: Fitted, X: Data, probes: NDArray[np.intp], rows: NDArray[np.intp]
) -> Iterator[Floats]:
    """The probes' kernel values against the rows, in blocks that bound the memory."""
    for start in range(0, len(rows), _COLUMNS_PER_BLOCK):
        yield model.gram(X, probes, rows[start : start + _COLUMNS_PER_BLOCK])


def _isolated(
    margins: Margins, X: Data, probes: NDArray[np.intp], own: Floats, rows: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """Whether each probe's kernel value with itself exceeds the sum of those with other rows."""
    others, copies = np.zeros(len(probes)), np.zeros(len(probes))
    for block in _blocks(margins.model, X, probes, rows):
        likeness = np.abs(block) / own[:, None]
        same = np.abs(likeness - 1) < _SAME
        others += likeness.sum(axis=1, where=~same)
        copies += same.sum(axis=1)
        if (others >= 1).mean() >= 0.5:
            break
    # With only a few distinct rows, remembering them is the right model.
    return (others < 1) & (copies <= 0.05 * len(rows))


def _outliers(margins: Margins, X: Data, rows: NDArray[np.intp]) -> Iterator[Finding]:
    model, weights = margins.model, margins.weights
    if "false_alarm_rate" in model.parameters:
        return  # Its offset was set from an estimate of the rate on new rows.
    if model.svm.offset_[0] <= 0 and not model.core.has_own_term():
        yield Finding(
            "no_boundary",
            "The rows surround the origin of the kernel's feature space, from which one class is "
            "separated, so that what the model flags is arbitrary.",
            "Use a distance kernel, such as 'rbf'."
            if model.reads_columns
            else "Use a kernel whose values are all positive.",
        )
        return
    # A support vector that was left out of the fit would fall outside the boundary, unless a copy
    # of it remained. So their share is a leave-one-out estimate of the rate on new rows.
    nu, support = model.parameters["nu"], margins.support()
    rate = weights[support].sum() / weights.sum()
    limit = 2 * nu + 2 * np.sqrt(rate * max(1 - rate, 0) / len(rows))
    if rate > limit:
        probes = _probes(support)
        flagged = (margins.shortfall[probes] > 0) | ~_has_copy(model, X, probes, rows)
        rate *= np.average(flagged, weights=weights[probes])
    if rate > limit:
        yield Finding(
            "too_many_outliers",
            f"The model will flag about {rate:.1%} of new rows like these, although nu is {nu:g}: "
            "that many rows are support vectors, and would be outliers had they been left out.",
            one_of(remedies.smoother_kernel(model), "fit on more rows or fewer features"),
        )


def _has_copy(
    model: Fitted, X: Data, probes: NDArray[np.intp], rows: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """Whether another row has the same kernel value with each probe as the probe itself has."""
    own, matches = model.gram(X, probes, probes).diagonal()[:, None], np.zeros(len(probes))
    for block in _blocks(model, X, probes, rows):
        matches += (np.abs(block - own) <= _SAME * np.abs(own)).sum(axis=1)
    return matches > 1


def _chance(model: Fitted) -> float:
    """How many standard errors above a constant a fit to pure noise may score on its own rows.

    A linear model with d weights gains about √d, and two more allow for luck. A kernel's capacity
    is not known, so it is given the least.
    """
    return 2 + float(np.sqrt(model.svm.n_features_in_ if model.kernel == "linear" else 1))


def _is_negligible(gain: float, by_chance: float) -> bool:
    """Whether removing this share of a constant's error shows that nothing was learned.

    Under 2% is of no use however many rows confirm it. Over 25% always counts, because with few
    rows even a perfect fit could be chance.
    """
    return gain < min(max(by_chance, 0.02), 0.25)


def _values(margins: Margins, rows: NDArray[np.intp]) -> Iterator[Finding]:
    model, y, weights = margins.model, margins.targets[rows], margins.weights[rows]
    errors, offsets = np.abs(y - margins.decisions[rows, 0]), y - np.average(y, weights=weights)
    variance = np.average(offsets**2, weights=weights)
    narrower = "lower epsilon" if "epsilon" in model.parameters else "raise nu"
    if model.has_support and not len(model.svm.support_):
        yield Finding(
            "no_better_than_constant",
            "The model has no support vectors and predicts a constant: all of y fits in the tube.",
            one_of(narrower, "standardise y") if np.ptp(y) else "Check y, which is constant.",
        )
        return
    if not np.ptp(y):
        return
    r2 = gain = 1 - np.average(errors**2, weights=weights) / variance
    # A few wild targets ruin R² even for a good model, so capped absolute errors count as well.
    baseline = np.abs(y - np.median(y))
    cap = 3 * np.quantile(baseline, 0.9)
    if cap > 0:
        gain = max(
            r2, 1 - weights @ np.minimum(errors, cap) / (weights @ np.minimum(baseline, cap))
        )
    if _is_negligible(gain, _chance(model) ** 2 / len(rows)):
        wide = margins.epsilon**2 > variance
        yield Finding(
            "no_better_than_constant",
            f"The model is no better than a constant: its R² on the training rows is {r2:.2f}.",
            one_of(
                narrower if wide else "raise C",
                "standardise y",
                None if wide else remedies.more_flexible_kernel(model),
            ),
        )


def _quantile(margins: Margins, rows: NDArray[np.intp], quantile: float) -> Iterator[Finding]:
    model, y, weights = margins.model, margins.targets[rows], margins.weights[rows]
    order = np.argsort(y)
    below = np.cumsum(weights[order])
    constant = y[order[np.searchsorted(below, quantile * below[-1])]]
    baseline = weights @ pinball(y - constant, quantile)
    if not baseline:
        return
    gain = float(1 - weights @ pinball(margins.residuals()[rows], quantile) / baseline)
    if _is_negligible(gain, _chance(model) ** 2 / len(rows)):
        yield Finding(
            "no_better_than_constant",
            f"The model is no better than a constant: its D² on the training rows is {gain:.2f}.",
            one_of("raise C", "standardise y", remedies.more_flexible_kernel(model)),
        )


def _classes(
    margins: Margins, rows: NDArray[np.intp], predictions: NDArray[np.intp]
) -> Iterator[Finding]:
    model, targets, weights = margins.model, margins.targets[rows], margins.weights[rows]
    classes, predicted = model.svm.classes_, np.unique(predictions)
    present, counts = np.unique(targets, return_counts=True)
    missed = classes[np.setdiff1d(present, predicted)].tolist()
    totals = np.bincount(targets, weights)[present]
    actions = remedies.regularise_less(model), remedies.more_flexible_kernel(model)
    balanced = model.resampled or model.parameters["class_weight"] == "balanced"
    uneven = not balanced and totals.max() > 1.2 * totals.min()
    remedy = one_of("use class_weight='balanced'" if uneven else None, *actions)
    if missed and len(predicted) == 1:
        only = classes[predicted].tolist()[0]
        message = f"Only one class, {only!r}, is ever predicted: the model is a constant."
        yield Finding("one_class_predicted", message, remedy)
        return
    # The classes' recalls sum to 1 for any constant or random guess, however uneven the classes.
    recalls = np.bincount(targets, weights * (predictions == targets))[present] / totals
    shares = np.bincount(predictions, minlength=len(classes))[present] / len(rows)
    error, rivals = np.sqrt((shares * (1 - shares) / counts).sum()), len(present) - 1
    if rivals and _is_negligible((recalls.sum() - 1) / rivals, _chance(model) * error / rivals):
        yield Finding(
            "no_better_than_constant",
            "The model is no better than a constant: its balanced accuracy on the training rows is "
            f"{recalls.mean():.0%}, and a constant's is {1 / len(present):.0%}.",
            remedy,
        )
    if missed:
        message = f"Some classes are never predicted: {_listed([repr(name) for name in missed])}."
        yield Finding("classes_never_predicted", message, remedy)
