"""Thousands of fits for the price of a few.

These have the signatures of their namesakes in scikit-learn, and give the same results to within
the estimator's ``tol``. The fits share their kernel values and run on threads in the core. They
take an svmrs estimator, or a Pipeline that ends in one. Anything else gets plain refits.
"""

import itertools
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn
from numpy.typing import NDArray
from sklearn import model_selection as plain
from sklearn.base import is_classifier
from sklearn.utils import check_random_state, get_tags

from ._bridge.parameters import NONE, POSITIVE, RULES, check_parameters, integer
from ._bridge.progress import progress_bar
from ._bridge.records import Data, Floats, Run
from ._device.libraries import is_on_device, to_host
from ._estimators.base import Estimator, threads_for
from ._explain.fitted import is_sparse
from ._selection.batch import Fold, Rows
from ._selection.elimination import RFE
from ._selection.engine import Engine, Grid, final_step, for_folds, routes_metadata, runs_in_core
from ._selection.scoring import Scoring
from ._selection.splits import folds_of, permuted_folds

__all__ = ["RFE", "cross_val_predict", "cross_val_score", "permutation_test_score", "searchlight"]

_RULES = {"n_jobs": RULES["n_jobs"], "max_time": NONE | POSITIVE, "n_permutations": integer(1)}
_ROWS_PER_BATCH = 1 << 19
"""A batch has about this many rows over all its fits, which bounds its memory."""


