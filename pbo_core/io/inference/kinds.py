"""Inference of the kind of values (returns, profit or levels), and their conversion to per-period results."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from pbo_core.config.settings import ValueKind
from pbo_core.errors import AmbiguousInputError, ReadOptionChoice
from pbo_core.io.parsing.names import format_selected_names
from pbo_core.returns import Unit
from pbo_core.utils.arrays import BoolArray, FloatArray
from pbo_core.utils.parallel import make_chunks
from pbo_core.utils.text import format_list, truncate_middle


@dataclass(frozen=True)
class KindDescriptor:
    """The display texts of a value kind, its unit after conversion, and whether it accumulates over time."""

    label: str
    interpretation: str
    unit: Unit
    is_level: bool = False


KIND_DESCRIPTORS: dict[ValueKind, KindDescriptor] = {
    "return": KindDescriptor("returns as fractions", "returns", "return"),
    "percent": KindDescriptor("returns in percent", "percentages turned into returns", "return"),
    "log_return": KindDescriptor("log returns", "log returns turned into simple returns", "return"),
    "pnl": KindDescriptor("profit in each period", "profit and loss", "pnl"),
    "equity": KindDescriptor("equity or prices", "equity curves turned into returns", "return", True),
    "cumulative_return": KindDescriptor("cumulative returns", "cumulative returns turned into returns", "return", True),
    "cumulative_percent": KindDescriptor(
        "cumulative returns in percent", "cumulative percentages turned into returns", "return", True
    ),
    "cumulative_pnl": KindDescriptor(
        "cumulative profit", "cumulative profit turned into profit per period", "pnl", True
    ),
}
_ROUNDING_TOLERANCE = 1e-14
_SAMPLED_STEP_COUNT = 24
_SINGLE_DIGIT_VALUES = np.arange(-9.0, 10.0)


@dataclass(frozen=True, eq=False)
class ColumnDynamics:
    """Per-column statistics that distinguish levels from per-period values."""

    observation_counts: FloatArray
    rms_value: FloatArray
    rms_difference: FloatArray
    roughness: FloatArray
    """One minus the lag-1 autocorrelation: about 1 for returns, and near 0 for levels."""
    is_positive: BoolArray

    @classmethod
    def from_values(cls, values: FloatArray) -> ColumnDynamics:
        """Compute the statistics of a (rows, columns) array, ignoring NaN."""
        is_observed = ~np.isnan(values)
        counts = np.maximum(is_observed.sum(axis=0), 1).astype(np.float64)
        mean_square_step = _compute_mean_square(np.diff(values, axis=0))
        variance = _compute_mean_square(values - values.sum(axis=0, where=is_observed) / counts)
        return cls(
            observation_counts=counts,
            rms_value=np.sqrt(_compute_mean_square(values)),
            rms_difference=np.sqrt(mean_square_step),
            roughness=np.divide(
                mean_square_step,
                2 * variance,
                out=np.ones_like(variance),
                where=(variance > 0) & (mean_square_step > 0),
            ),
            is_positive=~(values < 0).any(axis=0) & (_get_first_observations(values) > 0),
        )

    @property
    def is_varying(self) -> BoolArray:
        return self.rms_difference > 1e-12 * self.rms_value

    @property
    def unit_root_statistic(self) -> FloatArray:
        """The row count times `roughness`: under 30 for almost every random walk, and about the row count for noise."""
        return self.observation_counts * self.roughness

    @property
    def has_small_relative_steps(self) -> BoolArray:
        """Whether a column is positive with steps under 15% of its size, which identifies a level in three rows."""
        return self.is_varying & self.is_positive & (self.rms_difference < 0.15 * self.rms_value)

    @property
    def is_smooth(self) -> BoolArray:
        """Whether a column has the small steps or the high autocorrelation of a level."""
        return self.has_small_relative_steps | (
            self.is_varying & (self.roughness < 0.35) & (self.unit_root_statistic < 30)
        )

    @property
    def is_price_like(self) -> BoolArray:
        """Whether a column is a positive random walk above 1, too large for an interest rate as a fraction."""
        return self.has_small_relative_steps & (self.unit_root_statistic < 30) & (self.rms_value > 1)

    def is_too_large_for_interest(self, result_scale: float) -> BoolArray:
        """Return whether a column is too large, given `result_scale`, to be interest, which is as smooth as a level."""
        return np.asarray(self.rms_value > np.where(self.is_price_like, min(20, result_scale / 2), 8 * result_scale))

    @property
    def is_per_period(self) -> BoolArray:
        """Whether a column's autocorrelation is low enough to rule out a level."""
        return (
            self.is_varying & ~self.has_small_relative_steps & (self.roughness > 0.6) & (self.unit_root_statistic > 40)
        )


