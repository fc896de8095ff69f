"""Reader for freqtrade's backtest JSON, and for its hyperopt results, which have one line of JSON per epoch."""

import io
import re
from typing import Any

import numpy as np
import pandas as pd

from pbo_core.config.settings import ReadOptions
from pbo_core.io.layouts.events import RunEvents
from pbo_core.io.parsing.file_formats import FileContents, RawDocument, parse_json
from pbo_core.io.parsing.numerals import replace_out_of_range
from pbo_core.io.platforms.reports import reconcile_net_profit, validate_no_column_options
from pbo_core.io.sources import limits
from pbo_core.io.sources.files import wrap_parser_errors

AUXILIARY_FILE_PATTERN = (
    r"(\.meta|\.last_result|backtest-result-.*_config)\.json$|(_market_change|_wallet|backtest-result-.*)\.feather$"
)


def read_export(contents: FileContents, options: ReadOptions) -> list[RunEvents] | None:
    """Return one run per strategy or hyperopt epoch, or None for another format."""
    if not isinstance(contents, RawDocument):
        return None
    with wrap_parser_errors("freqtrade's results"):
        if b'"results_metrics"' in contents.data:
            runs = _parse_epochs(contents.data)
        elif re.search(rb'"strategy"\s*:\s*\{', contents.data) and b'"trades"' in contents.data:
            runs = [_build_run(name, stats, {}) for name, stats in parse_json(contents.data)["strategy"].items()]
        else:
            return None
    validate_no_column_options(options, "freqtrade's JSON")
    return runs


def _parse_epochs(data: bytes) -> list[RunEvents]:
    limits.validate_matrix_shape(0, data.count(b'"results_metrics"'))
    epochs = (parse_json(line) for line in io.BytesIO(data) if line.strip())
    return [
        _build_run(
            f"epoch {epoch.get('current_epoch', number)}",
            epoch["results_metrics"],
            epoch.get("params_dict", {}),
            "freqtrade hyperopt",
        )
        for number, epoch in enumerate(epochs, 1)
    ]


def _build_run(name: str, stats: dict[str, Any], parameters: dict[str, Any], optimizer: str | None = None) -> RunEvents:
    """Return the closed trades in `stats` as a run, reconciled with the reported total profit."""
    trades = [trade for trade in stats["trades"] if trade["close_date"] is not None]
    profits = np.array([trade["profit_abs"] for trade in trades], dtype=float).reshape(len(trades))
    if not np.isfinite(replace_out_of_range(profits)).all():
        raise ValueError(f"a trade of {name} has no profit; expected a finite number in profit_abs")
    start_date, end_date = _parse_utc_dates([stats["backtest_start"], stats["backtest_end"]])
    run = RunEvents(
        name,
        _parse_utc_dates([trade["close_date"] for trade in trades]),
        profits,
        entry_dates=_parse_utc_dates([trade["open_date"] for trade in trades]),
        reported_range=(start_date, end_date),
        trades_weekends=True,
        capital=float(stats.get("starting_balance") or 0),
        parameters={key: str(value) for key, value in parameters.items()},
        optimizer=optimizer,
        notes=("Read as freqtrade's results: each trade's profit_abs, which is net of fees, by its day in UTC.",),
    )
    return reconcile_net_profit(run, float(stats["profit_total_abs"]) if "profit_total_abs" in stats else None)


def _parse_utc_dates(iso_timestamps: list[str]) -> pd.DatetimeIndex:
    """Return the UTC calendar day of each timestamp, timezone-naive."""
    timestamps = pd.DatetimeIndex(pd.to_datetime(iso_timestamps, format="ISO8601", utc=True))
    if timestamps.hasnans:
        raise ValueError("a date is missing from open_date, close_date, backtest_start or backtest_end")
    if (timestamps.year < 1).any():
        raise ValueError(f"a date is in the year {timestamps.year.min()}; expected a year from 1 to 9999")
    return timestamps.tz_localize(None).normalize().as_unit("us")
