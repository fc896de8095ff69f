"""`TrialLog` and its format: a directory with one Arrow file for each trial, so that writers share no file or lock."""

import json
import os
import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pbo_core.errors import InputError
from pbo_core.io.layouts.joining import normalize_times_of_day
from pbo_core.io.parsed_table import ParsedTable, make_row_index
from pbo_core.io.parsing.dates import parse_date_column, remove_timezone
from pbo_core.io.parsing.names import deduplicate_names
from pbo_core.io.sources import limits
from pbo_core.io.sources.files import TRIAL_SUFFIX, Upload, wrap_parser_errors
from pbo_core.returns import format_row_label, parse_parameter_numbers
from pbo_core.utils.arrays import FloatArray, IntArray, as_c_contiguous
from pbo_core.utils.files import make_write_error, resolve_path, write_file_atomically
from pbo_core.utils.text import format_count, format_list, truncate_middle
from pbo_core.utils.trial_labels import UNSET_PARAMETER_TEXT, format_parameter_value

_FORMAT_VERSION = 1
_METADATA_KEY = b"pbo_trial"
_MAX_ROW_NUMBER = 10_000_000
"""A larger integer label is a date such as 20240131, or a Unix time."""

type TrialReturns = pd.Series | pd.DataFrame | NDArray[Any] | Sequence[float]


class TrialLog:
    """A directory that keeps every trial's returns and parameters. Any number of processes may add to it at once.

    `read_returns`, `run` and the dashboard read the directory, and the first two also take the log itself.

    Parameters
    ----------
    directory
        It is created if it is missing. The trials that it already holds are kept.
    optimizer
        The name of the optimizer, if one chooses the trials from earlier scores. It marks the search as adaptive.
    """

    def __init__(self, directory: str | os.PathLike[str], optimizer: str | None = None) -> None:
        self.directory = resolve_path(directory)
        self.optimizer = str(optimizer) if optimizer else None
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise make_write_error(directory, error) from None

    def __fspath__(self) -> str:
        return str(self.directory)

    def __repr__(self) -> str:
        return f"<TrialLog: {format_count(self.trial_count, 'trial')} in {self.directory}>"

    @property
    def trial_count(self) -> int:
        return sum(1 for _ in self.directory.glob(f"[!.]*{TRIAL_SUFFIX}"))

    def add_trial(self, returns: TrialReturns, parameters: Mapping[str, object] | None = None) -> None:
        """Store one trial, which is on disk when this returns. A repeated trial is stored again.

        `returns` is a Series indexed by date, or an array without dates. It may hold any `kind` that `read_returns`
        reads, such as equity, if all trials hold the same. A parameter that is not a number is stored as text.
        """
        if not isinstance(parameters, Mapping | None):
            raise InputError(
                f"`parameters` is of type {type(parameters).__name__}; expected a dict, such as {{'fast': 5}}."
            )
        texts = {str(name): _format_exact_value(value) for name, value in (parameters or {}).items()}
        try:
            columns = _convert_to_columns(returns)
        except InputError as error:
            raise error.prefix_message(f"Trial {_format_assignments(texts)}") if texts else error from None
        trial_id = f"{time.time_ns():020}-{secrets.token_hex(6)}"
        metadata = {"format": _FORMAT_VERSION, "id": trial_id, "parameters": texts, "optimizer": self.optimizer}
        batch = pa.record_batch(columns, metadata={_METADATA_KEY: json.dumps(metadata)})

        def write_batch(file: IO[bytes]) -> None:
            with pa.ipc.new_file(buffer := pa.BufferOutputStream(), batch.schema) as writer:
                writer.write_batch(batch)
            file.write(buffer.getvalue())

        # A search for stale files lists the directory, which would take time quadratic in the number of trials.
        write_file_atomically(self.directory / f"{trial_id}{TRIAL_SUFFIX}", write_batch, removes_stale_files=False)


def _format_exact_value(value: object) -> str:
    """Return `value` as text, with every digit of a float, so that the trial can be repeated."""
    return str(value) if isinstance(value, float) else format_parameter_value(value)


def _format_assignments(parameters: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in parameters.items())


