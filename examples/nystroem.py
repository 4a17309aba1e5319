"""For data beyond exact training: approximate the kernel with features, and fit a linear SVM.

Time is linear in the rows, and the features take rows × components × 4 bytes in float32.
This set is small, so that the exact model can show what the approximation costs in accuracy.
"""

from time import perf_counter

import numpy as np
import svmrs
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

random = np.random.default_rng(0)
X = random.uniform(-2, 2, (20_000, 4)).astype(np.float32)
y = np.sin(2 * X[:, 0]) * X[:, 1] + X[:, 2] * X[:, 3] + random.normal(0, 0.3, len(X)) > 0
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

models = {"linear": svmrs.LinearSVC()}
for count in (30, 100, 300):
    features = Nystroem(gamma=0.5, n_components=count, random_state=0)
    models[f"Nystroem, {count} components"] = make_pipeline(features, svmrs.LinearSVC())
models["exact RBF"] = svmrs.SVC(gamma=0.5)

print(f"{'':26}{'accuracy':>9}{'fit':>9}")
for name, model in models.items():
    start = perf_counter()
    model.fit(X_train, y_train)
    seconds = perf_counter() - start
    print(f"{name:26}{model.score(X_test, y_test):9.1%}{seconds:7.2f} s")
