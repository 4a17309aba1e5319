"""The fit, attributes and prediction that all kernel estimators share."""

import copy
from functools import cached_property
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import _core
from .._bridge.callable_kernel import (
    KernelFunction,
    Samples,
    against_support,
    check_batch_independence,
    evaluate,
    with_own_values,
)
from .._bridge.inputs import as_sparse, as_weights, by_rows, features, shape_of
from .._bridge.notices import model_notices
from .._bridge.records import (
    Data,
    Floats,
    FormulationSpec,
    FunctionSpec,
    KernelSpec,
    OptionSpec,
    Spread,
    Task,
    cache_bytes,
    named_kernel,
)
from .._device.libraries import to_host
from .._device.prediction import kernel_sums
from .._device.rows import DeviceRows, device_rows
from ..kernels import Kernel, needs_nonnegative
from .base import Estimator

# Beyond this many columns, copying Fortran order is quicker than reading its rows in place.
_WIDEST_FORTRAN = 128

KernelChoice: TypeAlias = str | Kernel | KernelFunction

_PARAMETERS = """
    kernel : str, svmrs.kernels.Kernel or callable, default="rbf"
        "linear", "poly", "rbf", "sigmoid", "laplace", "bessel", "anova", "spline", "tanimoto",
        "intersection", "chi2", a kernel object, "precomputed", or a function from two collections
        of samples to their Gram matrix.
    degree : int, default=3
        The power of the "poly", "bessel" and "anova" kernels.
    gamma : "scale", "auto" or float, default="scale"
        The kernel's coefficient. "scale" follows the variance of X; "auto" is 1 / n_features.
    coef0 : float, default=0.0
        The constant in the "poly" and "sigmoid" kernels.
    tol : float, default=1e-3
        The largest violation of the optimality conditions that counts as converged.
    shrinking : bool, default=True
        Whether to skip, until the final check, the rows that are far from mattering.
    cache_size : float or None, default=None
        A cap in MB on cached kernel values. None is a quarter of free memory, at most 2 GB.
    warm_start : bool, default=False
        Whether a refit starts from the last solution. The optimum is the same; it is found sooner
        after a small change of the parameters, or when rows were appended.
    max_iter : int, default=-1
        The most solver steps for each problem; -1 is no limit.
    {running}

    Attributes
    ----------
    support_ : ndarray of shape (n_SV,)
        The training rows that are support vectors.
    support_vectors_ : array or CSR matrix of shape (n_SV, n_features)
        Those rows; empty for a precomputed kernel.
    n_support_ : ndarray of shape (n_classes,) or (1,)
        Their number, by class.
    dual_coef_ : array or CSR matrix of shape (n_rows, n_SV)
        Their coefficients, in scikit-learn's layout. One-vs-rest has a row for each class.
    intercept_ : ndarray of shape (n_problems,)
        The constant of each decision function.
    coef_ : array or CSR matrix of shape (n_problems, n_features)
        The weights, if the kernel is linear.
    gamma_ : float or None
        The gamma that was used; None for a precomputed or callable kernel.
    kkt_violation_ : float
        The largest violation of the optimality conditions over all training rows, in float64.
    objective_, duality_gap_ : float
        The primal objective, and a bound on its distance from the optimum, summed over problems.
    n_iter_ : int or ndarray of shape (n_problems,)
        The solver's steps.
    fit_status_ : int
        0 if the fit converged, and 1 if it warned.
    n_outputs_ : int
        The number of targets, if y had several. Each is then one problem.
    {stats}
"""


