"""Fit the same classifier to 40,000 rows with svmrs and with scikit-learn, and compare them."""

from time import perf_counter

import svmrs
from sklearn import svm
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split

X, y = make_classification(
    50_000, 16, n_informative=10, n_clusters_per_class=4, class_sep=1.5, random_state=0
)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=10_000, random_state=0)
print(f"SVC() on {len(X_train):,} generated rows of {X.shape[1]} features,", end=" ")
print(f"tested on {len(X_test):,} more\n")
print(f"{'':14}{'fit':>9}{'predict':>11}{'accuracy':>10}{'support vectors':>17}")


def run(name, model):
    start = perf_counter()
    model.fit(X_train, y_train)
    fitted = perf_counter()
    labels = model.predict(X_test)
    times = f"{fitted - start:7.3f} s{perf_counter() - fitted:9.3f} s"
    print(f"{name:14}{times}{(labels == y_test).mean():10.2%}{len(model.support_):17,}", flush=True)
    return fitted - start, labels


our_seconds, our_labels = run("svmrs", svmrs.SVC())
their_seconds, their_labels = run("scikit-learn", svm.SVC())
print(f"\nsvmrs fitted {their_seconds / our_seconds:.0f} times as fast.")
print(f"The models agree on {(our_labels == their_labels).sum():,} of {len(X_test):,} test rows.")
