"""What every estimator does around the core: checks, threads, progress and warnings."""

import copy
import inspect
import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from . import _core
from ._parameters import RULES, Rule, check_parameters
from ._types import Run, ShowProgress

_CAUSES = {
    "IterationLimit": "it reached max_iter={max_iter}",
    "TimeLimit": "it reached max_time={max_time} s",
    "Stalled": "float64 arithmetic brings it no nearer. The likely cause is unscaled columns, a "
    "huge C or degree, or a tiny tol or nu; scale X, for example with StandardScaler",
}


class Estimator(BaseEstimator):
    _rules: ClassVar[Mapping[str, Rule]] = RULES
    _documented: ClassVar[dict[str, str]] = {}
    """Text that several docstrings include as ``{name}``."""
    tol: float
    max_iter: int
    max_time: float | None
    n_jobs: int | None
    verbose: bool | int

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)  # type: ignore[no-untyped-call]
        for name, text in cls._documented.items() if cls.__doc__ else ():
            cls.__doc__ = inspect.cleandoc(cls.__doc__ or "").replace(
                f"{{{name}}}", inspect.cleandoc(text)
            )

    def _set_parameters(self, arguments: Mapping[str, Any]) -> None:
        """Stores a constructor's ``locals()``."""
        for name, value in arguments.items():
            if name not in ("self", "__class__"):
                setattr(self, name, value)

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.input_tags.sparse = True
        return tags

    def to_sklearn(self) -> BaseEstimator:
        """Return the equivalent fitted scikit-learn estimator, for tools such as skl2onnx."""
        from ._export import to_sklearn

        return to_sklearn(self)

    def _threads(self) -> int | None:
        if self.n_jobs is None or self.n_jobs > 0:
            return self.n_jobs
        return max(1, _core.available_threads() + 1 + self.n_jobs)

    def _iteration_limit(self) -> int | None:
        return None if self.max_iter == -1 else self.max_iter

    @contextmanager
    def _fitting(self) -> Iterator[Run]:
        """Checks and records the parameters, and restores the estimator if the fit fails."""
        check_parameters(self, self._rules)
        before = vars(self).copy()
        try:
            self._fit_params = {
                name: copy.deepcopy(value) if _is_editable(value) else value
                for name, value in before.items()
                if name[0] != "_" and name[-1] != "_"
            }
            if self.verbose:
                with _progress_bar(type(self).__name__, self.tol) as show:
                    yield self._threads(), self.max_time, show
            else:
                yield self._threads(), self.max_time, None
        except BaseException:
            self.__dict__ = before
            raise

    def _warn_unless_converged(self, status: str, reached: str) -> None:
        if status != "Converged":
            cause = _CAUSES[status].format_map(vars(self))
            message = f"{type(self).__name__} stopped at {reached} (tol={self.tol:g}): {cause}."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)


def _is_editable(value: object) -> bool:
    """Whether a later set_params, or an edit in place, could reach into a parameter's value."""
    return isinstance(value, dict) or hasattr(value, "set_params")


@contextmanager
def _progress_bar(name: str, tol: float) -> Iterator[ShowProgress]:
    """Shows the solved problems, or for one problem its violation's fall on a log scale."""
    from tqdm.auto import tqdm

    layout = "{l_bar}{bar}| {elapsed}{postfix}"
    bar: Any = tqdm(desc=name, total=1.0, bar_format=layout, miniters=0)
    highest = tol

    def show(problems: int, solved: int, violation: float) -> None:
        nonlocal highest
        share = solved / max(problems, 1)
        if 0 < violation < math.inf:
            highest = max(highest, violation)
            bar.set_postfix_str(f"violation {violation:.1e}, tol {tol:g}", refresh=False)
            if problems == 1 and highest > tol:
                share = math.log(highest / violation) / math.log(highest / tol)
        bar.update(max(0.0, min(share, 0.999) - bar.n))

    with bar:
        yield show
        bar.n = 1.0
        bar.set_postfix_str("done")
