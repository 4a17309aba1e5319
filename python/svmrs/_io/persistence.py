"""Saved estimators: the core's model, with a JSON description of the estimator around it."""

import copy
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .. import _core
from .._bridge.inputs import as_sparse, shape_of
from .._bridge.records import Floats
from .._bridge.several_targets import has_several_targets, refuse_several_targets
from .._estimators.base import Estimator
from .._estimators.classifiers import SVC, NuSVC
from .._estimators.clustering import SupportVectorClustering
from .._estimators.kernel_machine import KernelMachine
from .._estimators.linear import LinearSVC, LinearSVR
from .._estimators.one_class import SVDD, OneClassSVM
from .._estimators.one_class_search import OneClassSVMCV
from .._estimators.regressors import SVR, NuSVR, QuantileSVR
from .._explain.fitted import Fitted, advice_to_import
from .._pipeline.steps import operations_of
from .._selection.estimators import SVCCV, SVRCV, LinearSVCCV, LinearSVRCV
from .files import FilePath, reading, write
from .json_codec import decode, decode_attributes, encode, encode_parameters, fitted_attributes
from .saved_steps import describe_step, restore_step

ESTIMATORS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(SVC, NuSVC, SVR, NuSVR, QuantileSVR, OneClassSVM, SVDD, LinearSVC, LinearSVR),
        *(SVCCV, SVRCV, LinearSVCCV, LinearSVRCV, OneClassSVMCV, SupportVectorClustering),
    )
}
_BESIDE_THE_MODEL = (
    *("classes_", "class_weight_", "feature_names_in_", "n_features_in_", "shape_fit_"),
    *("density_marks_", "laplace_scale_", "compression_", "n_outputs_"),
    *("best_index_", "best_params_", "cv_results_", "nu_", "training_scores_"),
)
"""The attributes of a kernel machine that do not follow from the core's model."""


def save(model: Any, path: FilePath) -> None:
    """Write a fitted estimator or pipeline to a file that every later release can `load`.

    The file is replaced in one step, and compressed if its name ends in .gz, .bz2 or .xz. It
    holds no code, so a kernel that is a Python function is refused, and so is a pipeline's step
    other than scikit-learn's usual numeric ones; pickle such a model.
    """
    description = json.dumps(
        _describe(model), allow_nan=False, separators=(",", ":"), sort_keys=True
    )
    fitted = Fitted(_with_ball(model), allows_several_targets=True)
    labels = [str(label) for label in getattr(fitted.svm, "classes_", np.empty(0)).tolist()]
    if has_several_targets(fitted.svm):
        labels = []
    core_model, operations = fitted.core, operations_of(fitted.steps)
    if operations:
        core_model = _core.with_steps(core_model, operations)
    write(path, _core.pack(core_model, labels, description))


def _with_ball(model: Any) -> Any:
    """The model with its SVDD in the place of a clusterer. That is what the core stores of one."""
    if isinstance(model, Pipeline):
        *earlier, (name, last) = model.steps
        return Pipeline([*earlier, (name, _with_ball(last))])
    return model.svdd_ if isinstance(model, SupportVectorClustering) else model


def load(path: FilePath) -> Any:
    """Return the estimator or pipeline that `save` wrote. It runs no code from the file.

    A file that is truncated, corrupt or from a later format raises a ValueError that says so.
    """
    with reading(path) as content:
        model, description = _core.unpack(content)
        if not description:
            raise ValueError("the file has a bare model of the Rust crate, and no estimator")
        try:
            # In Python the pipeline's own classes carry out the steps.
            bare, projections = _core.with_steps(model, []), iter(_core.projections(model))
            return _restore(json.loads(description), bare, projections)
        except Exception as error:
            raise ValueError(f"the estimator's description is invalid ({error!r})") from None


def predictor(model: Any) -> Any:
    if not isinstance(model, Estimator):
        raise TypeError(f"expected a fitted estimator of svmrs, and got a {type(model).__name__}")
    svm = model._predictor()
    refuse_several_targets(svm)
    return svm


def with_model(machine: KernelMachine, model: _core.Model) -> KernelMachine:
    """Completes an estimator that has its parameters and the attributes beside the model."""
    vars(machine).update(_model=model, _function=None)
    machine._publish()
    return machine


def in_tie_order(machine: Any) -> Any:
    """An estimator that predicts the same, and gives a tied vote to the first of its classes_."""
    if not hasattr(machine, "tie_order_"):
        return machine
    listed, order = copy.copy(machine), machine.tie_order_
    listed.classes_, listed.class_weight_ = machine.classes_[order], machine.class_weight_[order]
    return with_model(listed, machine._model.renumbered(order.tolist()))


