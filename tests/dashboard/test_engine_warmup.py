import asyncio
import subprocess
import sys
from threading import Event

from pages.shell.components import engine_warmup
from tests.dashboard.app_driver import APP_PATH

FIRST_CHARTS_CODE = """
import sys, app, pages.shell.components.layout
print(*{"pandas", "numba"} & sys.modules.keys())
from pages.shell.components import engine_warmup
from pbo_core.engine import kernels
engine_warmup._start_compiler_process = lambda: None
engine_warmup.wait_for_engine("charts")
for build_kernel in (kernels.build_winner_finder, kernels.build_winner_ranker, kernels.build_resample_summarizer):
    print(len(build_kernel(kernels.SHARPE).signatures))
engine_warmup.wait_for_engine("verdict")
print(len(kernels.build_resample_summarizer(kernels.SHARPE).signatures))
"""


def test_server_starts_without_pandas_and_first_charts_wait_for_no_bootstrap():
    process = subprocess.run(
        [sys.executable, "-c", FIRST_CHARTS_CODE], cwd=APP_PATH.parent, capture_output=True, text=True
    )
    assert process.stdout.splitlines() == ["", "1", "1", "0", "1"], process.stderr


def test_compiler_process_runs_to_completion(monkeypatch):
    monkeypatch.setattr(engine_warmup.os, "process_cpu_count", lambda: 2)
    with engine_warmup._start_compiler_process.__wrapped__() as process:
        assert process.stdout.read().split()[1::2] == [b"verdict", b"study", b"objectives"]
    assert process.returncode == 0


def test_websocket_waits_for_imports_and_http_does_not(monkeypatch):
    monkeypatch.setitem(engine_warmup._STAGE_EVENTS, "imports", imported_event := Event())
    handled = []

    async def record_request(scope, _receive, _send):
        handled.append((scope["type"], imported_event.is_set()))
        imported_event.set()

    async def send_requests():
        middleware = engine_warmup.delay_sessions_until_imported(record_request)
        await asyncio.gather(*(middleware({"type": kind}, None, None) for kind in ("websocket", "http")))

    asyncio.run(send_requests())
    assert handled == [("http", False), ("websocket", True)]
