"""The finding that the selection chooses a market as well as its parameters."""

from pbo_core.diagnostics.data.audit import AuditFinding
from pbo_core.io.inference.markets import find_market_parameter
from pbo_core.returns import Returns
from pbo_core.utils.text import format_list, truncate_middle


def detect_unpooled_markets(returns: Returns) -> AuditFinding | None:
    """Return a serious finding if a parameter is named like a market, and the matrix could be pooled over it."""
    if returns.market_panel or returns.nested or returns.provenance.is_refit or returns.parameters is None:
        return None
    if (name := find_market_parameter(returns.parameters)) is None:
        return None
    markets = format_list(map(str, returns.parameters[name].unique()), 3)
    text = (
        f"The parameter '{truncate_middle(name)}' seems to name markets ({markets}), so the selection chooses one "
        "market for its past results. To test each parameter set across all markets, set `market_parameter` to it."
    )
    return AuditFinding("unpooled_markets", serious=True, text=text)
