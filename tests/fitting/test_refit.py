"""`pbo.refit`: forward fits, CPCV fits, validation of the model's output, and storage."""

import zipfile
from itertools import combinations

import joblib
import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.cli import main
from pbo_core.io import Upload
from pbo_core.reporting.charts import refit as refit_charts
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.storage.repository import StudyRepository
from pbo_core.study.workspace import Workspace

DATES = pd.bdate_range("2020-01-01", periods=300)
LABEL_ENDS = pd.Series(DATES.shift(3), DATES)
VALUES = np.random.default_rng(0).normal(0, 0.01, (300, 3))
GRID = {"column": [0, 1, 2]}
FAST_SETTINGS = {"n_groups": 5, "n_blocks": 4, "noise_draws": 19}


def trade_column(train, test, column):
    """Return one column's test rows, offset by its training mean so that results depend on `train`."""
    return VALUES[test, column] + 5 * VALUES[train, column].mean()


def run_refit(function=trade_column, grid=GRID, **keywords):
    return pbo.refit(function, grid, **{"label_end": LABEL_ENDS, **FAST_SETTINGS, **keywords})


def compute_sharpe(results):
    return np.mean(results) / np.std(results, ddof=1) * np.sqrt(252)


@pytest.fixture(scope="module")
def study():
    return run_refit()


@pytest.mark.parametrize("anchored", [False, True])
def test_matrix_contains_only_fits_on_earlier_purged_rows(anchored):
    study = run_refit(train_bars=100, test_bars=50, anchored=anchored)
    for column in range(3):
        windows = [
            (np.arange(0 if anchored else start - 100, start - 3), np.arange(start, start + 50))
            for start in range(100, 300, 50)
        ]
        assert (
            study.returns.values[:, column].tolist()
            == np.concatenate([trade_column(*window, column) for window in windows]).tolist()
        )
    assert study.returns.index.equals(DATES[100:])
    assert study.returns.parameters["column"].tolist() == [0, 1, 2]
    assert study.analysis.blocks.horizon == 3


@pytest.mark.parametrize(("k_test", "objective"), [(2, "sharpe"), (3, "sharpe"), (2, "mean")])
def test_curves_and_paths_match_naive_nested_selection(k_test, objective):
    result, compute_score = (
        run_refit(k_test=k_test).changed(objective=objective).refit,
        compute_sharpe if objective == "sharpe" else np.mean,
    )
    splitter = pbo.CombinatorialPurgedCV(5, k_test, label_end=LABEL_ENDS)
    splits, test_groups = list(splitter.split(DATES)), list(combinations(range(5), k_test))
    winners = []
    for group in range(5):
        unpurged_rows = np.setdiff1d(np.arange(300), np.arange(60 * group - 3, 60 * group + 66))
        selection_splits = [
            (train, np.intersect1d(test, unpurged_rows))
            for (train, test), groups in zip(splits, test_groups, strict=True)
            if group in groups
        ]
        scores = [
            compute_score(np.concatenate([trade_column(*rows, column) for rows in selection_splits]))
            for column in range(3)
        ]
        winners.append(int(np.argmax(scores)))
        assert result.winners.loc[group + 1, ["winner", "score"]].tolist() == [
            f"column={winners[-1]}",
            pytest.approx(max(scores)),
        ]
    assert len(set(winners)) > 1

    def compute_winner_returns(split, group):
        return trade_column(splits[split][0], np.arange(60 * group, 60 * group + 60), winners[group])

    curves = [
        np.concatenate([compute_winner_returns(split, group) for group in groups])
        for split, groups in enumerate(test_groups)
    ]
    paths = [
        np.concatenate([compute_winner_returns(split - 1, group) for group, split in enumerate(path)])
        for path in splitter.paths().T.to_numpy()
    ]
    np.testing.assert_allclose(result.paths.T, paths)
    np.testing.assert_allclose(
        [result.curves[name].dropna() for name in result.curves], np.cumprod(np.add(curves, 1), axis=1)
    )
    assert result.summary.loc[("splits", "sharpe"), "mean"] == pytest.approx(np.mean(list(map(compute_sharpe, curves))))
    low, high = (f"{aggregate(map(compute_sharpe, paths)):.2f}".replace("-", "−") for aggregate in (min, max))
    assert (
        refit_charts.plot_refit_paths(result, SplitTerms(is_leaked=False)).title
        == f"Refit: over {len(paths)} full paths, Sharpe is {low} to {high}"
    )
    loss_count = sum(np.prod(1 + curve) < 1 for curve in curves)
    assert (
        refit_charts.plot_refit_split_curves(result, SplitTerms(is_leaked=False)).title
        == f"Refit: {loss_count} of 10 past CPCV test curves ended below their start"
    )
    assert refit_charts.build_refit_winners_table(result, objective).rows[1][:4] == (
        "2",
        "2020-03-25",
        "2020-06-16",
        f"column={winners[1]}",
    )


