"""diagnose agrees with the definitions, finds each fault, and is quiet on healthy models."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import svmrs
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, gram, machines, model_gram
from scipy.spatial.distance import pdist
from sklearn import datasets, metrics
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler, scale
from svmrs import (
    SVC,
    SVCCV,
    SVR,
    LinearSVC,
    LinearSVR,
    NuSVC,
    NuSVR,
    OneClassSVM,
    diagnose,
    kernels,
)


def codes(model, X, y):
    return {finding.code for finding in diagnose(model.fit(X, y), X, y).findings}


def test_a_larger_c_is_advised_only_where_it_would_change_the_model():
    X, y = np.random.default_rng(0).normal(size=(40, 3000)), np.arange(40) % 2
    assert codes(SVC(kernel="linear"), X, y) == set()
    assert "many_support_vectors" in codes(SVC(kernel="linear", C=1e-5), X, y)
    *_, finding = diagnose(SVC(C=100).fit(X, y), X, y).findings
    assert finding.remedy == "If it fits too closely, lower gamma."


def test_a_margin_that_can_be_read_by_eye():
    X, y = np.array([[-3.0], [-1], [1], [3], [0.5], [0.25]]), list("aabbba")
    weights = [1, 1, 1, 1, 1e-6, 1e-6]
    report = diagnose(SVC(kernel="linear", C=10).fit(X, y, weights), X, y, weights)
    assert report.margin_width == pytest.approx(2)
    assert_allclose(report.slack, [0, 0, 0, 0, 0.5, 1.25], atol=1e-6)
    outside, on, inside = (f"{place} margin" for place in ("outside", "on", "inside"))
    assert report.roles.tolist() == [outside, on, on, outside, inside, "misclassified"]
    assert report.role_counts == {outside: 2, on: 2, inside: 1, "misclassified": 1}
    assert (report.n_support, report.support_share, report.nu_bounds) == (4, 4 / 6, None)
    assert report.leave_one_out_bound == pytest.approx(0.5, abs=1e-6)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "laplace"])
def test_the_objectives_follow_from_the_width_and_the_loss(kernel):
    X, y = blobs()
    weights = np.arange(60) % 4
    model = SVC(kernel=kernel, C=3).fit(X, y, weights)
    report = diagnose(model, X, y, weights)
    loss = metrics.hinge_loss(y, model.decision_function(X), sample_weight=weights)
    penalty = 2 / report.margin_width**2
    assert report.hinge_loss == pytest.approx(loss)
    assert report.primal_objective == pytest.approx(penalty + 3 * loss * weights.sum())
    assert report.dual_objective == pytest.approx(np.abs(model.dual_coef_).sum() - penalty)
    assert report.duality_gap == pytest.approx(model.duality_gap_, abs=1e-9)


@pytest.mark.parametrize("k", [3, 5])
@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_several_classes_report_each_machine_and_the_worst_slack(k, multi_class):
    X, y = blobs(100, k=k)
    model = SVC(multi_class=multi_class).fit(X, y)
    report, K = diagnose(model, X, y), model_gram(model, X, model.support_vectors_)
    slack, widths = np.zeros(100), []
    for (rows, signs, beta), b in zip(machines(model, y), model.intercept_, strict=True):
        slack[rows] = np.maximum(slack[rows], 1 - signs * (K[rows] @ beta + b))
        widths.append(2 / np.sqrt(beta @ K[model.support_] @ beta))
    assert_allclose(report.slack, slack, atol=1e-9)
    assert_allclose(report.margin_widths, widths)
    assert report.margin_width == report.margin_widths.min()
    assert_array_equal(report.roles == "misclassified", model.predict(X) != y)


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize(
    ("linear", "dual"),
    [
        (LinearSVC(loss="hinge"), SVC(kernel="linear", multi_class="ovr")),
        (LinearSVR(epsilon=0.4), SVR(kernel="linear", epsilon=0.4)),
    ],
    ids=["LinearSVC", "LinearSVR"],
)
def test_a_linear_estimator_reports_what_the_linear_kernel_does(linear, dual, k):
    X, y = blobs(200, k=k, sep=0)
    X += 2 * np.eye(3)[y]
    found, expected = (
        diagnose(clone(model).set_params(tol=1e-8).fit(X, y), X, y) for model in (linear, dual)
    )
    assert_allclose(found.slack, expected.slack, atol=1e-3)
    assert_allclose(found.margin_widths, expected.margin_widths, rtol=1e-3)
    assert found.primal_objective == pytest.approx(expected.primal_objective)
    assert expected.n_support <= found.n_support <= expected.n_support + 3
    assert found.findings == ()


@pytest.mark.parametrize("k", [2, 4])
def test_crammer_singer_has_the_multiclass_hinge_loss(k):
    X, y = blobs(k=k)
    model = LinearSVC(multi_class="crammer_singer").fit(X, y)
    report = diagnose(model.sparsify(), X, y)
    assert report.hinge_loss == pytest.approx(metrics.hinge_loss(y, model.decision_function(X)))
    normals = model.densify().coef_
    assert report.margin_width == pytest.approx(
        2 / (pdist(normals).max() if k > 2 else np.linalg.norm(normals))
    )


def test_the_leave_one_out_bound_holds():
    X, y = blobs(sep=1.5)
    model = SVC(gamma=0.3, C=10)
    error = 1 - cross_val_score(model, X, y, cv=LeaveOneOut()).mean()
    assert 0 < error <= diagnose(model.fit(X, y), X, y).leave_one_out_bound < 0.5


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("nu", [0.3, 0.6])
@pytest.mark.parametrize("model", [NuSVC(class_weight={0: 1.5}), NuSVR(), OneClassSVM()], ids=str)
def test_nu_lies_between_its_bounds(model, nu, k):
    X, y = blobs(300, k=k, sep=1.5)
    weights = np.arange(300) % 5
    y = y + np.sin(np.arange(300)) if isinstance(model, NuSVR) else y
    model = clone(model).set_params(nu=nu).fit(X, y, weights)
    lower, upper = diagnose(model, X, y, weights).nu_bounds
    assert nu - 0.15 < lower <= nu <= upper < nu + 0.15


@pytest.mark.parametrize("unit", [1, 1e-3])
def test_a_nu_svr_is_the_svr_of_the_tube_that_it_found(unit):
    X, _ = blobs(100)
    y = unit * (X[:, 0] + 0.3 * np.sin(np.arange(100)))
    model = NuSVR(nu=0.3, C=unit, tol=1e-8).fit(X, y)
    report = diagnose(model, X, y)
    twin = SVR(epsilon=report.margin_width / 2, C=unit, tol=1e-8).fit(X, y)
    assert_allclose(twin.predict(X), model.predict(X), atol=1e-6 * unit)
    assert_array_equal(np.flatnonzero(report.roles != "inside tube"), model.support_)
    expected = np.maximum(np.abs(y - twin.predict(X)) - twin.epsilon, 0)
    assert_allclose(diagnose(twin, X, y).slack, expected)


def test_outliers_are_the_rows_that_predict_flags():
    X, _ = blobs(200)
    model = OneClassSVM(nu=0.2).fit(X)
    report = diagnose(model, X)
    assert_array_equal(report.roles == "outlier", model.predict(X) == -1)
    assert set(model.support_) <= set(np.flatnonzero(report.roles != "inlier"))
    beta, vectors = model.dual_coef_[0], model.support_vectors_
    norm = np.sqrt(beta @ model_gram(model, vectors, vectors) @ beta)
    assert report.margin_width == pytest.approx(model.offset_[0] / norm)


@pytest.mark.parametrize("gamma", [1e-6, 0.3, 100])
def test_every_form_of_one_model_gives_one_report(gamma):
    X, y = blobs(k=3)
    model = SVC(gamma=gamma, tol=1e-9)
    expected = diagnose(clone(model).fit(X, y), X, y)
    for estimator, data in [
        (model, sp.csc_matrix(X)),
        (model, X.tolist()),
        (model, pd.DataFrame(X, columns=list("abc"))),
        (SVC(kernel=kernels.RBF(gamma), tol=1e-9), X),
        (SVC(kernel="precomputed", tol=1e-9), gram("rbf", X, X, gamma)),
        (SVC(kernel=lambda A, B: gram("rbf", A, B, gamma), tol=1e-9), X.tolist()),
        (SVCCV(Cs=[1], gammas=[gamma], tol=1e-9), X),
        (make_pipeline("passthrough", GridSearchCV(model, {"C": [1]}, cv=2)), X),
    ]:
        report = diagnose(clone(estimator).fit(data, y), data, y)
        assert_allclose(report.slack, expected.slack, atol=1e-6)
        assert_allclose(report.margin_widths, expected.margin_widths, rtol=1e-6)
        assert report.findings == expected.findings


@pytest.mark.parametrize("model", [NuSVC(), SVR()], ids=str)
def test_set_params_after_the_fit_changes_nothing(model):
    X, y = blobs(k=3)
    before = str(diagnose(model.fit(X, y), X, y))
    changes = {"kernel": "sigmoid", "gamma": 50, "tol": 0.5, "epsilon": 2, "multi_class": "ovr"}
    model.set_params(**{k: v for k, v in changes.items() if k in model.get_params()})
    assert str(diagnose(model, X, y)) == before


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler()], ids=str)
@pytest.mark.parametrize(
    "model",
    [SVC(), SVC(kernel="linear"), SVC(kernel="poly", coef0=1), LinearSVC(), OneClassSVM(nu=0.1)],
    ids=str,
)
def test_healthy_models_have_no_findings(name, scaler, model):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert codes(make_pipeline(scaler, model), X, y) == set()


def test_unusual_but_healthy_models_have_no_findings():
    X, y = blobs(200, sep=2)
    assert codes(SVC(gamma=1e-4, C=1e4), X, y) == set()
    assert codes(NuSVC(), X, y) == set()
    assert codes(SVR(), X, X[:, 0]) == set()
    assert codes(SVC(), *datasets.load_digits(return_X_y=True)) == set()
    assert codes(SVC(), np.c_[X, np.ones(200), 1e-3 * (np.arange(200) == 0)], y) == set()
    assert codes(SVC(kernel="precomputed"), (X @ X.T).astype(np.float32), y) == set()
    assert codes(SVC(), [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]) == set()


@pytest.mark.parametrize("kind", [SVC, SVR, OneClassSVM])
@pytest.mark.parametrize("kernel", ["rbf", "laplace"])
def test_too_narrow_and_too_wide(kind, kernel):
    X, y = blobs(400)
    assert codes(kind(kernel=kernel, gamma=300), X, y) == {"narrow_kernel", "many_support_vectors"}
    assert "narrow_kernel" in codes(kind(kernel=kernel, gamma=300), np.r_[X, X], np.r_[y, y])
    wide = codes(kind(kernel=kernel, gamma=1e-6), X, y)
    assert "flat_kernel" in wide
    assert "narrow_kernel" not in wide


@pytest.mark.parametrize(
    "kernel", [kernels.Sigmoid(1.0), kernels.Polynomial(2, 1.0, -1.0)], ids=str
)
def test_an_indefinite_kernel(kernel):
    assert "indefinite_kernel" in codes(SVC(kernel=kernel), *blobs())


def test_classes_that_are_never_predicted():
    X, y = blobs(200, sep=3)
    rare = np.arange(200) % 25 == 0
    assert codes(SVC(), X, rare) == {"one_class_predicted"}
    assert "one_class_predicted" not in codes(SVC(class_weight="balanced"), X, rare)
    assert codes(SVC(), X, np.where(rare, 2, y)) == {"classes_never_predicted"}


@pytest.mark.parametrize("model", [SVC(), NuSVC()], ids=str)
def test_rows_of_weight_zero_raise_no_findings(model):
    X, y = blobs(200, sep=2)
    X[:10, 0], y[:10], weights = 1e6, 2, np.arange(200) >= 10
    report = diagnose(model.fit(X, y, weights), X, y, weights)
    assert report.findings == ()
    assert report.support_share == len(model.support_) / 190


@pytest.mark.filterwarnings("ignore:OneClassSVM found w = 0")
def test_one_class_around_the_origin_has_no_boundary():
    X, y = blobs(sep=0)
    assert codes(OneClassSVM(kernel="linear"), X, y) == {"no_boundary"}
    assert codes(OneClassSVM(kernel="linear"), X + 3, y) == set()


@pytest.mark.parametrize("model", [SVC(max_iter=2), LinearSVC(loss="hinge", max_iter=1)], ids=str)
def test_a_fit_that_was_cut_short(model):
    with pytest.warns(ConvergenceWarning):
        assert "not_converged" in codes(model, *blobs(300))


@pytest.mark.parametrize("seed", range(5))
def test_a_model_that_learned_nothing(seed):
    X, y = datasets.make_circles(200, noise=0.05, factor=0.4, random_state=seed)
    rng = np.random.default_rng(seed)
    noise, rare = rng.normal(size=(1000, 10)), rng.random(1000) < 0.1
    for model, data, targets in [
        (LinearSVC(), X, y),
        (LinearSVC(class_weight="balanced"), noise, rare),
        (LinearSVC(), noise, rng.integers(4, size=1000)),
        (LinearSVR(), X, (X**2).sum(axis=1)),
        (SVR(), X, 1e5 * X[:, 0]),
        (SVR(), X, 1e-2 * X[:, 0]),
        (LinearSVR(epsilon=5), X, X[:, 0]),
    ]:
        assert "no_better_than_constant" in codes(model, data, targets)


def test_weak_models_and_wild_targets_are_not_taken_for_constants():
    X, y = blobs(2000, sep=0.3)
    wild = X[:, 0] + 1e4 * (np.arange(2000) % 100 == 0)
    assert codes(LinearSVC(), X, y) == codes(LinearSVC(C=1e-6), X - X.mean(axis=0), y) == set()
    assert codes(LinearSVR(), X, wild) == set()
    rare = (y == 0) | (np.arange(2000) < 600)
    assert codes(LinearSVC(class_weight="balanced"), X[rare], y[rare]) == set()


def test_a_regression_with_no_support_vectors_is_told_to_narrow_its_tube():
    X, y = blobs()
    (finding,) = diagnose(SVR(epsilon=2).fit(X, y), X, y).findings
    assert "no support vectors" in finding.message
    assert finding.remedy.startswith("Lower epsilon")


@pytest.mark.parametrize(
    ("d", "nu", "too_many"),
    [(10, 0.01, True), (40, 0.02, True), (2, 0.05, False), (10, 0.2, False)],
)
def test_the_stated_rate_of_outliers_is_that_on_new_rows(d, nu, too_many):
    X, new = np.split(blobs(10_500, d, sep=0)[0], [500])
    model = OneClassSVM(nu=nu).fit(X)
    rate, findings = (model.predict(new) < 0).mean(), diagnose(model, X).findings
    assert [finding.code for finding in findings] == ["too_many_outliers"] * too_many
    assert (rate > 2 * nu) == too_many
    if too_many:
        stated = float(re.search(r"([\d.]+)%", findings[0].message)[1]) / 100
        assert stated == pytest.approx(rate, rel=0.35)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_repeated_rows_on_the_boundary_are_not_future_outliers(kernel):
    X = 1.0 + np.random.default_rng(0).integers(2, size=(1000, 3))
    assert "too_many_outliers" not in codes(OneClassSVM(nu=0.01, kernel=kernel), X, None)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [SVC, NuSVC, SVR, NuSVR, OneClassSVM, LinearSVC, LinearSVR])
def test_remedies_name_only_what_the_model_has(kind):
    X, y = blobs(100, sep=0)
    unused = {
        "linear": "gamma sigma degree",
        "rbf": "sigma degree coef0",
        "poly": "sigma",
        "spline": "gamma sigma degree StandardScaler",
        "precomputed": "gamma sigma degree StandardScaler rbf",
    }
    seen = 0
    for kernel in unused if "kernel" in kind().get_params() else ["linear"]:
        for gamma, max_iter in [(1e-6, -1), (300, 1000), (1, 1)]:
            given, model = {"kernel": kernel, "gamma": gamma, "max_iter": max_iter}, kind()
            model.set_params(**{k: v for k, v in given.items() if k in model.get_params()})
            data = gram("rbf", X, X, gamma) if kernel == "precomputed" else np.abs(X)
            try:
                model.fit(data, y)
            except ValueError:
                assert kind is NuSVC
                continue
            absent = {"C", "nu", "epsilon", "class_weight"} - model.get_params().keys()
            for finding in diagnose(model, data, y).findings:
                seen += 1
                assert not set(re.findall(r"\w+", finding.remedy)) & {
                    *absent,
                    *unused[kernel].split(),
                }
    assert seen


@pytest.mark.parametrize("sampler", [SMOTE(), RandomUnderSampler()], ids=str)
@pytest.mark.parametrize("model", [SVC(), NuSVC(), LinearSVC(), SVCCV(Cs=[1])], ids=str)
def test_a_pipeline_with_a_sampler_is_diagnosed_on_the_given_rows(sampler, model):
    X, y = blobs(300, k=5, sep=0)
    y = y == 0
    X[y] += 2
    # The sampler's seed is a generator that the fit advances, so its rows cannot be drawn again.
    sampler = clone(sampler).set_params(random_state=np.random.RandomState(0))
    twin = clone(sampler)
    pipeline = make_sampling_pipeline(StandardScaler(), sampler, clone(model)).fit(X, y)
    report = diagnose(pipeline, X, y)
    inner = diagnose(pipeline[-1], *twin.fit_resample(scale(X), y))
    assert_array_equal(report.roles == "misclassified", pipeline.predict(X) != y)
    assert report.margin_width == pytest.approx(inner.margin_width)
    assert report.findings == ()
    if not isinstance(model, LinearSVC):
        assert (report.n_support, report.support_share) == (inner.n_support, inner.support_share)


def test_unscaled_columns_are_named():
    X, y = blobs(sep=2)
    X = scale(X) * [1e-3, 1, 1e3]
    frame = pd.DataFrame(X, columns=["tiny", "plain", "huge"])
    reorder = make_pipeline(StandardScaler(with_std=False), SVC())
    for model, data, large, small in [
        (SVC(), frame, "'huge'", "'tiny'"),
        (reorder, frame, "'huge'", "'tiny'"),
        (SVC(), sp.csr_array(X), "column 2", "column 0"),
    ]:
        finding = diagnose(model.fit(data, y), data, y).findings[0]
        assert finding.code == "unscaled_columns"
        assert f"mostly {large} (1e+03), and hardly {small} (0.001)" in finding.message
        assert "StandardScaler" in finding.remedy


def test_the_report_prints_and_names_stay_text():
    X, y = blobs()
    frame = pd.DataFrame(X * [1e4, 1, 1], columns=["<b>R&D</b>", "b", "c"])
    report = diagnose(SVC().fit(frame, y), frame, y)
    text, page = str(report), report._repr_html_()
    assert "<b>R&D</b>" in text
    assert max(map(len, text.splitlines())) <= 80
    assert "&lt;b&gt;R&amp;D&lt;/b&gt;" in page
    assert "<b>" not in page
    assert all(f"{report.margin_width:.4g}" in form for form in (text, page))


def test_a_saved_model_keeps_its_report_and_a_libsvm_file_has_none(tmp_path):
    X, y = blobs()
    model, path = SVR(epsilon=0.3).fit(X, y), tmp_path / "model"
    svmrs.save(model, path)
    assert str(diagnose(svmrs.load(path), X, y)) == str(diagnose(model, X, y))
    svmrs.save_libsvm_model(model, path)
    with pytest.raises(ValueError, match="LIBSVM"):
        diagnose(svmrs.load_libsvm_model(path), X, y)


def test_bad_input_names_its_cause():
    X, y = blobs()
    model = SVC().fit(X, y)
    for arguments, error, message in [
        ((SVC(), X, y), NotFittedError, "not fitted"),
        ((make_pipeline(StandardScaler(), SVC()), X, y), NotFittedError, "not fitted"),
        ((StandardScaler().fit(X), X, y), TypeError, "svmrs estimator"),
        ((GridSearchCV(SVC(), {"C": [1]}, refit=False).fit(X, y), X, y), ValueError, "refit=True"),
        ((model, X), ValueError, "requires y"),
        ((model, X, y[1:]), ValueError, "y has 59 samples"),
        ((model, X, y + 1), ValueError, "label 2"),
        ((model, X, 1 - y), ValueError, "labels differ"),
        ((model, X[:30], y[:30]), ValueError, "fitted on"),
        ((model, X[::-1], y[::-1]), ValueError, "same order"),
        ((model, X, y, -np.ones(60)), ValueError, "sample_weight"),
        ((SVR().fit(X, y), X, y * np.nan), ValueError, "NaN"),
    ]:
        with pytest.raises(error, match=message):
            diagnose(*arguments)
