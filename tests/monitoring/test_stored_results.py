"""Stored live results and the holdout."""

from copy import deepcopy

import pytest

import pbo_core as pbo
from pbo_core.reporting.report import render_report
from pbo_core.reporting.text import monitoring
from pbo_core.study.data_source import DataSource
from pbo_core.study.spec import Spec
from pbo_core.study.workspace import Workspace
from tests.monitoring.helpers import FAST_SETTINGS, FULL_MATRIX, HISTORY, HISTORY_END, LIVE, make_frozen_study


def test_keep_extends_stored_results_and_logs_restatements():
    study = make_frozen_study()
    assert (study.check(LIVE[:30], kind="return").rows, study.monitor.stored_live_check) == (30, None)
    study.check(LIVE[:30], keep=True)
    assert (
        study.check(LIVE[20:50], keep=True).rows,
        study.monitor.stored_live_check.rows,
        study.ledger.revisions,
    ) == (50, 50, ())
    study.check(LIVE[:2] + 0.001, keep=True)
    study.clear_live()
    assert [note.split(", ")[1][:7] for note in study.ledger.revisions] == ["2 rows ", "50 rows"]


def test_holdout_affects_no_result_until_opened():
    altered = FULL_MATRIX.copy()
    altered.iloc[1000:] *= -3
    first, second = (pbo.run(frame, end=HISTORY_END, **FAST_SETTINGS) for frame in (FULL_MATRIX, altered))
    assert first.to_dict(True, True) == second.to_dict(True, True)
    with pytest.raises(pbo.InputError, match="not frozen"):
        first.check()
    for study in (first, second):
        study.freeze()
    assert monitoring.describe_holdout(first) == f"The days after {HISTORY_END} are sealed."
    assert [(study.check().status, study.monitor.stored_live_check.rows) for study in (first, second)] == [
        ("on_track", 400),
        ("stop", 400),
    ]
    assert (
        f"The days after {HISTORY_END} were opened on {first.monitor.live_results.holdout_opened_at} UTC."
        in render_report(first)
    )


def test_holdout_used_in_earlier_round_is_reported():
    first = pbo.run(FULL_MATRIX, **FAST_SETTINGS)
    assert first.cscv.n_splits
    assert "part of 1 result in the audit log" in monitoring.describe_holdout(
        pbo.run(FULL_MATRIX, end=HISTORY_END, round_of=first)
    )


def test_later_data_cannot_undo_stored_stop():
    study = make_frozen_study(FULL_MATRIX, end=HISTORY_END)
    stop_date = study.check(LIVE[:100] - 0.008, keep=True).stopped
    assert "were opened" in monitoring.describe_holdout(study)
    for data, message in ((FULL_MATRIX, "would undo"), (LIVE.to_numpy(), "has no dates")):
        with pytest.raises(pbo.InputError, match=message):
            study.check(data, keep=True)
    assert (study.check().stopped, study.monitor.stored_live_check.rows) == (stop_date, 400)
    study.clear_live()
    assert f"Live results that touched the stop line at {stop_date} were cleared." in study.ledger.revisions
    assert "a clean test" in monitoring.describe_holdout(pbo.run(FULL_MATRIX, end=HISTORY_END, round_of=study))


def test_removing_end_of_frozen_study_opens_holdout():
    workspace = Workspace.from_source(
        DataSource(FULL_MATRIX).with_read_options(end=HISTORY_END), Spec().with_changes(**FAST_SETTINGS)
    )
    workspace.study.freeze()
    for end in (HISTORY.index[-9].date(), HISTORY_END):
        workspace.reload_source(workspace.source.with_read_options(end=end))
    assert workspace.study.monitor.live_results.holdout_opened_at is None
    workspace.reload_source(workspace.source.with_read_options(end=None))
    assert monitoring.describe_holdout(workspace.study).startswith(f"The days after {HISTORY_END} were opened")
    assert workspace.study.check().rows == 400


def test_holdout_loaded_before_end_was_set_is_reported():
    workspace = Workspace.from_source(DataSource(FULL_MATRIX), Spec())
    workspace.reload_source(workspace.source.with_read_options(end=HISTORY_END))
    assert "a clean test" in monitoring.describe_holdout(workspace.study)


def test_merging_audit_logs_preserves_stop():
    study = make_frozen_study()
    study_copy = pbo.Study(study.returns, study.spec, deepcopy(study.ledger), study.metadata)
    study.check(LIVE[:100] - 0.008, keep=True)
    study_copy.check(LIVE[:120], keep=True)
    study_copy.ledger.merge_from(study.ledger)
    assert (
        study_copy.monitor.stored_live_check.status,
        study_copy.monitor.stored_live_check.rows,
        len(study_copy.ledger.revisions),
    ) == ("stop", 120, 1)


def test_end_after_last_row_creates_no_holdout():
    study = make_frozen_study(end="2040-01-01")
    study.check(LIVE)
    assert (monitoring.describe_holdout(study), study.monitor.live_results.holdout_opened_at) == ("", None)


def test_merging_audit_logs_combines_live_rows_unless_cleared():
    study = make_frozen_study()
    study_copy = pbo.Study(study.returns, study.spec, deepcopy(study.ledger), study.metadata)
    study.check(LIVE[:30], keep=True, kind="return")
    study_copy.check(LIVE[30:70], keep=True, kind="return")
    study.ledger.merge_from(study_copy.ledger)
    assert study.monitor.live_results.values == tuple(LIVE[:70])
    study.clear_live()
    study.check(LIVE[:25], keep=True, kind="return")
    study.ledger.merge_from(study_copy.ledger)
    assert study.monitor.stored_live_check.rows == 25