class KernelMachine(Estimator):
    _documented = Estimator._documented | {"shared": _PARAMETERS}
    _formulation: ClassVar[str]
    _published: ClassVar[tuple[str, ...]] = ("support_", "support_vectors_", "dual_coef_")
    """Large attributes that repeat the model, and so are left out of pickles."""
    kernel: KernelChoice
    degree: int
    gamma: float | str
    coef0: float
    shrinking: bool
    warm_start: bool
    cache_size: float | None

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = needs_nonnegative(self.kernel)
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {name: value for name, value in state.items() if name not in self._published}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self._publish()

    def _fit(self, X: Data, y: Data, sample_weight: Data) -> None:
        with self._fitting() as run:
            task, samples = self._task(X, y, sample_weight)
            start = vars(self).get("_model") if self.warm_start else None
            task = task._replace(start=start)
            self._model = (
                _core.fit_each(task, task.several, run) if task.several else _core.fit(task, run)
            )
            self._function = None
            if task.device is not None:
                task.device.holder.add_counts_to(self.fit_stats_)
            if samples is not None:
                support = copy.deepcopy(samples.take(self._model.support()))
                self._function = self._fit_params["kernel"], support
            self._publish()
        self._warn(model_notices(type(self).__name__, self._model, vars(self)))

    def _task(self, X: Data, y: Data, sample_weight: Data) -> tuple[Task, Samples | None]:
        """The fit as the core reads it, and the samples of a callable kernel."""
        kernel, samples = self.kernel, None
        task = Task(
            self._formulation_spec(),
            OptionSpec(
                self.tol,
                self._iteration_limit(),
                bool(self.shrinking),
                cache_bytes(self.cache_size),
            ),
        )
        if isinstance(X, Spread) and isinstance(kernel, str | Kernel):
            named = np.empty((0, X.features)) if X.columns is None else X.columns
            validate_data(self, named, skip_check_array=True)
            self.shape_fit_: tuple[int, ...] = (X.starts[-1], X.features)
            task = task._replace(cluster=X, kernel=self._kernel_spec(kernel))
        elif (on_device := device_rows(X, task.options.cache_bytes)) is not None:
            spec = self._kernel_spec(kernel) if isinstance(kernel, str | Kernel) else None
            task = task._replace(device=on_device, kernel=on_device.check_kernel(spec, kernel))
            self._check_width(on_device, reset=True)
            self.shape_fit_ = on_device.shape
        elif isinstance(kernel, str | Kernel):
            spec = self._kernel_spec(kernel)
            table = features(self, X, reset=True, keep_bytes=bool(spec and spec.reads_counts))
            self.shape_fit_ = shape_of(table)
            if kernel != "precomputed" and not isinstance(X, np.memmap):
                table = by_rows(table, _WIDEST_FORTRAN, self._run())
            task = task._replace(table=table, kernel=spec)
        else:
            samples = self._samples(X, reset=True)
            self.shape_fit_, take = samples.shape, samples.take

            def block(rows: NDArray[np.uint32], columns: NDArray[np.uint32]) -> Floats:
                return evaluate(kernel, take(rows), take(columns)).ravel()

            task = task._replace(function=FunctionSpec(samples.shape[0], block))
        weights = as_weights(sample_weight, self.shape_fit_[0])
        if samples is not None and callable(kernel):
            rows = np.arange(samples.shape[0]) if weights is None else np.flatnonzero(weights)
            check_batch_independence(kernel, samples, rows)
        return task._replace(weights=weights, **self._targets(to_host(y), weights)), samples

    def _formulation_spec(self) -> FormulationSpec:
        given = vars(self)
        return FormulationSpec(
            self._formulation,
            given.get("C", 1),
            given.get("nu", 1),
            given.get("epsilon", 0),
            given.get("quantile", 0.5),
        )

    def _kernel_spec(self, kernel: str | Kernel) -> KernelSpec | None:
        if isinstance(kernel, Kernel):
            return kernel._resolve(self.gamma)
        return named_kernel(kernel, self.gamma, self.degree, self.coef0)

    def _check_width(self, rows: DeviceRows, *, reset: bool) -> None:
        validate_data(self, np.empty((0, rows.shape[1])), reset=reset, skip_check_array=True)

    def _samples(self, X: Data, *, reset: bool) -> Samples:
        samples = Samples(X)
        if reset:
            vars(self).pop("n_features_in_", None)
            vars(self).pop("feature_names_in_", None)
        if len(samples.shape) == 2:
            validate_data(self, samples.items, reset=reset, skip_check_array=True)
        return samples

    def _targets(self, y: Data, weights: Floats | None) -> dict[str, Any]:
        """The fields of the task that hold the targets."""
        return {}

    def _publish(self) -> None:
        """Sets the public attributes from the model."""
        model = self._model
        vars(self).pop("support_vectors_", None)
        self.support_ = model.support()
        self.n_support_ = model.support_counts()
        coefficients = model.dual_coefficients()
        self.dual_coef_: Data = as_sparse(coefficients) if model.is_sparse() else coefficients
        self.intercept_ = model.intercepts()
        self.gamma_ = model.outline().gamma
        self.n_iter_: Any = model.iterations()
        if not hasattr(self, "classes_") and len(self.n_iter_) == 1:
            self.n_iter_ = int(self.n_iter_[0])
        # An imported model has no certificate.
        unknown = _core.Certificate(_core.Status.CONVERGED, np.nan, np.nan, np.nan, 0)
        certificate = model.certificate() or unknown
        self.kkt_violation_ = certificate.violation
        self.objective_, self.duality_gap_ = certificate.objective, certificate.duality_gap
        self.fit_status_ = int(certificate.status != _core.Status.CONVERGED)

    @cached_property
    def support_vectors_(self) -> Data:
        """Copied from the model on first use, since wide data makes it large."""
        vectors = self._fitted().support_vectors()
        if vectors is None:
            return self._function[1] if self._function else np.empty((0, 0))
        return as_sparse(vectors) if isinstance(vectors, tuple) else vectors

    @property
    def coef_(self) -> Data:
        weights = self._fitted().weights()
        if weights is None:
            raise AttributeError("coef_ is only available when using a linear kernel")
        if isinstance(weights, tuple) or self._model.is_sparse():
            return as_sparse(weights)
        weights.flags.writeable = False
        return weights

    def _fitted(self) -> _core.Model:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._model

    def _core_model(self) -> _core.Model:
        return self._fitted()

    def _predict(self, X: Data, output: str) -> Floats:
        """A NumPy array, wherever X is."""
        model, run = self._fitted(), self._run()
        if (on_device := device_rows(X)) is not None:
            spec = on_device.check_kernel(KernelSpec.of(model.outline()), self.kernel)
            self._check_width(on_device, reset=False)
            if on_device.holder.has_float64:
                return model.read_sums(kernel_sums(model, spec, on_device), output, run)
            # A device's float32 products have no error bound, so they can settle no row.
            return model.predict(on_device.fetch(np.arange(len(on_device))), output, run)
        if self._function is None:
            return model.predict(features(self, X, reset=False, keep_bytes=True), output, run)
        function, support = self._function
        queries = self._samples(X, reset=False)
        blocks = against_support(function, queries, support, len(self.support_))
        if model.has_own_term():
            blocks = with_own_values(function, queries, blocks)
        return np.vstack([model.predict(block, output, run, True) for block in blocks])
