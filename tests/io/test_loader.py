import numpy as np
import pandas as pd
import pytest

from pbo_core import InputError
from pbo_core.io import read_returns
from tests.io.helpers import (
    assert_returns_match_frame,
    make_returns_frame,
    make_text_upload,
)
from tests.io.platform_exports import make_zip_upload

FRAME = make_returns_frame()


def test_files_with_same_columns_yield_result_column_only():
    files = {f"{name}/out.csv": pd.DataFrame({"size": 3.5, "Return": run}).to_csv() for name, run in FRAME.items()}
    returns = read_returns(make_zip_upload(files))
    assert returns.names == ("rule a/out", "rule b/out", "rule c/out")
    assert_returns_match_frame(returns, FRAME)


def test_files_join_on_dates_and_errors_name_the_file():
    full_file, shorter_file = (
        make_text_upload(FRAME.iloc[:, :2].to_csv(), "a.csv"),
        make_text_upload(FRAME.iloc[:9:-1, 2].to_csv(), "b.csv"),
    )
    assert_returns_match_frame(read_returns([full_file, shorter_file]), FRAME[10:])
    with pytest.raises(InputError, match=r"c\.csv: The file is empty"):
        read_returns([full_file, make_text_upload("", "c.csv")])
    with pytest.raises(InputError, match="cannot be matched"):
        read_returns([full_file, make_text_upload(FRAME.to_csv(index=False), "c.csv")])


def test_read_returns_shares_no_memory_with_source():
    array = np.ascontiguousarray(FRAME)
    for source in (array, pd.DataFrame(array, copy=False), pd.Series(array.ravel(), copy=False)):
        assert not np.shares_memory(read_returns(source).values, array)
    assert array.flags.writeable


def test_default_names_sort_in_column_order():
    names = read_returns(np.random.default_rng(0).normal(size=(8, 1200)), "pnl").names
    assert (names[0], list(names)) == ("c0001", sorted(names))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("no such file.csv", "Cannot open"),
        ([], "no data files"),
        ({"a", "b"}, "set cannot be read"),
        (np.zeros((2, 2, 2)), "shape"),
        (np.zeros((0, 3)), "no rows"),
        (np.zeros((3, 0)), "No candidates"),
        (np.zeros((1, 3)), "at least two"),
        (np.full((3, 3), np.nan), "Every cell is empty"),
        (np.array([[0.1, 0.2], [0.1, np.inf]]), "row 2, column 'c002' holds 'inf'"),
        (pd.DataFrame(), "no columns"),
        (FRAME[:0], "no rows"),
    ],
    ids=range(11),
)
def test_invalid_source_raises(source, message):
    with pytest.raises(InputError, match=message):
        read_returns(source)


def test_large_multi_block_frame_preserves_cell_positions():
    cells = np.random.default_rng(0).normal(0, 0.01, (4_100, 1_003))
    blocks = pd.DataFrame(cells[:, :300]), pd.DataFrame(cells[:, 300:])
    assert np.array_equal(read_returns(pd.concat(blocks, axis=1, ignore_index=True)).values, cells)
