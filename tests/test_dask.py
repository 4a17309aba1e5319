"""Fits on a cluster of separate processes reach the local optimum, even if a worker dies."""

import os
import signal
import threading
import time

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import svmrs.dask
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, decide, kkt_violation
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from svmrs import SVC, SVDD, SVR, LinearSVC, NuSVC, NuSVR, OneClassSVM, QuantileSVR, kernels

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
OPTIONS = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **OPTIONS) as cluster,
        Client(cluster) as client,
    ):
        yield client


def assert_same_optimum(model, X, y, weights=None):
    local = clone(model).fit(X, y, weights)
    assert kkt_violation(model, X, y, weights) <= model.tol
    assert model.gamma_ == pytest.approx(local.gamma_)
    assert model.objective_ == pytest.approx(local.objective_, rel=model.tol)
    assert_allclose(decide(model, X), decide(local, X), atol=20 * model.tol)


@pytest.mark.parametrize(
    "model",
    [
        SVC(),
        SVC(multi_class="ovr"),
        SVC(kernel="linear"),
        NuSVC(),
        SVR(),
        NuSVR(),
        OneClassSVM(),
        SVDD(),
        SVDD(kernel="poly", degree=2),
        QuantileSVR(quantile=0.8),
    ],
    ids=str,
)
def test_every_formulation_on_uneven_empty_and_one_class_chunks(client, model):
    X, y = blobs(1500, k=3)
    order = np.argsort(y, kind="stable")
    X, y, weights = X[order], y[order], np.arange(1500) % 4 * 0.5
    chunks = (300, 0, 7, 293, 900)
    spread = da.from_array(X, (chunks, 2)), da.from_array(y, 400), da.from_array(weights, (chunks,))
    model = clone(model).set_params(tol=1e-5)
    assert svmrs.dask.fit(model, *spread) is model
    assert_same_optimum(model, X, y, weights)
    assert_array_equal(model.support_vectors_, X[model.support_])


def test_data_frames_probabilities_and_lazy_prediction(client):
    X, y = blobs(600)
    frame = pd.DataFrame(X, columns=list("abc")).assign(label=np.array(["no", "yes"])[y])
    spread = dd.from_pandas(frame, npartitions=5)
    spread, frame = spread[spread.a > spread.a.max() - 4], frame[frame.a > frame.a.max() - 4]
    model = svmrs.dask.fit(SVC(probability=True), spread[list("abc")], spread.label)
    assert list(model.feature_names_in_) == list("abc")
    assert model.score(frame[list("abc")], frame.label) > 0.7
    for method in ("predict", "predict_proba"):
        lazy = svmrs.dask.predict(model, spread[list("abc")], method)
        assert isinstance(lazy, da.Array)
        assert_array_equal(lazy.compute(), getattr(model, method)(frame[list("abc")]))


def test_sparse_blocks(client):
    X = sp.random_array((600, 200), density=0.05, random_state=0).toarray()
    y = X[:, :100].sum(axis=1) > X[:, 100:].sum(axis=1)
    model = svmrs.dask.fit(SVC(), da.from_array(X, (200, -1)).map_blocks(sp.csr_matrix), y)
    assert sp.issparse(model.support_vectors_)
    assert_same_optimum(model, X, y)


def at_message(monkeypatch, count, action):
    send, sent = svmrs.dask._Workers.send, []

    def counted(self, messages):
        sent.append(messages)
        if len(sent) == count:
            action()
        return send(self, messages)

    monkeypatch.setattr(svmrs.dask._Workers, "send", counted)
    return sent


@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_only_the_rows_of_working_sets_travel(client, monkeypatch):
    send, sizes = svmrs.dask._Workers.send, []

    def measured(self, messages):
        replies = send(self, messages)
        sizes.extend(map(len, [*dict(messages).values(), *replies]))
        return replies

    monkeypatch.setattr(svmrs.dask._Workers, "send", measured)
    X, y = blobs(40_000, 100)
    svmrs.dask.fit(SVC(), da.from_array(X, (5000, -1)), y)
    assert 0 < sum(sizes) < X.nbytes / 2


def test_prediction_reads_only_the_blocks_that_are_asked_for(client):
    X, y = blobs()
    model = SVC().fit(X, y)
    X[20:] = np.nan
    lazy = svmrs.dask.predict(model, da.from_array(X, (20, -1)))
    assert lazy.chunks == ((20, 20, 20),)
    assert_array_equal(lazy[:20].compute(), model.predict(X[:20]))


