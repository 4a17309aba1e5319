"""Test accuracy against the size of the saved file, from a few free centres to the exact model."""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import svmrs
from sklearn.datasets import make_classification
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

X, y = make_classification(
    10_000, 8, n_informative=6, n_clusters_per_class=4, flip_y=0.1, random_state=0
)
X, y, X_test, y_test = X[:5000], y[:5000], X[5000:], y[5000:]
exact = make_pipeline(StandardScaler(), svmrs.SVC()).fit(X, y)


def size_and_score(model):
    with tempfile.TemporaryDirectory() as folder:
        svmrs.save(model, path := Path(folder, "model.svmrs"))
        return path.stat().st_size / 1000, model.score(X_test, y_test)


def mark(model, **style):
    point = size_and_score(model)
    ax.plot(*point, **style)
    ax.annotate(f"{len(model[-1].support_vectors_):,}", point, (6, -14), textcoords="offset points")
    return point


_, ax = plt.subplots(figsize=(7, 4.5), layout="constrained")
points = [mark(svmrs.compress(exact, X, n_vectors=n)) for n in (2, 4, 8, 16, 100)]
ax.plot(*zip(*points, strict=True), "o-", color="C0", label="compress(n_vectors=...)")
chosen = svmrs.compress(exact, X)
mark(chosen, marker="*", markersize=14, linestyle="", color="C1", label="compress(max_loss=0.01)")
_, score = mark(exact, marker="s", linestyle="", color="black", label="exact model")
ax.axhline(score, color="black", linestyle=":", linewidth=1)
ax.set(xscale="log", xlabel="saved file (kB)", ylabel="test accuracy")
ax.set_title("Score against size; each point shows its number of vectors")
ax.margins(0.1)
ax.legend(loc="lower right")
print(chosen[-1].compression_)
plt.show()
