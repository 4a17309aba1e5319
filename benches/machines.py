"""The figures of docs/machines.md. Run it as `python benches/machines.py PART [FOLDER]`.

PART is outliers, quantiles, shapes or clustering. The first two read FOLDER/NAME.npz, with X and y.
"""

import sys
import time
from pathlib import Path

import numpy as np
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler, scale
from svmrs import OneClassSVM, OneClassSVMCV, QuantileSVR, SupportVectorClustering

SHAPES = {
    "rings": lambda n, seed: make_circles(n, noise=0.05, factor=0.5, random_state=seed),
    "moons": lambda n, seed: make_moons(n, noise=0.06, random_state=seed),
    "blobs": lambda n, seed: make_blobs(n, centers=[[0, 0], [7, 0], [3, 7]], random_state=seed),
}


def halves(folder, name, seed):
    data = np.load(Path(folder) / f"{name}.npz")
    X, y = data["X"].astype(float), data["y"].astype(float)
    if name == "shuttle":
        # As is usual, class 1 is normal, class 4 is left out, and the rare classes are anomalies.
        X, y = X[y != 4], y[y != 4] != 1
    return train_test_split(X, y, test_size=0.5, random_state=seed)


def outliers(folder):
    """The mean ROC AUC and false alarm rate on held-out halves, with and without anomalies."""
    for name in "mammography", "annthyroid", "shuttle":
        for is_clean in True, False:
            for model in OneClassSVM(), OneClassSVM(nu=0.01), OneClassSVMCV():
                results = []
                for seed in range(3):
                    X, new, y, truth = halves(folder, name, seed)
                    decisions = model.fit(X[y != 1] if is_clean else X).decision_function(new)
                    alarms = np.mean(decisions[truth != 1] < 0)
                    results.append([roc_auc_score(truth == 1, -decisions), alarms])
                area, alarms = np.mean(results, axis=0)
                rows = "normal rows" if is_clean else "all rows"
                print(f"{name}, {rows}, {model}: AUC {area:.3f}, false alarms {alarms:.2%}")


def quantiles(folder):
    """The share of a held-out half that 80% and 90% intervals cover, with X and y standardised."""
    for name in "abalone", "california_housing", "cpu_act":
        X, new, y, truth = halves(folder, name, seed=0)
        scaler = StandardScaler().fit(X)
        X, new = scaler.transform(X), scaler.transform(new)
        y, truth = scale(y), (truth - y.mean()) / y.std()
        for tail in 0.1, 0.05:
            low, high = (QuantileSVR(quantile=q).fit(X, y).predict(new) for q in (tail, 1 - tail))
            coverage = np.mean((low <= truth) & (truth <= high))
            width = np.mean(high - low) / np.ptp(np.quantile(y, [tail, 1 - tail]))
            print(f"{name}, {1 - 2 * tail:.0%}: covers {coverage:.1%}, relative width {width:.2f}")


def shapes():
    """How often the default width gives an adjusted Rand index above 0.95."""
    for name, make in SHAPES.items():
        for rows in 200, 1000:
            sets = (make(rows, seed) for seed in range(100, 110))
            found = [
                adjusted_rand_score(y, SupportVectorClustering().fit_predict(X)) for X, y in sets
            ]
            print(f"{name}, {rows} rows: {np.sum(np.array(found) > 0.95)} of {len(found)}")


def clustering():
    """The time of one fit on 100,000 rows."""
    for name, make in SHAPES.items():
        X, y = make(100_000, 0)
        start = time.perf_counter()
        labels = SupportVectorClustering().fit_predict(X)
        seconds = time.perf_counter() - start
        print(f"{name}: {seconds:.1f} s, adjusted Rand index {adjusted_rand_score(y, labels):.3f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (outliers, quantiles, shapes, clustering)}
    parts[sys.argv[1]](*sys.argv[2:])
