import os
import sys
from pathlib import Path

import pytest

from mdpkit.foundations import compiling

DATA = Path(__file__).parents[2] / "shared" / "data"

# Test what large models run. `test_compiling.py` checks that the interpreter gives the same bits.
compiling.PATIENCE = 0.0
os.environ["MPLBACKEND"] = "agg"  # no windows


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(scope="session")
def data():
    """The folder of public models and their answers, which is kept beside the checkout."""
    if not DATA.is_dir():
        pytest.skip("the public data is not beside the checkout")
    return DATA