def cross_val_score(
    estimator: Any,
    X: Data,
    y: Data = None,
    *,
    groups: Data = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: Mapping[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    error_score: float | str = np.nan,
) -> Floats:
    """Return the score on each split, as `sklearn.model_selection.cross_val_score` does.

    `n_jobs` is a number of threads, and None leaves that to the estimator. `verbose` shows a
    progress bar. With ``cv=LeaveOneOut()``, one fit settles most rows, and the rest start from it.
    """
    arguments = dict(locals())
    engine = _engine(estimator, X, y, groups, params)
    if engine is None or not (error_score == "raise" or isinstance(error_score, Real)):
        return _refit(plain.cross_val_score, arguments)  # type: ignore[no-any-return]
    folds = _folds(engine, cv, groups)
    scorer = Scoring(engine, scoring, error_score=error_score)
    with _running("cross_val_score", engine, n_jobs, verbose) as run:
        scores: Floats = scorer.table(folds, Grid(), run)[0]
    scorer.report_failures(len(folds))
    return scores


def cross_val_predict(
    estimator: Any,
    X: Data,
    y: Data = None,
    *,
    groups: Data = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: Mapping[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    method: str = "predict",
) -> NDArray[Any]:
    """Return each row's prediction by the fit that held it out, as scikit-learn's function does.

    See `cross_val_score` for `n_jobs`, `verbose` and leave-one-out.
    """
    arguments = dict(locals())
    engine = _engine(estimator, X, y, groups, params)
    if engine is None or engine.output_of(method) is None:
        return _refit(plain.cross_val_predict, arguments)  # type: ignore[no-any-return]
    folds = _folds(engine, cv, groups)
    held_out = np.sort(np.concatenate([fold.held_out for fold in folds]))
    if not np.array_equal(held_out, np.arange(engine.count)):
        raise ValueError("cross_val_predict only works for partitions")
    rows, parts = [], []
    with _running("cross_val_predict", engine, n_jobs, verbose) as run:
        for numbers, trials in engine.batches(folds, Grid(), [method], run):
            if trials is None or not (engine.usable(trials, [method]) & ~trials.unconverged).all():
                # scikit-learn decides what a missing class or a failed fit means for each method.
                splits = ((own.training_rows(engine.count), own.held_out) for own in folds)
                arguments["cv"] = [(train.astype(int), test.astype(int)) for train, test in splits]
                return _refit(plain.cross_val_predict, arguments)  # type: ignore[no-any-return]
            rows += [folds[number].held_out for number in numbers]
            parts.append(engine.answer(method, trials.outputs[0][0]))
    return np.concatenate(parts)[np.concatenate(rows).argsort()]


def permutation_test_score(
    estimator: Any,
    X: Data,
    y: Data,
    *,
    groups: Data = None,
    cv: Any = None,
    n_permutations: int = 100,
    n_jobs: int | None = None,
    random_state: int | np.random.RandomState | None = 0,
    verbose: int = 0,
    scoring: Any = None,
    params: Mapping[str, Any] | None = None,
    max_time: float | None = None,
) -> tuple[float, Floats, float]:
    """Return the score, the scores of permuted targets, and the p-value, as scikit-learn does.

    The same `random_state` draws the same permutations. After `max_time` seconds it warns, and
    returns the test of the permutations that it has finished. See `cross_val_score` for the rest.
    """
    arguments = dict(locals())
    check_parameters("permutation_test_score", arguments, _RULES)
    deadline = _Deadline(arguments.pop("max_time"))
    engine = _engine(estimator, X, y, groups, params)
    if engine is None:
        if max_time is not None:
            raise ValueError("max_time needs an estimator, y and params that run in the core")
        return _refit(plain.permutation_test_score, arguments)  # type: ignore[no-any-return]
    splitter = plain.check_cv(cv, engine.y, classifier=is_classifier(estimator))
    folds = folds_of(splitter, engine.X, engine.y, groups=groups)
    draws = permuted_folds(splitter, engine.X, engine.y, groups, check_random_state(random_state))
    pending = itertools.chain([folds], itertools.islice(draws, n_permutations))
    scorer, scores = Scoring(engine, scoring), list[float]()
    engine.expected = (n_permutations + 1) * len(folds)
    with _running("permutation_test_score", engine, n_jobs, verbose) as run:
        for batch in deadline.batches(pending, engine.count * len(folds)):
            table = scorer.table([fold for own in batch for fold in own], Grid(), run)[0]
            ends = itertools.accumulate(map(len, batch), initial=0)
            scores += [table[start:end].mean() for start, end in itertools.pairwise(ends)]
    score, permuted = scores[0], np.array(scores[1:])
    deadline.warn_if_short(len(permuted), n_permutations, "permutations; the p-value uses those")
    return score, permuted, ((permuted >= score).sum() + 1.0) / (len(permuted) + 1)


def searchlight(
    estimator: Any,
    X: Data,
    y: Data,
    neighborhoods: Data,
    *,
    cv: Any = 5,
    groups: Data = None,
    scoring: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    max_time: float | None = None,
) -> Floats:
    """Return the mean cross-validated score of the estimator on each neighborhood of columns.

    `neighborhoods` holds a list of column numbers for each, or is a sparse adjacency matrix with
    a row for each, as nilearn makes. All use the same splits. After `max_time` seconds it warns,
    and the remaining scores are NaN. See `cross_val_score` for the rest.
    """
    check_parameters("searchlight", locals(), _RULES)
    if get_tags(estimator).input_tags.pairwise:
        raise ValueError("a searchlight chooses among features, and a precomputed kernel has none")
    deadline, engine = _Deadline(max_time), Engine(estimator, X, y)
    count = neighborhoods.shape[0] if is_sparse(neighborhoods) else len(neighborhoods)
    width = engine.X.shape[1] if hasattr(engine.X, "shape") else len(engine.X[0])
    folds, scorer = _folds(engine, cv, groups), Scoring(engine, scoring)
    scores, done = np.full(count, np.nan), 0
    engine.expected = count * len(folds)
    with _running("searchlight", engine, n_jobs, verbose) as run:
        for batch in deadline.batches(
            _column_sets(neighborhoods, width), engine.count * len(folds)
        ):
            scores[done : done + len(batch)] = scorer.table(folds, Grid(batch), run).mean(axis=1)
            done += len(batch)
    deadline.warn_if_short(done, count, "neighborhoods; the others score NaN")
    return scores


def _column_sets(neighborhoods: Data, width: int) -> Iterator[Rows]:
    if is_sparse(neighborhoods):
        if neighborhoods.shape[1] != width:
            raise ValueError(
                f"neighborhoods has {neighborhoods.shape[1]} columns, but X has {width}"
            )
        adjacency = sp.csr_array(neighborhoods != 0).sorted_indices()
        neighborhoods = (adjacency.indices[a:b] for a, b in itertools.pairwise(adjacency.indptr))
    for number, given in enumerate(neighborhoods):
        columns = np.asarray(given)
        is_list = columns.ndim == 1 and columns.size and columns.dtype.kind in "iu"
        if not is_list or (columns.astype(np.uint64) >= width).any():
            raise ValueError(
                f"neighborhood {number} must list one or more column numbers from 0 to "
                f"{width - 1}, got {given!r}; pass masks or an adjacency matrix as a sparse matrix"
            )
        # A row of a dense adjacency matrix would otherwise pass as the columns 0 and 1.
        if len(set(columns.tolist())) < len(columns):
            raise ValueError(
                f"neighborhood {number} lists a column twice; pass masks or an adjacency matrix as "
                "a sparse matrix, with scipy.sparse.csr_array"
            )
        yield columns.astype(np.uint32)


def _engine(
    estimator: Any, X: Data, y: Data, groups: Data, params: Mapping[str, Any] | None
) -> Engine | None:
    """None if scikit-learn must do the work, as it must for any `params` but the SVM's weights."""
    if not runs_in_core(estimator, y):
        return None
    params = dict(params or {})
    if routes_metadata() and (params or groups is not None):
        return None
    prefix = "" if final_step(estimator) is estimator else f"{estimator.steps[-1][0]}__"
    weights = params.pop(f"{prefix}sample_weight", None)
    return None if params else Engine(estimator, X, y, weights)


def _refit(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Calls scikit-learn's function, with any arrays of a device in a form that it can split."""
    estimator, X = arguments["estimator"], arguments["X"]
    if not (is_on_device(X) and isinstance(final_step(estimator), Estimator)):
        return function(**arguments)
    params = {name: to_host(value) for name, value in (arguments["params"] or {}).items()}
    moved = {name: to_host(arguments[name]) for name in ("y", "groups")}
    # With its own dispatch on, scikit-learn would refuse to split the stand-in for X.
    with sklearn.config_context(array_api_dispatch=False):  # type: ignore[attr-defined]
        return function(**arguments | moved | {"X": for_folds(estimator, X), "params": params})


def _folds(engine: Engine, cv: Any, groups: Data) -> list[Fold]:
    splitter = plain.check_cv(cv, engine.y, classifier=is_classifier(engine.estimator))
    return folds_of(splitter, engine.X, engine.y, groups=groups)


@contextmanager
def _running(name: str, engine: Engine, n_jobs: int | None, verbose: int) -> Iterator[Run]:
    check_parameters(name, {"n_jobs": n_jobs}, _RULES)
    run = engine.svm._run()._replace(max_time=engine.svm.max_time) if engine.in_core else Run()
    if n_jobs is not None:
        run = run._replace(threads=threads_for(n_jobs))
    if verbose:
        with progress_bar(name, 1.0) as show:
            yield run._replace(progress=show)
    else:
        yield run


class _Deadline:
    """Cuts work into batches, and stops between two of them once the time is up."""

    def __init__(self, seconds: float | None) -> None:
        self.seconds, self.start = seconds, time.monotonic()

    def batches(self, items: Iterator[Any], rows_per_item: int) -> Iterator[list[Any]]:
        largest = max(1, _ROWS_PER_BATCH // rows_per_item)
        size, done = largest if self.seconds is None else 2, 0
        while size > 0 and (batch := list(itertools.islice(items, size))):
            yield batch
            done += len(batch)
            if self.seconds is not None:
                # As many as the time left allows at the pace so far, which starts out uncertain.
                spent = max(time.monotonic() - self.start, 1e-9)
                size = int(min(largest, 4 * done, np.ceil(done * (self.seconds / spent - 1))))

    def warn_if_short(self, done: int, wanted: int, what: str) -> None:
        if done < wanted:
            text = f"max_time={self.seconds} s allowed {done} of {wanted} {what}"
            warnings.warn(text, stacklevel=3)
