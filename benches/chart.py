"""Draws the README's speed chart from the table that `sweep.py` writes."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

GROUPS = {
    "SVC, NuSVC": ("#0072b2", "o"),
    "SVR, NuSVR": ("#e69f00", "s"),
    "OneClassSVM": ("#cc79a7", "D"),
    "LinearSVC, LinearSVR": ("#009e73", "^"),
}


def draw(cases):
    figure, axes = plt.subplots(figsize=(7.5, 4.2), layout="constrained")
    for label, (colour, marker) in GROUPS.items():
        group = cases[cases.estimator.isin(label.split(", "))]
        axes.scatter(group.peer_seconds, group.ratio, 18, colour, marker=marker, label=label, lw=0)
    median = cases.ratio.median()
    for ratio, style, text in (1, "-", "equal speed"), (median, "--", f"median {median:.1f}×"):
        axes.axhline(ratio, color="0.3", linestyle=style, linewidth=0.8, zorder=0)
        axes.text(1.01, ratio, text, transform=axes.get_yaxis_transform(), va="center")
    axes.set(xscale="log", yscale="log", ylim=(0.8 * min(1, cases.ratio.min()), 24))
    axes.set_yticks([1, 2, 5, 10, 20], ["1×", "2×", "5×", "10×", "≥ 20×"])
    axes.xaxis.set_major_formatter(lambda s, _: f"{s:g} s" if s >= 1 else f"{1000 * s:g} ms")
    axes.minorticks_off()
    axes.set_title(f"{len(cases)} random problems, one point each", loc="left")
    axes.set_xlabel("Fit time of the faster of scikit-learn and intelex")
    axes.set_ylabel("How many times as fast svmrs is")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(GROUPS), frameon=False, handletextpad=0)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", default="sweep.csv")
    parser.add_argument(
        "image", nargs="?", default=Path(__file__).parents[1] / "docs/images/sweep.png"
    )
    options = parser.parse_args()
    draw(pd.read_csv(options.table).dropna(subset="ratio")).savefig(options.image, dpi=110)
