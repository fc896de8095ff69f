import html
import json
import re
from datetime import timedelta

import numpy as np
import plotly.graph_objects as go
import pytest

import pbo_core as pbo
from pbo_core.config.settings import substitute_setting_titles
from pbo_core.reporting.report import render_report
from pbo_core.reporting.text import verdict_messages
from tests.matrices import (
    TEXTBOOK_MATRIX,
    TREND_DEMO_YAML,
    make_injection_matrix,
    make_matrix_with_edge,
    make_noise_matrix,
    make_price_frame,
)
from tests.reporting.helpers import make_degenerate_matrix, run_infinite_score_study

# Fewer draws and designs than the defaults, which these tests do not depend on.
FAST_SETTINGS = {"noise_draws": 19, "sensitivity_blocks": [4]}
STUDY_FACTORIES = {
    "textbook": lambda: pbo.run(TEXTBOOK_MATRIX, n_blocks=6, objective="mean"),
    "two rows": lambda: pbo.run(TEXTBOOK_MATRIX.iloc[:2], objective="mean", kind="pnl"),
    "two candidates": lambda: pbo.run(
        make_noise_matrix(70, 2), objective="cagr", remainder="drop_first", label_horizon_bars=2, **FAST_SETTINGS
    ),
    "sweep": lambda: pbo.run(make_price_frame(), spec=TREND_DEMO_YAML, **FAST_SETTINGS),
    "money": lambda: pbo.run(
        make_matrix_with_edge() * 1e5, benchmark="s00", objective="calmar", n_blocks=8, **FAST_SETTINGS
    ),
    "infinite scores": run_infinite_score_study,
    "total loss": lambda: pbo.run(
        make_degenerate_matrix().iloc[:, :4], objective="cagr", kind="return", n_blocks=6, **FAST_SETTINGS
    ),
    "overflowing growth": lambda: pbo.run(
        make_noise_matrix(3000, 3) * 10 + 0.5,
        objective="calmar",
        kind="return",
        periods_per_year=1e5,
        n_blocks=4,
        **FAST_SETTINGS,
    ),
    "custom objective": lambda: pbo.run(
        make_noise_matrix(70, 4), objective=lambda rows: rows.min(axis=0), n_blocks=4, **FAST_SETTINGS
    ),
}


def parse_charts(report):
    return [json.loads(text) for text in re.findall(r'<script type="application/json">(.*?)</script>', report)]


def strip_scripts_and_styles(report):
    return re.sub(r"<script.*?</script>|<style.*?</style>", "", report, flags=re.DOTALL)


@pytest.mark.parametrize("name", list(STUDY_FACTORIES))
def test_report_has_valid_charts_and_no_unformatted_values(name):
    study = STUDY_FACTORIES[name]()
    report = render_report(study)
    charts = parse_charts(report)
    assert len(charts) >= 6
    for chart in charts:
        assert go.Figure(chart["data"], chart["layout"]).data
        assert chart["config"]["showSendToCloud"] is False
    assert not re.search(r"\b(nan|inf)\b|None\b(?!</td>)", strip_scripts_and_styles(report))
    selection_text = verdict_messages.build_verdict_messages(study)[0].text
    assert html.escape(substitute_setting_titles(selection_text), quote=False) in report.replace("&#39;", "'")


def test_report_escapes_html_in_user_text():
    declarations = {"title": "<script>alert(2)</script>", "notes": "<img src=x>"}
    report = render_report(pbo.run(make_injection_matrix(), n_blocks=8, **declarations, **FAST_SETTINGS))
    assert not re.search("<script>alert|<img src=x|<b>bold", report)
    assert "&lt;script&gt;alert(2)" in report
    assert "<b>bold" not in json.dumps(parse_charts(report))


def test_blank_declarations_render_as_not_stated():
    report = render_report(pbo.run(TEXTBOOK_MATRIX, author="A. Quant"))
    assert strip_scripts_and_styles(report).count("not stated</td>") == 6


def test_report_of_wide_or_long_matrix_is_under_6_mb():
    wide_matrix = make_noise_matrix(64, 3000).add_prefix("a very long name " * 60)
    long_matrix = np.tile(make_noise_matrix(1000, 3), (60, 1))
    for study in (pbo.run(wide_matrix, n_blocks=12, noise_draws=19), pbo.run(long_matrix, n_blocks=4, noise_draws=19)):
        assert len(render_report(study).encode()) < 6e6


def test_rtl_name_does_not_reorder_digits():
    frame = make_matrix_with_edge().add_suffix("\u202e")
    report = render_report(pbo.run(frame, n_blocks=4, title="תשואה: −1", **FAST_SETTINGS))
    assert "\u202e" not in strip_scripts_and_styles(report) + json.dumps(parse_charts(report), ensure_ascii=False)
    assert "תשואה\u200e: −1" in report


def test_page_one_gives_the_age_of_an_old_history_and_results_ignore_the_date(monkeypatch):
    study = pbo.run(make_noise_matrix(300, 1), n_trials=3)
    first_pages, results = {}, []
    for age_days in (180, 245, 1100):
        today = study.returns.index[-1].date() + timedelta(age_days)
        monkeypatch.setattr("pbo_core.utils.clock.get_utc_today", lambda today=today: today)
        first_pages[age_days] = strip_scripts_and_styles(render_report(study)).partition("</section>")[0]
        results.append(study.to_dict())
    assert "before this report" not in first_pages[180]
    assert "The backtest ends 8 months before this report" in first_pages[245]
    assert "The backtest ends 3.0 years before this report" in first_pages[1100]
    assert results[0] == results[2]