@posix
@pytest.mark.parametrize("count", [30, 31])
def test_a_killed_worker_is_rebuilt(client, monkeypatch, count):
    X, y = blobs(9000)
    client.wait_for_workers(2, timeout=120)
    victim = next(iter(client.run(os.getpid).values()))
    sent = at_message(monkeypatch, count, lambda: os.kill(victim, signal.SIGKILL))
    model = svmrs.dask.fit(SVC(), da.from_array(X, (1000, -1)), y)
    assert len(sent) > count
    assert victim not in client.run(os.getpid).values()
    assert_same_optimum(model, X, y)


def assert_workers_are_empty(client):
    for _ in range(100):
        held = client.run(lambda dask_worker: len(dask_worker.state.actors) + len(dask_worker.data))
        if not any(held.values()):
            return
        time.sleep(0.1)
    pytest.fail(f"the workers still hold {held}")


@posix
def test_ctrl_c_and_errors_free_the_workers(client, monkeypatch):
    X, y = blobs(20_000)
    model = SVC()
    X[15_000, 1] = np.nan
    client.wait_for_workers(2, timeout=120)
    with pytest.raises(ValueError, match=r"NaN at row 5000, column 1.*from row 10000"):
        svmrs.dask.fit(model, da.from_array(X, (1000, -1)), y)
    assert_workers_are_empty(client)
    at_message(monkeypatch, 9, threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGINT)).start)
    with pytest.raises(KeyboardInterrupt):
        svmrs.dask.fit(model, da.from_array(np.nan_to_num(X), (1000, -1)), y)
    assert_workers_are_empty(client)
    assert not hasattr(model, "support_")


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (LinearSVC(), da.ones((4, 2)), "takes a kernel estimator"),
        (SVC(kernel="precomputed"), da.ones((4, 4)), "built-in kernel"),
        (SVC(), np.ones((4, 2)), "must be a 2-D Dask array"),
        (SVC(), da.ones((5, 2)), "y has 4 values, but X has 5"),
    ],
)
def test_what_cannot_be_distributed_is_refused(client, model, X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        svmrs.dask.fit(model, X, [0, 1, 0, 1])


def test_grid_search_under_the_dask_backend(client):
    X, y = blobs(300)
    search = GridSearchCV(SVC(), {"C": [0.01, 1, 100]}, n_jobs=-1)
    with joblib.parallel_config(backend="dask"):
        found = search.fit(X, y).cv_results_["mean_test_score"]
    assert_array_equal(found, search.set_params(n_jobs=1).fit(X, y).cv_results_["mean_test_score"])


TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(800, 8)), columns=list("abcdefgh"))
TABLE = TABLE.assign(id=np.arange(800), label=1 * (TABLE.a > 0), weight=1.0 * (TABLE.b > -1))


@pytest.fixture
def stored(tmp_path):
    """Dask reads fewer columns of a Parquet file in fewer partitions."""
    parts = dd.from_pandas(TABLE, 8)
    parts.drop(columns=["label", "weight"]).to_parquet(tmp_path / "features")
    parts[["id", "label", "weight"]].to_parquet(tmp_path / "labels")
    return dd.read_parquet(tmp_path / "features"), dd.read_parquet(tmp_path / "labels")


def scrambled(frame):
    """Its rows come in another order each time that it is computed."""
    return frame.map_partitions(
        lambda part: part.iloc[np.random.default_rng().permutation(len(part))]
    )


def assert_learns_the_table(X, y, weights=None):
    model = svmrs.dask.fit(SVC(gamma=1), X, y, weights)
    local = SVC(gamma=1).fit(
        TABLE[["a", "b"]], TABLE.label, None if weights is None else TABLE.weight
    )
    assert model.objective_ == pytest.approx(local.objective_, rel=1e-3)


REORDERINGS = {
    "merge": lambda a, b: a.merge(b, on="id"),
    "merge by tasks": lambda a, b: a.merge(b, on="id", shuffle_method="tasks"),
    "shuffle": lambda a, b: dd.from_pandas(TABLE, 4).shuffle("c"),
    "sort": lambda a, b: a.merge(b, on="id").sort_values("c"),
    "index": lambda a, b: a.merge(b, on="id").set_index("c"),
    "random": lambda a, b: scrambled(dd.from_pandas(TABLE, 4)),
}


