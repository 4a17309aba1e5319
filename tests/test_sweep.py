"""The checks of the random sweep in benches/ notice a wrong answer."""

import numpy as np
import pytest
import svmrs
from answers import kernel_fault
from reference import blobs


@pytest.fixture
def fitted():
    X, y = blobs(400)
    model = svmrs.SVC().fit(X, y)
    assert not kernel_fault(model, X, y)
    return model, X, y


def test_a_model_short_of_the_optimum_is_a_fault(fitted):
    model, X, y = fitted
    model.dual_coef_ = 0.99 * model.dual_coef_
    assert "KKT violation" in kernel_fault(model, X, y)


def test_a_coefficient_beyond_its_bound_is_a_fault(fitted):
    model, X, y = fitted
    model.dual_coef_ = 1.01 * model.dual_coef_
    assert "constraint" in kernel_fault(model, X, y)


def test_a_wrong_label_is_a_fault(fitted):
    model, X, y = fitted
    labels = model.predict(X)
    model.predict = lambda _: np.r_[1 - labels[0], labels[1:]]
    assert "1 predicted labels" in kernel_fault(model, X, y)
