"""Two quantiles make a prediction interval, which widens where the noise does."""

import matplotlib.pyplot as plt
import numpy as np
import svmrs

random = np.random.default_rng(0)
X = random.uniform(0, 6, (6000, 1))
y = np.sin(X[:, 0]) + random.normal(0, 0.05 + 0.08 * X[:, 0])
train, test = slice(1000), slice(1000, None)

models = [svmrs.QuantileSVR(quantile=q, C=10).fit(X[train], y[train]) for q in (0.05, 0.5, 0.95)]
low, _, high = (model.predict(X[test]) for model in models)
coverage = np.mean((low <= y[test]) & (y[test] <= high))

line = np.linspace(0, 6, 200)
low, median, high = (model.predict(line[:, None]) for model in models)
plt.scatter(X[train], y[train], s=5, color="0.4")
plt.fill_between(line, low, high, alpha=0.25)
plt.plot(line, median)
plt.title(f"The 90% interval covers {coverage:.1%} of held-out rows")
plt.show()
