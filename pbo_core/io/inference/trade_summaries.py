"""The count and holding times of the trades up to `end`, so that neither depends on the holdout."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pbo_core.config.settings import ReadOptions
from pbo_core.returns import Note, Returns, TradeSummary
from pbo_core.utils.text import format_count


def select_closed_trades(summaries: Sequence[TradeSummary], options: ReadOptions) -> Sequence[TradeSummary]:
    """Return `summaries` without the trades that closed after `options.end`, which belong to the holdout."""
    if options.end is None:
        return summaries
    masks = [summary.exit_dates <= pd.Timestamp(options.end) for summary in summaries]
    return [
        replace(
            summary,
            exit_dates=summary.exit_dates[mask],
            holding_bars=None if summary.holding_bars is None else summary.holding_bars[mask],
        )
        for summary, mask in zip(summaries, masks, strict=True)
    ]


def format_trade_notes(summaries: Sequence[TradeSummary]) -> list[str]:
    if not summaries:
        return []
    return [
        Note(
            f"Counted {format_count(sum(len(summary.exit_dates) for summary in summaries), summaries[0].event_label)}, "
            "each on the day that it closed, with zero on other days. "
            "Profit on open positions is invisible here, so swings within a trade are understated.",
            "trade_count",
        )
    ]


def compute_max_holding_bars(summaries: Sequence[TradeSummary]) -> dict[str, int]:
    """Return the rows of each candidate's longest trade. A candidate has one summary per file."""
    max_bars: dict[str, int] = {}
    for summary in summaries:
        if summary.holding_bars is not None:
            max_bars[summary.name] = int(np.max(summary.holding_bars, initial=max_bars.get(summary.name, 0)))
    return max_bars


def remove_holdout_trades(returns: Returns, options: ReadOptions) -> Returns:
    """Return `returns` with the trade count and holding times of the trades closed by `options.end`.

    A stored matrix has no list of trades, so its count is removed and its holding times stay.
    """
    if options.end is None:
        return returns
    summaries = tuple(select_closed_trades(returns.provenance.trade_summaries, options))
    count_notes, new_notes = returns.get_notes_by_code("trade_count"), format_trade_notes(summaries)
    return replace(
        returns,
        notes=tuple(text for note in returns.notes for text in (new_notes if note in count_notes else [note])),
        holding_bars_by_name={**returns.holding_bars_by_name, **compute_max_holding_bars(summaries)},
        provenance=replace(returns.provenance, trade_summaries=summaries),
    )
