import json

import pbo_core as pbo
from pages.shell.components.layout import PAGES
from pbo_core.io import Upload
from tests.dashboard.app_driver import AppDriver
from tests.dashboard.tab import Tab
from tests.reporting.helpers import run_nested_study


def test_pages_show_nested_results_as_valid_and_matrix_results_as_leaked(sample_tab: Tab, tmp_path):
    pbo.save_study(run_nested_study(), path := tmp_path / "nested.study")
    driver = AppDriver(sample_tab.upload_files(Upload(path.name, path.read_bytes())))
    assert "Nested PBO" in driver.text
    disabled_names = [name for name in ("n_groups", "search", "n_blocks") if driver.get_widget(name).disabled]
    assert disabled_names == ["n_groups", "search"]
    leaked_pages = [page for page in PAGES if "These figures are too optimistic" in driver.open_page(page).text]
    assert leaked_pages == ["Selection", "Luck"]
    charts = driver.open_page("Paths").app.get("plotly_chart")
    names = [json.loads(chart.proto.config)["toImageButtonOptions"]["filename"] for chart in charts]
    assert names[:3] == ["nested_curves", "walk_forward", "parameter_agreement"]
