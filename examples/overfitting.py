"""As sigma shrinks, the RBF kernel goes from too stiff, through right, to memorising."""

import matplotlib.pyplot as plt
import svmrs
from sklearn.datasets import make_moons
from svmrs.kernels import RBF

X, y = make_moons(150, noise=0.25, random_state=0)
X_test, y_test = make_moons(2000, noise=0.25, random_state=1)

_, axes = plt.subplots(1, 4, figsize=(15, 4), layout="constrained")
for ax, sigma in zip(axes, [3, 0.7, 0.15, 0.04], strict=True):
    model = svmrs.SVC(kernel=RBF(sigma=sigma), C=10).fit(X, y)
    title = f"sigma {sigma}: train {model.score(X, y):.0%}, test {model.score(X_test, y_test):.0%}"
    svmrs.plot.decision_boundary(model, X, y, ax=ax).set_title(title)
    print(title, [finding.code for finding in svmrs.diagnose(model, X, y).findings])
plt.show()
