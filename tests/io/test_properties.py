"""Property tests: a matrix round-trips through common CSV formats, and a corrupted file is read validly or rejected."""

import csv
import io
import itertools
import random
import re

import numpy as np
import pytest

from pbo_core import InputError
from pbo_core.io import Upload, read_returns
from tests.io import platform_exports
from tests.io.helpers import assert_returns_match_frame, make_equity_frame, make_returns_frame, write_to_upload

DATE_FORMATTERS = (
    *(
        lambda date, date_format=date_format: date.strftime(date_format)
        for date_format in (
            "%Y-%m-%d",
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%d.%m.%y",
            "%Y%m%d",
            "%Y/%m/%d",
            "%d %b %Y",
            "%B %d, %Y",
            "%d-%b-%y",
            "%Y-%m-%dT00:00:00Z",
            "%Y-%m-%d 00:00:00+01:00",
            "%m/%d/%Y 12:00 AM",
        )
    ),
    lambda date: str(date.toordinal() - 693_594),
    lambda date: str(int(date.timestamp())),
    lambda date: str(int(date.timestamp()) * 1000),
)
RETURN_FORMATTERS = (repr, "{:.5e}".format, lambda value: f"{100 * value:.4f}%", lambda value: f" {value:+.6f} ")
MONEY_FORMATTERS = (
    repr,
    "{:,.2f}".format,
    lambda value: f"(${-value:,.2f})" if value < 0 else f"${value:,.2f}",
    lambda value: f"{value:,.2f} €".replace(",", "\xa0"),
    lambda value: f"{-value:.2f}-" if value < 0 else f"{value:.2f}",
)
INSERTED_BYTES = (
    b"",
    b"\n",
    b",",
    b";",
    b'"',
    b"\0",
    b"\xff",
    b"-",
    b"%",
    b"inf",
    b"1e999",
    b"1e200",
    b"9" * 30,
    b"NaN",
    b" ",
)
REPLACEMENT_VALUES = (b"null", b"[]", b"{}", b'""', b'"x"', b"0", b"-1", b"1e308", b"NaN", b'"9999-01-01"', b"true")


def format_random_rows(frame, rng):
    """Return `frame` as rows of text, in a random layout, row order, date format and number format."""
    format_date, has_decimal_comma = rng.choice(DATE_FORMATTERS), rng.choice((False, True))
    format_value = rng.choice(MONEY_FORMATTERS if frame.abs().max().max() > 1 else RETURN_FORMATTERS)

    def format_cell(value):
        return format_value(float(value)).translate(str.maketrans(".,", ",.") if has_decimal_comma else {})

    change_case = rng.choice((str.lower, str.upper, str.title))
    frame = rng.choice((frame, frame[::-1]))
    records = [(format_date(date), list(map(format_cell, row))) for date, row in frame.iterrows()]
    if rng.choice((False, False, True)):
        rows = [[date, name, cell] for date, cells in records for name, cell in zip(frame.columns, cells, strict=True)]
        return [list(map(change_case, ("date", "stratégie", "result"))), *rows]
    date_column = rng.choice((0, 0, 1, frame.shape[1]))
    header = change_case("date"), list(map(change_case, frame.columns))
    return [[*cells[:date_column], date, *cells[date_column:]] for date, cells in (header, *records)]


def encode_random_csv(rows, rng):
    """Return `rows` as CSV bytes, with a random dialect, encoding, preamble, footer and blank row."""
    trailing_cells = rng.choice(([], [""]))
    rows = [row + trailing_cells for row in rows]
    rows.insert(rng.choice(range(2, len(rows))), rng.choice(([], [""] * len(rows[0]))))
    preamble = rng.choice(([], [["Résultats, 2021"], []], [["Account", "1234"], ["Created", "2022-05-06"], []]))
    footer = rng.choice(([], [[], ["Past results promise nothing."]], [[""] * len(rows[0])] * 2))
    stream = io.StringIO()
    dialect = {"delimiter": rng.choice(",;\t|"), "quoting": rng.choice((csv.QUOTE_MINIMAL, csv.QUOTE_ALL))}
    csv.writer(stream, lineterminator=rng.choice(("\n", "\r\n", "\r")), **dialect).writerows(preamble + rows + footer)
    return stream.getvalue().encode(rng.choice(("utf-8", "utf-8-sig", "utf-16", "cp1252")))


