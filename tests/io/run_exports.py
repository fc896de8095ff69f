"""Test data with one file per run, and a helper that captures the ambiguity of a source."""

import numpy as np
import pandas as pd
import pytest

from pbo_core import AmbiguousInputError
from pbo_core.io import read_returns
from tests.io.helpers import make_returns_frame, make_text_upload

FRAME = make_returns_frame(120)
MARKET = make_returns_frame(120, 1, seed=9)["rule a"]
PRICE = 50 * (1 + MARKET).cumprod()
COST = pd.Series(np.linspace(1e-4, 5e-4, 120), FRAME.index)


def make_run_uploads(make_columns):
    """Return one CSV upload per column of `FRAME`, with the columns that `make_columns` derives from it."""
    return [
        make_text_upload(pd.DataFrame(make_columns(run_returns)).to_csv(), f"{name}.csv")
        for name, run_returns in FRAME.items()
    ]


def compound_equity(run_returns):
    return 1000 * (1 + run_returns).cumprod()


def get_ambiguity_error(source, **options):
    with pytest.raises(AmbiguousInputError) as raised:
        read_returns(source, **options)
    return raised.value
