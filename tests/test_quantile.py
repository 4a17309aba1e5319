"""QuantileSVR minimises the pinball loss, and its intervals cover what they should."""

import numpy as np
import pytest
import scipy.sparse as sp
import svmrs
from numpy.testing import assert_allclose, assert_array_equal
from reference import kkt_violation, model_gram, optimum
from sklearn.metrics import d2_pinball_score, mean_pinball_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from svmrs import SVR, QuantileSVR, diagnose


def fan(n, seed=0):
    """Noise that grows along the first column."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 3, (n, 2))
    return X, np.sin(2 * X[:, 0]) + (0.1 + 0.3 * X[:, 0]) * rng.normal(size=n)


@pytest.mark.parametrize("n", [70, 280])
@pytest.mark.parametrize("quantile", [0.1, 0.75])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_it_matches_the_reference(kernel, quantile, n):
    X, y = fan(n)
    weights = np.random.default_rng(2).uniform(0.5, 2, n)
    model = QuantileSVR(quantile=quantile, C=3, kernel=kernel, tol=1e-9).fit(X, y, weights)
    K = model_gram(model, X, X)
    beta, intercept, objective = optimum(model, K, y, weights)
    assert model.objective_ == pytest.approx(objective, rel=1e-6)
    assert 0 <= model.duality_gap_ <= 1e-6 * objective
    assert_allclose(model.predict(X), K @ beta + intercept, atol=1e-4)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_an_interval_covers_new_rows_where_the_noise_is_low_and_high(container):
    (X, y), (new, truth) = fan(3000), fan(6000, seed=1)
    low, high = (QuantileSVR(quantile=q, C=10).fit(container(X), y) for q in (0.05, 0.95))
    assert kkt_violation(high, X, y) <= high.kkt_violation_ <= high.tol
    covered = (low.predict(new) <= truth) & (truth <= high.predict(new))
    for part in new[:, 0] < 1, new[:, 0] > 2:
        assert covered[part].mean() == pytest.approx(0.9, abs=0.03)


def test_copies_keep_within_the_bound_of_their_side():
    X, y = (np.repeat(part, 3, axis=0) for part in fan(50))
    model = QuantileSVR(quantile=0.9).fit(X, y)
    assert_allclose([model.dual_coef_.min(), model.dual_coef_.max()], [-0.1, 0.9])
    assert kkt_violation(model, X, y) <= model.tol


def test_the_median_is_a_tube_of_no_width():
    X, y = fan(100)
    assert_allclose(QuantileSVR(C=2).fit(X, y).predict(X), SVR(epsilon=0).fit(X, y).predict(X))


def test_a_search_and_a_diagnosis_go_by_the_pinball_loss():
    X, y = fan(300)
    search = GridSearchCV(QuantileSVR(quantile=0.9), {"C": [1e-4, 10]}, cv=2).fit(X, y)
    predictions, report = search.predict(X), diagnose(search, X, y)
    assert search.score(X, y) == d2_pinball_score(y, predictions, alpha=0.9) > 0
    assert report.hinge_loss == pytest.approx(mean_pinball_loss(y, predictions, alpha=0.9))
    assert report.role_counts["below"] <= 270 <= 300 - report.role_counts["above"]
    assert not report.findings
    (finding,) = diagnose(QuantileSVR(quantile=0.9, C=1e-4).fit(X, y), X, y).findings
    assert finding.code == "no_better_than_constant"


def test_files_and_exports_predict_the_same(tmp_path):
    X, y = fan(100)
    model = QuantileSVR(quantile=0.2).fit(X, y)
    svmrs.save(model, tmp_path / "own")
    assert_array_equal(svmrs.load(tmp_path / "own").predict(X), model.predict(X))
    svmrs.save_libsvm_model(model, tmp_path / "text")
    for twin in model.to_sklearn(), svmrs.load_libsvm_model(tmp_path / "text"):
        assert_allclose(twin.predict(X), model.predict(X), atol=1e-9)


@pytest.mark.parametrize("bad", [{"quantile": 0}, {"quantile": 1}, {"C": np.inf}], ids=str)
def test_bad_parameters_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        QuantileSVR(**bad).fit(*fan(20))


def test_several_targets_and_shared_folds_keep_the_quantile():
    X, y = fan(100)
    model = QuantileSVR(quantile=0.8, tol=1e-8)
    alone = model.fit(X, y).predict(X)
    assert_allclose(model.fit(X, np.c_[-y, y]).predict(X)[:, 1], alone, atol=1e-6)
    assert_allclose(
        svmrs.model_selection.cross_val_score(model, X, y), cross_val_score(model, X, y)
    )
