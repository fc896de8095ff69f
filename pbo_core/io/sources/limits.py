"""Input size limits and their validators. Each is checked before the memory is allocated."""

from datetime import date

from pbo_core.errors import InputError

MAX_CELLS = 200_000_000
MAX_CANDIDATES = 100_000
MAX_FILE_BYTES = 2_000_000_000
MAX_UNPACKED_BYTES = 2_000_000_000
MAX_DOCUMENT_BYTES = 500_000_000
"""The limit for JSON and HTML, which need many times their size in memory once parsed."""
MAX_ARCHIVE_DEPTH = 3
MAX_SPAN_YEARS = 200
"""The limit for a list of trades, which is expanded to one row per calendar day."""


def validate_matrix_shape(row_count: int, candidate_count: int) -> None:
    if candidate_count > MAX_CANDIDATES:
        raise InputError(
            f"The data has {candidate_count:,} candidates, and the limit is {MAX_CANDIDATES:,}. "
            "Use a random sample of them, and set `n_trials` to the full count."
        )
    validate_cell_count(row_count, candidate_count)


def validate_cell_count(row_count: int, column_count: int) -> None:
    """Raise `InputError` above `MAX_CELLS`. The columns may include dates and labels, as the layout is not known."""
    if row_count * column_count > MAX_CELLS:
        raise InputError(
            f"The data has {row_count:,} rows of {column_count:,} cells, and the limit is {MAX_CELLS:,} cells. "
            "Use longer periods, such as days, or fewer candidates."
        )


def validate_file_size(name: str, byte_count: int) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise InputError(
            f"{name} has {byte_count:,} bytes, and the limit is {MAX_FILE_BYTES:,}. "
            "Save it as Parquet, which is smaller."
        )


def validate_unpacked_size(byte_count: int) -> None:
    if byte_count > MAX_UNPACKED_BYTES:
        raise InputError(
            f"The archive unpacks to {byte_count:,} bytes or more, and the limit is {MAX_UNPACKED_BYTES:,}. "
            "Save the data as Parquet, which is smaller."
        )


def validate_document_size(byte_count: int) -> None:
    if byte_count > MAX_DOCUMENT_BYTES:
        raise InputError(
            f"The file has {byte_count:,} bytes, and the limit for JSON and HTML is {MAX_DOCUMENT_BYTES:,}. "
            "Export the results as CSV or Parquet."
        )


def validate_date_span(first_date: date, last_date: date) -> None:
    if last_date.year - first_date.year > MAX_SPAN_YEARS:
        raise InputError(
            f"The dates run from {first_date} to {last_date}, and the limit is {MAX_SPAN_YEARS} years. "
            "Correct the year."
        )


def validate_archive_depth(name: str, depth: int) -> None:
    if depth >= MAX_ARCHIVE_DEPTH:
        raise InputError(
            f"{name} is nested {depth + 1} archives deep, and the limit is {MAX_ARCHIVE_DEPTH}. Unpack it."
        )
