"""The finding that interest may be counted as alpha."""

from pbo_core.config.settings import BasisName
from pbo_core.diagnostics.data.audit import AuditFinding
from pbo_core.io.inference.adjustments import has_stated_rate
from pbo_core.returns import Returns

NO_RISK_FREE_MESSAGE = (
    "Factors are excess returns and there is no risk-free rate, so any interest counts as alpha. Set `risk_free` to "
    "the rate, or to 0 if the candidates already are excess or self-financing returns."
)


def detect_missing_risk_free(returns: Returns, basis_name: BasisName) -> AuditFinding | None:
    """Return a serious finding if alpha is measured against factors, and `risk_free` is neither known nor 0."""
    if returns.factors is None or basis_name != "alpha" or has_stated_rate(returns):
        return None
    return AuditFinding("no_risk_free", serious=True, text=NO_RISK_FREE_MESSAGE)
