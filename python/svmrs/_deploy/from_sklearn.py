"""Imports the fitted models of sklearn.svm."""

import copy
import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import svm
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from .. import _core
from .._bridge.inputs import as_table
from .._bridge.records import Data, Floats, named_kernel
from .._estimators.base import Estimator
from .._explain.fitted import dense
from .._io.persistence import ESTIMATORS, with_model
from .assembly import Parts, with_last_step

_KINDS = (svm.SVC, svm.NuSVC, svm.SVR, svm.NuSVR, svm.OneClassSVM, svm.LinearSVC, svm.LinearSVR)
_COPIED = ("classes_", "class_weight_", "feature_names_in_", "n_features_in_", "shape_fit_")


def from_sklearn(model: Any) -> Any:
    """Return the svmrs estimator that predicts as a fitted model of ``sklearn.svm`` does.

    A pipeline gives a copy that ends in that estimator, and a search gives its best estimator.
    Nothing is fitted again, so the result has no certificate.
    """
    return with_last_step(model, _imported)


def _imported(source: Any) -> Any:
    if isinstance(source, Estimator):
        return copy.deepcopy(source)
    # A subclass may predict in its own way.
    if type(source) not in _KINDS:
        raise TypeError(
            f"from_sklearn takes {', '.join(kind.__name__ for kind in _KINDS)} of sklearn.svm, "
            f"or a pipeline or search that ends in one; got {type(source).__module__}."
            f"{type(source).__name__}"
        )
    check_is_fitted(source)
    estimator = ESTIMATORS[type(source).__name__]()
    ours = estimator.get_params()
    estimator.set_params(**copy.deepcopy({k: v for k, v in vars(source).items() if k in ours}))
    for name in _COPIED:
        if hasattr(source, name):
            setattr(estimator, name, copy.copy(getattr(source, name)))
    if "probability" in ours:
        estimator.probability = hasattr(source, "predict_proba")
    estimator._fit_params = estimator.get_params()
    if hasattr(source, "kernel"):
        return with_model(estimator, _kernel_model(source, estimator))
    coef = copy.deepcopy(source.coef_)
    estimator.coef_, estimator.n_iter_ = coef, source.n_iter_
    # Without an intercept, scikit-learn keeps one plain zero.
    estimator.intercept_ = np.zeros(coef.shape[0] if coef.ndim == 2 else 1) + source.intercept_
    estimator.objective_ = estimator.duality_gap_ = np.nan
    return estimator


def _kernel_model(source: Any, estimator: Any) -> _core.Model:
    if callable(source.kernel):
        raise ValueError("from_sklearn cannot import a kernel that is a Python function")
    classes = len(getattr(source, "classes_", ()))
    if classes and len(source.n_support_) != classes:
        raise ValueError(
            "scikit-learn left a class of zero weight out of this model, and mixes up its labels; "
            "fit it again without that class's rows"
        )
    # The gamma that "scale" stood for has no public name.
    kernel = named_kernel(source.kernel, float(source._gamma), source.degree, source.coef0)
    parts = Parts(
        formulation=estimator._formulation_spec(),
        kernel=kernel,
        vectors=None if kernel is None else _vectors(source),
        coefficients=as_table(_coefficients(source, classes)),
        intercepts=source.intercept_.tolist(),
        sigmoids=_sigmoids(source, classes).tolist() if hasattr(source, "predict_proba") else (),
        present=[True] * classes,
        support_counts=source.n_support_.tolist() if classes else (),
        support=source.support_.tolist(),
        training_rows=source.shape_fit_[0],
    )
    model = _core.assemble(parts)
    if is_regressor(source) or (classes > 2 and source.break_ties):
        return model
    # LIBSVM gives a decision of exactly zero to the other side than svmrs does. scikit-learn's
    # own count of the votes, for break_ties, agrees with svmrs.
    side = 1.0 if is_classifier(source) and classes == 2 else -1.0
    intercepts = source.intercept_ + side * model.tie_margins()
    return _core.assemble(parts._replace(intercepts=intercepts.tolist()))


def _vectors(source: Any) -> Data:
    if len(source.support_):
        return as_table(source.support_vectors_)
    return np.empty((0, source.n_features_in_))


def _coefficients(source: Any, classes: int) -> Data:
    if not len(source.support_):
        return np.zeros((len(source.intercept_), 1))
    table = dense(source.dual_coef_)
    return _by_pair(table, source.n_support_) if classes > 2 else sp.csr_array(table)


def _by_pair(table: Floats, counts: Data) -> sp.csr_array:
    """One-vs-one's coefficients with a row for each pair, given each class's number of vectors.

    LIBSVM's table keeps a support vector's coefficients in a row for each class but its own.
    """
    own = np.repeat(np.arange(len(counts)), counts)
    rows, vectors = np.nonzero(table)
    other = rows + (rows >= own[vectors])
    first, second = np.minimum(own[vectors], other), np.maximum(own[vectors], other)
    pair = first * (2 * len(table) + 1 - first) // 2 + second - first - 1
    shape = len(counts) * len(table) // 2, len(own)
    return sp.csr_array((table[rows, vectors], (pair, vectors)), shape=shape)


def _sigmoids(source: Any, classes: int) -> Floats:
    """LIBSVM's A and B give the probability of a pair's first class, as 1 / (1 + exp(A d + B))."""
    # scikit-learn warns that it will remove these, which is a reason to import the model.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        a, b = source.probA_, source.probB_
    return np.column_stack([-a, b if classes == 2 else -b])
