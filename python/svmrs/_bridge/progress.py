"""The progress bar of a fit, for the estimators and the command line."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .records import ShowProgress


@contextmanager
def progress_bar(name: str, tol: float) -> Iterator[ShowProgress]:
    """Shows the solved problems, or for one problem its violation's fall on a log scale."""
    from tqdm.auto import tqdm

    layout = "{l_bar}{bar}| {elapsed}{postfix}"
    bar: Any = tqdm(desc=name, total=1.0, bar_format=layout, miniters=0)
    highest = tol

    def show(problems: int, solved: int, violation: float) -> None:
        nonlocal highest
        share = solved / max(problems, 1)
        if 0 < violation < math.inf:
            highest = max(highest, violation)
            bar.set_postfix_str(f"violation {violation:.1e}, tol {tol:g}", refresh=False)
            if problems == 1 and highest > tol:
                share = math.log(highest / violation) / math.log(highest / tol)
        bar.update(max(0.0, min(share, 0.999) - bar.n))

    with bar:
        yield show
        bar.n = 1.0
        bar.set_postfix_str("done")
