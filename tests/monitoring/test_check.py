"""The status and statistics of a live check."""

import json
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.cli import main
from pbo_core.diagnostics.decision.outlook import QUANTILE_LEVELS
from pbo_core.monitoring.check import run_live_check
from tests.monitoring.helpers import HISTORY, HISTORY_END, LIVE, compound, get_warning_codes, make_frozen_study

pytestmark = pytest.mark.usefixtures("today_at_first_row")


@pytest.mark.parametrize(
    ("live", "status"),
    [(LIVE[:19], "too_early"), (LIVE[:20], "on_track"), (LIVE[:100] - 0.005, "stop"), (LIVE[:5] - 0.03, "stop")],
    ids=range(4),
)
def test_check_status_and_stop_date_follow_stop_line(live, status):
    study = make_frozen_study()
    result, curve = study.check(live, kind="return"), (1 + live).cumprod() - 1
    assert (result.status, result.rows, result.curve.tolist()) == (status, len(live), pytest.approx(curve.tolist()))
    breaches = curve[curve.to_numpy() <= study.outlook().bands["stop"].to_numpy()[: len(live)]]
    assert result.stopped == (str(breaches.index[0].date()) if status == "stop" else None)


def test_check_percentile_matches_outlook_band():
    study = make_frozen_study(HISTORY * 1e4)
    for band, expected in (("low", 0.05), ("median", 0.5), ("high", 0.95)):
        results = 1e4 * (LIVE[:63] - LIVE[:63].mean()) + study.outlook().bands.loc[63, band] / 63
        assert study.check(results, kind="pnl").percentile == pytest.approx(expected)


def test_stop_persists_after_recovery():
    assert make_frozen_study().check(LIVE + np.where(np.arange(400) < 30, -0.01, 0.01)).status == "stop"


def test_cli_freezes_checks_and_exits_1_on_stop(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, data in {"data": HISTORY, "good": LIVE[:40], "bad": LIVE[40:140] - 0.008}.items():
        data.to_csv(f"{name}.csv")
    assert [
        main(f"run data.csv --n-blocks 8 --freeze {save_flag}".split()) for save_flag in ("", "--save a.study")
    ] == [2, 0]
    assert [
        main(f"check a.study {arguments}".split()) for arguments in ("good.csv --keep --kind return", "data.csv")
    ] == [0, 2]
    assert "On track" in capsys.readouterr().out
    assert main(["check", "a.study", "bad.csv", "--json"]) == 1
    result = json.loads(capsys.readouterr().out)
    assert (result["status"], result["rows"], result["percentile"]) == ("stop", 140, 0.01)
    assert (pbo.open_study("a.study").monitor.stored_live_check.rows, pbo.verify("a.study")) == (40, [])
    assert [main(f"check a.study {flag}".split()) for flag in ("", "--clear", "")] == [0, 0, 2]


@pytest.mark.parametrize(
    ("live", "code", "text"),
    [
        (LIVE[:100] - LIVE[:100].mean() - 0.0002, "low_percentile", "below the 10th percentile"),
        (pd.Series([0.01] * 70 + [-0.01] * 30, LIVE.index[:100]), "drawdown", "drawdown, 26.0%, has passed"),
        (LIVE[:100] * 3, "size", "times the backtest's"),
        (LIVE[:100] * 0, "size", "Every result is zero"),
        (LIVE[120:200], "gap", f"no results between {HISTORY_END} and {LIVE.index[120].date()}"),
    ],
    ids=range(5),
)
def test_check_warns_on_condition_that_stop_line_misses(live, code, text):
    result = make_frozen_study().check(live, kind="return")

    assert text in {warning.code: warning.message for warning in result.warnings}[code]


def test_feed_that_ended_is_stale_after_one_week_and_still_verifies(tmp_path, monkeypatch):
    study, last_date = make_frozen_study(), LIVE.index[99].date()
    result = study.check(LIVE[:100], keep=True)
    pbo.save_study(study, tmp_path / "a.study")

    checks = [run_live_check(study.frozen, study.monitor.live_results, last_date + timedelta(days)) for days in (7, 8)]

    assert (result.as_of, result.warnings, result.source) == (str(last_date), (), "live")
    assert [get_warning_codes(check) for check in checks] == [[], ["stale"]]
    monkeypatch.setattr("pbo_core.utils.clock.get_utc_today", lambda: last_date + timedelta(90))
    assert pbo.open_study(tmp_path / "a.study").to_dict()["check"]["warnings"] == [
        {"code": "stale", "message": f"The last result is from {last_date}, 90 days ago."}
    ]
    assert pbo.verify(tmp_path / "a.study") == []


def test_holdout_longer_than_one_year_is_ranked_as_a_whole(tmp_path, monkeypatch):
    holdout = LIVE[:261] - LIVE[:261].mean() + np.where(np.arange(261) < 252, -0.0003, 0.004)
    data = pd.concat([HISTORY, HISTORY.iloc[:261].set_axis(holdout.index).assign(s03=holdout)])
    study = make_frozen_study(data, end=HISTORY_END)
    pbo.save_study(study, tmp_path / "a.study")
    monkeypatch.undo()

    for result in (study.check(), pbo.open_study(tmp_path / "a.study").check(data)):
        assert (result.source, result.holdout_rows, result.total) == ("holdout", 261, pytest.approx(compound(holdout)))
        assert result.percentile == pytest.approx(
            np.interp(result.total, study.outlook(261 / 252).quantiles[-1], QUANTILE_LEVELS), abs=0.02
        )
        assert "low_percentile" in get_warning_codes(result)
        assert "stale" not in get_warning_codes(result)
    mixed = study.check(LIVE[261:330])
    assert (mixed.source, mixed.holdout_rows, mixed.rows) == ("mixed", 261, 330)


def test_check_reports_dates_around_missing_week():
    study = make_frozen_study()
    study.check(LIVE[:30], keep=True, kind="return")
    assert study.check(LIVE[35:100]).longest_gap == (str(LIVE.index[29].date()), str(LIVE.index[35].date()))
