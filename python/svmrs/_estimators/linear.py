"""LinearSVC, LinearSVR and l1_min_c."""

import time
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.utils import ClassifierTags, Tags, check_array
from sklearn.utils.validation import check_is_fitted

from .. import _core
from .._bridge.inputs import (
    as_labels,
    as_numbers,
    as_sparse,
    as_table,
    as_values,
    as_weights,
    class_weights,
    features,
    shape_of,
)
from .._bridge.parameters import BOOLEAN, NONE, POSITIVE, RULES, check_parameters, one_of
from .._bridge.records import Data, Floats, LabelSpec, LinearTask, Run, Table
from .._bridge.several_targets import has_several_targets, several_labels, several_values
from .._device.rows import on_host
from .._migrations import linear_certificate
from .base import Estimator
from .probabilities import CalibratedMixin

_PARAMETERS = """
    C : float, default=1.0
        The cost of a unit of loss.
    tol : float, default=1e-4
        The duality gap, as a share of the objective, that counts as converged.
    fit_intercept : bool, default=True
        Whether there is an intercept.
    intercept_scaling : float or None, default=None
        None leaves the intercept unpenalised. A number makes it the penalised weight of a
        constant feature of that value, as in scikit-learn and LIBLINEAR.
    warm_start : bool, default=False
        Whether a refit may start from the last solution. The optimum is the same.
    max_iter : int, default=1000
        The most epochs and Newton steps for each problem; -1 is no limit. Under the L1 penalty,
        ten epochs count as one.
    {running}
    dual, random_state
        They have no effect on the weights: the method follows the data, and is not random.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,), (1, n_features) or (n_classes, n_features)
        The weights: for regression, two classes, or more.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The constant of each decision function.
    objective_, duality_gap_ : float
        The primal objective, and a bound on its distance from the optimum, summed over problems.
    n_iter_ : int
        The most epochs and Newton steps that a problem took.
    {stats}
"""

_RULES = RULES | {
    "C": POSITIVE,
    "dual": one_of("auto") | BOOLEAN,
    "fit_intercept": BOOLEAN,
    "intercept_scaling": NONE | POSITIVE,
    "multi_class": one_of("ovr", "crammer_singer"),
    "penalty": one_of("l1", "l2"),
}


class LinearMachine(Estimator):
    _documented = Estimator._documented | {"shared": _PARAMETERS}
    C: float
    loss: str
    warm_start: bool
    fit_intercept: bool
    intercept_scaling: float | None

    def _fit(self, X: Data, y: Data, sample_weight: Data) -> None:
        with self._fitting() as run:
            task = self._task(X, y, sample_weight)
            task = task._replace(
                start=self._model() if self.warm_start and "coef_" in vars(self) else None
            )
            fit = _fit_each(task, run) if task.several else _core.fit_linear(task, run)
            self.coef_: Data = fit.weights.T if task.values is None else fit.weights.ravel()
            self.intercept_, self.n_iter_ = fit.intercepts, fit.iterations
            self._keep_sigmoids(fit.sigmoids)
            self._certificate = certificate = fit.certificate
            self.objective_, self.duality_gap_ = certificate.objective, certificate.duality_gap
        reached = f"a relative duality gap of {certificate.violation:.3g}"
        self._warn_unless_converged(certificate.status, reached)

    def _task(self, X: Data, y: Data, sample_weight: Data) -> LinearTask:
        """The fit as the core reads it."""
        table = features(self, X, reset=True)
        rows = shape_of(table)[0]
        weights = as_weights(sample_weight, rows)
        return LinearTask(
            table=table,
            weights=weights,
            c=self.C,
            squared=self.loss.startswith("squared"),
            fit_intercept=bool(self.fit_intercept),
            intercept_scaling=self.intercept_scaling,
            tol=self.tol,
            max_iter=self._iteration_limit(),
            **self._targets(y, weights),
        )

    def _targets(self, y: Data, weights: Floats | None) -> dict[str, Any]:
        """The fields of the task that depend on the kind of target."""
        raise NotImplementedError

    def _keep_sigmoids(self, sigmoids: list[tuple[float, float]]) -> None:
        vars(self).pop("probA_", None)
        vars(self).pop("probB_", None)
        if sigmoids:
            self.probA_, self.probB_ = -np.array(sigmoids).T

    def _dense_coef(self) -> Data:
        if "coef_" not in vars(self):
            check_is_fitted(self)
        return self.coef_.toarray() if hasattr(self.coef_, "toarray") else self.coef_

    def _model(self) -> tuple[Floats, Floats]:
        """The weights and intercepts as the core reads them. Callers may have edited either."""
        weights = np.atleast_2d(self._dense_coef())
        # Either order is read in place.
        if weights.flags.f_contiguous:
            weights = as_numbers(weights.T, "coef_").T
        else:
            weights = as_numbers(weights, "coef_")
        return weights, np.zeros(len(weights)) + self.intercept_

    def _core_model(self) -> _core.Model:
        weights = as_table(self.coef_ if self.coef_.ndim == 2 else self.coef_[None])
        return self._core_model_of(weights, np.zeros(shape_of(weights)[0]) + self.intercept_)

    def _core_model_of(self, weights: Table, intercepts: Floats) -> _core.Model:
        given = self._fit_params
        certificate = vars(self).get("_certificate") or linear_certificate(self)
        sigmoids = (
            list(zip(-self.probA_, -self.probB_, strict=True)) if "probA_" in vars(self) else []
        )
        return _core.linear_model(
            weights,
            intercepts.tolist(),
            given["C"],
            given.get("epsilon"),
            certificate,
            sigmoids,
            has_several_targets(self),
        )

    def _decisions(self, X: Data) -> Floats:
        model, run = self._model(), self._run()
        decisions = _core.linear_decisions(features(self, X, reset=False), model, run)
        return decisions.ravel() if decisions.shape[1] == 1 else decisions


