"""Advice for diagnose's findings, which names only parameters that the fitted model has."""

from .fitted import Fitted


def one_of(*actions: str | None) -> str:
    """A sentence that offers each action that applies. None stands for one that does not."""
    text = ", or ".join(action for action in actions if action)
    return f"{text[0].upper()}{text[1:]}."


def scale_columns(model: Fitted, *, sparse: bool) -> str | None:
    if not model.reads_columns:
        return None
    # Centring would fill a sparse matrix, and some kernels refuse negative values.
    if model.spec and model.spec.needs_nonnegative:
        scaler = "MaxAbsScaler" if sparse else "MinMaxScaler"
    else:
        scaler = "StandardScaler(with_mean=False)" if sparse else "StandardScaler"
    return f"put a {scaler} before the model in a Pipeline"


def regularise_less(model: Fitted) -> str:
    return "raise C" if "C" in model.parameters else "lower nu"


def regularise_more(model: Fitted) -> str:
    return "lower C" if "C" in model.parameters else "raise nu"


def more_flexible_kernel(model: Fitted) -> str:
    """How to let the model follow finer detail."""
    if not model.reads_columns:
        return "use a kernel whose values differ more between rows"
    if not model.has_support:
        return f"use {'SVC' if model.task == 'classes' else 'SVR'} with the 'rbf' kernel"
    if model.kernel == "composite":
        return "raise gamma in a part of the kernel" if _has_gamma(model) else "add an RBF part"
    if model.kernel in ("tanimoto", "intersection"):
        return "use the 'chi2' kernel"
    if model.kernel == "sigmoid" or not _has_gamma(model):
        return "use the 'rbf' kernel"
    if model.kernel == "poly":
        # With coef0 = 0, gamma only scales the kernel, and the lower powers are missing.
        return "raise gamma or degree" if model.spec and model.spec.coef0 else "set coef0=1"
    return "lower sigma" if _has_sigma(model) else "raise gamma"


def smoother_kernel(model: Fitted) -> str | None:
    """How to make the model follow less detail. No kernel is smoother than the linear one."""
    if not model.reads_columns:
        return "use a wider kernel, under which more rows are alike"
    if model.kernel == "linear":
        return None
    if not _has_gamma(model):
        return "use the 'rbf' kernel"
    if model.kernel == "composite":
        return "lower gamma in a part of the kernel"
    if model.kernel == "poly":
        return "lower degree"
    return "raise sigma" if _has_sigma(model) else "lower gamma"


def _has_gamma(model: Fitted) -> bool:
    return model.spec is not None and model.spec.has_gamma


def _has_sigma(model: Fitted) -> bool:
    return getattr(model.parameters["kernel"], "sigma", None) is not None
