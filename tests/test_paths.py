"""Every path through the kernel solver, forced on small hard problems and checked independently."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from reference import dense, kkt_violation, model_gram, optimum
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from svmrs import SVC, SVCCV, SVR, NuSVC, NuSVR, OneClassSVM

NEVER = 1e9
ROUNDS = {"largest_small_problem": 0, "largest_whole_problem": 0}
ROUNDS |= {"fewest_new_variables": 8, "fewest_kept_variables": 8}
CACHED = ROUNDS | {"cheapest_cached_value": 0, "most_stored_rows": 0}
STORED = {"cheapest_cached_value": 0, "stored_rows_per_operation": NEVER}
SQUARE = {"least_saving_by_square": 0, "share_that_completes_square": 0, "square_own_share": 0}
SYMMETRIC = {"cheapest_stored_certificate": 0, "share_that_stores_certificate": NEVER}
SYMMETRIC |= {"most_stored_rows": NEVER, "largest_stored_problem": 0}
# For each path: the thresholds that force it, and the parameters that it needs.
PATHS = {
    "computed matrix": (ROUNDS | {"farthest_by_norms": 0}, {}),
    "float32": ({"largest_small_problem": 0}, {}),
    "float64": ({"largest_small_problem": NEVER}, {}),
    "stage": (ROUNDS | {"smallest_staged_problem": 0, "largest_first_stage": 20}, {}),
    "unshrinking": (ROUNDS | {"shrinking_distance": 0}, {}),
    "update from block": (ROUNDS | {"share_updated_from_block": 0}, {}),
    "active set": (ROUNDS | {"pair_steps_per_variable": 0, "smallest_shared_pivot": 0}, {}),
    "cached matrix": (CACHED, {"cache_size": 0}),
    "packed segment": (CACHED | {"most_new_variables": 8}, {}),
    "mirrored rows": (CACHED | {"mirrored_value_cost": 0, "most_new_variables": 8}, {}),
    "completed square": (CACHED | SQUARE, {}),
    "symmetric certificate": (CACHED | SYMMETRIC, {}),
    "stored matrix": (ROUNDS | STORED, {"kernel": "laplace"}),
    "matrix product": (ROUNDS | STORED, {}),
    "primal matrix": (ROUNDS, {"kernel": "linear"}),
    "linear start": ({"smallest_linear_start": 0}, {"kernel": "linear"}),
    "primal solve": ({"largest_dual_rounding": 0}, {"kernel": "linear"}),
}
COLD_START_ONLY = ("stage", "linear start", "primal solve")
MACHINES = [SVC(C=30), SVR(C=10), NuSVC(nu=0.1, gamma=2), NuSVR(C=5), OneClassSVM(nu=0.3)]
TEXTURES = ["outliers", "near-copies", "rare class"]


def problem(texture, model, seed, n=180):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 5))
    if texture == "near-copies":
        X = X[rng.integers(n // 3, size=n)] + 1e-8 * rng.normal(size=X.shape)
    signal = np.sin(2 * X[:, 0]) + X[:, 1] + 0.2 * np.sin(40 * X[:, 2])
    if texture == "outliers":
        X[:6] *= 8
    cut = np.quantile(signal, 0.92 if texture == "rare class" else 0.5)
    return X + 3 * isinstance(model, OneClassSVM), signal > cut if "SVC" in str(model) else signal


def forced(model, thresholds):
    model._thresholds = tuple(thresholds.items())
    return model


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("texture", TEXTURES)
def test_each_path_reaches_the_optimum_and_proves_it(path, texture):
    thresholds, parameters = PATHS[path]
    machines = MACHINES[:2] if path in COLD_START_ONLY or "kernel" in parameters else MACHINES
    taken = 0
    for seed, template in enumerate(machines):
        X, y = problem(texture, template, seed)
        model = forced(clone(template).set_params(**parameters), thresholds).fit(X, y)
        taken += path in model.fit_stats_["paths"]
        assert kkt_violation(model, X, y) <= model.kkt_violation_ + 1e-11 <= model.tol
        if seed == 0:
            best = optimum(model, model_gram(model, X, X), y)[2]
            assert -1e-5 * best <= model.objective_ - best <= model.duality_gap_ + 1e-5 * best
    assert taken >= len(machines) - 1


@pytest.mark.parametrize("template", [SVC(C=30, probability=True), NuSVC(nu=0.3)], ids=str)
@pytest.mark.parametrize(
    ("path", "thresholds"), [("stored matrix", {}), ("class squares", {"most_stored_rows": 0})]
)
@pytest.mark.parametrize("texture", TEXTURES[:2])
def test_each_pair_of_many_small_classes_is_optimal(template, path, thresholds, texture):
    X, signal = problem(texture, SVR(), 0, n=500)
    y = np.digitize(signal, np.quantile(signal, [0.1, 0.25, 0.5, 0.6, 0.8]))
    model = forced(clone(template), thresholds).fit(X, y)
    assert path in model.fit_stats_["paths"]
    assert kkt_violation(model, X, y) <= model.kkt_violation_ + 1e-11 <= model.tol


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("template", MACHINES[:2], ids=str)
def test_few_sparse_samples_are_multiplied_by_table(template, kernel):
    X = sp.random(150, 6000, density=0.05, format="csr", random_state=0)
    y = X[:, :3000].sum(axis=1).A1 > X[:, 3000:].sum(axis=1).A1
    model = clone(template).set_params(kernel=kernel).fit(X, y)
    assert "products by table" in model.fit_stats_["paths"]
    assert kkt_violation(model, X, y) <= model.kkt_violation_ + 1e-11 <= 1e-8


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("layout", ["hashed", "mostly zeros"])
def test_a_compact_copy_gives_the_model_of_the_matrix(kernel, layout):
    rng = np.random.default_rng(0)
    X = rng.random((300, 80)) * (rng.random((300, 80)) < 0.08)
    y = X[:, :40].sum(axis=1) > X[:, 40:].sum(axis=1)
    rows = sp.csr_array(X)
    hashed = sp.csr_array((rows.data, rows.indices * 1000, rows.indptr), shape=(300, 80_000))
    given = hashed if layout == "hashed" else X
    model, plain = (SVC(kernel=kernel, gamma=1, tol=1e-8).fit(Z, y) for Z in (given, rows))
    assert "compact copy" in model.fit_stats_["paths"]
    assert model.decision_function(given) == pytest.approx(plain.decision_function(rows), abs=1e-6)
    if kernel == "linear":
        weights = dense(model.coef_)[:, :: given.shape[1] // 80]
        assert weights == pytest.approx(dense(plain.coef_), abs=1e-6)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplace"])
def test_screened_labels_are_those_of_the_float64_decisions(kernel, classes):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        points, copies = rng.normal(size=(10, 2)), rng.integers(10, size=1500)
        X = points[copies] + 1e-9 * rng.normal(size=(1500, 2))
        model = SVC(kernel=kernel, C=100).fit(X, (copies + (rng.random(1500) < 0.2)) % classes)
        share = rng.random((2000, 1))
        queries = share * rng.choice(points, 2000) + (1 - share) * rng.choice(points, 2000)
        screened = forced(model, {"smallest_screened_cost": 0}).predict(queries)
        exact = forced(model, {"smallest_screened_batch": NEVER}).predict(queries)
        assert_array_equal(screened, exact)
        assert_array_equal(exact[:20], [model.predict(row[None])[0] for row in queries[:20]])


def test_the_statistics_tell_what_the_fit_did(capsys):
    X, y = problem("outliers", SVC(), 0, n=600)
    stats = forced(SVC(verbose=2), CACHED).fit(X, y).fit_stats_
    assert (stats["method"], stats["precision"]) == ("SMO", "float32")
    assert min(stats[name] for name in ("rounds", "kernel_values", "cache_hits", "rows_recomputed"))
    assert 0 < stats["seconds"]["certify"] < stats["seconds"]["total"]
    assert 0 < stats["serial_share"] <= 1
    assert "cached matrix" in capsys.readouterr().out


def test_an_unknown_threshold_is_refused():
    with pytest.raises(ValueError, match="no threshold named"):
        forced(SVC(), {"speed": 1}).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize(("path", "most"), [("stored matrix", 4096), ("cached matrix", 0)])
def test_the_folds_of_many_small_classes_compute_each_value_once(path, most):
    rng = np.random.default_rng(0)
    y = np.arange(900) % 30
    X = rng.normal(size=(900, 100)) + 0.4 * rng.normal(size=(30, 100))[y]
    search = SVCCV(Cs=[3], gammas=[0.01], cv=3, tol=1e-7)
    forced(search, {"most_stored_rows": most}).fit(X, y)
    assert path in search.fit_stats_["paths"]
    assert search.fit_stats_["kernel_values"] < 4 * len(X) ** 2
    expected = cross_val_score(SVC(C=3, gamma=0.01, tol=1e-7), X, y, cv=3).mean()
    assert search.cv_results_["mean_test_score"] == pytest.approx([expected])
