"""svmrs.compress."""

import copy
import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from ... import _core
from ..._bridge.inputs import as_table
from ..._bridge.parameters import NONE, SHARE, check_parameters, integer
from ..._bridge.records import Data, Floats
from ..._device.rows import refuse_device
from ..._explain.fitted import Fitted
from ..._io.persistence import with_model
from ..assembly import Parts, with_last_step
from ..plain import classes_of, without_names
from .centres import Expansion
from .rows import split_rows
from .search import Loss, Search, Trial
from .slopes import KERNELS

_RULES = {"n_vectors": NONE | integer(1), "max_loss": SHARE}
_ABSENT = -1e30
"""As in the core, the decision of a class that had no weight in training."""


def compress(model: Any, X: Data, *, n_vectors: int | None = None, max_loss: float = 0.01) -> Any:
    """Return a fitted estimator or pipeline with a few free centres for the support vectors.

    Parameters
    ----------
    model : estimator, pipeline or search
        It is fitted, and is not changed. A search gives way to its best estimator.
    X : array, DataFrame or sparse matrix
        Typical input, such as the training rows. A fifth of it is held out to judge the result.
    n_vectors : int or None, default=None
        The number of centres. None finds about the fewest that `max_loss` allows. If no small
        model is good enough, it warns and returns a copy of the exact one.
    max_loss : float, default=0.01
        The share of labels that may change. No class may lose more than ten times that share of
        its rows. For regression it is the mean squared change, as a share of the predictions'
        variance.

    Returns
    -------
    estimator or pipeline
        The estimator has no certificate. Its ``compression_`` holds what was measured.
    """
    check_parameters("compress", locals(), _RULES)
    refuse_device(X, "compress")
    fitted = Fitted(model)
    fitted.refuse_own_term("compress")
    if fitted.kernel == "linear":
        small = _as_weights(fitted)
    elif fitted.kernel in KERNELS:
        # One thread gives the same bits everywhere. These products are also too small for more:
        # on a busy machine, OpenBLAS's waiting threads made this ten times slower.
        with threadpool_limits(1, user_api="blas"):
            small = _with_centres(fitted, X, n_vectors, max_loss)
    else:
        raise ValueError(
            f"compress moves centres along the kernel's gradient, which it does not know for the "
            f"kernel {fitted.kernel!r}; it takes linear, {', '.join(KERNELS)}"
        )
    return with_last_step(model, lambda _: small)


def _count_vectors(svm: Any) -> int:
    return int(svm.dual_coef_.shape[1] if hasattr(svm, "dual_coef_") else len(svm.intercept_))


def _reporting(small: Any, exact: Any, **measured: Any) -> Any:
    """Sets `compression_`. Whatever was not measured is as for a model that has not changed."""
    small.compression_ = {
        "n_vectors": _count_vectors(small),
        "n_vectors_before": _count_vectors(exact),
        "loss": 0.0,
        "worst_class_loss": 0.0,
        "probability_change": 0.0,
        "n_held_out": 0,
        "trials": [],
    } | measured
    return small


def _rebuilt(svm: Any, parts: Parts, **parameters: Any) -> Any:
    """An estimator like this one, with another model."""
    small = copy.copy(svm)
    # LIBSVM measured these on the exact model.
    for name in ("density_marks_", "fit_stats_"):
        vars(small).pop(name, None)
    vars(small).update(parameters, _fit_params=svm._fit_params | parameters)
    return copy.deepcopy(with_model(small, _core.assemble(parts)))


def _as_weights(fitted: Fitted) -> Any:
    """Under a linear kernel each machine needs one vector, which is its weights."""
    svm, machines = fitted.svm, len(fitted.svm.intercept_)
    if _count_vectors(svm) <= machines:
        return _reporting(copy.deepcopy(svm), svm)
    assert fitted.spec is not None
    outline, sums = fitted.core.outline(), fitted.coefficients().sum(axis=1)
    parts = Parts(
        formulation=svm._formulation_spec(),
        kernel=fitted.spec,
        vectors=as_table(svm.coef_),
        coefficients=as_table(sp.eye_array(machines)),
        intercepts=(svm.intercept_ + fitted.spec.coef0 * (sums - 1)).tolist(),
        sigmoids=svm._model.sigmoids(),
        present=outline.present,
        one_vs_rest=outline.one_vs_rest,
        support_counts=[0, 1] if len(outline.present) == 2 else (),
        tie_order=svm._model.tie_order(),
    )
    return _reporting(_rebuilt(svm, parts), svm)


