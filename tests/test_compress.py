"""Compressed models are small, keep their promise on new rows, and are ordinary estimators."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import svmrs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs, make_moons
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from svmrs import SVC, _core, compress, kernels
from svmrs._bridge.inputs import as_table
from svmrs._bridge.records import Run
from svmrs._deploy.compression import centres, goal, rows, slopes

X, Y = make_moons(2000, noise=0.3, random_state=0)
T, _ = make_moons(4000, noise=0.3, random_state=1)
FOUR = np.array(["d", "a", "c", "b"])[2 * Y + (X[:, 0] + np.resize([0.2, -0.2], len(X)) > 0.5)]
VALUES = np.sin(2 * X[:, 0]) + Y + 1000
KERNELS = [
    kernels.RBF(0.7),
    kernels.Polynomial(3, 0.3, 1.0),
    kernels.Sigmoid(0.1, -1.0),
    kernels.Laplace(0.7),
    kernels.Laplace(0.7, "l1"),
    kernels.Bessel(1.3, order=1.5, degree=2),
    kernels.ANOVA(0.7, degree=2),
    kernels.Spline(),
    kernels.Chi2(3.0),
    kernels.Intersection(),
]


@pytest.fixture(autouse=True)
def less_work(monkeypatch):
    monkeypatch.setattr(centres, "_MOST_STEPS", 40)
    monkeypatch.setattr(rows, "_ENOUGH_TO_FIT", 2500)


def loss(small, model, table=T):
    new, old = small.predict(table), model.predict(table)
    return (
        np.mean(new != old)
        if hasattr(model, "decision_function")
        else np.mean((new - old) ** 2) / old.var()
    )


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (SVC(), Y),
        (SVC(), FOUR),
        (SVC(multi_class="ovr"), FOUR),
        (svmrs.NuSVC(nu=0.3), Y),
        (svmrs.SVR(), VALUES),
        (svmrs.NuSVR(), VALUES),
        (svmrs.OneClassSVM(nu=0.1), None),
    ],
    ids=lambda value: type(value).__name__,
)
def test_every_formulation(model, y, tmp_path):
    before = pickle.dumps(model.fit(X, y))
    small = compress(model, X)
    report = small.compression_
    assert pickle.dumps(model) == before
    assert type(small) is type(model)
    assert report["n_vectors"] == len(small.support_vectors_) < len(model.support_) / 10
    assert report["n_vectors_before"] == len(model.support_)
    assert report["loss"] <= 0.01
    assert loss(small, model) < 0.02
    assert np.isnan([small.kkt_violation_, small.objective_, small.duality_gap_]).all()

    svmrs.save(small, tmp_path / "small")
    for copy in (svmrs.load(tmp_path / "small"), pickle.loads(pickle.dumps(small))):
        assert_array_equal(copy.predict(T), small.predict(T))
        assert copy.compression_ == report
    assert not hasattr(small.fit(X, y), "compression_")
    assert np.isfinite(small.objective_)


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_every_kernel(kernel):
    positive = kernel._resolve(1.0).needs_nonnegative
    seen, new = ((X + 3) / 3, (T + 3) / 3) if positive else (X, T)
    model = SVC(kernel=kernel).fit(seen, Y)
    assert loss(compress(model, seen, n_vectors=8), model, new) < 0.02


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_values_match_the_core_and_gradients_match_differences(kernel, form):
    random = np.random.default_rng(0)
    table = random.uniform(size=(300, 30)) * (random.uniform(size=(300, 30)) < 0.05)
    spec = kernel._resolve(1.0)
    space = slopes.Space(spec, form(table), Run())
    assert sp.issparse(space.rows) == (form is sp.csr_array)
    positions = random.uniform(0.05, 0.2, size=(3, 30)).astype(np.float32)
    exact = _core.gram(spec, as_table(space.vectors(positions)), table, Run())
    assert_allclose(space.values(positions).table * space.factor, exact, rtol=1e-4, atol=1e-6)

    fit = centres.Centres(space, goal.Labels(table.T[:3] + random.normal(size=(3, 300))))
    point = [positions, fit.first_aims]
    gradient = fit._objective(point)[1]
    for block in (0, 1):
        step, ends = 3e-3 * gradient[block] / np.linalg.norm(gradient[block]), []
        for sign in (1, -1):
            moved = list(point)
            moved[block] = point[block] + sign * step
            ends.append(fit._objective(moved)[0])
        assert (ends[0] - ends[1]) / 2 == pytest.approx(np.vdot(step, gradient[block]), rel=0.1)


def test_the_report_is_what_the_result_does_on_rows_that_it_was_not_fitted_to():
    model = SVC(probability=True, random_state=0).fit(X, FOUR)
    small = compress(model, X, n_vectors=5)
    split = rows.split_rows(svmrs._explain.fitted.Fitted(model), X, 5)
    assert not {*map(bytes, split.held_out)} & {*map(bytes, split.to_fit)}
    assert small.compression_["n_held_out"] == len(split.held_out) == 400
    assert small.compression_["loss"] == loss(small, model, split.held_out) > 0
    assert small.compression_["n_vectors"] == 5
    assert pickle.dumps(compress(model, X, n_vectors=5)) == pickle.dumps(small)


@pytest.mark.parametrize("y", [Y, FOUR], ids=["two", "four"])
def test_probabilities_stay_calibrated(y):
    model = SVC(probability=True, random_state=0).fit(X, y, sample_weight=y != "c")
    small = compress(model, X, n_vectors=16)
    change = np.abs(small.predict_proba(T) - model.predict_proba(T)).max(axis=1).mean()
    assert change < 0.02
    assert small.compression_["probability_change"] == pytest.approx(change, rel=0.5)
    assert set(small.predict(T)) == set(model.predict(T))


def test_pruning_drops_the_centres_that_do_least():
    spec, table = kernels.RBF(1.0)._resolve(1.0), np.linspace(-8, 8, 400)[:, None]
    values = np.exp(-((table.T + 4) ** 2)) - np.exp(-((table.T - 4) ** 2))
    fit = centres.Centres(slopes.Space(spec, table, Run()), goal.Values(values))
    # The copies share one bump, so either can go, but not both.
    fit.positions = np.array([[-4], [0], [-4], [4], [7]], np.float32)
    fit._objective([fit.positions, fit.first_aims])
    fit.prune(2)
    assert fit.positions.ravel().tolist() == [-4, 4]


def test_the_search_ends_at_the_smallest_model_that_passed():
    table = np.random.default_rng(0).normal(size=(5000, 3))
    model = svmrs.SVR().fit(table[:1000], np.sin(2 * table[:1000]).sum(axis=1))
    report = compress(model, table).compression_
    sizes = [size for size, _ in report["trials"]]
    assert max(sizes) > report["n_vectors"] == sizes[-2] > sizes[-1]
    assert report["loss"] == report["trials"][-2][1] <= 0.01


def test_a_kernel_whose_values_are_all_nearly_one():
    model = SVC(gamma=0.02, C=1e5, tol=0.01).fit(X[:400], Y[:400])
    assert loss(compress(model, X), model) < 0.02


def test_a_polynomial_of_unscaled_data():
    model = SVC(kernel=kernels.Polynomial(7, gamma=1.0, coef0=1e6), C=1e-44).fit(1000 * X, Y)
    assert loss(compress(model, 1000 * X), model, 1000 * T) < 0.02


def test_a_rare_class_is_not_given_up():
    table, y = make_blobs(
        [3000, 3000, 40], centers=[[0, 0], [2, 0], [1, 5]], cluster_std=[1, 1, 0.2], random_state=0
    )
    model = SVC().fit(table, y)
    assert np.mean(compress(model, table).predict(table[y == 2]) == 2) > 0.85


@pytest.mark.parametrize("seen", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("trained", [np.asarray, sp.csr_array])
def test_a_class_that_the_rows_lack_is_not_given_up(trained, seen):
    table, y = make_blobs(900, centers=[[0, 0], [3, 0], [1, 7]], random_state=0)
    model = SVC().fit(trained(table), y)
    small = compress(model, seen(table[model.predict(table) != 2]))
    assert np.mean(small.predict(table[y == 2]) == 2) > 0.9


def test_far_rows_stay_outliers():
    model = svmrs.OneClassSVM(nu=0.05).fit(X)
    around = np.random.default_rng(0).uniform(-20, 20, size=(20_000, 2))
    assert loss(compress(model, X), model, around) < 0.002


def test_it_says_so_when_it_cannot():
    random = np.random.default_rng(0)
    table = random.normal(size=(500, 5))
    model = SVC(gamma=3, C=10).fit(table[:120], random.integers(2, size=120))
    with pytest.warns(UserWarning, match="no small model within max_loss=0.01"):
        kept = compress(model, table)
    assert_array_equal(kept.decision_function(table), model.decision_function(table))
    assert min(loss for _, loss in kept.compression_["trials"]) > 0.01


def test_rows_that_cannot_show_a_loss_are_refused():
    model = SVC().fit(X, Y)
    with pytest.raises(ValueError, match="pass at least 500 rows"):
        compress(model, X[:499])
    assert loss(compress(model, X[:100], max_loss=0.05), model) < 0.1
    for exact in (model, svmrs.SVR().fit(X, VALUES), svmrs.OneClassSVM(nu=0.1).fit(X)):
        with pytest.raises(ValueError, match="same scale"):
            compress(exact, 50 * X + 1000)


def test_a_centre_does_not_gain_from_the_cut_under_tiny_kernel_values():
    spec, table = kernels.RBF(1.0)._resolve(1.0), np.linspace(-0.2, 0.2, 400)[:, None]
    fit = centres.Centres(slopes.Space(spec, table, Run()), goal.Values(np.maximum(table.T, 0)))
    # From this far, the cut makes a hinge at zero, just like the target's.
    fit.positions = np.array([[np.sqrt(30)]], np.float32)
    fit._objective([fit.positions, fit.first_aims])
    vectors, coefficients, _ = fit.expansion()
    assert_allclose(
        coefficients @ _core.gram(spec, vectors, table, Run()),
        coefficients @ fit.space.values(fit.positions).table,
        atol=1e-4,
    )


def test_wide_sparse_rows_are_not_made_dense():
    random = np.random.default_rng(0)
    parts = (
        random.uniform(size=20_000),
        (np.arange(2000).repeat(10), 1000 * random.integers(300, size=20_000)),
    )
    table = sp.csr_array(parts, shape=(2000, 300_000))
    model = SVC().fit(table, table[:, :150_000].sum(axis=1) > 2.5)
    tracemalloc.start()
    small = compress(model, table, n_vectors=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    assert sp.issparse(small.support_vectors_)
    assert loss(small, model, table) < 0.05


def test_pipelines_searches_and_names():
    frame, new = (pd.DataFrame(a * 50 + 1e4, columns=["u", "v"]) for a in (X, T))
    search = svmrs.SVCCV(Cs=[1], gammas=[1], cv=2)
    scaler = StandardScaler().set_output(transform="pandas")
    for model in (make_pipeline(scaler, search), SVC()):
        small = compress(model.fit(frame, Y), frame)
        assert type(small) is type(model)
        assert loss(small, model, new) < 0.02
        with pytest.raises(ValueError, match="feature names"):
            compress(model, frame[["v", "u"]])


@pytest.mark.parametrize("y", [Y, FOUR], ids=["two", "four"])
def test_a_linear_kernel_becomes_its_weights(y):
    model = SVC(kernel=kernels.Linear(2.0), probability=True).fit(X, y)
    small = compress(model, X)
    assert len(small.support_vectors_) == len(model.intercept_)
    assert_allclose(small.decision_function(T), model.decision_function(T), atol=1e-9)
    assert_allclose(small.predict_proba(T), model.predict_proba(T), atol=1e-9)
    linear = svmrs.LinearSVC().fit(X, y)
    assert_array_equal(compress(linear, X).coef_, linear.coef_)


def test_the_other_tools_take_the_result(tmp_path):
    small = compress(SVC().fit(X, Y), X, n_vectors=6)
    assert_array_equal(small.to_sklearn().predict(T), small.predict(T))
    svmrs.save_libsvm_model(small, tmp_path / "model")
    assert_array_equal(svmrs.load_libsvm_model(tmp_path / "model").predict(T), small.predict(T))
    total = svmrs.shapley_values(small, T[:3], X[:20]).sum(axis=1)
    assert_allclose(total, small.decision_function(T[:3]) - small.decision_function(X[:20]).mean())
    assert compress(small, X, n_vectors=3).compression_["n_vectors_before"] == 6
    assert compress(small, X, n_vectors=50).compression_["n_vectors"] == 6
    with pytest.raises(ValueError, match="compress"):
        svmrs.diagnose(small, X, Y)
    assert small.set_params(warm_start=True).fit(X, Y).kkt_violation_ <= 1e-3


def test_refusals():
    model = SVC().fit(X, Y)
    for options in ({"n_vectors": 0}, {"n_vectors": 2.5}, {"max_loss": -1}, {"max_loss": np.nan}):
        with pytest.raises(ValueError, match=next(iter(options))):
            compress(model, X, **options)
    with pytest.raises(ValueError, match="at least 10 rows"):
        compress(model, X[:5])
    with pytest.raises(ValueError, match="NaN at row 7"):
        compress(model, np.where(np.arange(len(X))[:, None] == 7, np.nan, X))
    with pytest.raises(ValueError, match="'precomputed'"):
        compress(SVC(kernel="precomputed").fit(X[:50] @ X[:50].T, Y[:50]), X)


@pytest.mark.parametrize("kernel", KERNELS[:4], ids=repr)
@pytest.mark.parametrize("offset", [0, 1e6], ids=["near", "far"])
def test_sparse_queries_meet_dense_centres_as_dense_ones_do(kernel, offset):
    """Laplace, and RBF far from zero, do not follow from dot products and must go by tiles."""
    random = np.random.default_rng(0)
    table = random.normal(size=(43, 40)) / 6
    table[:, 0] += offset * isinstance(kernel, kernels.RBF)
    table[1] = table[0]
    model = SVC(kernel=kernel, decision_function_shape="ovo").fit(table, np.arange(43) % 3)
    queries = table[random.integers(43, size=150)] * (random.uniform(size=(150, 40)) < 0.1)
    queries[:, 0], queries[7] = table[0, 0], 0
    model._thresholds = (("sparse_product_cost", 0),)
    for batch in (queries, queries.astype(np.float32), queries[:1]):
        found = model.decision_function(sp.csr_array(batch))
        assert_allclose(found, model.decision_function(batch), rtol=0, atol=1e-12)
        assert_array_equal(model.predict(sp.csr_array(batch)), model.predict(batch))
    queries[3, 5] = np.nan
    with pytest.raises(ValueError, match="NaN at row 3, column 5"):
        model.predict(sp.csr_array(queries))
