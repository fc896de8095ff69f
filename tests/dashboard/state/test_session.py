from tests.dashboard.tab import EURUSD_ID, TEACHING_TABLE_ID, Tab


def test_reset_design_on_sample_restores_presets(sample_tab: Tab):
    tab = sample_tab.select_study(TEACHING_TABLE_ID).set_settings(n_blocks=4, rank_tie="min", n_trials=9)
    study = tab.run_action(tab.reset_design).study
    assert (study.analysis.blocks.block_count, study.cscv.pbo, study.analysis.n_trials) == (6, 0.95, 9)


def test_edit_submitted_with_study_switch_applies_to_previous_study(tab: Tab):
    previous_id = tab.study_id
    tab.switch_study(EURUSD_ID)
    assert tab.set_settings(title="Mine").study.spec.declarations.title == ""
    assert tab.open_workspace(previous_id).study.spec.declarations.title == "Mine"


def test_edit_to_study_deleted_by_other_tab_is_discarded(tab: Tab):
    other_tab = Tab(tab.repository)
    other_tab.run_action(other_tab.library.delete_study, tab.study_id)
    tab.study.declare()
    tab.set_settings(title="Mine")
    assert tab.message.heading == "No such study."
    assert (tab.study.spec.to_keywords(), tab.study.ledger.declared_design) == ({"end": "2025-12-31"}, None)


def test_two_servers_on_one_library_preserve_both_edits(tab: Tab):
    other_tab = tab.open_on_new_server()
    tab.set_settings(hypothesis="Trends last")
    study = other_tab.set_settings(author="Me").open_on_new_server().study
    assert study.spec.to_keywords() == {"hypothesis": "Trends last", "author": "Me"}


def test_edit_that_conflicts_at_save_is_undone_with_message(tab: Tab):
    tab.change_settings(author="Me")
    tab.open_on_new_server().set_settings(author="You")
    assert "the last change here was undone" in tab.rerun_page().message.text
    assert tab.study.spec.declarations.author == "You"


def test_frozen_decision_is_not_overwritten_by_other_server(tab: Tab):
    other_tab = tab.open_on_new_server()
    frozen = tab.run_action(tab.freeze_study).study.frozen
    other_tab.set_settings(rule="all")
    assert other_tab.run_action(other_tab.freeze_study).open_on_new_server().study.frozen == frozen


def test_frozen_sample_and_opened_holdout_survive_restart(sample_tab: Tab):
    sample_tab.run_action(sample_tab.freeze_study).run_action(sample_tab.live_upload.submit_results)
    reopened = sample_tab.open_on_new_server().study
    assert (reopened.frozen, reopened.monitor.stored_live_check.rows) == (sample_tab.study.frozen, 229)
