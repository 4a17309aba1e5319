"""Fast support vector machines that prove their optimum, as scikit-learn estimators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._migrations import alias_old_modules as _alias_old_modules

if TYPE_CHECKING:
    from . import dask as dask
    from . import kernels, model_selection
    from . import plot as plot
    from ._core import simd_level
    from ._deploy.compression.api import compress
    from ._deploy.export import to_c, to_onnx
    from ._deploy.from_sklearn import from_sklearn
    from ._estimators.classifiers import SVC, NuSVC
    from ._estimators.clustering import SupportVectorClustering
    from ._estimators.linear import LinearSVC, LinearSVR, l1_min_c
    from ._estimators.one_class import SVDD, OneClassSVM
    from ._estimators.one_class_search import OneClassSVMCV
    from ._estimators.regressors import SVR, NuSVR, QuantileSVR
    from ._explain.diagnose import Diagnosis, diagnose
    from ._explain.findings import Finding
    from ._explain.shapley import shapley_values
    from ._io.libsvm import load_libsvm_model, read_libsvm, save_libsvm_model, write_libsvm
    from ._io.persistence import load, save
    from ._pipeline.column_selector import ColumnSelector
    from ._selection.estimators import SVCCV, SVRCV, LinearSVCCV, LinearSVRCV

__all__ = [
    "SVC",
    "SVCCV",
    "SVDD",
    "SVR",
    "SVRCV",
    "ColumnSelector",
    "Diagnosis",
    "Finding",
    "LinearSVC",
    "LinearSVCCV",
    "LinearSVR",
    "LinearSVRCV",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "OneClassSVMCV",
    "QuantileSVR",
    "SupportVectorClustering",
    "compress",
    "diagnose",
    "from_sklearn",
    "kernels",
    "l1_min_c",
    "load",
    "load_libsvm_model",
    "model_selection",
    "read_libsvm",
    "save",
    "save_libsvm_model",
    "shapley_values",
    "simd_level",
    "to_c",
    "to_onnx",
    "write_libsvm",
]

# These need extras, so `import *` and help() must not reach them through __all__.
_OPTIONAL = ("dask", "plot")
# Names load on first use, because importing scikit-learn takes most of a second.
_HOMES = {
    "_estimators.classifiers": ("SVC", "NuSVC"),
    "_estimators.clustering": ("SupportVectorClustering",),
    "_core": ("simd_level",),
    "_deploy.compression.api": ("compress",),
    "_deploy.export": ("to_c", "to_onnx"),
    "_deploy.from_sklearn": ("from_sklearn",),
    "_explain.diagnose": ("Diagnosis", "diagnose"),
    "_explain.findings": ("Finding",),
    "_io.libsvm": ("load_libsvm_model", "read_libsvm", "save_libsvm_model", "write_libsvm"),
    "_estimators.linear": ("LinearSVC", "LinearSVR", "l1_min_c"),
    "_estimators.one_class": ("OneClassSVM", "SVDD"),
    "_estimators.one_class_search": ("OneClassSVMCV",),
    "_io.persistence": ("load", "save"),
    "_pipeline.column_selector": ("ColumnSelector",),
    "_estimators.regressors": ("SVR", "NuSVR", "QuantileSVR"),
    "_selection.estimators": ("SVCCV", "SVRCV", "LinearSVCCV", "LinearSVRCV"),
    "_explain.shapley": ("shapley_values",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__ and name not in _OPTIONAL:
            raise AttributeError(f"module 'svmrs' has no attribute {name!r}")
        home = next((home for home, names in _HOMES.items() if name in names), None)
        module = import_module(f".{home or name}", __name__)
        return globals().setdefault(name, getattr(module, name) if home else module)


def __dir__() -> list[str]:
    return list(__all__)


_alias_old_modules()
