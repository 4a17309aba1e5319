"""Each path of the linear solvers, forced on a small problem, and data that is hard for them."""

import subprocess
import sys
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_classification
from sklearn.exceptions import ConvergenceWarning
from svmrs import LinearSVC, LinearSVR
from test_linear import MODELS, each_model, objective, problem, reference_objective

NEVER = float("inf")
L1_MODELS = [model for model in MODELS if getattr(model, "penalty", "") == "l1"]
L2_MODELS = [model for model in MODELS if model not in L1_MODELS]
LAYOUTS = {
    "rows": np.asarray,
    "columns": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "csr": sp.csr_array,
}


@pytest.fixture
def force(monkeypatch):
    def set_thresholds(**values):
        for estimator in LinearSVC, LinearSVR:
            monkeypatch.setattr(estimator, "_thresholds", tuple(values.items()))

    return set_thresholds


def taken(model):
    return {*model.fit_stats_["paths"], *model.fit_stats_["method"].split(" + ")}


def assert_optimal(model, X, y, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    best = reference_objective(model, X, y, weights)
    assert model.objective_ == pytest.approx(objective(model, X, y, weights), rel=1e-8)
    assert model.objective_ - model.duality_gap_ <= best * (1 + 1e-7)
    assert model.objective_ == pytest.approx(best, rel=model.tol + 1e-7)


FEATURES = {"gram_bias": NEVER}
NEWTON = {"descent_bias": NEVER}
MOMENTUM = {"descent_bias": 0, "pace_that_starts_momentum": 0}
BY_ROWS = NEWTON | {"rows_bias": 0}
L2_PATHS = [
    ("coordinate descent", FEATURES | {"descent_bias": 0, "widest_packed_row": 0}),
    ("coordinate descent", {"gram_bias": 0, "descent_bias": 0}),
    ("momentum", FEATURES | MOMENTUM),
    ("momentum", {"gram_bias": 0} | MOMENTUM),
    ("packed samples", FEATURES | {"widest_packed_row": 100}),
    ("system over columns", FEATURES | NEWTON | {"columns_bias": 0}),
    ("system over rows", FEATURES | BY_ROWS),
    ("conjugate gradients", FEATURES | NEWTON | {"iterative_bias": 0}),
    ("Gram matrix", BY_ROWS | {"gram_bias": 0}),
    ("Gram matrix", NEWTON | {"gram_bias": 0, "iterative_bias": 0}),
    ("Gram matrix", {"gram_bias": 0, "fewest_product_vectors": 1}),
]


@pytest.mark.parametrize(("path", "thresholds"), L2_PATHS, ids=str)
@pytest.mark.parametrize("template", L2_MODELS, ids=str)
def test_each_l2_path_finds_the_optimum(template, path, thresholds, force):
    force(**thresholds)
    for seed, layout in enumerate(LAYOUTS.values()):
        X, y = problem(template, 70, 37, seed=seed)
        weights = np.random.default_rng(seed).choice([0, 1, 1, 2.5], len(y))
        model = clone(template).set_params(C=0.3, intercept_scaling=[None, 2.0][seed % 3 == 2])
        assert path in taken(model.fit(layout(X), y, weights))
        assert_optimal(model, layout(X), y, weights)


BY_NEWTON = NEWTON | {"widest_interior_point": 0}
L1_PATHS = [
    ("working set of columns", {"smallest_working_set": 4}),
    ("working set of columns", BY_NEWTON | {"smallest_working_set": 4}),
    ("active set", BY_NEWTON | {"active_set_factorisations": 0}),
    ("lasso by Hessian", BY_NEWTON),
    ("lasso by columns", BY_NEWTON | {"columns_bias": 100, "widest_packed_row": 0}),
    ("interior point", NEWTON | {"most_lasso_steps": 0}),
]


@pytest.mark.parametrize(("path", "thresholds"), L1_PATHS, ids=str)
@pytest.mark.parametrize("template", L1_MODELS, ids=str)
def test_each_l1_path_finds_the_optimum(template, path, thresholds, force):
    force(**thresholds)
    for seed, (name, layout) in enumerate(LAYOUTS.items()):
        X, y = problem(template, 40, 200, 0.3, seed)
        X = layout(X.toarray())
        model = clone(template).set_params(C=5, intercept_scaling=[None, 2.0][seed == 2])
        model.fit(X, y)
        assert path in taken(model) or (path == "lasso by columns" and name != "csr")
        assert_optimal(model, X, y)
        assert np.count_nonzero(model.coef_) <= 45


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("scaling", [None, 2.0])
@pytest.mark.parametrize("share", [NEVER, 0], ids=["alone", "handed over"])
def test_primal_descent_finds_the_l1_optimum(layout, scaling, share, force):
    force(fewest_primal_epochs=0, primal_descent_share=share, smallest_working_set=8)
    model = LinearSVC(penalty="l1", C=2, intercept_scaling=scaling)
    X, y = problem(model, 61, 150, 0.3)
    X, weights = LAYOUTS[layout](X.toarray()), np.random.default_rng(0).choice([0, 1, 2.5], 61)
    model.fit(X, y, weights)
    assert "primal coordinate descent" in taken(model)
    assert ("Newton" in taken(model)) == (share == 0)
    assert_optimal(model, X, y, weights)


def test_momentum_saves_most_epochs_of_a_hard_problem(force):
    X, y = make_classification(300, 30, flip_y=0.1, random_state=0)
    epochs = []
    for pace in (0.2, NEVER):
        force(**FEATURES, descent_bias=0, pace_that_starts_momentum=pace)
        model = LinearSVC(loss="hinge", max_iter=100_000).fit(X, y)
        assert model.fit_stats_["method"] == "coordinate descent"
        epochs.append(model.n_iter_)
    assert epochs[0] < epochs[1] / 2


def test_classes_that_share_their_passes_get_their_own_optima(force):
    X, y = make_blobs(300, 70, centers=6, cluster_std=20, random_state=0)
    force(**FEATURES, **NEWTON, smallest_shared_pass=0, largest_copy=0)
    model = LinearSVC(C=0.01, tol=1e-9).fit(X, y)
    assert "shared passes" in taken(model)
    alone = [LinearSVC(C=0.01, tol=1e-9).fit(X, y == k).coef_[0] for k in range(6)]
    assert_allclose(model.coef_, alone, atol=1e-6)


@each_model
@pytest.mark.parametrize("order", "CF")
def test_zeros_are_dropped_without_changing_the_model(template, order):
    X, y = problem(template, 150, 60, 0.1)
    wide = np.zeros((150, 300), order=order)
    wide[:, 2::5] = X.toarray()
    model = clone(template).fit(wide, y)
    assert {"dense input made sparse", "empty columns dropped"} <= taken(model)
    assert_array_equal(model.coef_[..., 2::5], clone(template).fit(X, y).coef_)
    assert not model.coef_[..., ::5].any()
    wide[7, 202] = np.nan
    with pytest.raises(ValueError, match="NaN at row 7, column 202"):
        model.fit(wide, y)


@pytest.mark.parametrize("classes", [2, 3, 37])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("density", [0.02, 1])
def test_decisions_agree_with_numpy_in_every_layout(classes, layout, density):
    rng = np.random.default_rng(0)
    X = LAYOUTS[layout](rng.normal(size=(111, 1100)) * (rng.random((111, 1100)) < density))
    model = LinearSVC(C=0.01).fit(X, np.arange(111) % classes)
    assert model.coef_.flags.f_contiguous
    expected = (X @ model.coef_.T + model.intercept_).squeeze()
    for order in "FC":
        model.coef_ = np.asarray(model.coef_, order=order)
        assert_allclose(model.decision_function(X), expected, atol=1e-12)
        assert_allclose(model.decision_function(X[:1]), expected[:1], atol=1e-12)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_a_rare_class_does_no_worse_than_a_constant(penalty):
    X, y = make_classification(5000, 12, weights=[0.98], class_sep=0.3, random_state=1)
    assert LinearSVC(penalty, "hinge").fit(X, y).objective_ <= 2 * y.sum() * 1.0001


@pytest.mark.parametrize("template", MODELS[:5], ids=str)
def test_many_classes_converge(template):
    X, y = make_blobs(1000, 4, centers=25, random_state=2)
    model = clone(template).fit(X / X.std(), y)
    assert model.duality_gap_ <= 1e-4 * model.objective_


@each_model
@pytest.mark.parametrize("kind", ["outliers", "near-copies", "bits", "counts"])
@pytest.mark.parametrize("shape", [(400, 8), (50, 120)], ids=str)
def test_awkward_samples_converge_at_any_c(template, kind, shape):
    rng = np.random.default_rng(3)
    X, y = problem(template, *shape)
    if kind == "outliers":
        X[::30] *= 50
    elif kind == "near-copies":
        X = X[rng.integers(len(y) // 8, size=len(y))] + 1e-7 * rng.normal(size=shape)
    else:
        X = 1.0 * (X > 1) if kind == "bits" else sp.csr_array(np.floor(2 * X.clip(0)))
    for C in 1e-3, 1, 1e3:
        model = clone(template).set_params(C=C).fit(X, y)
        assert model.duality_gap_ <= 1e-4 * model.objective_


@each_model
@pytest.mark.parametrize("columns", [8, 100, 2500])
@pytest.mark.parametrize("spread", [1, 1e7])
@pytest.mark.parametrize("layout", ["rows", "csr"])
def test_a_raw_timestamp_gives_the_optimum_of_a_centred_one(template, columns, spread, layout):
    X, y = problem(template, 80, columns, min(0.5, 5 / columns))
    X = X.toarray()
    X[:, 3] = np.round(spread * (y + np.random.default_rng(4).normal(size=80)), 3)
    centred = clone(template).fit(LAYOUTS[layout](X), y)
    X[:, 3] += 1.7e9
    raw = clone(template).fit(LAYOUTS[layout](X), y)
    assert raw.objective_ == pytest.approx(centred.objective_, rel=2e-4)
    assert objective(raw, X, y, np.ones(80)) == pytest.approx(raw.objective_, rel=1e-3)


def test_a_gram_matrix_that_is_too_coarse_is_left_for_the_features(force):
    force(gram_bias=0)
    X, y = problem(MODELS[0], 40, 90)
    X[:, 0] *= 1e10
    model = LinearSVC().fit(X, y)
    assert "features after Gram matrix" in taken(model)
    assert model.duality_gap_ <= 1e-4 * model.objective_


@each_model
@pytest.mark.parametrize("shape", [(600, 6), (60, 300)], ids=str)
def test_a_stopped_fit_is_no_worse_than_the_best_constant(template, shape):
    X, y = problem(template, *shape)
    X[::20] *= 50
    y = y if isinstance(template, LinearSVR) else np.where(np.arange(len(y)) % 5, 0, y)
    model, weights = clone(template).set_params(C=100), np.ones(len(y))
    constant = clone(model).fit(np.zeros(shape), y).objective_
    for max_iter in 0, 1, 2, 4, 7:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.set_params(max_iter=max_iter).fit(X, y)
        assert model.objective_ == pytest.approx(objective(model, X, y, weights), rel=1e-8)
        assert model.objective_ <= constant * (1 + 1e-6)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_running_out_of_memory_is_an_exception():
    script = """
import resource, numpy as np, svmrs
X, y = np.random.default_rng(0).standard_normal((3_000_000, 2), 'f4'), np.arange(3e6) % 2
model = svmrs.LinearSVR(n_jobs=1)
limit = int(open('/proc/self/statm').read().split()[0]) * 4096 + 300 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
try:
    model.fit(X, y)
except MemoryError:
    print('refused')
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "refused\n")