def infer_kind(
    values: FloatArray, names: Sequence[str], periods_per_year: float, may_exceed_one: bool = True
) -> ValueKind:
    """Return the kind of a (rows, candidates) array, or raise `AmbiguousInputError` if several are plausible.

    Pass `may_exceed_one=False` if no absolute value exceeds 1, which saves a pass over the array.
    """
    if (scale := _estimate_scale_if_per_period(values)) is None:
        dynamics = ColumnDynamics.from_values(values)
        if _is_level_matrix(values, names, dynamics):
            return _infer_level_kind(values, names, dynamics, periods_per_year)
        scale = _estimate_scale(values[:, dynamics.is_varying] if dynamics.is_varying.any() else values)
    if scale > compute_max_typical_return(periods_per_year):
        return "pnl"
    if not may_exceed_one or not (exceeds_total_loss := (values < -1).any(axis=0)).any():
        return "return"
    if _estimate_scale(values[:, exceeds_total_loss]) > compute_max_typical_return(periods_per_year):
        return "pnl"
    column = int(exceeds_total_loss.argmax())
    raise build_kind_ambiguity_error(
        f"The numbers look like returns, but '{truncate_middle(names[column])}' holds "
        f"{np.nanmin(values[:, column]):g}; expected at least -1, a total loss. "
        "If that value stands for missing data, empty the cell.",
        ("return", "percent", "pnl"),
        len(values),
    )


def infer_reference_kind(
    values: FloatArray, candidate_kind: ValueKind, candidate_values: FloatArray, is_risk_free: bool
) -> ValueKind:
    """Return the kind of a benchmark or risk-free column, which may be a level where the candidates are not."""
    dynamics = ColumnDynamics.from_values(values[:, None])
    is_zero_based, is_smooth = bool(has_near_zero_start(values[:, None])[0]), dynamics.is_smooth[0]
    is_positive, is_money = dynamics.is_positive[0], KIND_DESCRIPTORS[candidate_kind].unit == "pnl"
    if not KIND_DESCRIPTORS[candidate_kind].is_level:
        is_price = dynamics.is_price_like[0] and not is_risk_free
        if not (is_price or (is_smooth and dynamics.is_too_large_for_interest(_estimate_scale(candidate_values))[0])):
            return candidate_kind
    else:
        is_small = dynamics.rms_value[0] < 0.02 and not (is_zero_based and is_smooth)
        if dynamics.is_per_period[0] or is_small or (candidate_kind == "equity" and not is_positive and not is_smooth):
            return "pnl" if is_money else "return"
    if is_positive and (not is_zero_based or (candidate_kind == "equity" and dynamics.rms_value[0] > 1)):
        return "equity"
    return "cumulative_pnl" if is_money or dynamics.rms_difference[0] > 0.3 else "cumulative_return"