def test_verdict_is_unproven_for_memorized_noise_and_profitable_for_signal():
    rng = np.random.default_rng(1)
    feature, shocks = rng.normal(size=(2, 600))

    def compute_profit_verdict(strength):
        asset_returns = 0.01 * (strength * feature + shocks)

        def trade_knn(train, test, k):
            neighbors = np.argsort(np.abs(feature[test, None] - feature[train]), axis=1)[:, :k]
            return np.sign(asset_returns[train][neighbors].mean(axis=1)) * asset_returns[test]

        return pbo.refit(trade_knn, {"k": [1, 3, 20]}, index=range(600), **FAST_SETTINGS).verdict.profit

    assert (compute_profit_verdict(0), compute_profit_verdict(0.5)) == ("unproven", "profitable")


@pytest.mark.parametrize(("kind", "scale"), [(None, 1.5), ("pnl", 3), ("percent", 0.015)])
def test_panel_rows_are_aggregated_by_date(study, kind, scale):
    index = pd.MultiIndex.from_product([DATES.tz_localize("Asia/Tokyo"), ["a", "b"]])
    label_ends = pd.Series(DATES.shift(3).tz_localize("Asia/Tokyo").repeat(2), index)
    panel_study = run_refit(
        lambda train, test, column: trade_column(train // 2, test // 2, column) * (1 + test % 2),
        label_end=label_ends,
        kind=kind,
    )
    pd.testing.assert_frame_equal(panel_study.returns.frame, scale * study.returns.frame, check_freq=False)
    pd.testing.assert_frame_equal(panel_study.refit.paths, scale * study.refit.paths, check_freq=False)


def test_unseeded_mutating_model_is_deterministic_across_processes():
    def trade_and_mutate(train, test, state):
        state.append(0)
        train[:] = 0
        return np.random.normal(0, 0.01, len(test)) * len(state)

    grid, rng_state = {"state": [[], [1]]}, np.random.get_state()[1].tolist()
    serial, parallel = (run_refit(trade_and_mutate, grid, n_jobs=n_jobs).returns for n_jobs in (1, 2))
    assert serial.sha256 == parallel.sha256
    assert (serial.fits.values == parallel.fits.values).all()
    assert np.random.get_state()[1].tolist() == rng_state


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_progress_is_reported_and_interrupt_stops_fits(n_jobs):
    calls, updates = [], []

    def record_progress(description, fraction):
        updates.append((description, fraction))
        if len(updates) == 3:
            raise KeyboardInterrupt

    def trade_and_record(train, test, column):
        calls.append(column)
        return trade_column(train, test, column)

    with (
        joblib.parallel_config("threading", n_jobs=n_jobs),
        pbo.progress(record_progress),
        pytest.raises(KeyboardInterrupt),
    ):
        run_refit(trade_and_record)
    assert updates == [("Fitting forward", fit_index / 21) for fit_index in range(3)]
    assert len(calls) <= (2 if n_jobs == 1 else 21)


@pytest.mark.parametrize(
    ("make_output", "message"),
    [
        (lambda test: 1 / 0, "raised ZeroDivisionError: division by zero"),
        (lambda test: np.zeros(119), r"returned shape \(119,\) for 120 test rows"),
        (lambda test: pd.Series(0.0, DATES[test[::-1]]), "returned results whose index is not that of the test"),
        (
            lambda test: pd.DataFrame({"a": 0.0}, DATES[test + 1]),
            "returned results whose index is not that of the test",
        ),
        (lambda test: pd.Series(0.0, test[::-1]), "returned results whose index is not that of the test"),
        (lambda test: pd.Series(0.0, [test % 2, test + 7]), "returned results whose index is not that of the test"),
        (lambda test: None, "returned None"),
        (lambda test: ["buy"] * 120, "returned a list with non-numeric values"),
        (lambda test: np.where(test == 130, np.nan, 0), "returned nan for the row at position 130"),
        (lambda test: np.ma.masked_equal(test, 130), "returned nan for the row at position 130"),
    ],
)
def test_invalid_fit_output_raises_with_candidate_and_split(make_output, message):
    def trade_with_invalid_output(train, test, column):
        return (
            make_output(test) if column == 1 and (test[0], test[-1]) == (0, 179) else trade_column(train, test, column)
        )

    with pytest.raises(pbo.InputError, match=f"'column=1', on split 2, {message}"):
        run_refit(trade_with_invalid_output)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"grid": {"column": []}}, "gives no candidate"),
        ({"grid": {"column": "ab"}}, "'column' needs a list"),
        ({"grid": [1, 2]}, "a list with one mapping for each candidate"),
        ({"k_test": 1}, "at least 2"),
        ({"n_jobs": 0}, "`n_jobs` cannot be 0"),
        ({"n_group": 4}, "Did you mean 'n_groups'"),
        ({"label_end": None}, "needs each row's time"),
        ({"index": 300}, "needs each row's time"),
        ({"label_end": LABEL_ENDS[::-1]}, "out of time order"),
        ({"train_bars": 4}, "forward window 1 has 1 period to train on"),
        ({"kind": "equity"}, "`kind` cannot be equity"),
        ({"end": "2020-04-01"}, "No rows lie between"),
    ],
)
def test_invalid_design_raises_before_any_fit(keywords, message):
    with pytest.raises(pbo.InputError, match=message):
        run_refit(lambda *_, **__: pytest.fail("fitted"), **keywords)


