"""Find out whether the best of many backtests is real."""

from pbo_core.study.dashboard_hook import register_dashboard
from pbo_core.version import __version__
lazy from pbo_core import plot as plot
lazy from pbo_core.dashboard_server import show_study
lazy from pbo_core.errors import AmbiguousInputError, InputError
lazy from pbo_core.public import (
    CombinatorialPurgedCV,
    Returns,
    Study,
    TrialLog,
    compare,
    cpcv,
    cscv,
    open_study,
    optimize,
    read_returns,
    refit,
    run,
    save_study,
    sweep,
    verify,
    walk_forward,
    write_report,
)
lazy from pbo_core.utils.progress import progress

register_dashboard(lambda study, open_browser: show_study(study, open_browser))  # The lambda defers the import.

__all__ = [
    "AmbiguousInputError",
    "CombinatorialPurgedCV",
    "InputError",
    "Returns",
    "Study",
    "TrialLog",
    "__version__",
    "compare",
    "cpcv",
    "cscv",
    "open_study",
    "optimize",
    "progress",
    "read_returns",
    "refit",
    "run",
    "save_study",
    "sweep",
    "verify",
    "walk_forward",
    "write_report",
]
