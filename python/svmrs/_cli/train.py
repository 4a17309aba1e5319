"""svmrs train."""

import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from .. import _core
from .._bridge.notices import model_notices, status_notices
from .._bridge.parameters import FINITE, LIBSVM_KERNELS, NOT_NEGATIVE, integer
from .._bridge.progress import progress_bar
from .._bridge.records import (
    Floats,
    FormulationSpec,
    LabelSpec,
    OptionSpec,
    Run,
    ShowProgress,
    Table,
    Task,
    cache_bytes,
    named_kernel,
)
from .._core import DataFile, Extras
from .._io.files import integer_labels, read_data, write
from .._selection.batch import Batch, Fold, run_batch
from . import report
from .options import TYPES, Parser, check_output, checked

_NOISE_FOLDS = 5


def run(arguments: list[str]) -> None:
    options = _parse(arguments)
    output = options.model_file or f"{Path(options.training_file).name}.model"
    if not options.folds:
        check_output(output, options.training_file)
    problem = _Problem(read_data(options.training_file), options)
    if options.folds:
        predicted = problem.cross_validate(options.folds)
        lines = [f"Accuracy = {100 * np.mean(predicted == problem.targets):g}%"]
        for line in report.errors(problem.targets, predicted) if problem.regression else lines:
            print("Cross Validation", line)
        return
    model, noise = problem.fit(problem.task), None
    if problem.regression and options.probability:
        noise = _laplace_scale(problem.targets - problem.cross_validate(_NOISE_FOLDS))
    write(output, _core.format_model(model, Extras(problem.labels, noise), True, problem.serials))
    if not options.quiet and (certificate := model.certificate()):
        violation, objective, gap = (
            certificate.violation,
            certificate.objective,
            certificate.duality_gap,
        )
        print(f"optimization finished, #iter = {model.iterations().sum()}")
        print(f"objective = {objective:g}, duality gap = {gap:.3g}, violation = {violation:.3g}")
        print(f"Total nSV = {len(model.support())}")


def _parse(arguments: list[str]) -> Namespace:
    parser = Parser("train", "training_file [model_file]", "Fit a model, as svm-train does.")
    parser.add_argument("training_file", help="lines of `label index:value ...`")
    parser.add_argument("model_file", nargs="?", help="default: ./TRAINING_FILE.model")
    types = "0 C-SVC, 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR"
    kernels = (
        "0 linear u'v, 1 polynomial (gamma u'v + coef0)^degree, 2 RBF exp(-gamma |u-v|^2), "
        "3 sigmoid tanh(gamma u'v + coef0), 4 precomputed"
    )
    parser.choice("-s", "type", (0, 1, 2, 3, 4), 0, types)
    parser.choice("-t", "kernel", (0, 1, 2, 3, 4), 2, kernels)
    parser.number("-d", "degree", 3, "degree of the polynomial kernel", kind=int)
    parser.number("-g", "gamma", None, "gamma (default 1/features)", rule=NOT_NEGATIVE)
    parser.number("-r", "coef0", 0, "coef0 of the polynomial and sigmoid kernels")
    parser.number("-c", "C", 1, "cost of an error in C-SVC, epsilon-SVR and nu-SVR")
    parser.number("-n", "nu", 0.5, "nu of nu-SVC, one-class and nu-SVR")
    parser.number("-p", "epsilon", 0.1, "half-width of the tube of epsilon-SVR")
    cache = "cap on the kernel cache in MB (default: a quarter of free memory, at most 2 GB)"
    parser.number("-m", "cache_size", None, cache, rule=NOT_NEGATIVE)
    parser.number("-e", "tol", 0.001, "tolerance of the stopping rule")
    parser.choice("-h", "shrinking", (0, 1), 1, "whether to shrink")
    parser.choice("-b", "probability", (0, 1), 0, "whether to fit probabilities, for SVC and SVR")
    parser.add_argument(
        "-w",
        dest="weights",
        action="append",
        default=[],
        nargs=2,
        type=checked(float, FINITE),
        metavar=("LABEL", "WEIGHT"),
        help="multiply C by WEIGHT for a class of C-SVC; as in svm-train, -w1 5 or -w-1 0.2",
    )
    folds = "report the score of this many folds of cross-validation, and write no model"
    parser.number("-v", "folds", None, folds, kind=int, rule=integer(2))
    parser.running()
    split = (re.split(r"(?<=^-w)(?=[-+]?\d)", word) for word in arguments)
    options = parser.parse([part for parts in split for part in parts])
    if options.probability and TYPES[options.type] == "OneClassSVM":
        parser.error("-b 1 needs a classifier or a regression, and -s 2 is one-class")
    return options