def _fit_each(task: LinearTask, run: Run) -> Any:
    """A fit for each of several targets, in the form of one."""
    fits, deadline = [], time.monotonic() + (run.max_time or 0)
    for target in task.several:
        own: dict[str, Any] = {"labels" if isinstance(target, LabelSpec) else "values": target}
        left = run.max_time and max(deadline - time.monotonic(), 1e-9)
        fits.append(_core.fit_linear(task._replace(start=None, **own), run._replace(max_time=left)))
    certificates = [fit.certificate for fit in fits]
    worst = max(certificates, key=lambda own: (int(own.status), own.violation))
    objective, gap = np.sum([(own.objective, own.duality_gap) for own in certificates], axis=0)
    return SimpleNamespace(
        weights=np.hstack([fit.weights for fit in fits]),
        intercepts=np.concatenate([fit.intercepts for fit in fits]),
        iterations=max(fit.iterations for fit in fits),
        certificate=_core.Certificate(
            worst.status, worst.violation, objective, gap, worst.iterations
        ),
        sigmoids=[sigmoid for fit in fits for sigmoid in fit.sigmoids],
    )


class LinearSVC(CalibratedMixin, LinearMachine):
    """Linear support vector classification, at a cost that is linear in the data.

    y may be a multilabel indicator, and each label then has its own row of weights.

    Parameters
    ----------
    penalty : "l2" or "l1", default="l2"
        ½‖w‖², or ‖w‖₁, which sets many weights to zero.
    loss : "squared_hinge" or "hinge", default="squared_hinge"
        Either goes with either penalty.
    multi_class : "ovr" or "crammer_singer", default="ovr"
        Each class against the rest, or one joint problem, which ignores penalty and loss.
    class_weight : dict, "balanced" or None, default=None
        A factor on C for each class. "balanced" gives the classes equal total weight.
    probability : bool, default=False
        Whether to calibrate predict_proba, by cross-validation on folds that random_state draws.
        It never changes predict.
    {shared}
    probA_, probB_ : ndarray of shape (1,) or (n_classes,)
        If it is calibrated, a decision value f has the probability 1 / (1 + exp(A f + B)).
    """

    _rules = _RULES | {"loss": one_of("hinge", "squared_hinge")}
    penalty: str
    multi_class: str
    class_weight: Mapping[Any, float] | str | None

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        C: float = 1.0,
        multi_class: str = "ovr",
        class_weight: Mapping[Any, float] | str | None = None,
        probability: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float | None = None,
        warm_start: bool = False,
        max_iter: int = 1000,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
        dual: str | bool = "auto",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self._set_parameters(locals())

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit to samples X of the classes y. Weight k is k copies of a row, and 0 its absence."""
        self._fit(X, y, sample_weight)
        return self

    def _targets(self, y: Data, weights: Floats | None) -> dict[str, Any]:
        joint, seed = self.multi_class == "crammer_singer", self._calibration_seed()
        fields = {"crammer_singer": joint, "l1": self.penalty == "l1" and not joint}
        if several := several_labels(self, y, weights, seed):
            return {**fields, "several": several}
        self.classes_, labels = as_labels(y, self)
        factors = class_weights(self.class_weight, self.classes_, labels, weights)
        return {**fields, "labels": LabelSpec(labels, factors, True, seed)}

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.classifier_tags = ClassifierTags(multi_label=True)
        return tags

    def _probabilities(self, X: Data) -> Floats:
        # A model would copy the weights, so one that has none reads the decision values.
        zeros = np.zeros(len(self.probA_))
        reader, decisions = self._core_model_of(zeros[:, None], zeros), self._decisions(X)
        return reader.read_sums(np.atleast_2d(decisions.T), "probabilities", self._run())

    def decision_function(self, X: Data) -> Floats:
        """Return (n_samples,) values, positive for the second of two classes, or one a class."""
        return self._decisions(X)

    def predict(self, X: Data) -> NDArray[Any]:
        """Return the class of each sample."""
        values = self._decisions(X)
        if has_several_targets(self):
            return (values > 0).astype(int)
        chosen: NDArray[np.intp] = (
            values.argmax(1) if values.ndim == 2 else (values > 0).astype(np.intp)
        )
        return self.classes_.take(chosen)

    def sparsify(self) -> Self:
        """Store coef_ as a CSR matrix."""
        self.coef_ = as_sparse(self._dense_coef())
        return self

    def densify(self) -> Self:
        """Store coef_ as an array."""
        self.coef_ = self._dense_coef()
        return self


class LinearSVR(RegressorMixin, LinearMachine):
    """Linear support vector regression, at a cost that is linear in the data.

    y may have a column for each of several targets, and each then has its own row of weights.

    Parameters
    ----------
    epsilon : float, default=0.0
        The half-width of the tube within which errors cost nothing.
    loss : "epsilon_insensitive" or "squared_epsilon_insensitive", default="epsilon_insensitive"
        How the cost grows outside the tube.
    {shared}
    """

    _rules = _RULES | {"loss": one_of("epsilon_insensitive", "squared_epsilon_insensitive")}
    epsilon: float

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        loss: str = "epsilon_insensitive",
        C: float = 1.0,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float | None = None,
        warm_start: bool = False,
        max_iter: int = 1000,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
        dual: str | bool = "auto",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self._set_parameters(locals())

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit to samples X with targets y. Weight k is k copies of a row, and 0 its absence."""
        self._fit(X, y, sample_weight)
        return self

    def _targets(self, y: Data, weights: Floats | None) -> dict[str, Any]:
        several = several_values(self, y)
        targets = {"several": several} if several else {"values": as_values(y, self)}
        return {**targets, "epsilon": self.epsilon}

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.target_tags.multi_output = True
        return tags

    def predict(self, X: Data) -> Floats:
        """Return the prediction for each sample."""
        return self._decisions(X)


