"""What a scorer receives in place of a fold's model."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from sklearn.utils import get_tags

from .._bridge.records import Data


class Replay:
    """It returns what the core has already computed for the held-out rows.

    If a scorer asks for anything else, a real model is fitted on the fold, and answers.
    """

    def __init__(
        self,
        template: Any,
        refit: Callable[[], Any],
        held_out: Data,
        answers: Mapping[str, Any],
    ) -> None:
        """`answers` holds each method's result on the `held_out` rows, and perhaps "classes_"."""
        self._template, self._refit = template, refit
        self._held_out, self._answers = held_out, answers

    def __sklearn_tags__(self) -> Any:
        return get_tags(self._template)

    @cached_property
    def _real(self) -> Any:
        return self._refit()

    def __getitem__(self, step: Any) -> Any:
        return self._real[step]

    def __getattr__(self, name: str) -> Any:
        # A scorer probes for methods, which must not cost a fit if there are none.
        is_method = name in ("predict", "predict_proba", "predict_log_proba", "decision_function")
        if name[0] == "_" or (is_method and not hasattr(self._template, name)):
            raise AttributeError(name)
        if not is_method:
            return self._answers[name] if name in self._answers else getattr(self._real, name)

        def method(X: Data) -> Any:
            is_known = X is self._held_out and name in self._answers
            return self._answers[name] if is_known else getattr(self._real, name)(X)

        # scikit-learn's scorers tell the methods apart by this.
        method.__name__ = name
        return method
