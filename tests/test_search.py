"""Warm starts, and the searches."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, kkt_violation
from scipy.spatial.distance import pdist
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.feature_selection import RFE, SelectKBest
from sklearn.metrics import accuracy_score, make_scorer, max_error
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from svmrs import (
    SVC,
    SVCCV,
    SVR,
    SVRCV,
    LinearSVC,
    LinearSVCCV,
    LinearSVR,
    LinearSVRCV,
    NuSVC,
    NuSVR,
    OneClassSVM,
    kernels,
)


@pytest.mark.parametrize(
    ("model", "change"),
    [
        (SVC(C=10), {"C": 12}),
        (SVC(C=10), {"C": 0.1}),
        (SVC(multi_class="ovr"), {"multi_class": "ovo"}),
        (NuSVC(), {"nu": 0.55}),
        (SVR(), {"C": 2, "epsilon": 0.3}),
        (NuSVR(), {"C": 0.5}),
        (OneClassSVM(), {"nu": 0.4}),
    ],
    ids=str,
)
@pytest.mark.parametrize("rows", [500, 700, 800])
def test_a_warm_start_finds_the_cold_optimum(model, change, rows):
    X, y = blobs(800, k=3)
    warm = clone(model).set_params(warm_start=True, tol=1e-7).fit(X[:700], y[:700])
    warm.set_params(**change).fit(X[:rows], y[:rows])
    assert kkt_violation(warm, X[:rows], y[:rows]) <= 2e-7
    assert warm.objective_ == pytest.approx(
        clone(warm).fit(X[:rows], y[:rows]).objective_, rel=1e-6
    )


@pytest.mark.parametrize("model", [SVC(), NuSVC(), SVR(), NuSVR(), OneClassSVM()], ids=str)
def test_a_warm_start_saves_steps(model):
    X, y = blobs(3010)
    warm = clone(model).set_params(warm_start=True).fit(X[:3000], y[:3000]).fit(X, y)
    assert warm.n_iter_ < 0.7 * clone(model).fit(X, y).n_iter_


def assert_matches_grid_search(search, X, y, **fit_params):
    params = search.get_params(deep=False)
    grid = {name: params.get(f"{name}s") for name in ("C", "gamma", "epsilon")}
    plain = SVC() if isinstance(search, SVCCV) else SVR()
    plain.set_params(**{name: params[name] for name in plain.get_params().keys() & params.keys()})
    grid = {name: values for name, values in grid.items() if values}
    expected = GridSearchCV(plain, grid, cv=search.cv, scoring=search.scoring, error_score="raise")
    expected.fit(X, y, **fit_params)
    search.fit(X, y, **fit_params)
    assert search.cv_results_["params"] == expected.cv_results_["params"]
    for key in ("split0_test_score", "mean_test_score", "std_test_score"):
        assert_allclose(search.cv_results_[key], expected.cv_results_[key], atol=1e-5)
    # Rounding decides between points whose scores are equal.
    assert (
        expected.cv_results_["mean_test_score"][search.best_index_] >= expected.best_score_ - 1e-7
    )
    assert search.best_score_ == pytest.approx(expected.best_score_, abs=1e-5)
    assert_array_equal(
        search.predict(X), plain.set_params(**search.best_params_).fit(X, y).predict(X)
    )


GRID = {"Cs": [10, 0.1, 1], "gammas": [0.02, 0.5], "tol": 1e-7}


@pytest.mark.parametrize(
    ("options", "classes"),
    [
        ({}, 2),
        ({"scoring": "roc_auc", "tol": 1e-9}, 2),
        ({"scoring": "f1_macro", "class_weight": "balanced"}, 4),
        ({"scoring": "top_k_accuracy"}, 4),
        ({"multi_class": "ovr", "cv": TimeSeriesSplit(3)}, 3),
        ({"scoring": "neg_log_loss", "probability": True, "random_state": 0, "cv": 2}, 2),
        ({"scoring": lambda model, X, y: -len(model.support_), "cv": 2}, 2),
        ({"kernel": "linear", "gammas": None}, 3),
        *(({"kernel": name}, 2) for name in ("poly", "laplace", "anova", kernels.Bessel(order=2))),
        ({"kernel": lambda A, B: (A @ B.T + 1) ** 2, "gammas": None}, 2),
    ],
    ids=str,
)
def test_classification_scores_are_grid_search_scores(options, classes):
    X, y = blobs(400, k=classes + 1)
    assert_matches_grid_search(SVCCV(**GRID | options), X, np.array(list("dcba"))[y % classes])


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_regression_scores_are_grid_search_scores(scoring):
    X, _ = blobs(400)
    frame = pd.DataFrame(X, columns=list("abc"))
    assert_matches_grid_search(
        SVRCV(**GRID, epsilons=[0.3, 0.05], scoring=scoring), frame, np.sin(X[:, 0])
    )


def test_a_fold_of_equal_targets_scores_as_in_grid_search():
    X, _ = blobs()
    y = np.where(np.arange(60) < 20, 1.0, X[:, 0])
    assert_matches_grid_search(SVRCV(**GRID, epsilons=[0.1], cv=3), X, y)


def test_a_search_has_the_probabilities_of_its_best_and_warns_at_its_caller():
    X, y = blobs(600)
    search = SVCCV(Cs=[1], gammas=[1], probability=True, max_iter=3)
    with pytest.warns(ConvergenceWarning) as warned:
        search.fit(X, y)
    assert warned[-1].filename == __file__
    assert_array_equal(search.predict_log_proba(X), search.best_estimator_.predict_log_proba(X))
    assert not hasattr(SVCCV(), "predict_log_proba")


def test_wide_sparse_and_precomputed_data():
    X = sp.random_array((500, 900), density=0.06, random_state=0, format="csr")
    y = X[:, :450].sum(axis=1) > X[:, 450:].sum(axis=1)
    assert_matches_grid_search(SVCCV(**GRID), X, y)
    search = SVCCV(Cs=[0.01, 1], kernel="precomputed", tol=1e-7, scoring="roc_auc")
    assert_matches_grid_search(search, (X @ X.T).toarray(), y)


def test_groups_weights_and_rows_repeated_across_folds():
    X, y = blobs(150)
    X, y, groups = np.tile(X, (2, 1)), np.tile(y, 2), np.arange(300) % 7
    assert_matches_grid_search(SVCCV(**GRID, cv=GroupKFold(3)), X, y, groups=groups)
    weights = np.arange(300) % 4
    search = SVCCV(Cs=[3], gammas=[2], cv=[(np.arange(200), np.arange(200, 300))])
    model = SVC(C=3, gamma=2).fit(X[:200], y[:200], weights[:200])
    for search.scoring in (None, "accuracy"):
        assert search.fit(X, y, weights).best_score_ == model.score(X[200:], y[200:], weights[200:])


@pytest.mark.parametrize(
    "scoring", ["neg_max_error", lambda model, X, y: -max_error(y, model.predict(X))]
)
def test_a_scorer_that_takes_no_weights_gets_none(scoring):
    X, y = blobs()
    weights, split = 1 + np.arange(60) % 3, (np.arange(40), np.arange(40, 60))
    search = SVRCV(Cs=[1], gammas=[1], epsilons=[0.1], cv=[split], scoring=scoring, tol=1e-9)
    model = SVR(gamma=1).fit(X[:40], y[:40], weights[:40])
    expected = -max_error(y[40:], model.predict(X[40:]))
    assert search.fit(X, y, weights).best_score_ == pytest.approx(expected)


def test_held_out_rows_do_not_leak_even_at_a_loose_tolerance():
    X, y = blobs(1000, 6, sep=0)
    search = SVCCV(Cs=[1, 100], gammas=[3], tol=1.5).fit(X, y)
    assert search.best_estimator_.score(X, y) > 0.95
    assert abs(search.best_score_ - 0.5) < 0.06


def test_a_derived_grid_grows_past_its_edge():
    X = np.random.default_rng(0).uniform(size=(600, 1))
    search = SVCCV(Cs=[10]).fit(X, np.sin(60 * X[:, 0]) > 0)
    gammas = np.unique(search.cv_results_["param_gamma"])
    assert search.best_params_["gamma"] > gammas[3] == pytest.approx(4 / X.var())
    assert search.best_score_ > 0.9


@pytest.mark.parametrize("scale", [1e-2, 1e3])
def test_a_derived_linear_grid_follows_the_unit_of_x(scale):
    X, y = blobs(90)[0], np.arange(90) % 6 == 0
    X[y] += 3
    assert SVCCV(kernel="linear").fit(X * scale, y).best_score_ > 0.95


@pytest.mark.parametrize("kind", [SVCCV, SVRCV])
def test_one_kernel_has_one_grid_in_any_form_and_unit(kind):
    X, y = blobs(60, 200, sep=0.2)
    expected, distance = kind(kernel="linear").fit(X, y), np.median(pdist(X, "sqeuclidean"))
    unit = y.std() if kind is SVRCV else 1
    for kernel, data, scale in [
        ("linear", sp.csr_array(X), 1),
        (kernels.Linear(5), X + 10, 1),
        ("precomputed", 1e6 * X @ X.T, 1e6),
        (lambda A, B: 1e-6 * A @ B.T, X, 1e-6),
    ]:
        search = kind(kernel=kernel).fit(data, y)
        assert np.isclose(search.cv_results_["param_C"] * scale, unit / distance, rtol=0.02).any()
        assert search.best_score_ == pytest.approx(expected.best_score_, abs=1e-3)


def test_a_derived_linear_grid_reaches_soft_margins_on_wide_data():
    X, y = blobs(200, 1000, sep=0.1)
    X[:2] *= 1e3
    softest = SVCCV(kernel="linear").fit(X, y).cv_results_["param_C"].min()
    bounded = np.abs(SVC(kernel="linear", C=softest).fit(X, y).dual_coef_) == softest
    assert bounded.mean() > 0.9


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "poly", "gammas": [1]},
        {"kernel": "poly"},
        {"kernel": "anova"},
        {"kernel": "spline"},
    ],
    ids=str,
)
def test_a_derived_grid_spans_soft_and_hard_margins_of_a_large_kernel(options):
    X, y = blobs(80, 20, sep=0.4)
    X = np.abs(X + 4) / 3
    search = SVCCV(**options).fit(X, y)
    model = SVC(kernel=options["kernel"], gamma=options.get("gammas", ["scale"])[0])
    Cs = search.cv_results_["param_C"]
    soft, hard = (
        np.abs(clone(model).set_params(C=C).fit(X, y).dual_coef_) / C for C in (Cs.min(), Cs.max())
    )
    assert (soft > 0.999).mean() > 0.5 > (hard > 0.999).mean()


def test_a_derived_grid_reads_weights_as_copies():
    X, y = blobs(60, 20)
    weights = np.arange(60) % 3
    X[weights == 0] *= 100
    weighted = SVCCV(kernel="linear").fit(X, y, weights)
    repeated = SVCCV(kernel="linear").fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert np.isclose(repeated.cv_results_["param_C"], weighted.best_params_["C"]).any()


def test_a_derived_grid_follows_the_units_in_a_pipeline():
    X, _ = blobs(200)
    y = 1e5 * np.sin(X[:, 0])
    assert make_pipeline(StandardScaler(), SVRCV()).fit(1e3 * X, y)[-1].best_score_ > 0.95


@pytest.mark.parametrize(
    ("search", "message"),
    [
        (SVCCV(Cs=[1, -1]), "'Cs' parameter"),
        (SVCCV(Cs=[]), "'Cs' parameter"),
        (SVCCV(Cs=[1], scoring="neg_log_loss"), "set probability=True"),
        (SVCCV(kernel=kernels.RBF(sigma=1), gammas=[1]), "no gamma left open"),
        (SVCCV(cv=[(np.arange(0, 60, 2), np.arange(1, 60, 2))]), "at least 2 classes"),
    ],
)
def test_bad_searches_are_refused(search, message):
    with pytest.raises(ValueError, match=message):
        search.fit(*blobs())


@pytest.mark.parametrize(
    ("search", "estimator"),
    [
        (LinearSVCCV(Cs=[1, 0.01, 10], tol=1e-10), LinearSVC(tol=1e-10)),
        (LinearSVCCV(Cs=[0.1, 1], penalty="l1", scoring="f1_macro"), LinearSVC(penalty="l1")),
        (LinearSVRCV(Cs=[0.1, 1], epsilons=[0, 0.2], tol=1e-10), LinearSVR(tol=1e-10)),
    ],
    ids=str,
)
def test_linear_searches_score_as_grid_search(search, estimator):
    X, y = blobs(90, 6, 3)
    grid = {"C": search.Cs} | ({"epsilon": search.epsilons} if hasattr(search, "epsilons") else {})
    expected = GridSearchCV(estimator, grid, scoring=search.scoring).fit(X, y)
    found = search.fit(X, y).cv_results_
    assert found["params"] == expected.cv_results_["params"]
    assert_allclose(found["mean_test_score"], expected.cv_results_["mean_test_score"], atol=1e-4)
    assert_allclose(search.coef_, expected.best_estimator_.coef_)
    assert search.score(X, y) == expected.score(X, y)


@pytest.mark.parametrize("search", [LinearSVCCV(), LinearSVCCV(penalty="l1"), LinearSVRCV()])
@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_a_linear_search_derives_its_grid_from_the_data(search, unit):
    X = blobs(150, 5)[0]
    y = X[:, 0] > 1 if isinstance(search, LinearSVCCV) else unit * X[:, 0]
    assert search.fit(X * unit, y).best_score_ > 0.93


@pytest.mark.parametrize("kind", [SVCCV, LinearSVCCV])
def test_a_preprocessor_is_fitted_in_each_fold(kind):
    X, y = blobs(60, 2000, sep=0)
    search = kind(preprocessor=SelectKBest(k=20)).fit(X, y)
    assert search.best_score_ < 0.72
    expected = cross_val_score(clone(search.best_estimator_), X, y)
    assert search.best_score_ == pytest.approx(expected.mean())
    assert search.n_features_in_ == 2000
    assert search.objective_ == search.best_estimator_[-1].objective_
    assert not hasattr(search, "coef_")
    assert not hasattr(search.preprocessor, "scores_")


def test_a_search_stands_in_for_its_best_svm():
    X, y = blobs(60, 4)
    search = SVCCV(kernel="linear", Cs=[0.1, 1])
    assert not hasattr(search, "coef_")
    assert RFE(search, n_features_to_select=2).fit(X, y).n_features_ == 2
    assert_array_equal(search.fit(X, y).support_, search.best_estimator_.support_)
    assert search.kkt_violation_ <= 1e-3


def test_a_fold_with_one_class_warns_and_the_others_choose():
    X, y = blobs(90, sep=2)
    splits = [(np.arange(0, 90, 2), np.arange(1, 90, 2)), (np.arange(59), np.arange(59, 90))]
    with pytest.warns(FitFailedWarning, match="2 fits failed out of 4"):
        search = SVCCV(Cs=[1e-6, 1], gammas=[0.3], cv=splits).fit(X, y)
    assert np.isnan(search.cv_results_["split0_test_score"]).all()
    assert search.best_params_["C"] == 1


def test_metadata_reaches_the_splitter_and_the_scorer():
    X, y = blobs(90)
    metadata = {"groups": np.arange(90) % 7, "importance": np.arange(90) % 4}
    with config_context(enable_metadata_routing=True):
        scorer = make_scorer(accuracy_score).set_score_request(sample_weight="importance")
        shared = {"cv": GroupKFold(3), "scoring": scorer}
        found, expected = (
            make_pipeline(StandardScaler(), search).fit(X, y, **metadata)[-1].best_score_
            for search in (
                SVCCV(Cs=[1], gammas=[1], **shared),
                GridSearchCV(SVC(gamma=1), {"C": [1]}, **shared),
            )
        )
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("options", [{"scoring": "f1"}, {"preprocessor": StandardScaler()}])
def test_an_arrow_table(options):
    arrow = pytest.importorskip("pyarrow")
    pytest.importorskip("sklearn", minversion="1.7")
    X, y = blobs()
    table, search = (
        arrow.table(dict(zip("abc", X.T, strict=True))),
        SVCCV(kernel="linear", **options),
    )
    assert clone(search).fit(table, y).best_score_ == search.fit(X, y).best_score_


def test_many_classes_and_many_held_out_rows_are_left_to_plain_refits():
    X, y = blobs(1100, k=22)
    search = SVCCV(Cs=[1, 10], gammas=[0.5], cv=2)
    assert_matches_grid_search(search, X, y)
    assert not search.fit_stats_.get("rounds")
