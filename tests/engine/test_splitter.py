"""Tests of `CombinatorialPurgedCV`: purging by label, panels and validation of row times."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core import CombinatorialPurgedCV as Splitter
from tests.matrices import make_noise_matrix

DAYS = pd.bdate_range("2020-01-01", periods=300)


def list_splits(cv, data, **split_options):
    return [(train.tolist(), test.tolist()) for train, test in cv.split(data, **split_options)]


def test_split_removes_exactly_the_overlapping_and_embargoed_rows():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        days = np.cumsum(rng.integers(1, 4, rng.integers(60, 120))) * 24
        starts = np.repeat(days, rng.integers(1, 4, len(days)))
        ends = starts + rng.integers(0, 20, len(starts)) * 12
        ends[rng.integers(len(ends))] += 24 * len(days) // 3  # One label spans more than a whole group.
        times, label_end = (pd.Timestamp("2020") + pd.to_timedelta(hours, "h") for hours in (starts, ends))
        n_groups, k_test, percent = int(rng.integers(6, 9)), int(rng.integers(1, 3)), int(rng.choice([0, 4]))
        cv = Splitter(n_groups, k_test, embargo_pct=percent, label_end=pd.Series(label_end, times))
        groups = np.array_split(days, n_groups)
        for (train, test), test_groups in zip(cv.split(starts), combinations(groups, k_test), strict=True):
            assert test.tolist() == np.flatnonzero(np.isin(starts, np.concatenate(test_groups))).tolist()
            is_overlapping = ((starts[:, None] <= ends[test]) & (starts[test] <= ends[:, None])).any(axis=1)
            embargoed_days = [
                days[days > ends[np.isin(starts, group)].max()][: percent * len(days) // 100] for group in test_groups
            ]
            assert (
                train.tolist()
                == np.flatnonzero(~is_overlapping & ~np.isin(starts, np.concatenate(embargoed_days))).tolist()
            )


@pytest.mark.parametrize(
    "time_source", ["dates", "text", "asset first", "date first", "groups", "eras", "explicit index"]
)
def test_stacked_panel_is_split_by_date(time_source):
    dates, assets = DAYS.repeat(10), np.tile(list("abcdefghij"), 300)
    index = {
        "dates": dates,
        "text": dates.strftime("%Y-%m-%d"),
        "asset first": pd.MultiIndex.from_arrays([assets, dates]),
        "date first": pd.MultiIndex.from_arrays([dates.date, assets]),
    }.get(time_source)
    groups = {"groups": dates, "eras": [f"era{row // 10}" for row in range(3000)]}.get(time_source)
    cv = Splitter(4, 2, label_horizon_bars=60, index=dates if time_source == "explicit index" else None)
    date_splits = list_splits(Splitter(4, 2, label_horizon_bars=60), range(300))
    expected = [
        tuple([10 * day + asset for day in side for asset in range(10)] for side in split) for split in date_splits
    ]
    assert list_splits(cv, pd.Series(np.zeros(3000), index), groups=groups) == expected


def test_label_end_accepts_other_time_zones_resolutions_and_row_numbers():
    expected = list_splits(Splitter(5, 2, label_horizon_bars=3), range(300))
    ends = DAYS.shift(3)
    tokyo_days = DAYS.tz_localize("Asia/Tokyo").as_unit("s")
    for cv in (
        Splitter(5, 2, label_end=ends.tz_localize("Asia/Tokyo").tz_convert("UTC"), index=tokyo_days),
        Splitter(5, 2, label_end=(ends + pd.Timedelta(999_999_999)).as_unit("ns"), index=DAYS.as_unit("s")),
        Splitter(5, 2, label_end=[*ends.date[:-1], pd.Timestamp("9999-12-31").date()], index=DAYS.as_unit("ns")),
        Splitter(5, 2, label_end=np.arange(300) + 3),
    ):
        assert list_splits(cv, np.zeros(300)) == expected


@pytest.mark.parametrize(
    ("keywords", "index", "message"),
    [
        ({}, DAYS[::-1], "out of time order: at position 1"),
        ({}, pd.MultiIndex.from_product([["a", "b"], DAYS[:150]]), "out of time order: at position 150"),
        ({}, np.tile(np.arange(150), 2), "out of time order: at position 150"),
        ({}, DAYS.strftime("%d/%m/%Y"), "whose order is unclear"),
        ({}, pd.MultiIndex.from_arrays([DAYS, DAYS]), "2 levels of dates"),
        ({"label_end": DAYS.where(DAYS[-2] > DAYS)}, DAYS, "missing in 2 rows, first at position 298"),
        ({"label_end": DAYS.shift(-1)}, DAYS, "before the row's time"),
        ({"label_end": DAYS[1:]}, DAYS, "299 values for 300 rows"),
        ({"label_end": DAYS.tz_localize("UTC")}, DAYS, "only one has a time zone"),
        ({"label_end": DAYS}, range(300), "Give both as dates"),
        ({"label_end": pd.Series(DAYS.shift(9), DAYS.shift(1))}, DAYS, "not on the same dates"),
        ({"label_end": DAYS.shift(200)}, DAYS, "split 1 has 0 periods to train on.*spans 200 periods"),
        ({"align": "month"}, range(300), "index=X.index"),
    ],
)
def test_split_rejects_invalid_row_times_or_label_ends(keywords, index, message):
    with pytest.raises(pbo.InputError, match=message):
        Splitter(6, 2, **keywords).split(pd.Series(0, index))


def test_unordered_unique_index_is_not_treated_as_times():
    assert list_splits(Splitter(4, 2, 3), pd.Series(0, range(300)[::-1])) == list_splits(Splitter(4, 2, 3), range(300))


def test_splitter_and_cpcv_both_reject_split_with_too_few_rows():
    settings = {"n_groups": 3, "k_test": 2, "label_horizon_bars": 6, "embargo_pct": 0}
    for run_design in (lambda frame: pbo.cpcv(frame, **settings), Splitter(**settings).split):
        with pytest.raises(pbo.InputError, match="a split has too few bars on one side"):
            run_design(make_noise_matrix(30, 3))


def test_paths_and_summary_give_known_splits_and_role_counts():
    cv = Splitter(4, 2, embargo_pct=1, label_end=pd.Series(DAYS.shift(5), DAYS))
    assert cv.paths().T.to_numpy().tolist() == [[1, 1, 2, 3], [2, 4, 4, 5], [3, 5, 6, 6]]
    assert cv.summary().loc[2].tolist() == [(1, 3), 129, 150, 15, 6, 0]


def test_splitter_with_index_aligns_to_months_inside_lasso_cv():
    from sklearn.linear_model import LassoCV

    frame = make_noise_matrix(300, 4).set_axis(DAYS)
    cv = Splitter(4, 2, align="month", index=frame.index)
    assert LassoCV(cv=cv, alphas=[0.1, 1]).fit(frame.iloc[:, 1:], frame.iloc[:, 0]).mse_path_.shape == (2, 6)
    assert str(DAYS[list_splits(cv, frame.to_numpy())[-1][1][0]].date()) == "2020-08-03"


def test_split_rejects_panel_with_misordered_rows_or_date_column():
    panel = pd.DataFrame({"x": 0.0}, pd.MultiIndex.from_product([DAYS, ["a", "b"]], names=["date", "asset"]))
    ends = pd.Series(DAYS.shift(3).repeat(2), panel.index)
    assert list_splits(Splitter(label_end=ends.swaplevel()), panel) == list_splits(
        Splitter(label_horizon_bars=3), panel
    )
    with pytest.raises(pbo.InputError, match="in different orders"):
        Splitter(label_end=ends.sort_index(ascending=[True, False])).split(panel)
    with pytest.raises(pbo.InputError, match="'date' repeats dates"):
        Splitter().split(panel.reset_index())
    unindexed_panel = panel.reset_index()
    format_dates = unindexed_panel["date"].dt.strftime
    for dates in (format_dates("%Y-%m-%d"), format_dates("%m/%d/%Y"), format_dates("%Y%m%d").astype(int)):
        with pytest.raises(pbo.InputError, match="'date' repeats dates"):
            Splitter().split(unindexed_panel.assign(date=dates))
    with pytest.raises(pbo.InputError, match="in different orders"):
        Splitter(
            index=unindexed_panel["date"],
            label_end=unindexed_panel.sort_values(["date", "asset"], ascending=[1, 0])["date"],
        ).summary()
