"""Factories for small return matrices and uploads, and assertions on the `Returns` read from them."""

import io

import numpy as np
import pandas as pd

from pbo_core.io import Upload, read_returns


def make_returns_frame(rows=80, candidate_count=3, seed=0, sd=0.01):
    values = np.random.default_rng(seed).normal(0, sd, (rows, candidate_count)).round(6)
    dates = pd.bdate_range("2021-01-04", periods=rows, name="Date")
    return pd.DataFrame(values, dates, [f"rule {chr(97 + column)}" for column in range(candidate_count)])


def make_equity_frame(returns, start=1000):
    """Return equity curves that begin at `start` on the business day before the first return."""
    initial_row = pd.DataFrame(0.0, returns.index[:1] - pd.offsets.BDay(), returns.columns)
    return start * (1 + pd.concat([initial_row, returns])).cumprod()


def make_text_upload(text, name="sweep.csv"):
    return Upload(name, text.encode())


def read_returns_from_text(text, **options):
    return read_returns(make_text_upload(text), **options)


def write_to_upload(write_file, name):
    stream = io.BytesIO()
    write_file(stream)
    return Upload(name, stream.getvalue())


def assert_returns_match_frame(returns, frame):
    np.testing.assert_allclose(returns.values, frame.to_numpy(), rtol=1e-9, atol=1e-12)
    assert list(returns.index) == list(frame.index)


def join_notes(returns):
    return " ".join(returns.notes)
