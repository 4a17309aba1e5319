"""Scores trials: by a quick metric, by the caller's scorer on a replay, or after a plain refit."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring, d2_pinball_score, make_scorer
from sklearn.utils import _safe_indexing

from .._bridge.inputs import as_weights
from .._bridge.parameters import NONE, Rule, check_parameters
from .._bridge.records import Data, Floats, Run
from .._core import Certificate
from .._estimators.regressors import QuantileSVR
from . import metrics
from .batch import Fold, Trials
from .engine import Engine, Grid, Setting
from .replay import Replay
from .splits import count_rows

SCORING = NONE | Rule("a name or a callable", lambda v: isinstance(v, str) or callable(v))


class Scoring:
    """One scorer on the trials of an engine.

    `metadata` goes to the scorer, for the held-out rows. A trial that fails has the `error_score`,
    unless that is "raise". One that does not converge is refitted plainly, so that it has the
    estimator's max_iter and max_time to itself.

    `in_search`, such a trial is kept, a fit that fails scores NaN, and a scorer's error is raised.
    """

    def __init__(
        self,
        engine: Engine,
        scoring: Any,
        *,
        metadata: Mapping[str, Any] | None = None,
        error_score: float | str = "raise",
        in_search: bool = False,
    ) -> None:
        check_parameters("cross-validation", {"scoring": scoring}, {"scoring": SCORING})
        if scoring is None and engine.in_core and type(engine.svm) is QuantileSVR:
            # This is its `score`, in a form that needs only the predictions.
            scoring = make_scorer(d2_pinball_score, alpha=engine.svm.quantile)
        self.engine, self.scorer = engine, check_scoring(engine.estimator, scoring)
        self.metadata, self.error_score = dict(metadata or {}), error_score
        self.in_search = in_search
        self.worst: Certificate | None = None
        """Of the unconverged trials that were kept."""
        self.fit_errors: list[Exception] = []
        self.scorer_errors: list[Exception] = []
        self.metric = self._quick_metric(scoring)
        self.methods = self._methods()

    def _quick_metric(self, scoring: Any) -> metrics.Metric | None:
        classes = self.engine.classes
        if (
            self.engine.targets is None
            or callable(scoring)
            or set(self.metadata) - {"sample_weight"}
        ):
            return None
        if classes is None:
            return metrics.FOR_VALUES.get(scoring)
        metric = metrics.FOR_CLASSES.get(scoring)
        return metric if metric and metric.suits(classes) else None

    def _methods(self) -> list[str]:
        """The methods whose results the core computes. A quick metric reads the first."""
        if self.metric:
            return ["decision_function" if self.metric.reads_decisions else "predict"]
        # scikit-learn's scorers name the methods that they would use, in order of preference.
        named = getattr(self.scorer, "_response_method", None)
        if named is None:
            return ["predict", *filter(self.engine.output_of, ["decision_function"])]
        usable = [str(own) for own in np.ravel(named) if hasattr(self.engine.estimator, own)]
        return usable[:1] or ["predict"]

    def table(self, folds: Sequence[Fold], grid: Grid, run: Run) -> Floats:
        """The score of each setting on each fold."""
        settings = grid.settings()
        scores = np.full((len(settings), len(folds)), np.nan)
        for numbers, trials in self.engine.batches(folds, grid, self.methods, run):
            scores[:, numbers] = self._of_batch([folds[k] for k in numbers], settings, trials)
        return scores

    def _of_batch(
        self, folds: list[Fold], settings: list[Setting], trials: Trials | None
    ) -> Floats:
        scores = np.full((len(settings), len(folds)), np.nan)
        sizes = np.array([len(fold.held_out) for fold in folds])
        usable = np.zeros(scores.shape, bool) if trials is None else self._usable(trials)
        if trials and self.metric and sizes.all():
            with np.errstate(all="ignore"):
                quick = self.metric.scores(self._held_out(folds, sizes), trials.outputs[0][..., 0])
            scores = np.where(usable, quick, np.nan)
        ends, samples, last = sizes.cumsum(), None, None
        for number, k in np.argwhere(~np.isfinite(scores.T)):
            fold, setting = folds[number], settings[k]
            if last != (number, id(setting.columns)):
                last = number, id(setting.columns)
                samples = self.engine.samples(fold.held_out, fold, setting.columns)
            refit = partial(self.engine.refit, fold, setting)
            if trials and usable[k, number]:
                span = slice(ends[number] - sizes[number], ends[number])
                answers = self._answers([own[k, span] for own in trials.outputs])
                if trials.lacks_class[k, number]:
                    answers.pop("classes_")
                model = Replay(self.engine.estimator, refit, samples, answers)
            else:
                try:
                    model = refit()
                except Exception as error:
                    scores[k, number] = self._failed(error, self.fit_errors)
                    continue
            try:
                scores[k, number] = self._apply(model, samples, fold)
            except Exception as error:
                scores[k, number] = self._failed(error, self.scorer_errors)
        return scores

    def _usable(self, trials: Trials) -> Any:
        if not self.in_search:
            return self.engine.usable(trials, self.methods) & ~trials.unconverged
        if trials.unconverged.any() and (
            self.worst is None or trials.worst.violation >= self.worst.violation
        ):
            self.worst = trials.worst
        return self.engine.usable(trials, self.methods)

    def _held_out(self, folds: list[Fold], sizes: Any) -> metrics.HeldOut:
        assert self.engine.targets is not None
        truth = self.engine.targets[np.concatenate([f.target_rows(f.held_out) for f in folds])]
        weights = as_weights(self.metadata.get("sample_weight"), self.engine.count)
        if weights is None:
            return metrics.HeldOut(truth, np.ones(len(truth)), sizes)
        return metrics.HeldOut(truth, weights[np.concatenate([f.held_out for f in folds])], sizes)

    def _answers(self, values: list[Floats]) -> dict[str, Any]:
        answers = dict(
            zip(self.methods, map(self.engine.answer, self.methods, values), strict=True)
        )
        return (
            answers if self.engine.classes is None else answers | {"classes_": self.engine.classes}
        )

    def _apply(self, model: Any, samples: Data, fold: Fold) -> float:
        rows, count = fold.held_out, self.engine.count
        metadata = {
            name: _safe_indexing(value, rows.astype(np.intp)) if _has_rows(value, count) else value
            for name, value in self.metadata.items()
        }
        truth = [] if self.engine.y is None else [self.engine.labels(rows, fold)]
        return score_with(self.scorer, model, samples, *truth, **metadata)

    def _failed(self, error: Exception, record: list[Exception]) -> float:
        survives = self.in_search and record is self.fit_errors
        if isinstance(self.error_score, str) and not survives:
            raise error
        # Only the first is reported, and each traceback would keep a fold's data alive.
        record.append(record[0] if record else error)
        return self._failure_score()

    def _failure_score(self) -> float:
        return np.nan if isinstance(self.error_score, str) else self.error_score

    def report_failures(self, trials: int, stacklevel: int = 3) -> None:
        """Warns of the failures among so many trials, or raises if no fit succeeded."""
        if len(self.fit_errors) == trials:
            raise self.fit_errors[0]
        score = self._failure_score()
        for errors, what, category in (
            (self.fit_errors, "fits", FitFailedWarning),
            (self.scorer_errors, "scorings", UserWarning),
        ):
            if errors:
                text = f"{len(errors)} {what} failed out of {trials}, and score {score}."
                warnings.warn(f"{text} The first: {errors[0]!r}", category, stacklevel=stacklevel)


def _has_rows(value: Any, count: int) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str) and count_rows(value) == count


def score_with(scorer: Any, *arguments: Any, **metadata: Any) -> float:
    """Passes weights only if the metric takes them. scikit-learn 1.6 cannot say, so we try."""
    try:
        return float(scorer(*arguments, **metadata))
    except TypeError as error:
        if "unexpected keyword argument 'sample_weight'" not in str(error):
            raise
    except AttributeError as error:
        if "predict_proba" not in str(error):
            raise
        raise ValueError("this scoring needs probabilities; set probability=True") from error
    metadata.pop("sample_weight", None)
    return float(scorer(*arguments, **metadata))
