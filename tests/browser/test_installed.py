import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from pages.shell.components.engine_warmup import wait_for_engine
from tests.browser.driver import PROJECT_ROOT, DashboardPage, run_server

pytestmark = pytest.mark.browser


def test_wheel_serves_dashboard_outside_checkout_and_exits_on_sigint(browser, tmp_path):
    build_command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build_command, cwd=PROJECT_ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        assert {name.partition("/")[0] for name in wheel.namelist() if "dist-info" not in name} == {"pbo_core"}
    # Reuse the checkout's slowest kernels. The server compiles and caches the others.
    wait_for_engine("objectives")
    cache_path = Path("pbo_core", "engine", "__pycache__")
    (tmp_path / "site" / cache_path).mkdir()
    for path in (PROJECT_ROOT / cache_path).glob("*.nb[ic]"):
        shutil.copy(path, tmp_path / "site" / cache_path)
    with run_server(cwd=tmp_path, PYTHONPATH=str(tmp_path / "site")) as (base_url, process):
        dashboard = DashboardPage(browser, base_url).open_path("luck").navigate_to("Verdict")
        expect(dashboard.main).to_contain_text("Overfit")
        expect(dashboard.page.get_by_test_id("stSidebarNav")).to_have_count(0)
        assert list((tmp_path / "site").rglob("backtest.*.nbi")) or os.environ.get("NUMBA_CACHE_DIR")
        dashboard.context.close()
    assert process.returncode == 0 or os.name != "posix"


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="only Linux lists sockets in /proc")
def test_server_listens_only_on_ipv4_loopback(base_url):
    port_suffix, listen_state = f":{int(base_url.rpartition(':')[2]):04X}", "0A"
    sockets = [line.split() for path in Path("/proc/net").glob("tcp*") for line in path.read_text().splitlines()]
    addresses = [fields[1] for fields in sockets if fields[1].endswith(port_suffix) and fields[3] == listen_state]
    assert addresses == [f"0100007F{port_suffix}"]  # 127.0.0.1, little-endian
