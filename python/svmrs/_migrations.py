"""Supplies what the pickles and saved files of earlier releases expect or lack.

Importing the package imports this, so it must stay light.
"""

import math
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._core import Certificate

_MODULES_OF_0_1_0 = (
    *("_classifiers", "_regressors", "_one_class", "_linear", "_search"),
    *("_diagnose", "_findings", "_libsvm", "_persistence", "_shapley"),
)


def alias_old_modules() -> None:
    """Lets pickle find a name such as ``svmrs._classifiers.SVC``, by looking in the package.

    Later releases pickle their classes as ``svmrs.SVC``, so a move needs no new entry here.
    """
    for name in _MODULES_OF_0_1_0:
        sys.modules[f"svmrs.{name}"] = sys.modules["svmrs"]


def linear_certificate(estimator: Any) -> "Certificate | None":
    """The certificate of a linear estimator of format version 1, which kept all but its status."""
    from ._core import Certificate, Status

    given, objective, gap = estimator._fit_params, estimator.objective_, estimator.duality_gap_
    if math.isnan(objective):
        return None  # It was fitted by another library.
    # This is the test that 0.1.0's diagnose made. The constant allows for an objective of zero.
    if gap <= 2 * given["tol"] * objective + 1e-12:
        status = Status.CONVERGED
    elif 0 <= given["max_iter"] <= estimator.n_iter_:
        status = Status.ITERATION_LIMIT
    else:
        status = Status.STALLED if given["max_time"] is None else Status.TIME_LIMIT
    violation = gap / objective if objective else 0.0
    return Certificate(status, violation, objective, gap, estimator.n_iter_)
