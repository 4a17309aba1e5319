"""Grows a small model until it is large enough, prunes it, and measures it at every size."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ... import _core
from ..._bridge.inputs import as_table
from ..._bridge.records import Data, Floats
from ..._explain.fitted import Fitted, is_sparse
from .calibration import matching_sigmoids
from .centres import Centres, Expansion
from .goal import Goal, Labels, Values, class_scores
from .rows import Rows
from .slopes import Space

_MOST_VECTORS = 500
"""The cost of a step grows with the square of their number. n_vectors may ask for more."""
_CLASS_ALLOWANCE = 10
"""A class may lose this many times max_loss of its rows. Without such a limit, a model that never
predicts a class of 1% of the rows would pass."""
_NEAR, _LAST_EFFORT = 2.0, 3
"""Within this factor of max_loss, a size gets so many times the steps. It may be the last, and more
steps then do the work of more centres."""
_KEPT_SHARE = 0.8
"""The share of its centres that a model keeps each time that it is pruned."""
_FINEST_LOSS = 0.01
"""A smaller max_loss needs no more rows than this one. On so few, no label may then change."""
_FEWEST_CHANGES_TO_PRUNE = 10
"""If max_loss allows fewer held-out rows to change, one of the pruned models would pass by luck."""


class Loss(NamedTuple):
    overall: float
    """The share of labels that change, or for regression that of the predictions' variance."""
    worst_class: float
    """The largest share of its rows, beyond the first, that any predicted class loses."""

    def excess(self, max_loss: float) -> float:
        """At most 1 if this loss is acceptable."""
        return max(self.overall, self.worst_class / _CLASS_ALLOWANCE) / max(max_loss, 1e-300)


class Trial(NamedTuple):
    expansion: Expansion
    loss: Loss
    """On the held-out rows."""

    @property
    def size(self) -> int:
        return int(self.expansion.vectors.shape[0])


