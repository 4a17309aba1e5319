"""The package needs its extras only for the modules that use them."""

import subprocess
import sys
import tomllib
from pathlib import Path

WITHOUT_EXTRAS = """
import pydoc, sys
sys.modules.update(matplotlib=None, dask=None, distributed=None)
import svmrs
from svmrs import *
print(pydoc.plain(pydoc.render_doc(svmrs)))
for name in "dask", "plot":
    try:
        getattr(svmrs, name)
    except ModuleNotFoundError as error:
        print(error)
"""


def test_without_extras_help_works_and_their_modules_name_them():
    command = [sys.executable, "-X", "utf8", "-c", WITHOUT_EXTRAS]
    shown = subprocess.check_output(command, encoding="utf-8", timeout=300)
    assert "class SVC(" in shown
    assert "{running}" not in shown
    assert "pip install 'svmrs[dask]'" in shown
    assert "pip install 'svmrs[plot]'" in shown


def test_the_notices_name_every_crate_that_the_manifest_links():
    root = Path(__file__).parents[1]
    crates = tomllib.loads((root / "Cargo.toml").read_text("utf-8"))["dependencies"]
    lines = (root / "THIRD-PARTY-NOTICES").read_text("utf-8").splitlines()
    assert not set(crates) - {line.split(" ")[0] for line in lines}, "run `make notices`"