def convert_to_period_results(values: FloatArray, kind: ValueKind) -> FloatArray:
    """Return `values` as simple returns or profit per period. Levels give one row fewer.

    `kind` must not be "return" or "pnl", which need no conversion.
    """
    if kind == "percent":
        return values / 100
    if kind == "log_return":
        return np.expm1(values)
    if kind == "cumulative_pnl":
        profits = np.diff(values, axis=0)
        profits[np.abs(profits) < _ROUNDING_TOLERANCE * np.abs(values[1:])] = 0
        return profits
    levels = values if kind == "equity" else values / (100 if kind == "cumulative_percent" else 1) + 1
    # An account that stays at zero has a return of zero.
    returns = np.divide(levels[1:], levels[:-1], out=np.ones_like(levels[1:]), where=levels[:-1] != 0) - 1
    returns[np.abs(returns) < _ROUNDING_TOLERANCE] = 0
    return returns


def compute_max_typical_return(periods_per_year: float) -> float:
    """Return the largest scale that is plausible for returns as fractions: 0.12 for days, 0.30 for months."""
    return float(min(0.6, 0.12 * (252 / periods_per_year) ** 0.3))


def check_percent_ambiguity(values: FloatArray, periods_per_year: float) -> None:
    """Raise `AmbiguousInputError` if `values`, as fractions, give a median annual volatility above 100%.

    Percentages without a percent sign, at about 0.1% a day, are small enough to be mistaken for fractions.
    """
    sample = values[:: max(1, len(values) // 500), :: max(1, values.shape[1] // 16)]
    if np.sort(_compute_mean_square(sample))[sample.shape[1] // 2] * periods_per_year < 0.5**2:
        return
    counts = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    variances = _compute_mean_square(values - np.nansum(values, axis=0) / counts) * counts / np.maximum(counts - 1, 1)
    if (volatility := np.median(np.sqrt(variances * periods_per_year))) > 1:
        raise build_kind_ambiguity_error(
            f"As fractions, the numbers give the median candidate {volatility:,.0%} volatility a year; "
            f"expected at most 100%. As percent, they give {volatility / 100:.1%}.",
            ("percent", "return", "pnl"),
            len(values),
        )


def build_kind_ambiguity_error(
    question: str, kinds: Sequence[ValueKind], row_count: int, outlier_names: Sequence[str] = ()
) -> AmbiguousInputError:
    """Return an error that offers `kinds`, preceded by choices that remove `outlier_names` from the candidates."""
    choices = []
    if len(outlier_names) == 1:
        choices.append(
            ReadOptionChoice(
                "benchmark",
                label=f"'{truncate_middle(outlier_names[0])}' is the benchmark",
                options={"benchmark": outlier_names[0]},
            )
        )
    if outlier_names:
        choices.append(
            ReadOptionChoice(
                "exclude", label=f"leave out {format_list(outlier_names, 3)}", options={"exclude": tuple(outlier_names)}
            )
        )
    choices += [
        ReadOptionChoice(
            kind,
            KIND_DESCRIPTORS[kind].label,
            f"keeps {row_count - KIND_DESCRIPTORS[kind].is_level:,} of {row_count:,} rows",
        )
        for kind in kinds
    ]
    return AmbiguousInputError(question, "kind", choices)


def _estimate_scale_if_per_period(values: FloatArray) -> float | None:
    """Return the scale of `values` if a sample of consecutive row pairs shows that no column is a level, else None."""
    if len(values) < 60:
        return None
    stride = len(values) // _SAMPLED_STEP_COUNT
    rows, next_rows = values[:-1:stride].copy("K"), values[1::stride].copy("K")
    sum_of_squares = np.einsum("ij,ij->j", rows, rows) + np.einsum("ij,ij->j", next_rows, next_rows)
    # The comparison is negated so that a column with NaN counts as a possible level.
    is_possible_level = ~(2 * np.einsum("ij,ij->j", rows, next_rows) <= 0.75 * sum_of_squares)
    if 4 * np.count_nonzero(is_possible_level) >= np.count_nonzero(sum_of_squares):
        return None
    columns = np.flatnonzero(~is_possible_level & (sum_of_squares > 0))
    scale = _estimate_scale(rows[:, columns[:: max(1, len(columns) // 16)]]) or _estimate_scale(values)
    if is_possible_level.any():
        dynamics = ColumnDynamics.from_values(values[:, is_possible_level])
        if (dynamics.is_smooth & dynamics.is_too_large_for_interest(scale)).any():
            return None
    return scale


def _is_level_matrix(values: FloatArray, names: Sequence[str], dynamics: ColumnDynamics) -> bool:
    """Return whether the columns are levels. Raise `AmbiguousInputError` if they are mixed or inconclusive."""
    is_smooth, is_rough, row_count = dynamics.is_smooth, dynamics.is_varying & ~dynamics.is_smooth, len(values)
    if not dynamics.is_varying.any() or _has_only_single_digits(values):
        return False
    # In a short history, a level can be rough by chance, and noise can be smooth.
    is_not_level = dynamics.is_per_period | (is_rough & ~dynamics.is_positive & dynamics.has_small_relative_steps.any())
    if not is_rough.any() or (is_smooth.sum() > is_rough.sum() and not is_not_level.any()):
        return True
    is_large = dynamics.is_too_large_for_interest(_estimate_scale(values[:, is_rough]))
    if (is_level := is_large & (is_smooth if row_count >= 60 else dynamics.has_small_relative_steps)).any():
        raise build_kind_ambiguity_error(
            f"The columns mix prices or running totals ({format_selected_names(names, is_level, 3)}) with results for "
            f"each period ({format_selected_names(names, is_rough, 3)}); expected one kind. Name the columns that are "
            "not candidates in `benchmark` or `exclude`, name a run's result in `column`, or set `kind` for all.",
            list(KIND_DESCRIPTORS),
            row_count,
            outlier_names=list(compress(names, is_level if is_level.sum() <= is_rough.sum() else is_rough)),
        )
    if (is_smooth & ~dynamics.is_positive).sum() > is_rough.sum() or _has_weak_level_evidence(values, dynamics):
        raise build_kind_ambiguity_error(
            f"`kind` cannot be inferred from {row_count:,} rows: the numbers could be results for each period or "
            "running totals.",
            list(KIND_DESCRIPTORS),
            row_count,
        )
    return False


def _has_only_single_digits(values: FloatArray) -> bool:
    """Return whether every value is an integer from -9 to 9, as in a worked example and never in an account."""
    return bool(np.isin(values[0], _SINGLE_DIGIT_VALUES).all() and np.isin(values, _SINGLE_DIGIT_VALUES).all())


def _has_weak_level_evidence(values: FloatArray, dynamics: ColumnDynamics) -> bool:
    """Return whether columns too rough to be certain levels are smoother than noise, or share a starting value."""
    if dynamics.is_per_period.any():
        return False
    roughness = np.median(dynamics.roughness[dynamics.is_varying & ~dynamics.has_small_relative_steps])
    row_count = len(values)
    # Noise is rarely three standard errors smoother than its mean. A first row of zeros is evidence in itself.
    zero_start_threshold = 0.8 if row_count < 20 else 0.6
    threshold = min(0.6, 1 - 3.3 / np.sqrt(row_count)) if values[0].any() else zero_start_threshold
    has_common_start = _has_power_of_ten_start(values) and (dynamics.rms_difference < 0.5 * dynamics.rms_value).all()
    return bool(
        (roughness < threshold and roughness * row_count < 60) or (has_common_start and dynamics.is_positive.all())
    )


def _infer_level_kind(
    values: FloatArray, names: Sequence[str], dynamics: ColumnDynamics, periods_per_year: float
) -> ValueKind:
    """Return "equity", "cumulative_return" or "cumulative_pnl" for levels, or raise `AmbiguousInputError`."""
    is_varying, is_zero_based, row_count = dynamics.is_varying, has_near_zero_start(values), len(values)
    unit_root_statistic = np.median(dynamics.unit_root_statistic[is_varying])
    if dynamics.is_positive[is_varying].all() and (
        is_zero_based[is_varying].mean() <= 0.5 or _has_power_of_ten_start(values)
    ):
        if unit_root_statistic > 40 and np.median(dynamics.roughness[is_varying]) > 0.6:
            raise build_kind_ambiguity_error(
                f"The numbers stay near {np.median(dynamics.rms_value[is_varying]):.3g}; expected equity to drift. "
                "If they are 1 + return, subtract the 1.",
                ("equity", "return", "pnl"),
                row_count,
            )
        return "equity"
    is_random_walk_from_zero = (
        is_zero_based.all() and unit_root_statistic < 12 and row_count >= 250 and not dynamics.is_positive.all()
    )
    if _get_first_observations(values).any() and not is_random_walk_from_zero:
        outlier_names = list(compress(names, is_zero_based if is_zero_based.mean() < 0.5 else ~is_zero_based))
        outlier_text = f" Some columns start unlike the rest ({format_list(outlier_names)}), and may not be candidates."
        raise build_kind_ambiguity_error(
            "`kind` cannot be inferred: the numbers drift like running totals, but the first row is not zero."
            + (outlier_text if outlier_names else ""),
            list(KIND_DESCRIPTORS),
            row_count,
            outlier_names,
        )
    # Near zero, an increment of a cumulative return approximates the return itself.
    increments = np.diff(values, axis=0)[np.abs(values[:-1]) < 1]
    is_return = _estimate_scale(increments) <= compute_max_typical_return(periods_per_year) and not (values < -1).any()
    return "cumulative_return" if is_return else "cumulative_pnl"


def _has_power_of_ten_start(values: FloatArray) -> bool:
    """Return whether all columns start at the same value, and that is 1, 10, 100 or a higher power of ten."""
    first_values = _get_first_observations(values)
    return bool(first_values[0] >= 1 and np.log10(first_values[0]) % 1 == 0 and (first_values == first_values[0]).all())


def has_near_zero_start(values: FloatArray) -> BoolArray:
    """Return whether each column's first value is at most twice the largest of its first 20 steps in size."""
    max_early_step = np.fmax.reduce(np.abs(np.diff(values[:21], axis=0)), axis=0, initial=0)
    return np.asarray(np.abs(_get_first_observations(values)) <= 2 * max_early_step)


def _get_first_observations(values: FloatArray) -> FloatArray:
    """Return each column's first value that is not NaN, or 0 for an empty column."""
    return np.asarray(np.nan_to_num(values[np.isnan(values).argmin(axis=0), np.arange(values.shape[1])]))


def _compute_mean_square(values: FloatArray) -> FloatArray:
    """Return each column's mean square, ignoring NaN."""
    means: FloatArray = np.einsum("ij,ij->j", values, values) / max(len(values), 1)
    if not np.isnan(means).any():
        return means
    sums, counts = np.zeros((2, values.shape[1]))
    for chunk in make_chunks(len(values), values.shape[1], max_chunk_cost=1e5):
        squares = np.square(values[chunk])
        sums += np.nansum(squares, axis=0)
        counts += np.count_nonzero(~np.isnan(squares), axis=0)
    return np.asarray(sums / np.maximum(counts, 1))


def _estimate_scale(values: FloatArray) -> float:
    """Return the standard deviation that the median non-zero absolute value implies, robust to zeros and outliers."""
    magnitudes = np.abs(values[:: max(1, values.size // 200_000)])
    magnitudes = magnitudes[magnitudes > _ROUNDING_TOLERANCE]
    middle = len(magnitudes) // 2
    return 1.48 * float(np.partition(magnitudes, middle)[middle]) if len(magnitudes) else 0.0
