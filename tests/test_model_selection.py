"""svmrs.model_selection gives what scikit-learn's functions give with plain refits."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, gram
from sklearn import feature_selection
from sklearn import model_selection as plain
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from svmrs import SVC, SVDD, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM, QuantileSVR
from svmrs import model_selection as ours
from svmrs._bridge.records import Run
from svmrs._explain.fitted import Fitted
from svmrs._selection import metrics
from svmrs._selection.batch import Batch, run_batch
from svmrs._selection.engine import Engine
from svmrs._selection.importance import RefitRanker
from svmrs._selection.splits import folds_of

TIGHT = {"tol": 1e-8}
MODELS = [
    SVC(**TIGHT),
    SVC(kernel="linear", class_weight="balanced", **TIGHT),
    SVC(kernel="poly", multi_class="ovr", class_weight={0: 3}, **TIGHT),
    SVC(kernel="laplace", break_ties=True, **TIGHT),
    SVC(decision_function_shape="ovo", **TIGHT),
    NuSVC(class_weight="balanced", **TIGHT),
    SVR(**TIGHT),
    NuSVR(kernel="linear", **TIGHT),
    QuantileSVR(quantile=0.8, **TIGHT),
    LinearSVC(class_weight="balanced", tol=1e-12),
    LinearSVR(loss="squared_epsilon_insensitive", epsilon=0.1, tol=1e-12),
]


@pytest.fixture
def no_refits(monkeypatch):
    """Makes any fallback to plain fits in the engine an error."""
    monkeypatch.setattr(Engine, "refit", lambda *_: pytest.fail("a plain refit"))


def data_for(model, rows, columns, classes=3):
    X, y = blobs(rows, columns, classes, sep=1.5 / columns**0.5)
    X *= np.linspace(0.5, 2, rows)[:, None]
    X[-6:] = X[:6]
    return X, (y if is_classifier(model) else np.sin(X[:, 0]) + y)


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize(("rows", "columns"), [(61, 4), (280, 200), (400, 5)])
def test_predictions_and_scores_are_those_of_refits(model, rows, columns, no_refits):
    X, y = data_for(model, rows, columns)
    options = {"cv": 3, "params": {"sample_weight": np.arange(rows) % 5 / 2}}
    method = "decision_function" if is_classifier(model) else "predict"
    assert_allclose(
        ours.cross_val_predict(model, X, y, method=method, **options),
        plain.cross_val_predict(model, X, y, method=method, **options),
        atol=1e-5,
    )
    assert_allclose(
        ours.cross_val_score(model, X, y, **options),
        plain.cross_val_score(model, X, y, **options),
        atol=1e-5,
    )


@pytest.mark.parametrize(
    "scoring",
    [
        *("accuracy", "balanced_accuracy", "roc_auc", "f1_macro", "average_precision"),
        *("neg_log_loss", "r2", "neg_mean_squared_error", "neg_root_mean_squared_error"),
        "neg_mean_absolute_error",
    ],
)
def test_every_scorer_agrees(scoring, no_refits):
    X, y = blobs(90)
    model = SVC(probability=True, random_state=0, **TIGHT)
    if scoring == "r2" or "error" in scoring:
        model, y = SVR(**TIGHT), X[:, 0] ** 2
    frame, y = pd.DataFrame(X, columns=list("abc")), pd.Series(y + 1, index=np.arange(90)[::-1])
    assert_allclose(
        ours.cross_val_score(model, frame, y, scoring=scoring),
        plain.cross_val_score(model, frame, y, scoring=scoring),
        atol=1e-6,
    )


@pytest.mark.parametrize("name", [name for name in metrics.FOR_CLASSES if name])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_quick_metric_is_right_or_declines(name, weighted):
    metric, scorer, random = metrics.FOR_CLASSES[name], get_scorer(name), np.random.default_rng(0)
    classes, sizes = 4 if metric.suits(np.arange(4)) else 2, np.array([1, 2, 3, 4, 6, 9, 40])
    truth, found = np.split(random.integers(classes, size=(4, sizes.sum())), [1])
    weights = random.integers(3, size=sizes.sum()) / 3 if weighted else np.ones(sizes.sum())
    found = found + random.integers(3, size=found.shape) * metric.reads_decisions
    with np.errstate(all="ignore"):
        scores = metric.scores(metrics.HeldOut(truth[0], weights, sizes), found.astype(float))
    assert np.isfinite(scores[:, -1]).all() != (weighted and metric.reads_decisions)
    for setting, fold in np.argwhere(np.isfinite(scores)):
        span = slice(sizes[:fold].sum(), sizes[: fold + 1].sum())
        with warnings.catch_warnings(action="ignore" if name == "balanced_accuracy" else "error"):
            expected = scorer._score_func(
                truth[0, span], found[setting, span], sample_weight=weights[span], **scorer._kwargs
            )
        assert scores[setting, fold] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("labels", [(0, 1), (-1.0, 1.0), (False, True), (1, 2)])
@pytest.mark.parametrize("scoring", ["f1", "average_precision"])
def test_the_positive_class_is_the_label_one(labels, scoring):
    X, y = blobs(90, sep=0.5)
    found, expected = (
        own.cross_val_score(SVC(**TIGHT), X, np.array(labels)[y], scoring=scoring)
        for own in (ours, plain)
    )
    assert_allclose(found, expected)


@pytest.mark.parametrize("kernel", ["rbf", "laplace", "linear"])
@pytest.mark.parametrize("cv", [3, LeaveOneOut()])
def test_a_ball_has_the_decisions_of_refits(kernel, cv, monkeypatch):
    X, model = blobs(40)[0], SVDD(kernel=kernel, nu=0.31, **TIGHT)
    expected = plain.cross_val_predict(model, X, cv=cv, method="decision_function")
    if kernel != "linear":
        monkeypatch.setattr(SVDD, "fit", lambda *_: pytest.fail("a plain refit"))
    found = ours.cross_val_predict(model, X, cv=cv, method="decision_function")
    assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("form", "constant", "is_quick"),
    [
        (np.asarray, 0.0, True),
        (np.float32, 2.0, True),
        (pd.DataFrame, 2.0, True),
        (lambda X: (10 * X).astype(int), 2.0, True),
        (np.asarray, 0.1, False),
    ],
)
def test_standardising_gives_what_the_scaler_would(form, constant, is_quick, monkeypatch):
    X, y = blobs(60, 4)
    # One row differs in the last column, which is therefore constant in one fold.
    X = form(np.column_stack([X * [1, 10, 100, 1] + 5, constant + (np.arange(60) == 7)]))
    model, method = make_pipeline(StandardScaler(), SVC(**TIGHT)), "decision_function"
    expected = plain.cross_val_predict(model, X, y, method=method)
    fits, fit = [], StandardScaler.fit
    monkeypatch.setattr(StandardScaler, "fit", lambda *given: fits.append(1) or fit(*given))
    assert_allclose(ours.cross_val_predict(model, X, y, method=method), expected, atol=1e-6)
    assert len(fits) == (not is_quick)


def test_other_forms_of_samples(no_refits):
    X, y = blobs(80, 40, sep=0.2)
    X, y = X * (np.abs(X) > 1.4), np.array(["no", "yes"])[y]
    for model, data in [
        (SVC(**TIGHT), sp.coo_array(X)),
        (SVC(**TIGHT), X.tolist()),
        (SVC(kernel="precomputed", **TIGHT), X @ X.T),
        (SVC(kernel=lambda A, B: gram("rbf", A, B, 0.05), **TIGHT), X),
        (LinearSVC(), sp.csr_array(X)),
        (OneClassSVM(**TIGHT), X),
    ]:
        found, expected = (own.cross_val_predict(model, data, y) for own in (ours, plain))
        assert_array_equal(found, expected)
        assert found.dtype == expected.dtype


def test_what_the_core_cannot_do_gets_plain_refits():
    X, y = blobs(60, k=3)

    class Contrary(SVC):
        def predict(self, X):
            return (super().predict(X) + 1) % 3

    def sparsity(model, X, y):
        return -len(model[-1].support_) + model.score(X[:5], y[:5])

    lacks_class = [(np.flatnonzero(y < 2), np.arange(60))]
    for model, options in [
        (Contrary(), {}),
        (RidgeClassifier(), {}),
        (make_pipeline(StandardScaler(), SVC()), {"scoring": sparsity}),
        (make_pipeline(StandardScaler(), SVC()), {"cv": [(np.arange(50), np.arange(40, 60))]}),
        (LinearSVC(class_weight={0: 5, 1: 1}), {"cv": lacks_class}),
        (SVC(), {"cv": lacks_class, "scoring": lambda m, X, _: m.decision_function(X).ndim}),
    ]:
        expected = plain.cross_val_score(model, X, y, **options)
        assert_allclose(ours.cross_val_score(model, X, y, **options), expected)


def test_metadata_routing_is_respected():
    X, y = blobs()
    options = {"cv": GroupKFold(3), "params": {"groups": np.arange(60) % 7}}
    with sklearn.config_context(enable_metadata_routing=True):
        expected = plain.cross_val_score(SVC(), X, y, **options)
        assert_allclose(ours.cross_val_score(SVC(), X, y, **options), expected)


def test_failures_and_limits_are_those_of_each_fit():
    X, y = blobs(600)
    splits = [(np.arange(0, 600, 2), np.arange(1, 600, 2)), (np.arange(400), np.arange(400, 600))]
    with pytest.warns(FitFailedWarning, match="1 fits failed out of 2"):
        scores = ours.cross_val_score(SVC(), X, y, cv=splits, error_score=-1)
    assert scores[0] == -1
    assert scores[1] > 0.7
    with pytest.raises(ValueError, match="at least 2 classes"):
        ours.cross_val_score(SVC(), X, y, cv=splits, error_score="raise")
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        found, expected = (own.cross_val_score(SVC(max_iter=5), X, y) for own in (ours, plain))
    assert_array_equal(found, expected)
    with pytest.raises(ValueError, match="partitions"):
        ours.cross_val_predict(SVC(), X, y, cv=splits)
    with pytest.raises(ValueError, match="'scoring' parameter"):
        ours.cross_val_score(SVC(), X, y, scoring=["accuracy"])
    X[7, 1] = np.nan
    with pytest.raises(ValueError, match="row 7, column 1"):
        ours.cross_val_score(SVC(), X, y)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (SVC(**TIGHT), {}),
        (SVC(kernel="linear", **TIGHT), {"cv": StratifiedKFold(3, shuffle=True, random_state=1)}),
        (NuSVC(**TIGHT), {"cv": GroupKFold(3), "groups": np.arange(50) % 4}),
        (SVR(**TIGHT), {"random_state": 5}),
        (LinearSVC(tol=1e-10), {"scoring": "balanced_accuracy"}),
        (make_pipeline(StandardScaler(), SVC(**TIGHT)), {"cv": KFold(3)}),
        (make_pipeline(SelectKBest(k=5), SVC(**TIGHT)), {"cv": KFold(3)}),
    ],
    ids=str,
)
def test_a_permutation_test_draws_the_same_permutations(model, options, no_refits, monkeypatch):
    monkeypatch.setattr(ours, "_ROWS_PER_BATCH", 1200)
    X, y = data_for(model, 50, 210)
    found, expected = (
        own.permutation_test_score(model, X, y, n_permutations=7, **options)
        for own in (ours, plain)
    )
    for mine, theirs in zip(found, expected, strict=True):
        assert_allclose(mine, theirs, atol=1e-6)


def test_steps_that_ignore_y_are_fitted_once_for_each_fold(monkeypatch):
    fits, fit = [], MinMaxScaler.fit
    monkeypatch.setattr(MinMaxScaler, "fit", lambda *given: fits.append(1) or fit(*given))
    ours.permutation_test_score(make_pipeline(MinMaxScaler(), SVC()), *blobs(), cv=KFold(3))
    assert len(fits) == 3


def test_max_time_keeps_the_finished_part(capsys):
    X, y = blobs()
    with pytest.warns(UserWarning, match="allowed 1 of 50 permutations"):
        _, scores, p = ours.permutation_test_score(SVC(), X, y, n_permutations=50, max_time=1e-9)
    assert (len(scores), p) == (1, 0.5)
    with pytest.warns(UserWarning, match="2 of 3 neighborhoods"):
        scores = ours.searchlight(SVC(), X, y, [[0], [1], [2]], max_time=1e-9, verbose=1)
    assert_array_equal(np.isnan(scores), [False, False, True])
    assert "searchlight" in capsys.readouterr().err


def test_memory_does_not_grow_with_the_permutations(monkeypatch):
    monkeypatch.setattr(ours, "_ROWS_PER_BATCH", 5000)
    peaks = []
    for count in (30, 30, 300):
        tracemalloc.start()
        ours.permutation_test_score(SVC(), *blobs(100), n_permutations=count)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (SVC(), 2),
        (SVC(C=0.05, gamma=0.3), 2),
        (SVC(C=30, gamma=1, class_weight="balanced"), 2),
        (SVC(C=3, kernel="laplace"), 3),
        (SVC(kernel="linear", multi_class="ovr"), 3),
        (SVC(kernel="poly", coef0=1), 2),
        (NuSVC(), 2),
        (SVR(epsilon=0.5), 2),
        (LinearSVC(), 3),
    ],
    ids=str,
)
def test_leave_one_out_is_exact(model, classes, no_refits):
    X, y = data_for(model, 151, 3, classes)
    options = {"cv": LeaveOneOut(), "params": {"sample_weight": np.arange(151) % 7 / 3}}
    method = "decision_function" if is_classifier(model) else "predict"
    expected = plain.cross_val_predict(model, X, y, method=method, **options)
    found = ours.cross_val_predict(model, X, y, method=method, **options)
    # A vote that tol decides moves a class's score by a whole unit.
    assert np.mean(np.abs(found - expected) < 0.01) > (0.99 if classes > 2 else 0.999)
    if is_classifier(model):
        labels = plain.cross_val_predict(model, X, y, **options)
        clear = np.abs(expected).reshape(len(y), -1).min(axis=1) > 0.01
        assert_array_equal(ours.cross_val_predict(model, X, y, **options)[clear], labels[clear])
        assert_array_equal(
            ours.cross_val_score(model, X, y, **options)[clear], (labels == y)[clear]
        )


@pytest.mark.parametrize("gamma", [0.3, "scale"])
def test_leave_one_out_refits_few_rows(gamma):
    X, y = blobs(600)
    task, stats = Engine(SVC(gamma=gamma), X, y).task, {}
    folds = folds_of(LeaveOneOut(), X, y)
    labels = run_batch(Batch(task, folds, ["labels"]), Run(stats=stats)).outputs[0].ravel()
    assert stats["paths"]["leave-one-out refit"] < 0.45 * 600
    listed = [fold._replace(training=fold.training_rows(600)) for fold in folds]
    decisions = run_batch(Batch(task, listed, ["decisions"]), Run()).outputs[0].ravel()
    clear = np.abs(decisions) > 0.005
    assert_array_equal(labels[clear], decisions[clear] > 0)


def test_leave_one_out_of_a_class_with_one_row():
    X, y = blobs(20)
    y[0] = 2
    expected = plain.cross_val_score(SVC(), X, y, cv=LeaveOneOut())
    assert_array_equal(ours.cross_val_score(SVC(), X, y, cv=LeaveOneOut()), expected)
    with pytest.warns(FitFailedWarning, match="1 fits failed"):
        assert np.isnan(ours.cross_val_score(SVC(), X, y == 2, cv=LeaveOneOut())[0])


@pytest.mark.parametrize(
    ("model", "scoring"),
    [
        (SVC(**TIGHT), None),
        (SVC(kernel="linear", **TIGHT), "roc_auc"),
        (LinearSVC(), "f1"),
        (SVR(**TIGHT), None),
        (make_pipeline(StandardScaler(), SVC(**TIGHT)), None),
        (make_pipeline(SelectKBest(k=1), SVC(**TIGHT)), None),
        (SVC(kernel=lambda A, B: A @ B.T), None),
        (RidgeClassifier(), None),
    ],
)
def test_a_searchlight_is_a_cross_validation_of_each_neighborhood(model, scoring):
    X, y = data_for(model, 60, 12, 2)
    spheres = [[0], [3, 1, 2], list(range(4, 12))]
    options = {"cv": GroupKFold(3), "groups": np.arange(60) // 10, "scoring": scoring}
    expected = [plain.cross_val_score(model, X[:, own], y, **options).mean() for own in spheres]
    adjacency = sp.lil_matrix((3, 12))
    for row, columns in enumerate(spheres):
        adjacency[row, columns] = 1
    for neighborhoods in (spheres, adjacency):
        assert_allclose(
            ours.searchlight(model, X, y, neighborhoods, **options), expected, atol=1e-6
        )


@pytest.mark.parametrize("sphere", [[], [3], [-1], [0.5], [True, False, True]])
def test_a_bad_neighborhood_is_named(sphere):
    with pytest.raises(ValueError, match="neighborhood 1 must"):
        ours.searchlight(SVC(), *blobs(), [[0], sphere])


def test_a_dense_adjacency_matrix_is_not_read_as_column_numbers():
    X, y = blobs(40, 5)
    with pytest.raises(ValueError, match="neighborhood 0 lists a column twice"):
        ours.searchlight(SVC(), X, y, np.eye(5, dtype=int))


def test_groups_whose_targets_no_permutation_can_change():
    X, subjects = blobs(40, 5)[0], np.arange(40) // 5
    with pytest.raises(ValueError, match="no group has two different"):
        ours.permutation_test_score(SVC(), X, subjects % 2, groups=subjects, cv=GroupKFold(4))


@pytest.mark.parametrize(
    ("model", "columns", "options"),
    [
        (SVC(kernel="linear"), 90, {"n_features_to_select": 3}),
        (SVC(kernel="linear", C=0.01, class_weight="balanced"), 300, {"step": 0.07}),
        (NuSVR(kernel="linear"), 90, {"step": 4, "n_features_to_select": 0.1}),
        (SVC(kernel="linear"), 12, {}),
        (LinearSVC(tol=1e-12), 30, {"step": 2}),
    ],
    ids=str,
)
def test_linear_elimination_ranks_as_scikit_learn_does(model, columns, options):
    X, y = data_for(model, 45, columns)
    X[:, 0] += 1e4
    frame, weights = pd.DataFrame(X).add_prefix("x"), 1 + np.arange(45) % 2
    found = ours.RFE(model, **options).fit(frame, y, sample_weight=weights)
    expected = feature_selection.RFE(model, **options).fit(frame, y, sample_weight=weights)
    assert_array_equal(found.ranking_, expected.ranking_)
    assert_array_equal(found.get_feature_names_out(), expected.get_feature_names_out())
    assert_array_equal(found.predict(frame), expected.predict(frame))


@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplace"])
def test_nonlinear_elimination_follows_the_dual_objective(kernel):
    X = np.random.default_rng(0).normal(size=(200, 8))
    y = X[:, 2] * X[:, 5] > 0
    model = SVC(kernel=kernel, gamma=0.2, degree=2, C=10)
    assert ours.RFE(model, n_features_to_select=2).fit(X, y).get_support(True).tolist() == [2, 5]
    scaled = ours.RFE(make_pipeline(StandardScaler(), model), n_features_to_select=2)
    assert scaled.fit(X * 10.0 ** np.arange(8), y).get_support(True).tolist() == [2, 5]

    fitted = clone(model).fit(X, y)
    beta, without = (
        fitted.dual_coef_[0],
        [np.delete(fitted.support_vectors_, k, 1) for k in range(8)],
    )
    least = np.argmax([beta @ gram(kernel, own, own, 0.2, 2) @ beta for own in without])
    assert ours.RFE(model, n_features_to_select=7).fit(X, y).ranking_.argmax() == least


@pytest.mark.parametrize("kernel", ["rbf", "poly", lambda A, B: gram("rbf", A, B, 0.2)])
def test_importances_are_the_falls_in_the_dual_objective(kernel):
    random = np.random.default_rng(0)
    # Columns that are narrow or wide against the kernel, and full, rare or empty.
    X = random.uniform(1, 2, (120, 9)) * [1e-3, 1, 5, 10, 20, 1, 5, 20, 0]
    X[:, 5:] *= random.random((120, 4)) < 0.03
    model, y = SVC(kernel=kernel, gamma=0.2, degree=2), random.integers(3, size=120)
    ranker = RefitRanker(model, X, y, None)
    found, fitted = ranker.importances(np.arange(9)), Fitted(ranker.model)
    vectors, beta = ranker.model.support_vectors_, fitted.coefficients().toarray()

    def objective(own):
        return np.trace(
            beta @ gram(kernel if kernel == "poly" else "rbf", own, own, 0.2, 2) @ beta.T
        )

    falls = [objective(vectors) - objective(vectors * (np.arange(9) != k)) for k in range(9)]
    assert_allclose(found, falls, rtol=1e-6, atol=1e-7 if kernel == "poly" else 1e-11)
