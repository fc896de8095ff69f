"""Startup and shutdown behaviour that `streamlit run` gives a plain script but not an `st.App`."""

import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from threading import Event

import streamlit as st

from pages.shell.components.engine_warmup import start_warmup
from pbo_core.dashboard_server import register_server

SHUTDOWN_EVENT = Event()
"""Set on Ctrl-C. The process waits for every script run to end, so long computations must poll this."""


def _install_shutdown_handlers() -> None:
    """Make Ctrl-C exit with status 0. uvicorn's handler raises the signal again, which prints "Aborted!"."""
    server = getattr(signal.getsignal(signal.SIGINT), "__self__", None)
    if server and hasattr(server, "should_exit"):
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, lambda *_: setattr(server, "should_exit", True))


@asynccontextmanager
async def manage_server_lifespan(_app: st.App) -> AsyncIterator[None]:
    """Start the warm-up, print a login link and, unless headless, open it. Set `SHUTDOWN_EVENT` on shutdown."""
    _install_shutdown_handlers()
    start_warmup()
    base_url = f"http://127.0.0.1:{st.get_option('server.port')}/{st.get_option('server.baseUrlPath')}"
    try:
        with register_server(base_url, open_browser=not st.get_option("server.headless")):
            yield
    finally:
        SHUTDOWN_EVENT.set()
