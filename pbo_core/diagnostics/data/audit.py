"""Checks of a matrix and its validation design for defects that would make the statistics misleading."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from pbo_core.io.inference.frequency import to_epoch_days
from pbo_core.io.parsing import headings
from pbo_core.returns import Returns
from pbo_core.utils.arrays import BoolArray, FloatArray
from pbo_core.utils.text import format_count, format_list

_MIN_CANDIDATES = 10
PBO_FINDING_CODES = ("few_candidates", "missing_trials", "short_blocks", "autocorrelation")
"""The findings about the validity of PBO, which do not apply to one backtest."""
_MIN_BLOCK_ROWS = 20
_MAX_SCALE_RATIO = 10
_MAX_OUTLIER_RATIO = 25
"""Relative to the mean absolute result of the candidate's other active rows. October 1987 was about 30 for an index."""
_MIN_AUTOCORRELATION = 0.25
_MAX_LAG = 250
_INDEX_NAME_REGEX = re.compile(
    r"(?i)\^\w+|(\w+ )?index|market|mkt|spy|spx|gspc|s&?p[ _]?500|qqq|ndx|nasdaq( ?100)?|dax|ftse( ?100)?"
    r"|nikkei( ?225)?|msci.*|(euro ?)?stoxx.*|russell.*|nifty( ?50)?|csi ?300"
)
_AUTOCORRELATION_CACHE: WeakKeyDictionary[Returns, tuple[BoolArray, int]] = WeakKeyDictionary()


@dataclass(frozen=True)
class AuditFinding:
    code: str
    serious: bool
    """Whether the defect can change the verdict."""
    text: str
    names: tuple[str, ...] = ()
    """All affected candidates. `text` lists at most five."""


def audit_data(returns: Returns) -> tuple[AuditFinding, ...]:
    """Return the findings that do not depend on settings, serious ones first."""
    max_magnitudes, mean_magnitudes = _compute_magnitudes(returns)
    return sort_findings_by_severity(
        (
            *_detect_inactive_candidates(returns),
            *_detect_duplicates(returns),
            *_detect_cash_like_candidates(returns),
            *_detect_scale_mismatch(returns, mean_magnitudes),
            *_detect_outliers(returns, max_magnitudes, mean_magnitudes),
            *_detect_low_candidate_count(returns),
            *_detect_calendar_gaps(returns),
            *_detect_implausible_returns(returns, mean_magnitudes),
            *_detect_non_trial_names(returns),
            *_detect_index_like_names(returns),
            *_report_reader_notes(
                returns, "currencies", "Any ranking by profit, and any blend, mixes them. Convert them to one currency."
            ),
            *_report_reader_notes(
                returns,
                "late_start",
                "Leave out the late starters, take them as flat before they begin, or accept the shorter history.",
            ),
            *_report_reader_notes(
                returns, "gross_profit", "If its profit is before costs, the results flatter: read it again."
            ),
            *_report_reader_notes(
                returns, "total_mismatch", "Check the export, and which columns are the result and the costs."
            ),
            *_detect_benchmark_scale_mismatch(returns),
            *_detect_benchmark_lag(returns),
            *_detect_unpaid_cash(returns),
        )
    )


def audit_design(
    returns: Returns, *, shortest_block_rows: int | None, label_horizon_bars: int, n_trials: int | None
) -> tuple[AuditFinding, ...]:
    """Return the findings that depend on settings, serious ones first. Only the first call for a matrix scans it."""
    return sort_findings_by_severity(
        (
            *_detect_short_blocks(returns, shortest_block_rows),
            *_detect_autocorrelation(returns, label_horizon_bars, shortest_block_rows),
            *_detect_missing_trials(returns, n_trials),
        )
    )


def sort_findings_by_severity(findings: Iterable[AuditFinding | None]) -> tuple[AuditFinding, ...]:
    """Return `findings` without the None entries, serious ones first."""
    return tuple(sorted(filter(None, findings), key=lambda finding: not finding.serious))


