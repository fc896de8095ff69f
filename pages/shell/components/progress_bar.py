"""The progress bar, and cancellation of computations whose script run was superseded."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import streamlit as st

from pages.shell.compat.server_lifespan import SHUTDOWN_EVENT
from pages.shell.compat.streamlit_internals import is_run_superseded
from pbo_core.utils.progress import progress

_INITIAL_DELAY_SECONDS, _UPDATE_INTERVAL_SECONDS = 0.4, 0.15


class ProgressBar:
    def __init__(self) -> None:
        self._slot = st.container(key="progress").empty()
        self._next_update_time = time.monotonic() + _INITIAL_DELAY_SECONDS

    @contextmanager
    def track_progress(self, is_result_needed: Callable[[], bool] = lambda: True) -> Iterator[None]:
        """Display the progress of computations in the block.

        A superseded run continues while `is_result_needed()` is true, and the next run waits for its result.
        """

        def update_bar(description: str, fraction: float) -> None:
            if is_run_superseded():
                if SHUTDOWN_EVENT.is_set() or not is_result_needed():
                    st.stop()
            elif time.monotonic() > self._next_update_time:
                self._next_update_time = time.monotonic() + _UPDATE_INTERVAL_SECONDS
                self._slot.progress(min(fraction, 1.0), description)

        with progress(update_bar):
            yield
        self._slot.empty()
