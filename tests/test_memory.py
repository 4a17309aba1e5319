"""X is read in place, and prediction streams.

tracemalloc cannot see the core's allocations, so these measure the resident memory of a process.
"""

import multiprocessing
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import blobs
from svmrs import SVC, LinearSVC

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
# Each thread has scratch memory of its own.
THREADS = 2


@pytest.fixture(scope="module")
def apart():
    """Calls a function in a process whose allocator keeps no freed blocks to hide a copy in."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MALLOC_MMAP_THRESHOLD_", str(2**16))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            yield lambda *call: pool.submit(*call).result(timeout=300)


def growth(work, *arguments):
    """The most bytes that the call adds to the process."""

    def peak():
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = peak()
    work(*arguments)
    return peak() - before


def use_mapped(model, path, y):
    X = np.load(path, mmap_mode="r")
    X.sum()  # The file's own pages are resident from here on.
    calls = (X.copy,), (model.fit, X, y), (model.predict, X), (model.decision_function, X)
    return [growth(*call) for call in calls], model


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("model", "order"), [(SVC(), "C"), (SVC(), "F"), (LinearSVC(), "C")], ids=str
)
def test_a_read_only_memory_map_is_not_copied(apart, tmp_path, model, order, dtype):
    X, y = blobs(20_000, 500)
    X = np.asarray(X, dtype, order=order)
    np.save(tmp_path / "X.npy", X)
    model.set_params(n_jobs=THREADS, **({"cache_size": 0} if isinstance(model, SVC) else {}))
    (copied, *used), fitted = apart(use_mapped, model, tmp_path / "X.npy", y)
    # A copy, even in float32, takes 4 bytes a value. The working set takes about 2.
    assert max(used) < 3.5 * X.size < copied
    assert_array_equal(fitted.decision_function(X[:99]), model.fit(X, y).decision_function(X[:99]))


@pytest.mark.parametrize("method", ["predict", "decision_function", "predict_proba"])
def test_prediction_holds_no_matrix_of_queries_by_support_vectors(apart, method):
    model = SVC(probability=True, n_jobs=THREADS).fit(*blobs(1500, k=3, sep=0.1))
    queries = blobs(100_000)[0]
    assert len(model.support_) > 1400
    # Such a matrix would take over 5,000 bytes a query, even in float32.
    assert apart(growth, getattr(model, method), queries) < 100 * len(queries)


def dot(left, right):
    return left @ right.T


def test_prediction_with_a_function_streams_too(apart):
    model = SVC(kernel=dot, n_jobs=THREADS).fit(*blobs(600, sep=0.1))
    few, many = (apart(growth, model.predict, blobs(n)[0]) for n in (10_000, 50_000))
    assert len(model.support_) > 500
    assert many - few < 100 * 40_000
