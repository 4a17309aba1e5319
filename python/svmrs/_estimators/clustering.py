"""SupportVectorClustering (Ben-Hur, Horn, Siegelmann and Vapnik 2001)."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClusterMixin
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils.validation import check_is_fitted

from .._bridge.parameters import NONE, POSITIVE, RULES, SHARE, Rule
from .._bridge.records import Data
from .base import Estimator
from .contours import pieces
from .distinct_rows import DistinctRows, checked_rows, checked_weights
from .one_class import SVDD

_SAMPLE_ROWS = 1000
"""The rows on which the width is chosen and the contour's pieces are found."""
_GAMMA_FACTORS = 2.0 ** np.arange(-2, 40, 0.5)
_BOUNDARY_SHARE = 1 / 3
"""The share of the rows inside the region that may be support vectors, under the default gamma."""
_LEVEL = 0.85
"""Segments may dip to this share of the boundary's score. The optimum is nearly level throughout a
cluster, so at the boundary's own score each ripple would cut a piece off."""


class SupportVectorClustering(ClusterMixin, Estimator):
    """Clusters of any shape: the separate pieces of the region that an RBF SVDD encloses.

    Parameters
    ----------
    gamma : float or None, default=None
        The kernel's coefficient; a larger one gives more clusters. None is the largest at which
        the boundary still follows the density and not single rows.
    nu : float, default=0.25
        The share of rows that may lie outside the region. A larger one separates clusters that
        overlap, and a smaller one keeps thinly populated ones.
    min_cluster_share : float, default=0.02
        A piece with less than this share of the rows is not a cluster of its own.
    tol, max_iter, cache_size
        As for SVDD. max_iter, max_time and verbose apply only to the fit on all the rows.
    {running}

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each training row's cluster, numbered from the largest.
    n_clusters_ : int
    gamma_ : float
        The gamma that was used.
    svdd_ : SVDD
        The fitted ball, with its certificate. Its predict gives -1 for rows outside every piece.
    anchors_ : array or CSR matrix of shape (n_anchors, n_features)
        Some rows within the clusters. Any row belongs to the cluster of the nearest.
    anchor_labels_ : ndarray of shape (n_anchors,)
    n_iter_ : int
        The solver's steps.
    """

    _rules: ClassVar[Mapping[str, Rule]] = RULES | {
        "gamma": NONE | POSITIVE,
        "min_cluster_share": SHARE,
    }
    gamma: float | None
    nu: float
    min_cluster_share: float
    cache_size: float | None
    n_clusters_: int
    anchor_labels_: NDArray[np.intp]

    def __init__(
        self,
        *,
        gamma: float | None = None,
        nu: float = 0.25,
        min_cluster_share: float = 0.02,
        tol: float = 1e-3,
        cache_size: float | None = None,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._set_parameters(locals())

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Cluster samples X; y is ignored. Weight k is k copies of a row, and 0 its absence."""
        with self._recording():
            rows = checked_rows(self, X, reset=True)
            weights = checked_weights(sample_weight, rows.shape[0])
            sample = DistinctRows.of(rows, weights).thinned(_SAMPLE_ROWS)
            self.gamma_ = float(self.gamma or self._narrowest_gamma(sample))
            limits = {name: getattr(self, name) for name in ("max_iter", "max_time", "verbose")}
            self.svdd_ = self._ball(gamma=self.gamma_, **limits)
            self.svdd_.fit(rows, None, weights)
            self.n_iter_ = self.svdd_.n_iter_
            self._find_anchors(sample)

            found = self._nearest_labels(rows)
            sizes = np.bincount(found, weights, self.n_clusters_)
            ranks = np.argsort(np.argsort(-sizes, kind="stable"))
            self.labels_, self.anchor_labels_ = ranks[found], ranks[self.anchor_labels_]
        return self

    def predict(self, X: Data) -> NDArray[np.intp]:
        """Return each sample's cluster. One that is outside them all gets the nearest."""
        check_is_fitted(self)
        return self._nearest_labels(checked_rows(self, X, reset=False))

    def _predictor(self) -> Self:
        raise TypeError(
            "SupportVectorClustering has no decision values to explain or export; its svdd_ has"
        )

    def _ball(self, **parameters: Any) -> SVDD:
        return SVDD(
            nu=self.nu, tol=self.tol, cache_size=self.cache_size, n_jobs=self.n_jobs, **parameters
        )

    def _narrowest_gamma(self, sample: DistinctRows) -> float:
        """The last gamma before too many of the rows inside the region are support vectors.

        Beyond that, the contour begins to wrap single rows. If even the widest kernel has so many,
        the rows are too few to tell, and the kernel gets half of their spread as its radius.
        """
        spread, ball = sample.spread(), self._ball(warm_start=True)
        chosen, most = (
            4 / spread,
            (self.nu + (1 - self.nu) * _BOUNDARY_SHARE) * sample.weights.sum(),
        )
        for gamma in _GAMMA_FACTORS / spread:
            ball.gamma = gamma
            ball.fit(sample.rows, None, sample.weights)
            if sample.weights[ball.support_].sum() > most:
                break
            chosen = gamma
        return chosen

    def _find_anchors(self, sample: DistinctRows) -> None:
        scores = self.svdd_.score_samples(sample.rows)
        boundary = min(self.svdd_.offset_[0], scores.max())
        inside, level = sample.where(scores >= boundary), _LEVEL * boundary
        numbers = pieces(inside.rows, lambda points: self.svdd_.score_samples(points) >= level)
        sizes = np.bincount(numbers, inside.weights)
        is_large = sizes >= self.min_cluster_share * sample.weights.sum()
        # If every piece is small, no division was found, and together they are one cluster.
        if not is_large.any():
            numbers, is_large = np.zeros_like(numbers), np.array([True])
        self.anchors_ = inside.where(is_large[numbers]).rows
        self.anchor_labels_ = (np.cumsum(is_large) - 1)[numbers[is_large[numbers]]]
        self.n_clusters_ = int(is_large.sum())

    def _nearest_labels(self, rows: Data) -> NDArray[np.intp]:
        anchors = self.anchors_
        if isinstance(rows, np.ndarray) and isinstance(anchors, np.ndarray):
            # Distances come from dot products, which lose their digits far from the origin.
            rows, anchors = rows - anchors[0], anchors - anchors[0]
        labels: NDArray[np.intp] = self.anchor_labels_[pairwise_distances_argmin(rows, anchors)]
        return labels