def l1_min_c(
    X: Data,
    y: Data,
    *,
    loss: str = "squared_hinge",
    fit_intercept: bool = True,
    intercept_scaling: float | None = None,
) -> float:
    """Return the C up to which an L1-penalised classifier has only zero weights.

    `loss` is "squared_hinge", for LinearSVC, or "log", for logistic regression. The other
    parameters are those of LinearSVC.
    """
    given = {"loss": loss, "fit_intercept": fit_intercept, "intercept_scaling": intercept_scaling}
    check_parameters("l1_min_c", given, _RULES | {"loss": one_of("squared_hinge", "log")})
    X = check_array(on_host(X, "l1_min_c"), accept_sparse=["csr", "csc"], input_name="X")
    classes, labels = as_labels(y, l1_min_c)
    if len(labels) != X.shape[0]:
        raise ValueError(f"y has {len(labels)} values, but X has {X.shape[0]} samples")
    # The weights stay zero while the loss's gradient at w = 0 is within the penalty's, which is 1.
    largest = 0.0
    for positive in range(len(classes)):
        signs = np.where(labels == positive, 1.0, -1.0)
        if fit_intercept and intercept_scaling is None:
            signs -= signs.mean()
        elif fit_intercept and intercept_scaling:
            largest = max(largest, abs(intercept_scaling * signs.sum()))
        largest = max(largest, np.abs(X.T @ signs).max())
    if largest == 0:
        raise ValueError("Ill-posed l1_min_c calculation: every C gives zero weights for this data")
    return float((0.5 if loss == "squared_hinge" else 2.0) / largest)
