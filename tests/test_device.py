"""Arrays on a device: what comes back, what moves, and what is refused."""

import os
import pickle
import signal
import sys
import threading
import weakref

import array_api_strict as strict
import numpy as np
import pytest
import scipy.sparse as sp
import svmrs
from devices import host, is_beside, on
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from svmrs import SVC, SVCCV, SVDD, SVR, SVRCV, OneClassSVM, QuantileSVR, kernels
from svmrs._bridge.inputs import as_table
from svmrs._device import libraries
from svmrs._device.device import Device
from svmrs._device.matrix import DeviceMatrix
from svmrs.model_selection import (
    RFE,
    cross_val_predict,
    cross_val_score,
    permutation_test_score,
    searchlight,
)

METHODS = ("predict", "decision_function", "predict_proba", "predict_log_proba", "score_samples")
MODELS = [
    SVC(probability=True, random_state=0),
    SVC(kernel="laplace", break_ties=True),
    SVC(kernel="linear", decision_function_shape="ovo"),
    SVC(kernel="sigmoid", multi_class="ovr", coef0=-1),
    SVR(kernel="poly", coef0=1, degree=2),
    SVR(epsilon=100),
    QuantileSVR(kernel=kernels.Linear(2.0)),
    OneClassSVM(nu=0.1),
    SVDD(kernel=kernels.Linear(2.0)),
    SVDD(kernel="poly", coef0=1),
]


@pytest.mark.parametrize("template", MODELS, ids=str)
def test_predictions_stay_on_the_device_and_match_the_cpu(put, template):
    (X, y), weights = blobs(400, k=4, sep=0.4), np.linspace(0.5, 2, 400)
    model, queries = clone(template).fit(put(X), put(y), put(weights)), put(X)
    for method in filter(lambda name: hasattr(model, name), METHODS):
        found, expected = getattr(model, method)(queries), getattr(model, method)(X)
        assert is_beside(found, queries)
        assert host(found).dtype == expected.dtype
        assert_allclose(host(found), expected, rtol=1e-10, atol=1e-10)
    if hasattr(model, "score"):
        score = model.score(queries, put(y), put(weights))
        assert score == pytest.approx(model.score(X, y, weights))


@pytest.mark.parametrize("model", [SVC(probability=True), SVR()], ids=str)
def test_several_targets(put, model):
    X = blobs(300)[0]
    Y = (X > 0.5).astype(int)
    found = model.fit(put(X), put(Y)).predict(put(X))
    assert_allclose(host(found), clone(model).fit(X, Y).predict(X), atol=5e-3)


def test_text_labels_come_back_as_numpy(put):
    X, y = blobs()
    model = SVC().fit(put(X), np.array(["no", "yes"])[y])
    assert_array_equal(model.predict(put(X)), model.predict(X), strict=True)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_model_of_sparse_rows_predicts_on_a_device(put, kernel):
    X, y = blobs(k=3)
    model = SVC(kernel=kernel).fit(sp.csr_array(X * (X > 0)), y)
    assert_allclose(host(model.decision_function(put(X))), model.decision_function(X))


@pytest.mark.parametrize(
    ("model", "scale", "shift"),
    [
        (SVC(), 1, 0),
        (SVC(C=1e6, gamma=1e-3), 1, 0),
        (SVC(kernel="linear"), 1, 1e6),
        (SVC(), 1e20, 0),
    ],
    ids=str,
)
def test_without_float64_predictions_are_still_those_of_the_cpu(model, scale, shift):
    X, y = blobs(400, sep=0.3)
    X = (scale * X + shift).astype(np.float32)
    model, queries = model.fit(X, y), on("no_float64")(X)
    found = model.decision_function(queries)
    assert is_beside(found, queries)
    assert_array_equal(host(found), model.decision_function(X).astype(np.float32), strict=True)
    assert_array_equal(host(model.predict(queries)), model.predict(X))


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8, bool])
def test_gamma_copies_and_weights_are_treated_as_on_the_cpu(put, dtype):
    rng = np.random.default_rng(0)
    X, y = rng.integers(3, size=(500, 4)).astype(dtype), rng.integers(2, size=500)
    weights = rng.integers(3, size=500)
    here, there = (SVC(class_weight="balanced").fit(own, y, weights) for own in (X, put(X)))
    assert there.gamma_ == pytest.approx(here.gamma_, rel=1e-14)
    assert_array_equal(there.support_, here.support_)
    assert_array_equal(there.support_vectors_, here.support_vectors_)
    assert_allclose(there.dual_coef_, here.dual_coef_, atol=1e-8)


