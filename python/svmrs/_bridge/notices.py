"""What a finished fit must warn about, for the estimators and the command line alike.

The command line starts from here, so this imports neither scikit-learn nor SciPy.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from .. import _core
from .._core import Status

_STOPPED = "{name} stopped at {reached} (tol={tol:g}): "
_MESSAGES = {
    Status.ITERATION_LIMIT: _STOPPED + "it reached max_iter={max_iter}.",
    Status.TIME_LIMIT: _STOPPED + "it reached max_time={max_time} s.",
    Status.RAISED_NU: "{name}: at nu={nu:g}, {overlapping} so much that the optimum is w = 0, "
    "which classifies nothing. Only there, a larger nu was used.",
    Status.STALLED: _STOPPED + "float64 arithmetic can prove nothing nearer. The likely cause is "
    "unscaled columns, a huge C or degree, or a tiny tol or nu; scale X, for example with "
    "StandardScaler or `svmrs scale`.",
}
"""The message for each status of the core but CONVERGED. It may name any parameter."""


class Notice(NamedTuple):
    text: str
    about_convergence: bool
    """Whether an estimator gives it as a ConvergenceWarning."""


def status_notices(
    name: str, status: Status, reached: str, parameters: Mapping[str, Any]
) -> Iterator[Notice]:
    """Why a solver stopped short, if it did. `reached` says in words how near it came."""
    if status != Status.CONVERGED:
        fields = {**parameters, "name": name, "reached": reached}
        yield Notice(_MESSAGES[status].format_map(fields), about_convergence=True)


def model_notices(name: str, model: _core.Model, parameters: Mapping[str, Any]) -> Iterator[Notice]:
    """Everything that is wrong with a kernel model that has just been fitted."""
    if (certificate := model.certificate()) is None:
        return
    status, violation = certificate.status, certificate.violation
    if status == Status.RAISED_NU:
        parameters = {**parameters, "overlapping": _overlapping(model, parameters.get("classes_"))}
    yield from status_notices(name, status, f"a KKT violation of {violation:.3g}", parameters)
    # A one-class fit's tolerance is tol times its offset. If it converged with a larger violation,
    # the offset must be as small as the rounding errors, which means that w = 0.
    if (
        status == Status.CONVERGED
        and model.outline().estimator == "OneClassSVM"
        and violation >= parameters["tol"] * abs(model.intercepts()[0])
    ):
        yield Notice(
            f"{name} found w = 0, which tells no rows apart: under this kernel the samples "
            "surround the origin. Use the RBF kernel, or do not centre X.",
            about_convergence=False,
        )


def _overlapping(model: _core.Model, classes: Any) -> str:
    """Names the first few splits whose nu had to be raised."""
    names = range(len(model.outline().present)) if classes is None else list(classes)
    splits = [
        f"{names[a]} and the rest" if b is None else f"{names[min(a, b)]} and {names[max(a, b)]}"
        for a, b in model.splits()
    ]
    raised = [splits[number] for number in model.raised_nu()]
    more = f" (and {len(raised) - 3} more)" if len(raised) > 3 else ""
    return f"the classes {'; '.join(raised[:3])}{more} overlap"