def test_large_results_without_kind_are_ambiguous():
    with pytest.raises(pbo.AmbiguousInputError, match="Set kind"):
        run_refit(lambda train, test, column: 100 * trade_column(train, test, column))


def test_candidate_names_are_distinct_and_stable_for_any_parameters():
    grid = [{"shape": [1, 2]}, {"shape": [1, 2]}, {"shape": {"a": 0.5}, "rule": np.mean}, {"rule": object()}, {}]
    study = run_refit(lambda train, test, **parameters: trade_column(train, test, len(parameters)), grid)
    assert study.returns.names == (
        "shape=[1, 2]",
        "shape=[1, 2] (2)",
        "shape={'a': 0.5}, rule=mean",
        "rule=object",
        "default",
    )


def test_curves_round_trip_through_storage_and_edits_fail_verification(study, tmp_path, capsys):
    pbo.save_study(study, path := tmp_path / "model.study")
    repository, workspace = (
        StudyRepository(tmp_path / "library"),
        Workspace.from_study_file(Upload(path.name, path.read_bytes()), pbo.open_study(path)),
    )
    workspace.study = workspace.study.changed(n_groups=4)
    repository.add_workspace(workspace)
    repository.save_workspace(workspace.study.id)
    pbo.save_study(StudyRepository(tmp_path / "library").open_workspace(workspace.study.id).study, path)
    pd.testing.assert_frame_equal(pbo.open_study(path).refit.curves, study.refit.curves, check_freq=False)
    assert main(["verify", str(path)]) == 0
    assert "cannot rerun the models" in capsys.readouterr().out

    with (
        zipfile.ZipFile(path) as original,
        zipfile.ZipFile(tampered_path := tmp_path / "edited.study", "w") as tampered,
    ):
        for name in original.namelist():
            with original.open(name) as member:
                tampered.writestr(
                    name, (pd.read_parquet(member) + 0.001).to_parquet() if name == "refit.parquet" else member.read()
                )
    assert any(line.startswith("refit.paths.sharpe.mean") for line in pbo.verify(tampered_path))


def test_excluded_candidate_is_not_selected(study):
    reduced_study = pbo.run(study.returns, exclude="column=2")
    assert "column=2" in study.refit.winners["winner"].tolist()
    pd.testing.assert_frame_equal(reduced_study.refit.paths, run_refit(grid={"column": [0, 1]}).refit.paths)


def test_holdout_rows_are_absent_from_curves_and_study_file(study, tmp_path):
    end = DATES[249].date()
    assert run_refit(end=end).refit.paths.index.equals(DATES[:250])
    truncated_study = pbo.run(study.returns, end=end, **FAST_SETTINGS)
    pbo.save_study(truncated_study, path := tmp_path / "holdout.study")
    assert "refit.parquet" not in zipfile.ZipFile(path).namelist()
    for variant in (truncated_study, pbo.open_study(path)):
        assert variant.refit is None
        assert "would reveal the holdout" in variant.why_not("refit")


def test_new_round_inherits_design_and_accumulates_trials():
    first = run_refit(end=DATES[249].date())
    second = pbo.refit(lambda *rows, column: -trade_column(*rows, column), GRID, label_end=LABEL_ENDS, round_of=first)
    assert (second.analysis.n_trials, second.refit.paths.shape) == (6, (250, 4))


