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
    SVDD,
    SVR,
    SVRCV,
    LinearSVC,
    LinearSVR,
    NuSVC,
    NuSVR,
    OneClassSVM,
    QuantileSVR,
    diagnose,
    plot,
    shapley_values,
)
from svmrs._explain.fitted import Fitted
from svmrs._explain.margins import Margins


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


@pytest.mark.parametrize("search", [SVCCV(), SVRCV()], ids=str)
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
    assert_array_equal(ax.lines[0].get_ydata(), search.cv_results_["mean_test_roc_auc"])
    with pytest.raises(ValueError, match=r"one of .*roc_auc"):
        plot.score_map(search)


def test_a_search_of_one_parameter_is_a_curve():
    X, y = blobs()
    search = SVCCV(kernel="linear").fit(X, y)
    ax = plot.score_map(search)
    assert (ax.get_xlabel(), ax.get_xscale()) == ("C", "log")
    assert_array_equal(ax.lines[1].get_xydata(), [[search.best_params_["C"], search.best_score_]])

    search = GridSearchCV(SVR(), {"epsilon": [0.4, 0, 0.1], "C": [2]}, cv=2).fit(X, y)
    means, deviations = (search.cv_results_[f"{k}_test_score"][[1, 2, 0]] for k in ("mean", "std"))
    ax = plot.score_map(search)
    assert_array_equal(ax.lines[0].get_xydata().T, [[0, 0.1, 0.4], means])
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == (means + deviations).max()

    search = GridSearchCV(SVC(), {"class_weight": [None, {0: 2}]}, cv=2).fit(X, y)
    assert ticks(plot.score_map(search).xaxis) == ["", "{0: 2}"]


def slack_segments(ax):
    (lines,) = [c for c in ax.collections if c.get_label() == "slack"]
    return np.array(lines.get_segments()).swapaxes(0, 1)


def test_slack_runs_straight_to_a_linear_margin():
    X, y = blobs(d=2, sep=2)
    model = SVC(kernel="linear").fit(X, y)
    starts, ends = slack_segments(plot.decision_boundary(model, X, y, slack=True))
    slack = diagnose(model, X, y).slack
    rows = slack > 1e-3
    assert_array_equal(starts, X[rows])
    assert_allclose(model.decision_function(ends), 2 * y[rows] - 1, atol=1e-9)
    lengths = np.linalg.norm(ends - starts, axis=1)
    assert_allclose(lengths, slack[rows] / np.linalg.norm(model.coef_), atol=2e-3)


@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize(
    ("model", "classes"), [(SVC(), 2), (SVC(), 3), (SVDD(kernel="linear", nu=0.2), 2)], ids=str
)
def test_slack_ends_where_a_row_would_have_none(model, classes, columns):
    X, y = blobs(90, columns, classes, sep=2)
    slack = diagnose(model.fit(X, y), X, y).slack
    starts, ends = slack_segments(plot.decision_boundary(model, X, y, slack=True))
    labels = y[slack > 1e-3]
    assert len(starts) == len(labels) > 0
    if columns == 2:
        assert_allclose(Margins(Fitted(model), ends, labels).shortfall, 0, atol=0.02)
    else:
        levels = 0 if isinstance(model, SVDD) else 1 if classes == 3 else 2 * labels - 1
        assert_allclose(ends[:, 1], levels, atol=1e-9)


def test_slack_runs_to_the_edge_of_a_tube():
    X, y = blobs(d=1)
    model = SVR(epsilon=0.2).fit(X, y)
    starts, ends = slack_segments(plot.tube(model, X, y, slack=True))
    assert len(starts) == diagnose(model, X, y).role_counts["outside tube"]
    assert_allclose(np.abs(ends[:, 1] - model.predict(ends[:, :1])), 0.2)
    assert_allclose(
        np.abs(starts[:, 1] - model.predict(ends[:, :1])) - 0.2, np.abs(starts - ends)[:, 1]
    )


@pytest.mark.parametrize(
    ("model", "name", "power"),
    [
        (SVC(), "hinge loss", 1),
        (LinearSVC(), "squared hinge loss", 2),
        (SVR(), "tube loss", 1),
        (QuantileSVR(quantile=0.8), "pinball loss", 1),
        (OneClassSVM(), "hinge loss", 1),
    ],
    ids=str,
)
def test_the_rows_lie_on_the_loss(model, name, power):
    X, y = blobs(k=3)
    ax = plot.loss(model.fit(X, y), X, y)
    places, heights = ax.collections[0].get_offsets().data.T
    assert ax.get_ylabel() == name
    assert_allclose(heights, diagnose(model, X, y).slack ** power, atol=1e-12)
    assert_allclose(np.interp(places, *ax.lines[0].get_xydata().T), heights, atol=1e-3)


def test_the_boundary_shows_through_thousands_of_support_vectors():
    X, y = blobs(6000, 2, sep=0.6)
    model = SVC(kernel="linear").fit(X, y)
    ax = plot.decision_boundary(model, X, y, resolution=50)
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1, :, :3].mean(axis=2)
    line = contours(ax)[-1]
    columns, rows = ax.transData.transform(line[np.abs(line).max(axis=1) < 1.5]).astype(int).T
    assert len(model.support_) > 3000
    assert pixels[rows, columns].max() < 90
    assert np.median(pixels[rows + 6, columns + 6]) > 90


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
