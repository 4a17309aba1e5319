"""What every estimator does around the core: checks, threads, progress and warnings."""

import copy
import inspect
import pprint
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from typing import Any, ClassVar, cast

from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .. import __all__ as public_names
from .. import _core
from .._bridge.notices import Notice, status_notices
from .._bridge.parameters import RULES, Rule, check_parameters
from .._bridge.progress import progress_bar
from .._bridge.records import Run

_PARAMETERS = """
    max_time : float or None, default=None
        Seconds after which the fit warns and keeps the model that it has reached.
    n_jobs : int or None, default=None
        Threads. None and -1 are every core that the process may use. It never changes the model.
    verbose : bool or int, default=False
        1 shows a progress bar, and 2 also prints fit_stats_.
"""
_STATS = """
    fit_stats_ : dict
        The path that the fit took: its "method", "precision", "rounds", "kernel_values",
        "cache_hits", "rows_recomputed", "paths", "seconds" by phase, and "serial_share".
"""


class Estimator(BaseEstimator):
    _rules: ClassVar[Mapping[str, Rule]] = RULES
    _documented: ClassVar[dict[str, str]] = {"running": _PARAMETERS, "stats": _STATS}
    """Text that several docstrings include as ``{name}``. It may include earlier entries."""
    _thresholds: ClassVar[tuple[tuple[str, float], ...]] = ()
    """Tests set this to force a path through the core."""
    tol: float
    max_iter: int
    max_time: float | None
    n_jobs: int | None
    verbose: bool | int

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)  # type: ignore[no-untyped-call]
        # A pickle names its class's module, so public classes claim the one that will never move.
        if cls.__module__.startswith("svmrs.") and cls.__name__ in public_names:
            cls.__module__ = "svmrs"
        for name, text in reversed(cls._documented.items()) if cls.__doc__ else ():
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
        kernel = getattr(self, "kernel", None)
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = isinstance(kernel, str) and kernel == "precomputed"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()  # type: ignore[no-untyped-call]
        return {**state, "_format_version": _core.FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format_version", 1)
        if version > _core.FORMAT_VERSION:
            raise ValueError(f"the pickle has the later format version {version}; upgrade svmrs")
        # A parameter that a release has added since keeps its default.
        defaults = getattr(type(self).__init__, "__kwdefaults__", None) or {}
        if "_fit_params" in state:
            state["_fit_params"] = defaults | state["_fit_params"]
        super().__setstate__(defaults | state)  # type: ignore[no-untyped-call]

    def to_sklearn(self) -> BaseEstimator:
        """Return the equivalent fitted scikit-learn estimator, for tools such as skl2onnx."""
        # Only an export should pay for importing sklearn.svm.
        from .._io.to_sklearn import to_sklearn

        return to_sklearn(self._predictor())

    def onnx_parser(self) -> Any:
        """For skl2onnx, which finds an estimator's converter through this and the next two."""
        _skl2onnx_hooks().register(self)
        return partial(_skl2onnx_hooks().declare_outputs, self)

    def onnx_shape_calculator(self) -> Any:
        """For skl2onnx."""
        return _skl2onnx_hooks().keep_shapes

    def onnx_converter(self) -> Any:
        """For skl2onnx."""
        return _skl2onnx_hooks().convert

    def _predictor(self) -> Any:
        """The fitted estimator that does the predicting: this one, or a search's best."""
        check_is_fitted(self)
        return self

    def _core_model(self) -> _core.Model:
        """The model of a fitted estimator that does its own predicting."""
        raise NotImplementedError

    def _run(self) -> Run:
        """For a call that has no time limit and shows no progress."""
        return Run(threads_for(self.n_jobs), thresholds=self._thresholds)

    def _iteration_limit(self) -> int | None:
        return None if self.max_iter == -1 else self.max_iter

    @contextmanager
    def _recording(self) -> Iterator[None]:
        """Checks and records the parameters, and restores the estimator if the fit fails."""
        before = vars(self).copy()
        given = {name: value for name, value in before.items() if "_" not in (name[0], name[-1])}
        # Looking at every default would take a tenth of a small fit's time.
        defaults = _defaults(cast(type, type(self)))
        changed = {name: v for name, v in given.items() if v is not defaults.get(name, ...)}
        check_parameters(type(self).__name__, changed, self._rules)
        copies = {name: copy.deepcopy(v) for name, v in changed.items() if _is_editable(v)}
        try:
            self._fit_params = given | copies
            vars(self).pop("compression_", None)
            yield
        except BaseException:
            self.__dict__ = before
            raise

    @contextmanager
    def _fitting(self) -> Iterator[Run]:
        """`_recording`, with the run of the fit's call to the core and its progress bar."""
        with self._recording():
            self.fit_stats_: dict[str, Any] = {}
            run = Run(
                threads_for(self.n_jobs), self.max_time, None, self._thresholds, self.fit_stats_
            )
            if self.verbose:
                with progress_bar(type(self).__name__, self.tol) as show:
                    yield run._replace(progress=show)
            else:
                yield run
            if self.verbose >= 2:
                pprint.pp(self.fit_stats_)

    def _warn_unless_converged(self, status: _core.Status, reached: str) -> None:
        self._warn(status_notices(type(self).__name__, status, reached, vars(self)), stacklevel=5)

    def _warn(self, notices: Iterable[Notice], stacklevel: int = 4) -> None:
        for text, about_convergence in notices:
            category = ConvergenceWarning if about_convergence else UserWarning
            warnings.warn(text, category, stacklevel=stacklevel)


def threads_for(n_jobs: int | None) -> int | None:
    if n_jobs is None or n_jobs > 0:
        return n_jobs
    return max(1, _core.available_threads() + 1 + n_jobs)


def _skl2onnx_hooks() -> Any:
    return import_module("svmrs._deploy.skl2onnx_hooks")


@cache
def _defaults(kind: type) -> dict[str, object]:
    """The default parameters of svmrs's own class, of which `kind` may be a subclass."""
    own = next(base for base in kind.__mro__ if base.__module__.partition(".")[0] == "svmrs")
    return {name: given.default for name, given in inspect.signature(own).parameters.items()}


def _is_editable(value: object) -> bool:
    """Whether a later set_params, or an edit in place, could reach into a parameter's value."""
    return isinstance(value, dict) or hasattr(value, "set_params")
