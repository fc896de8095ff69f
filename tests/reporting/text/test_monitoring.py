from dataclasses import replace

import pytest

from pbo_core.reporting.text import live_check, monitoring
from pbo_core.reporting.text.formatting import format_percent
from pbo_core.reporting.text.terminal_monitoring import format_live_check
from tests.monitoring.helpers import FULL_MATRIX, HISTORY_END, LIVE, make_frozen_study
from tests.monitoring.library import AS_OF, set_today


@pytest.fixture(scope="module")
def study():
    return make_frozen_study()


def test_status_message_gives_date_total_and_distance(study, monkeypatch):
    set_today(monkeypatch)
    message, equity = monitoring.build_live_status_message(study.check(LIVE[:100])), (1 + LIVE[:100]).prod()
    assert (message.label, message.tone) == ("On track", "good")
    assert (
        f"As of {AS_OF}, after 100 live days, the frozen strategy stands at {format_percent(equity - 1)}"
        in message.text
    )
    assert f"A further loss of {format_percent(1 - (1 + study.frozen.stop[99]) / equity)} " in message.text


@pytest.mark.parametrize(("row_count", "label"), [(65, "On track, with 1 warning"), (15, "Too early, with 1 warning")])
def test_status_with_warning_is_amber_and_says_so_without_color(study, monkeypatch, row_count, label):
    set_today(monkeypatch)
    check = study.check(LIVE[:row_count], kind="return")
    message = monitoring.build_live_status_message(check)
    assert (message.label, message.tone) == (label, "warning")
    assert f"Warning: The last result is from {LIVE.index[row_count - 1].date()}" in format_live_check(check)
    assert "warning: stale" in check._repr_html_()


def test_percentile_just_under_tenth_is_not_rounded_up(study):
    assert "above 9% of" in live_check.describe_check(replace(study.check(LIVE[:100]), percentile=0.098))


def test_undated_check_says_so_in_place_of_date():
    check = make_frozen_study(FULL_MATRIX[:1000].reset_index(drop=True)).check(LIVE[:100].reset_index(drop=True))
    assert "As of bar 100 (undated)" in live_check.describe_check(check)


def test_holdout_is_never_called_live():
    study = make_frozen_study(FULL_MATRIX[:1300], end=HISTORY_END)
    check = study.check()
    heading, (text,), _ = monitoring.build_frozen_decision_notice(study, study.frozen)
    assert heading.startswith("Holdout results: ")
    assert "after 300 holdout days" in text
    assert "live" not in f"{heading} {text} {format_live_check(check)} {check._repr_html_()}".lower()
    assert "after 300 holdout days and 100 live days" in live_check.describe_check(study.check(LIVE[300:]))