def test_rows_that_differ_below_the_reach_of_their_key_stay_apart(put):
    X, y = blobs(100, 2)
    X[:, 0] = 1e20
    here, there = (SVC(gamma=1).fit(own, y) for own in (X, put(X)))
    assert_allclose(there.decision_function(X), here.decision_function(X), atol=1e-8)


def test_the_model_is_an_ordinary_one(put, tmp_path):
    X, y = blobs(300, k=3)
    model = SVC().fit(put(X), put(y))
    assert not any(map(libraries.is_foreign, vars(model).values()))
    svmrs.save(model, tmp_path / "model.svmrs")
    for copy in (svmrs.load(tmp_path / "model.svmrs"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.decision_function(X), model.decision_function(X))
        assert_array_equal(host(copy.predict(put(X))), model.predict(X))


@pytest.mark.parametrize(
    "search",
    [
        SVCCV(Cs=[0.1, 10], gammas=[0.01, 1], cv=3),
        SVCCV(kernel="linear", cv=GroupKFold(2), scoring="neg_log_loss", probability=True, Cs=[1]),
        SVRCV(
            kernel="poly",
            degree=2,
            gammas=[0.1],
            epsilons=[0.1],
            cv=2,
            scoring="d2_absolute_error_score",
        ),
    ],
    ids=lambda search: search.kernel,
)
def test_a_search_trains_on_the_device(put, search):
    (X, y), weights = blobs(300), np.linspace(0.5, 2, 300)
    groups = np.arange(300) // 50 if isinstance(search.cv, GroupKFold) else None
    here = clone(search).fit(X, y, weights, groups)
    search.fit(put(X), put(y), put(weights), None if groups is None else put(groups))
    assert search.fit_stats_["transfers"] > 0
    assert "device" in search.best_estimator_.fit_stats_["paths"]
    assert search.best_score_ == pytest.approx(here.best_score_, abs=0.02)
    assert is_beside(search.predict(put(X)), put(X))
    assert search.score(put(X), put(y)) == pytest.approx(search.score(X, y))


def test_cross_validation_gives_the_cpu_s_scores(put):
    X, y = blobs(80)
    X[:40] *= 5
    for model, cv in ((SVR(), 2), (SVC(), LeaveOneOut())):
        found = cross_val_score(model, put(X), put(y), cv=cv)
        assert_allclose(found, cross_val_score(model, X, y, cv=cv), atol=1e-3)
    here, there = (permutation_test_score(SVC(), own, y, n_permutations=3) for own in (X, put(X)))
    assert_array_equal(there[1], here[1])


def test_plain_refits_also_run_on_the_device(put):
    (X, y), model = blobs(80), QuantileSVR(tol=1e-8)
    given = {"groups": np.arange(80) % 4, "params": {"sample_weight": np.linspace(0.5, 2, 80)}}
    moved = {
        "groups": put(given["groups"]),
        "params": {"sample_weight": put(given["params"]["sample_weight"])},
    }
    for function in (cross_val_score, cross_val_predict):
        found = function(model, put(X[:, 1:]), put(X[:, 0]), cv=GroupKFold(2), **moved)
        expected = function(model, X[:, 1:], X[:, 0], cv=GroupKFold(2), **given)
        assert_allclose(found, expected, atol=1e-6)
    here, there = (permutation_test_score(model, own, y, n_permutations=2) for own in (X, put(X)))
    assert_allclose(there[1], here[1], atol=1e-6)

    def trained_there(fitted, X, y):
        return float("device" in fitted.fit_stats_["paths"])

    assert cross_val_score(model, put(X), y, scoring=trained_there).all()


def test_an_unconverged_cross_val_predict_warns(put):
    X, y = blobs(80)
    with pytest.warns(ConvergenceWarning):
        found = cross_val_predict(SVC(max_iter=5), put(X), put(y), cv=2)
    assert (found == y).mean() > 0.6


def test_scikit_learn_s_own_dispatch_may_be_on(monkeypatch, put):
    pytest.importorskip("scipy", "1.14", "scikit-learn's dispatch needs SciPy 1.14")
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    X, y = blobs(80)
    for model in (SVR(), QuantileSVR()):
        expected = cross_val_score(model, X, y, cv=2, scoring="d2_absolute_error_score")
        with config_context(array_api_dispatch=True):
            found = cross_val_score(model, put(X), put(y), cv=2, scoring="d2_absolute_error_score")
        assert_allclose(found, expected, atol=1e-2)


def test_one_matrix_at_a_time_holds_the_device_s_memory(monkeypatch, put):
    (X, y), create, alive = blobs(700), DeviceMatrix.__init__, weakref.WeakSet()

    def watched(matrix, *arguments):
        assert not alive
        alive.add(matrix)
        create(matrix, *arguments)

    monkeypatch.setattr(DeviceMatrix, "__init__", watched)
    SVCCV(Cs=[1], gammas=[0.1, 1], cv=2).fit(put(X), y)
    assert not alive


def test_a_round_moves_only_its_block_and_vectors(monkeypatch):
    (X, y), moves = blobs(5000, 200, sep=0.15), []
    rows, asarray, to_device = on("device1")(X), strict.asarray, type(strict.ones(1)).to_device

    def counted(move):
        return lambda array, *more, **named: moves.append(array.size) or move(array, *more, **named)

    monkeypatch.setattr(strict, "asarray", counted(asarray))
    monkeypatch.setattr(type(rows), "to_device", counted(to_device))
    model = SVC(C=10).fit(rows, y)
    rounds = model.fit_stats_["rounds"]
    assert model.fit_stats_["transfers"] == len(moves)
    assert rounds >= 10
    # A round is an upload and a download for its block, and two and one for its sums.
    assert len(moves) <= 5 * rounds + 60
    # The other large downloads are the rows of the centre and the model, and the probes' blocks.
    assert sum(size > 3 * len(X) for size in moves) <= rounds + 3


@pytest.mark.parametrize(
    ("kernel", "name"),
    [
        *((name, name) for name in ("chi2", "anova", "bessel", "precomputed")),
        (kernels.RBF() + kernels.Linear(), "RBF"),
        (kernels.Laplace(metric="l1"), "l1"),
        (np.inner, "inner"),
    ],
)
def test_other_kernels_are_refused_by_name(put, kernel, name):
    X, y = np.abs(blobs(6, 6)[0]), [0, 1] * 3
    X, message = X @ X.T, f"the kernel .*{name}.* cannot run on the device .* X = "
    with pytest.raises(TypeError, match=message):
        SVC(kernel=kernel).fit(put(X), y)
    with pytest.raises(TypeError, match=message):
        SVC(kernel=kernel).fit(X, y).predict(put(X))


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("LinearSVC", lambda X, y: svmrs.LinearSVC().fit(X, y)),
        ("LinearSVR", lambda X, y: svmrs.LinearSVR().fit(host(X), y).predict(X)),
        ("LinearSVC", lambda X, y: svmrs.LinearSVCCV().fit(X, y)),
        ("OneClassSVMCV", lambda X, y: svmrs.OneClassSVMCV().fit(X)),
        ("SupportVectorClustering", lambda X, y: svmrs.SupportVectorClustering().fit(X)),
        ("a step before", lambda X, y: SVCCV(preprocessor=StandardScaler()).fit(X, y)),
        ("a step before", lambda X, y: cross_val_score(make_pipeline(StandardScaler(), SVDD()), X)),
        ("a choice of columns", lambda X, y: searchlight(SVC(), X, y, [[0]])),
        ("RFE", lambda X, y: RFE(SVC(kernel="linear")).fit(X, y)),
        ("l1_min_c", svmrs.l1_min_c),
        ("compress", lambda X, y: svmrs.compress(SVC().fit(X, y), X)),
        ("explaining", lambda X, y: svmrs.diagnose(SVC().fit(X, y), X, y)),
        ("scorer", lambda X, y: SVCCV(scoring=lambda _, X, y: np.asarray(X).sum()).fit(X, y)),
    ],
)
def test_what_cannot_run_there_is_refused_by_name(put, name, call):
    X, y = blobs()
    with pytest.raises(TypeError, match=f"{name}.* cannot run on the device .* X = "):
        call(put(X), y)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: np.where(X[7, 2] == X, np.nan, X), "NaN at row 7, column 2"),
        (lambda X: np.where(X[7, 2] == X, -np.inf, X), r"infinity \(-inf\) at row 7, column 2"),
        (lambda X: X * 1e200, "overflows"),
        (lambda X: X[:, 0], "2-D"),
        (lambda X: X[:0], "at least 1 sample"),
        (lambda X: X * 1j, "Complex"),
    ],
)
def test_bad_values_are_named(put, change, message):
    X, y = blobs()
    for call in (lambda X: SVC().fit(X, y), SVC(kernel="poly").fit(X, y).predict):
        with pytest.raises(ValueError, match=message):
            call(put(change(X)))