@pytest.mark.parametrize("reorder", REORDERINGS.values(), ids=REORDERINGS)
def test_rows_keep_their_labels_and_weights(client, stored, reorder):
    frame = reorder(*stored)
    assert_learns_the_table(frame[["a", "b"]], frame.label, frame.weight)


def test_rows_of_a_random_array_keep_their_labels(client):
    table = da.from_array(TABLE[["a", "b", "label"]].to_numpy(), (200, -1))
    table = table.map_blocks(lambda block: np.random.default_rng().permutation(block))
    table = table[np.random.default_rng(0).permutation(800)]
    assert_learns_the_table(table[:, :2], table[:, 2])


@pytest.mark.parametrize("method", ["p2p", "tasks"])
def test_labels_from_another_run_of_a_merge_are_refused(client, stored, method):
    frame = stored[0].merge(stored[1], on="id", shuffle_method=method)
    X, y = frame[["a", "b"]], frame.label
    for pair in (X, y.compute()), (X, y.values), (X.values, y.values):
        with pytest.raises(ValueError, match="X and y do not come from the same merge"):
            svmrs.dask.fit(SVC(), *pair)
    frame = frame.persist()
    assert_learns_the_table(frame[["a", "b"]].values, frame.label.values)


def test_frames_that_are_sorted_apart_match_by_position(client, stored):
    a, b = (dd.from_pandas(TABLE.sample(frac=1, random_state=k), k).set_index("id") for k in (2, 3))
    assert_learns_the_table(a[["a", "b"]], b.label)
    X = stored[0].merge(stored[1], on="id").set_index("id")[["a", "b"]]
    assert_learns_the_table(X, TABLE.label)


def test_prediction_on_a_frame_that_the_optimiser_repartitions(client, stored):
    model, X = SVC().fit(TABLE[["a", "b"]], TABLE.label), stored[0][["a", "b"]].fillna(0)
    assert_array_equal(svmrs.dask.predict(model, X).compute(), model.predict(TABLE[["a", "b"]]))


@posix
@pytest.mark.parametrize("repeatable", [True, False])
def test_a_rebuilt_shard_has_the_same_rows_or_the_fit_fails(
    client, stored, monkeypatch, repeatable
):
    frame = REORDERINGS["merge by tasks" if repeatable else "random"](*stored)
    client.wait_for_workers(2, timeout=120)
    victim = next(iter(client.run(os.getpid).values()))

    def kill():
        # Until Dask drops them, the other worker may have copies of the blocks.
        time.sleep(0.5)
        os.kill(victim, signal.SIGKILL)

    at_message(monkeypatch, 3, kill)
    if repeatable:
        assert_learns_the_table(frame[["a", "b"]], frame.label)
    else:
        with pytest.raises(RuntimeError, match="no longer matches y"):
            assert_learns_the_table(frame[["a", "b"]], frame.label)


def test_a_cluster_without_workers():
    X, y = blobs(300)
    with (
        LocalCluster(n_workers=0, threads_per_worker=1, **OPTIONS) as cluster,
        Client(cluster),
    ):
        with (
            dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
            pytest.raises(TimeoutError, match="no workers for 1 s"),
        ):
            svmrs.dask.fit(SVC(), da.from_array(X, (100, -1)), y)
        cluster.adapt(minimum=0, maximum=1, interval="100ms")
        assert_same_optimum(svmrs.dask.fit(SVC(), da.from_array(X, (100, -1)), y), X, y)


@pytest.mark.parametrize(
    "kernel",
    [
        "tanimoto",
        "chi2",
        kernels.Columns(kernels.Intersection(), range(60)) * 0.1
        + kernels.Columns(kernels.RBF(), [61, 63]),
    ],
    ids=str,
)
def test_one_worker_has_bits_and_the_other_counts(client, kernel):
    rng = np.random.default_rng(0)
    X = (rng.random((600, 64)) < 0.3).astype(np.uint8)
    X[400:] *= rng.integers(1, 4, (200, 64), np.uint8)
    y = X[:, :8].sum(axis=1) > X[:, 8:16].sum(axis=1)
    local = SVC(kernel=kernel, tol=1e-5).fit(X, y)
    model = svmrs.dask.fit(clone(local), da.from_array(X, (300, 64)), da.from_array(y, 300))
    assert model.gamma_ == pytest.approx(local.gamma_)
    assert_allclose(decide(model, X), decide(local, X), atol=20 * model.tol)