def _convert_to_columns(returns: TrialReturns) -> dict[str, Any]:
    """Return the `value` column, after any dates or row numbers other than 0, 1, 2... Raise `InputError` if invalid."""
    try:
        frame = pd.DataFrame(returns if isinstance(returns, pd.Series | pd.DataFrame) else np.asarray(returns))
        if frame.shape[1] != 1:
            raise ValueError(f"it has {frame.shape[1]:,} columns")
        series = frame.iloc[:, 0]
        if series.dtype.kind in "bcmM":
            raise ValueError(f"its dtype is {series.dtype}")
        values = series.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"`returns` is a {type(returns).__name__} that is not one column of numbers "
            f"({truncate_middle(str(error), 120)}); expected a Series with a result for each period."
        ) from None
    if np.isnan(values).all():
        raise InputError("`returns` has no numbers; expected a result for each period. Give zeros if it never traded.")
    dates = _parse_index_dates(series.index)
    if (is_infinite := np.isinf(values)).any():
        row = int(is_infinite.argmax())
        row_label = format_row_label(make_row_index(len(values)) if dates is None else dates, row)
        raise InputError(f"`returns` holds {values[row]} at {row_label}; expected a finite number or NaN.")
    if dates is not None:
        return {"date": dates, "value": values}
    rows = series.index.to_numpy(np.int64)
    return {"value": values} if np.array_equal(rows, np.arange(len(rows))) else {"row": rows, "value": values}


def _parse_index_dates(index: pd.Index) -> pd.DatetimeIndex | None:
    """Return `index` as distinct dates, or None if it holds ascending row numbers."""
    if index.dtype.kind in "iu" and index.max() < _MAX_ROW_NUMBER and index.is_monotonic_increasing and index.is_unique:
        return None
    try:
        if isinstance(index, pd.PeriodIndex):
            index = index.to_timestamp()
        dates = index if isinstance(index, pd.DatetimeIndex) else parse_date_column(pd.Series(list(index)), None, [])
    except InputError:
        dates = None
    if dates is None or dates.hasnans:
        raise InputError(
            f"The index of `returns` ({format_list(map(str, index[:3]))}) has a label that is not an unambiguous date; "
            "expected a date for each period. Convert it with pd.to_datetime."
        )
    if not dates.is_unique:
        raise InputError(
            f"The index of `returns` repeats {format_row_label(dates, int(dates.duplicated().argmax()))}; "
            "expected one result for each period. Sum trades by day, with zeros for the days without any."
        )
    return dates


@dataclass(frozen=True, eq=False)
class _Trial:
    parameters: dict[str, str]
    optimizer: str | None
    values: FloatArray
    calendar_index: int


