"""A table with categories, mixed scales and a rare class: encode, tune, diagnose and explain."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import svmrs
from sklearn.compose import make_column_transformer
from sklearn.metrics import classification_report
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

# Generated customers. The young, the old and those on a monthly plan who complain tend to leave.
random, n = np.random.default_rng(0), 1200
X = pd.DataFrame(
    {
        "age": random.uniform(18, 80, n),
        "income": random.lognormal(10.5, 0.4, n),
        "complaints": random.poisson(1, n),
        "plan": random.choice(["monthly", "yearly", "family"], n),
        "region": random.choice(["north", "south", "east", "west"], n),
    }
)
risk = ((X.age - 49) / 20) ** 2 + X.complaints * (X.plan == "monthly") + random.normal(0, 0.3, n)
y = np.where(risk > risk.quantile(0.88), "leaves", "stays")
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

numbers = ["age", "income", "complaints"]
naive = svmrs.SVC().fit(X_train[numbers], y_train)
print(svmrs.diagnose(naive, X_train[numbers], y_train), end="\n\n")

model = make_pipeline(
    make_column_transformer((StandardScaler(), numbers), (OneHotEncoder(), ["plan", "region"])),
    svmrs.SVCCV(class_weight="balanced", scoring="balanced_accuracy"),
).fit(X_train, y_train)
print(svmrs.diagnose(model, X_train, y_train), end="\n\n")
print(model[-1].best_params_)
print(classification_report(y_test, model.predict(X_test)))

# Each categorical column gets one value, however many columns encode it.
values = svmrs.shapley_values(model, X_test[:50], background=X_train[:50])
_, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
svmrs.plot.score_map(model, ax=left)
svmrs.plot.attributions(values, X.columns, ax=right)
plt.show()
