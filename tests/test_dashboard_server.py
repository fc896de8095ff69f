"""Login links, and finding or starting a server."""

import os
import re
import socket
import webbrowser
from pathlib import Path
from urllib.request import url2pathname

import pytest

import pbo_core as pbo
from pbo_core import dashboard_server as server
from pbo_core.cli import main
from tests.monitoring.helpers import HISTORY

pytestmark = pytest.mark.usefixtures("library_root")
BASE_URL = "http://127.0.0.1:1"
"""The address of a pretended server. No test connects to it."""


@pytest.fixture(autouse=True)
def opened_urls(monkeypatch):
    monkeypatch.setattr(webbrowser, "open", (urls := []).append)
    return urls


def extract_token(text):
    return re.search(r"token=([\w-]{43})", text)[1]


def test_login_token_works_once_and_secrets_are_stored_privately(library_root):
    token = extract_token(server.create_login_link(BASE_URL, server.LoginRequest("abc")))
    cookie = server.create_account_cookie()
    paths = list(library_root.rglob("*"))
    stored_text = "".join(path.name + (path.read_text() if path.is_file() else "") for path in paths)
    assert (token in stored_text, cookie in stored_text) == (False, False)
    assert os.name != "posix" or {path.stat().st_mode & 0o077 for path in paths} == {0}
    assert [server.redeem_login_token(value) for value in (cookie, token, token)] == [
        None,
        server.LoginRequest("abc"),
        None,
    ]
    assert [server.is_account_cookie(value) for value in (cookie, token, "")] == [True, False, False]


def test_registered_server_prints_link_and_gives_browser_no_secret_argument(opened_urls, capsys):
    with server.register_server(BASE_URL, open_browser=True):
        assert server.find_server_url() == BASE_URL
    assert server.find_server_url() is None
    page_path = Path(url2pathname(opened_urls[0], require_scheme=True))
    tokens = [extract_token(text) for text in (page_path.read_text(), capsys.readouterr().out)]
    assert not any(token in opened_urls[0] for token in tokens)
    assert [server.redeem_login_token(token) for token in tokens] == [server.LoginRequest()] * 2
    assert not page_path.exists()


def test_open_and_show_reuse_running_server(tmp_path, capsys):
    (tmp_path / "runs").mkdir()
    HISTORY.to_csv(tmp_path / "runs" / "a.csv")
    with server.register_server(BASE_URL, open_browser=False):
        capsys.readouterr()
        assert main(["open", str(tmp_path / "runs")]) == 0
        link = pbo.run(HISTORY, name="Book").show()
    uploads = server.redeem_login_token(extract_token(capsys.readouterr().out)).read_files()
    assert pbo.read_returns(uploads).candidate_count == 6
    assert server.redeem_login_token(extract_token(link)).study_id == pbo.open_study("Book").id


def test_show_starts_one_server_and_does_not_find_it_after_it_is_killed(monkeypatch):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    monkeypatch.setenv("STREAMLIT_SERVER_PORT", str(port))
    monkeypatch.setattr(server, "_background_servers", processes := [])
    try:
        links = [pbo.run(HISTORY).show() for _ in range(2)]
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert ([link.partition("/?")[0] for link in links], len(processes)) == ([f"http://127.0.0.1:{port}"] * 2, 1)
    assert server.find_server_url() is None
