import pytest

from pages.shell.state.samples import SAMPLE_DIRECTORY, SAMPLES
from pbo_core.io import Upload
from pbo_core.reporting.text.findings import summarize_audit_log
from tests.dashboard.tab import TEACHING_TABLE_ID, Tab, make_upload, make_upload_with_missing_value
from tests.io import platform_exports
from tests.matrices import TEXTBOOK_MATRIX, make_noise_matrix, make_price_frame

SIMILAR_UPLOADS = {
    "same column names": make_upload(make_noise_matrix(seed=1), "other.csv"),
    "same values": make_upload(make_noise_matrix().add_prefix("renamed "), "other.csv"),
    "same filename": make_upload(make_noise_matrix(seed=1).add_prefix("other")),
}


@pytest.mark.parametrize(
    "file", [Upload("a.csv", b""), Upload("a.study", b"junk"), Upload("a.yaml", b"validation: {n_blocks: 7}")]
)
def test_invalid_upload_leaves_active_study_unchanged(tab: Tab, file):
    original = tab.study
    assert tab.upload_files(file).study is original
    assert tab.message or tab.imports.pending


def test_ambiguous_upload_is_pending_until_answered(tab: Tab):
    tab.upload_files(make_upload_with_missing_value())
    assert (tab.imports.pending.error.option, tab.study.returns.row_count) == ("missing", 500)
    tab.run_action(tab.imports.submit_pending, missing="drop_rows")
    assert (tab.imports.pending, tab.study.returns.row_count) == (None, 299)


def test_correction_applies_to_active_study_not_pending_upload(tab: Tab):
    tab.upload_files(make_upload_with_missing_value()).set_read_options(periods_per_year=365)
    assert (tab.study.name, tab.study.returns.periods_per_year, tab.count_studies()) == ("mine.csv", 365, 1)


def test_rejected_correction_changes_nothing(tab: Tab):
    tab.set_read_options(start="2030-01-01")
    assert "No rows" in tab.message.text
    assert tab.source.options.start is None


def test_upload_inherits_user_settings_from_sample_but_not_presets(sample_tab: Tab):
    tab = sample_tab.select_study(TEACHING_TABLE_ID).set_settings(rank_tie="min", title="Mine")
    tab.upload_files(make_upload_with_missing_value()).set_settings(seed=3)
    tab.run_action(tab.imports.submit_pending, missing="zero")
    assert tab.study.spec.to_keywords() == {"missing": "zero", "rank_tie": "min", "seed": 3, "title": "Mine"}
    assert tab.select_study(TEACHING_TABLE_ID).study.spec.to_keywords() == SAMPLES[1].settings


def test_setting_invalid_for_new_data_is_reset_with_message(sample_tab: Tab):
    tab = sample_tab.set_settings(n_blocks=20, rank_tie="min").upload_files(make_upload(TEXTBOOK_MATRIX))
    assert tab.study.settings.explicit_values == {"rank_tie": "min"}
    assert tab.message.text.startswith("Blocks did not fit")


def test_declaration_on_sample_survives_changes_and_restart_before_upload(sample_tab: Tab):
    sample_tab.set_settings(n_blocks=8).study.declare()
    tab = sample_tab.set_settings(n_trials=500).set_settings(rank_tie="min").open_on_new_server()
    tab.upload_files(make_upload(make_noise_matrix()))
    assert summarize_audit_log(tab.study).startswith(
        "1 validation setting was tried. The declared one has not been run."
    )
    tab.set_settings(rank_tie=None)
    assert (tab.study.ledger.declared_entry.pbo, tab.study.settings.n_trials) == (tab.study.cscv.pbo, None)
    assert "declared after" not in summarize_audit_log(tab.study)


def test_design_declared_on_sample_includes_presets(sample_tab: Tab):
    sample_tab.select_study(TEACHING_TABLE_ID).study.declare()
    study = sample_tab.upload_files(make_upload(make_noise_matrix())).study
    assert study.ledger.declared_entry.design == {"n_blocks": 6, "objective": "mean"}


def test_declaration_on_sample_counts_results_seen_on_same_data(tab: Tab):
    tab = tab.set_settings(n_blocks=8).open_on_new_server().select_study(TEACHING_TABLE_ID)
    tab.study.declare()
    tab.upload_files(make_upload(make_noise_matrix())).run_action(tab.imports.choose_mode, "separate")
    assert "declared after seeing 2 results" in summarize_audit_log(tab.study)


