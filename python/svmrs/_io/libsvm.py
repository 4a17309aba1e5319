"""LIBSVM's data files and model files."""

import os
import warnings
from typing import Any

import numpy as np

from .. import _core
from .._bridge.inputs import as_sparse, as_table, as_values
from .._bridge.parameters import BOOLEAN, NONE, check_parameters, integer
from .._bridge.records import Data
from .._core import DataFile, Extras
from .._estimators.kernel_machine import KernelMachine
from .files import FilePath, are_serial_numbers, integer_labels, read_data, read_model, write
from .persistence import ESTIMATORS, in_tie_order, predictor, with_model

_RULES = {"n_features": NONE | integer(1, 2**31 - 1), "zero_based": NONE | BOOLEAN}


def read_libsvm(
    path: FilePath, *more: FilePath, n_features: int | None = None, zero_based: bool | None = None
) -> tuple[Any, ...]:
    """Read data files in LIBSVM's format, plain or compressed with gzip, bzip2 or xz.

    Files that are read in one call get the same columns, so read a training and a test file
    together: ``X, y, X_test, y_test = read_libsvm(train, test)``.

    Parameters
    ----------
    path, *more : str or path
        The files.
    n_features : int or None, default=None
        The number of columns; by default as many as any of the files uses. Further columns are
        dropped with a warning.
    zero_based : bool or None, default=None
        Whether the first column has the index 0 or 1. None is 0 if any of the files has an index
        0. With ``n_features``, which means that the columns must match some other data, it must
        be given unless the indices end at exactly ``n_features``.

    Returns
    -------
    X : CSR matrix of shape (n_samples, n_features)
    y : ndarray of shape (n_samples,)
        Both float64, and again for each further file.
    """
    check_parameters("read_libsvm", locals(), _RULES)
    paths = [os.fspath(name) for name in (path, *more)]
    files = [read_data(name) for name in paths]
    first = _first_index(paths, files, n_features, zero_based)
    used = max(1, *(file.largest_index + 1 - first for file in files))
    width = n_features or used
    results = []
    for name, file in zip(paths, files, strict=True):
        np.subtract(file.indices, first, out=file.indices)
        X = as_sparse((*file.table()[:3], (len(file.labels), max(used, width))))
        if used > width:
            if dropped := np.count_nonzero(file.indices >= width):
                message = f"{name}: dropped {dropped} values beyond the first {width} features"
                warnings.warn(message, stacklevel=2)
            X.resize(X.shape[0], width)
        results += [X, file.labels]
    return tuple(results)


def _first_index(
    paths: list[str], files: list[DataFile], n_features: int | None, zero_based: bool | None
) -> int:
    zeros = [(name, f.line_with_zero) for name, f in zip(paths, files, strict=True)]
    zero = next((f"{name}: line {line}" for name, line in zeros if line), None)
    if zero_based is not None:
        if zero and not zero_based:
            raise ValueError(f"{zero}: there is an index 0, but zero_based is False")
        return int(not zero_based)
    if n_features is not None and (zero or max(f.largest_index for f in files) != n_features):
        raise ValueError(
            f"{paths[0]}: its indices must count from the same base as those of the data with "
            f"{n_features} features, and the file cannot tell which that is; read both files in "
            "one call, or pass zero_based (False for LIBSVM's usual files)"
        )
    return int(zero is None)


def write_libsvm(X: Data, y: Data, path: FilePath, *, zero_based: bool = False) -> None:
    """Write samples X and numeric labels y in LIBSVM's format, with every digit that they need.

    The zeros of a dense X are written, because LIBSVM finds the values of a precomputed kernel by
    their position in the line. A sparse X leaves them out, unless it is laid out as a kernel
    matrix: ``zero_based``, with the rows' serial numbers in its first column.

    The file is replaced in one step, and compressed if its name ends in .gz, .bz2 or .xz.
    """
    check_parameters("write_libsvm", locals(), _RULES)
    table = as_table(X)
    if zero_based and isinstance(table, tuple):
        matrix = as_sparse(table)
        if are_serial_numbers(matrix[:, [0]].toarray().ravel()):
            table = matrix.toarray()
    write(path, _core.format_data(table, as_values(y, write_libsvm), bool(zero_based), False))


def load_libsvm_model(
    path: FilePath, *, n_features: int | None = None, zero_based: bool | None = None
) -> Any:
    """Return the fitted SVC, NuSVC, SVR, NuSVR or OneClassSVM in a model file of svm-train.

    The file does not hold C, nu or epsilon, so those keep their defaults. ``classes_`` is sorted.
    A tied vote goes to the class that the file lists first, as in LIBSVM; if the file's order is
    not the sorted one, ``classes_[tie_order_]`` gives it.

    Parameters
    ----------
    path : str or path
        The file.
    n_features : int or None, default=None
        The columns of the data to be predicted, which for a precomputed kernel are the training
        rows. The file does not hold it; the default is the last column that the model uses.
    zero_based : bool or None, default=None
        Whether the training file's first column had the index 0. None is whether a support
        vector has that index.
    """
    check_parameters("load_libsvm_model", locals(), _RULES)
    file = read_model(path, zero_based, n_features or 0)
    model, extras = file.model, file.extras
    outline = model.outline()
    if outline.width > (n_features or outline.width):
        raise ValueError(f"{path}: the model uses {outline.width} features, not only {n_features}")
    estimator = ESTIMATORS[outline.estimator](
        kernel=outline.kernel, degree=outline.degree, coef0=outline.coef0
    )
    if outline.kernel not in ("linear", "precomputed"):
        estimator.gamma = outline.gamma
    estimator.n_features_in_ = outline.width
    rows = outline.width if outline.kernel == "precomputed" else len(model.support())
    estimator.shape_fit_ = rows, outline.width
    if extras.labels:
        estimator.classes_, order = np.sort(extras.labels), np.argsort(extras.labels)
        if estimator.classes_.tolist() != extras.labels:
            model = model.renumbered(order.tolist())
        estimator.class_weight_ = np.ones(len(extras.labels))
        estimator.probability = bool(model.sigmoids())
    if extras.laplace_scale is not None:
        estimator.laplace_scale_ = extras.laplace_scale
    if extras.density_marks:
        estimator.density_marks_ = np.array(extras.density_marks)
    estimator._fit_params = estimator.get_params()
    return with_model(estimator, model)


def save_libsvm_model(model: Any, path: FilePath, *, zero_based: bool = False) -> None:
    """Write a fitted kernel estimator as a model file for svm-predict.

    The format holds integer labels, one-vs-one votes, and the linear, poly, rbf, sigmoid and
    precomputed kernels. Anything else is refused. ``zero_based`` says whether the data files that
    svm-predict will read give the first column the index 0.
    """
    check_parameters("save_libsvm_model", locals(), _RULES)
    machine = in_tie_order(predictor(model))
    if not isinstance(machine, KernelMachine):
        name = type(machine).__name__
        raise TypeError(f"LIBSVM's format holds kernel machines such as SVC, and not a {name}")
    if machine._function is not None:
        raise ValueError(f"LIBSVM's format cannot hold the kernel {machine._function[0]!r}")
    extras = Extras(
        integer_labels(getattr(machine, "classes_", np.empty(0))),
        getattr(machine, "laplace_scale_", None),
        list(getattr(machine, "density_marks_", ())),
    )
    if len(extras.labels) > 2 and getattr(machine, "break_ties", False):
        raise ValueError("LIBSVM's format cannot hold break_ties=True; set it to False")
    write(path, _core.format_model(machine._model, extras, bool(zero_based), None))
