"""What the four searches share."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags, metadata_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._bridge.inputs import as_column
from .._bridge.parameters import NONE, NOT_NEGATIVE, RULES, Rule
from .._bridge.records import Data, Floats, Run
from .._device.libraries import to_host
from .._device.rows import for_scoring
from .._estimators.base import Estimator
from .engine import Engine, Grid, Setting, final_step, routes_metadata
from .grid import Axes, Point, explore, merits, units_of
from .scoring import SCORING, Scoring, score_with
from .splits import folds_of

_routing: Any = metadata_routing
"""The module does not declare its names for type checkers."""

_PARAMETERS = """
    cv : int, splitter or iterable of splits, default=5
        As in GridSearchCV.
    scoring : str, callable or None, default=None
        One scorer, as in GridSearchCV. `score` uses it too. None is the estimator's score.
    preprocessor : transformer or None, default=None
        A scaler, a selector or a Pipeline of such steps, which is fitted anew on each fold.
    max_time : float or None, default=None
        Seconds for each pass over the grid, and for the final fit.

    Attributes
    ----------
    best_estimator_ : estimator or Pipeline
        The best point, fitted on all rows, after the preprocessor if there is one. It makes the
        predictions.
    best_params_ : dict
        Its "C", "gamma" and "epsilon", as far as they were searched. Ties go to the first point.
    best_score_ : float
        Its mean score over the splits.
    best_index_ : int
        Its place in cv_results_.
    cv_results_ : dict
        The params, param_*, split*_test_score and mean, std and rank_test_score of GridSearchCV.
        A split that cannot be fitted warns and scores NaN, and the other splits rank the points.
    coef_, intercept_, support_, objective_, duality_gap_, ...
        Those of the best SVM. With a preprocessor, its weights and support vectors are not in the
        columns of X, so read them from ``best_estimator_[-1]``.
    {stats}
"""


def values_of(rule: Rule) -> Rule:
    def accepts(values: Any) -> bool:
        return np.ndim(values) == 1 and len(values) > 0 and all(map(rule.accepts, values))

    return NONE | Rule(f"a list of values, each {rule.text}", accepts)


def _of_best(name: str, *, in_columns: bool = False) -> Any:
    """A property that is the best SVM's attribute."""

    def read(search: "Search") -> Any:
        best = search._best()
        if in_columns and isinstance(best, Pipeline):
            raise AttributeError(f"with a preprocessor, use best_estimator_[-1].{name}")
        return getattr(final_step(best), name)

    return property(read, doc=f"The {name} of the best SVM.")


