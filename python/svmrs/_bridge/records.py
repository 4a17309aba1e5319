"""Type names shared by the package, and the records that the Rust core reads."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Data: TypeAlias = Any
"""An array, a list, a DataFrame or a SciPy sparse matrix."""
Csr: TypeAlias = tuple[NDArray[Any], NDArray[Any], NDArray[Any], tuple[int, int]]
"""The data, indices, indptr and shape of a CSR matrix."""
Table: TypeAlias = NDArray[Any] | Csr
"""A contiguous array of floats or bytes, or a CSR matrix."""
ShowProgress: TypeAlias = Callable[[int, int, float], None]
"""Takes the number of problems, the number solved, and the latest violation."""


class Run(NamedTuple):
    """How the core carries out one call."""

    threads: int | None = None
    max_time: float | None = None
    progress: ShowProgress | None = None
    thresholds: tuple[tuple[str, float], ...] = ()
    """Overrides of the thresholds in src/tuning, with which tests force a path."""
    stats: dict[str, Any] | None = None
    """A dictionary that the core fills with what the call did."""


_COUNT_KERNELS = ("tanimoto", "intersection", "chi2")
_WITHOUT_GAMMA = ("linear", "spline", "tanimoto", "intersection")


class KernelSpec(NamedTuple):
    """A built-in kernel. It ignores the parameters that its family lacks."""

    name: str
    gamma: float | str = "auto"
    degree: int = 1
    coef0: float = 0.0
    order: float = 1.0
    columns: list[int] | None = None
    """The ascending columns that a part of a composite kernel reads, if it does not read all."""
    formula: "tuple[KernelSpec | str | float, ...]" = ()
    """The formula of a composite kernel, in postfix order: parts, "+", "*" and weights."""

    @classmethod
    def of(cls, outline: Any) -> "KernelSpec | None":
        """The kernel of a fitted model, given its outline, with every gamma settled."""
        if outline.gamma is None:
            return None
        formula = tuple(
            cls(**symbol) if isinstance(symbol, dict) else symbol for symbol in outline.formula
        )
        numbers = outline.gamma, outline.degree, outline.coef0, outline.order
        return cls(outline.kernel, *numbers, formula=formula)

    @property
    def parts(self) -> "list[KernelSpec]":
        """The simple kernels that it consists of."""
        return [symbol for symbol in self.formula if isinstance(symbol, KernelSpec)] or [self]

    @property
    def has_gamma(self) -> bool:
        return any(part.name not in _WITHOUT_GAMMA for part in self.parts)

    @property
    def open_gammas(self) -> int:
        """The number of parts whose gamma is left to follow the data."""
        return sum(part.has_gamma and part.gamma == "scale" for part in self.parts)

    @property
    def reads_counts(self) -> bool:
        """Whether some part is made for bits, counts or histograms."""
        return any(part.name in _COUNT_KERNELS for part in self.parts)

    @property
    def needs_nonnegative(self) -> bool:
        return self.reads_counts or any(part.name == "spline" for part in self.parts)


def named_kernel(name: str, gamma: float | str, degree: int, coef0: float) -> KernelSpec | None:
    """None if it is precomputed. As in LIBSVM, the linear kernel ignores coef0."""
    if name == "precomputed":
        return None
    return KernelSpec(name, gamma, degree, 0.0 if name == "linear" else coef0)


def cache_bytes(megabytes: float | None) -> int | None:
    return None if megabytes is None else int(min(megabytes, 1e9) * 2**20)


class LabelSpec(NamedTuple):
    labels: NDArray[np.uint32]
    class_weights: Floats
    one_vs_rest: bool
    calibration_seed: int | None


class Spread(NamedTuple):
    """Samples on the workers of a cluster."""

    starts: list[int]
    """Each worker's first row, and then the number of rows."""
    features: int
    transport: Callable[[list[tuple[int, bytes]]], list[bytes | None]]
    columns: Data
    """A DataFrame with the features' names, or None."""


class FormulationSpec(NamedTuple):
    """A formulation, by the name of its estimator. It ignores the parameters that it lacks."""

    name: str
    c: float = 1.0
    nu: float = 1.0
    epsilon: float = 0.0
    quantile: float = 0.5


class OptionSpec(NamedTuple):
    tol: float
    max_iter: int | None
    shrinking: bool
    cache_bytes: int | None


class FunctionSpec(NamedTuple):
    """A kernel that Python evaluates."""

    samples: int
    block: Callable[[NDArray[np.uint32], NDArray[np.uint32]], Floats]
    """Gives the kernel values of some rows against some columns, row after row."""


class Task(NamedTuple):
    formulation: FormulationSpec
    options: OptionSpec
    table: Table | None = None
    kernel: KernelSpec | None = None
    function: FunctionSpec | None = None
    cluster: Spread | None = None
    device: Any = None
    """The samples as `DeviceRows`, if they are on a device."""
    labels: LabelSpec | None = None
    values: Floats | None = None
    weights: Floats | None = None
    start: Any = None
    """The core's model to start from."""
    several: Sequence[Floats | LabelSpec] = ()
    """The targets, if there is more than one. They replace the labels or values."""


class LinearTask(NamedTuple):
    table: Table
    weights: Floats | None
    c: float
    squared: bool
    fit_intercept: bool
    intercept_scaling: float | None
    tol: float
    max_iter: int | None
    labels: LabelSpec | None = None
    values: Floats | None = None
    epsilon: float = 0.0
    crammer_singer: bool = False
    l1: bool = False
    start: tuple[Floats, Floats] | None = None
    several: Sequence[Floats | LabelSpec] = ()
