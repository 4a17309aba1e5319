"""A fitted model as plain arrays. The exports read estimators through this alone."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from .._bridge.records import Data, Floats, KernelSpec
from .._explain.fitted import Fitted, dense
from .._pipeline.operations import Operation, Select, width_before
from .._pipeline.steps import operations_of

_MOST_NUMBERS = 2**27
"""An export holds its vectors as a dense table, and an ONNX file ends at 2 GB."""


class Group(NamedTuple):
    """Vectors that have terms in the same machines: all of them, or those of one class."""

    vectors: Floats
    machines: NDArray[np.intp]
    coefficients: Floats
    """A row for each vector, and a column for each of those machines."""


class Classes(NamedTuple):
    labels: NDArray[Any]
    paired: bool
    """Whether there are more than two, with a machine for each pair."""
    present: NDArray[np.intp]
    """Those that had weight in training. The others have the probability 0."""
    tie_order: NDArray[np.intp]
    """Among classes of equal score, the first in this order wins."""
    break_ties: bool
    """Whether the pairs' confidence counts beside their votes."""
    shows_pairs: bool
    """Whether decision_function has a column for each pair."""
    sigmoids: Floats | None
    """A row of slopes and a row of offsets, with a column for each machine."""


@dataclass(frozen=True)
class PlainModel:
    """The operations, then machines that are linear (`weights`) or sums of kernel values."""

    fitted: Fitted
    n_features: int
    feature_names: list[str] | None
    operations: list[Operation]
    weights: Floats | None
    kernel: KernelSpec | None
    groups: list[Group]
    intercepts: Floats
    classes: Classes | None

    @classmethod
    def of(cls, model: Any) -> "PlainModel":
        fitted = Fitted(model)
        svm, operations = fitted.svm, operations_of(fitted.steps)
        if fitted.kernel == "callable":
            raise ValueError("a kernel that is a Python function cannot be exported")
        fitted.refuse_own_term("an export")
        names = getattr((*fitted.steps, svm)[0], "feature_names_in_", None)
        n_features = width_before(operations, svm.n_features_in_)
        weights, kernel, groups = None, None, []
        intercepts = np.array(svm.intercept_, np.float64, ndmin=1)
        if fitted.kernel == "linear":
            weights = fitted.hyperplanes()
            # This includes the constant of a linear kernel.
            intercepts = _decisions_at(fitted, np.zeros((1, weights.shape[1])))[0]
        elif fitted.kernel == "precomputed" and len(svm.support_):
            operations.append(Select(svm.support_.astype(np.intp), svm.n_features_in_))
            weights = dense(fitted.coefficients())
        elif not fitted.coefficients().nnz:
            weights = np.zeros((len(intercepts), svm.n_features_in_))
        else:
            kernel, groups = fitted.spec, _groups(fitted)
        return cls(
            fitted=fitted,
            n_features=n_features,
            feature_names=None if names is None else list(names),
            operations=operations,
            weights=weights,
            kernel=kernel,
            groups=groups,
            intercepts=intercepts,
            classes=classes_of(fitted),
        )

    def reference(self, rows: Floats) -> Floats:
        """The estimator's own decisions for rows that have been through the operations."""
        last = self.operations[-1] if self.operations else None
        if self.fitted.kernel == "precomputed" and isinstance(last, Select):
            rows = last.undo(rows)
        return _decisions_at(self.fitted, rows)


def _decisions_at(fitted: Fitted, rows: Data) -> Floats:
    return without_names(fitted).decisions(rows)


def without_names(fitted: Fitted) -> Fitted:
    """The SVM alone, in a form that takes arrays even if it was fitted to a DataFrame."""
    svm = object.__new__(type(fitted.svm))
    vars(svm).update(vars(fitted.svm))
    vars(svm).pop("feature_names_in_", None)
    return Fitted(svm)


def classes_of(fitted: Fitted) -> Classes | None:
    if fitted.task != "classes":
        return None
    if not fitted.core.outline().present:
        raise ValueError("a classifier of several labels at once cannot be exported or compressed")
    svm, count = fitted.svm, len(fitted.svm.classes_)
    paired = count > 2 and fitted.core.splits()[0][1] is not None
    break_ties = paired and bool(svm.break_ties)
    order = np.arange(count)
    sigmoids = fitted.core.sigmoids()
    return Classes(
        labels=svm.classes_,
        paired=paired,
        present=np.flatnonzero(fitted.core.outline().present),
        tie_order=order if break_ties else getattr(svm, "tie_order_", order),
        break_ties=break_ties,
        shows_pairs=paired and svm.decision_function_shape == "ovo",
        sigmoids=np.array(sigmoids).T if sigmoids else None,
    )


def _groups(fitted: Fitted) -> list[Group]:
    vectors, coefficients = fitted.svm.support_vectors_, sp.csc_array(fitted.coefficients())
    if vectors.shape[0] * vectors.shape[1] > _MOST_NUMBERS:
        raise ValueError(
            f"the model's {vectors.shape[0]:,} vectors of {vectors.shape[1]:,} features are too "
            "many to export; make it smaller with svmrs.compress"
        )
    vectors, machines = dense(vectors), np.arange(coefficients.shape[0])
    classes = classes_of(fitted)
    if classes is None or not classes.paired:
        # Support vectors lie class by class. Mixing them mixes the signs of the terms, which keeps
        # the partial sums, and so their rounding errors, small.
        order = np.random.default_rng(0).permutation(len(vectors))
        return [Group(vectors[order], machines, dense(coefficients).T[order])]
    pairs, own, groups = np.array(fitted.core.splits()), fitted.own_classes(), []
    for label in np.unique(own):
        members, involved = np.flatnonzero(own == label), machines[(pairs == label).any(axis=1)]
        groups.append(
            Group(vectors[members], involved, dense(coefficients[:, members])[involved].T)
        )
    return groups
