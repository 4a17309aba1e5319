"""svmrs predict."""

import warnings
from argparse import Namespace

import numpy as np

from .._bridge.records import Floats, Run
from .._core import DataFile
from .._io.files import is_saved_model, read_data, read_model, write
from . import report
from .options import Parser, check_output, ranges_beside


def run(arguments: list[str]) -> None:
    files = "test_file model_file output_file"
    parser = Parser("predict", files, "Apply a model, as svm-predict does.")
    parser.add_argument("test_file", help="lines of `label index:value ...`; any label will do")
    parser.add_argument(
        "model_file", help="from `svmrs train` or `compress`, svm-train or svmrs.save"
    )
    parser.add_argument("output_file", help="gets a prediction on each line")
    parser.choice("-b", "probability", (0, 1), 0, "whether to predict probabilities")
    parser.zero_based()
    parser.running()
    options = parser.parse(arguments)
    check_output(options.output_file, options.test_file, options.model_file)
    if is_saved_model(options.model_file):
        _with_saved_model(options)
    else:
        _with_libsvm_model(options)


def _with_saved_model(options: Namespace) -> None:
    # Only this kind of file needs scikit-learn, whose import is slow.
    from .._explain.fitted import Fitted
    from .models import read_with_data

    model, X, truth = read_with_data(
        options.model_file, options.test_file, zero_based=options.zero_based
    )
    fitted = Fitted(model)
    fitted.svm.n_jobs = options.n_jobs
    if options.probability and not hasattr(model, "predict_proba"):
        raise ValueError(f"{options.model_file}: -b 1 needs a classifier with probabilities")
    if options.probability:
        shares = model.predict_proba(X)
        predicted = model.classes_[shares.argmax(axis=1)]
        content = report.probability_lines(model.classes_, shares)
    else:
        predicted = model.predict(X)
        content = report.prediction_lines(predicted)
    write(options.output_file, content)
    # A data file's labels are numbers, which cannot be compared with text.
    if not options.quiet and predicted.dtype.kind in "biuf":
        print(report.test_score(truth, predicted, regression=fitted.task == "values"))


def _with_libsvm_model(options: Namespace) -> None:
    # Both files keep their indices as written, so they cannot be read with different bases.
    data = read_data(options.test_file)
    file = read_model(options.model_file, True, data.largest_index + 1)
    model, extras, listed = file.model, file.extras, file.listed_labels
    outline = model.outline()
    if outline.kernel == "precomputed" and outline.width > data.largest_index + 1:
        raise ValueError(
            f"{options.test_file}: the model needs kernel values up to the index "
            f"{outline.width - 1}, and the file ends at {data.largest_index}"
        )
    regression = outline.estimator.endswith("SVR")
    calibrated = extras.laplace_scale is not None if regression else bool(model.sigmoids())
    if options.probability and not calibrated:
        raise ValueError(f"{options.model_file}: -b 1 needs an SVC or SVR trained with -b 1")
    if calibrated and not options.probability and not options.quiet:
        warnings.warn("the model has probabilities, which -b 1 would use", stacklevel=1)
    _warn_if_unscaled(data, options)

    def predict(output: str) -> Floats:
        return model.predict(data.table(outline.width), output, Run(options.n_jobs))

    if options.probability and not regression:
        shares = predict("probabilities")[:, [extras.labels.index(label) for label in listed]]
        predicted = np.take(listed, shares.argmax(axis=1)).astype(float)
        content = report.probability_lines(np.array(listed), shares)
    else:
        predicted = predict("decisions" if regression else "labels").ravel()
        if extras.labels:
            predicted = np.take(extras.labels, predicted.astype(int)).astype(float)
        content = report.prediction_lines(predicted)
    write(options.output_file, content)
    if not options.quiet:
        if options.probability and regression:
            print(f"target = prediction + Laplace noise with sigma={extras.laplace_scale:g}")
        print(report.test_score(data.labels, predicted, regression=regression))


def _warn_if_unscaled(data: DataFile, options: Namespace) -> None:
    """A model from `tune` needs scaled data, whose values by default lie between −1 and 1."""
    ranges = ranges_beside(options.model_file)
    # New rows may pass the training ranges, but most of them do not by this much.
    far = np.flatnonzero(np.abs(data.values) > 2)
    if ranges and 2 * len(np.unique(data.starts.searchsorted(far, "right"))) > len(data.labels):
        warnings.warn(
            f"{options.test_file} does not look scaled. If the model is from `svmrs tune`, first "
            f"run `svmrs scale -r {ranges} {options.test_file}`",
            stacklevel=1,
        )
