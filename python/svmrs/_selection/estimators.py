"""SVCCV, SVRCV, LinearSVCCV and LinearSVRCV."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._bridge.parameters import POSITIVE
from .._estimators.classifiers import SVC
from .._estimators.kernel_machine import KernelChoice
from .._estimators.linear import LinearSVC, LinearSVR
from .._estimators.regressors import SVR
from .search import ClassifierSearch, RegressorSearch, Search, values_of

_LINEAR_RULES = Search._rules | {"Cs": values_of(POSITIVE)}


class SVCCV(ClassifierSearch):
    """SVC, with C and gamma chosen by cross-validation.

    Parameters
    ----------
    Cs, gammas : sequence of float or None, default=None
        The values to try. None derives them from the data, a factor of 4 apart, and goes on past
        an edge while the best score lies there and improves.
    kernel, degree, coef0, tol, shrinking, cache_size, max_iter, n_jobs, verbose
        As in the plain estimator.
    class_weight, multi_class, probability, random_state
        As in SVC.
    {shared}
    """

    _searched = SVC

    def __init__(
        self,
        *,
        Cs: Sequence[float] | None = None,
        gammas: Sequence[float] | None = None,
        cv: Any = 5,
        scoring: Any = None,
        preprocessor: Any = None,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: Mapping[Any, float] | str | None = None,
        multi_class: str = "ovo",
        probability: bool = False,
        random_state: int | np.random.RandomState | None = None,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._set_parameters(locals())


class SVRCV(RegressorSearch):
    """SVR, with C, gamma and epsilon chosen by cross-validation.

    Parameters
    ----------
    Cs, gammas : sequence of float or None, default=None
        The values to try. None derives them from the data, a factor of 4 apart, and goes on past
        an edge while the best score lies there and improves.
    kernel, degree, coef0, tol, shrinking, cache_size, max_iter, n_jobs, verbose
        As in the plain estimator.
    epsilons : sequence of float or None, default=None
        The tube's half-widths to try. None derives them from the spread of y.
    {shared}
    """

    _searched = SVR

    def __init__(
        self,
        *,
        Cs: Sequence[float] | None = None,
        gammas: Sequence[float] | None = None,
        epsilons: Sequence[float] | None = None,
        cv: Any = 5,
        scoring: Any = None,
        preprocessor: Any = None,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._set_parameters(locals())


class LinearSVCCV(ClassifierSearch):
    """LinearSVC, with C chosen by cross-validation. Each fit starts from that of the last C.

    Parameters
    ----------
    Cs : sequence of float or None, default=None
        The values to try. None derives them from the data, a factor of 4 apart, and goes on past
        an edge while the best score lies there and improves.
    penalty, loss, multi_class, class_weight, probability, random_state
        As in LinearSVC.
    tol, fit_intercept, intercept_scaling, max_iter, n_jobs, verbose
        As in LinearSVC.
    {shared}
    """

    _searched = LinearSVC
    _rules = _LINEAR_RULES | LinearSVC._rules

    def __init__(
        self,
        *,
        Cs: Sequence[float] | None = None,
        cv: Any = 5,
        scoring: Any = None,
        preprocessor: Any = None,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        multi_class: str = "ovr",
        class_weight: Mapping[Any, float] | str | None = None,
        probability: bool = False,
        random_state: int | np.random.RandomState | None = None,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float | None = None,
        max_iter: int = 1000,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._set_parameters(locals())


class LinearSVRCV(RegressorSearch):
    """LinearSVR, with C and epsilon chosen by cross-validation.

    Parameters
    ----------
    Cs : sequence of float or None, default=None
        The values to try. None derives them from the data, a factor of 4 apart, and goes on past
        an edge while the best score lies there and improves.
    epsilons : sequence of float or None, default=None
        The tube's half-widths to try. None derives them from the spread of y.
    loss, tol, fit_intercept, intercept_scaling, max_iter, n_jobs, verbose
        As in LinearSVR.
    {shared}
    """

    _searched = LinearSVR
    _rules = _LINEAR_RULES | LinearSVR._rules

    def __init__(
        self,
        *,
        Cs: Sequence[float] | None = None,
        epsilons: Sequence[float] | None = None,
        cv: Any = 5,
        scoring: Any = None,
        preprocessor: Any = None,
        loss: str = "epsilon_insensitive",
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float | None = None,
        max_iter: int = 1000,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._set_parameters(locals())
