"""Fast support vector machines that prove their optimum, as scikit-learn estimators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import kernels
    from ._classifiers import SVC, NuSVC
    from ._core import simd_level
    from ._one_class import OneClassSVM
    from ._regressors import SVR, NuSVR

__all__ = ["SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM", "kernels", "simd_level"]

# Names load on first use, because importing scikit-learn takes most of a second.
_HOMES = {
    "_classifiers": ("SVC", "NuSVC"),
    "_core": ("simd_level",),
    "_one_class": ("OneClassSVM",),
    "_regressors": ("SVR", "NuSVR"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'svmrs' has no attribute {name!r}")
        home = next((home for home, names in _HOMES.items() if name in names), None)
        module = import_module(f".{home or name}", __name__)
        return globals().setdefault(name, getattr(module, name) if home else module)


def __dir__() -> list[str]:
    return list(__all__)