def test_upload_sharing_one_column_becomes_separate_study(tab: Tab):
    tab.set_settings(n_blocks=8, n_trials=500, title="Mine").study.declare()
    first_id = tab.study_id
    frame = make_noise_matrix(seed=1).add_prefix("other").assign(s00=make_noise_matrix()["s00"])
    tab.upload_files(make_upload(frame, "other.csv"))
    assert (tab.imports.pending, tab.study.spec.to_keywords(), tab.study.ledger.declared_design) == (None, {}, None)
    assert (tab.count_studies(), tab.select_study(first_id).study.analysis.n_trials) == (2, 500)


@pytest.mark.parametrize("similarity", list(SIMILAR_UPLOADS))
def test_similar_upload_prompts_for_mode_once(tab: Tab, similarity):
    tab.set_settings(title="Mine").upload_files(SIMILAR_UPLOADS[similarity])
    assert (tab.imports.pending.mode, tab.count_studies()) == ("undecided", 1)
    tab.run_action(tab.imports.choose_mode, "separate")
    assert (tab.imports.pending, tab.count_studies()) == (None, 2)
    assert (tab.study.spec.to_keywords(), len(tab.study.ledger.entries)) == ({}, 1)


def test_similar_upload_needing_column_mapping_prompts_once_readable(sample_tab: Tab):
    files = [
        platform_exports.make_unknown_platform_csv(platform_exports.make_trades(seed), f"run{seed}.csv")
        for seed in range(3)
    ]
    mapping = {"layout": "trades", "date_column": "Came out", "column": "Won", "cost_columns": "Paid"}
    for batch in (files[:2], files):
        sample_tab.upload_files(*batch).run_action(sample_tab.imports.submit_pending, **mapping)
    assert sample_tab.imports.pending.mode == "undecided"
    assert sample_tab.run_action(sample_tab.imports.choose_mode, "round").study.analysis.n_trials == 3


def test_round_inherits_read_options_design_and_audit_log(tab: Tab):
    tab.set_read_options(benchmark="s00", end="2019-06-28", exclude=["s01", "s02"])
    first_round = tab.set_settings(n_blocks=8, require={"pbo": {"max": 0.3}}).study
    frame = make_noise_matrix().drop(columns=["s02", "s03"]).join(make_noise_matrix(500, 5, 1).add_prefix("new"))
    study = tab.upload_files(make_upload(frame)).run_action(tab.imports.choose_mode, "round").open_on_new_server().study
    assert study.name == "mine.csv, round 2"
    assert (study.returns.get_row_label(-1), study.analysis.basis.benchmark_name) == ("2019-06-28", "s00")
    assert (study.returns.candidate_count, study.analysis.n_trials) == (21, 22)
    assert (study.analysis.blocks.block_count, len(study.gates)) == (8, 1)
    assert summarize_audit_log(study).startswith("4 validation settings were tried over 2 rounds; this was the fourth")
    assert tab.select_study(first_round.id).study is first_round


def test_spec_upload_sets_design_read_options_and_benchmark(tab: Tab):
    spec = b"data: {exclude: s00, benchmark: spy.csv}\nvalidation: {n_blocks: 6, require: {pbo: {max: 1}}}"
    tab.set_settings(rank_tie="min").upload_files(Upload("spec.yaml", spec), make_upload(make_price_frame(), "spy.csv"))
    study = tab.study
    assert (study.explicit_design, study.returns.candidate_count, study.passed) == ({"n_blocks": 6}, 19, True)
    assert study.analysis.basis.benchmark_name == "spy"


def test_spec_with_server_path_as_benchmark_is_rejected(tab: Tab):
    tab.upload_files(Upload("spec.yaml", f"data: {{benchmark: '{SAMPLE_DIRECTORY / 'eurusd.csv'}'}}".encode()))
    assert tab.study.returns.benchmark is None
    assert "Unknown column" in tab.message.text


def test_spec_that_replaces_rate_column_applies_its_unchanged_kind(sample_tab: Tab):
    sample_tab.upload_files(make_upload(make_noise_matrix().assign(low=0.02, high=0.04)))
    for name, annual_rate in (("low", 0.0002), ("high", 0.0004)):
        spec = f"data: {{risk_free: {name}, risk_free_kind: annual_percent}}"
        rates = sample_tab.upload_files(Upload("spec.yaml", spec.encode())).study.returns.risk_free
        assert rates.mean() == pytest.approx((1 + annual_rate) ** (1 / 252) - 1)
