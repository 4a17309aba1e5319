"""Every example and every Python block of the manual runs, and the reference is complete."""

import inspect
import re
import runpy
import sys
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import svmrs

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
OUTPUT = re.compile(r"\s*```text\n(.*?)```", re.DOTALL)
"""A text block directly after a Python block shows what that prints."""
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def drawn(monkeypatch, tmp_path):
    """Runs in an empty folder with no display, and lists the figures that were shown."""
    figures = []

    def show():
        for figure in map(plt.figure, plt.get_fignums()):
            figure.canvas.draw()
            figures.append(figure)

    plt.switch_backend("Agg")
    monkeypatch.setattr(plt, "show", show)
    monkeypatch.chdir(tmp_path)
    yield figures
    plt.close("all")


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_prints_or_draws(path, drawn, capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "argv", [str(path)])
    runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out or drawn
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "path", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=lambda p: p.name
)
def test_a_page_runs_from_top_to_bottom(path, capsys):
    text, names = path.read_text("utf-8"), {"__name__": "__main__"}
    blocks = list(BLOCK.finditer(text))
    assert len(blocks) == text.count("```python")
    for block in blocks:
        # The padding makes a traceback point to the line of the page.
        code = "\n" * text.count("\n", 0, block.start(2)) + textwrap.dedent(block[2])
        exec(compile(code, str(path), "exec"), names)
        printed = capsys.readouterr().out
        if shown := OUTPUT.match(text, block.end()):
            assert printed == shown[1]


@pytest.mark.parametrize(
    "module", [svmrs, svmrs.dask, svmrs.kernels, svmrs.model_selection, svmrs.plot]
)
def test_the_reference_has_every_name_with_its_defaults(module):
    text = (ROOT / "docs/api.md").read_text("utf-8").replace('"', "'")
    for name in module.__all__:
        assert re.search(rf"`{name}[`(]", text)
        if callable(value := getattr(module, name)):
            for key, parameter in inspect.signature(value).parameters.items():
                assert (
                    parameter.default is parameter.empty or f"{key}={parameter.default!r}" in text
                )
