"""diagnose, and the record that it returns."""

import html
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._bridge.records import Data, Floats
from .findings import Finding, find
from .fitted import Fitted
from .margins import Margins, class_numbers, pinball

# Each task's roles, in order of increasing slack.
_ROLES = {
    "classes": ("outside margin", "on margin", "inside margin", "misclassified"),
    "values": ("inside tube", "on tube", "outside tube"),
    "outliers": ("inlier", "on boundary", "outlier"),
    "quantile": ("below", "on quantile", "above"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """How a model sits on its training data. It prints as a report, and as a table in a notebook.

    With several classes, a row's slack is its worst over the machines, and the objectives are sums.

    Attributes
    ----------
    estimator : str
        The SVM's class and kernel.
    findings : tuple of Finding
        The likely faults, each with a ``code``, a ``message`` and a ``remedy``.
    margin_widths : ndarray of shape (n_machines,)
        2 / ‖w‖ in the kernel's feature space; NaN if an indefinite kernel leaves it undefined.
        For regression it is the tube's width 2ε, and for one class the distance ρ / ‖w‖ from the
        origin, or an SVDD's radius. ``margin_width`` is the narrowest.
    slack : ndarray of shape (n_samples,)
        How far each row is on the wrong side of its margin, tube or boundary. For QuantileSVR
        it is the pinball loss.
    roles : ndarray of str of shape (n_samples,)
        "outside margin", "on margin", "inside margin" or "misclassified"; for regression "inside
        tube", "on tube" or "outside tube"; for one class "inlier", "on boundary" or "outlier";
        for QuantileSVR "below", "on quantile" or "above".
    role_counts : dict
        The number of rows in each role.
    hinge_loss : float
        The mean slack, weighted by ``sample_weight``.
    primal_objective, dual_objective : float
        The optimum lies between them. ``duality_gap`` is their difference.
    n_support : int
        The rows that are support vectors.
    support_share : float
        Their share of the rows whose weight is not zero.
    leave_one_out_bound : float
        Their share of ``sample_weight``. Leaving out any other row changes nothing, so this bounds
        the leave-one-out rate of errors, of rows outside the tube, or of outliers.
    nu_bounds : (float, float) or None
        For a model with ``nu``, the weighted shares of margin errors and of support vectors,
        between which nu lies; the tightest over the machines. None after a sampler.
    """

    __module__ = "svmrs"  # Pickles name it, so it must not follow this file.
    estimator: str
    findings: tuple[Finding, ...]
    margin_widths: Floats
    slack: Floats
    roles: NDArray[np.str_]
    role_counts: dict[str, int]
    hinge_loss: float
    primal_objective: float
    dual_objective: float
    n_support: int
    support_share: float
    leave_one_out_bound: float
    nu_bounds: tuple[float, float] | None

    @property
    def margin_width(self) -> float:
        return float(np.fmin.reduce(self.margin_widths))

    @property
    def duality_gap(self) -> float:
        return self.primal_objective - self.dual_objective

    def _title(self) -> str:
        return f"{self.estimator} on {len(self.slack):,} rows"

    def _table(self) -> list[tuple[str, str]]:
        machines, tube = len(self.margin_widths), "on tube" in self.role_counts
        narrowest = f" (the narrowest of {machines})" if machines > 1 else ""
        width = "undefined" if np.isnan(self.margin_width) else f"{self.margin_width:.4g}"
        width_name, loss_name = (
            ("tube width", "mean slack") if tube else ("margin width", "hinge loss")
        )
        if self.estimator.startswith("SVDD"):
            width_name = "radius"
        elif "on quantile" in self.role_counts:
            width_name, loss_name = "tube width", "pinball loss"
        table = [
            (width_name, width + narrowest),
            *((role, f"{count:,}") for role, count in self.role_counts.items()),
            (loss_name, f"{self.hinge_loss:.4g}"),
            ("primal objective", f"{self.primal_objective:.7g}"),
            ("dual objective", f"{self.dual_objective:.7g}"),
            ("support vectors", f"{self.n_support:,} ({self.support_share:.1%})"),
            ("leave-one-out bound", f"{self.leave_one_out_bound:.1%}"),
        ]
        if self.nu_bounds:
            text = "margin errors {:.1%} <= nu <= support vectors {:.1%}".format(*self.nu_bounds)
            table.append(("nu's bounds", text))
        return table

    def __repr__(self) -> str:
        lines = [self._title(), *(f"  {name:21}{value}" for name, value in self._table())]
        lines.append("Findings" if self.findings else "No findings")
        for finding in self.findings:
            for mark, text in (("  * ", finding.message), ("    ", finding.remedy)):
                lines += textwrap.wrap(text, 80, initial_indent=mark, subsequent_indent="    ")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        text, left = html.escape, 'style="text-align: left"'
        rows = "".join(
            f"<tr><th {left}>{text(name)}</th><td {left}>{text(value)}</td></tr>"
            for name, value in self._table()
        )
        items = "".join(
            f"<li>{text(finding.message)} <em>{text(finding.remedy)}</em></li>"
            for finding in self.findings
        )
        # The CSS classes keep a notebook from reading dollar signs in names as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><strong>{text(self._title())}</strong>'
            f"<table>{rows}</table>{f'<ul>{items}</ul>' if items else '<p>No findings</p>'}</div>"
        )


def diagnose(model: Any, X: Data, y: Data = None, sample_weight: Data = None) -> Diagnosis:
    """Measure how a fitted model sits on its training data, and name its likely faults.

    Parameters
    ----------
    model : estimator
        A fitted svmrs estimator, or a Pipeline or search that ends in one.
    X, y, sample_weight
        What it was fitted with, in the same order. One class needs no y. If the Pipeline has a
        sampler, such as imbalanced-learn's, these are the rows before resampling.

    Returns
    -------
    Diagnosis
    """
    fitted = Fitted(model)
    fitted.check_fit_is_known("diagnose")
    svm, seen = fitted.svm, fitted.transform(X)
    margins = Margins(fitted, seen, y, sample_weight)
    if fitted.has_support and not fitted.resampled:
        _check_training_data(margins, seen)
    shortfall, weights, support = margins.shortfall, margins.weights, margins.support()
    ranks = (shortfall >= -margins.tolerance).astype(np.intp) + (shortfall > margins.tolerance)
    predictions = None
    if fitted.task == "classes":
        predictions = class_numbers(fitted, svm.predict(seen))
        ranks[predictions != margins.targets] = 3
    elif fitted.task == "outliers":
        ranks[shortfall > 0] = 2
    roles, slack = _ROLES[fitted.task], np.maximum(shortfall, 0)
    if fitted.quantile is not None:
        residuals = margins.residuals()
        roles, slack = _ROLES["quantile"], pinball(residuals, fitted.quantile)
        ranks[residuals < -margins.tolerance] = 0
    n_support, share = len(support), len(support) / np.count_nonzero(weights)
    bound = weights[support].sum() / weights.sum()
    if fitted.has_support and fitted.resampled:
        # The sampler's rows are gone, but the SVM has kept their number and its support vectors.
        n_support = len(svm.support_)
        share = bound = n_support / svm.shape_fit_[0]
    has_nu_bounds = "nu" in fitted.parameters and not fitted.resampled
    return Diagnosis(
        estimator=type(svm).__name__ + (f" ({fitted.kernel} kernel)" if fitted.has_support else ""),
        findings=tuple(find(margins, seen, fitted.names(X), predictions, share)),
        margin_widths=_widths(margins),
        slack=slack,
        roles=np.array(roles)[ranks],
        role_counts={role: int((ranks == rank).sum()) for rank, role in enumerate(roles)},
        hinge_loss=float(np.average(slack, weights=weights)),
        primal_objective=float(svm.objective_),
        dual_objective=float(svm.objective_ - svm.duality_gap_),
        n_support=n_support,
        support_share=float(share),
        leave_one_out_bound=float(bound),
        nu_bounds=_nu_bounds(margins) if has_nu_bounds else None,
    )


def _check_training_data(margins: Margins, X: Data) -> None:
    model = margins.model
    if not model.holds_support(X):
        hint = " (a step such as TargetEncoder transforms them differently in fit)"
        raise ValueError(
            "diagnose needs the rows that the SVM was fitted on, in the same order, but X does not "
            f"have its support vectors{hint if model.steps else ''}; for held-out rows use score"
        )
    if (
        model.task == "classes"
        and (margins.targets[margins.support()] != model.own_classes()).any()
    ):
        raise ValueError("diagnose needs the y that the model was fitted on, but its labels differ")


def _widths(margins: Margins) -> Floats:
    model = margins.model
    if model.task == "values":
        return np.array([2 * margins.epsilon])
    if (radius := model.core.radius()) is not None:
        return np.array([radius])
    if model.kernel == "linear":
        normals = model.hyperplanes()
        squares = (normals**2).sum(axis=1)
        if margins.is_joint():
            # A class's margin is narrowest against the class whose weights are farthest away.
            squares = (squares[:, None] + squares - 2 * normals @ normals.T).max(axis=1)
    else:
        # ‖w‖² = βᵀKβ, and Kβ is the support vectors' decision values less the intercept.
        svm = model.svm
        if model.resampled and len(svm.support_):
            outputs = model.decisions(svm.support_vectors_) - svm.intercept_
        else:
            outputs = margins.decisions[svm.support_] - svm.intercept_
        squares = model.coefficients().multiply(outputs.T).sum(axis=1)
    height = 2.0 if model.task == "classes" else np.maximum(-model.svm.intercept_, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        widths: Floats = height / np.sqrt(squares)
    return widths


def _nu_bounds(margins: Margins) -> tuple[float, float]:
    model, weights = margins.model, margins.weights
    if model.task == "classes":
        weights = weights * model.svm.class_weight_[margins.targets]
    supporting = model.coefficients().astype(bool) @ weights[model.svm.support_]
    lower, upper = 0.0, 1.0
    for (rows, shortfall), support in zip(margins.constraints(), supporting, strict=True):
        # A pair with a class that had no weight is not fitted.
        if support:
            total = weights[rows].sum()
            lower = max(lower, weights[rows[shortfall > margins.tolerance]].sum() / total)
            upper = min(upper, support / total)
    return float(lower), float(upper)
