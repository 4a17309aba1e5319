"""What a finished fit must warn about, for the estimators and the command line alike.

The command line starts from here, so this imports neither scikit-learn nor SciPy.
"""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from .. import _core
from .._io.files import Outline

_STOPPED = "{name} stopped at {reached} (tol={tol:g}): "
_MESSAGES = {
    "IterationLimit": _STOPPED + "it reached max_iter={max_iter}.",
    "TimeLimit": _STOPPED + "it reached max_time={max_time} s.",
    "RaisedNu": "{name}: at nu={nu:g}, {overlapping} so much that the optimum is w = 0, which "
    "classifies nothing. Only there, a larger nu was used.",
    "Stalled": _STOPPED + "float64 arithmetic can prove nothing nearer. The likely cause is "
    "unscaled columns, a huge C or degree, or a tiny tol or nu; scale X, for example with "
    "StandardScaler or `svmrs scale`.",
}
"""The message for each status of the core but "Converged". It may name any parameter."""


class Notice(NamedTuple):
    text: str
    about_convergence: bool
    """Whether an estimator gives it as a ConvergenceWarning."""


def status_notices(
    name: str, status: str, reached: str, parameters: Mapping[str, Any]
) -> Iterator[Notice]:
    """Why a solver stopped short, if it did. `reached` says in words how near it came."""
    if status != "Converged":
        fields = {**parameters, "name": name, "reached": reached}
        yield Notice(_MESSAGES[status].format_map(fields), about_convergence=True)


def model_notices(name: str, model: _core.Model, parameters: Mapping[str, Any]) -> Iterator[Notice]:
    """Everything that is wrong with a kernel model that has just been fitted."""
    status, violation, _, _ = model.proof()
    if status == "RaisedNu":
        parameters = {**parameters, "overlapping": _overlapping(model, parameters.get("classes_"))}
    yield from status_notices(name, status, f"a KKT violation of {violation:.3g}", parameters)
    # A one-class fit measures tol against its offset. It converges with a larger violation only
    # when the offset is no more than rounding.
    if (
        status == "Converged"
        and Outline.of(model).estimator == "OneClassSVM"
        and violation >= parameters["tol"] * abs(model.intercepts()[0])
    ):
        yield Notice(
            f"{name} found w = 0, which tells no rows apart: under this kernel the samples "
            "surround the origin. Use the RBF kernel, or do not centre X.",
            about_convergence=False,
        )


def _overlapping(model: _core.Model, classes: Any) -> str:
    """Names the first few splits whose nu had to be raised."""
    outline = Outline.of(model)
    names = range(len(outline.present)) if classes is None else list(classes)
    if outline.one_vs_rest:
        splits = [f"{name} and the rest" for name in names]
    else:
        splits = [f"{a} and {b}" for a, b in itertools.combinations(names, 2)]
    raised = [splits[number] for number in model.raised_nu()]
    more = f" (and {len(raised) - 3} more)" if len(raised) > 3 else ""
    return f"the classes {'; '.join(raised[:3])}{more} overlap"
