"""What the other features cost: tuning, further kernels, probabilities and call overhead."""

import timeit
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import svmrs
from contenders import best, timed
from reference import gram
from sklearn import svm
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from workloads import DENSE_SVC, FAMILY, GENERATED, LINEAR, Workload

pytestmark = pytest.mark.filterwarnings("ignore")


TUNING = {
    "magic": (
        Workload("magic", "SVC", rows=8000),
        [0.1, 1, 10, 100, 1000],
        [0.003, 0.01, 0.03, 0.1, 0.3],
    ),
    "spambase": (Workload("spambase", "SVC"), [0.1, 1, 10, 100], [0.001, 0.003, 0.01, 0.03]),
    "abalone": (Workload("abalone", "SVR"), [0.1, 1, 10, 100], [0.01, 0.03, 0.1, 0.3]),
}


@pytest.mark.parametrize("name", TUNING)
def test_tuning(data, report, name):
    workload, Cs, gammas = TUNING[name]
    X, y, *_ = workload.load(data(workload))
    fixed = {"epsilons": [0.1]} if workload.estimator == "SVR" else {}
    ours = getattr(svmrs, f"{workload.estimator}CV")(Cs=Cs, gammas=gammas, **fixed)
    seconds, grid = best(ours.fit, X, y, repeats=2), {"C": Cs, "gamma": gammas}
    theirs = GridSearchCV(getattr(svm, workload.estimator)(cache_size=2000), grid, n_jobs=-1)
    intelex = getattr(pytest.importorskip("sklearnex.svm"), workload.estimator)()
    times = timed(theirs.fit, X, y), timed(GridSearchCV(intelex, grid).fit, X.astype(np.float32), y)
    difference = np.abs(
        ours.cv_results_["mean_test_score"] - theirs.cv_results_["mean_test_score"]
    ).max()
    row = {"data": name, "svmrs s": seconds, "scikit-learn s": times[0], "intelex s": times[1]}
    report("tuning", row | {"ratio": min(times) / seconds, "largest score difference": difference})
    assert theirs.best_params_.items() <= ours.best_params_.items()
    assert difference <= 0.002


@pytest.mark.parametrize("name", ["laplace", "bessel", "anova", "spline"])
def test_further_kernels(report, name):
    X, y, *_ = replace(GENERATED["clusters"], rows=3000).load(None)
    X = (X - X.min()) / np.ptp(X) if name == "spline" else X
    ours = svmrs.SVC(kernel=name, degree=1)
    seconds = best(ours.fit, X, y)

    def function(A, B):
        parts = np.array_split(A, len(A) // 20)
        return np.vstack([gram(name, part, B, ours.gamma_, degree=1) for part in parts])

    theirs = timed(svm.SVC(kernel=function).fit, X, y)
    report(
        "further kernels",
        {"kernel": name, "fit s": seconds, "scikit-learn s": theirs, "ratio": theirs / seconds},
    )


@pytest.mark.parametrize("name", ["spambase", "magic", "ijcnn1", "letter", "a9a", "imdb", *LINEAR])
def test_cost_of_an_option(data, report, name):
    workload = (DENSE_SVC | FAMILY | LINEAR)[name]
    X, y, *_ = workload.load(data(workload))
    option = {"intercept_scaling": None} if name in LINEAR else {"probability": True}
    model = partial(getattr(svmrs, workload.estimator), **workload.params)
    plain, full = best(model().fit, X, y), best(model(**option).fit, X, y)
    report(f"cost of {option}", {"workload": name, "ratio": full / plain})


def test_overhead(report):
    X, y = load_iris(return_X_y=True)
    for call, run in {
        "fit iris": lambda m: m.fit(X, y),
        "predict a row": lambda m: m.predict(X[:1]),
    }.items():
        ours, theirs = (
            min(timeit.repeat(partial(run, module.SVC().fit(X, y)), number=200, repeat=7)) * 5e3
            for module in (svmrs, svm)
        )
        report(
            "overhead",
            {"call": call, "µs": ours, "scikit-learn µs": theirs, "times faster": theirs / ours},
        )
