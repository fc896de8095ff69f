"""Factories for small exports in each platform's format, generated from a synthetic list of trades."""

import csv
import io
import json
import zipfile

import numpy as np
import pandas as pd

from pbo_core.io import Upload

START_DATE, END_DATE = pd.Timestamp("2023-01-02"), pd.Timestamp("2023-06-30")
TRADING_DAYS = pd.bdate_range(START_DATE, END_DATE)
INITIAL_CAPITAL = 5000.0


def make_trades(seed=0, trade_count=24, days=TRADING_DAYS):
    """Return non-overlapping trades, in which `net` is `gross` minus `fee`."""
    rng = np.random.default_rng(seed)
    trade_dates = days[np.sort(rng.choice(len(days), 2 * trade_count, replace=False))]
    frame = pd.DataFrame(
        {"entry": trade_dates[::2] + pd.Timedelta("10h"), "exit": trade_dates[1::2] + pd.Timedelta("15h")}
    )
    frame["gross"], frame["fee"] = rng.normal(5, 60, trade_count).round(2), 2 * rng.uniform(1, 4, trade_count).round(2)
    frame["net"] = (frame.gross - frame.fee).round(2)
    return frame.assign(total=frame.net.cumsum().round(2), price=rng.uniform(90, 110, trade_count).round(2))


def sum_daily_pnl(trades, days=TRADING_DAYS):
    return trades.net.groupby(trades.exit.dt.normalize()).sum().reindex(days, fill_value=0.0)


def make_zip_upload(files, name="runs.zip"):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, data in files.items():
            archive.writestr(member, data)
    return Upload(name, stream.getvalue())


def make_workbook_upload(sheets, name="book.xlsx", hidden_sheets=()):
    import openpyxl

    workbook, stream = openpyxl.Workbook(), io.BytesIO()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden_sheets else "visible"
        for row in rows:
            sheet.append(row)
    workbook.active = [title in hidden_sheets for title in sheets].index(False)
    workbook.save(stream)
    return Upload(name, stream.getvalue())


def make_csv_upload(rows, name):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return Upload(name, text.getvalue().encode())


def _format_html_page(title, tables):
    def format_cell(value):
        return f"<td>{f'{value:,.2f}'.replace(',', ' ') if isinstance(value, float) else value or ''}</td>"

    def format_row(row):
        return f"<tr>{''.join(map(format_cell, row))}</tr>"

    body = "".join(f"<table>{''.join(map(format_row, rows))}</table>" for rows in tables)
    return f'<html><head><title>{title}</title><meta content="strategy tester"></head><body>{body}</body></html>'


def _make_freqtrade_stats(trades):
    return {
        "trades": [
            {
                "open_date": f"{trade.entry}+00:00",
                "close_date": f"{trade.exit}+00:00",
                "profit_ratio": 0.5,
                "profit_abs": trade.net,
            }
            for trade in trades.itertuples()
        ],
        "profit_total_abs": float(trades.net.sum()),
        "starting_balance": INITIAL_CAPITAL,
        "backtest_start": str(START_DATE),
        "backtest_end": f"{END_DATE.date()} 23:00:00",
        "sortino": float("nan"),
    }


def make_freqtrade_json(strategies, name="backtest-result.json"):
    result = {"strategy": {strategy: _make_freqtrade_stats(trades) for strategy, trades in strategies.items()}}
    return Upload(name, json.dumps(result).encode())


def make_freqtrade_zip(trades, stem):
    files = {
        f"{stem}.json": make_freqtrade_json({"Dip": trades}).data,
        f"{stem}_config.json": "{}",
        f"{stem}_x.pkl": ".",
    }
    return make_zip_upload(files, f"{stem}.zip")


def make_freqtrade_hyperopt(trade_lists, name="search.fthypt"):
    """Return a hyperopt result with one epoch per trade list, in which epoch n has window = 10 * n."""
    epochs = (
        {
            "params_dict": {"window": 10 * epoch, "side": "long"},
            "results_metrics": _make_freqtrade_stats(trades),
            "current_epoch": epoch,
        }
        for epoch, trades in enumerate(trade_lists, 1)
    )
    return Upload(name, "\n".join(map(json.dumps, epochs)).encode())


