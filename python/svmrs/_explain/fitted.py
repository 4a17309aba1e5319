"""One way to read any fitted estimator, for the tools that explain it."""

from typing import Any, Literal

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .. import _core
from .._bridge.callable_kernel import KernelFunction, Samples, evaluate
from .._bridge.inputs import as_table
from .._bridge.records import Data, Floats, KernelSpec, Run
from .._bridge.several_targets import refuse_several_targets
from .._device.rows import refuse_device
from .._estimators.base import Estimator
from .._estimators.kernel_machine import KernelMachine


def is_sparse(matrix: Data) -> bool:
    """SciPy's issparse, without the annotation that makes mypy forget a matrix's attributes."""
    return sp.issparse(matrix)


def dense(matrix: Data) -> Floats:
    return np.asarray(matrix.toarray() if is_sparse(matrix) else matrix, dtype=np.float64)


def numeric(X: Data) -> Data:
    """X as a float array or a CSR array."""
    table = as_table(X)
    return sp.csr_array(table[:3], shape=table[3]) if isinstance(table, tuple) else table


def column_names(X: Data) -> list[str] | None:
    return [str(name) for name in X.columns] if hasattr(X, "columns") else None


def kernel_block(
    kernel: KernelSpec | KernelFunction | None,
    X: Data,
    rows: NDArray[np.intp],
    columns: NDArray[np.intp],
    run: Run,
) -> Floats:
    """A block of the kernel matrix of the training samples. With no kernel, X is that matrix."""
    take = Samples(X).take
    if kernel is None:
        return dense(numeric(take(rows))[:, columns])
    if isinstance(kernel, KernelSpec):
        return _core.gram(kernel, as_table(take(rows)), as_table(take(columns)), run)
    return evaluate(kernel, take(rows), take(columns))


def advice_to_import(model: Any) -> str:
    """The end of a message that refuses a model, if it is one of scikit-learn's SVMs."""
    is_theirs = type(model).__module__.startswith("sklearn.svm.")
    return "; import scikit-learn's SVMs with svmrs.from_sklearn" if is_theirs else ""


def _is_sampler(step: Any) -> bool:
    """Whether a step, such as imbalanced-learn's SMOTE, changes the rows and only during a fit."""
    return hasattr(step, "fit_resample") and not hasattr(step, "transform")


class Fitted:
    """The SVM inside any nest of pipelines and searches, as it was when it was fitted.

    The SVM consists of one or more machines, each with one decision value. `transform` and `names`
    take the pipeline's input; the other methods take samples that have been transformed.
    """

    def __init__(self, model: Any, *, allows_several_targets: bool = False) -> None:
        self.steps: list[Any] = []
        while isinstance(model, Pipeline) or hasattr(model, "best_estimator_"):
            if isinstance(model, Pipeline):
                self.steps += [s for _, s in model.steps[:-1] if s not in (None, "passthrough")]
                model = model.steps[-1][1]
            else:
                model = model.best_estimator_
        self.resampled = any(map(_is_sampler, self.steps))
        """Whether a sampler chose the SVM's training rows, which then differ from the user's."""
        self.steps = [step for step in self.steps if not _is_sampler(step)]
        if hasattr(model, "cv_results_") and not isinstance(model, KernelMachine):
            raise ValueError("the search kept no best_estimator_; fit it with refit=True")
        if hasattr(model, "fit"):
            check_is_fitted(model)
        if not isinstance(model, Estimator):
            kind = type(model)
            raise TypeError(
                "model must be an svmrs estimator, or a Pipeline or search that ends in one; "
                f"got {kind.__module__}.{kind.__name__}{advice_to_import(model)}"
            )
        self.svm: Any = model._predictor()
        if not allows_several_targets:
            refuse_several_targets(self.svm)
        self.parameters: dict[str, Any] = self.svm._fit_params
        self.has_support = isinstance(model, KernelMachine)
        self.task: Literal["classes", "values", "outliers"] = (
            "classes" if is_classifier(model) else "values" if is_regressor(model) else "outliers"
        )
        self.core: _core.Model = self.svm._core_model()
        outline = self.core.outline()
        self.kernel = "callable" if vars(model).get("_function") else outline.kernel
        self.spec = KernelSpec.of(outline)
        self.reads_columns = self.kernel not in ("precomputed", "callable")
        """Whether the kernel is a built-in one, whose samples are rows of numbers."""

    @property
    def quantile(self) -> float | None:
        """The quantile that a regression estimates, if it has the pinball loss."""
        return self.parameters.get("quantile")

    def refuse_own_term(self, purpose: str) -> None:
        """For a tool that knows only weighted sums of kernel values against fixed vectors."""
        if self.core.has_own_term():
            raise ValueError(
                f"{purpose} cannot take an SVDD with the {self.kernel} kernel, whose decision "
                "value has a term in K(x, x); use the RBF kernel"
            )

    def transform(self, X: Data) -> Data:
        refuse_device(X, "explaining a model")
        for step in self.steps:
            X = step.transform(X)
        return X

    def names(self, X: Data) -> list[str] | None:
        """The names of the columns that the SVM sees, given the samples before `transform`."""
        names = column_names(X)
        try:
            for step in self.steps:
                names = list(step.get_feature_names_out(names))
        except (AttributeError, ValueError):
            names = None
        return list(getattr(self.svm, "feature_names_in_", names or ())) or None

    def check_fit_is_known(self, purpose: str) -> None:
        if np.isnan(self.svm.objective_):
            raise ValueError(
                f"{purpose} needs C, nu, epsilon and the support vectors' rows, which only a fit "
                "by svmrs records, and not a LIBSVM model file, from_sklearn or compress"
            )

    def decisions(self, X: Data) -> Floats:
        """The (n_samples, n_machines) decision values."""
        if self.has_support:
            values = self.svm._predict(X, "decisions")
        else:
            values = self.svm.predict(X) if self.task == "values" else self.svm.decision_function(X)
        return np.asarray(values, dtype=np.float64).reshape(len(values), -1)

    def hyperplanes(self) -> Floats:
        """The (n_machines, n_features) weights of a linear model."""
        return np.atleast_2d(dense(self.svm.coef_))

    def own_classes(self) -> NDArray[np.intp]:
        """The class number of each support vector."""
        return np.repeat(np.arange(len(self.svm.classes_)), self.svm.n_support_)

    def coefficients(self) -> sp.csr_array:
        """The (n_machines, n_SV) dual coefficients."""
        *parts, shape = self.core.coefficients()
        return sp.csr_array(tuple(parts), shape=shape)

    def gram(self, X: Data, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> Floats:
        """A block of the kernel matrix of the training samples."""
        kernel = self.svm._function[0] if self.kernel == "callable" else self.spec
        return kernel_block(kernel, X, rows, columns, self.svm._run())

    def holds_support(self, X: Data) -> bool:
        """Whether X has the support vectors in the rows that `support_` lists."""
        samples = Samples(X)
        if self.resampled or samples.shape[0] != self.svm.shape_fit_[0]:
            return False
        if not self.reads_columns or not len(self.svm.support_):
            return True
        found, kept = numeric(samples.take(self.svm.support_)), self.svm.support_vectors_
        if is_sparse(found) != is_sparse(kept):
            found, kept = dense(found), dense(kept)
        # A pipeline's transform may round differently from its fit_transform.
        return bool(abs(found - kept).max() <= 1e-5 * abs(kept).max())
