"""What is drawn lies where the model says."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler
from svmrs import (
    SVC,
    SVCCV,
    SVR,
    SVRCV,
    LinearSVC,
    LinearSVR,
    NuSVC,
    NuSVR,
    OneClassSVM,
    diagnose,
    plot,
    shapley_values,
)


@pytest.fixture(autouse=True)
def _no_display():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


def ringed(ax):
    rings = [c for c in ax.collections if c.get_label() == "support vectors"]
    return rings[0].get_offsets().data if rings else None


def contours(ax):
    sets = [c for c in ax.collections if isinstance(c, ContourSet)]
    return [c.get_paths()[0].vertices for c in sets]


@pytest.mark.parametrize(
    "model",
    [
        SVC(),
        NuSVC(),
        LinearSVC(),
        SVC(kernel=lambda A, B: A @ B.T),
        make_pipeline(StandardScaler(), SVC()),
    ],
    ids=["SVC", "NuSVC", "LinearSVC", "callable", "pipeline"],
)
def test_the_lines_are_the_margins_and_the_boundary(model):
    X, y = blobs(d=2, sep=2)
    X = X * [1, 3]
    ax = plot.decision_boundary(model.fit(X, y), X, y)
    for line, level in zip(contours(ax), [-1, 1, 0], strict=True):
        assert_allclose(model.decision_function(line), level, atol=5e-3)


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize(
    "model", [SVC(), SVC(multi_class="ovr"), SVR(), NuSVR(), OneClassSVM()], ids=str
)
def test_every_estimator_rings_its_support_vectors_on_the_given_axes(model, k, d):
    X, y = blobs(d=d, k=k, sep=2)
    model, ax = clone(model).fit(sp.csr_array(X), y), plt.subplots()[1]
    assert plot.decision_boundary(model, sp.csr_array(X), y, ax=ax, resolution=30) is ax
    assert_array_equal(ringed(ax)[:, :d], X[model.support_])
    assert len(plt.get_fignums()) == 1


def test_each_of_many_classes_has_its_colour_and_its_margin():
    X, y = blobs(120, d=2, k=12, sep=5)
    model = SVC(gamma=0.05, C=10, multi_class="ovr").fit(X, y)
    ax = plot.decision_boundary(model, X)
    assert len(np.unique(ax.images[0].get_array().reshape(-1, 4), axis=0)) == 12
    for own, line in enumerate(contours(ax)[:12]):
        assert_allclose(model.decision_function(line)[:, own], 1, atol=0.02)


@pytest.mark.parametrize(
    "model", [LinearSVC(), LinearSVC(multi_class="crammer_singer"), LinearSVR(epsilon=0.3)], ids=str
)
def test_a_linear_estimator_rings_the_rows_with_no_room_to_spare(model):
    X, y = blobs(d=2, k=3, sep=3)
    roles = diagnose(model.fit(X, y), X, y).roles
    tight = ~np.isin(roles, ["outside margin", "inside tube"])
    assert 0 < tight.sum() < 60
    assert_array_equal(ringed(plot.decision_boundary(model, X, y, resolution=20)), X[tight])


def test_other_rows_get_no_rings():
    X, y = blobs(d=2)
    assert ringed(plot.decision_boundary(SVC().fit(X, y), X + 1, y, resolution=20)) is None
    assert ringed(plot.tube(SVR().fit(X, y), X[:9], y[:9])) is None


def test_the_spline_kernel_is_drawn_only_where_it_is_defined():
    X, y = blobs(d=2)
    model = make_pipeline(MinMaxScaler(), SVC(kernel="spline")).fit(X, y)
    assert plot.decision_boundary(model, X, y, resolution=20).get_xlim()[0] == X[:, 0].min()
    unit = model[0].transform(X)
    assert plot.decision_boundary(model[-1], unit, y, resolution=20).get_xlim()[0] == 0


@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize(
    "model",
    [SVR(epsilon=0.3), NuSVR(), LinearSVR(epsilon=0.2), make_pipeline(StandardScaler(), SVR())],
    ids=str,
)
def test_the_tube_follows_the_prediction(model, d):
    X, _ = blobs(d=d)
    y = np.sin(X[:, 0]) + 0.2 * np.cos(np.arange(60))
    model = clone(model).fit(X, y)
    centre, lower, upper = (line.get_xydata() for line in plot.tube(model, X, y).lines)
    assert_allclose(centre[:, 1], model.predict(centre[:, :1]) if d == 1 else centre[:, 0])
    assert_allclose(upper[:, 1] - lower[:, 1], diagnose(model, X, y).margin_width)


def ticks(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def test_the_score_map_has_the_best_over_other_parameters():
    X, y = blobs()
    grid = {"svr__C": [10, 0.1, 1], "svr__epsilon": [0.1, 0.4], "svr__gamma": ["scale", 0.01]}
    search = GridSearchCV(make_pipeline(StandardScaler(), SVR()), grid, cv=2).fit(X, y)
    ax = plot.score_map(search)
    scores = search.cv_results_["mean_test_score"].reshape(3, 2, 2).max(axis=1)
    assert_array_equal(ax.images[0].get_array(), scores[[1, 2, 0], ::-1])
    assert (ticks(ax.yaxis), ticks(ax.xaxis)) == (["0.1", "1", "10"], ["0.01", "scale"])
    column, row = ax.lines[0].get_xydata()[0].astype(int)
    assert ax.images[0].get_array()[row, column] == search.best_score_


@pytest.mark.parametrize("search", [SVCCV(), SVCCV(kernel="linear"), SVRCV()], ids=str)
def test_a_pipeline_that_ends_in_a_search_is_drawn(search):
    X, y = blobs(d=2)
    model = make_pipeline(StandardScaler(), search).fit(X, y)
    ax = plot.score_map(model)
    column, row = ax.lines[0].get_xydata()[0].astype(int)
    assert ax.images[0].get_array()[row, column] == search.best_score_
    assert float(ticks(ax.yaxis)[row]) == pytest.approx(search.best_params_["C"], rel=5e-3)
    ax = plot.decision_boundary(model, X, y, resolution=20)
    assert_array_equal(ringed(ax), X[search.best_estimator_.support_])


def test_the_score_map_takes_one_axis_and_several_metrics():
    X, y = blobs()
    metrics = {"scoring": ["accuracy", "roc_auc"], "refit": False, "cv": 2}
    search = GridSearchCV(NuSVC(), {"nu": [0.5, 0.8]}, **metrics).fit(X, y)
    ax = plot.score_map(search, metric="roc_auc")
    assert_array_equal(ax.images[0].get_array()[:, 0], search.cv_results_["mean_test_roc_auc"])
    with pytest.raises(ValueError, match=r"one of .*roc_auc"):
        plot.score_map(search)


def test_attributions_rank_the_features_and_pool_the_rest():
    values = np.array([[1.0, -4, 2, 0.5], [-3, 4, 0, -0.5]])
    for given, widths, names in [
        (values[0], [-4, 2, 1.5], ["b", "c", "sum of 2 more"]),
        (values, [4, 2, 0.75], ["b", "a", "mean of 2 more"]),
        (np.dstack([values, -3 * values]), [8, 4, 1.5], ["b", "a", "mean of 2 more"]),
    ]:
        ax = plot.attributions(given, list("abcd"), max_features=2)
        assert [bar.get_width() for bar in ax.patches] == widths
        assert ticks(ax.yaxis) == names


@pytest.mark.parametrize(("d", "k"), [(2, 3), (4, 3), (3, 4), (8, 4)])
@pytest.mark.parametrize("named", [False, True])
def test_attributions_tell_machines_from_rows(d, k, named):
    X, y = blobs(d=d, k=k)
    values = shapley_values(SVC().fit(X, y), X[:5], X[:10])
    names, sizes = [f"x{j}" for j in range(d)], np.abs(np.asarray(values))
    assert isinstance(values.sum(), float)
    for given, expected in [
        (values, sizes.mean(axis=(0, 2))),
        (values[0], sizes[0].mean(axis=1)),
        (np.asarray(values[0]) if named else values[[0]], sizes[0].mean(axis=1)),
        (np.abs(values).mean(axis=0), sizes.mean(axis=(0, 2))),
        (values[:, :, 1], sizes[:, :, 1].mean(axis=0)),
        (values[0, :, 1], sizes[0, :, 1]),
    ]:
        ax = plot.attributions(given, names if named else None)
        assert ticks(ax.yaxis) == [names[j] for j in np.argsort(-expected)]
        assert_allclose([abs(bar.get_width()) for bar in ax.patches], np.sort(expected)[::-1])


def test_square_attributions_are_refused_only_if_they_could_be_machines():
    X, y = blobs(k=3)
    values = shapley_values(SVC().fit(X, y), X[:3], X[:10])
    with pytest.raises(ValueError, match=r"values\[\[0\]\]"):
        plot.attributions(values[0])
    assert plot.attributions(values[[0]]).get_xlabel().endswith("over 3 machines")
    binary = shapley_values(SVC().fit(X, y > 0), X[:3], X[:10])
    widths = [bar.get_width() for bar in plot.attributions(binary, "abc").patches]
    assert_allclose(widths, np.sort(np.abs(binary).mean(axis=0))[::-1])


def test_a_pipeline_with_a_sampler_is_explained_and_drawn():
    X, y = blobs(d=2, sep=2)
    X, y = X[(y == 0) | (np.arange(60) < 20)], y[(y == 0) | (np.arange(60) < 20)]
    model = make_sampling_pipeline(StandardScaler(), SMOTE(random_state=0), SVC()).fit(X, y)
    values, decisions = shapley_values(model, X[:3], X), model.decision_function(X)
    assert_allclose(values.sum(axis=1), decisions[:3] - decisions.mean())
    boundary = contours(plot.decision_boundary(model, X, y))[-1]
    assert_allclose(model.decision_function(boundary), 0, atol=5e-3)


def test_names_stay_text():
    # As mathematics, these would fail to parse when drawn.
    X, y = blobs(d=2)
    frame, labels = pd.DataFrame(X, columns=["$a_$", r"$\nope$"]), np.array(["$1^$", "_hidden"])[y]
    boundary = plot.decision_boundary(SVC().fit(frame, labels), frame, labels, resolution=20)
    column, target = frame[["$a_$"]], frame[r"$\nope$"]
    tube = plot.tube(SVR().fit(column, target), column, target)
    for ax in (boundary, tube, plot.attributions([1, 2], frame.columns)):
        ax.figure.canvas.draw()
    assert [text.get_text() for text in boundary.get_legend().get_texts()] == [r"\$1^\$", "_hidden"]
    assert (tube.get_xlabel(), tube.get_ylabel()) == (r"\$a_\$", r"\$\nope\$")


def test_bad_input_names_its_cause_and_leaves_no_figure():
    X, y = blobs()
    two, K = X[:, :2], X @ X.T
    model = SVC().fit(two, y)
    categorical = make_pipeline(OneHotEncoder(), SVC()).fit(two > 0, y)
    for call, error, message in [
        (lambda: plot.decision_boundary(SVC(), two), NotFittedError, "not fitted"),
        (lambda: plot.decision_boundary(SVC().fit(X, y), X), ValueError, "X has 3"),
        (lambda: plot.decision_boundary(SVC().fit(X, y), two), ValueError, "2 features"),
        (lambda: plot.decision_boundary(categorical, two > 0), ValueError, "fails on a grid"),
        (lambda: plot.decision_boundary(model, two, y[1:]), ValueError, "y has 59"),
        (lambda: plot.decision_boundary(model, two * np.nan), ValueError, "NaN"),
        (lambda: plot.decision_boundary(model, two, resolution=1), ValueError, "resolution"),
        (
            lambda: plot.decision_boundary(SVC(kernel="precomputed").fit(K, y), K),
            ValueError,
            "precomputed",
        ),
        (lambda: plot.tube(model, two, y), TypeError, "regressor"),
        (lambda: plot.tube(NuSVR().fit(X, y), X[:9], y[:9]), ValueError, "training rows"),
        (lambda: plot.score_map(model), TypeError, "cv_results_"),
        (lambda: plot.score_map(GridSearchCV(SVC(), {"tol": [0.1]}).fit(X, y)), ValueError, "none"),
        (lambda: plot.attributions([1, 2], ["a"]), ValueError, "1 feature_names"),
        (lambda: plot.attributions([np.nan]), ValueError, "finite"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert not plt.get_fignums()