def _report_candidates(
    returns: Returns,
    mask: BoolArray,
    code: str,
    *,
    is_serious: bool | np.bool_,
    singular: str,
    plural: str,
    advice: str,
) -> Iterator[AuditFinding]:
    """Yield a finding about the candidates in `mask`, if there are any.

    The text has the form '3 of 40 candidates <singular or plural> (a, b and c). <advice>'.
    """
    names = tuple(returns.names[column] for column in np.flatnonzero(mask))
    if names:
        text = (
            f"{len(names):,} of {format_count(returns.candidate_count, 'candidate')} "
            f"{plural if len(names) > 1 else singular} ({format_list(names, shortener=returns.name_shortener)}). "
            f"{advice}"
        )
        yield AuditFinding(code, bool(is_serious), text, names)


def _report_reader_notes(returns: Returns, code: str, advice: str) -> Iterator[AuditFinding]:
    """Yield a finding from the reader's notes with this `code`, for a defect that the values alone cannot show."""
    if notes := returns.get_notes_by_code(code):
        yield AuditFinding(code, serious=True, text=" ".join([*notes, advice]))


def _compute_magnitudes(returns: Returns) -> tuple[FloatArray, FloatArray]:
    """Return each candidate's maximum absolute result, and its mean absolute result over its other nonzero rows."""
    total, maximum = np.zeros(returns.candidate_count), np.zeros(returns.candidate_count)
    chunk_rows = max(1, 65_536 // returns.candidate_count)
    for start in range(0, returns.row_count, chunk_rows):
        absolute_values = np.abs(returns.values[start : start + chunk_rows])
        total += absolute_values.sum(axis=0)
        np.maximum(maximum, absolute_values.max(axis=0), out=maximum)
    trimmed_total = total - maximum
    # A maximum that dominates the total causes catastrophic cancellation, so sum those columns again without it.
    for column in np.flatnonzero(trimmed_total < 1e-6 * maximum):
        trimmed_total[column] = np.sort(np.abs(returns.values[:, column]))[:-1].sum()
    return maximum, trimmed_total / np.maximum(returns.active_row_counts - 1, 1)


def _detect_inactive_candidates(returns: Returns) -> Iterator[AuditFinding]:
    yield from _report_candidates(
        returns,
        returns.inactive_mask,
        "never_trades",
        is_serious=returns.inactive_mask.mean() >= 0.2,
        singular="never trades",
        plural="never trade",
        advice="Flat candidates tie at zero and shift the median that the in-sample winner must beat; set them aside "
        "to compare.",
    )


def _detect_duplicates(returns: Returns) -> Iterator[AuditFinding]:
    is_duplicate = returns.duplicate_mask & ~returns.inactive_mask
    yield from _report_candidates(
        returns,
        is_duplicate,
        "duplicates",
        is_serious=is_duplicate.mean() >= 0.2,
        singular="repeats another exactly",
        plural="repeat others exactly",
        advice="Copies count several times in every ranking; set them aside to compare.",
    )


def _detect_cash_like_candidates(returns: Returns) -> Iterator[AuditFinding]:
    yield from _report_candidates(
        returns,
        returns.cash_like_mask,
        "cash_like",
        is_serious=True,
        singular="is cash or, like cash, almost never loses",
        plural="are cash or, like cash, almost never lose",
        advice="Such a column wins every split on Sharpe and hides overfitting; leave it out, "
        "make it the risk-free rate or, if it is a real strategy, declare it not cash.",
    )


def _detect_scale_mismatch(returns: Returns, mean_magnitudes: FloatArray) -> Iterator[AuditFinding]:
    """Yield a finding for the candidates whose typical absolute result is far from the median candidate's."""
    is_comparable = (returns.active_row_counts >= 10) & ~returns.cash_like_mask & (mean_magnitudes > 0)
    if is_comparable.sum() < 2:
        return
    ratios = mean_magnitudes / np.quantile(mean_magnitudes[is_comparable], 0.5, method="lower")
    is_mismatched = is_comparable & ((ratios > _MAX_SCALE_RATIO) | (ratios < 1 / _MAX_SCALE_RATIO))
    yield from _report_candidates(
        returns,
        is_mismatched,
        "scale",
        is_serious=(ratios[is_mismatched] > 5 * _MAX_SCALE_RATIO).any(),
        singular="moves on a scale far from the rest",
        plural="move on a scale far from the rest",
        advice="That suggests another position size or unit, which decides any ranking by mean or growth; "
        "check the export.",
    )


def _detect_outliers(
    returns: Returns, max_magnitudes: FloatArray, mean_magnitudes: FloatArray
) -> Iterator[AuditFinding]:
    """Yield a finding for the candidates with a total loss, or with a result far above their typical size."""
    ratios = np.divide(max_magnitudes, mean_magnitudes, out=np.zeros_like(max_magnitudes), where=mean_magnitudes > 0)
    ratios[(returns.active_row_counts < 20) & (ratios < 1e6)] = 0  # Too few rows to estimate a typical size.
    if returns.unit == "return":
        columns = np.flatnonzero(max_magnitudes >= 1)
        ratios[columns[returns.values[:, columns].min(axis=0) <= -1]] = np.inf
    column = int(ratios.argmax())
    row = int(np.abs(returns.values[:, column]).argmax())
    yield from _report_candidates(
        returns,
        ratios > _MAX_OUTLIER_RATIO,
        "outliers",
        # Serious if the one row contributes more variance than all the others together.
        is_serious=ratios[column] > max(2 * _MAX_OUTLIER_RATIO, 1.25 * np.sqrt(returns.active_row_counts[column])),
        singular="has a result far beyond its usual size",
        plural="have a result far beyond their usual size",
        advice=f"The worst is {returns.values[row, column]:.4g} in '{returns.name_shortener(returns.names[column])}' "
        f"at {returns.get_row_label(row)}; check that it is a real result and not a bad price or a marker for "
        "missing data.",
    )


def _detect_low_candidate_count(returns: Returns) -> Iterator[AuditFinding]:
    if returns.candidate_count < _MIN_CANDIDATES:
        yield AuditFinding(
            "few_candidates",
            serious=returns.candidate_count < 5,
            text=f"With only {format_count(returns.candidate_count, 'candidate')}, the in-sample winner has few "
            "possible ranks, so PBO is coarse. Include every candidate you tried, the poor ones too.",
        )


def _detect_calendar_gaps(returns: Returns) -> Iterator[AuditFinding]:
    if not isinstance(returns.index, pd.DatetimeIndex) or returns.row_count < 3:
        return
    interval_days = np.diff(to_epoch_days(returns.index))
    # Some market holidays last up to a week and a half.
    is_gap = interval_days > max(1.8 * float(np.median(interval_days)), 11)
    if is_gap.any():
        row = int(interval_days.argmax())
        yield AuditFinding(
            "calendar_holes",
            serious=bool(interval_days[is_gap].sum() > 0.2 * interval_days.sum()),
            text=f"The calendar has {format_count(is_gap.sum(), 'gap')}, the longest of "
            f"{format_count(round(interval_days[row]), 'day')} after {returns.get_row_label(row)}. The results on "
            "either side are treated as neighbours; check that no results were lost.",
        )


def _detect_implausible_returns(returns: Returns, mean_magnitudes: FloatArray) -> Iterator[AuditFinding]:
    """Yield a finding if the typical absolute return is at least 50% per row, which suggests the wrong unit."""
    typical_return = float(np.median(mean_magnitudes))
    if returns.unit == "return" and typical_return >= 0.5:
        yield AuditFinding(
            "too_large",
            serious=True,
            text=f"Taken as returns, the usual result is {typical_return:,.0%} a {returns.period_name}. "
            "Check what the numbers are.",
        )


def _detect_non_trial_names(returns: Returns) -> Iterator[AuditFinding]:
    yield from _report_candidates(
        returns,
        np.array([headings.is_heading_match(name, headings.NON_TRIAL_PATTERN) for name in returns.names]),
        "not_a_trial",
        is_serious=True,
        singular="is named like a total, a benchmark or a rate",
        plural="are named like totals, benchmarks or rates",
        advice="If it is not a trial, leave it out, or make it the benchmark or the risk-free rate.",
    )


def _detect_index_like_names(returns: Returns) -> Iterator[AuditFinding]:
    """Yield a finding for one or two candidates that are named like a market index, or unlike a numbered sweep."""
    templates = pd.Series(returns.names, dtype="str").str.replace(r"-?\d+(\.\d+)?", "0", regex=True)
    is_in_sweep = (templates.duplicated(keep=False) | templates.str.contains("=", regex=False)).to_numpy()
    is_index = np.array([_INDEX_NAME_REGEX.fullmatch(name) is not None for name in returns.names])
    is_odd = ~is_in_sweep if is_in_sweep.sum() >= 4 and (~is_in_sweep).sum() <= 2 else is_index
    for column in np.flatnonzero(is_odd):  # These have a finding of their own.
        is_odd[column] = not headings.is_heading_match(returns.names[column], headings.NON_TRIAL_PATTERN)
    # Among tickers, an index fund is one more candidate.
    if is_odd.sum() > 2 or all(re.fullmatch(r"[A-Z.^]{1,6}", name) for name in returns.names):
        return
    yield from _report_candidates(
        returns,
        is_odd,
        "index_like",
        is_serious=True,
        singular="is named like a market index, or unlike the rest",
        plural="are named like market indices, or unlike the rest",
        advice="An index is not a trial, and can be selected in place of one. If it is one, make it the benchmark.",
    )


def _detect_benchmark_scale_mismatch(returns: Returns) -> Iterator[AuditFinding]:
    if returns.benchmark is None or not returns.nonconstant_mask.any():
        return
    ratio = float(returns.benchmark.std() / np.median(returns.moments[1][returns.nonconstant_mask]))
    if ratio > 2 * _MAX_SCALE_RATIO:
        yield AuditFinding(
            "benchmark_scale",
            serious=True,
            text=f"The benchmark moves {ratio:,.0f} times as much as the usual candidate. "
            "Check that it is in the same unit.",
        )


def _detect_benchmark_lag(returns: Returns) -> Iterator[AuditFinding]:
    """Yield a finding if the candidates' mean correlates more with the benchmark at a lag of one row than of none."""
    if returns.benchmark is None or returns.row_count < 60:
        return
    mean_results = pd.Series(returns.values.mean(axis=1), returns.index)
    with np.errstate(invalid="ignore", divide="ignore"):
        correlation_by_lag = {lag: abs(mean_results.corr(returns.benchmark.shift(lag))) for lag in (-1, 0, 1)}
    lagged, aligned = max(correlation_by_lag[-1], correlation_by_lag[1]), correlation_by_lag[0]
    if lagged > max(aligned, 0.3, 4 / np.sqrt(returns.row_count)):
        yield AuditFinding(
            "benchmark_lag",
            serious=True,
            text=f"The candidates follow the benchmark with a lag of one {returns.period_name} (correlation "
            f"{lagged:.2f}) more than with no lag ({aligned:.2f}), so its beta is mistaken for alpha. Check that both "
            "are stamped with the same dates.",
        )


def _detect_unpaid_cash(returns: Returns) -> Iterator[AuditFinding]:
    """Yield a finding if a risk-free rate is subtracted from many zero results, which earn no interest."""
    zero_fraction = 1 - float(returns.active_row_counts.mean()) / returns.row_count
    if returns.risk_free is not None and zero_fraction >= 0.2:
        yield AuditFinding(
            "unpaid_cash",
            serious=True,
            text=f"{zero_fraction:.0%} of the cells are flat: they earn nothing, yet the risk-free rate is charged "
            "on them, so Sharpe and Sortino reward time in the market. Credit interest on idle cash, or leave the rate "
            "out.",
        )


def _detect_short_blocks(returns: Returns, shortest_block_rows: int | None) -> Iterator[AuditFinding]:
    if shortest_block_rows is not None and shortest_block_rows < _MIN_BLOCK_ROWS:
        yield AuditFinding(
            "short_blocks",
            serious=shortest_block_rows < 5,
            text=f"The shortest block has only {returns.format_periods(shortest_block_rows)}, so "
            "neighbouring blocks share the same market moves. Use fewer blocks or a longer history.",
        )


def _detect_missing_trials(returns: Returns, n_trials: int | None) -> Iterator[AuditFinding]:
    if n_trials is not None and n_trials > returns.candidate_count:
        yield AuditFinding(
            "missing_trials",
            serious=n_trials >= 2 * returns.candidate_count,
            text=f"The data holds {returns.candidate_count:,} of the {n_trials:,} trials that were run. PBO sees "
            "only these, and misleads if they were chosen for doing well; include every trial, or a random sample.",
        )


def _detect_autocorrelation(
    returns: Returns, label_horizon_bars: int, shortest_block_rows: int | None
) -> Iterator[AuditFinding]:
    """Yield a finding if autocorrelation extends beyond the `label_horizon_bars` rows that are purged."""
    if returns not in _AUTOCORRELATION_CACHE:
        _AUTOCORRELATION_CACHE[returns] = _measure_autocorrelation(returns)
    is_autocorrelated, horizon = _AUTOCORRELATION_CACHE[returns]
    if horizon > label_horizon_bars:
        yield from _report_candidates(
            returns,
            is_autocorrelated,
            "autocorrelation",
            is_serious=is_autocorrelated.mean() >= 0.25
            and (shortest_block_rows is None or horizon >= 0.02 * shortest_block_rows),
            singular="has autocorrelated results",
            plural="have autocorrelated results",
            advice="Overlapping trades or smoothed prices do that, and leak training into testing; "
            f"set the label horizon to {returns.format_periods(horizon)}.",
        )


def _measure_autocorrelation(returns: Returns) -> tuple[BoolArray, int]:
    """Return the mask of autocorrelated candidates, and the lag after which their median autocorrelation is < 0.05."""
    values = returns.values
    squared_mean, variance = returns.moments[0] ** 2, returns.moments[1] ** 2 * (1 - 1 / returns.row_count)
    autocovariance = np.einsum("ij,ij->j", values[1:], values[:-1]) / returns.row_count - squared_mean
    # Five standard errors, computed from active rows only, prevent false positives among thousands of candidates.
    threshold = np.maximum(_MIN_AUTOCORRELATION, 5 / np.sqrt(np.maximum(returns.active_row_counts, 1)))
    is_autocorrelated = (
        (autocovariance > threshold * variance) & (variance > 1e-9 * squared_mean) & ~returns.cash_like_mask
    )
    columns = np.flatnonzero(is_autocorrelated)
    if not len(columns):
        return is_autocorrelated, 0
    sample = values[:, columns[:: max(1, len(columns) // 25)]]
    sample = sample - sample.mean(axis=0)
    sum_of_squares = np.einsum("ij,ij->j", sample, sample)
    max_lag = max(1, min(_MAX_LAG, returns.row_count // 4))
    for lag in range(2, max_lag + 1):
        if np.median(np.einsum("ij,ij->j", sample[lag:], sample[:-lag]) / sum_of_squares) < 0.05:
            return is_autocorrelated, lag - 1
    return is_autocorrelated, max_lag
