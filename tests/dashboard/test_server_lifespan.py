import asyncio
import queue
import re
import webbrowser
from pathlib import Path
from threading import Event

import pytest

from pages.shell.compat import server_lifespan
from pbo_core.dashboard_server import redeem_login_token


@pytest.mark.parametrize("is_headless", [False, True])
def test_lifespan_prints_link_opens_another_unless_headless_and_signals_shutdown(monkeypatch, capsys, is_headless):
    options = {"server.headless": is_headless, "server.port": 8765, "server.baseUrlPath": ""}
    monkeypatch.setattr(server_lifespan.st, "get_option", options.get)
    monkeypatch.setattr(webbrowser, "open", (opened_urls := queue.Queue()).put)
    monkeypatch.setattr(server_lifespan, "SHUTDOWN_EVENT", shutdown_event := Event())

    async def run_server():
        async with server_lifespan.manage_server_lifespan(None):
            assert not shutdown_event.is_set()

    asyncio.run(run_server())
    assert shutdown_event.is_set()
    redirect_page = "" if is_headless else Path.from_uri(opened_urls.get(timeout=10)).read_text()
    tokens = re.findall(r":8765/\?token=([\w-]+)", capsys.readouterr().out + redirect_page)
    assert [redeem_login_token(token) is not None for token in tokens] == [True] * (1 if is_headless else 2)
    assert opened_urls.empty()