def test_the_width_and_the_scale_are_checked(put):
    X, y = blobs()
    with pytest.raises(ValueError, match="X has 2 features, but SVC is expecting 3"):
        SVC().fit(put(X), y).predict(put(X[:, :2]))
    with pytest.raises(ValueError, match="only tiny values"):
        SVC().fit(put(X * 1e-200), y)


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("CUDA out of memory. Tried to")])
def test_running_out_of_memory_is_a_clear_error(monkeypatch, error):
    def refuse(*_):
        raise error

    X, y = blobs(400)
    model = SVC().fit(X, y)
    monkeypatch.setattr(strict, "matmul", refuse)
    for call in (model.fit, SVCCV().fit, model.score):
        with pytest.raises(MemoryError, match=r"device1.* is out of memory.* lower cache_size"):
            call(on("device1")(X), y)


@pytest.mark.skipif(sys.platform == "win32", reason="it needs POSIX signals")
def test_ctrl_c_stops_the_work_and_keeps_the_estimator(monkeypatch, put):
    (X, y), download, threads = blobs(1500, sep=0.3), Device.download, []

    def interrupt_in_time(device, array):
        threads.append(threading.current_thread())
        if len(threads) == moment:
            os.kill(os.getpid(), signal.SIGINT)
        return download(device, array)

    model = SVC().fit(X, y)
    before = vars(model).copy()
    monkeypatch.setattr(Device, "download", interrupt_in_time)
    for call, moment in ((model.fit, 12), (SVCCV().fit, 40), (model.score, 2)):
        threads.clear()
        with pytest.raises(KeyboardInterrupt):
            call(put(X), y)
        assert threads == [threading.main_thread()] * moment
    assert all(vars(model)[name] is value for name, value in before.items())


