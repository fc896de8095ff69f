"""User journeys that depend on browser behaviour. Those that test only logic are in tests/dashboard."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import pbo_core as pbo
from pages.shell.components.layout import PAGES
from pages.shell.state.samples import SAMPLE_DIRECTORY
from pbo_core.cli import main
from pbo_core.reporting.text.formatting import format_percent
from tests import naive
from tests.browser.driver import format_expected_pbo, write_frame
from tests.matrices import INJECTION_NAMES, make_injection_matrix, make_noise_matrix

pytestmark = pytest.mark.browser


def test_first_screen_explains_pbo_without_scrolling(dashboard_factory):
    dashboard = dashboard_factory()
    for text in ("probability of backtest overfitting, is how often", "Sample: 120 moving-average rules", "Overfit"):
        expect(dashboard.main.get_by_text(text).first).to_be_in_viewport(ratio=1)
    for chart_key in ("logit_histogram", "rank_degradation", "split_curves"):
        expect(dashboard.get_by_key(chart_key)).to_be_in_viewport(ratio=1)
    expect(dashboard.page.get_by_text("Template CSV").first).to_be_in_viewport()
    dashboard.select_option("active_study", "Sample: Teaching table")
    expect(dashboard.get_metric("PBO")).to_have_text("95%")


def test_every_page_fits_two_screens_with_its_sections_closed(dashboard_factory):
    dashboard = dashboard_factory("studies?study=sample-currencies")
    heights = {name: dashboard.navigate_to(name).get_page_height() for name in PAGES}
    assert {name: height for name, height in heights.items() if not 100 < height <= 2 * 768} == {}


def test_upload_from_deep_link_renders_charts_with_expected_values(dashboard_factory, tmp_path):
    frame = make_noise_matrix(400, 9)
    dashboard = dashboard_factory("selection").upload_files(write_frame(frame, tmp_path / "mine.parquet"))
    expect(dashboard.get_metric("PBO")).to_have_text(format_expected_pbo(frame))
    dashboard.move_slider("n_blocks", -4).select_option("median_rule", "Inclusive")
    expected = pbo.cscv(frame, 8, median_rule="inclusive")
    assert expected.pbo > pbo.cscv(frame, 8).pbo

    split_index = int(expected.train_score.argmax())
    dashboard.open_section("Choose a split from a chart").click_point("rank_degradation", split_index)
    expect(dashboard.get_by_key("block_split").locator("input")).to_have_value(str(split_index + 1))
    expect(dashboard.main).to_contain_text(f"Relative rank = {expected.rank[split_index]:g} / (9 + 1)")

    dashboard.navigate_to("Verdict")
    expect(dashboard.get_metric("PBO")).to_have_text(format_percent(expected.pbo))
    expect(dashboard.get_by_key("median_rule").get_by_role("combobox")).to_have_value("Inclusive")
    (bars,), (points,) = dashboard.get_traces("logit_histogram"), dashboard.get_traces("rank_degradation")
    overfit_fraction = sum(height for logit, height in zip(bars["x"], bars["y"], strict=True) if logit <= 0)
    assert overfit_fraction == pytest.approx(expected.pbo)
    assert points["y"] == expected.splits["relative_rank"].tolist()
    curve_values = np.concatenate([np.array(trace["y"], float) for trace in dashboard.get_traces("split_curves")])
    final_values = curve_values[np.flatnonzero(np.isnan(curve_values)) - 1]
    assert sorted(final_values) == pytest.approx(sorted(pbo.cpcv(frame).curves.ffill().iloc[-1]))
    with dashboard.page.expect_download() as image:
        dashboard.get_by_key("logit_histogram").hover()
        dashboard.get_by_key("logit_histogram").locator(".modebar-btn").first.click()
    assert image.value.path().read_bytes().startswith(b"\x89PNG")


def test_downloaded_study_and_report_reproduce_results_and_audit_log(dashboard_factory, tmp_path):
    frame = make_noise_matrix(240, 10)
    author = dashboard_factory().upload_files(write_frame(frame, tmp_path / "mine.csv"))
    author.move_slider("n_blocks", -1).select_option("rank_tie", "Min").page.reload()
    expected_pbo = format_expected_pbo(frame, n_blocks=14)
    expect(author.get_metric("PBO")).to_have_text(expected_pbo)
    author.wait_until_idle().navigate_to("Review").select_option("gates", "PBO").fill_input("gate_pbo_max", 1)
    expect(author.main).to_contain_text("at most 1%")
    expect(author.main).to_contain_text("0 passed, 1 failed")
    author.get_by_key("author").locator("input").fill("The desk")  # The download click itself commits this field.
    study_path = author.download_file("Study file", tmp_path)
    report_path = author.download_file("Report (HTML)", tmp_path)
    table_path = author.click_button("Tables (CSV)").download_file("cscv_splits.csv", tmp_path)
    filenames = [path.name for path in (study_path, report_path, table_path)]
    assert filenames == ["mine.study", "mine-report.html", "mine-cscv_splits.csv"]
    assert len(pd.read_csv(table_path)) == 3432

    reviewer = dashboard_factory("review")
    expect(reviewer.main).to_contain_text("Sample: 120")
    reviewer.upload_files(study_path)
    expect(reviewer.get_by_key("author").locator("input")).to_have_value("The desk")

    def assert_results_displayed():
        expect(reviewer.get_metric("PBO")).to_have_text(expected_pbo)
        expect(reviewer.page.locator("body")).to_contain_text("3 validation settings were tried; this was the third")
        expect(reviewer.page.locator("body")).to_contain_text("0 passed, 1 failed")

    reviewer.navigate_to("Verdict").open_section("What these figures rest on")
    assert_results_displayed()
    reviewer.request_urls.clear()
    reviewer.page.goto(report_path.as_uri())
    assert_results_displayed()
    expect(reviewer.page.locator(".chart .main-svg").last).to_be_attached()
    assert reviewer.request_urls == [report_path.as_uri()]

    explanation = reviewer.page.locator("ol").inner_text()
    test_blocks = [int(block) - 1 for block in re.search(r"on blocks ([\d, ]+), it", explanation)[1].split(",")]
    test_rows = [row for block in test_blocks for row in naive.make_blocks(240, 14)[block]]
    train_rows = [row for row in range(240) if row not in test_rows]
    winner, *_, rank = naive.select_winner(frame.to_numpy().tolist(), list(frame), train_rows, test_rows, "sharpe")
    assert frame.columns[winner] in explanation
    assert f"Relative rank = {rank:g} / (10 + 1)" in explanation
    assert main(["verify", str(study_path)]) == 0


def test_optional_inputs_persist_across_pages_and_can_be_cleared(dashboard_factory, tmp_path):
    dashboard = dashboard_factory("data").upload_files(write_frame(make_noise_matrix(200, 6), tmp_path / "mine.csv"))
    dashboard.fill_input("read_periods_per_year", 365).select_option("read_benchmark", "s01")
    dashboard.navigate_to("Luck").fill_input("n_trials", 50).navigate_to("Review").navigate_to("Data")
    expect(dashboard.main).to_contain_text("200 days × 5 candidates, returns, 365 days a year")
    dashboard.fill_input("read_periods_per_year", "").select_option("read_benchmark", "None")
    expect(dashboard.main).to_contain_text("200 days × 6 candidates, returns, 252 days a year")
    expect(dashboard.navigate_to("Luck").main).to_contain_text("After 50 trials")
    expect(dashboard.fill_input("n_trials", "").main).to_contain_text("After 6 trials")


def test_markup_in_user_text_is_rendered_literally(dashboard_factory, tmp_path):
    names, path = INJECTION_NAMES, write_frame(make_injection_matrix(), tmp_path / "![x](y)*a*.csv")
    dashboard = dashboard_factory().upload_files(path)
    dashboard.page.on("dialog", lambda dialog: dashboard.errors.append(dialog.message))
    for page_name in ("Data", "Design", "Paths", "Luck", "Decide", "Review", "Studies", "Selection"):
        expect(dashboard.navigate_to(page_name).open_all_sections().main).to_contain_text(path.name)
    assert sorted(dashboard.get_by_key("winner_shares").locator(".ytick").all_text_contents()) == sorted(names)
    dashboard.navigate_to("Review").fill_input("notes", " ".join(names))
    dashboard.page.goto(dashboard.download_file("Report (HTML)", tmp_path).as_uri())
    expect(dashboard.page.locator("body")).to_contain_text(" ".join(names))
    assert [url for url in dashboard.request_urls if "injected" in url] == []


def test_concurrent_sessions_display_correct_results_after_interrupted_runs(dashboard_factory, tmp_path):
    frames = [make_noise_matrix(600, 400, seed) for seed in (1, 2)]
    paths = [write_frame(frame, tmp_path / f"{index}.parquet") for index, frame in enumerate(frames)]
    dashboards = [dashboard_factory().upload_files(path) for path in paths]
    for dashboard in dashboards:
        dashboard.get_by_key("n_blocks").get_by_role("slider").press("End")
    dashboards[0].page.wait_for_timeout(500)
    dashboards[0].page.reload()
    for dashboard in dashboards:
        dashboard.get_by_key("n_blocks").get_by_role("slider").press("Home")
    (tmp_path / "bad.csv").write_text("Sharpe\n")
    dashboards[1].wait_until_idle().upload_files(tmp_path / "bad.csv")
    expect(dashboards[1].page.get_by_role("alert").first).to_contain_text("bad.csv")
    for dashboard, frame, block_count in zip(dashboards, frames, (4, 6), strict=True):
        # The first Home is dropped if End reached the server only after the reload.
        dashboard.wait_until_idle().get_by_key("n_blocks").get_by_role("slider").press("Home")
        dashboard.wait_until_idle().move_slider("n_blocks", block_count // 2 - 1)
        expect(dashboard.get_metric("PBO")).to_have_text(format_expected_pbo(frame, n_blocks=block_count))


def test_many_files_or_directory_upload_in_one_request_and_match_disk_read(dashboard_factory, tmp_path):
    frame, directory = make_noise_matrix(80, 120).rename(columns={"s01": "é, 1"}), tmp_path / "runs"
    (directory / "more").mkdir(parents=True)
    paths = [write_frame(returns.rename("return"), directory / f"{name}.csv") for name, returns in frame.items()]
    write_frame(make_noise_matrix(80, 1, seed=1)["s00"].rename("return"), directory / "more" / "late.csv")
    for ignored_name in ("README.md", "s02.csv.bak", "config.yaml", ".hidden"):
        (directory / ignored_name).write_bytes(paths[0].read_bytes())
    for upload_paths, source, candidate_count in ((paths, paths, 120), ([directory], directory, 121)):
        dashboard = dashboard_factory("review").upload_files(*upload_paths, drag_and_drop=source is directory)
        assert sum("upload_file" in url for url in dashboard.request_urls) == 1
        returns = pbo.open_study(dashboard.download_file("Study file", tmp_path)).returns
        assert (returns.candidate_count, returns.sha256) == (candidate_count, pbo.read_returns(source).sha256)


def test_click_in_filtered_candidate_table_plots_that_candidate(dashboard_factory):
    dashboard = dashboard_factory("decide?study=sample-noise").open_section("Every candidate")
    dashboard.fill_input("name_filter", "variant_1")
    expect(dashboard.main).to_contain_text("10 of 50 are listed")
    candidates = pbo.run(SAMPLE_DIRECTORY / "noise.csv").candidates
    second_best = candidates.filter(like="variant_1", axis=0)["sharpe"].nlargest(2).index[1]
    dashboard.page.locator("[class*=st-key-candidates_] .dvn-scroller").click(position={"x": 250, "y": 88})
    expect(dashboard.wait_until_idle().get_by_key("one_candidate")).to_contain_text(
        f"{second_best} has a backtest Sharpe"
    )


def test_second_download_does_not_cancel_first_and_template_is_repeatable(dashboard_factory, tmp_path):
    dashboard, extensions = dashboard_factory("review"), []
    dashboard.page.on("download", lambda download: extensions.append(download.suggested_filename.rpartition(".")[2]))
    with (
        dashboard.page.expect_download(lambda download: download.suggested_filename.endswith(".html")),
        dashboard.page.expect_download(lambda download: download.suggested_filename.endswith(".study")),
    ):
        dashboard.page.get_by_role("button", name="Report (HTML)").click()
        # Streamlit discards a click if another one arrives before its script run has started.
        dashboard.page.wait_for_function(
            "() => window.startedDownloads && Object.keys(startedDownloads).length"
            " || document.querySelector('[data-testid=stProgress], [data-stale=true]')"
        )
        dashboard.page.get_by_role("button", name="Study file").click()
    dashboard.wait_until_idle()
    assert sorted(extensions) == ["html", "study"]
    for _ in range(2):
        assert pbo.read_returns(dashboard.download_file("Template CSV", tmp_path)).candidate_count == 10
