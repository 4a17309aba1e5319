"""SVC and NuSVC."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import ClassifierTags, Tags

from .._bridge.inputs import as_labels, class_weights
from .._bridge.records import Data, Floats, LabelSpec
from .._bridge.several_targets import has_columns, has_several_targets, several_labels
from .._device.libraries import to_host
from .._device.rows import beside, for_scoring
from .kernel_machine import KernelChoice, KernelMachine
from .probabilities import CalibratedMixin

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


class KernelClassifier(CalibratedMixin, KernelMachine):
    _documented = KernelMachine._documented | {"classifier": _PARAMETERS}
    class_weight: Mapping[Any, float] | str | None
    multi_class: str
    decision_function_shape: str
    break_ties: bool

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit to samples X of the classes y. Weight k is k copies of a row, and 0 its absence."""
        self._fit(X, y, sample_weight)
        return self

    def _targets(self, y: Data, weights: Floats | None) -> dict[str, Any]:
        self.classes_, labels = as_labels(y, self)
        self.class_weight_ = class_weights(self.class_weight, self.classes_, labels, weights)
        seed = self._calibration_seed()
        return {"labels": LabelSpec(labels, self.class_weight_, self.multi_class == "ovr", seed)}

    def _publish(self) -> None:
        super()._publish()
        vars(self).pop("tie_order_", None)
        if order := self._model.tie_order():
            self.tie_order_ = np.array(order)
        self.probA_, self.probB_ = -np.array(self._model.sigmoids()).reshape(-1, 2).T
        if len(self.probB_) == 1:
            # With two classes, LIBSVM's sigmoid is for the first class and ours for the second.
            self.probB_ = -self.probB_

    def decision_function(self, X: Data) -> Floats:
        """Return decision values: (n_samples,) for two classes, positive for the second.

        More classes give (n_samples, n_classes), or a column for each pair with
        ``decision_function_shape="ovo"``.
        """
        return beside(X, self._decisions(X))

    def _decisions(self, X: Data) -> Floats:
        self._fitted()
        if has_several_targets(self):
            return self._predict(X, "decisions")
        if len(self.classes_) == 2:
            return self._predict(X, "decisions").ravel()
        if self.decision_function_shape == "ovr":
            return self._predict(X, "scores")
        if self._fit_params["multi_class"] == "ovr":
            raise ValueError("decision_function_shape='ovo' needs a fit with multi_class='ovo'")
        return self._predict(X, "decisions")

    def predict(self, X: Data) -> NDArray[Any]:
        """Return the class of each sample, or an indicator of its labels."""
        if has_several_targets(self):
            return beside(X, (self._predict(X, "decisions") > 0).astype(int))
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        labels = self._predict(X, "highest score" if self.break_ties else "labels")
        return beside(X, self.classes_.take(labels.ravel().astype(np.intp)))

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the share of the samples whose class is predicted correctly."""
        mixin: Any = super()
        return float(mixin.score(for_scoring(X), to_host(y), to_host(sample_weight)))

    def _probabilities(self, X: Data) -> Floats:
        return self._predict(X, "probabilities")


class SVC(KernelClassifier):
    """Support vector classification.

    y may be a multilabel indicator. Each label then has its own machine, on one kernel matrix.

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

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.classifier_tags = ClassifierTags(multi_label=True)
        return tags

    def _targets(self, y: Data, weights: Floats | None) -> dict[str, Any]:
        if not has_columns(y):
            vars(self).pop("n_outputs_", None)
            return super()._targets(y, weights)
        several = several_labels(self, y, weights, self._calibration_seed())
        self.class_weight_ = np.array([label.class_weights for label in several])
        return {"several": several}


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
