"""The stop lines after the first year, and the user's own drawdown limit."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from benchmarks.stop_lines import find_stop_year
from pbo_core.monitoring import stop_lines
from pbo_core.monitoring.check import find_stop_label, run_live_check
from pbo_core.monitoring.live_results import LiveResults
from pbo_core.storage.schemas import LiveResultsSchema
from tests.matrices import make_matrix_with_edge
from tests.monitoring.helpers import FAST_SETTINGS, HISTORY, LIVE, compound, make_frozen_study
from tests.storage.helpers import FIXTURE_DIRECTORY

NO_EDGE = HISTORY.drop(columns="s03")


def make_results(yearly_totals):
    """Return daily returns of a realistic size that compound steadily to each of `yearly_totals`."""
    log_returns = np.repeat(np.log1p(yearly_totals) / 252, 252) + np.resize([0.006, -0.006], 252 * len(yearly_totals))
    return pd.Series(np.expm1(log_returns), pd.bdate_range(LIVE.index[0], periods=len(log_returns)), name="return")


def test_loss_of_63_percent_over_three_years_stops_though_no_year_does():
    study = make_frozen_study(NO_EDGE * 1.2)
    results = make_results([0.37 ** (1 / 3) - 1] * 3)

    result = study.check(results)

    assert study.check(results[:252]).status == "on_track"
    assert (result.status, result.stop_reason, result.total) == ("stop", "cumulative", pytest.approx(-0.63))
    assert (len(result.curve), result.percentile < 0.05, result.distance_to_stop) == (756, True, 0)


def test_collapse_after_good_years_stops_on_yearly_line():
    result = make_frozen_study().check(make_results([0.8, 0.8, -0.4]))

    assert (result.status, result.stop_reason, result.year, result.total > 0.9) == ("stop", "yearly", 3, True)


def test_cumulative_line_is_frozen_line_for_one_year_and_then_continuous():
    frozen = make_frozen_study().frozen

    line = stop_lines.compute_cumulative_line(frozen, np.arange(1, 254))

    assert tuple(line[:252]) == frozen.stop
    assert line[252] == pytest.approx(line[251], abs=0.002)


def test_extrapolated_quantiles_match_three_year_simulation():
    study = make_frozen_study(HISTORY * 1e4)
    simulated = study.outlook(3).quantiles[-1]

    (extrapolated,) = stop_lines.compute_quantiles(study.frozen, np.array([756]))

    assert extrapolated[1:-1] == pytest.approx(simulated[1:-1], abs=0.06 * np.ptp(simulated[1:-1]))


def test_false_stops_are_near_5_percent_in_one_year_and_under_15_in_three():
    study, generator = make_frozen_study(), np.random.default_rng(0)
    sharpes = study.forecast.sample_sharpes(generator.standard_normal(1500))
    paths = study.pick.returns.std() * (generator.standard_normal((1500, 756)) + sharpes[:, None] / 252**0.5)

    stop_years = np.array([find_stop_year(study.frozen, path) for path in paths])

    assert 0.03 < np.mean(stop_years <= 1) < 0.065
    assert 0.08 < np.mean(stop_years <= 3) < 0.15


def test_decision_from_release_0_2_stops_steady_loss_in_later_year():
    frozen = pbo.open_study(FIXTURE_DIRECTORY / "format_2" / "frozen_stopped.study").frozen
    low = frozen.bands["low"].iloc[-1]
    growth = (1 + low) ** (1 / frozen.rows_per_year) - 1

    result = run_live_check(frozen, LiveResults(1, values=(growth,) * 3 * frozen.rows_per_year))

    assert tuple(result.bands["stop"].iloc[: len(frozen.stop)]) == frozen.stop
    assert (result.stop_reason, result.year > 1) == ("cumulative", True)


def test_later_year_stop_stored_by_release_0_2_stands():
    frozen = make_frozen_study().frozen
    values = (*make_results([1.0]), *(0.0,) * 9, frozen.stop[9] * 1.05)

    released = LiveResultsSchema(round=1, values=values).to_domain()

    assert find_stop_label(frozen, LiveResultsSchema.from_domain(released).to_domain()) == "row 262"
    assert find_stop_label(frozen, replace(released, unwidened_row_count=0)) is None


@pytest.mark.parametrize("scale", [1, 1e4])
@pytest.mark.parametrize("row_count", [100, 300])
def test_distance_to_stop_is_the_loss_that_stops(scale, row_count):
    study, results = make_frozen_study(HISTORY * scale), scale * LIVE[:row_count]
    distance = study.check(results).distance_to_stop

    for factor, status in ((0.999, "on_track"), (1.001, "stop")):
        last, loss = results.iloc[-1], factor * distance
        altered = results.mask(results.index == results.index[-1], last - loss * (1 + last if scale == 1 else 1))
        assert study.check(altered, kind="return" if scale == 1 else "pnl").status == status


def test_max_drawdown_stops_and_survives_saving(tmp_path):
    study = pbo.run(HISTORY, **FAST_SETTINGS)
    study.freeze(max_drawdown=0.1)
    pbo.save_study(study, tmp_path / "a.study")
    results = pd.Series([0.01] * 30 + [-0.01] * 11, LIVE.index[:41])

    before, after = (pbo.open_study(tmp_path / "a.study").check(results[:end], kind="return") for end in (40, 41))

    assert (before.status, before.distance_to_stop) == ("on_track", pytest.approx(1 - 0.9 / 0.99**10))
    assert (after.stop_reason, after.stopped) == ("max_drawdown", str(LIVE.index[40].date()))
    assert after.total == pytest.approx(compound(results))


def test_max_drawdown_chance_matches_independent_simulation():
    study = pbo.run(make_matrix_with_edge(row_count=2500, candidate_count=6), **FAST_SETTINGS)
    generator = np.random.default_rng(1)
    drifts = study.forecast.sample_sharpes(generator.standard_normal(3000)) / 252**0.5
    equity = np.cumprod(1 + study.pick.returns.std() * (generator.standard_normal((252, 3000)) + drifts), axis=0)
    drawdowns = (1 - equity / np.maximum(np.maximum.accumulate(equity), 1)).max(axis=0)

    assert study.freeze(max_drawdown=0.12).max_drawdown_chance == pytest.approx(np.mean(drawdowns >= 0.12), abs=0.05)


@pytest.mark.parametrize("max_drawdown", [25, 0, -0.2, float("nan"), "0.2", True])
def test_freeze_rejects_invalid_max_drawdown(max_drawdown):
    study = pbo.run(HISTORY, **FAST_SETTINGS)

    with pytest.raises(pbo.InputError, match="expected a fraction between 0 and 1"):
        study.freeze(max_drawdown=max_drawdown)

    assert study.frozen is None


def test_freeze_rejects_change_of_max_drawdown():
    study = pbo.run(HISTORY, **FAST_SETTINGS)
    frozen = study.freeze(max_drawdown=0.2)

    with pytest.raises(pbo.InputError, match="a limit cannot move"):
        study.freeze(max_drawdown=0.3)

    assert study.freeze() == study.freeze(max_drawdown=0.2) == frozen
