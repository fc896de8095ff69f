"""Tests of CSCV, CPCV and walk-forward: defaults, validation, paths, determinism and memory use."""

import doctest
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.config.settings import OBJECTIVES
from pbo_core.engine import kernels, splits, splitter
from pbo_core.engine.blocks import ROW_ROLES
from pbo_core.utils import parallel
from tests import naive
from tests.matrices import TEXTBOOK_MATRIX, make_noise_matrix


def test_default_block_count_is_reduced_with_note_for_short_history():
    result = pbo.cscv(make_noise_matrix(42, 5))
    assert result.blocks.block_count == 8
    assert "16 blocks" in result.notes[0]
    assert pbo.cpcv(TEXTBOOK_MATRIX).blocks.block_count == 3


@pytest.mark.parametrize(
    ("run_design", "settings", "message"),
    [
        (pbo.cscv, {"n_blocks": 7}, "multiple of 2"),
        (pbo.cscv, {"n_blocks": 26}, "24"),
        (pbo.cscv, {"label_horizon_bars": 31}, "at most 30 bars"),
        (pbo.cscv, {"n_block": 8}, "Did you mean 'n_blocks'"),
        (pbo.cscv, {"k_test": 3}, "`k_test` does not apply to CSCV"),
        (pbo.cscv, {"objective": "sharp"}, "use sharpe, mean"),
        (pbo.cscv, {"objective": lambda rows: rows.mean()}, "one score per candidate"),
        (pbo.cscv, {"objective": lambda rows: rows[0] * np.nan}, "NaN"),
        (pbo.cscv, {"objective": "cagr", "kind": "pnl"}, "needs capital"),
        (pbo.cscv, {"n_blocks": 8, "align": "year"}, "calendar"),
        (pbo.cpcv, {"n_groups": 4, "k_test": 4}, "at most 3"),
        (pbo.cpcv, {"n_groups": 40, "k_test": 20}, "limit is 200,000"),
        (pbo.cpcv, {"embargo_pct": 10}, "at most 49 bars"),
        (pbo.walk_forward, {"train_bars": 490, "test_bars": 20}, "has 500"),
    ],
)
def test_invalid_setting_raises_error_with_remedy(run_design, settings, message):
    with pytest.raises(pbo.InputError, match=message):
        run_design(make_noise_matrix(), **settings)


@pytest.mark.parametrize("columns", [["s00"], ["s00", "s00"]])
def test_cscv_rejects_fewer_than_two_distinct_candidates(columns):
    with pytest.raises(pbo.InputError, match="two distinct"):
        pbo.cscv(make_noise_matrix()[columns])


def test_tied_candidates_win_in_natural_name_order():
    frame = (
        make_noise_matrix(100, 1, mean=0.01)[["s00"] * 3]
        .set_axis(["ma_10", "MA_5", "ma_50"], axis=1)
        .assign(poor=-make_noise_matrix(100, 1))
    )
    assert set(pbo.cscv(frame, 4).splits["winner"]) == {"MA_5"}


def test_cscv_rejects_sharpe_on_one_row_per_side():
    with pytest.raises(pbo.InputError, match="too few bars"):
        pbo.cscv(TEXTBOOK_MATRIX.iloc[:2], kind="pnl")


def test_quarter_alignment_moves_edges_to_nearest_quarter_start():
    frame = make_noise_matrix(520, 3)
    edges = pbo.cscv(frame, 4, align="quarter").blocks.edges
    assert [str(day.date()) for day in frame.index[edges[1:-1]]] == ["2018-07-02", "2019-01-01", "2019-07-01"]


def test_compute_row_roles_labels_purged_embargoed_and_unused_rows():
    blocks = pbo.cpcv(make_noise_matrix(21, 3), 4, 2, label_horizon_bars=1, embargo_pct=5, remainder="drop_last").blocks
    assert (
        "".join(ROW_ROLES[role][:2] for role in blocks.compute_row_roles(1))
        == "te" * 5 + "puemtrtrpu" + "te" * 5 + "puemtrtrtrun"
    )


def test_cpcv_path_p_uses_pth_split_that_tests_each_group():
    frame = make_noise_matrix(120, 6)
    result = pbo.cpcv(frame, 6, 3)
    for group, rows in enumerate(naive.make_blocks(120, 6), 1):
        winners = [split.winner for split in result.splits.itertuples() if group in split.test_blocks]
        assert (result.paths.iloc[rows].to_numpy() == frame.iloc[rows][winners].to_numpy()).all()
    drawdowns = [naive.compute_max_drawdown(path, "return") for _, path in result.paths.items()]
    assert result.path_metrics["max_drawdown"] == pytest.approx(drawdowns)


