import asyncio

import pytest
from starlette.requests import Request

from pages.shell.compat import downloads
from tests.dashboard.app_driver import AppDriver


@pytest.fixture(autouse=True)
def no_pending_downloads(monkeypatch):
    """Isolation from the downloads that other page tests in this process requested and never fetched."""
    monkeypatch.setattr(downloads, "_PENDING_DOWNLOADS", {})


def fetch_download(url):
    """Return the response and the body chunks that the download route gives for `url`."""

    async def call_endpoint():
        request = Request({"type": "http", "path_params": {"token": url.rpartition("/")[2]}})
        response = await downloads.DOWNLOAD_ROUTE.endpoint(request)
        return response, [chunk async for chunk in response.body_iterator] if response.status_code == 200 else []

    return asyncio.run(call_endpoint())


def test_download_is_streamed_once_and_then_released(monkeypatch):
    monkeypatch.setattr(downloads, "_CHUNK_BYTES", 4)
    url = downloads.register_download('é "1".csv', "0123456789")
    assert downloads.get_pending_download_bytes() == 10
    response, chunks = fetch_download(url)
    assert chunks == [b"0123", b"4567", b"89"]
    assert response.headers["Content-Disposition"] == "attachment; filename*=utf-8''%C3%A9%20%221%22.csv"
    assert (downloads.get_pending_download_bytes(), fetch_download(url)[0].status_code) == (0, 404)


def test_expired_download_is_released_by_next_page_run(monkeypatch):
    monkeypatch.setattr(downloads, "_FETCH_TIMEOUT_SECONDS", -1)
    url = downloads.register_download("a.csv", b"1")
    AppDriver(page="Studies")
    assert fetch_download(url)[0].status_code == 404
