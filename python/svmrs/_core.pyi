from collections.abc import Sequence
from typing import Any, ClassVar, Final, Self, final

import numpy as np
from numpy.typing import NDArray

from ._bridge.records import Csr, Floats, KernelSpec, LabelSpec, LinearTask, Run, Table, Task
from ._deploy.assembly import Parts
from ._pipeline.operations import Operation
from ._selection.batch import Batch

__all__ = [
    "FORMAT_VERSION",
    "Certificate",
    "DataFile",
    "Extras",
    "LinearFit",
    "Model",
    "ModelFile",
    "Outline",
    "Status",
    "Worker",
    "assemble",
    "available_threads",
    "copy_by_rows",
    "fit",
    "fit_each",
    "fit_linear",
    "format_data",
    "format_model",
    "gamma",
    "gram",
    "linear_decisions",
    "linear_model",
    "pack",
    "parse_data",
    "parse_model",
    "projections",
    "run_batch",
    "simd_level",
    "unpack",
    "with_steps",
]

@final
class Status:
    CONVERGED: ClassVar[Status]
    RAISED_NU: ClassVar[Status]
    STALLED: ClassVar[Status]
    ITERATION_LIMIT: ClassVar[Status]
    TIME_LIMIT: ClassVar[Status]
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...
    def __int__(self) -> int: ...

@final
class Certificate:
    status: Final[Status]
    violation: Final[float]
    objective: Final[float]
    duality_gap: Final[float]
    iterations: Final[int]
    def __new__(
        cls, status: Status, violation: float, objective: float, duality_gap: float, iterations: int
    ) -> Self: ...

@final
class Outline:
    estimator: Final[str]
    kernel: Final[str]
    gamma: Final[float | None]
    degree: Final[int]
    coef0: Final[float]
    order: Final[float]
    formula: Final[list[dict[str, Any] | str | float]]
    width: Final[int]
    present: Final[list[bool]]
    one_vs_rest: Final[bool]

@final
class LinearFit:
    weights: Final[Floats]
    intercepts: Final[Floats]
    iterations: Final[int]
    certificate: Final[Certificate]
    sigmoids: Final[list[tuple[float, float]]]

@final
class DataFile:
    labels: Final[Floats]
    values: Final[Floats]
    indices: Final[NDArray[np.int32]]
    starts: Final[NDArray[np.int64]]
    largest_index: Final[int]
    line_with_zero: Final[int | None]
    def table(self, width: int = 0) -> Csr: ...

@final
class Extras:
    labels: Final[list[int]]
    laplace_scale: Final[float | None]
    density_marks: Final[list[float]]
    def __new__(
        cls,
        labels: Sequence[int],
        laplace_scale: float | None = None,
        density_marks: Sequence[float] = ...,
    ) -> Self: ...

@final
class ModelFile:
    model: Final[Model]
    extras: Final[Extras]
    listed_labels: Final[list[int]]

@final
class Model:
    def __new__(cls, state: bytes) -> Self: ...
    def __reduce__(self) -> tuple[type[Model], tuple[bytes]]: ...
    def predict(
        self, queries: Table, output: str, run: Run, against_support: bool = False
    ) -> Floats: ...
    def read_sums(self, sums: Floats, output: str, run: Run) -> Floats: ...
    def support(self) -> NDArray[np.int32]: ...
    def support_counts(self) -> NDArray[np.int32]: ...
    def support_vectors(self) -> Table | None: ...
    def is_sparse(self) -> bool: ...
    def dual_coefficients(self) -> Floats: ...
    def weights(self) -> Table | None: ...
    def tie_order(self) -> list[int]: ...
    def raised_nu(self) -> list[int]: ...
    def intercepts(self) -> Floats: ...
    def tie_margins(self) -> Floats: ...
    def renumbered(self, order: list[int]) -> Model: ...
    def iterations(self) -> NDArray[np.int64]: ...
    def sigmoids(self) -> list[tuple[float, float]]: ...
    def with_intercept(self, intercept: float) -> Model: ...
    def radius(self) -> float | None: ...
    def has_own_term(self) -> bool: ...
    def outline(self) -> Outline: ...
    def certificate(self) -> Certificate | None: ...
    def epsilon(self) -> float | None: ...
    def splits(self) -> list[tuple[int, int | None]]: ...
    def coefficients(self) -> Csr: ...

@final
class Worker:
    def handle(self, samples: Table, message: bytes, run: Run) -> bytes | None: ...

def fit(task: Task, run: Run) -> Model: ...
def fit_each(task: Task, targets: Sequence[Floats | LabelSpec], run: Run) -> Model: ...
def copy_by_rows(source: NDArray[Any], out: NDArray[Any], run: Run) -> None: ...
def gamma(task: Task, run: Run) -> float | None: ...
def gram(kernel: KernelSpec, x: Table, z: Table, run: Run) -> Floats: ...
def fit_linear(task: LinearTask, run: Run) -> LinearFit: ...
def linear_decisions(queries: Table, model: tuple[Floats, Floats], run: Run) -> Floats: ...
def run_batch(spec: Batch, run: Run) -> dict[str, Any]: ...
def simd_level() -> str: ...
def available_threads() -> int: ...

FORMAT_VERSION: int

def pack(model: Model, class_names: list[str], description: str) -> bytes: ...
def unpack(content: bytes) -> tuple[Model, str]: ...
def assemble(parts: Parts) -> Model: ...
def with_steps(model: Model, operations: Sequence[Operation]) -> Model: ...
def projections(model: Model) -> list[Floats]: ...
def linear_model(
    weights: Table,
    intercepts: list[float],
    c: float,
    epsilon: float | None,
    certificate: Certificate | None,
    sigmoids: list[tuple[float, float]],
    several: bool,
) -> Model: ...
def parse_data(text: bytes) -> DataFile: ...
def format_data(x: Table, labels: Floats, zero_based: bool, six_digits: bool) -> bytes: ...
def parse_model(text: bytes, zero_based: bool | None, least_features: int) -> ModelFile: ...
def format_model(
    model: Model, extras: Extras, zero_based: bool, serial_numbers: list[int] | None
) -> bytes: ...
