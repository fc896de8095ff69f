"""The memory ownership of `Returns`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pbo_core.returns import Returns


def test_replace_with_unchanged_values_does_not_copy_matrix():
    returns = Returns(np.eye(2), ("a", "b"), pd.RangeIndex(1, 3), "return", 252)
    assert np.shares_memory(replace(returns, notes=("A note.",)).values, returns.values)
