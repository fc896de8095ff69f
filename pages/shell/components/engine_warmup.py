"""Background imports and compilation, which run while the browser loads and while the first page is read.

The server accepts requests before pandas and numba are imported, so this module imports them lazily.
"""

import asyncio
import atexit
import gc
import importlib
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from threading import Event, Lock, Thread
from typing import Literal, get_args

import streamlit as st
from starlette.types import ASGIApp, Receive, Scope, Send

lazy from pages.shell.state.samples import SAMPLES
lazy from pbo_core import warmup
lazy from pbo_core.engine import kernels
lazy from pbo_core.reporting.charts.paths import plot_split_curves
lazy from pbo_core.reporting.text.split_terms import SplitTerms
lazy from pbo_core.utils.jit import has_disk_cache, observe_compilation

Stage = Literal["imports", "charts", "verdict", "study", "objectives"]
"""What is ready, in order: pandas, and the kernels of the first charts, a verdict, a whole study and each objective."""

_STAGE_EVENTS = {stage: Event() for stage in get_args(Stage)}
_REQUEST_EVENTS = {stage: Event() for stage in get_args(Stage)}
"""A stage after "charts" runs only on request, so that it does not compete with the first page for the GIL."""
_START_LOCK = Lock()


@cache
def _start_compiler_process() -> subprocess.Popen[bytes] | None:
    """Start a process that fills numba's cache on another core, or return None if it could not help.

    A thread would not do: numba compiles one function at a time, and mostly holds the GIL. The process's errors are
    ignored, because this one compiles whatever the cache lacks.
    """
    if has_disk_cache(kernels.merge_summaries) and (os.process_cpu_count() or 1) > 1:
        with suppress(OSError):
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "pbo_core.warmup"],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            atexit.register(_stop_process, process)
            return process
    return None


def _stop_process(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.kill()


@contextmanager
def _defer_garbage_collection() -> Iterator[None]:
    """Collect no garbage in the block. Imports and the compiler create many objects that are never garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _prepare_first_charts() -> None:
    """Compile or load what the first sample's charts need. CPCV uses the same kernels as the other two charts."""
    study = SAMPLES[0].create_workspace().study
    if study.cpcv:
        plot_split_curves(study.cpcv, SplitTerms.for_curves(study)).to_figure()


def _run_stages() -> None:
    process = None

    def start_process() -> None:
        nonlocal process
        process = _start_compiler_process()

    try:
        with _defer_garbage_collection():
            importlib.import_module("pandas")
            _STAGE_EVENTS["imports"].set()
            with observe_compilation(start_process):
                warmup.compile_selection_kernels()
                _prepare_first_charts()
            # Streamlit collects all garbage after every script run and poll. Exempt the objects of imported modules.
            gc.freeze()
        _STAGE_EVENTS["charts"].set()
        for stage, compile_kernels in warmup.STAGE_COMPILERS.items():
            _REQUEST_EVENTS[stage].wait()
            if process and process.stdout:
                process.stdout.readline()
            compile_kernels()
            _STAGE_EVENTS[stage].set()
    finally:
        for event in _STAGE_EVENTS.values():
            event.set()


def start_warmup() -> None:
    """Start the background thread, unless it has been started."""
    if _START_LOCK.acquire(blocking=False):
        Thread(target=_run_stages, name="warmup", daemon=True).start()


def request_stage(stage: Stage) -> None:
    """Let the background thread continue up to `stage`."""
    start_warmup()
    for name, event in _REQUEST_EVENTS.items():
        event.set()
        if name == stage:
            break


def delay_sessions_until_imported(app: ASGIApp) -> ASGIApp:
    """Return middleware that delays each WebSocket, since Streamlit and Plotly would use a half-imported pandas."""

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            await asyncio.to_thread(_STAGE_EVENTS["imports"].wait)
        await app(scope, receive, send)

    return handle_request


def wait_for_engine(stage: Stage) -> None:
    """Show a spinner until `stage` is ready."""
    request_stage(stage)
    if _STAGE_EVENTS[stage].is_set():
        return
    with st.spinner("Starting the engine. The very first start compiles it, which takes a while.", show_time=True):
        with (preload_slot := st.empty()).container(key=f"preload_{stage}"):
            st.plotly_chart({"data": [{"y": []}]}, key=f"plotly_{stage}")  # The browser loads Plotly meanwhile.
        _STAGE_EVENTS[stage].wait()
        preload_slot.empty()
