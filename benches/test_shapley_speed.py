"""Exact Shapley values beside shap's KernelExplainer, which samples coalitions."""

import warnings
from time import perf_counter

import numpy as np
import pytest
import svmrs
from sklearn import datasets, svm
from sklearn.preprocessing import scale

ROWS, BACKGROUND = 3, 50


def timed(function):
    start = perf_counter()
    return function(), (perf_counter() - start) / ROWS


@pytest.mark.parametrize("name", ["diabetes", "breast_cancer", "digits"])
def test_beside_kernel_explainer(name, capsys):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    X, y = scale(X), y > np.median(y) - 0.5
    rows, background = X[:ROWS], X[-BACKGROUND:]
    model = svmrs.SVC().fit(X, y)
    runs = [timed(lambda: svmrs.shapley_values(model, rows, background)) for _ in range(3)]
    exact, seconds = min(runs, key=lambda run: run[1])
    lines = [f"\n{name}: {X.shape[1]} features, {len(model.support_)} support vectors"]
    lines.append(f"  {'shapley_values':38}{1000 * seconds:8.1f} ms a row")

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        shap = pytest.importorskip("shap")
        for library, peer in [("svmrs", model), ("scikit-learn", svm.SVC().fit(X, y))]:
            np.random.seed(0)
            explainer = shap.KernelExplainer(peer.decision_function, background)
            # By default it sets all but ten values to zero.
            sampled, theirs = timed(
                lambda e=explainer: e.shap_values(rows, l1_reg=False, silent=True)
            )
            error = np.abs(sampled - exact).max() / np.abs(exact).max()
            lines.append(
                f"  {f'KernelExplainer on {library}':38}{1000 * theirs:8.1f} ms a row, "
                f"{theirs / seconds:.0f}x, largest error {error:.1%} of the largest value"
            )
            assert error < 0.1
    with capsys.disabled():
        print("\n".join(lines))
