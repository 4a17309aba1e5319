"""Growth with the rows, the threads and the Dask workers. These take minutes: pass --scaling."""

import time
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import svmrs
from contenders import CONTENDERS, Worker, best, timed
from sklearn.datasets import make_classification
from workloads import DENSE_SVC, FAMILY, Workload

SHAPE = {"n_informative": 10, "n_clusters_per_class": 4, "flip_y": 0.01, "class_sep": 1.5}
MILLION = Workload(partial(make_classification, 1_000_000, 16, random_state=0, **SHAPE), "SVC")


@pytest.fixture(autouse=True)
def only_on_request(request):
    if not request.config.getoption("--scaling"):
        pytest.skip("needs --scaling")


def fit_once(contender, workload, folder=None, timeout=None):
    """The seconds and the MB beyond the input."""
    with Worker(CONTENDERS[contender], workload, folder) as worker:
        return worker.call("fit", timeout), worker.call("memory")


def test_rows(request, report):
    peers = [name for name in ("intelex 8 GB", "scikit-learn") if CONTENDERS[name].offers("SVC")]
    limit, going = request.config.getoption("--peer-limit"), {"svmrs", *peers}
    for rows in (10_000, 30_000, 100_000, 300_000, 1_000_000):
        row = {"rows": rows} | dict.fromkeys(["svmrs", *peers], f"over {limit:g} s")
        for name in sorted(going):
            try:
                timeout = None if name == "svmrs" else limit
                seconds, memory = fit_once(
                    name, replace(MILLION, rows=rows, split=False), None, timeout
                )
                row[name] = f"{seconds:.3g} s, {memory:.0f} MB"
            except TimeoutError:
                going.remove(name)
        report("SVC by rows", row)


LARGE = {
    "all of kdd_http, one-class": replace(FAMILY["http-oneclass"], rows=None, split=False),
    "all of covtype, linear kernel": replace(
        DENSE_SVC["covtype"], params={"kernel": "linear"}, split=False
    ),
    "LinearSVC, 100,000 rows": replace(MILLION, estimator="LinearSVC", rows=100_000),
    "LinearSVC, 1,000,000 rows": replace(MILLION, estimator="LinearSVC", split=False),
}


@pytest.mark.parametrize("name", LARGE)
def test_large_fits(data, report, name):
    seconds, memory = fit_once("svmrs", LARGE[name], data(LARGE[name]))
    report("large fits", {"workload": name, "s": seconds, "MB": memory})


@pytest.mark.parametrize("name", ["covtype", "fashion", "fashion-shirt", "magic-C1000"])
def test_threads(data, report, name):
    workload = replace(DENSE_SVC[name], rows=DENSE_SVC[name].rows or 40_000)
    X, y, *_ = workload.load(data(workload))
    one, two = (best(svmrs.SVC(n_jobs=n, **workload.params).fit, X, y) for n in (1, 2))
    report(
        "threads",
        {"workload": name, "rows": len(y), "one s": one, "two s": two, "ratio": one / two},
    )


@pytest.mark.filterwarnings("ignore")
def test_dask_workers(report, monkeypatch):
    import dask.array as da
    import svmrs.dask
    from distributed import Client, LocalCluster

    X, y, *_ = replace(MILLION, rows=700_000).load(None)
    send, calls = svmrs.dask._Workers.send, []

    def measured(self, messages):
        start = time.perf_counter()
        replies = send(self, messages)
        size = sum(len(message) for _, message in messages) + sum(map(len, replies))
        calls.append((time.perf_counter() - start, size / len(messages)))
        return replies

    monkeypatch.setattr(svmrs.dask._Workers, "send", measured)
    for count in (1, 2):
        calls.clear()
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=count, **options) as cluster, Client(cluster):
            model = svmrs.SVC()
            seconds = timed(svmrs.dask.fit, model, da.from_array(X, (50_000, -1)), y)
        waits, sizes = np.array(calls).T
        row = {
            "workers": count,
            "fit s": seconds,
            "client s": seconds - waits.sum(),
            "exchanges": len(calls),
        }
        row |= {
            "latency ms": 1e3 * np.quantile(waits, 0.25),
            "median kB a worker": np.median(sizes) / 1e3,
        }
        report(
            "Dask",
            row | {"total MB a worker": sizes.sum() / 1e6, "support vectors": len(model.support_)},
        )
