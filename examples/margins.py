"""A hard margin bends to one stray row; a soft margin pays for it and stays wide."""

import matplotlib.pyplot as plt
import numpy as np
import svmrs
from sklearn.datasets import make_blobs

X, y = make_blobs(60, centers=[(-2, -1), (2, 1)], cluster_std=0.7, random_state=3)
X, y = np.vstack([X, [-0.9, 0.9]]), np.append(y, 1)

_, axes = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
for ax, C in zip(axes, [np.inf, 0.3, 0.01], strict=True):
    model = svmrs.SVC(kernel="linear", C=C).fit(X, y)
    width = svmrs.diagnose(model, X, y).margin_width
    svmrs.plot.decision_boundary(model, X, y, ax=ax)
    ax.set(title=f"C = {C:g}: a margin {width:.2f} wide", aspect="equal")
plt.show()
