"""Dask collections as blocks of rows, such that X, y and the weights stay in step.

Dask optimises each collection for the columns that it keeps. Two selections from one merged
DataFrame can then get different partitions, and so different orders of rows. A fit therefore takes
the graphs as they were written, in which the selections share their tasks, and runs them together.
"""

import re
from typing import Any

import dask.array as da
import numpy as np
from dask.base import is_dask_collection

from .records import Data

_SHUFFLE = re.compile(r"(shuffle|hash-?join)-?transfer|(disk|simple|task)shuffle|broadcastjoin")
"""The names of the tasks with which a DataFrame moves rows between partitions."""


def check_table(X: Data) -> None:
    # Asking a sorted DataFrame itself for its partitions would start a computation.
    is_frame = hasattr(type(X), "npartitions") and hasattr(X, "columns")
    if not (is_frame or (isinstance(X, da.Array) and X.ndim == 2)):
        raise TypeError(f"X must be a 2-D Dask array or a Dask DataFrame, not {type(X).__name__}")


def row_blocks(collection: Data, *, optimize: bool) -> list[Any]:
    """The delayed blocks of whole rows of an array, a DataFrame or a Series."""
    if not isinstance(collection, da.Array):
        return list(collection.to_delayed(optimize_graph=optimize))
    if collection.ndim == 2 and collection.numblocks[1] > 1:
        collection = collection.rechunk({1: -1})
    return list(collection.to_delayed(optimize_graph=optimize).ravel())


def check_same_order(X: Data, column: Data, name: str) -> None:
    """Refuses y or weights that did not pass through the same shuffles as X."""
    if column is None or np.isscalar(column) or _shuffles(X) == _shuffles(column):
        return
    if any(_shuffles(part) and not _is_sorted(part) for part in (X, column)):
        raise ValueError(
            f"X and {name} do not come from the same merge or shuffle, so their rows may be in "
            "different orders. Select both from one Dask DataFrame and pass them as they are, or "
            "call persist() on that DataFrame before you convert them to arrays"
        )


def _is_sorted(collection: Data) -> bool:
    """Whether its rows are in the order of their index, whatever shuffles came before."""
    return hasattr(type(collection), "known_divisions") and collection.optimize().known_divisions


def _shuffles(collection: Data) -> set[str]:
    if not is_dask_collection(collection):
        return set()
    names = {key[0] if isinstance(key, tuple) else key for key in collection.__dask_graph__()}
    return {name for name in map(str, names) if _SHUFFLE.search(name)}
