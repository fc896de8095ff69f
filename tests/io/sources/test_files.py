import pandas as pd

from pbo_core.io import read_returns
from tests.io.helpers import (
    assert_returns_match_frame,
    make_equity_frame,
    make_returns_frame,
)
from tests.io.platform_exports import make_zip_upload

FRAME = make_returns_frame()


def test_directory_zip_and_list_yield_one_candidate_per_file(tmp_path):
    curves = make_equity_frame(FRAME).set_axis(["run2", "run10", "run11"], axis=1)
    files = {f"{name}.csv": pd.DataFrame({"Balance": 1, "Equity": curve}).to_csv() for name, curve in curves.items()}
    unrelated_files = {".hidden.csv": "x", "chart.png": "x"}
    for name, text in (files | unrelated_files).items():
        (tmp_path / name).write_text(text)
    for source in (tmp_path, make_zip_upload(files | unrelated_files), [str(tmp_path / name) for name in files]):
        returns = read_returns(source)
        assert returns.names == ("run2", "run10", "run11")
        assert_returns_match_frame(returns, FRAME)


def test_gzip_file_is_read_alone_or_in_directory(tmp_path):
    for name, run in FRAME.items():
        run.to_csv(tmp_path / f"{name}.csv.gz")
    (tmp_path / "backup.zip").write_bytes(make_zip_upload({"rule a.csv": FRAME.to_csv()}).data)
    assert read_returns(tmp_path).names == tuple(FRAME)
    assert_returns_match_frame(read_returns(tmp_path / "rule b.csv.gz"), FRAME[["rule b"]])


def test_same_member_name_in_several_zips_is_prefixed_with_zip_name():
    zips = [make_zip_upload({"returns.csv": run.to_csv()}, f"{name}.zip") for name, run in make_returns_frame().items()]
    assert read_returns(zips).names == ("rule a/returns", "rule b/returns", "rule c/returns")
