"""A matrix split into a history and live rows, and a factory for frozen studies of it."""

import pbo_core as pbo
from pbo_core.io import Upload
from tests.matrices import make_matrix_with_edge

FULL_MATRIX = make_matrix_with_edge(row_count=1400, candidate_count=6)
HISTORY, LIVE = FULL_MATRIX.iloc[:1000], FULL_MATRIX["s03"].iloc[1000:]
HISTORY_END = HISTORY.index[-1].date()
FAST_SETTINGS = {"n_blocks": 8, "noise_draws": 19, "sensitivity_blocks": [4]}


def make_frozen_study(data=HISTORY, **settings):
    study = pbo.run(data, **FAST_SETTINGS | settings)
    study.freeze()
    return study


def compound(returns):
    return (1 + returns).prod() - 1


def get_warning_codes(result):
    return [warning.code for warning in result.warnings]


def to_upload(frame, name="live.csv"):
    return Upload(name, frame.rename_axis("Date").to_csv().encode())
