"""What each parameter may be. A name means the same in every estimator and kernel."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

LIBSVM_KERNELS = ("linear", "poly", "rbf", "sigmoid", "precomputed")
"""In the order of svm-train's -t. They are also those of scikit-learn."""


class Rule(NamedTuple):
    text: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.text} or {other.text}", lambda v: self.accepts(v) or other.accepts(v))


def number(text: str, holds: Callable[[float], bool]) -> Rule:
    return Rule(text, lambda value: isinstance(value, float | int | Real) and holds(float(value)))


def integer(least: int, most: int = 2**63 - 1) -> Rule:
    text = f"an integer >= {least}" if most > 2**32 else f"an integer from {least} to {most}"
    return Rule(text, lambda v: isinstance(v, int | Integral) and least <= int(v) <= most)


def one_of(*names: str) -> Rule:
    return Rule(", ".join(map(repr, names)), lambda v: isinstance(v, str) and v in names)


NONE = Rule("None", lambda value: value is None)
BOOLEAN = Rule("True or False", lambda value: isinstance(value, bool | np.bool_))
FINITE = number("a finite number", math.isfinite)
POSITIVE = number("a finite number > 0", lambda value: 0 < value < math.inf)
NOT_NEGATIVE = number("a finite number >= 0", lambda value: 0 <= value < math.inf)
SHARE = number("a number from 0 to 1", lambda value: 0 <= value <= 1)
PROPER_SHARE = number("a number in (0, 1)", lambda value: 0 < value < 1)

_OTHER_KERNELS = ("laplace", "bessel", "anova", "spline", "tanimoto", "intersection", "chi2")

RULES = {
    "C": number("a number > 0", lambda value: value > 0),
    "break_ties": BOOLEAN,
    "cache_size": NONE | NOT_NEGATIVE,
    "class_weight": NONE | one_of("balanced") | Rule("a dict", lambda v: isinstance(v, Mapping)),
    "coef0": FINITE,
    "decision_function_shape": one_of("ovr", "ovo"),
    "degree": integer(0, 1000),
    "epsilon": NOT_NEGATIVE,
    "false_alarm_rate": PROPER_SHARE,
    "gamma": one_of("scale", "auto") | NOT_NEGATIVE,
    "kernel": one_of(*LIBSVM_KERNELS, *_OTHER_KERNELS)
    | Rule("a callable", lambda value: callable(value) and not isinstance(value, type)),
    "max_iter": integer(-1),
    "max_time": NONE | number("a number of seconds > 0", lambda value: value > 0),
    "multi_class": one_of("ovo", "ovr"),
    "n_jobs": NONE | integer(1, 4096) | integer(-4096, -1),
    "nu": number("a number in (0, 1]", lambda value: 0 < value <= 1),
    # scikit-learn's get_params() gives "deprecated" for False.
    "probability": Rule(BOOLEAN.text, (BOOLEAN | one_of("deprecated")).accepts),
    "quantile": PROPER_SHARE,
    "random_state": NONE
    | integer(0, 2**32 - 1)
    | Rule("a RandomState", lambda value: isinstance(value, np.random.RandomState)),
    "shrinking": BOOLEAN,
    "tol": POSITIVE,
    "verbose": BOOLEAN | integer(0),
    "warm_start": BOOLEAN,
}


class InvalidParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value."""


def check_parameters(owner: str, values: Mapping[str, object], rules: Mapping[str, Rule]) -> None:
    for name, value in values.items():
        if name in rules and not rules[name].accepts(value):
            raise InvalidParameterError(
                f"The {name!r} parameter of {owner} must be "
                f"{rules[name].text}. Got {value!r} instead."
            )
