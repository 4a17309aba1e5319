"""X on a device. Its methods for the core are those of Device in src/backend/device.rs."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from .._bridge.records import Data, Floats, KernelSpec
from . import libraries
from .device import Device, pairwise_sum
from .kernels import KERNELS, DeviceKernel, centre_rows
from .libraries import Array
from .matrix import DeviceMatrix
from .row_cache import Samples


class DeviceRows:
    """A finite table of numbers that stays on its device.

    An estimator's methods take it in place of X, and then return NumPy arrays. That is how a
    search hands X to scikit-learn's splitters and scorers.
    """

    def __init__(self, X: Array, cache_bytes: int | None = None) -> None:
        if not libraries.is_dense_and_mutable(X):
            raise libraries.refusal(X, "a sparse or immutable array")
        if X.ndim != 2 or 0 in X.shape:
            raise ValueError(
                f"X must be 2-D, with at least 1 sample and 1 feature; got {tuple(X.shape)}"
            )
        self.array, self.cache_bytes = libraries.without_gradients(X), cache_bytes
        self.shape: tuple[int, int] = int(X.shape[0]), int(X.shape[1])
        self.holder = Device(self.array)
        """Not named `device`, which scikit-learn 1.6 would take for an array's own attribute."""
        if self.holder.xp.isdtype(X.dtype, "complex floating"):
            raise ValueError("Complex data not supported in X")
        with self.holder.working():
            self._check_finite()

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> "DeviceRows":
        """Some rows, chosen as in NumPy. scikit-learn asks for them as ``X[rows, ...]``."""
        rows = np.arange(len(self))[key]
        with self.holder.working():
            part = self.holder.xp.take(self.array, self.holder.upload_indices(rows), axis=0)
        return DeviceRows(part)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise libraries.refusal(self.array, "a splitter or scorer that reads X")

    def check_kernel(self, spec: KernelSpec | None, kernel: object) -> KernelSpec:
        """Refuses the `kernel` unless its `spec` is one that a device computes."""
        if spec is None or spec.formula or spec.name not in KERNELS:
            name = getattr(kernel, "__name__", kernel)
            raise libraries.refusal(self.array, f"the kernel {name!r}")
        return spec

    def summaries(self) -> Floats:
        """For each row in turn: a key that equal rows share, its mean and its variance."""
        device, xp, parts = self.holder, self.holder.xp, []
        with device.working():
            factors = device.upload(np.random.default_rng(0).uniform(1, 2, (self.shape[1], 1)))
            for span in device.spans(*self.shape):
                rows = xp.astype(self.array[span, :], xp.float64, copy=False)
                means = xp.mean(rows, axis=1)
                variances = xp.mean((rows - means[:, None]) ** 2, axis=1)
                parts.append(xp.stack([pairwise_sum(rows.T * factors), means, variances], axis=1))
            return device.download(xp.concat(parts)).ravel()

    def fetch(self, rows: NDArray[np.integer[Any]]) -> NDArray[Any]:
        """An exact copy of some rows on the host."""
        device, xp = self.holder, self.holder.xp
        with device.working():
            places = device.upload_indices(rows)
            parts = [
                device.download(xp.take(self.array, places[span], axis=0))
                for span in device.spans(len(rows), self.shape[1])
            ]
        table = np.concatenate(parts) if parts else np.empty((0, self.shape[1]))
        return np.ascontiguousarray(table, np.result_type(table.dtype, np.float32))

    def kernel_matrix(
        self, kernel: dict[str, Any], rows: Samples, segments: list[int]
    ) -> DeviceMatrix:
        some_rows = self.fetch(rows[centre_rows(len(rows))])
        with self.holder.working():
            prepared = DeviceKernel(self.holder, KernelSpec(**kernel), some_rows)
            return DeviceMatrix(prepared, self.array, rows, segments, self.cache_bytes)

    def _check_finite(self) -> None:
        device, xp = self.holder, self.holder.xp
        if not xp.isdtype(self.array.dtype, "real floating"):
            return
        spans = device.spans(*self.shape)
        flags = [xp.all(xp.isfinite(self.array[span, :]), axis=1) for span in spans]
        for row in np.flatnonzero(~device.download(xp.concat(flags)))[:1]:
            values = device.download(self.array[int(row), :])
            column = np.isfinite(values).argmin()
            place = f"at row {row}, column {column}"
            if np.isnan(values[column]):
                raise ValueError(f"X contains NaN {place}; impute or drop missing values")
            raise ValueError(f"X contains infinity ({values[column]}) {place}")


def device_rows(X: Data, cache_bytes: int | None = None) -> DeviceRows | None:
    """None if X is not on a device."""
    if isinstance(X, DeviceRows):
        return DeviceRows(X.array, cache_bytes)
    return DeviceRows(X, cache_bytes) if libraries.is_on_device(X) else None


def for_scoring(X: Data) -> Data:
    """X in a form whose predictions are NumPy arrays, as scikit-learn's metrics need."""
    return DeviceRows(X) if libraries.is_on_device(X) else X


def refuse_device(X: Data, what: str) -> None:
    """For something that cannot run on a device."""
    array = X.array if isinstance(X, DeviceRows) else X
    if libraries.is_on_device(array):
        raise libraries.refusal(array, what)


def on_host(X: Data, what: str) -> Data:
    """The same, and then X, or NumPy's view of it if it is a CPU tensor."""
    refuse_device(X, what)
    return libraries.to_host(X)


def beside(X: Data, values: NDArray[Any]) -> NDArray[Any]:
    """A result on the device of X, if X is on one. Text stays a NumPy array."""
    if not libraries.is_on_device(X) or values.dtype.kind not in "biuf":
        return values
    device = Device(X)
    with device.working():
        return device.upload(values)  # type: ignore[no-any-return]