def _describe(estimator: Any) -> dict[str, Any]:
    name = type(estimator).__name__
    if isinstance(estimator, Pipeline):
        *earlier, (last_name, last) = estimator.steps
        steps = [[step_name, describe_step(step)] for step_name, step in earlier]
        return {"steps": steps, "last": [last_name, _describe(last)]}
    if not isinstance(estimator, Estimator):
        advice = "; save its best_estimator_" if hasattr(estimator, "best_estimator_") else ""
        advice += advice_to_import(estimator)
        raise TypeError(f"expected a fitted estimator of svmrs, and got a {name}{advice}")
    check_is_fitted(estimator)
    if type(estimator) is not ESTIMATORS.get(name):
        raise TypeError(f"save holds no code, so it cannot hold the subclass {name}; use pickle")
    fitted = fitted_attributes(estimator)
    # Timings differ from run to run, and equal models should give equal files.
    fitted.pop("fit_stats_", None)
    description: dict[str, Any] = {"estimator": name}
    if isinstance(estimator, KernelMachine):
        if estimator._function is not None:
            raise TypeError(
                f"save holds no code, so it cannot hold the kernel {estimator._function[0]!r}; "
                "use a built-in or precomputed kernel, or pickle"
            )
        fitted = {key: fitted[key] for key in _BESIDE_THE_MODEL if key in fitted}
    elif isinstance(estimator, SupportVectorClustering):
        description["ball"] = _describe(fitted.pop("svdd_"))
    elif "best_estimator_" in fitted:
        description["best"] = _describe(fitted.pop("best_estimator_"))
    else:
        del fitted["coef_"]
    description["attributes"] = {key: encode(value) for key, value in fitted.items()}
    current = estimator.get_params(deep=False)  # type: ignore[no-untyped-call]
    description["parameters"] = encode_parameters(current, warn=True)
    description["fit_parameters"] = encode_parameters(estimator._fit_params, warn=False)
    return description


def _restore(description: dict[str, Any], model: _core.Model, projections: Iterator[Floats]) -> Any:
    if "steps" in description:
        steps = [(name, restore_step(step, projections)) for name, step in description["steps"]]
        last_name, last = description["last"]
        return Pipeline([*steps, (last_name, _restore(last, model, projections))])
    name = description["estimator"]
    if name not in ESTIMATORS:
        raise ValueError(f"there is no estimator named {name!r}; upgrade svmrs")
    estimator = ESTIMATORS[name]()
    defaults: dict[str, Any] = estimator.get_params(deep=False)

    # A parameter that a release has added keeps its default, and one that it lacks is ignored.
    def parameters(saved: dict[str, Any]) -> dict[str, Any]:
        return defaults | {key: decode(saved[key]) for key in defaults if key in saved}

    vars(estimator).update(parameters(description["parameters"]))
    estimator._fit_params = parameters(description["fit_parameters"])
    vars(estimator).update(decode_attributes(description["attributes"]))
    if "ball" in description:
        estimator.svdd_ = _restore(description["ball"], model, projections)
        return estimator
    if "best" in description:
        estimator.best_estimator_ = _restore(description["best"], model, projections)
        return estimator
    outline = model.outline()
    has_classes = is_classifier(estimator) and not has_several_targets(estimator)
    classes = len(estimator.classes_) if has_classes else 0
    targets = 1 if outline.present else len(model.intercepts())
    sizes = estimator.n_features_in_, classes, vars(estimator).get("n_outputs_", 1)
    if sizes != (outline.width, len(outline.present), targets):
        raise ValueError("its features or classes are not those of the model")
    if isinstance(estimator, KernelMachine):
        if estimator._formulation != outline.estimator:
            raise ValueError(f"the model is that of a {outline.estimator}")
        return with_model(estimator, model)
    # Format version 1 held the weights as support vectors.
    weights = model.support_vectors()
    weights = model.weights() if weights is None else weights
    if weights is None or shape_of(weights)[0] != len(model.intercepts()):
        raise ValueError("the model is not a set of weight vectors")
    coef = as_sparse(weights) if isinstance(weights, tuple) else np.asfortranarray(weights)
    estimator.coef_ = coef if is_classifier(estimator) or targets > 1 else coef[0]
    estimator._certificate = model.certificate()
    return estimator
