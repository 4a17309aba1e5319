"""LinearSVC and LinearSVR reach the optimum, whatever the loss, the shape and the scaling."""

import os
import tracemalloc
import warnings

import clarabel
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, dense, kkt_violation
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import RFE, SelectFromModel
from svmrs import SVC, SVR, LinearSVC, LinearSVR, l1_min_c

MODELS = [
    LinearSVC(),
    LinearSVC(loss="hinge"),
    LinearSVC(penalty="l1"),
    LinearSVC(penalty="l1", loss="hinge"),
    LinearSVC(multi_class="crammer_singer"),
    LinearSVR(epsilon=0.2),
    LinearSVR(epsilon=0.2, loss="squared_epsilon_insensitive"),
]
each_model = pytest.mark.parametrize("template", MODELS, ids=str)


def is_joint(model):
    return getattr(model, "multi_class", "") == "crammer_singer"


def problem(model, n, d, density=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(0.3, size=(n, d)) * (rng.uniform(size=(n, d)) < density)
    signal = X @ rng.normal(size=d) / np.sqrt(d * density) + 0.5 * rng.normal(size=n) + 1
    cuts = np.quantile(signal, [0.3, 0.6] if is_joint(model) else [0.4])
    y = signal if isinstance(model, LinearSVR) else np.digitize(signal, cuts)
    return sp.csr_array(X) if density < 1 else X, y


def margins(model, X, y):
    """The loss of row i is the largest of 0 and its entries of b − A @ coefficients."""
    X1 = sp.hstack([sp.csr_array(X), np.ones((len(y), 1))]).tocsr()
    if isinstance(model, LinearSVR):
        return [(X1, y - model.epsilon), (-X1, -y - model.epsilon)]
    if not is_joint(model):
        return [(sp.diags(2.0 * y - 1) @ X1, np.ones(len(y)))]
    own = [sp.diags(1.0 * (y == k)) @ X1 for k in range(3)]
    return [
        (sp.hstack([own[j] - (j == k) * X1 for j in range(3)]), 1.0 * (y != k)) for k in range(3)
    ]


def penalty_weights(model, features):
    scaling = model.intercept_scaling
    return np.tile(
        np.r_[np.ones(features), 1 / scaling if scaling else 0], 3 if is_joint(model) else 1
    )


def objective(model, X, y, weights):
    theta = np.c_[np.atleast_2d(model.coef_), model.intercept_].ravel()
    slack = np.max([b - A @ theta for A, b in margins(model, X, y)], axis=0).clip(0)
    scaled = theta * penalty_weights(model, X.shape[1])
    penalty = np.abs(scaled).sum() if getattr(model, "penalty", "") == "l1" else scaled @ scaled / 2
    squared = model.loss.startswith("squared") and not is_joint(model)
    return penalty + model.C * weights @ slack ** (1 + squared)


def reference_objective(model, X, y, weights):
    """The primal QP over the coefficients, their sizes and the slacks, by Clarabel."""
    scale, n = penalty_weights(model, X.shape[1]), len(y)
    d, l1 = len(scale), getattr(model, "penalty", "") == "l1"
    squared = model.loss.startswith("squared") and not is_joint(model)
    P = sp.diags(np.r_[scale**2 * (not l1), np.zeros(d), 2 * model.C * weights * squared])
    q = np.r_[np.zeros(d), np.ones(d), model.C * weights * (not squared)]
    rows = [[-A, None, -sp.eye(n)] for A, _ in margins(model, X, y)] + [[None, None, -sp.eye(n)]]
    rows += [[sign * l1 * sp.diags(scale), -sp.eye(d), None] for sign in (1, -1)]
    b = np.concatenate([-b for _, b in margins(model, X, y)] + [np.zeros(n + 2 * d)])
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    cones = [clarabel.NonnegativeConeT(len(b))]
    solution = clarabel.DefaultSolver(
        P.tocsc(), q, sp.bmat(rows, "csc"), b, cones, settings
    ).solve()
    assert "Solved" in str(solution.status)
    return solution.obj_val


@each_model
@pytest.mark.parametrize("intercept_scaling", [None, 2.0])
@pytest.mark.parametrize("shape", [(60, 4), (1500, 12), (150, 120), (300, 2500, 0.01)], ids=str)
def test_the_objective_is_the_references(template, intercept_scaling, shape):
    X, y = problem(template, *shape)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    model = clone(template).set_params(C=0.7, intercept_scaling=intercept_scaling)
    best = reference_objective(model, X, y, weights)
    for tol in (1e-4, 1e-7):
        model.set_params(tol=tol).fit(X, y, weights)
        assert model.objective_ == pytest.approx(objective(model, X, y, weights), rel=1e-9)
        assert model.duality_gap_ <= tol * model.objective_
        assert model.objective_ - model.duality_gap_ <= best * (1 + 1e-7)
        assert model.objective_ == pytest.approx(best, rel=tol + 1e-7)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("template", [model for model in MODELS if model is not MODELS[3]], ids=str)
def test_matches_scikit_learn_with_a_penalised_intercept(template, classes):
    X, y = blobs(200, 5, classes)
    params = {"intercept_scaling": 1, "tol": 1e-9, "max_iter": 10**6, "random_state": 0}
    if isinstance(template, LinearSVC):
        params["class_weight"] = {0: 2}
    ours = clone(template).set_params(**params).fit(X, y)
    theirs = getattr(svm, type(ours).__name__)()
    theirs.set_params(**{name: ours.get_params()[name] for name in theirs.get_params()})
    with warnings.catch_warnings(action="ignore"):
        theirs.fit(X, y)
    for found, expected in (ours.coef_, theirs.coef_), (ours.intercept_, theirs.intercept_):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(("scaling", "expected"), [(None, 48.87573), (1, 49.95903)])
def test_raw_breast_cancer(scaling, expected):
    model = LinearSVC(loss="hinge", intercept_scaling=scaling)
    assert model.fit(*load_breast_cancer(return_X_y=True)).objective_ == pytest.approx(
        expected, rel=1e-4
    )


@each_model
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_defaults_converge_on_raw_data(template, load):
    model = clone(template).fit(*load(return_X_y=True))
    assert model.duality_gap_ <= 1e-4 * model.objective_


def test_a_large_intercept_is_found():
    x = np.linspace(-1, 1, 50)
    model = LinearSVR().fit(x[:, None], 2 * x + 1000)
    assert_allclose([model.coef_[0], model.intercept_[0]], [2, 1000])


@each_model
def test_limits_are_honoured(template):
    X, y = problem(template, 3000, 40)
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert clone(template).set_params(max_iter=2).fit(X, y).n_iter_ == 2
    with pytest.warns(ConvergenceWarning, match="max_time"):
        assert clone(template).set_params(max_time=1e-9).fit(X, y).n_iter_ == 1


@each_model
@pytest.mark.parametrize("shape", [(20_000, 10), (3000, 3000, 0.01)], ids=str)
def test_threads_and_dual_change_nothing(template, shape):
    X, y = problem(template, *shape)
    one = clone(template).set_params(n_jobs=1, dual=False, C=0.1).fit(X, y)
    assert_array_equal(clone(one).set_params(n_jobs=3, dual=True).fit(X, y).coef_, one.coef_)


@each_model
def test_a_warm_start_finds_the_same_optimum(template):
    X, y = problem(template, 2000, 10)
    warm = clone(template).set_params(warm_start=True).fit(X + 3, y).set_params(C=1.1).fit(X + 3, y)
    cold = clone(warm).fit(X + 3, y)
    assert warm.objective_ == pytest.approx(cold.objective_, rel=1e-4)
    if warm.loss.startswith("squared") and not is_joint(warm):
        assert warm.n_iter_ < cold.n_iter_


@pytest.mark.parametrize("classes", [2, 3])
def test_the_only_class_with_weight_is_always_predicted(classes):
    X, y = blobs(k=classes)
    for only in range(classes):
        assert set(LinearSVC().fit(X, y, y == only).predict(X)) == {only}


def test_float32_is_read_in_place():
    X, y = blobs(20_000, 50)
    X = X.astype(np.float32)
    tracemalloc.start()
    model = LinearSVC().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4
    assert_allclose(model.decision_function(X), X @ model.coef_[0] + model.intercept_, atol=1e-12)


@pytest.mark.parametrize("multi_class", ["ovr", "crammer_singer"])
def test_a_class_of_weight_zero_keeps_its_column(multi_class):
    X, y = blobs(30, 2, 3, sep=8)
    model = LinearSVC(multi_class=multi_class).fit(X, y, y != 1)
    assert_array_equal(model.predict(X[y != 1]), y[y != 1])
    assert model.decision_function(X).shape == (30, 3)


@pytest.mark.parametrize("options", [{}, {"intercept_scaling": 0.1}, {"fit_intercept": False}])
def test_l1_min_c_is_where_the_first_weight_appears(options):
    X, y = blobs(100, 6, 3)
    C = l1_min_c(X, y, **options)
    below, above = (LinearSVC("l1", C=C * f, **options).fit(X, y) for f in (0.99, 1.01))
    assert not below.coef_.any()
    assert above.coef_.any()
    assert l1_min_c(X, y, loss="log", intercept_scaling=1) == pytest.approx(
        svm.l1_min_c(X, y, loss="log")
    )


def test_feature_selection():
    X, y = blobs(300, 8, sep=0)
    X[:, [2, 5]] += 2 * y[:, None]
    for selector in (
        RFE(LinearSVC(), n_features_to_select=2),
        SelectFromModel(LinearSVC("l1", C=0.01)),
    ):
        assert selector.fit(X, y).get_support(indices=True).tolist() == [2, 5]


def test_bad_queries_are_refused():
    X, y = blobs()
    model = LinearSVC("l1", C=1e-6).fit(X, y)
    X[4, 1] = np.inf
    with pytest.raises(ValueError, match=r"infinity.*row 4, column 1"):
        model.predict(X)


@pytest.mark.parametrize("shape", [(30_000, 6), (3000, 4000, 0.01)], ids=str)
@pytest.mark.parametrize(("kernel", "linear"), [(SVC, MODELS[1]), (SVR, MODELS[5])])
def test_the_linear_kernel_agrees_and_has_exact_duals(kernel, linear, shape):
    X, y = problem(linear, *shape)
    model = (
        kernel(kernel="linear").set_params(**({"epsilon": 0.2} if kernel is SVR else {})).fit(X, y)
    )
    best = clone(linear).set_params(tol=1e-7).fit(X, y).objective_
    assert model.objective_ - model.duality_gap_ <= best <= model.objective_ * (1 + 1e-7)
    assert_allclose(dense(model.coef_), dense(model.dual_coef_ @ model.support_vectors_), atol=1e-8)
    assert kkt_violation(model, X, y, kernel=lambda A, B: Product(A, B)) <= model.tol


class Product:
    """A @ B.T, for multiplying by a vector without forming it."""

    def __init__(self, A, B):
        self.A, self.B = A, B

    def __matmul__(self, vector):
        return self.A @ (self.B.T @ vector)


def random_case(seed):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    model = clone(pick(*MODELS)).set_params(
        C=10 ** rng.uniform(-3, 3), intercept_scaling=pick(None, 1)
    )
    n, d = pick(10, 100, 600), pick(1, 5, 30, 150)
    X, y = problem(model, n, d, pick(1, 1, 0.2), seed)
    X = X * pick(1, 10 ** rng.uniform(-4, 3), 10 ** rng.uniform(-3, 3, d))
    X = X.tocsr() if sp.issparse(X) else X + pick(0, 0, 100)
    return model, X, y, pick(np.ones(n), 10 ** rng.uniform(-2, 2, n))


@pytest.mark.parametrize("seed", [423, 1877])
def test_a_flat_l1_model_takes_no_vast_step(seed):
    model, X, y, weights = random_case(seed)
    assert model.fit(X, y, weights).duality_gap_ <= model.tol * model.objective_


def test_random_problems_converge_or_say_so():
    cases, warned = int(os.environ.get("SVMRS_CASES", 100)), 0
    for seed in range(cases):
        model, X, y, weights = random_case(seed)
        with warnings.catch_warnings(record=True, action="always") as caught:
            model.fit(X, y, weights)
        assert model.objective_ == pytest.approx(
            objective(model, X, y, weights), rel=1e-4, abs=1e-6
        )
        assert caught or model.duality_gap_ <= model.tol * model.objective_
        warned += bool(caught)
    assert warned <= 0.05 * cases
