"""Where each row lies against the margin, the tube or the boundary of a fitted model."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._bridge.inputs import as_labels, as_values, as_weights
from .._bridge.records import Data, Floats
from .fitted import Fitted


class Constraints(NamedTuple):
    """One machine's rows, and by how much each misses its target; negative if it has room."""

    rows: NDArray[np.intp]
    shortfall: Floats


class Margins:
    """The constraints of the primal problem, evaluated on samples as the SVM sees them."""

    def __init__(self, model: Fitted, X: Data, y: Data, sample_weight: Data = None) -> None:
        self.model = model
        self.decisions = model.decisions(X)
        count = len(self.decisions)
        weights = as_weights(sample_weight, count)
        self.weights = np.ones(count) if weights is None else weights
        if not (np.isfinite(self.weights).all() and self.weights.min() >= 0 < self.weights.max()):
            raise ValueError("sample_weight must be finite, not negative, and not all zero")
        self.targets: NDArray[Any] = self._targets(y)
        """Class numbers or values."""
        if len(self.targets) != count:
            raise ValueError(f"y has {len(self.targets)} samples, but X has {count}")
        self.epsilon = self._epsilon() if model.task == "values" else 0.0
        self.tolerance = self._tolerance()
        """How near to its target a row counts as on it."""
        self.shortfall = np.full(count, -np.inf)
        """Each row's largest shortfall over the machines."""
        for rows, shortfall in self.constraints():
            self.shortfall[rows] = np.maximum(self.shortfall[rows], shortfall)

    def _targets(self, y: Data) -> NDArray[Any]:
        if self.model.task == "outliers":
            return np.zeros(len(self.decisions))
        if self.model.task == "classes":
            return class_numbers(self.model, y)
        values = as_values(y, self.model.svm)
        if not np.isfinite(values).all():
            raise ValueError(f"y has NaN or infinity at row {np.argmin(np.isfinite(values))}")
        return values

    def _epsilon(self) -> float:
        """The tube's half-width."""
        if (epsilon := self.model.core.epsilon()) is not None:
            return epsilon
        # Format version 1 did not keep a NuSVR's. It is the width that leaves a share ν outside.
        errors = np.abs(self.targets - self.decisions[:, 0])
        order = np.argsort(-errors)
        outside = np.cumsum(self.weights[order]) > self.model.parameters["nu"] * self.weights.sum()
        return float(errors[order[outside]].max(initial=0.0))

    def _tolerance(self) -> float:
        unit = 1.0
        if self.model.task == "values":
            unit = float(self.targets.std()) or 1.0
        elif self.model.core.has_own_term():
            # The intercept depends on the origin. The decision value at the ball's centre does not.
            svm = self.model.svm
            unit = float(svm.dual_coef_.sum() * svm.radius_**2 / 2)
            return float(max(self.model.parameters["tol"] * min(unit, 1.0), svm.kkt_violation_))
        elif self.model.task == "outliers":
            unit = abs(float(self.model.svm.intercept_[0]))
        if self.model.has_support:
            return float(self.model.parameters["tol"]) * min(unit, 1.0)
        # A linear solver's tol bounds its objective, and says little of single rows.
        return 1e-2 * unit

    def constraints(self) -> Iterator[Constraints]:
        everyone, values = np.arange(len(self.decisions)), self.decisions
        if self.model.task == "outliers":
            yield Constraints(everyone, -values[:, 0])
        elif self.model.task == "values":
            yield Constraints(everyone, np.abs(self.targets - values[:, 0]) - self.epsilon)
        elif self.is_joint():
            lead = class_margins(self.model, values)
            for own in range(values.shape[1]):
                rows = np.flatnonzero(self.targets == own)
                yield Constraints(rows, 1 - lead[rows, own])
        else:
            for machine, (positive, negative) in enumerate(self.model.core.splits()):
                own = self.targets == positive
                rows = everyone if negative is None else everyone[own | (self.targets == negative)]
                yield Constraints(rows, 1 - np.where(own[rows], 1, -1) * values[rows, machine])

    def residuals(self) -> Floats:
        """How far each target of a regression lies above its prediction."""
        residuals: Floats = self.targets - self.decisions[:, 0]
        return residuals

    def is_joint(self) -> bool:
        return _is_joint(self.model, self.decisions)

    def support(self) -> NDArray[np.intp]:
        """The rows that are support vectors.

        A linear estimator does not list them, and after a sampler the list refers to other rows.
        Then they are taken to be the rows on their margin or on its wrong side.
        """
        if self.model.has_support and not self.model.resampled:
            return np.asarray(self.model.svm.support_, dtype=np.intp)
        return np.flatnonzero((self.shortfall >= -self.tolerance) & (self.weights > 0))


def pinball(residuals: Floats, quantile: float) -> Floats:
    """The loss whose minimum is at that quantile of the targets."""
    return np.maximum(quantile * residuals, (quantile - 1) * residuals)


def _is_joint(model: Fitted, decisions: Floats) -> bool:
    """Whether the margin is between the classes' scores, as Crammer and Singer's is."""
    return model.parameters.get("multi_class") == "crammer_singer" and decisions.shape[1] > 1


def class_numbers(model: Fitted, y: Data) -> NDArray[np.intp]:
    """Each label's index among the model's classes."""
    found, labels = as_labels(y, model.svm)
    numbers = {label: number for number, label in enumerate(model.svm.classes_.tolist())}
    for label in found.tolist():
        if label not in numbers:
            raise ValueError(f"y has the label {label!r}, which the model was not fitted with")
    return np.array([numbers[label] for label in found.tolist()], dtype=np.intp)[labels]


def class_margins(model: Fitted, decisions: Floats) -> Floats:
    """Each class's least decision value in its own favour, which is 1 on the class's margin."""
    if _is_joint(model, decisions):
        second, first = np.sort(decisions, axis=1)[:, -2:].T[:, :, None]
        lead: Floats = decisions - np.where(decisions == first, second, first)
        return lead
    margins = np.full((len(decisions), len(model.svm.classes_)), np.inf)
    for values, (positive, negative) in zip(decisions.T, model.core.splits(), strict=True):
        margins[:, positive] = np.minimum(margins[:, positive], values)
        if negative is not None:
            margins[:, negative] = np.minimum(margins[:, negative], -values)
    return margins
