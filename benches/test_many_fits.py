"""svmrs.model_selection against scikit-learn's own functions, with its SVC and two jobs."""

from functools import partial

import numpy as np
import pytest
import svmrs
from contenders import best, timed
from sklearn import feature_selection, svm
from sklearn import model_selection as plain
from sklearn.utils.parallel import Parallel, delayed
from svmrs import model_selection as ours
from workloads import Workload

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def race(report):
    """Times both sides, once the peer's processes have started, and compares their results.

    If the peer's tolerance changes its result, an untimed `exact` run is the one to agree with.
    """
    plain.cross_val_score(svm.SVC(), np.eye(20), np.arange(20) % 2, n_jobs=2)

    def run(job, mine, theirs, exact=None):
        results = {}
        seconds = best(lambda: results.update(mine=mine()))
        peer = timed(lambda: results.update(theirs=theirs()))
        results["theirs"] = exact() if exact else results["theirs"]
        difference = float(np.abs(np.subtract(results["mine"], results["theirs"])).mean())
        row = {"job": job, "svmrs s": seconds, "scikit-learn s": peer, "ratio": peer / seconds}
        report("many fits", row | {"mean difference": difference})
        assert difference <= 0.005

    return run


def load(data, name, rows=None):
    workload = Workload(name, "SVC", rows=rows)
    return workload.load(data(workload))[:2]


@pytest.mark.parametrize(("name", "kernel"), [("arcene", "linear"), ("prostate", "rbf")])
def test_permutations(data, race, name, kernel):
    X, y = load(data, name)
    race(
        f"100 permutations, {name} {X.shape}, {kernel}",
        lambda: ours.permutation_test_score(svmrs.SVC(kernel=kernel), X, y)[1],
        lambda: plain.permutation_test_score(svm.SVC(kernel=kernel), X, y, n_jobs=2)[1],
    )


@pytest.mark.parametrize(("name", "rows"), [("magic", 500), ("spambase", 1400)])
@pytest.mark.parametrize("gamma", ["scale", "auto"])
def test_leave_one_out(data, race, name, rows, gamma):
    (X, y), cv = load(data, name, rows), plain.LeaveOneOut()
    race(
        f"leave-one-out, {name} {X.shape}, gamma={gamma}",
        lambda: ours.cross_val_score(svmrs.SVC(gamma=gamma), X, y, cv=cv),
        lambda: plain.cross_val_score(svm.SVC(gamma=gamma), X, y, cv=cv, n_jobs=2),
    )


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_searchlight(data, race, kernel):
    X, y = load(data, "tox171")
    spheres, model = np.arange(300)[:, None] * 10 + np.arange(30), svm.SVC(kernel=kernel)
    jobs = [delayed(plain.cross_val_score)(model, X[:, own], y < np.median(y)) for own in spheres]
    race(
        f"searchlight, 300 spheres of 30 columns, tox171 ({len(X)} rows), {kernel}",
        lambda: ours.searchlight(svmrs.SVC(kernel=kernel), X, y < np.median(y), spheres),
        lambda: np.mean(Parallel(n_jobs=2)(jobs), axis=1),
    )


@pytest.mark.parametrize(("name", "step"), [("prostate", 10), ("arcene", 0.01)])
def test_elimination(data, race, name, step):
    (X, y), options = load(data, name), {"n_features_to_select": 50, "step": step}

    def peer(tol):
        model = svm.SVC(kernel="linear", tol=tol)
        return feature_selection.RFE(model, **options).fit(X, y).support_

    race(
        f"linear RFE, {name} {X.shape}, step={step}",
        lambda: ours.RFE(svmrs.SVC(kernel="linear"), **options).fit(X, y).support_ * 1.0,
        partial(peer, 1e-3),
        exact=partial(peer, 1e-9),
    )
