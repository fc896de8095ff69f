import gzip
import io

import numpy as np
import pytest

from pbo_core import InputError
from pbo_core.io import Upload, read_returns
from pbo_core.io.sources import limits
from tests.io.helpers import (
    make_returns_frame,
    make_text_upload,
    read_returns_from_text,
    write_to_upload,
)
from tests.io.platform_exports import make_freqtrade_json, make_mt5_html, make_trades, make_zip_upload

FRAME = make_returns_frame()


def test_declared_size_over_limit_raises():
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**8, 10**4)})
    ragged_file = make_text_upload("a," * 50_000 + "a\n" + "1\n" * 5_000)
    for source in (Upload("a.npy", header.getvalue()), np.broadcast_to(0.0, (10**8, 10**4)), ragged_file):
        with pytest.raises(InputError, match="limit is 200,000,000 cells"):
            read_returns(source)
    with pytest.raises(InputError, match="limit is 100,000"):
        read_returns(np.broadcast_to(0.0, (2, 100_001)))


def test_file_or_archive_over_size_limit_raises(monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 1000)
    for file in (make_zip_upload({"a.csv": FRAME.to_csv()}), write_to_upload(FRAME.to_excel, "a.xlsx")):
        with pytest.raises(InputError, match="unpacks to"):
            read_returns(file)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="limit is 1,000"):
        read_returns_from_text(FRAME.to_csv())


def test_workbook_dimension_over_limit_raises_before_loading(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 1000)
    monkeypatch.delattr("python_calamine.CalamineWorkbook.from_filelike")
    with pytest.raises(InputError, match="81 rows of 104 cells"):
        read_returns(write_to_upload(lambda stream: FRAME.to_excel(stream, startcol=100), "a.xlsx"))


def test_nesting_over_limit_raises():
    nested_zip = make_freqtrade_json({"a": make_trades()})
    for _ in range(4):
        nested_zip = make_zip_upload({nested_zip.name: nested_zip.data})
    nested_html = b"<html><table>" + b"<tr><td>1</td></tr>" * 9 + b"<tr><td>" + b"<div>" * 5000
    nested_json = b'{"strategy": {"trades": ' + b"[" * 200_000
    for file, message in (
        (nested_zip, "4 archives deep"),
        (Upload("a.html", nested_html), "depth"),
        (Upload("a.json", nested_json), "Stack overflow"),
    ):
        with pytest.raises(InputError, match=message):
            read_returns(file)


def test_report_or_compressed_file_over_limit_raises(monkeypatch):
    result = make_freqtrade_json({"a": make_trades()})
    with pytest.raises(InputError, match="limit is 200,000,000 cells"):
        read_returns_from_text("<table><tr>" + "<td colspan=9999>" * 50 + "<tr><td>1" * 1000)
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 2 * len(result.data))
    inner_zip = make_zip_upload({"a.json": result.data}).data
    for file in (
        Upload("a.csv.gz", gzip.compress(b"0" * 99_999)),
        make_zip_upload({f"{number}.zip": inner_zip for number in range(3)}),
    ):
        with pytest.raises(InputError, match="unpacks to"):
            read_returns(file)
    monkeypatch.setattr(limits, "MAX_DOCUMENT_BYTES", 1000)
    for file in (result, make_mt5_html(make_trades())):
        with pytest.raises(InputError, match="limit for JSON and HTML"):
            read_returns(file)