class _Problem:
    """A training file as a task. Columns are the file's own indices, which the model file keeps."""

    def __init__(self, data: DataFile, options: Namespace) -> None:
        self.options, self.targets = options, data.labels
        name, kernel = TYPES[options.type], LIBSVM_KERNELS[options.kernel]
        self.regression = name.endswith("SVR")
        self.labels: list[int] = []
        self.serials: list[int] | None = None
        self.table: Table = data.table()
        if kernel == "precomputed":
            self.table, self.serials = _kernel_matrix(data, options.training_file)
        gamma = options.gamma or 1 / max(data.largest_index, 1)
        self.task = Task(
            FormulationSpec(name, options.C, options.nu, options.epsilon),
            OptionSpec(options.tol, None, bool(options.shrinking), cache_bytes(options.cache_size)),
            table=self.table,
            kernel=named_kernel(kernel, gamma, options.degree, options.coef0),
            labels=self._classes() if name.endswith("SVC") else None,
            values=self.targets if self.regression else None,
        )

    def _classes(self) -> LabelSpec:
        """Numbers the classes so that the model file lists them as svm-train's does."""
        distinct, firsts, numbers = np.unique(self.targets, return_index=True, return_inverse=True)
        order = np.argsort(firsts)
        if len(order) == 2:
            # The file lists a pair's positive class first, and that is +1 if the other is -1.
            order = np.arange(2) if distinct.tolist() == [-1, 1] else order[::-1]
        self.labels = integer_labels(distinct[order], ". For regression, use -s 3")
        weights = np.ones(len(order))
        for label, weight in self.options.weights:
            if TYPES[self.options.type] != "SVC":
                warnings.warn("-w is ignored, because it applies only to C-SVC", stacklevel=1)
            elif label in self.labels:
                weights[self.labels.index(label)] *= weight
            else:
                warnings.warn(f"-w names the label {label:g}, which no sample has", stacklevel=1)
        seed = 0 if self.options.probability else None
        return LabelSpec(np.argsort(order)[numbers].astype(np.uint32), weights, False, seed)

    def fit(self, task: Task) -> _core.Model:
        with _progress(self.options) as show:
            model = _core.fit(task, Run(self.options.n_jobs, progress=show))
        parameters = vars(self.options) | {"classes_": self.labels}
        for notice in model_notices(TYPES[self.options.type], model, parameters):
            warnings.warn(notice.text, stacklevel=1)
        return model

    def cross_validate(self, folds: int) -> Floats:
        """Each sample's prediction by a model that gave its fold no weight."""
        count = len(self.targets)
        if count < 2:
            raise ValueError("cross-validation needs at least 2 samples")
        if folds > count:
            warnings.warn(f"{count} samples make only {count} folds", stacklevel=1)
        # Dealing the shuffled rows class by class gives each fold its share of every class.
        rows = np.random.default_rng(0).permutation(count)
        if self.labels:
            rows = rows[np.argsort(self.targets[rows], kind="stable")]
        splits = [Fold(None, rows[k::folds].astype(np.uint32)) for k in range(min(folds, count))]
        calibrated = self.labels and self.options.probability
        output = "decisions" if self.regression else "probabilities" if calibrated else "labels"
        with _progress(self.options) as show:
            run = Run(self.options.n_jobs, progress=show)
            # The folds are lenient, so the file as a whole must pass a fit's checks first.
            _core.gamma(self.task, run)
            trials = run_batch(Batch(self.task, splits, [output], lenient=True), run)
        if trials.failure:
            raise ValueError(trials.failure)
        name, reached = TYPES[self.options.type], f"a KKT violation of {trials.worst.violation:.3g}"
        parameters = vars(self.options) | {"overlapping": "in a fold some classes overlap"}
        for notice in status_notices(name, trials.worst.status, reached, parameters):
            warnings.warn(notice.text, stacklevel=1)
        order = np.concatenate([fold.held_out for fold in splits]).argsort()
        found: Floats = trials.outputs[0][0, order]
        if not self.labels:
            return found.ravel()
        numbers = found.argmax(axis=1) if calibrated else found.ravel().astype(int)
        labels: Floats = np.array(self.labels, float)[numbers]
        return labels


def _kernel_matrix(data: DataFile, name: str) -> tuple[Floats, list[int]]:
    """Each line has its serial number n at index 0, and at index n the values against it."""
    count = len(data.labels)
    rows = np.repeat(np.arange(count), np.diff(data.starts))
    serials = np.zeros(count)
    serials[rows[data.indices == 0]] = data.values[data.indices == 0]
    wrong = (serials < 1) | (serials > data.largest_index) | (serials % 1 != 0)
    if wrong.any():
        raise ValueError(
            f"{name}: sample {wrong.argmax() + 1}: with -t 4 a line starts with `label 0:n`, where "
            f"n is its serial number, from 1 to the last index ({data.largest_index})"
        )
    distinct, places = np.unique(serials.astype(np.int32), return_inverse=True)
    used = np.isin(data.indices, distinct)
    matrix = np.zeros((count, len(distinct)))
    matrix[rows[used], distinct.searchsorted(data.indices[used])] = data.values[used]
    return matrix.take(places, axis=1), distinct[places].tolist()


def _laplace_scale(residuals: Floats) -> float:
    """The mean size of the residuals within five standard deviations (Lin and Weng 2004)."""
    sizes = np.abs(residuals)
    return float(sizes[sizes <= 5 * np.sqrt(2) * sizes.mean()].mean())


@contextmanager
def _progress(options: Namespace) -> Iterator[ShowProgress | None]:
    """A bar on a terminal, from the first report on, so that a quick fit never imports it."""
    with ExitStack() as stack:
        bars: list[ShowProgress] = []

        def show(problems: int, solved: int, violation: float) -> None:
            if not bars:
                bars.append(stack.enter_context(progress_bar("train", options.tol)))
            bars[0](problems, solved, violation)

        yield show if sys.stderr.isatty() and not options.quiet else None
