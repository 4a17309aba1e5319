"""The separate pieces of the region that a one-class model encloses."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from sklearn.metrics import pairwise_distances

from .._bridge.records import Data

_NEIGHBOURS = 8
_POINTS_PER_SEGMENT = 12
_SEGMENTS_PER_CALL = 512

Pairs = NDArray[np.intp]
"""Two rows of numbers: the first and the second end of each segment."""


def pieces(rows: Data, is_inside: Callable[[Data], NDArray[np.bool_]]) -> NDArray[np.intp]:
    """The number of each row's piece. Two rows are joined if the segment between them is inside.

    Testing every pair would take quadratic time, and long segments add little. So this tests the
    edges of the minimum spanning tree, and then those between near rows that are still apart.
    """
    count = rows.shape[0]
    # Distances come from dot products, which lose their digits far from the origin.
    distances = pairwise_distances(
        rows - rows.mean(axis=0) if isinstance(rows, np.ndarray) else rows
    )
    # SciPy reads a distance of about zero as a missing edge. A shift changes no spanning tree.
    tree = minimum_spanning_tree(1 + distances / (distances.max() or 1))
    near = np.argsort(distances, axis=1)[:, : _NEIGHBOURS + 1]
    neighbours = np.array([np.repeat(np.arange(count), near.shape[1]), near.ravel()])

    numbers, joined = np.arange(count), np.empty((2, 0), np.intp)
    for pairs in (np.array(tree.nonzero(), np.intp), neighbours):
        pairs = pairs[:, numbers[pairs[0]] != numbers[pairs[1]]]
        for start in range(0, pairs.shape[1], _SEGMENTS_PER_CALL):
            batch = pairs[:, start : start + _SEGMENTS_PER_CALL]
            inside = is_inside(_points_between(rows, batch)).reshape(-1, _POINTS_PER_SEGMENT)
            joined = np.hstack([joined, batch[:, inside.all(axis=1)]])
        graph: Data = sp.csr_array((np.ones(joined.shape[1]), tuple(joined)), shape=(count, count))
        numbers = connected_components(graph, directed=False)[1].astype(np.intp)
    return numbers


def _points_between(rows: Data, pairs: Pairs) -> Data:
    """Evenly spaced points within each segment, segment after segment."""
    shares = np.linspace(0, 1, _POINTS_PER_SEGMENT + 2)[1:-1]
    first, second = (rows[np.repeat(ends, len(shares))] for ends in pairs)
    return first + sp.diags_array(np.tile(shares, pairs.shape[1])) @ (second - first)
