"""Simulated factors, candidates that are exposed to them, and files in the format of Kenneth French's library."""

import io
import zipfile

import numpy as np
import pandas as pd

FACTOR_NAMES = ["Mkt-RF", "SMB", "HML", "Mom"]
BETAS = np.array([0.9, 0.0, -0.4, 0.5])


def make_factors(row_count=400, frequency="B", seed=0):
    """Return `FACTOR_NAMES` and RF as fractions, rounded as in a file of percentages with two decimals."""
    index = pd.date_range("2001-01-01", periods=row_count, freq=frequency)
    scale = 0.01 if frequency == "B" else 0.04
    values = np.random.default_rng(seed).normal(0.25 * scale, scale, (row_count, len(FACTOR_NAMES)))
    return pd.DataFrame(values, index, FACTOR_NAMES).assign(RF=scale / 50).round(4)


def make_exposed_candidates(factors, alpha=0.0, candidate_count=8, seed=1):
    """Return total returns with `BETAS` to `factors`, and `alpha` per row."""
    noise = np.random.default_rng(seed).normal(alpha, factors["SMB"].std() / 2, (len(factors), candidate_count))
    common = factors[FACTOR_NAMES] @ BETAS + factors["RF"]
    return pd.DataFrame(noise, factors.index).add_prefix("s").add(common, axis=0)


def format_french_file(factors, date_format="%Y%m%d"):
    """Return `factors` as CSV bytes in percent, with a preamble, an annual table if monthly, and a copyright line."""

    def format_table(frame, labels):
        cells = (100 * frame).fillna(-99.99).to_numpy()
        rows = (label + "".join(f",{cell:8.2f}" for cell in row) for label, row in zip(labels, cells, strict=True))
        return ["".join(f",{name:6}" for name in frame), *rows]

    lines = ["A simulated file, with prose, commas, and a number: 202401.", "Missing values are -99.99 or -999.", ""]
    lines += format_table(factors, factors.index.strftime(date_format))
    if date_format == "%Y%m":
        annual = factors.groupby(factors.index.year).sum()
        lines += ["", " Annual Factors: January-December ", *format_table(annual, [f"  {x}" for x in annual.index])]
    return "\r\n".join([*lines, "", "Copyright 2024 A. Tester", ""]).encode()


def write_french_files(factors, directory, date_format="%Y%m%d"):
    """Write a zip of the three factors and RF, and a CSV of momentum. Return both paths."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("Factors.CSV", format_french_file(factors.drop(columns="Mom"), date_format))
    paths = directory / "Factors_CSV.zip", directory / "Momentum.CSV"
    paths[0].write_bytes(buffer.getvalue())
    paths[1].write_bytes(format_french_file(factors[["Mom"]], date_format))
    return list(paths)
