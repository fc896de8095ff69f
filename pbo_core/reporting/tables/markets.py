"""The tables and sentences on a study whose candidates are pooled across markets."""

from collections.abc import Iterator

import pandas as pd

from pbo_core.diagnostics.decision.markets import MAX_POOLING_SPLITS, require_market_panel
from pbo_core.io.inference.markets import WEIGHTING_LABELS
from pbo_core.reporting.tables.result_tables import DisplayTable, format_truncation_note
from pbo_core.reporting.text.findings import format_basis_name
from pbo_core.reporting.text.formatting import MISSING_VALUE_TEXT, capitalize_first, format_number, format_percent
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.study.study import Study
from pbo_core.utils.text import truncate_middle

MARKETS_HEADING = "Does it work across markets?"
METHOD_LABELS = {
    "shared": "One parameter set for all markets",
    "per_market": "Each market's own best, all traded",
    "single_best": "The best market and parameters",
}


def _format_text(value: object) -> str:
    return truncate_middle(value, 40) if isinstance(value, str) else MISSING_VALUE_TEXT


def describe_markets(study: Study, markets: pd.DataFrame) -> str:
    """Return how the markets are weighted, and in how many the pick's backtest is positive."""
    weighting = WEIGHTING_LABELS[require_market_panel(study.returns).weighting]
    return (
        f"Each candidate trades {len(markets):,} markets, with {weighting}. The selected strategy's backtest has a "
        f"positive Sharpe against {format_basis_name(study.analysis.basis)} in {(markets['sharpe'] > 0).sum():,} of "
        "them. Markets move together, so that is a description and not a test."
    )


def iterate_market_paragraphs(study: Study) -> Iterator[str]:
    """Yield the market results as text for a terminal, or nothing if the study is not pooled."""
    if study.markets is not None:
        yield describe_markets(study, study.markets)
    if study.pooling is not None:
        adjective = SplitTerms.from_study(study).adjective
        yield " ".join(
            f"{METHOD_LABELS[str(method)]}: backtest Sharpe {format_number(row['backtest'])}, "
            f"{adjective} {format_number(row['out_of_sample'])}."
            for method, row in study.pooling.iterrows()
        )


def build_pooling_table(study: Study, pooling: pd.DataFrame) -> DisplayTable:
    test_label = f"{capitalize_first(SplitTerms.from_study(study).adjective)} Sharpe"
    return DisplayTable(
        (
            "Approach",
            "Selects",
            "Backtest Sharpe",
            test_label,
            "Walk-forward",
        ),
        [
            (METHOD_LABELS[str(method)], _format_text(row["pick"]), *map(format_number, row.iloc[1:]))
            for method, row in pooling.iterrows()
        ],
        "llrrr",
        f"All three choose on the same walk-forward windows and CSCV splits (at most {MAX_POOLING_SPLITS}). "
        "The verdict covers only the first. Taking the highest of the three is one more selection. To adopt the "
        "second, make a round of it with pbo.refit. To adopt the third, unset the market parameter on the Data page, "
        "or in a round. The audit log records either.",
    )


def build_markets_table(markets: pd.DataFrame, max_rows: int = 200) -> DisplayTable:
    rows = [
        (
            _format_text(market),
            _format_text(row["first"]),
            format_percent(row["weight"]),
            format_number(row["sharpe"]),
            f"{_format_text(row['best'])}: {format_number(row['best_sharpe'])}",
            f"{_format_text(row['held_out'])}: {format_number(row['held_out_sharpe'])}",
        )
        for market, row in markets.head(max_rows).iterrows()
    ]
    return DisplayTable(
        ("Market", "From", "Mean weight", "Selected strategy", "Its own best", "Chosen without it"),
        rows,
        "llrrrr",
        "Each figure is a backtest Sharpe on that market's own dates. The last column takes the parameters that are "
        "best on the other markets, over the whole history. "
        f"{format_truncation_note(len(markets), max_rows, 'market')}",
    )
