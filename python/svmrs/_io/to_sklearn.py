"""Fitted scikit-learn estimators. Nothing else in the package touches its private attributes."""

import copy
import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn
from sklearn import svm
from sklearn.base import BaseEstimator, is_classifier, is_regressor

from .._bridge.parameters import LIBSVM_KERNELS
from .._bridge.records import Data, Floats
from .._bridge.several_targets import refuse_several_targets
from .persistence import in_tie_order

_TWINS = {"SVDD": "OneClassSVM", "QuantileSVR": "SVR"}
"""For a machine that scikit-learn lacks, the one that predicts in the same way."""
_PROBES = 32
_COUPLING_ERROR = 0.03
"""scikit-learn couples pairwise probabilities by an iteration that it stops early."""


def to_sklearn(source: Any) -> BaseEstimator:
    refuse_several_targets(source)
    kernel_machine = hasattr(source, "support_")
    if kernel_machine:
        _check_expressible(source)
        _warn_of_ties(source)
        source = in_tie_order(source)
    elif hasattr(source, "probA_"):
        raise ValueError("scikit-learn's LinearSVC has no probabilities; fit without them")
    try:
        # The warnings would be about the stand-in fit and the probes, and not the caller's.
        with warnings.catch_warnings(action="ignore"):
            twin: BaseEstimator = _kernel_twin(source) if kernel_machine else _linear_twin(source)
            for name in ("classes_", "n_features_in_", "feature_names_in_", "n_iter_"):
                if hasattr(source, name):
                    setattr(twin, name, copy.copy(getattr(source, name)))
            _compare(source, twin)
    except Exception as error:
        raise RuntimeError(
            f"to_sklearn could not reproduce this {type(source).__name__} in scikit-learn "
            f"{sklearn.__version__}: {error}"
        ) from error
    return twin


def _check_expressible(source: Any) -> None:
    outline = source._model.outline()
    if source._function is not None or outline.kernel not in LIBSVM_KERNELS:
        kernel = source._function[0] if source._function else outline.kernel
        known = ", ".join(LIBSVM_KERNELS)
        raise ValueError(f"scikit-learn has no kernel {kernel!r}; it has {known}")
    if source._model.has_own_term():
        raise ValueError("scikit-learn has no SVDD; only one with the RBF kernel is a OneClassSVM")
    if outline.one_vs_rest and len(outline.present) > 2:
        raise ValueError("scikit-learn's SVC is one-vs-one; fit with multi_class='ovo'")
    if outline.present and not len(source.n_support_):
        raise ValueError("scikit-learn needs vectors that each belong to a class")
    if not all(outline.present):
        raise ValueError("scikit-learn cannot hold a class of zero weight; fit without its rows")


def _warn_of_ties(source: Any) -> None:
    if len(getattr(source, "classes_", ())) > 2 and source.break_ties:
        warnings.warn(
            "scikit-learn keeps break_ties=True, but skl2onnx ignores it and gives a tied vote to "
            "the first class; in ONNX, take the class of the highest score instead of the label",
            stacklevel=4,
        )
    if hasattr(source, "tie_order_"):
        warnings.warn(
            "scikit-learn gives a tied vote to the first of classes_, so to predict the same the "
            "export has them in the LIBSVM file's order, as do its columns of scores and "
            "probabilities. Scorers such as roc_auc_ovr need them sorted: score the svmrs model",
            stacklevel=4,
        )


def _shared_parameters(source: Any, twin: Any) -> dict[str, Any]:
    """The parameters that mean the same in both, where scikit-learn accepts their values."""
    ours = source.get_params(deep=False)
    names = ours.keys() & twin.get_params().keys() - {"verbose", "probability"}
    unset = {"cache_size": None, "intercept_scaling": None, "max_iter": -1}
    return {k: copy.deepcopy(ours[k]) for k in names if k not in unset or ours[k] != unset[k]}


