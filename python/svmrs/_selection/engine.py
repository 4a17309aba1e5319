"""An estimator and its data, from which the core's batches and plain refits are made."""

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import sklearn
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.validation import FLOAT_DTYPES, validate_data

from .._bridge.inputs import as_labels, as_table, as_values, as_weights
from .._bridge.parameters import check_parameters
from .._bridge.records import Data, Floats, LinearTask, Run, ShowProgress, Task
from .._device.libraries import to_host
from .._device.rows import DeviceRows, for_scoring, on_host, refuse_device
from .._estimators.classifiers import SVC, NuSVC
from .._estimators.linear import LinearSVC, LinearSVR
from .._estimators.one_class import SVDD, OneClassSVM, OutlierDetector
from .._estimators.regressors import SVR, NuSVR, QuantileSVR
from ..kernels import Kernel
from .batch import Batch, Fold, Rows, Trials, run_batch
from .splits import count_rows
from .steps import Steps, in_place_of, standardized

# A subclass may fit or predict in its own way, so only these exact types run in the core.
_MACHINES = (SVC, NuSVC, SVR, NuSVR, QuantileSVR, OneClassSVM, SVDD, LinearSVC, LinearSVR)
# Under any other kernel, an SVDD's decision value has a term in K(x, x), which batches lack.
_UNIT_DIAGONAL = ("rbf", "laplace", "bessel", "chi2")
_FITS_THAT_REPAY_A_ROTATION = 20
# Beyond both of these, plain refits are quicker than a batch.
_MOST_PAIRED_CLASSES, _MOST_HELD_OUT_OF_PAIRS = 20, 500


class Setting(NamedTuple):
    columns: Rows | None
    parameters: dict[str, float]


class Grid(NamedTuple):
    """The axes of a batch, other than its folds."""

    column_sets: Sequence[Rows] = ()
    gammas: Sequence[float] = ()
    epsilons: Sequence[float] = ()
    costs: Sequence[float] = ()

    def settings(self) -> list[Setting]:
        """In the core's order."""
        axes = {"gamma": self.gammas, "epsilon": self.epsilons, "C": self.costs}
        axes = {name: values for name, values in axes.items() if values}
        points = [dict(zip(axes, own, strict=True)) for own in itertools.product(*axes.values())]
        sets: Sequence[Rows | None] = self.column_sets or [None]
        return [Setting(columns, point) for columns in sets for point in points]


def routes_metadata() -> bool:
    config = sklearn.get_config()  # type: ignore[attr-defined, no-untyped-call]
    return bool(config["enable_metadata_routing"])


def final_step(estimator: Any) -> Any:
    return estimator.steps[-1][1] if type(estimator) is Pipeline else estimator


def runs_in_core(estimator: Any, y: Data) -> bool:
    """Whether the core's batches give what plain fits of this estimator would."""
    svm = final_step(estimator)
    if type(svm) not in _MACHINES or getattr(estimator, "transform_input", None):
        return False
    kernel = getattr(svm, "kernel", None)
    if type(svm) is SVDD and kernel not in _UNIT_DIAGONAL:
        return False
    # Steps before a kernel of the caller's may give it anything, and not only rows of numbers.
    if svm is not estimator and (kernel == "precomputed" or _is_function(kernel)):
        return False
    return y is None or (len(y.shape) if hasattr(y, "shape") else np.ndim(y)) == 1


def _is_function(kernel: Any) -> bool:
    return callable(kernel) and not isinstance(kernel, Kernel)


def for_folds(estimator: Any, X: Data) -> Data:
    """X in a form that scikit-learn can split and score, if it is an array of another library."""
    svm = final_step(estimator)
    if svm is not estimator and len(estimator) > 1:
        return on_host(X, "a step before the SVM")
    return X if _is_function(getattr(svm, "kernel", None)) else to_host(for_scoring(X))


