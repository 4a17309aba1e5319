"""Scores the points of a grid by cross-validation in the core."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier
from sklearn.metrics import accuracy_score, check_scoring, r2_score
from sklearn.model_selection import check_cv
from sklearn.utils import get_tags

from .. import _core
from .._bridge.callable_kernel import Samples
from .._bridge.inputs import class_weights
from .._bridge.records import Data, Floats, FormulationSpec, Run
from .._estimators.kernel_machine import KernelMachine
from .._explain.fitted import is_sparse, kernel_block, numeric

Point = tuple[tuple[str, float], ...]
"""A grid point's parameters, by name in alphabetical order."""

_PROBES = 256
"""The number of rows on which the kernel's scale is measured."""


class Validation:
    """Cross-validates `template` on fixed splits, with each grid point's parameters in turn."""

    def __init__(
        self,
        template: KernelMachine,
        X: Data,
        y: Data,
        *,
        sample_weight: Data,
        groups: Data,
        cv: Any,
        scoring: Any,
    ) -> None:
        self.template, self.reader = template, clone(template)
        self.task = self.reader._task(X, y, sample_weight)[0]
        self.gamma = _core.gamma(self.task, template._run())
        labels = self.task.labels
        self.y = self.reader.classes_[labels.labels] if labels else self.task.values
        self.samples = Samples(X if self.task.function or hasattr(X, "shape") else np.asarray(X))
        rows = np.arange(len(self.y))
        splits = check_cv(cv, self.y, classifier=bool(labels)).split(X, self.y, groups)
        self.splits = [(rows[train], rows[test]) for train, test in splits]
        if not self.splits:
            raise ValueError(f"cv={cv!r} gave no splits")
        self.scorer = None if scoring is None else check_scoring(template, scoring)
        self.status, self.violation = _core.Status.CONVERGED, 0.0

    def kernel_scale(self, gamma: float | None) -> float:
        """The typical squared distance between two rows in the kernel's feature space.

        Multiplying a kernel by s has the same effect as multiplying C by s, so a useful C is
        inversely proportional to this scale. It is a median, which a few outliers cannot move.
        """
        weights = np.ones(len(self.y)) if self.task.weights is None else self.task.weights
        # Even steps through the total weight treat a weight of k like k copies of a row.
        steps = (np.arange(_PROBES) + 0.5) / _PROBES * weights.sum()
        rows, copies = np.unique(np.searchsorted(weights.cumsum(), steps), return_inverse=True)
        X, kernel = self.samples.items, self.task.kernel
        if kernel and kernel.name == "linear":
            # Distances do not depend on the origin, and a far one would cancel all their digits.
            X, rows = numeric(self.samples.take(rows)), np.arange(len(rows))
            X = X if is_sparse(X) else X - X[0]
        function = self.template.kernel if self.task.function else None
        source: Any = kernel._replace(gamma=gamma or 0.0) if kernel else function
        block = kernel_block(source, X, rows, rows, self.template._run())[np.ix_(copies, copies)]
        own = block.diagonal()[:, None] + block.diagonal()
        distances = np.abs(own - 2 * block)
        distinct = distances[distances > 1e-12 * np.abs(own)]
        return float(np.median(distinct)) if len(distinct) else 1.0

    def score(self, axes: Mapping[str, Sequence[float]], run: Run) -> dict[Point, list[float]]:
        """Each point's score on each split."""
        gammas, costs = list(axes.get("gamma", ())), sorted(axes["C"])
        epsilons = axes.get("epsilon", [0.0])
        name = self.task.formulation.name
        paths = [[FormulationSpec(name, C, epsilon=epsilon) for C in costs] for epsilon in epsilons]
        folds = [self._fold(train, test) for train, test in self.splits]
        scorer = self.scorer
        trials = _core.search(self.task, gammas, paths, folds, scorer is not None, run)
        scores: dict[Point, list[float]] = {}
        order = itertools.product(gammas or [0.0], self.splits, epsilons, costs)
        held_out = {id(split): self.part(split[1], split[0]) for split in self.splits if scorer}
        for (gamma, split, epsilon, C), (predictions, values, certificate) in zip(
            order, trials, strict=True
        ):
            given = ("C", C), ("epsilon", epsilon), ("gamma", gamma)
            point = tuple(item for item in given if item[0] in axes)
            model = Replay(self, point, split[0], held_out.get(id(split)), predictions, values)
            scores.setdefault(point, []).append(self._apply(scorer, model, split[1]))
            if (
                certificate.status != _core.Status.CONVERGED
                and certificate.violation >= self.violation
            ):
                self.status, self.violation = certificate.status, certificate.violation
        return scores

    def _fold(
        self, train: NDArray[Any], test: NDArray[Any]
    ) -> tuple[Floats, Floats, NDArray[np.uint32]]:
        weights = np.bincount(train, minlength=len(self.y)).astype(float)
        weights *= 1 if self.task.weights is None else self.task.weights
        factors = np.ones(1)
        if labels := self.task.labels:
            factors = class_weights(
                self.reader.class_weight, self.reader.classes_, labels.labels, weights
            )
        return weights, factors, test.astype(np.uint32)

    def part(self, rows: NDArray[Any], train: NDArray[Any]) -> Data:
        """Some rows of X. A precomputed kernel keeps only the columns of the `train` rows."""
        part = self.samples.take(rows)
        return (
            (part.to_numpy() if hasattr(part, "iloc") else part)[:, train]
            if get_tags(self.template).input_tags.pairwise
            else part
        )

    def _apply(self, scorer: Any, model: "Replay", test: NDArray[Any]) -> float:
        weights = None if self.task.weights is None else self.task.weights[test]
        if scorer is None:
            return self._default_score(model.predict(model.held_out), self.y[test], weights)
        try:
            return float(_weighted(partial(scorer, model, model.held_out, self.y[test]), weights))
        except AttributeError as error:
            if "predict_proba" not in str(error):
                raise
            raise ValueError("this scoring needs probabilities; set probability=True") from error

    def _default_score(self, predicted: Any, truth: Any, weights: Floats | None) -> float:
        """Accuracy or R².

        scikit-learn's metrics take longer to check their input than a small fit takes. They are
        called only for the special cases: a fold with no weight, or with equal targets.
        """
        counted = truth if weights is None else truth[weights > 0]
        if self.task.labels:
            if len(counted):
                return float(np.average(predicted == truth, weights=weights))
            return float(accuracy_score(truth, predicted, sample_weight=weights))
        if len(counted) and np.ptp(counted):
            error = np.average((truth - predicted) ** 2, weights=weights)
            spread = np.average((truth - np.average(truth, weights=weights)) ** 2, weights=weights)
            if spread:
                return float(1 - error / spread)
        return float(r2_score(truth, predicted, sample_weight=weights))


