"""SVC and NuSVC."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from .._bridge.inputs import as_labels, class_weights
from .._bridge.records import Data, Floats, LabelSpec
from .kernel_machine import KernelChoice, KernelMachine

_PARAMETERS = """
    class_weight : dict, "balanced" or None, default=None
        A weight for each class. "balanced" gives the classes equal total weight.
    multi_class : "ovo" or "ovr", default="ovo"
        A machine for each pair of classes, or for each class against the rest.
    decision_function_shape : "ovr" or "ovo", default="ovr"
        Whether decision_function has a column for each class or for each pair.
    break_ties : bool, default=False
        Whether a tied vote goes to the most confident class, and not the first.
    probability : bool, default=False
        Whether to calibrate predict_proba, by cross-validation. It never changes predict.
    random_state : int, RandomState or None, default=None
        Draws the folds of that calibration. Nothing else is random.
"""


class KernelClassifier(ClassifierMixin, KernelMachine):
    _documented = KernelMachine._documented | {"classifier": _PARAMETERS}
    class_weight: Mapping[Any, float] | str | None
    multi_class: str
    decision_function_shape: str
    break_ties: bool
    probability: bool
    random_state: int | np.random.RandomState | None

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit to samples X of the classes y. Weight k is k copies of a row, and 0 its absence."""
        self._fit(X, y, sample_weight)
        return self

    def _targets(self, y: Data, weights: Floats | None) -> dict[str, Any]:
        self.classes_, labels = as_labels(y, self)
        self.class_weight_ = class_weights(self.class_weight, self.classes_, labels, weights)
        seed = check_random_state(self.random_state).randint(2**31) if self._calibrates() else None
        return {"labels": LabelSpec(labels, self.class_weight_, self.multi_class == "ovr", seed)}

    def _publish(self) -> None:
        super()._publish()
        vars(self).pop("tie_order_", None)
        if order := self._model.tie_order():
            self.tie_order_ = np.array(order)
        self.probA_, self.probB_ = -np.array(self._model.sigmoids()).reshape(-1, 2).T
        if len(self.classes_) == 2:
            # With two classes, LIBSVM's sigmoid is for the first class and ours for the second.
            self.probB_ = -self.probB_

    def decision_function(self, X: Data) -> Floats:
        """Return decision values: (n_samples,) for two classes, positive for the second.

        More classes give (n_samples, n_classes), or a column for each pair with
        ``decision_function_shape="ovo"``.
        """
        self._fitted()
        if len(self.classes_) == 2:
            return self._predict(X, "decisions").ravel()
        if self.decision_function_shape == "ovr":
            return self._predict(X, "scores")
        if self._fit_params["multi_class"] == "ovr":
            raise ValueError("decision_function_shape='ovo' needs a fit with multi_class='ovo'")
        return self._predict(X, "decisions")

    def predict(self, X: Data) -> NDArray[Any]:
        """Return the class of each sample."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        labels = self._predict(X, "highest score" if self.break_ties else "labels")
        return self.classes_.take(labels.ravel().astype(np.intp))

    def _calibrates(self) -> bool:
        return bool(self.probability) and not isinstance(self.probability, str)

    def _has_probabilities(self) -> bool:
        if not (self._calibrates() or len(getattr(self, "probA_", ()))):
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Data) -> Floats:
        """Return the (n_samples, n_classes) probabilities. It needs ``probability=True``."""
        self._fitted()
        if not len(self.probA_):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self._predict(X, "probabilities")

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Data) -> Floats:
        """Return the logarithm of predict_proba."""
        with np.errstate(divide="ignore"):
            logarithms: Floats = np.log(self.predict_proba(X))
        return logarithms


class SVC(KernelClassifier):
    """Support vector classification.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin violation. ``inf`` is a hard margin, for separable classes.
    {classifier}
    {shared}
    """

    _formulation = "SVC"

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        warm_start: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
        class_weight: Mapping[Any, float] | str | None = None,
        multi_class: str = "ovo",
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        probability: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self._set_parameters(locals())


class NuSVC(KernelClassifier):
    """Support vector classification that controls the number of support vectors.

    Parameters
    ----------
    nu : float, default=0.5
        At least the share of margin errors, and at most the share of support vectors.
    {classifier}
    {shared}
    """

    _formulation = "NuSVC"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        warm_start: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
        class_weight: Mapping[Any, float] | str | None = None,
        multi_class: str = "ovo",
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        probability: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self._set_parameters(locals())