def test_report_labels_refit_curves_and_states_verification_limit(study, tmp_path):
    pbo.write_report(study, tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text("utf-8")
    loss_count = int((study.refit.curves.ffill().iloc[-1] < 1).sum())
    assert f"Refit: {loss_count} of 10 past CPCV test curves ended below their start" in html
    assert "cannot rerun the models" in html


@pytest.mark.parametrize(
    "purge_keywords", [{"label_horizon_bars": 3}, {"label_end": LABEL_ENDS, "label_horizon_bars": 1}]
)
def test_new_round_inherits_purge_windows_and_kind(purge_keywords, tmp_path):
    first = pbo.refit(
        trade_column, GRID, index=DATES, train_bars=120, kind="percent", **purge_keywords, **FAST_SETTINGS
    )
    pbo.save_study(first, tmp_path / "first.study")
    second = pbo.refit(trade_column, GRID, index=DATES, round_of=tmp_path / "first.study")
    assert (second.returns.sha256, second.analysis.blocks.horizon) == (first.returns.sha256, 3)


def test_labels_overlapping_holdout_neither_train_nor_set_horizon():
    max_label_ends, label_ends = [], LABEL_ENDS.copy()
    label_ends.iloc[[2, 260]] = DATES[[30, 299]]

    def trade_and_record(train, test, column):
        max_label_ends.extend([label_ends.iloc[train].max()] * bool(train.max() > test.min()))
        return trade_column(train, test, column)

    assert run_refit(trade_and_record, label_end=label_ends, end=DATES[249].date()).analysis.blocks.horizon == 3
    assert max(max_label_ends) == DATES[249]


def test_new_round_purges_by_longest_label_including_training_only_rows():
    first = run_refit(label_end=pd.Series(DATES.shift(18).where(np.arange(300) < 85, DATES.shift(2)), DATES))
    gaps = []

    def trade_and_record(train, test, column):
        gaps.append(np.abs(train[:, None] - test).min())
        return trade_column(train, test, column)

    pbo.refit(trade_and_record, GRID, index=DATES, round_of=first)
    assert (first.analysis.blocks.horizon, min(gaps)) == (2, 19)


def test_reordered_results_are_detected_by_row_labels():
    table = pd.DataFrame({"date": DATES.repeat(3), "asset": list("abc") * 300, "return": VALUES.ravel()})
    table.index += 60

    def trade_in_row_order(train, test, column):
        return table["return"].iloc[test].shift(column, fill_value=0)

    def trade_in_asset_order(train, test, column):
        return pd.concat(group for _, group in trade_in_row_order(train, test, column).groupby(table["asset"]))

    assert pbo.refit(trade_in_row_order, GRID, index=table["date"], **FAST_SETTINGS).returns.values[
        :, 0
    ] == pytest.approx(VALUES[90:].mean(axis=1))
    for index in (table["date"], table["date"].to_numpy()):
        with pytest.raises(pbo.InputError, match="index is not that of the test rows"):
            pbo.refit(trade_in_asset_order, GRID, index=index, **FAST_SETTINGS)


STACKED_PANEL = pd.DataFrame(
    {"date": np.tile(DATES, 3), "asset": np.repeat(list("cab"), 300), "return": VALUES.T.ravel()}
)
SORTED_PANEL = STACKED_PANEL.sort_values("date", kind="stable")


def run_panel_refit(table, reorder, index):
    def trade_reordered(train, test, column):
        return reorder(table["return"].iloc[test]) * (1 + column)

    return pbo.refit(trade_reordered, GRID, index=index, **FAST_SETTINGS).returns.values[:, 0]


@pytest.mark.parametrize(
    "table", [SORTED_PANEL, SORTED_PANEL.set_index("asset"), SORTED_PANEL.set_index("asset", append=True)]
)
def test_results_sorted_by_row_label_raise_for_date_sorted_panel(table):
    assert run_panel_refit(table, lambda results: results, table["date"]) == pytest.approx(VALUES[90:].mean(axis=1))
    for index in (table["date"], table["date"].to_numpy()):
        with pytest.raises(pbo.InputError, match="give `index` as a column of your table"):
            run_panel_refit(table, pd.Series.sort_index, index)


def test_range_or_period_indexed_results_need_no_row_labels():
    period_panel = SORTED_PANEL.set_index([np.arange(300).repeat(3), "asset"])
    expected = pytest.approx(VALUES[90:].mean(axis=1))
    assert (
        run_panel_refit(SORTED_PANEL, lambda results: results.reset_index(drop=True), SORTED_PANEL["date"].to_numpy())
        == expected
    )
    assert run_panel_refit(period_panel, lambda results: results, period_panel.index.get_level_values(0)) == expected