def _kernel_twin(source: Any) -> Any:
    model = source._model
    outline = model.outline()
    twin = getattr(svm, _TWINS.get(outline.estimator, outline.estimator))(kernel="linear")
    calibrated = bool(model.sigmoids())
    if calibrated:
        twin.set_params(probability=True)
    # A stand-in fit sets whichever private attributes this release of scikit-learn expects.
    twin.fit(np.arange(10.0)[:, None], np.arange(10) // 5)
    gamma, linear = outline.gamma or 0.0, outline.kernel == "linear"
    twin.set_params(**_shared_parameters(source, twin))
    twin.set_params(kernel=outline.kernel, degree=outline.degree, gamma=gamma, coef0=outline.coef0)

    coefficients, intercepts = model.dual_coefficients(), model.intercepts()
    if linear:
        # scikit-learn's linear kernel has no constant, so its effect moves to the intercept.
        # It has one only in a one-class model, since other models' coefficients sum to zero.
        intercepts += outline.coef0 * coefficients.sum() * (outline.estimator == "OneClassSVM")
    twin._sparse = sp.issparse(source.support_vectors_)
    twin.support_vectors_ = source.support_vectors_.copy()
    if twin._sparse:
        twin.support_vectors_ = sp.csr_matrix(twin.support_vectors_)
        coefficients = _fully_stored(coefficients)
    twin.support_, twin.shape_fit_ = model.support(), source.shape_fit_
    if len(twin.support_) < coefficients.shape[1]:
        # Free centres are no training rows, but scikit-learn counts its vectors by these.
        twin.support_ = np.arange(coefficients.shape[1], dtype=np.int32)
    # With two classes, scikit-learn stores LIBSVM's sign, which is positive for the first.
    sign = -1.0 if len(outline.present) == 2 else 1.0
    twin.dual_coef_, twin._dual_coef_ = coefficients, sign * coefficients
    twin.intercept_, twin._intercept_ = intercepts, sign * intercepts
    if not is_regressor(source):
        # A decision of exactly zero goes to that class here, but to the other in LIBSVM.
        # scikit-learn predicts from the private intercepts, and skl2onnx reads the public ones.
        twin._intercept_ = sign * intercepts + model.tie_margins()
        twin.intercept_ = sign * _keeping_ties_in_float32(twin._intercept_)
    twin._gamma, twin.fit_status_ = gamma, source.fit_status_
    twin._n_support = np.resize(model.support_counts(), max(2, len(outline.present)))
    if is_classifier(source):
        twin.class_weight_ = source.class_weight_.copy()
        twin._probA, twin._probB = source.probA_.copy(), source.probB_.copy()
    elif not is_regressor(source):
        twin.offset_ = source.offset_.copy()
    return twin


def _keeping_ties_in_float32(intercepts: Floats) -> Floats:
    """LIBSVM's intercepts, moved by a few roundoffs so that float32 keeps each tie on its side.

    An intercept that includes a tie margin needs more digits than float32 has, and its ties are
    positive. A round one is from a LIBSVM file, whose ties are negative. None changes its sign,
    which decides the rows that are far from every support vector.
    """
    single = np.finfo(np.float32)
    side = np.where(intercepts == intercepts.astype(np.float32), -1.0, 1.0)
    sizes = np.abs(intercepts + side * 4 * float(single.eps) * np.abs(intercepts))
    moved: Floats = np.where(intercepts > 0, 1.0, -1.0) * np.maximum(sizes, float(single.tiny))
    return moved


def _fully_stored(values: Floats) -> Data:
    """scikit-learn reads the data of sparse coefficients as if it were the dense table."""
    matrix = sp.csr_matrix(np.ones_like(values))
    matrix.data = values.ravel()
    return matrix


def _linear_twin(source: Any) -> Any:
    twin: Any = svm.LinearSVC() if is_classifier(source) else svm.LinearSVR()
    twin.set_params(**_shared_parameters(source, twin))
    twin.coef_, twin.intercept_ = source.coef_.copy(), np.array(source.intercept_)
    return twin


def _compare(source: Any, twin: Any) -> None:
    probes = _probes(source)
    method = "predict" if is_regressor(source) else "decision_function"
    # Rounding can flip a vote near zero, so compare the pairs' decisions instead.
    source, twin = copy.copy(source), copy.copy(twin)
    if hasattr(source, "decision_function_shape"):
        source.decision_function_shape = twin.decision_function_shape = "ovo"
    ours, theirs = getattr(source, method)(probes), getattr(twin, method)(probes)
    scale = max(np.abs(ours).max(), np.abs(source.intercept_).max(), 1.0)
    if ours.shape != theirs.shape or not np.abs(ours - theirs).max() <= 1e-6 * scale:
        raise ValueError(f"its {method} differs; if X is far from the origin, scale it")
    if len(getattr(source, "probA_", ())):
        error = np.abs(source.predict_proba(probes) - twin.predict_proba(probes)).max()
        if not error <= _COUPLING_ERROR:
            raise ValueError(f"its predict_proba differs by {error:.2g}")


def _probes(source: Any) -> Data:
    """Some support vectors, near which every term counts; failing those, random rows."""
    vectors = getattr(source, "support_vectors_", np.empty((0, 0)))
    if vectors.shape[0]:
        return vectors[:: -(-vectors.shape[0] // _PROBES)]
    rows = max(1, min(_PROBES, 2**22 // source.n_features_in_))
    return np.random.default_rng(0).random((rows, source.n_features_in_))
