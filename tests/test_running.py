"""Threads, caches, vector levels, limits, interruption and processes."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, kkt_violation, model_gram
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from svmrs import SVC, SVR, NuSVC, _core

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX signals")


def state(model):
    return pickle.dumps(model._model)


@pytest.mark.parametrize(
    ("model", "X", "y"),
    [
        (SVC(), *blobs(6000)),
        (SVC(kernel="linear"), *blobs(5000)),
        (SVC(probability=True, random_state=0), *blobs(1500, 600, 3, sep=0.1)),
        (SVC(), *blobs(3000, 150, sep=0.1)),
        (NuSVC(multi_class="ovr"), *blobs(1500, 100, 3, sep=0.2)),
        (
            SVR(),
            sp.random_array((1500, 900), density=0.05, random_state=0),
            np.sin(np.arange(1500)),
        ),
    ],
    ids=["narrow", "linear", "wide", "completed square", "ovr", "sparse"],
)
def test_neither_threads_nor_the_cache_change_a_bit(model, X, y):
    expected = state(clone(model).fit(X, y))
    for params in [{"n_jobs": 1}, {"n_jobs": 5}, {"cache_size": 0}, {"cache_size": 1.5}]:
        assert state(clone(model).set_params(**params).fit(X, y)) == expected


def test_shrinking_does_not_change_the_optimum():
    X, y = blobs(5000)
    on, off = (SVC(shrinking=flag, tol=1e-7).fit(X, y) for flag in (True, False))
    assert_allclose(on.decision_function(X), off.decision_function(X), atol=1e-5)


@pytest.mark.parametrize(
    ("C", "prepare"),
    [
        (100, np.asarray),
        (0.01, np.asarray),
        (1, np.sign),
        (100, lambda X: X * np.logspace(0, -5, X.shape[1])),
        (1, lambda X: np.tile(X, 40)),
        (1, lambda X: X[:, :3]),
        (0.01, lambda X: np.tile(X > 0.3, 100) * 1.0),
    ],
    ids=["large C", "small C", "discrete", "unscaled", "wide", "narrow", "wide binary"],
)
def test_decisions_have_float64_accuracy_and_labels_agree_with_them(C, prepare):
    X, y = blobs(2000, 9, sep=0.5)
    X = prepare(X)
    model = SVC(C=C).fit(X, y)
    expected = model_gram(model, X[:100], model.support_vectors_) @ model.dual_coef_[0]
    assert_allclose(model.decision_function(X[:100]), expected + model.intercept_, atol=1e-10)
    # Bisection finds queries that only float64 can place on a side.
    low, high = X[model.predict(X) == 0][:300], X[model.predict(X) == 1][:300]
    for _ in range(30):
        middle = (low + high) / 2
        above = model.decision_function(middle)[:, None] > 0
        assert_array_equal(model.predict(middle), above.ravel())
        low, high = np.where(above, low, middle), np.where(above, middle, high)


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_multiclass_labels_agree_with_scores_near_boundaries(multi_class):
    X, y = blobs(900, 4, 3)
    model = SVC(C=100, multi_class=multi_class).fit(X, y)
    low, high = X[model.predict(X) == 0][:100], X[model.predict(X) == 1][:100]
    for _ in range(30):
        middle = (low + high) / 2
        labels = model.decision_function(middle)
        labels = (labels.round() if multi_class == "ovo" else labels).argmax(axis=1)
        assert_array_equal(model.predict(middle), labels)
        low, high = (
            np.where(labels[:, None] > 0, low, middle),
            np.where(labels[:, None] > 0, middle, high),
        )


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(
        command, env=os.environ | environment, text=True, timeout=300
    ).strip()


def test_the_environment_caps_vectors_and_threads():
    code = "from svmrs import _core; print(_core.simd_level(), _core.available_threads())"
    assert run_python(code, SVMRS_SIMD="scalar", OMP_NUM_THREADS="1") == "scalar 1"
    assert run_python(code, SVMRS_SIMD="avx2").split()[0] != "avx512"


def test_max_iter_is_honoured():
    X, y = blobs(2000)
    with pytest.warns(ConvergenceWarning, match="max_iter=7"):
        model = SVC(max_iter=7).fit(X, y)
    assert model.n_iter_.tolist() == [7]
    assert model.kkt_violation_ == pytest.approx(kkt_violation(model, X, y))


LONG = blobs(150_000, 10, sep=0.6)


@pytest.mark.parametrize("model", [SVC(C=1e4), NuSVC(nu=0.3), SVR(C=1e4)], ids=str)
def test_max_time_returns_a_usable_model(model):
    X, y = LONG
    with pytest.warns(ConvergenceWarning, match="max_time=0.3"):
        model.set_params(max_time=0.3).fit(X[:40_000], y[:40_000])
    assert np.isfinite(model.predict(X[:500])).all()
    assert len(model.support_) > 0


@posix
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_the_work_and_keeps_the_estimator(n_jobs):
    X, y = LONG
    model = SVC(n_jobs=n_jobs, gamma=3).fit(X[:6000], y[:6000])
    before = vars(model).copy()
    for work in (lambda: model.fit(X, y + 1), lambda: model.decision_function(np.tile(X, (9, 1)))):
        timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            work()
        timer.join()
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_other_python_threads_run_during_a_fit():
    with ThreadPoolExecutor() as pool:
        future, turns = pool.submit(SVC(max_time=0.5, C=1e4).fit, *LONG), 0
        while not future.done():
            turns += 1
            time.sleep(0.001)
    assert future.result().fit_status_ == 1
    assert turns > 20


def test_verbose_shows_the_violation(capsys):
    with pytest.warns(ConvergenceWarning):
        SVC(verbose=True, max_time=0.5).fit(*LONG)
    shown = capsys.readouterr().err
    assert "violation" in shown
    assert "tol 0.001" in shown


def fit_state(_):
    return state(SVC(n_jobs=2).fit(*blobs(3000)))


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fits_agree_across_forks_workers_and_threads():
    expected = [fit_state(0)] * 4
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(fit_state, range(4)).get(timeout=60) == expected
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fit_state, range(4))) == expected
    X, y = blobs(3000)
    models = joblib.Parallel(2)(joblib.delayed(SVC().fit)(X, y) for _ in range(4))
    assert [state(model) for model in models] == expected


def test_joblib_workers_share_the_cores():
    cores = _core.available_threads()
    ask = joblib.delayed(lambda: __import__("svmrs._core")._core.available_threads())
    assert joblib.Parallel(max(2, cores))([ask()]) == [1]


@pytest.mark.parametrize("kernel", ["rbf", lambda A, B: A @ B.T])
def test_a_fitted_model_stands_alone(kernel):
    X, y = blobs()
    queries = X.copy()
    model = SVC(kernel=kernel).fit(X, y)
    expected = model.decision_function(queries)
    X[:] = 0
    model.set_params(kernel="precomputed", gamma=9, C=9, multi_class="ovr")
    assert_array_equal(model.decision_function(queries), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_is_flat_over_many_cycles():
    def resident():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    X, y = blobs(400, 60, sep=0.5)
    sizes = []
    for _ in range(1100):
        SVC().fit(X, y).predict(X)
        sizes.append(resident())
    assert sizes[-1] - sizes[100] < 8 * 2**20