def make_lean_json(returns, name="101.json", timezone="America/New_York", legacy_format=False, **parameters):
    """Return a LEAN result for `returns`, which has one row per trading day."""
    calendar_returns = returns.reindex(pd.date_range(returns.index[0], returns.index[-1]), fill_value=0.0)
    times = [calendar_returns.index[0], *calendar_returns.index[1:], calendar_returns.index[-1] + pd.Timedelta("16h")]
    points = [
        [time.tz_localize(timezone).timestamp(), 100 * value]
        for time, value in zip(times, [0, *calendar_returns], strict=True)
    ]
    growth = float((1 + returns).prod())
    if legacy_format:
        series = {"Daily Performance": {"Values": [{"x": x, "y": y} for x, y in points]}}
        result = {"Charts": {"Strategy Equity": {"Series": series}}, "Statistics": {"Net Profit": f"{growth - 1:.3%}"}}
    else:
        result = {
            "charts": {"Strategy Equity": {"series": {"Return": {"values": points}}}},
            "statistics": {"Start Equity": "5000", "End Equity": f"{INITIAL_CAPITAL * growth:.2f}"},
            "algorithmConfiguration": {"tradingDaysPerYear": 252, "parameters": parameters},
        }
    return Upload(name, json.dumps(result).encode())


MT5_ENGLISH_HEADER = "Time Deal Symbol Type Direction Volume Price Order Commission Swap Profit Balance Comment"
MT5_SPANISH_HEADER = "Hora Operación Símbolo Tipo Dirección Volumen Precio Orden Comisión Swap Beneficio Saldo Nota"


def make_mt5_deal_rows(trades, header=MT5_ENGLISH_HEADER):
    """Return the rows of a deals table. Each fee is half commission and half swap, both charged at the exit."""
    deposit = [
        f"{START_DATE:%Y.%m.%d} 00:00:00",
        1,
        None,
        "balance",
        *[None] * 4,
        0.0,
        0.0,
        INITIAL_CAPITAL,
        INITIAL_CAPITAL,
    ]
    rows, balance = [header.split(), deposit], INITIAL_CAPITAL
    for trade in trades.itertuples():
        for time, side, direction, amounts in (
            (trade.entry, "buy", "in", [0.0] * 3),
            (trade.exit, "sell", "out", [-trade.fee / 2, -trade.fee / 2, trade.gross]),
        ):
            balance = round(balance + sum(amounts), 2)
            rows.append(
                [
                    f"{time:%Y.%m.%d %X}",
                    len(rows),
                    "XYZ",
                    side,
                    direction,
                    "0.5",
                    trade.price,
                    len(rows),
                    *amounts,
                    balance,
                ]
            )
    return [*rows, [*[None] * 8, -trades.fee.sum() / 2, -trades.fee.sum() / 2, trades.gross.sum(), balance]]


def _make_mt5_tables(trades, window, header, reported_total):
    settings = [
        ["Period:", f"H4 ({START_DATE:%Y.%m.%d} - {END_DATE:%Y.%m.%d})"],
        ["Inputs:", f"Window={window}"],
        [None, "Lots=0.5"],
        ["Total Net Profit:", float(trades.net.sum().round(2) if reported_total is None else reported_total)],
    ]
    orders = [
        ["Orders"],
        ["Open Time", "Order", "Symbol", "Type"],
        [f"{START_DATE:%Y.%m.%d} 10:00:00", 2, "XYZ", "buy"],
    ]
    return settings, [*orders, ["Deals"], *make_mt5_deal_rows(trades, header)]


def make_mt5_html(trades, name="report.html", window=10, header=MT5_ENGLISH_HEADER, reported_total=None):
    return Upload(
        name,
        _format_html_page("Strategy Tester Report", _make_mt5_tables(trades, window, header, reported_total)).encode(
            "utf-16"
        ),
    )


def make_mt5_xlsx(trades, name="report.xlsx", window=10):
    settings, deals = _make_mt5_tables(trades, window, MT5_ENGLISH_HEADER, None)
    workbook = zipfile.ZipFile(io.BytesIO(make_workbook_upload({"Sheet1": settings + deals}).data))
    return make_zip_upload(
        {member: workbook.read(member).decode().encode("utf-16") for member in workbook.namelist()}, name
    )


