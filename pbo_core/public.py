"""The public names that need pandas and numba. `pbo_core` imports this module when one of them is first used."""

from pbo_core.api import compare, cpcv, cscv, refit, run, sweep, walk_forward, write_report
from pbo_core.engine.splitter import CombinatorialPurgedCV
from pbo_core.io import read_returns
from pbo_core.io.trial_log import TrialLog
from pbo_core.optimization import optimize
from pbo_core.reporting.notebook import register_notebook_reprs
from pbo_core.returns import Returns
from pbo_core.storage.library import open_study, save_study
from pbo_core.storage.verification import verify
from pbo_core.study.study import Study

register_notebook_reprs()

__all__ = [
    "CombinatorialPurgedCV",
    "Returns",
    "Study",
    "TrialLog",
    "compare",
    "cpcv",
    "cscv",
    "open_study",
    "optimize",
    "read_returns",
    "refit",
    "run",
    "save_study",
    "sweep",
    "verify",
    "walk_forward",
    "write_report",
]
