"""Only rows on or outside the tube shape a regression. SVR is given its width; NuSVR finds it."""

import matplotlib.pyplot as plt
import numpy as np
import svmrs

random = np.random.default_rng(0)
X = random.uniform(-3, 3, (120, 1))
y = np.sinc(X[:, 0]) + random.normal(0, 0.08, len(X))

models = [
    svmrs.SVR(gamma=1, epsilon=0.03),
    svmrs.SVR(gamma=1, epsilon=0.25),
    svmrs.NuSVR(gamma=1, nu=0.2),
]
_, axes = plt.subplots(1, 3, figsize=(13, 4), sharey=True, layout="constrained")
for ax, model in zip(axes, models, strict=True):
    svmrs.plot.tube(model.fit(X, y), X, y, ax=ax)
    ax.set_title(f"{model}\n{len(model.support_)} support vectors")
print(svmrs.diagnose(models[-1], X, y))
plt.show()