def make_mt4_html(trades, name="report.htm", window=10):
    """Return a report in Russian, encoded in Windows-1251."""
    settings = [
        ["Период", f"4 Часа (H4) {START_DATE:%Y.%m.%d} 00:00 - {END_DATE:%Y.%m.%d} 20:00 (2020.01.01 - 2024.01.01)"],
        ["Параметры", f"Window={window}; Lots=0.5; "],
    ]
    rows = [["№", "Время", "Тип", "Ордер", "Объём", "Цена", "S / L", "T / P", "Прибыль", "Баланс"]]
    for order, trade in enumerate(trades.itertuples(), 1):
        for time, kind, amounts in (
            (trade.entry, "buy", []),
            (trade.exit, "close", [trade.net, INITIAL_CAPITAL + trade.total]),
        ):
            rows.append([len(rows), f"{time:%Y.%m.%d %H:%M}", kind, order, 0.5, trade.price, 0.0, 0.0, *amounts])
    return Upload(name, _format_html_page("Strategy Tester: Dip", [settings, rows]).encode("cp1251"))


def make_tradingview_rows(trades, french=False, currency="SEK"):
    """Return the rows of a list of `trades`, followed by one open trade."""
    exit_label, entry_label, open_label = (
        ("Sortie longue", "Entrée longue", "Ouvert") if french else ("Exit long", "Entry long", "Open")
    )
    leading_headings = (
        ["N°", "Type", "Date et heure", "Signal", "Prix"]
        if french
        else ["Trade #", "Type", "Date and time", "Signal", "Price"]
    )
    metrics = ("P&L net", "Excursion", "Cumulé") if french else ("Net P&L", "Run-up", "Cumulative P&L")
    rows = [leading_headings + [f"{metric} {unit}" for metric in metrics for unit in (currency, "%")]]
    open_trade = trades[-1:].assign(entry=END_DATE, exit=END_DATE, net=99.0, total=trades.net.sum() + 99)
    for number, trade in enumerate(pd.concat([trades, open_trade]).itertuples(), 1):
        for kind, time, signal in (
            (exit_label, trade.exit, "x" if number <= len(trades) else open_label),
            (entry_label, trade.entry, "e"),
        ):
            rows.append(
                [
                    number,
                    kind,
                    f"{time:%Y-%m-%d %H:%M}",
                    signal,
                    trade.price,
                    trade.net,
                    0.1,
                    70.0,
                    0.7,
                    trade.total,
                    0.2,
                ]
            )
    return rows


def make_tradingview_xlsx(trades, name="strategy.xlsx", window=10):
    properties = [
        ["name", "value"],
        ["Trading range", f"{trades.entry.min():%b %d, %Y, %H:%M} — {trades.exit.max():%b %d, %Y, %H:%M}"],
        ["Backtesting range", f"{START_DATE:%b %d, %Y}, 09:30 — {END_DATE:%b %d, %Y}, 16:00"],
        ["Window", window],
        ["Initial capital", "5,000"],
    ]
    summary = [[None, "All SEK", "All %"], ["Open P&L", 99, 2], ["Net profit", round(trades.net.sum(), 2), 1]]
    return make_workbook_upload(
        {"Performance": summary, "List of trades": make_tradingview_rows(trades), "Properties": properties}, name
    )


def make_qlib_csv(returns, name="report.csv"):
    """Return a qlib report whose return minus cost equals `returns`."""
    cost = pd.Series(np.linspace(1e-4, 9e-4, len(returns)), returns.index)
    report = {"account": 1e6 * (1 + returns).cumprod(), "return": returns + cost, "turnover": 0.3, "cost": cost}
    return Upload(name, pd.DataFrame(report | {"bench": returns[::-1].to_numpy()}).to_csv().encode())


def make_zipline_csv(returns, name="perf.csv", recorded_column="signal"):
    growth = (1 + returns).cumprod()
    frame = pd.DataFrame({"algorithm_period_return": growth - 1, "portfolio_value": 1e4 * growth, "returns": returns})
    frame = frame.assign(orders="[]", sharpe=np.inf, **{recorded_column: -returns})
    return Upload(name, frame.set_axis(returns.index.tz_localize("UTC") + pd.Timedelta("21h")).to_csv().encode())


def make_unknown_platform_csv(trades, name="trades.csv"):
    """Return a trade list with unrecognized headings, in which 'Won' is the profit before the cost in 'Paid'."""
    columns = {
        "Went in": trades.entry,
        "Came out": trades.exit,
        "At": trades.price,
        "Won": trades.gross,
        "Paid": trades.fee,
    }
    return Upload(name, pd.DataFrame(columns).to_csv(index=False).encode())