def _with_centres(fitted: Fitted, X: Data, n_vectors: int | None, max_loss: float) -> Any:
    svm, before = fitted.svm, _count_vectors(fitted.svm)
    if before <= (n_vectors or 1):
        return _reporting(copy.deepcopy(svm), svm)
    classes = classes_of(fitted)
    rows, bare = split_rows(fitted, X, n_vectors), without_names(fitted)
    search = Search(bare, rows, None if classes is None else classes.present)
    if n_vectors is None:
        search.check_rows_can_judge(max_loss)
    trial = search.within(max_loss) if n_vectors is None else search.of_size(n_vectors)
    measured: dict[str, Any] = {
        "n_held_out": rows.held_out.shape[0],
        "trials": [(tried.size, tried.loss.overall) for tried in search.trials],
    }
    if trial is None:
        best = min(search.trials, key=lambda tried: tried.loss.excess(max_loss))
        warnings.warn(_failure(best, max_loss, before), stacklevel=3)
        return _reporting(copy.deepcopy(svm), svm, **measured)

    sigmoids = search.sigmoids(trial.expansion) if svm._model.sigmoids() else None
    parts = _parts(bare, trial.expansion, sigmoids)
    many = {"multi_class": "ovr", "decision_function_shape": "ovr"} if parts.one_vs_rest else {}
    small = _rebuilt(svm, parts, **many)
    if sigmoids is not None:
        old, new = (
            m.svm.predict_proba(rows.held_out) for m in (bare, without_names(Fitted(small)))
        )
        measured["probability_change"] = float(np.abs(new - old).max(axis=1).mean())
    overall, worst_class = trial.loss
    return _reporting(small, svm, loss=overall, worst_class_loss=worst_class, **measured)


def _failure(best: Trial, max_loss: float, before: int) -> str:
    overall, worst_class = best.loss
    cause = f"a loss of {overall:.3g} on held-out rows"
    if overall <= max_loss:
        rare = Loss(0.0, worst_class).excess(max_loss) > 1
        cause += f", but {worst_class:.0%} of one class" if rare else ", but more on the others"
    return (
        f"compress found no small model within max_loss={max_loss:g}, so it keeps all {before:,} "
        f"vectors. The best had {best.size} centres and {cause}. Pass n_vectors or a larger "
        "max_loss to accept such a model."
    )


def _parts(fitted: Fitted, expansion: Expansion, sigmoids: Floats | None) -> Parts:
    vectors, coefficients, intercepts = expansion
    present = fitted.core.outline().present
    if len(present) > 2:
        coefficients = _for_all_classes(coefficients, present, 0.0)
        intercepts = _for_all_classes(intercepts, present, _ABSENT)
        sigmoids = None if sigmoids is None else _for_all_classes(sigmoids, present, 0.0)
    counts = []
    if present:
        # Other tools expect each vector to belong to a class, so it joins the one that it favours.
        own = coefficients.argmax(axis=0) if len(present) > 2 else coefficients[0] > 0
        order = np.argsort(own, kind="stable")
        vectors, coefficients = vectors[order], coefficients[:, order]
        counts = np.bincount(own, minlength=len(present)).tolist()
    return Parts(
        formulation=fitted.svm._formulation_spec(),
        kernel=fitted.spec,
        vectors=as_table(vectors),
        coefficients=as_table(coefficients),
        intercepts=intercepts.tolist(),
        sigmoids=() if sigmoids is None else sigmoids.tolist(),
        present=present,
        one_vs_rest=len(present) > 2,
        support_counts=counts,
    )


def _for_all_classes(rows: Floats, present: list[bool], absent: float) -> Floats:
    table = np.full((len(present), *rows.shape[1:]), absent)
    table[present] = rows
    return table
