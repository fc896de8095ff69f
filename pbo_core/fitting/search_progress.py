"""The progress of `optimize`, with an estimate of the time left."""

import math
import sys
from dataclasses import dataclass, field
from statistics import fmean

from pbo_core.utils.progress import get_progress_callback


def _format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


@dataclass
class SearchProgress:
    """A reporter to the callback of `pbo.progress` or, without one, to standard error."""

    search_count: int
    resumed_count: int
    worker_count: int
    durations: list[float] = field(default_factory=list)
    """The seconds that each finished search took in its worker, which exclude the worker's startup."""

    def report_progress(self) -> None:
        done_count = self.resumed_count + len(self.durations)
        description = f"{done_count} of {self.search_count} searches done"
        if self.durations and done_count < self.search_count:
            seconds_left = fmean(self.durations) * math.ceil((self.search_count - done_count) / self.worker_count)
            description += f", about {_format_duration(seconds_left)} left"
        if callback := get_progress_callback():
            callback(description, done_count / self.search_count)
        elif sys.stderr is not None:
            is_overwritten = (sys.stderr.isatty() or "ipykernel" in sys.modules) and done_count < self.search_count
            print(description.ljust(50), end="\r" if is_overwritten else "\n", file=sys.stderr, flush=True)