@dataclass
class TrialLogReader:
    """A collector of trial files, which parses each distinct calendar once."""

    trials_by_id: dict[str, _Trial] = field(default_factory=dict)
    """A copy of a file has the same id, and so counts once."""
    _calendars: list[ParsedTable] = field(default_factory=list)
    """A table without columns for each distinct index, in the order of the file's rows."""
    _calendar_rows: list[IntArray | None] = field(default_factory=list)
    """The row numbers of each calendar, or None if it has dates."""
    _calendar_indices: dict[object, int] = field(default_factory=dict)

    def add_file(self, file: Upload) -> None:
        """Parse `file`, or raise `InputError` if `TrialLog` did not write it."""
        with wrap_parser_errors("a trial", "Restore it, or delete it and count it in `n_trials`."):
            batch = pa.ipc.open_file(file.data).get_batch(0)
            metadata = json.loads(batch.schema.metadata[_METADATA_KEY])
            if metadata["format"] != _FORMAT_VERSION:
                raise InputError(f"The trial is not in format {_FORMAT_VERSION}. Upgrade pbo-workbench to read it.")
            limits.validate_matrix_shape(batch.num_rows, len(self.trials_by_id) + 1)
            batch.validate()
            self.trials_by_id[str(metadata["id"])] = _Trial(
                {name: str(value) for name, value in metadata["parameters"].items()},
                str(metadata["optimizer"]) if metadata["optimizer"] else None,
                batch["value"].to_numpy().astype(np.float64),
                self._register_calendar(batch),
            )

    def _register_calendar(self, batch: pa.RecordBatch) -> int:
        """Return the position of the calendar of `batch` in `_calendars`, to which it is added if it is new."""
        dates = batch["date"] if "date" in batch.column_names else None
        rows = batch["row"].to_numpy() if "row" in batch.column_names else np.arange(batch.num_rows)
        key = rows.tobytes() if dates is None else (dates.type, dates.to_numpy().tobytes())
        if (position := self._calendar_indices.setdefault(key, len(self._calendars))) == len(self._calendars):
            notes: list[str] = []
            index = (
                make_row_index(batch.num_rows)
                if dates is None
                else remove_timezone(pd.DatetimeIndex(dates.to_pandas()), notes)
            )
            if not index.is_unique:
                raise ValueError("a date is repeated")
            self._calendars.append(ParsedTable(np.empty((len(index), 0)), (), index, notes=tuple(notes)))
            self._calendar_rows.append(rows if dates is None else None)
        return position

    def build_table(self) -> ParsedTable:
        """Return a column for each trial in the order of logging, with NaN on the dates that a trial lacks."""
        trials = [trial for _, trial in sorted(self.trials_by_id.items())]
        notes = [f"Read a trial log of {format_count(len(trials), 'trial')}."]
        labels = [_format_assignments(trial.parameters) or f"trial {n}" for n, trial in enumerate(trials, 1)]
        names = deduplicate_names(labels, notes)
        calendars = normalize_times_of_day(self._calendars)
        index = self._join_calendars(calendars, trials, names)
        limits.validate_matrix_shape(len(index), len(trials))
        rows_by_calendar = [index.get_indexer(calendar.index) for calendar in calendars]
        transposed_values = np.full((len(trials), len(index)), np.nan)
        for column_values, trial in zip(transposed_values, trials, strict=True):
            column_values[rows_by_calendar[trial.calendar_index]] = trial.values
        parameters = _build_parameter_frame(trials, names, notes)
        return ParsedTable(
            as_c_contiguous(transposed_values.T),
            names,
            index,
            parameters,
            layout="long",
            optimizer=next(filter(None, (trial.optimizer for trial in trials)), None),
        ).with_notes(*notes, *(note for calendar in calendars for note in calendar.notes))

    def _join_calendars(self, calendars: list[ParsedTable], trials: list[_Trial], names: tuple[str, ...]) -> pd.Index:
        """Return the sorted union of the dates, or raise `InputError` if undated rows cannot be matched."""
        if len(calendars) > 1 and not all(isinstance(calendar.index, pd.DatetimeIndex) for calendar in calendars):
            raise InputError(
                f"{self._describe_calendar_mismatch(trials, names)}; expected dates in every trial, or the same row "
                "numbers in all. Log each as a Series with dates."
            )
        return calendars[0].index.append([calendar.index for calendar in calendars[1:]]).unique().sort_values()

    def _describe_calendar_mismatch(self, trials: list[_Trial], names: tuple[str, ...]) -> str:
        """Return a clause that names an undated trial and one with another calendar, and how the two differ."""
        first_names = {trial.calendar_index: name for trial, name in zip(trials[::-1], names[::-1], strict=True)}
        positions = sorted(first_names, key=lambda position: self._calendar_rows[position] is None)
        clauses, row_sets = [], []
        for position in (positions[0], positions[-1]):
            rows = self._calendar_rows[position]
            clauses.append(
                f"'{truncate_middle(first_names[position])}' has "
                + format_count(len(self._calendars[position].index), "row")
                + (" with dates" if rows is None else f" without dates, numbered {rows[0]} to {rows[-1]}")
            )
            row_sets.append(rows)
        first_rows, second_rows = row_sets
        text = " and ".join(clauses)
        if first_rows is None or second_rows is None or not len(unshared_rows := np.setxor1d(first_rows, second_rows)):
            return text
        return (
            f"{text}, and only the {'first' if unshared_rows[0] in first_rows else 'second'} has row {unshared_rows[0]}"
        )


def _build_parameter_frame(trials: list[_Trial], names: tuple[str, ...], notes: list[str]) -> pd.DataFrame | None:
    """Return a column for each parameter of any trial. One that a trial lacks is NaN, or "(unset)" among text."""
    columns: dict[str, object] = {}
    partial_names = []
    for name in dict.fromkeys(name for trial in trials for name in trial.parameters):
        limits.validate_cell_count(len(trials), len(columns) + 1)
        numbers = parse_parameter_numbers([trial.parameters.get(name, "nan") for trial in trials])
        columns[name] = numbers or [trial.parameters.get(name, UNSET_PARAMETER_TEXT) for trial in trials]
        if not all(name in trial.parameters for trial in trials):
            partial_names.append(name)
    if partial_names:
        notes.append(f"Only some trials set {format_list(partial_names)}. The others are kept, with no value for it.")
    return pd.DataFrame(columns, index=pd.Index(names)) if columns else None