class Engine:
    """Fits `estimator` on any folds of X and y. The `weights` go to its SVM, and not its steps."""

    def __init__(self, estimator: Any, X: Data, y: Data, weights: Data = None) -> None:
        self.estimator, self.svm = estimator, final_step(estimator)
        has_steps = self.svm is not estimator and len(estimator) > 1
        self.X, self.y = indexable(for_folds(estimator, X), to_host(y))
        self.count = count_rows(self.X)
        self.weights = as_weights(weights, self.count)
        self.steps = Steps(estimator[:-1]) if has_steps else None
        self.in_core = runs_in_core(estimator, y)
        self.classes: NDArray[Any] | None = None
        self.targets: NDArray[Any] | None = None
        """Class numbers or values."""
        self.task: Task | LinearTask | None = None
        """The fit on all rows, if there are no steps."""
        self._fold_task: Task | LinearTask | None = None
        self._finished, self._is_rotated = 0, False
        self.expected = 0
        """The trials that the progress bar expects, over all calls."""
        if not self.in_core:
            return
        check_parameters(type(self.svm).__name__, vars(self.svm), self.svm._rules)
        if not has_steps:
            self.task = self.read(self.X)
        if is_classifier(self.svm):
            self.classes, self.targets = as_labels(self.y, self.svm)
        elif not isinstance(self.svm, OutlierDetector):
            self.targets = as_values(self.y, self.svm)

    def read(self, X: Data) -> Any:
        """The SVM's task on these samples, which have been through any steps."""
        task = clone(self.svm)._task(X, self.y, self.weights)
        return task if isinstance(task, LinearTask) else task[0]

    def output_of(self, method: str) -> str | None:
        """The core's name for what a method returns, if a batch can give that."""
        svm, is_kernel = self.svm, hasattr(self.svm, "kernel")
        if not self.in_core or not hasattr(svm, method):
            return None
        if self.classes is None:
            is_label = method == "predict" and self.targets is None
            known = method in ("predict", "decision_function")
            return "labels" if is_label else "decisions" if known else None
        by_pairs = is_kernel and svm.decision_function_shape == "ovo"
        if by_pairs and (svm.break_ties or svm.multi_class == "ovr"):
            return None  # The estimator refuses these, in its own words.
        by_class = is_kernel and not by_pairs and len(self.classes) > 2
        return {
            "predict": "highest score" if is_kernel and svm.break_ties else "labels",
            "decision_function": "scores" if by_class else "decisions",
            "predict_proba": "probabilities" if is_kernel else None,
        }.get(method)

    def answer(self, method: str, values: Floats) -> NDArray[Any]:
        """What the method would return, from the core's values for some rows."""
        if method != "predict":
            return values.ravel() if values.shape[1] == 1 else values
        if self.classes is not None:
            return self.classes[values.ravel().astype(np.intp)]
        return values.ravel().astype(np.intp if self.targets is None else float)

    def usable(self, trials: Trials, methods: Sequence[str]) -> NDArray[np.bool_]:
        """The trials that give what the methods of a refit would.

        A refit knows nothing of a class that its fold lacks. That changes the shape of its
        decision values and the problems of a linear machine, but no vote of a kernel machine.
        """
        if list(methods) == ["predict"] and hasattr(self.svm, "kernel"):
            return ~trials.failed
        return ~trials.failed & ~trials.lacks_class

    def batches(
        self, folds: Sequence[Fold], grid: Grid, methods: Sequence[str], run: Run
    ) -> Iterator[tuple[list[int], Trials | None]]:
        """The numbers of some folds, with their trials. None leaves them to plain refits."""
        outputs = [self.output_of(method) or "" for method in methods]
        trials = len(grid.settings()) * len(folds)
        self.expected = max(self.expected, self._finished + trials)
        if grid.column_sets:
            refuse_device(self.X, "a choice of columns")
        possible = all(outputs) and (not grid.column_sets or self._takes_column_sets())
        deadline = time.monotonic() + (run.max_time or 0)
        for numbers in self._groups(folds):
            if run.max_time:
                run = run._replace(max_time=max(deadline - time.monotonic(), 1e-9))
            own = [folds[number] for number in numbers]
            in_batch = possible and not self._prefers_refits(own[0])
            task = self._task_for(own[0], trials, grid) if in_batch else None
            if task is None:
                yield numbers, None
            else:
                balanced = isinstance(getattr(self.svm, "class_weight", None), str)
                batch = Batch(task, own, outputs, *grid, balanced=balanced)
                yield numbers, run_batch(batch, run._replace(progress=self._progress(run)))
            self._finished += trials * len(own) // len(folds)
            if show := self._progress(run):
                show(0, 0, 0.0)

    def _prefers_refits(self, fold: Fold) -> bool:
        """A batch predicts for each pair of classes in turn, and a model for all at once."""
        by_pairs = getattr(self.svm, "multi_class", None) == "ovo" and not _is_function(
            self.svm.kernel
        )
        are_many = self.classes is not None and len(self.classes) > _MOST_PAIRED_CLASSES
        return by_pairs and are_many and len(fold.held_out) > _MOST_HELD_OUT_OF_PAIRS

    def _takes_column_sets(self) -> bool:
        if self.steps:
            return self.steps.work_by_column
        return not _is_function(getattr(self.svm, "kernel", None))

    def _progress(self, run: Run) -> ShowProgress | None:
        """Turns the progress of one batch into that of the whole call."""
        show = run.progress
        return show and (lambda _, solved, __: show(self.expected, self._finished + solved, 0.0))

    def _groups(self, folds: Sequence[Fold]) -> list[list[int]]:
        """The numbers of the folds on which the SVM sees the same samples."""
        if self.steps is None:
            return [list(range(len(folds)))]
        groups: dict[object, list[int]] = {}
        for number, (training, held_out, _) in enumerate(folds):
            rows = None if training is None else training.tobytes(), held_out.tobytes()
            groups.setdefault(rows if self.steps.ignore_y else number, []).append(number)
        return list(groups.values())

    def _task_for(self, fold: Fold, trials: int, grid: Grid) -> Task | LinearTask | None:
        if self.steps is None:
            if grid.column_sets:
                return self.task
            if not self._is_rotated and trials >= _FITS_THAT_REPAY_A_ROTATION:
                self.task, self._is_rotated = _rotated(self.task), True
            return self.task
        training = fold.training_rows(self.count)
        rows = np.concatenate([training, fold.held_out])
        # A row that comes twice may be transformed in two ways, and a table has one place for it.
        if len(np.unique(rows)) == len(rows):
            # The plain refit meets the same error, and reports it as the fold's.
            with suppress(Exception):
                table = self._transformed(training, fold)
                if np.isfinite(table.sum()):
                    # The folds' tasks differ only in their tables.
                    self._fold_task = self._fold_task or self.read(table)
                    return self._fold_task._replace(table=as_table(table))
        return None

    def _transformed(self, training: Rows, fold: Fold) -> Data:
        """A table with a place for each row, after the steps as they are fitted on this fold."""
        assert self.steps is not None
        if self._plain is not None and (table := standardized(self._plain, training)) is not None:
            return table
        X, y = self.samples(training, fold), self.labels(training, fold)
        fitted, seen = self.steps.fit_transform(X, y)
        unseen = fitted.transform(self.samples(fold.held_out, fold))
        return in_place_of(np.concatenate([training, fold.held_out]), [seen, unseen], self.count)

    @cached_property
    def _plain(self) -> NDArray[Any] | None:
        """X as an array, if it is dense and the steps do nothing but standardise it."""
        if self.steps is None or not self.steps.standardize or sp.issparse(self.X):
            return None
        # The scaler's own check, which gives the type in which it would work.
        checked: NDArray[Any] = validate_data(
            StandardScaler(), self.X, dtype=FLOAT_DTYPES, order="C", ensure_all_finite=False
        )
        return checked

    def samples(self, rows: Rows, fold: Fold, columns: Rows | None = None) -> Data:
        """Some rows of X. A precomputed kernel keeps only the columns of the training rows."""
        if isinstance(self.X, DeviceRows):
            return self.X[rows]
        part = _safe_indexing(self.X, rows.astype(np.intp))
        if get_tags(self.estimator).input_tags.pairwise:
            columns = fold.training_rows(self.count)
        if columns is None:
            return part
        part = np.asarray(part) if isinstance(part, list) else part
        return _safe_indexing(part, columns.astype(np.intp), axis=1)

    def labels(self, rows: Rows, fold: Fold) -> Data:
        """Some rows of y, as the fold permutes it."""
        if self.y is None:
            return None
        return _safe_indexing(self.y, fold.target_rows(rows).astype(np.intp))

    def refit(self, fold: Fold, setting: Setting) -> Any:
        """The plain fit on a fold."""
        rows = fold.training_rows(self.count)
        X, y = self.samples(rows, fold, setting.columns), self.labels(rows, fold)
        return self.fit(X, y, None if self.weights is None else self.weights[rows], setting)

    def fit(self, X: Data, y: Data, weights: Floats | None, setting: Setting) -> Any:
        model = clone(self.estimator)
        svm = final_step(model).set_params(**setting.parameters)
        if weights is None:
            return model.fit(X, y)
        # By hand, since how a Pipeline passes weights on depends on scikit-learn's configuration.
        if self.steps:
            fitted, X = self.steps.fit_transform(X, y)
            model.steps[:-1] = fitted.steps
        svm.fit(X, y, weights)
        return model


def _rotated(task: Any) -> Any:
    """The same linear task on as few columns as it has rows, if it has many more.

    The L2 penalty does not change under a rotation, so neither does any decision value.
    """
    X = task.table
    if not isinstance(task, LinearTask) or task.l1 or not isinstance(X, np.ndarray):
        return task
    if X.shape[1] < 4 * len(X) or not np.isfinite(X).all():
        return task
    triangle: Any = np.linalg.qr(X.T.astype(float), "r")
    return task._replace(table=np.ascontiguousarray(triangle.T))
