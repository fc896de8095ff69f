from bisect import bisect_left

import pytest

from pages.shell.components.layout import PAGES
from pages.shell.state.samples import SAMPLES
from pages.shell.state.session import Session
from pbo_core import save_study
from pbo_core.config.settings import Settings
from pbo_core.errors import InputError
from pbo_core.io import Upload
from pbo_core.reporting.charts.refit import plot_refit_paths
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.storage.repository import StudyRepository
from pbo_core.study.data_source import DataSource
from pbo_core.study.workspace import Workspace
from tests.dashboard.app_driver import AppDriver, get_base_key
from tests.dashboard.tab import make_upload
from tests.fitting.test_refit import run_refit
from tests.matrices import make_noise_matrix
from tests.reporting import reference_study as displayed
from tests.retired_terms import find_retired_terms


def start_app(sample=None, frame=None) -> AppDriver:
    """Return a driver on `sample` or on an upload of `frame`, with settings that make the slow results fast."""
    session = Session(StudyRepository(None))
    session.resolve_active_study(sample and sample.id)
    if frame is not None:
        session.imports.import_files([make_upload(frame)])
        session.resolve_active_study()
    session.change_settings(noise_draws=19, sensitivity_blocks=[4])
    return AppDriver(session)


def find_max_horizon(study) -> int:
    """Return the largest `label_horizon_bars` that is valid and leaves CPCV and walk-forward available."""
    current = study.analysis

    def is_too_long(horizon):
        try:
            changed = study.changed(label_horizon_bars=horizon).analysis
        except InputError:
            return True
        return bool((current.cpcv_groups and not changed.cpcv_groups) or (current.windows and not changed.windows))

    return bisect_left(range(study.returns.row_count), True, key=is_too_long) - 1


def set_controls_to_extreme(driver: AppDriver, option_index):
    """Set every sidebar control to its first (0) or last (-1) option. Setting one can add or remove others."""
    app = driver.app
    for key in [get_base_key(slider) for slider in app.sidebar.select_slider]:
        for slider in [slider for slider in app.sidebar.select_slider if get_base_key(slider) == key]:
            label = slider.options[option_index]
            value = float(label.removesuffix("%")) / (100 if label.endswith("%") else 1)
            # The benchmarks cover the largest designs.
            driver.set_value(key, min(value, 12) if key in ("n_blocks", "n_groups") else value)
    for key in [key for key in map(get_base_key, app.sidebar.selectbox) if key in Settings.model_fields]:
        driver.set_value(key, driver.get_widget(key).options[option_index].lower().replace(" ", "_"))
    driver.set_value("label_horizon_bars", find_max_horizon(driver.session.study) if option_index else 0)


@pytest.mark.parametrize(
    "source",
    [*({"sample": sample} for sample in SAMPLES), {"frame": make_noise_matrix(64, 2) * 1e4}],
    ids=[*(sample.title for sample in SAMPLES), "two P&L columns"],
)
def test_every_page_renders_with_controls_at_extremes(source):
    driver, designs = start_app(**source), []
    for option_index in (-1, 0):
        set_controls_to_extreme(driver, option_index)
        assert driver.session.message is None
        for page in PAGES:
            assert find_retired_terms(driver.open_page(page).text) == []
        designs.append(driver.session.study.explicit_design)
    assert (designs[0]["rank_tie"], designs[1]["n_blocks"]) == ("max", 2)


def test_controls_offer_only_valid_values():
    driver = start_app(SAMPLES[1])
    assert driver.get_widget("n_blocks").options == ["2", "4", "6"]
    assert "CAGR" not in driver.get_widget("objective").options


def test_set_aside_button_excludes_inactive_winners():
    driver = start_app(frame=make_noise_matrix(mean=-0.002).assign(cash=0.0))
    assert driver.session.study.analysis.inactive_winner_stats.names == ("cash",)
    study = driver.click_button("idle").session.study
    assert (study.returns.candidate_count, study.verdict.profit) == (20, "losing")


def test_not_cash_button_declares_cash_like_column_a_strategy():
    driver = start_app(frame=make_noise_matrix().assign(carry=make_noise_matrix(seed=1)["s00"] / 100 + 2e-4))
    study = driver.click_button("not cash").session.study
    assert (study.pick.name, study.verdict.profit) == ("carry", "profitable")


def test_pages_display_same_values_as_report():
    session, study = Session(StudyRepository(None)), displayed.run_reference_study()
    session.repository.add_workspace(Workspace(DataSource(study.returns), study))
    session.resolve_active_study(study.id)
    driver = AppDriver(session)
    for page, expected_lines in (
        ("Verdict", [*displayed.build_verdict_lines(), *displayed.build_gate_lines(), *displayed.build_risk_lines()]),
        ("Luck", [*displayed.build_significance_lines(), *displayed.build_reality_check_and_haircut_lines()]),
        ("Decide", displayed.build_decision_lines()),
        ("Paths", displayed.build_curve_summary_lines()),
        ("Selection", displayed.build_degradation_lines()),
    ):
        assert displayed.find_missing_lines(expected_lines, displayed.extract_text(driver.open_page(page).markup)) == []


def test_only_pages_that_display_results_add_audit_log_entries():
    driver = start_app(frame=make_noise_matrix())
    study = driver.open_page("Data").set_value("read_periods_per_year", 365).session.study
    assert (study.returns.periods_per_year, len(study.ledger.entries)) == (365, 1)
    driver.open_page("Luck").set_value("n_trials", 50).set_value("n_trials", 500)
    study = driver.open_page("Design").set_value("sensitivity_blocks", [4, 6]).session.study
    assert (study.settings.sensitivity_blocks, len(study.ledger.entries)) == ((4, 6), 2)


@pytest.mark.parametrize("settings", [{"align": "year"}, {"train_bars": 40}, {}], ids=str)
def test_horizon_above_maximum_is_rejected_with_reason(settings):
    driver = start_app(frame=make_noise_matrix(1300, 4))
    session = driver.session
    session.change_settings(**settings)
    block_count = session.study.analysis.blocks.block_count
    max_horizon = find_max_horizon(session.study)
    driver.run_page().set_value("label_horizon_bars", max_horizon)
    assert (session.message, session.study.analysis.blocks.block_count) == (None, block_count)
    assert max_horizon > 30
    driver.set_value("label_horizon_bars", max_horizon + 1)
    assert driver.get_widget("label_horizon_bars").value == session.study.settings.label_horizon_bars == max_horizon
    assert "horizon" in driver.app.toast[0].value.lower()


def test_embargo_under_one_row_adds_note():
    notes = start_app(frame=make_noise_matrix(90, 4)).session.study.notes
    assert "The CPCV embargo of 1% is under one bar, so it removes none." in notes


def test_paths_page_displays_refit_results_of_uploaded_study(tmp_path):
    study = run_refit()
    save_study(study, path := tmp_path / "model.study")
    driver = AppDriver().upload_files(Upload(path.name, path.read_bytes())).open_page("Paths")
    chart_spec = driver.app.get("plotly_chart")[1].proto.spec.replace("\\u2212", "−")
    assert plot_refit_paths(study.refit, SplitTerms(is_leaked=False)).title in chart_spec
    assert "cannot rerun the models" in driver.text
