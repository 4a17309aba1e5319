"""Draws docs/images/ratios.png from the fit ratios in docs/benchmarks.md."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"

ratios, column = {}, None
for line in (DOCS / "benchmarks.md").read_text("utf-8").splitlines():
    cells = [cell.strip() for cell in line.strip("|").split("|")]
    if "fit ratio" in cells or not line.startswith("|"):
        column = cells.index("fit ratio") if "fit ratio" in cells else None
    elif column and cells[0] not in ("---", "geometric mean"):
        ratios[cells[0]] = float(cells[column])

names = sorted(ratios, key=ratios.get)
figure, axes = plt.subplots(figsize=(7, 0.5 + 0.18 * len(names)), layout="constrained")
bars = axes.barh(names, [ratios[name] - 1 for name in names], left=1, color="#3572a5")
axes.bar_label(bars, [f"{ratios[name]:.3g}×" for name in names], padding=3, fontsize=8)
axes.set(xscale="log", xlim=(min(1, *ratios.values()), 2 * max(ratios.values())), ymargin=0.01)
axes.set_xlabel("the fastest peer's fit time over svmrs's")
axes.xaxis.set_major_formatter("{x:g}×")
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(DOCS / "images" / "ratios.png", dpi=110)
