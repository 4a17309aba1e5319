"""SVCCV and SVRCV."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._bridge.parameters import NONE, NOT_NEGATIVE, RULES, InvalidParameterError, Rule
from .._bridge.records import Data, Floats, Run
from .._estimators.base import Estimator
from .._estimators.classifiers import SVC
from .._estimators.kernel_machine import KernelChoice
from .._estimators.regressors import SVR
from .cross_validation import Point, Validation

_PARAMETERS = """
    Cs, gammas : sequence of float or None, default=None
        The values to try. None derives them from the data, a factor of 4 apart, and goes on past
        an edge while the best score lies there and improves.
    cv : int, splitter or iterable of splits, default=5
        As in GridSearchCV.
    scoring : str, callable or None, default=None
        One scorer, as in GridSearchCV. None is the estimator's score.
    kernel, degree, coef0, tol, shrinking, cache_size, max_iter, n_jobs, verbose
        As in the plain estimator.
    max_time : float or None, default=None
        Seconds for each pass over the grid, and for the final fit.

    Attributes
    ----------
    best_estimator_ : estimator
        The best point, fitted on all rows. It makes the predictions.
    best_params_ : dict
        Its "C", "gamma" and "epsilon", as far as they were searched. Ties go to the first point.
    best_score_ : float
        Its mean score over the splits.
    best_index_ : int
        Its place in cv_results_.
    cv_results_ : dict
        The params, param_*, split*_test_score and mean, std and rank_test_score of GridSearchCV.
    {stats}
