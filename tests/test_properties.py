"""Seeded random problems: every fit ends, and is either optimal or says why not.

Set SVMRS_CASES for a longer run.
"""

import os
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from reference import dense, kkt_violation, model_gram
from sklearn.exceptions import ConvergenceWarning
from svmrs import SVC, SVR, NuSVC, NuSVR, OneClassSVM

REASONS = "not separable|infeasible|raise nu|overflows|at least 2 classes|weights are zero"
KERNELS = ["linear", "poly", "rbf", "rbf", "sigmoid", "laplace", "bessel", "anova", "spline"]
COUNT_KERNELS = ["tanimoto", "intersection", "chi2"]


def random_case(seed, kernels=KERNELS):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    def magnitude(low, high):
        return 10 ** rng.uniform(low, high)

    n, d, classes = pick(3, 12, 60, 150, 300, 700), pick(1, 2, 5, 12, 60), pick(2, 2, 3)
    y = rng.permutation(n) % classes
    X = rng.normal(size=(n, d)) + pick(0, 1, 4) * y[:, None]
    X *= pick(1, 1, rng.uniform(size=X.shape) < 0.15)
    X *= pick(1, 1, magnitude(-8, 8), 10 ** rng.uniform(-3, 3, d))
    X += pick(0, 0, 0, magnitude(0, 8))
    rows = pick(np.arange(n), np.arange(n), rng.integers(n, size=n))
    X, y = X[rows] * (1 + pick(0, 0, 1e-9) * rng.normal(size=X.shape)), pick(y[rows], y[rows], y)
    weights = pick(None, None, rng.integers(4, size=n), 10 ** rng.uniform(-3, 3, n))
    kernel, C, nu = pick(*kernels), magnitude(-3, 5), pick(magnitude(-4, 0), rng.uniform(0.2, 0.9))
    params = {
        "kernel": kernel,
        "gamma": pick("scale", "scale", "auto", magnitude(-3, 2)),
        "degree": pick(1, 2, 3, 7),
        "coef0": pick(0, 1, -1),
        "tol": pick(1e-3, 1e-3, 1e-6),
    }
    unit = pick(1, 1, magnitude(-8, 8))
    model = pick(
        SVC(C=pick(C, C, C, np.inf), multi_class=pick("ovo", "ovr")),
        NuSVC(nu=nu),
        SVR(C=C * unit, epsilon=pick(0, 0.1) * unit),
        NuSVR(C=C * unit, nu=nu),
        OneClassSVM(nu=nu),
    ).set_params(**params)
    if isinstance(model, SVR | NuSVR):
        y = unit * (y + pick(0, 0.3) * rng.normal(size=n))
    X = (np.abs(X) if kernel in ("spline", *COUNT_KERNELS) else X).astype(
        pick(float, float, np.float32)
    )
    return model, pick(np.asarray, np.asfortranarray, sp.csr_array)(X), y, weights


def check_case(seed, kernels=KERNELS):
    """Return "optimal", "warned" or "refused"."""
    model, X, y, weights = random_case(seed, kernels)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        warnings.filterwarnings("ignore", "OneClassSVM found w = 0")
        try:
            model.fit(X, y, weights)
        except ValueError as error:
            if not any(reason in str(error) for reason in REASONS.split("|")):
                raise
            return "refused"
    assert np.isfinite(model.predict(X)).all()
    assert np.isfinite([model.kkt_violation_, model.objective_, model.duality_gap_]).all()
    # What float64 rounding may add to the independent check, which does not centre the data.
    X = dense(X)
    sizes = np.abs(model_gram(model, X, X[model.support_])) @ np.abs(dense(model.dual_coef_)).T
    rounding = 1e-13 * (sizes.max(initial=0) + np.abs(y).max())
    if caught:
        assert model.fit_status_ == 1
        return "warned"
    assert model.kkt_violation_ <= model.tol
    assert kkt_violation(model, X, y, weights) <= model.tol + rounding
    return "optimal"


def test_rounding_errors_in_only_a_few_outputs():
    assert check_case(6224) == "optimal"


@pytest.mark.parametrize("first", range(0, int(os.environ.get("SVMRS_CASES", 300)), 100))
def test_random_problems(first):
    outcomes = [check_case(seed) for seed in range(first, first + 100)]
    assert outcomes.count("optimal") >= 65


def test_random_problems_under_the_kernels_for_counts():
    outcomes = [check_case(seed, COUNT_KERNELS) for seed in range(60)]
    assert outcomes.count("optimal") >= 40