def test_an_array_in_host_memory_takes_the_ordinary_path():
    X, y = blobs()
    rows = on("CPU_DEVICE")(X)
    assert "device" not in SVC().fit(rows, on("device1")(y)).fit_stats_["paths"]
    assert_array_equal(svmrs.LinearSVC().fit(rows, y).coef_, svmrs.LinearSVC().fit(X, y).coef_)


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
@pytest.mark.parametrize("template", [SVC(), svmrs.LinearSVR(), SVCCV(Cs=[1], gammas=[1])], ids=str)
def test_a_cpu_tensor_is_read_in_place_or_converted_once(template, dtype):
    torch = pytest.importorskip("torch")
    X, y = blobs()
    tensor = torch.tensor(X, dtype=getattr(torch, dtype), requires_grad=True)
    table = as_table(tensor)
    assert (table.ctypes.data == tensor.data_ptr()) == (tensor.element_size() >= 4)
    targets = torch.tensor(y) if is_classifier(template) else torch.tensor(1.0 * y).requires_grad_()
    found = clone(template).fit(tensor, targets).predict(tensor)
    assert_array_equal(found, clone(template).fit(table, y).predict(table))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_autocast_and_gradients_do_not_reach_the_device_s_work(monkeypatch, dtype):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(libraries, "_is_in_host_memory", lambda array: False)
    X, y = blobs(900)
    tensor = torch.tensor(X, dtype=getattr(torch, dtype), requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        model = SVC().fit(tensor, y)
        assert not model.decision_function(tensor).requires_grad
    assert_array_equal(model.dual_coef_, SVC().fit(tensor.detach(), y).dual_coef_)
