"""svmrs tune."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._bridge.parameters import FINITE, LIBSVM_KERNELS, RULES, Rule, integer
from .._core import DataFile
from .._io.files import integer_labels, read_data, write
from . import report
from .options import Parser, check_output
from .ranges import Ranges

_SPARSE_DENSITY = 0.2
"""Below this share of nonzeros, the default lower limit is 0, which keeps zeros as they are."""


def run(arguments: list[str]) -> None:
    options = _parse(arguments)
    train, test, regression = options.training_file, options.test_file, options.type == 3
    prefix = options.prefix or Path(train).name
    outputs = [f"{prefix}.{kind}" for kind in ("range", "model", "predict")][: 3 if test else 2]
    for output in outputs:
        check_output(output, train, test)
    data, test_data = read_data(train), read_data(test) if test else None
    if not regression:
        integer_labels(np.unique(data.labels), ". For regression, use -s 3")
    if options.lower is None:
        cells = len(data.labels) * len(np.unique(data.indices))
        options.lower = 0.0 if len(data.values) < _SPARSE_DENSITY * cells else -1.0
    if options.lower >= options.upper:
        raise ValueError("the lower limit -l must be below the upper limit -u")
    ranges = Ranges.fit(data, (options.lower, options.upper), None)
    if not len(ranges.indices):
        raise ValueError(f"{train}: no feature varies, so there is nothing to learn from")
    first = int(ranges.indices[0] > 0)

    # This slow import comes last, so that mistakes in the arguments or files show at once.
    from .._io.libsvm import save_libsvm_model

    search = _search(options).fit(_scaled(ranges, data)[:, first:], data.labels)
    chosen = ", ".join(f"{name} = {value:g}" for name, value in search.best_params_.items())
    score = search.best_score_
    lines = [
        f"Scaled to [{options.lower:g}, {options.upper:g}]",
        f"Best of {len(search.cv_results_['params'])} settings: {chosen}",
        f"Cross Validation Mean squared error = {-score:g}"
        if regression
        else f"Cross Validation Accuracy = {100 * score:g}%",
    ]
    predicted = None
    if test_data is not None:
        ranges.warn_of_unknown(test_data, test)
        predicted = search.predict(_scaled(ranges, test_data)[:, first:])
        lines.append(report.test_score(test_data.labels, predicted, regression=regression))
    save_libsvm_model(search, outputs[1], zero_based=not first)
    write(outputs[0], ranges.text())
    if predicted is not None:
        write(outputs[2], report.prediction_lines(predicted))
    lines.append(f"The model needs scaled data: pass -r {outputs[0]} to scale, compress or export")
    print(*lines, f"Wrote {', '.join(outputs)}", sep="\n")


def _parse(arguments: list[str]) -> Namespace:
    description = (
        "Scale the features by their training ranges, choose the parameters by cross-validation, "
        "train, and score the test file. Writes PREFIX.range for `svmrs scale -r`, PREFIX.model "
        "for `svmrs predict`, and the test file's predictions as PREFIX.predict."
    )
    parser = Parser("tune", "training_file [test_file]", description)
    parser.add_argument("training_file", help="lines of `label index:value ...`, not yet scaled")
    parser.add_argument("test_file", nargs="?", help="the same, to score the chosen model on")
    parser.choice("-s", "type", (0, 3), 0, "0 C-SVC, 3 epsilon-SVR")
    parser.choice("-t", "kernel", (0, 1, 2, 3), 2, "0 linear, 1 polynomial, 2 RBF, 3 sigmoid")
    for flag, name in ("-c", "C"), ("-g", "gamma"), ("-p", "epsilon"):
        text = f"values of {name} to try, such as 0.5,2,8 (default: from the data)"
        parser.number(flag, name, None, text, kind=_numbers, rule=_each(RULES[name]))
    parser.number("-v", "folds", 5, "folds of cross-validation", kind=int, rule=integer(2))
    lower = "lower limit of the features (default -1, or 0 for sparse data)"
    parser.number("-l", "lower", None, lower, rule=FINITE)
    parser.number("-u", "upper", 1, "upper limit of the features", rule=FINITE)
    parser.add_argument(
        "-o", dest="prefix", help="start of the outputs' names (default: ./TRAINING_FILE)"
    )
    parser.running()
    options = parser.parse(arguments)
    if options.epsilon and options.type != 3:
        parser.error("-p needs -s 3")
    if options.gamma and LIBSVM_KERNELS[options.kernel] == "linear":
        parser.error("-g needs a kernel other than -t 0")
    return options


def _numbers(text: str) -> list[float]:
    return [float(word) for word in text.split(",")]


def _each(rule: Rule) -> Rule:
    return Rule("a list of positive numbers", lambda values: all(map(rule.accepts, values)))


def _scaled(ranges: Ranges, data: DataFile) -> Any:
    *parts, shape = ranges.features(data)
    return sp.csr_array(tuple(parts), shape)


def _search(options: Namespace) -> Any:
    from sklearn.model_selection import KFold, StratifiedKFold

    from .._selection.estimators import SVCCV, SVRCV

    shared = {
        "Cs": options.C,
        "gammas": options.gamma,
        "kernel": LIBSVM_KERNELS[options.kernel],
        "n_jobs": options.n_jobs,
        "verbose": sys.stderr.isatty() and not options.quiet,
    }
    # Files are often sorted, so the folds are shuffled.
    if options.type == 0:
        return SVCCV(cv=StratifiedKFold(options.folds, shuffle=True, random_state=0), **shared)
    folds = KFold(options.folds, shuffle=True, random_state=0)
    return SVRCV(cv=folds, epsilons=options.epsilon, scoring="neg_mean_squared_error", **shared)
