"""Detection of averaged or stale prices, whose changes are autocorrelated and which cannot be traded."""

import numpy as np

from pbo_core.diagnostics.data.audit import AuditFinding
from pbo_core.returns import Returns

_MIN_AUTOCORRELATION = 0.125
"""Half the lag-1 autocorrelation of 0.25 that averaging induces in the changes of a random walk."""


def detect_stale_prices(returns: Returns) -> AuditFinding | None:
    """Return a finding if the price changes are significantly autocorrelated. Only a sweep has prices to check."""
    if returns.buy_and_hold is None:
        return None
    # Winsorize, because one bad price and its reversal would mask the autocorrelation.
    changes = np.clip(returns.buy_and_hold.to_numpy(), *np.quantile(returns.buy_and_hold, [0.01, 0.99]))
    if np.ptp(changes) < 1e-12:
        return None
    centered = changes - changes.mean()
    autocorrelation = float(centered[1:] @ centered[:-1] / (centered @ centered))
    if autocorrelation < max(_MIN_AUTOCORRELATION, 2.5 / np.sqrt(returns.row_count)):
        return None
    return AuditFinding(
        "stale_prices",
        serious=True,
        text=f"Each price change has a correlation of {autocorrelation:.2f} with the one before. Averaged or stale "
        "prices, such as VWAP or a monthly mean, do that, and rules earn from it on paper only. Sweep prices that "
        "could be traded.",
    )