def _weighted(score: Callable[..., float], weights: Floats | None) -> float:
    """Passes the weights if the metric takes them. scikit-learn 1.6 cannot say, so we try."""
    if weights is not None:
        try:
            return score(sample_weight=weights)
        except TypeError as error:
            if "unexpected keyword argument 'sample_weight'" not in str(error):
                raise
    return score()


class Replay:
    """What a scorer receives in place of a fold's model.

    It returns the predictions and decision values that the core has already computed for the
    held-out rows. If a scorer asks for anything else, a real model is fitted on the fold.
    """

    def __init__(
        self,
        validation: Validation,
        point: Point,
        train: NDArray[Any],
        held_out: Data,
        predictions: Floats,
        scores: Floats,
    ) -> None:
        self._validation, self._point, self._train = validation, point, train
        self.held_out, self._predictions, self._scores = held_out, predictions, scores
        self._real: Any = None
        if is_classifier(validation.template):
            self.classes_ = validation.reader.classes_
            self._predictions = self.classes_[predictions.astype(np.intp)]

    def __sklearn_tags__(self) -> Any:
        return get_tags(self._validation.template)

    def __getattr__(self, name: str) -> Any:
        # A scorer probes for probabilities, which must not cost a fit if there are none.
        if name[0] == "_" or (
            name == "predict_proba" and not hasattr(self._validation.template, name)
        ):
            raise AttributeError(name)
        if self._real is None:
            validation, train = self._validation, self._train
            weights = None if validation.task.weights is None else validation.task.weights[train]
            self._real = clone(validation.template).set_params(**dict(self._point))
            self._real.fit(validation.part(train, train), validation.y[train], weights)
        return getattr(self._real, name)

    def predict(self, X: Data) -> Any:
        return self._predictions if X is self.held_out else self.__getattr__("predict")(X)

    def decision_function(self, X: Data) -> Any:
        if X is not self.held_out or not len(self._scores):
            return self.__getattr__("decision_function")(X)
        return (
            self._scores
            if len(self.classes_) == 2
            else self._scores.reshape(-1, len(self.classes_))
        )
