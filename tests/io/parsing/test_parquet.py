import io

import numpy as np
import pandas as pd
import pytest
from pyarrow.parquet import ParquetFile

from pbo_core.io.parsing import parquet
from tests.matrices import make_noise_matrix

GRID = pd.MultiIndex.from_product([[5, 10, 20], ["a", "b", "c", "d"]], names=["fast", "kind"])
FRAME_TRANSFORMS = {
    "dated": lambda frame: frame,
    "timezone": lambda frame: frame.tz_localize("Asia/Tokyo"),
    "range index": lambda frame: frame.set_axis(pd.RangeIndex(3, 43)),
    "two index levels": lambda frame: frame.set_index(pd.Index(range(40), name="bar"), append=True),
    "parameters": lambda frame: frame.set_axis(GRID, axis=1),
    "missing values": lambda frame: frame.mask(frame > 0.01),
    "a date column": lambda frame: frame.reset_index(),
    "single precision": lambda frame: frame.astype(np.float32),
}


@pytest.mark.parametrize("name", list(FRAME_TRANSFORMS))
def test_chunked_read_matches_pandas(name, monkeypatch):
    monkeypatch.setattr(parquet, "MAX_CHUNK_CELLS", 200)
    data = FRAME_TRANSFORMS[name](make_noise_matrix(40, 12)).to_parquet()
    pd.testing.assert_frame_equal(
        parquet.read_parquet_frame(ParquetFile(io.BytesIO(data))), pd.read_parquet(io.BytesIO(data))
    )
