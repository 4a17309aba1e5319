"""Fit and predict times against the fastest peer, at the same proven accuracy."""

import numpy as np
import pytest
import svmrs
from answers import kernel_of, linear_objective
from contenders import CONTENDERS, Worker
from reference import dense, kkt_violation
from scipy.sparse import issparse
from workloads import SUITES

CASES = [(suite, name) for suite, workloads in SUITES.items() for name in workloads]


class Clock:
    """Advances by the seconds that the workers measure, so that messages cost nothing."""

    now = 0.0

    def __call__(self):
        self.now += 1e-9
        return self.now


CLOCK = Clock()


def best_of_several(worker, method, timeout=None):
    """Repeats up to seven times, while the total is under two seconds."""
    times = [worker.call(method, timeout)]
    while len(times) < 7 and sum(times) < 2:
        times.append(worker.call(method))
    return min(times)


def measure(contender, workload, folder, timeout=None):
    with Worker(contender, workload, folder) as worker:
        fit = best_of_several(worker, "fit", timeout)
        predict = best_of_several(worker, "predict")
        result = worker.call("result")
    result.fit, result.predict = fit, predict
    return result


def measure_peers(workload, folder, limit, chosen):
    """A peer is stopped once it is clearly not the fastest."""
    results = {}
    for name, contender in CONTENDERS.items():
        if (
            name != "svmrs"
            and name in (chosen or CONTENDERS)
            and contender.offers(workload.estimator)
        ):
            fastest = min((result.fit for result in results.values()), default=np.inf)
            try:
                timeout = min(limit, max(fastest, min(3 * fastest, 5), 1))
                results[name] = measure(contender, workload, folder, timeout)
            except TimeoutError:
                continue
    return results


def true_violation(workload, result, X, y):
    """Recomputed in float64 from the fitted attributes, with NumPy."""
    model = getattr(svmrs, workload.estimator)(**workload.params)
    vars(model).update(result.fitted)
    variance = X.power(2).mean() - X.mean() ** 2 if issparse(X) else X.var()
    gamma = 1 / (X.shape[1] * variance) if model.gamma == "scale" else model.gamma
    # A float32 peer's coefficients are on their bounds only to its precision.
    snap = 1e-11 if dense(model.dual_coef_).dtype == model.dual_coef_.dtype else 1e-4
    return kkt_violation(model, X, y, kernel=kernel_of(model, gamma), snap=snap)


@pytest.mark.benchmark(timer=CLOCK)
@pytest.mark.parametrize(("suite", "name"), CASES, ids=[name for _, name in CASES])
def test_against_the_fastest_peer(benchmark, request, data, report, suite, name):
    workload = SUITES[suite][name]
    folder = data(workload)

    def run():
        result = measure(CONTENDERS["svmrs"], workload, folder)
        CLOCK.now += result.fit
        return result

    ours = benchmark.pedantic(run)
    peers = measure_peers(
        workload, folder, *map(request.config.getoption, ("--peer-limit", "--peer"))
    )
    assert peers, "no peer finished; raise --peer-limit"
    fastest = min(peers, key=lambda peer: peers[peer].fit)
    X, y, *_ = workload.load(folder)
    row = {
        "workload": name,
        "fit s": ours.fit,
        "fastest peer": fastest,
        "its fit s": peers[fastest].fit,
        "fit ratio": peers[fastest].fit / ours.fit,
        "predict ratio": min(peer.predict for peer in peers.values()) / ours.predict,
        "MB, its MB": f"{ours.memory:.0f}, {peers[fastest].memory:.0f}",
    }
    if workload.estimator.startswith("Linear"):
        found, *theirs = (
            linear_objective(workload, result.fitted["coef_"], result.fitted["intercept_"], X, y)
            for result in (ours, *peers.values())
        )
        row["objective, peers' best"] = f"{found:.2f}, {min(theirs):.2f}"
        counts = found <= min(theirs) * (1 + 1e-4)
    else:
        found, theirs = (true_violation(workload, r, X, y) for r in (ours, peers[fastest]))
        row["score, its score"] = f"{ours.score:.4f}, {peers[fastest].score:.4f}"
        row["violation, its violation"] = f"{found:.1e}, {theirs:.1e}"
        counts = found <= 1e-3 and abs(ours.score - peers[fastest].score) <= 0.005
    benchmark.extra_info.update(row)
    report(suite, row)
    assert counts, "svmrs is less accurate than its ratio may be"