def test_pnl_metrics_are_additive_and_need_capital_for_percentages():
    frame = make_noise_matrix(100, 4) * 1e4
    without_capital, with_capital = pbo.cpcv(frame, 4, 2).splits, pbo.cpcv(frame, 4, 2, capital=5000).splits
    first_split_pnl = frame[without_capital["winner"].iloc[0]].iloc[:50].tolist()
    assert "cagr" not in without_capital
    assert without_capital["max_drawdown"].iloc[0] == pytest.approx(naive.compute_max_drawdown(first_split_pnl, "pnl"))
    assert with_capital["max_drawdown"].iloc[0] == pytest.approx(
        naive.compute_max_drawdown(first_split_pnl, "pnl") / 5000
    )
    assert with_capital["cagr"].iloc[0] == pytest.approx(naive.compute_cagr(first_split_pnl, "pnl", 252, 5000))


def test_walk_forward_defaults_to_seven_windows_after_30_percent_of_rows():
    result = pbo.walk_forward(make_noise_matrix(1003, 4))
    assert result.windows.edges.tolist() == [300, 400, 500, 600, 700, 800, 900, 1003]


def test_walk_forward_across_batches_selects_best_of_preceding_rows():
    frame = make_noise_matrix(300, 6)
    result = pbo.walk_forward(frame, objective="mean", train_bars=20, test_bars=1)
    assert result.splits["winner"].tolist() == frame.rolling(20).mean().iloc[19:-1].idxmax(axis=1).tolist()


def test_splitter_matches_reference_splits():
    cv = pbo.CombinatorialPurgedCV(6, 2, label_horizon_bars=3, embargo_pct=2)
    actual = [(train.tolist(), test.tolist()) for train, test in cv.split(make_noise_matrix(101, 2))]
    assert actual == list(naive.iterate_splits(101, 6, 2, 3, 2))
    assert cv.get_n_splits() == 15


def test_module_doctests_pass():
    assert (doctest.testmod(splitter), doctest.testmod(splits)) == ((0, 2), (0, 4))


def test_cscv_result_is_independent_of_cpu_count_and_concurrent_callers(monkeypatch):
    frame = make_noise_matrix(300, 300)
    with ThreadPoolExecutor(4) as executor:
        tables = list(executor.map(lambda _: pbo.cscv(frame, 14).splits, range(4)))
    monkeypatch.setattr(parallel, "CPU_COUNT", 7)
    for table in tables:
        pd.testing.assert_frame_equal(table, pbo.cscv(frame, 14).splits, check_exact=True)


def test_kernels_compile_once_for_all_dtypes_and_memory_layouts():
    values = make_noise_matrix(64, 8).to_numpy()
    for source in (
        values,
        np.asfortranarray(values),
        values[::2, ::2],
        values.astype("f4"),
        (values * 1e3).astype(int),
        TEXTBOOK_MATRIX,
    ):
        pbo.run(source, noise_draws=19).to_dict()
        pbo.cscv(source)
    for kernel in (
        kernels.build_winner_finder(kernels.SHARPE),
        kernels.build_winner_ranker(kernels.SHARPE),
        kernels.build_row_summarizer(kernels.SHARPE),
        kernels.build_resample_summarizer(kernels.SHARPE),
        kernels.build_column_summarizer(kernels.SHARPE),
        kernels.compute_chain_keys,
        kernels.merge_summaries,
    ):
        assert len(kernel.signatures) == 1


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(
    "options", [{}, {"risk_free": 0.03, "label_horizon_bars": 3, "embargo_pct": 1}, {"kind": "pnl", "capital": 5}]
)
def test_fortran_and_c_ordered_input_give_identical_results(objective, options):
    frame = make_noise_matrix(1111, 210).copy()
    assert frame.to_numpy().flags.f_contiguous
    read_options = {"benchmark": make_noise_matrix(1111, 1, seed=1)["s00"]} | options
    design_settings = {
        name: read_options.pop(name) for name in ("label_horizon_bars", "embargo_pct") if name in read_options
    }
    c_ordered_returns = pbo.read_returns(frame, **read_options)
    actual, expected = (
        pbo.cscv(data, 6, objective=objective, **design_settings, **keywords)
        for data, keywords in ((frame, read_options), (c_ordered_returns, {}))
    )
    pd.testing.assert_frame_equal(actual.splits, expected.splits, check_exact=True)


def test_exception_from_progress_callback_cancels_cscv(monkeypatch):
    # On a slow machine, a periodic report of 0 would otherwise precede the report of the first completed chunk.
    monkeypatch.setattr(parallel, "REPORT_INTERVAL_SECONDS", 600)
    fractions = []

    def interrupt_ranking(description, fraction):
        if description == "Ranking splits":
            fractions.append(fraction)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), pbo.progress(interrupt_ranking):
        pbo.cscv(make_noise_matrix(100, 1000), 20)
    assert len(fractions) == 1
    assert 0 < fractions[0] < 0.5


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("run_design", [pbo.cscv, pbo.cpcv, pbo.walk_forward])
def test_result_retains_no_reference_to_input_array(run_design, order):
    values = np.array(make_noise_matrix(300, 200), order=order)
    result, expected, weak_reference = run_design(values), run_design(values.copy()).splits, weakref.ref(values)
    values[:] = 0
    del values
    assert weak_reference() is None
    assert result.splits.equals(expected)
