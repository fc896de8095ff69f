import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from pbo_core import InputError
from pbo_core.config.settings import ReadOptions
from pbo_core.io import Upload, load_table, read_returns
from tests.io.helpers import (
    assert_returns_match_frame,
    join_notes,
    make_returns_frame,
    write_to_upload,
)

FRAME = make_returns_frame()


def test_workbook_yields_first_numeric_or_requested_sheet():
    def write_workbook(stream):
        with pd.ExcelWriter(stream, engine="openpyxl") as writer:
            pd.DataFrame({"About": ["A sweep"]}).to_excel(writer, sheet_name="Cover", index=False)
            FRAME.to_excel(writer, sheet_name="Net", startrow=3, startcol=2)
            (2 * FRAME).to_excel(writer, sheet_name="Gross")

    file = write_to_upload(write_workbook, "book.xlsx")
    assert load_table(file, ReadOptions()).sheet_names == ("Cover", "Net", "Gross")
    assert "'Net', one of 3 sheets" in join_notes(read_returns(file))
    assert_returns_match_frame(read_returns(file), FRAME)
    assert_returns_match_frame(read_returns(file, sheet="Gross"), 2 * FRAME)


def test_pickle_raises_without_loading():
    object_array_file = write_to_upload(lambda stream: np.save(stream, np.array([[{}]]), allow_pickle=True), "a.npy")
    for file in (object_array_file, write_to_upload(FRAME.to_pickle, "a.pkl")):
        with pytest.raises(InputError, match="pickle"):
            read_returns(file)


def test_csv_does_not_import_other_format_libraries(tmp_path):
    FRAME.to_csv(tmp_path / "a.csv")
    code = "import sys, pbo_core; pbo_core.read_returns(sys.argv[1]); print(*sys.modules)"
    imported_modules = subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.csv"], text=True).split()
    assert not {"lxml", "openpyxl", "python_calamine", "pyarrow.parquet"}.intersection(imported_modules)


@pytest.mark.parametrize("data", [b"%PDF-1.4 1 0 obj", b"MATLAB 5.0 MAT-file", b"\x89HDF\0\0\x81", b'{"a": [1, 2]}'])
def test_unsupported_format_error_lists_supported_formats(data):
    with pytest.raises(InputError, match="xlsx, Parquet, Feather or npy"):
        read_returns(Upload("results", data))
