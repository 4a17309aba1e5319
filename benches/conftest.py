"""Options and closing tables of the comparison with the peers."""

from collections import defaultdict

import pytest
from scipy.stats import gmean

TABLES = defaultdict(list)


def pytest_addoption(parser):
    parser.addoption(
        "--data", help="a folder of the real data sets; without it, only generated data"
    )
    parser.addoption("--peer-limit", type=float, default=300, help="seconds for a peer's fit")
    parser.addoption("--peer", action="append", help="compare with this peer only; repeatable")
    parser.addoption("--scaling", action="store_true", help="run the slow scaling benchmarks too")


@pytest.fixture
def data(request):
    """Returns the data folder for a workload, and skips if it needs one that was not given."""

    def folder(workload):
        if isinstance(workload.source, str) and not request.config.getoption("--data"):
            pytest.skip("needs --data")
        return request.config.getoption("--data")

    return folder


@pytest.fixture
def report():
    """Adds a row to a closing table. Columns whose name ends in "ratio" get a geometric mean."""
    return lambda table, row: TABLES[table].append(row)


def pytest_terminal_summary(terminalreporter):
    def cell(value):
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    for title, rows in TABLES.items():
        columns = list(rows[0])
        means = {
            name: gmean([row[name] for row in rows]) for name in columns if name.endswith("ratio")
        }
        lines = [columns, ["---"] * len(columns), *([*map(cell, row.values())] for row in rows)]
        if means:
            lines.append(["geometric mean", *(cell(means.get(name, "")) for name in columns[1:])])
        terminalreporter.section(title)
        for line in lines:
            terminalreporter.write_line(f"| {' | '.join(line)} |")
