"""The probabilities of the classifiers."""

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._bridge.records import Data, Floats
from .._device.rows import beside, for_scoring


class CalibratedMixin(ClassifierMixin):
    """A classifier that has probabilities if it is fitted with ``probability=True``."""

    probability: bool
    random_state: int | np.random.RandomState | None

    def _probabilities(self, X: Data) -> Floats:
        raise NotImplementedError

    def _calibration_seed(self) -> int | None:
        return check_random_state(self.random_state).randint(2**31) if self._calibrates() else None

    def _calibrates(self) -> bool:
        return bool(self.probability) and not isinstance(self.probability, str)

    def _has_probabilities(self) -> bool:
        if not (self._calibrates() or len(getattr(self, "probA_", ()))):
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Data) -> Floats:
        """Return the (n_samples, n_classes) probabilities. It needs ``probability=True``."""
        check_is_fitted(self)
        if not len(getattr(self, "probA_", ())):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return beside(X, self._probabilities(X))

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Data) -> Floats:
        """Return the logarithm of predict_proba."""
        with np.errstate(divide="ignore"):
            return beside(X, np.log(self.predict_proba(for_scoring(X))))