"""

_STEP = 4.0
# Each parameter's first grid and its limits, as powers of _STEP that multiply its unit.
_POWERS = {
    "C": (range(-1, 4), (-6, 8)),
    "epsilon": (range(-1, 2), (-3, 1)),
    "gamma": (range(-2, 2), (-6, 5)),
}
# These kernels' values are at most 1 whatever the data, so their C needs no other unit.
_BOUNDED_KERNELS = ("bessel", "chi2", "laplace", "laplace_l1", "rbf", "sigmoid", "tanimoto")


def _values(rule: Rule) -> Rule:
    def accepts(values: Any) -> bool:
        return np.ndim(values) == 1 and len(values) > 0 and all(map(rule.accepts, values))

    return NONE | Rule(f"a list of values, each {rule.text}", accepts)


class KernelSearch(Estimator):
    _documented = Estimator._documented | {"shared": _PARAMETERS}
    _rules = RULES | {
        "Cs": _values(RULES["C"]),
        "epsilons": _values(NOT_NEGATIVE),
        "gammas": _values(NOT_NEGATIVE),
        "scoring": NONE | Rule("a name or a callable", lambda v: isinstance(v, str) or callable(v)),
    }
    _searched: ClassVar[Any]
    cv: Any
    scoring: Any
    kernel: KernelChoice

    def fit(self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None) -> Self:
        """Search, then fit the best point on all rows. Weights count in the scores too."""
        self._fit(X, y, sample_weight, groups)
        return self

    def _fit(self, X: Data, y: Data, sample_weight: Data, groups: Data) -> None:
        with self._fitting() as run:
            shared = self._searched().get_params().keys() & self._fit_params.keys()
            template = self._searched(**{name: self._fit_params[name] for name in shared})
            validation = Validation(
                template,
                X,
                y,
                sample_weight=sample_weight,
                groups=groups,
                cv=self.cv,
                scoring=self.scoring,
            )
            self._publish(*self._search(validation, run))
            self.best_estimator_: Any = template.set_params(**self.best_params_)
            self.best_estimator_.fit(X, y, sample_weight)
            for name in ("classes_", "feature_names_in_", "n_features_in_", "n_iter_"):
                vars(self).pop(name, None)
                if hasattr(self.best_estimator_, name):
                    setattr(self, name, getattr(self.best_estimator_, name))
        reached = f"a KKT violation of {validation.violation:.3g} on a fold"
        self._warn_unless_converged(validation.status, reached)

    def _units(self, validation: Validation) -> dict[str, float]:
        """The value around which each parameter's default grid is laid out."""
        task, units = validation.task, {"C": 1.0}
        if task.values is not None:
            mean = np.average(task.values, weights=task.weights)
            spread = float(np.average((task.values - mean) ** 2, weights=task.weights)) ** 0.5
            units = {"C": spread or 1.0, "epsilon": spread / 10 or 0.1}
        kernel, gamma, gammas = task.kernel, validation.gamma, self._fit_params["gammas"]
        # The parts of a composite kernel each have their own scale, which one grid would lose.
        open_gammas = kernel.open_gammas if kernel else 0
        if open_gammas == 1 or (open_gammas and gammas is not None):
            units["gamma"] = gamma or 1.0
            gamma = units["gamma"] if gammas is None else float(sorted(gammas)[len(gammas) // 2])
        elif gammas is not None:
            raise InvalidParameterError(
                f"gammas were given, but {self.kernel!r} has no gamma left open"
            )
        if self._fit_params["Cs"] is None and not (kernel and kernel.name in _BOUNDED_KERNELS):
            units["C"] /= validation.kernel_scale(gamma)
        return units

    def _search(self, validation: Validation, run: Run) -> tuple[list[Point], Floats]:
        """The points in GridSearchCV's order, and their scores on each split."""
        units, axes = self._units(validation), {}
        for name, unit in units.items():
            given = self._fit_params[f"{name}s"]
            values = [unit * _STEP**power for power in _POWERS[name][0]] if given is None else given
            axes[name] = list(dict.fromkeys(map(float, values)))
        open_axes = [name for name in units if self._fit_params[f"{name}s"] is None]
        scores, record = validation.score(axes, run), -np.inf
        while True:
            points = sorted(scores, key=lambda point: [axes[name].index(v) for name, v in point])
            table = np.array([scores[point] for point in points])
            means = _comparable(table.mean(axis=1))
            # Stop once growing the grid has not helped. If all scores are equal, go on, since the
            # grid has not yet reached the values that make a difference.
            if means.max() <= record and means.min() < record:
                return points, table
            record, before = means.max(), len(scores)
            best = [
                dict(point) for point, mean in zip(points, means, strict=True) if mean == record
            ]
            for name in open_axes:
                axis, values = axes[name], {point[name] for point in best}
                lowest, highest = (units[name] * _STEP**power for power in _POWERS[name][1])
                beyond = [axis[0] / _STEP] * (axis[0] in values and axis[0] > lowest)
                beyond += [axis[-1] * _STEP] * (axis[-1] in values and axis[-1] < highest)
                if beyond:
                    scores |= validation.score(axes | {name: beyond}, run)
                    axes[name] = sorted(axis + beyond)
            if len(scores) == before:
                return points, table

    def _publish(self, points: list[Point], scores: Floats) -> None:
        params, means = [dict(point) for point in points], scores.mean(axis=1)
        if np.isnan(means).all():
            raise ValueError("every score is NaN; the splits may be too small for this scoring")
        self.cv_results_: dict[str, Any] = {
            **{f"param_{name}": np.array([point[name] for point in params]) for name in params[0]},
            "params": params,
            **{f"split{k}_test_score": column for k, column in enumerate(scores.T.copy())},
            "mean_test_score": means,
            "std_test_score": scores.std(axis=1),
            "rank_test_score": rankdata(-_comparable(means), "min").astype(np.int32),
        }
        self.best_index_ = int(_comparable(means).argmax())
        self.best_params_ = params[self.best_index_]
        self.best_score_ = float(means[self.best_index_])

    def _predictor(self) -> Any:
        if "best_estimator_" not in vars(self):
            check_is_fitted(self)
        return self.best_estimator_

    def predict(self, X: Data) -> NDArray[Any]:
        """Return the best estimator's predictions."""
        predictions: NDArray[Any] = self._predictor().predict(X)
        return predictions


def _comparable(scores: Floats) -> Floats:
    """The scores, with NaN ranked last."""
    return np.where(np.isnan(scores), -np.inf, scores)


class SVCCV(ClassifierMixin, KernelSearch):
    """SVC, with C and gamma chosen by cross-validation.

    Parameters
    ----------
    class_weight, multi_class, probability, random_state
        As in SVC.
    {shared}
    """

    _searched = SVC
    probability: bool

    def __init__(
        self,
        *,
        Cs: Sequence[float] | None = None,
        gammas: Sequence[float] | None = None,
        cv: Any = 5,
        scoring: Any = None,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: Mapping[Any, float] | str | None = None,
        multi_class: str = "ovo",
        probability: bool = False,
        random_state: int | np.random.RandomState | None = None,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._set_parameters(locals())

    def decision_function(self, X: Data) -> Floats:
        """Return the best estimator's decision values."""
        values: Floats = self._predictor().decision_function(X)
        return values

    def _has_probabilities(self) -> bool:
        return bool(getattr(self, "best_estimator_", self).probability)

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Data) -> Floats:
        """Return the best estimator's probabilities. It needs ``probability=True``."""
        probabilities: Floats = self._predictor().predict_proba(X)
        return probabilities

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Data) -> Floats:
        """Return the logarithm of predict_proba."""
        logarithms: Floats = self._predictor().predict_log_proba(X)
        return logarithms


class SVRCV(RegressorMixin, KernelSearch):
    """SVR, with C, gamma and epsilon chosen by cross-validation.

    Parameters
    ----------
    epsilons : sequence of float or None, default=None
        The tube's half-widths to try. None derives them from the spread of y.
    {shared}
    """

    _searched = SVR

    def __init__(
        self,
        *,
        Cs: Sequence[float] | None = None,
        gammas: Sequence[float] | None = None,
        epsilons: Sequence[float] | None = None,
        cv: Any = 5,
        scoring: Any = None,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._set_parameters(locals())
