"""Checks of fitted models in float64, which use only their public attributes."""

import numpy as np
import scipy.sparse as sp
from reference import dense, gram, kkt_violation
from sklearn.metrics.pairwise import rbf_kernel


def linear_objective(problem, coef, intercept, X, y, penalise_intercept=True):
    """The primal objective of these weights, for the `estimator` and `params` of `problem`."""
    weights = np.atleast_2d(coef).astype(float)
    outputs = X @ weights.T + intercept
    if problem.estimator == "LinearSVR":
        losses = np.abs(y[:, None] - outputs)
    else:
        signs = np.where(y[:, None] == np.unique(y)[-len(weights) :], 1, -1)
        power = 1 if problem.params.get("loss") == "hinge" else 2
        losses = np.maximum(0, 1 - signs * outputs) ** power
    coefficients = np.append(weights, intercept if penalise_intercept else [])
    is_l1 = problem.params.get("penalty") == "l1"
    penalty = np.abs(coefficients).sum() if is_l1 else coefficients @ coefficients / 2
    return penalty + problem.params.get("C", 1) * losses.sum()


def kernel_of(model, gamma):
    """The model's kernel. RBF goes through a matrix product, which is quicker than `gram`."""
    if model.kernel == "rbf":
        return lambda A, B: rbf_kernel(A, B, gamma)
    return lambda A, B: gram(model.kernel, A, B, gamma, model.degree, model.coef0)


def kernel_fault(model, X, y):
    """What is wrong with a kernel model of svmrs that was fitted on X and y, or an empty text."""
    # Empty columns change no kernel value, and hashed rows are too wide to be made dense whole.
    samples = dense(X[:, np.unique(X.indices)] if sp.issparse(X) else X)
    kernel = kernel_of(model, model.gamma_)
    try:
        violation = kkt_violation(model, samples, y, kernel=kernel, snap=1e-9)
    except AssertionError:
        return "the coefficients break a constraint of the dual problem"
    # The thousandth allows for this check's own rounding.
    if not violation <= 1.001 * model.tol:
        return f"the KKT violation is {violation:.2e}, not {model.kkt_violation_:.2e}"
    if len(getattr(model, "classes_", [])) == 2:
        vectors, coefficients = samples[model.support_], dense(model.dual_coef_)[0]
        blocks = (samples[start : start + 500] for start in range(0, len(y), 500))
        sums = np.concatenate([kernel(block, vectors) @ coefficients for block in blocks])
        decisions = sums + model.intercept_
        differs = model.predict(X) != model.classes_[(decisions > 0).astype(int)]
        if wrong := np.count_nonzero(differs & (np.abs(decisions) > 1e-7)):
            return f"{wrong} predicted labels contradict their decision values"
    return ""
