"""`FrozenDecision`: the pick, forecast and stop line that live results are checked against."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pbo_core.config.settings import BasisName, RuleName
from pbo_core.diagnostics.decision.forecast import Z_90
from pbo_core.diagnostics.decision.outlook import QUANTILE_LEVELS, build_bands_frame
from pbo_core.returns import Returns, Unit, get_period_name
from pbo_core.utils.arrays import FloatArray

MAX_HOLIDAY_DAYS = 12


@dataclass(frozen=True)
class StopLineParameters:
    """The constants that extend a frozen outlook beyond its first year. The defaults apply to new decisions only."""

    later_year_width: float = 1.25
    """The yearly line's distance below the median after the first year, as a multiple of the first year's distance.

    At 1, the yearly lines alone stop about 14% of paths in three years, which leaves nothing for the cumulative line.
    """
    limit_level: float = 0.05
    """The one of `QUANTILE_LEVELS` to which the cumulative line converges."""
    convergence_exponent: float = 1.5
    range_z_score: float = Z_90
    """The number of standard errors from the forecast to each end of its range."""


@dataclass(frozen=True)
class FrozenDecision:
    """The selected strategy, with its forecast and stop line at the freeze. The field names are public JSON keys."""

    round: int
    date: str
    """The time of the freeze, in UTC."""
    rule: RuleName
    name: str
    weights: dict[str, float] = field(repr=False)
    sharpe: float
    low: float
    high: float
    backtest: float
    basis: BasisName
    upper_limit: bool
    drawdown: float
    unit: Unit
    periods_per_year: float
    typical_move: float = field(repr=False)
    """The median absolute value of the selected strategy's nonzero results in the backtest."""
    history_ends: str | None
    """The date of the last backtest row; None if the data has no dates."""
    rows: tuple[int, ...] = field(repr=False)
    """The live row numbers, from 1, at which `stop` and `quantiles` are defined."""
    stop: tuple[float, ...] = field(repr=False)
    quantiles: tuple[tuple[float, ...], ...] = field(repr=False)
    """[row, level]: the simulated cumulative result at each of `rows` and `QUANTILE_LEVELS`."""
    longest_step: float = field(default=MAX_HOLIDAY_DAYS, repr=False)
    """The longest interval between consecutive backtest rows, in days."""
    max_drawdown: float | None = None
    """The user's own limit, as a fraction or in money. A drawdown since the freeze that reaches it is a stop."""
    max_drawdown_chance: float | None = None
    """The fraction of simulated paths that reach `max_drawdown` within one year."""
    line_parameters: StopLineParameters = field(default=StopLineParameters(), repr=False)

    def __post_init__(self) -> None:
        expected_shape = (len(self.rows), len(QUANTILE_LEVELS))
        if not self.rows or np.shape(self.quantiles) != expected_shape or len(self.stop) != len(self.rows):
            raise ValueError(
                f"the frozen outlook has {len(self.rows)} `rows`, {len(self.stop)} `stop` values and `quantiles` of "
                f"shape {np.shape(self.quantiles)}; expected at least one row, each with a stop value and "
                f"{len(QUANTILE_LEVELS)} quantiles"
            )

    @property
    def bands(self) -> pd.DataFrame:
        """The outlook's bands and stop line, indexed by `rows`."""
        return build_bands_frame(self.quantiles, self.stop, self.rows)

    @property
    def rows_per_year(self) -> int:
        return self.rows[-1]

    @property
    def period_name(self) -> str:
        """The name of one period, as in `Returns.period_name`. Rounding down discounts weekends and holidays."""
        return get_period_name(366 // self.periods_per_year if self.history_ends else 0)

    @property
    def min_live_rows(self) -> int:
        """The row count that the status "on_track" requires: 6 if monthly or slower, else 20 rows and 20 days."""
        return 6 if self.periods_per_year <= 13 else 20 * max(1, round(self.periods_per_year / 365))

    def compute_pick_results(self, returns: Returns) -> FloatArray:
        """Return the pick's result in each row of `returns`, which must contain the pick's candidates."""
        return np.asarray(returns.values @ np.array([self.weights.get(name, 0.0) for name in returns.names]))

    def format_amount(self, amount: float) -> str:
        """Return `amount` for a message, as a percentage or as money."""
        return f"{amount:z.1%}" if self.unit == "return" else f"{amount:z,.{2 if abs(amount) >= 1 else 6}f}"


def compute_median_absolute_return(results: FloatArray) -> float:
    """Return the median absolute value of the nonzero `results`, or 0 if there are none."""
    magnitudes = np.abs(results[results != 0])
    return float(np.median(magnitudes)) if len(magnitudes) else 0.0