@pytest.mark.parametrize("seed", range(120))
def test_matrix_round_trips_through_random_csv_format(seed):
    rng = random.Random(seed)
    frame = make_returns_frame(40, rng.choice((2, 3, 5)), seed)
    frame = rng.choice((frame, (frame * 2e5).round(2)))
    data = encode_random_csv(format_random_rows(frame, rng), rng)
    assert_returns_match_frame(read_returns(Upload("sweep.csv", data)), frame)


@pytest.fixture
def valid_files():
    frame = make_returns_frame(12)
    trade_list = (
        "Entry time,Exit time,Profit\n2021-01-04 10:00,2021-01-06 11:00,5.5\n2021-01-07 10:00,2021-01-08 09:00,-2\n"
    )
    texts = (
        frame.to_csv(),
        frame.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"),
        frame.to_csv(index=False),
        frame.T.to_csv(),
        frame.stack().to_csv(),
        make_equity_frame(frame).set_axis(["Equity", "Balance", "Drawdown"], axis=1).to_csv(),
        trade_list,
    )
    return (
        *(Upload("sweep.csv", text.encode()) for text in texts),
        write_to_upload(frame.to_excel, "sweep.xlsx"),
        write_to_upload(frame.to_parquet, "sweep.parquet"),
        write_to_upload(lambda stream: np.save(stream, frame.to_numpy()), "sweep.npy"),
    )


@pytest.fixture
def valid_reports():
    trades, returns = platform_exports.make_trades(trade_count=4), make_returns_frame(12)["rule a"]
    return (
        platform_exports.make_freqtrade_json({"a": trades, "b": trades}),
        platform_exports.make_freqtrade_hyperopt([trades, trades[:0]]),
        platform_exports.make_freqtrade_zip(trades, "backtest-result-1"),
        platform_exports.make_lean_json(returns, period="3"),
        Upload("report.html", platform_exports.make_mt5_html(trades).data.decode("utf-16").encode()),
        platform_exports.make_mt5_xlsx(trades),
        platform_exports.make_mt4_html(trades),
        platform_exports.make_csv_upload(platform_exports.make_tradingview_rows(trades, french=True), "list.csv"),
        platform_exports.make_qlib_csv(returns),
        platform_exports.make_unknown_platform_csv(trades),
    )


def corrupt_bytes(data, rng):
    """Return `data` with one to four random byte ranges replaced."""
    for _ in range(rng.randint(1, 4)):
        offset = rng.randrange(len(data) + 1)
        insertion = rng.choice((*INSERTED_BYTES, rng.randbytes(3), data[:offset]))
        data = data[:offset] + insertion + data[offset + rng.choice((0, 1, 1, 10, 60, len(data))) :]
    return data


def replace_random_value(data, rng):
    """Return `data` with one string or number replaced. JSON and HTML stay well formed, so their reader is reached."""
    match = rng.choice(list(re.finditer(rb'"[^"]*"|-?\d[\d.]*', data)) or [None])
    return data if match is None else data[: match.start()] + rng.choice(REPLACEMENT_VALUES) + data[match.end() :]


def count_valid_reads(uploads, corruptions, repeat_count, may_zip=False):
    """Return how many corrupted copies of `uploads` are read. Assert that each is valid or raises `InputError`."""
    read_count = 0
    for seed, (_, upload, corrupt) in enumerate(itertools.product(range(repeat_count), uploads, corruptions)):
        # Archives contain timestamps, so with a shared generator every later case would depend on the clock.
        rng = random.Random(seed)
        source = Upload(upload.name, corrupt(upload.data, rng))
        if may_zip and rng.choice((False, True)):
            source = platform_exports.make_zip_upload({source.name: source.data})
        try:
            returns = read_returns(source, missing=rng.choice((None, "zero")))
        except InputError:
            continue
        assert np.isfinite(returns.values).all(), seed
        assert returns.values.shape == (len(returns.index), len(set(returns.names))), seed
        assert returns.index.is_unique, seed
        assert returns.index.is_monotonic_increasing, seed
        read_count += 1
    return read_count


def test_corrupted_file_gives_valid_returns_or_input_error(valid_files):
    # Measured: 26 of 360 are read. The minimum fails a reader that rejects every input, with a margin
    # for the archives, whose bytes vary.
    assert count_valid_reads(valid_files, [corrupt_bytes], repeat_count=36) >= 22


def test_corrupted_report_gives_valid_returns_or_input_error(valid_reports):
    # Measured: 32 of 160 are read.
    corruptions = corrupt_bytes, replace_random_value
    assert count_valid_reads(valid_reports, corruptions, repeat_count=8, may_zip=True) >= 28