class Search:
    def __init__(self, fitted: Fitted, rows: Rows, present: Data) -> None:
        """`present` lists the classes that had weight in training."""
        assert fitted.spec is not None
        self.fitted, self.rows, self.present, self.kernel = fitted, rows, present, fitted.spec
        goal: Goal = (Values if fitted.task == "values" else Labels)(self._targets(rows.to_fit))
        # Far from all centres the decision is the intercept, which must go on saying "outlier".
        intercepts = fitted.svm.intercept_ if fitted.task == "outliers" else None
        self.space = Space(self.kernel, rows.to_fit, fitted.svm._run())
        self.centres = Centres(self.space, goal, intercepts)
        self.smallest = 1 if fitted.task == "values" else max(len(goal.targets) // 2, 1)
        """Fewer centres than this cannot tell so many classes apart."""
        self.trials: list[Trial] = []
        self.held_out_answers = fitted.svm.predict(rows.held_out)

    @cached_property
    def real_answers(self) -> Data:
        return self.fitted.svm.predict(self.rows.real)

    def _targets(self, rows: Data) -> Floats:
        """A few rows at a time, since a hundred classes have thousands of pairs."""
        parts = []
        for start in range(0, rows.shape[0], 1024):
            decisions = self.fitted.decisions(rows[start : start + 1024])
            many = self.fitted.task == "classes" and decisions.shape[1] > 1
            parts.append(
                class_scores(self.fitted, decisions, self.present) if many else decisions.T
            )
        return np.ascontiguousarray(np.hstack(parts))

    def of_size(self, n_vectors: int) -> Trial:
        for halvings in reversed(range(max(n_vectors // self.smallest, 1).bit_length())):
            self._try(n_vectors >> halvings, effort=1 if halvings else _LAST_EFFORT)
        return self.trials[-1]

    def within(self, max_loss: float) -> Trial | None:
        """About the smallest model that loses at most this much, if there is one in reach."""
        for size in self._sizes(max_loss):
            is_near = bool(self.trials) and self.trials[-1].loss.excess(max_loss) < _NEAR
            trial = self._try(size, effort=_LAST_EFFORT if is_near else 1)
            if self._passes(trial, max_loss):
                return self._pruned(trial, max_loss)
        return None

    def check_rows_can_judge(self, max_loss: float) -> None:
        """Refuses rows on which a useless model could show no loss."""
        held, needed = len(self.held_out_answers), 1 / max(max_loss, _FINEST_LOSS)
        if held < needed:
            raise ValueError(
                f"compress holds out a fifth of X, and {held} rows are too few to measure a loss "
                f"of {max_loss:g}; pass at least {5 * math.ceil(needed)} rows, a larger max_loss, "
                "or n_vectors"
            )
        answers = self.held_out_answers
        # An outlier detector's typical rows may all be inliers.
        are_inliers = self.fitted.task == "outliers" and answers[0] == 1
        if (answers == answers[0]).all() and not are_inliers:
            raise ValueError(
                f"the model predicts {answers[:1].tolist()[0]!r} for all {held} held-out rows, so "
                "they cannot show what a smaller model loses; pass typical rows of every class, "
                "on the same scale as those that the model was fitted to"
            )

    def _passes(self, trial: Trial, max_loss: float) -> bool:
        """A few held-out rows can agree by luck, so the other rows must agree too."""
        return (
            trial.loss.excess(max_loss) <= 1
            and self._loss(trial.expansion, self.rows.real, self.real_answers).excess(max_loss) <= 1
        )

    def _pruned(self, trial: Trial, max_loss: float) -> Trial:
        """Drops centres for as long as the model passes. What is left of a larger model is better
        than what was grown to that size."""
        if self.rows.held_out.shape[0] * max_loss < _FEWEST_CHANGES_TO_PRUNE:
            return trial
        while (size := int(_KEPT_SHARE * trial.size)) >= self.smallest:
            smaller = self._try(size, _LAST_EFFORT)
            if not self._passes(smaller, max_loss):
                break
            trial = smaller
        return trial

    def _sizes(self, max_loss: float) -> Iterator[int]:
        """Doubles the size while the goal is far, and takes smaller steps near it."""
        limit = self._largest_size()
        size = min(self.smallest, limit)
        while size:
            yield size
            if size == limit or self._is_hopeless(max_loss, limit):
                return
            growth = np.clip(self.trials[-1].loss.excess(max_loss), 1.2, 2.0)
            size = math.ceil(growth * size) if 1.2 * growth * size < limit else limit

    def _largest_size(self) -> int:
        """Beyond this, the result would not even be half the size of the exact model."""
        vectors = self.fitted.svm.support_vectors_
        stored = vectors.nnz if is_sparse(vectors) else vectors.size
        return int(
            min(
                vectors.shape[0] // 2,
                max(stored // max(2 * len(self.space.columns), 1), 1),
                _MOST_VECTORS,
            )
        )

    def _is_hopeless(self, max_loss: float, limit: int) -> bool:
        """Whether the loss, falling as a power of the size, would still be too large at `limit`."""
        last = self.trials[-1]
        smaller = [t for t in self.trials if 4 * t.size <= last.size and t.loss.overall]
        if last.size < 128 or not smaller:
            return False
        earlier = smaller[-1]
        quadruplings = math.log(limit / last.size, last.size / earlier.size)
        expected = last.loss.overall * (last.loss.overall / earlier.loss.overall) ** quadruplings
        return bool(expected > 1.2 * max_loss)

    def _try(self, size: int, effort: int) -> Trial:
        if size > len(self.centres):
            self.centres.grow(size)
        else:
            self.centres.prune(size)
        self.centres.move(effort)
        expansion = self.centres.expansion()
        loss = self._loss(expansion, self.rows.held_out, self.held_out_answers)
        self.trials.append(Trial(expansion, loss))
        return self.trials[-1]

    def _outputs(self, expansion: Expansion, rows: Data) -> Floats:
        run = self.fitted.svm._run()
        table = _core.gram(self.kernel, as_table(expansion.vectors), as_table(rows), run)
        return expansion.coefficients @ table + expansion.intercepts[:, None]

    def _loss(self, expansion: Expansion, rows: Data, exact: Data) -> Loss:
        """`exact` is the exact model's predictions for the rows."""
        svm, outputs = self.fitted.svm, self._outputs(expansion, rows)
        if self.fitted.task == "values":
            exact = exact.T.reshape(outputs.shape)
            errors, variances = ((outputs - exact) ** 2).mean(axis=1), exact.var(axis=1)
            return Loss(float((errors / np.where(variances > 0, variances, 1.0)).max()), 0.0)
        if self.fitted.task == "outliers":
            found = np.where(outputs[0] >= 0, 1, -1)
        elif len(outputs) == 1:
            found = svm.classes_[(outputs[0] > 0).astype(np.intp)]
        else:
            found = svm.classes_[self.present[outputs.argmax(axis=0)]]
        changed, classes = found != exact, np.unique(exact, return_inverse=True)[1]
        lost = np.maximum(np.bincount(classes, changed) - 1, 0) / np.bincount(classes)
        return Loss(float(changed.mean()), float(lost.max()))

    def sigmoids(self, expansion: Expansion) -> Floats:
        """A slope and an offset for each output, which give the exact model's probabilities."""
        wanted = self.fitted.svm.predict_proba(self.rows.real).T[self.present]
        return matching_sigmoids(self._outputs(expansion, self.rows.real), wanted)
