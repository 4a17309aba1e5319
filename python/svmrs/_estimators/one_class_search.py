"""OneClassSVMCV.

An RBF model's score, divided by its integral νW (π/γ)^(d/2), is a probability density. So by
Markov's inequality, the region where the score is at least t has a volume of at most that integral
over t. Every candidate gets the t that flags the wanted share of leave-self-out scores, and the one
with the smallest such bound wins.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._bridge.parameters import NONE, POSITIVE, RULES, Rule
from .._bridge.records import Data, Floats, Spread
from .distinct_rows import DistinctRows, checked_rows, checked_weights, copy_numbers
from .one_class import OneClassSVM, OutlierDetector

_NUS = (0.5, 0.75)
"""A smaller ν ranks badly, because the outliers themselves then shape the boundary."""
_GAMMA_FACTORS = 2.0 ** np.arange(-6, 21)
_SEARCH_ROWS = 3000
"""The rows that the candidates are fitted on, unless they would hold under 20 false alarms."""
_CLEARANCE = 1e-5
"""The threshold lies this share below a row's score, so that rounding does not flag its copies."""


def _list_of(rule: Rule) -> Rule:
    def accepts(values: Any) -> bool:
        return np.ndim(values) == 1 and len(values) > 0 and all(map(rule.accepts, values))

    return NONE | Rule(f"a list whose items are each {rule.text}", accepts)


class _Candidate(NamedTuple):
    nu: float
    gamma: float
    threshold: float
    score: float
    """Minus the logarithm of the bound on the region's volume, or NaN if it could mask outliers."""


class OneClassSVMCV(OutlierDetector):
    """An RBF one-class machine that flags a chosen share of new normal rows, tuned without labels.

    It chooses the nu and gamma that enclose the other rows in the smallest region. Then it moves
    the offset to a quantile of the training rows' leave-self-out scores, which stand for new rows'.

    Parameters
    ----------
    false_alarm_rate : float, default=0.01
        The share of new rows like the training rows that should be flagged.
    nus : list of float or None, default=None
        The values of nu to try. None is 0.5 and 0.75.
    gammas : list of float or None, default=None
        The values of gamma to try. None doubles it from 1/64 of "scale", until it is too large.
    tol, max_iter, cache_size
        As for OneClassSVM. max_iter, max_time and verbose apply only to the final fit.
    {running}

    Attributes
    ----------
    nu_, gamma_ : float
        The chosen values, which are also in ``best_params_``.
    training_scores_ : ndarray of shape (n_samples,)
        Each training row's score without its own term. Those below ``offset_`` are the outliers.
    offset_ : ndarray of shape (1,)
        score_samples less decision_function.
    cv_results_ : dict
        The ``params`` of each candidate, and as its ``mean_test_score`` minus the logarithm of the
        bound on its volume. That is NaN if the kernel is too narrow. ``best_index_`` is the winner.
    support_, dual_coef_, kkt_violation_, objective_, duality_gap_
        These and OneClassSVM's other attributes are those of the final fit, on all the rows.
    """

    _formulation = "OneClassSVM"
    _rules: ClassVar[Mapping[str, Rule]] = RULES | {
        "nus": _list_of(RULES["nu"]),
        "gammas": _list_of(POSITIVE),
    }
    kernel = "rbf"
    false_alarm_rate: float
    nus: Iterable[float] | None
    gammas: Iterable[float] | None

    def __init__(
        self,
        *,
        false_alarm_rate: float = 0.01,
        nus: Iterable[float] | None = None,
        gammas: Iterable[float] | None = None,
        tol: float = 1e-3,
        cache_size: float | None = None,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._set_parameters(locals())

    def _fit(self, X: Data, y: Data, sample_weight: Data) -> None:
        if isinstance(X, Spread):
            raise TypeError("OneClassSVMCV needs its rows in this process; fit it on a sample")
        with self._recording():
            rows = checked_rows(self, X, reset=True)
            weights = checked_weights(sample_weight, rows.shape[0])
            size = max(_SEARCH_ROWS, int(20 / self.false_alarm_rate))
            best = self._choose(
                list(self._candidates(DistinctRows.of(rows, weights).thinned(size)))
            )

            limits = {name: getattr(self, name) for name in ("max_iter", "max_time", "verbose")}
            final = self._machine(nu=best.nu, gamma=best.gamma, **limits)
            self.fit_stats_ = final.fit(rows, None, weights).fit_stats_
            self.training_scores_ = _leave_self_out(final, rows, weights)
            threshold = self._threshold(self.training_scores_, weights)
            self._model, self._function = final._model.with_intercept(-threshold), None
            self.shape_fit_ = rows.shape
            self._publish()

    def _machine(self, **parameters: Any) -> OneClassSVM:
        return OneClassSVM(
            tol=self.tol, cache_size=self.cache_size, n_jobs=self.n_jobs, **parameters
        )

    def _threshold(self, scores: Floats, weights: Floats) -> float:
        order = np.argsort(scores)
        below = np.cumsum(weights[order])
        place = np.searchsorted(below, self.false_alarm_rate * below[-1] * (1 - 1e-12))
        return float(scores[order[place]] * (1 - _CLEARANCE))

    def _candidates(self, sample: DistinctRows) -> Iterator[_Candidate]:
        """For each nu, ever narrower kernels, up to the first that could mask outliers.

        No coefficient exceeds its row's weight, so a clump of outliers scores at most its own
        weight. A threshold above the weight that is to be flagged is out of any such clump's reach.
        """
        rows, weights = sample
        total, gammas = weights.sum(), self.gammas
        if gammas is None:
            gammas = _GAMMA_FACTORS / sample.spread()
        for nu in _NUS if self.nus is None else map(float, self.nus):
            machine = self._machine(nu=nu, warm_start=True)
            for gamma in sorted(map(float, gammas)):
                machine.gamma = gamma
                scores = _leave_self_out(machine.fit(rows, None, weights), rows, weights)
                threshold = self._threshold(scores, weights)
                if threshold < self.false_alarm_rate * total:
                    yield _Candidate(nu, gamma, threshold, np.nan)
                    break
                volume = np.log(nu * total / threshold) + rows.shape[1] / 2 * np.log(np.pi / gamma)
                yield _Candidate(nu, gamma, threshold, -volume)

    def _choose(self, candidates: list[_Candidate]) -> _Candidate:
        """The best candidate. If all are too narrow, it is the one with the highest threshold."""
        scores = np.array([candidate.score for candidate in candidates])
        keys = [own.threshold for own in candidates] if np.isnan(scores).all() else scores
        self.best_index_ = int(np.nanargmax(keys))
        params = [{"nu": candidate.nu, "gamma": candidate.gamma} for candidate in candidates]
        self.cv_results_ = {"params": params, "mean_test_score": scores}
        self.best_params_ = params[self.best_index_]
        self.nu_ = self.best_params_["nu"]
        return candidates[self.best_index_]


def _leave_self_out(machine: OneClassSVM, rows: Data, weights: Floats) -> Floats:
    """Each row's score, less the part of its coefficient that its copies could not take over."""
    coefficients, numbers = np.zeros(len(weights)), copy_numbers(rows)
    coefficients[machine.support_] = machine._model.dual_coefficients()[0]
    own = np.bincount(numbers, coefficients) - np.maximum(np.bincount(numbers, weights) - 1, 0)
    scores: Floats = np.maximum(machine.score_samples(rows) - np.maximum(own, 0)[numbers], 0)
    return scores