class Search(Estimator):
    _documented = Estimator._documented | {"shared": _PARAMETERS}
    _rules = RULES | {
        "Cs": values_of(RULES["C"]),
        "epsilons": values_of(NOT_NEGATIVE),
        "gammas": values_of(NOT_NEGATIVE),
        "preprocessor": NONE | Rule("a transformer", lambda v: hasattr(v, "fit_transform")),
        "scoring": SCORING,
    }
    # Under metadata routing a group splitter gets its groups unasked, as in GridSearchCV.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    _searched: ClassVar[Any]
    cv: Any
    scoring: Any
    preprocessor: Any

    coef_ = _of_best("coef_", in_columns=True)
    support_vectors_ = _of_best("support_vectors_", in_columns=True)
    intercept_ = _of_best("intercept_")
    support_ = _of_best("support_")
    n_support_ = _of_best("n_support_")
    dual_coef_ = _of_best("dual_coef_")
    kkt_violation_ = _of_best("kkt_violation_")
    objective_ = _of_best("objective_")
    duality_gap_ = _of_best("duality_gap_")
    fit_status_ = _of_best("fit_status_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.preprocessor, "__sklearn_tags__"):
            tags.input_tags.allow_nan = get_tags(self.preprocessor).input_tags.allow_nan
        return tags

    def get_metadata_routing(self) -> Any:
        """Return the routes of metadata to the search itself, its splitter and its scorer."""
        router = _routing.MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(
            splitter=self.cv,
            method_mapping=_routing.MethodMapping().add(caller="fit", callee="split"),
        )
        if hasattr(self.scoring, "get_metadata_routing"):
            methods = _routing.MethodMapping().add(caller="fit", callee="score")
            router.add(
                scorer=self.scoring, method_mapping=methods.add(caller="score", callee="score")
            )
        return router

    def fit(
        self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None, **params: Any
    ) -> Self:
        """Search, then fit the best point on all rows.

        Weights go to the SVM and count in the scores. Under metadata routing, the splitter and a
        scorer object get the metadata that they request.
        """
        self._fit(X, y, params | {"sample_weight": sample_weight, "groups": groups})
        return self

    def _routed(self, method: str, metadata: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """The metadata for the "splitter" and the "scorer"."""
        given = {name: to_host(value) for name, value in metadata.items() if value is not None}
        weights = {name: given[name] for name in given.keys() & {"sample_weight"}}
        routed = {"splitter": {"groups": given.get("groups")}, "scorer": weights}
        if not routes_metadata():
            if unknown := sorted(given.keys() - {"sample_weight", "groups"}):
                raise TypeError(f"{method} takes {unknown} only with enable_metadata_routing=True")
        elif given:
            routes = _routing.process_routing(self, method, **given)
            routed["splitter"] |= routes["splitter"].get("split", {})
            routed["scorer"] = routes["scorer"]["score"] if "scorer" in routes else weights
        return routed

    def _fit(self, X: Data, y: Data, metadata: dict[str, Any]) -> None:
        with self._fitting() as run:
            routed = self._routed("fit", metadata)
            engine = Engine(self._template(), X, as_column(y, self), metadata["sample_weight"])
            scoring = Scoring(engine, self.scoring, metadata=routed["scorer"], in_search=True)
            splitter = check_cv(self.cv, engine.y, classifier=is_classifier(self))
            folds = folds_of(splitter, engine.X, engine.y, **routed["splitter"])
            points, scores = self._explore(scoring, folds, run)
            if (on_device := getattr(engine.task, "device", None)) is not None:
                on_device.holder.add_counts_to(self.fit_stats_)
            scoring.report_failures(scores.size, stacklevel=4)
            self._publish(points, scores)
            best = Setting(None, self.best_params_)
            self.best_estimator_: Any = engine.fit(X, engine.y, engine.weights, best)
            for name in ("classes_", "feature_names_in_", "n_features_in_", "n_iter_"):
                vars(self).pop(name, None)
                owner = self.best_estimator_
                owner = final_step(owner) if name == "n_iter_" else owner
                if hasattr(owner, name):
                    setattr(self, name, getattr(owner, name))
        if worst := scoring.worst:
            measure = "KKT violation" if hasattr(self, "kernel") else "relative duality gap"
            reached = f"a {measure} of {worst.violation:.3g} on a fold"
            self._warn_unless_converged(worst.status, reached)

    def _template(self) -> Any:
        """The estimator whose parameters are searched."""
        shared = self._searched().get_params().keys() & self._fit_params.keys()
        svm = self._searched(**{name: self._fit_params[name] for name in shared})
        if self.preprocessor is None:
            return svm
        return Pipeline([("preprocessor", self.preprocessor), ("svm", svm)])

    def _explore(self, scoring: Scoring, folds: Any, run: Run) -> tuple[list[Point], Floats]:
        def score(axes: Axes) -> dict[Point, Floats]:
            grid = Grid((), axes.get("gamma", ()), axes.get("epsilon", ()), sorted(axes["C"]))
            points = [tuple(sorted(own.parameters.items())) for own in grid.settings()]
            return dict(zip(points, scoring.table(folds, grid, run), strict=True))

        engine = scoring.engine
        if engine.steps:
            # All rows set only where the grid lies. No fold is scored through this fit.
            X = engine.steps.fit_transform(engine.X, engine.y)[1]
            engine = Engine(engine.svm, X, engine.y, engine.weights)
        given = {name: self._fit_params.get(f"{name}s") for name in ("C", "epsilon", "gamma")}
        return explore(units_of(engine, given), given, score)

    def _publish(self, points: list[Point], scores: Floats) -> None:
        params, means, ranked = (
            [dict(point) for point in points],
            scores.mean(axis=1),
            merits(scores),
        )
        if ranked.max() == -np.inf:
            raise ValueError("every score is NaN; the splits may be too small for this scoring")
        self.cv_results_: dict[str, Any] = {
            **{f"param_{name}": np.array([point[name] for point in params]) for name in params[0]},
            "params": params,
            **{f"split{k}_test_score": column for k, column in enumerate(scores.T.copy())},
            "mean_test_score": means,
            "std_test_score": scores.std(axis=1),
            "rank_test_score": rankdata(-ranked, "min").astype(np.int32),
        }
        self.best_index_ = int(ranked.argmax())
        self.best_params_ = params[self.best_index_]
        self.best_score_ = float(means[self.best_index_])

    def _best(self) -> Any:
        if "best_estimator_" not in vars(self):
            check_is_fitted(self)
        return self.best_estimator_

    def _predictor(self) -> Any:
        if isinstance(self._best(), Pipeline):
            raise TypeError(
                f"this {type(self).__name__} has a preprocessor, which its SVM alone would leave "
                "out; use its best_estimator_, which is a Pipeline"
            )
        return self.best_estimator_._predictor()

    def predict(self, X: Data) -> NDArray[Any]:
        """Return the best estimator's predictions."""
        predictions: NDArray[Any] = self._best().predict(X)
        return predictions

    def score(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> float:
        """Return the best estimator's score by `scoring`, as GridSearchCV does."""
        metadata = self._routed("score", params | {"sample_weight": sample_weight})["scorer"]
        X, y = for_scoring(X), to_host(y)
        if self.scoring is None:
            mixin: Any = ClassifierMixin if is_classifier(self) else RegressorMixin
            return float(mixin.score(self, X, y, **metadata))
        return score_with(check_scoring(self, self.scoring), self._best(), X, y, **metadata)


class RegressorSearch(RegressorMixin, Search):
    score = Search.score


class ClassifierSearch(ClassifierMixin, Search):
    score = Search.score
    probability: bool

    def decision_function(self, X: Data) -> Floats:
        """Return the best estimator's decision values."""
        values: Floats = self._best().decision_function(X)
        return values

    def _has_probabilities(self) -> bool:
        return bool(final_step(getattr(self, "best_estimator_", self)).probability)

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Data) -> Floats:
        """Return the best estimator's probabilities. It needs ``probability=True``."""
        probabilities: Floats = self._best().predict_proba(X)
        return probabilities

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Data) -> Floats:
        """Return the logarithm of predict_proba."""
        logarithms: Floats = self._best().predict_log_proba(X)
        return logarithms
