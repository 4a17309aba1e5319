"""Every built-in kernel on the same data. Give a file name to save the picture."""

import sys

import matplotlib.pyplot as plt
import svmrs
from sklearn.datasets import make_moons
from sklearn.preprocessing import minmax_scale
from svmrs import kernels

X, y = make_moons(120, noise=0.17, random_state=0)
X = minmax_scale(X, (-1, 1))

gallery = {
    "linear": kernels.Linear(),
    "polynomial": kernels.Polynomial(degree=3, gamma=2, coef0=1),
    "RBF": kernels.RBF(gamma=3),
    "Laplace": kernels.Laplace(gamma=1),
    "sigmoid": kernels.Sigmoid(gamma=1, coef0=-1),
    "Bessel": kernels.Bessel(gamma=5),
    "ANOVA": kernels.ANOVA(gamma=4),
    "spline": kernels.Spline(),
}
figure, axes = plt.subplots(2, 4, figsize=(12, 6), layout="constrained")
for ax, (name, kernel) in zip(axes.flat, gallery.items(), strict=True):
    # The spline kernel is defined for X >= 0.
    rows = 2 * (X + 1.2) if name == "spline" else X
    model = svmrs.SVC(kernel=kernel, C=10).fit(rows, y)
    svmrs.plot.decision_boundary(model, rows, y, ax=ax)
    ax.set(title=f"{name}: {len(model.support_)} support vectors", xticks=[], yticks=[])
    ax.get_legend().remove()

if len(sys.argv) > 1:
    figure.savefig(sys.argv[1], dpi=80)
else:
    plt.show()
