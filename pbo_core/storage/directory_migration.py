"""Migration of release 0.2's study directories, which hold the original files but not the matrix.

The reader has changed since, so the originals are read in each way that could give release 0.2's result. A reading is
accepted only if it has the fingerprint that the audit log recorded. Otherwise the study is refused, and left as it is.
"""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from pbo_core.config.settings import NO_COLUMN, ReadOptions, Settings
from pbo_core.errors import AmbiguousInputError, InputError, TablePreview
from pbo_core.io import Upload
from pbo_core.io.parsing.dates import is_compact_date
from pbo_core.returns import Returns
from pbo_core.storage.archive import is_study_file, load_unmodified_study
from pbo_core.storage.directory_files import StoredFiles, resolve_member_path
from pbo_core.storage.directory_schemas import Format1ManifestSchema, OriginalFileSchema
from pbo_core.study.analysis import Analysis
from pbo_core.study.audit_log import AuditLog, AuditLogEntry
from pbo_core.study.data_source import DataSource
from pbo_core.study.design_recorder import compute_design_key, describe_data, has_same_data
from pbo_core.study.spec import Spec, parse_strategy
from pbo_core.study.workspace import Attachment, Workspace
from pbo_core.utils.text import truncate_middle

RELEASE_0_2_OPTIONS: tuple[dict[str, Any], ...] = (
    {"layout": "wide"},
    {"cash_flows": "none"},
    {"risk_free_kind": "price"},
)
"""Explicit read options that each restore one of release 0.2's defaults. Add one whenever the reader changes one."""
_MAX_READINGS = 100
_UNCONFIRMED_MATRIX_NOTE = (
    "Release 0.2 stored no fingerprint of this data, because no result had been seen. It was read again, and has the "
    "same size and volatility."
)
_UNCONFIRMED_DESIGN_NOTE = (
    "The matrix is the one that release 0.2 read, but the benchmark, risk-free rate or label horizon is now read "
    "differently, so results may differ from those in the record."
)


def _list_date_options(preview: TablePreview | None) -> list[dict[str, Any]]:
    """Return the other time axes of a table with dates such as 20240131, which release 0.2 found in few columns."""
    first_row = zip(preview.columns, preview.rows[0], strict=False) if preview and preview.rows else ()
    names = [name for name, cell in first_row if is_compact_date(cell)]
    return [{"date_column": name} for name in (NO_COLUMN, *names)] if names else []


def _iterate_readings(source: DataSource) -> Iterator[tuple[DataSource, Returns | None]]:
    """Yield `source` and variants with more options, fewest first, each with its matrix or None if it is refused."""
    queue, seen_options = deque([source]), [source.options]
    while queue:
        source, returns = queue.popleft(), None
        option_sets, choices = list(RELEASE_0_2_OPTIONS), []
        try:
            if source.strategy is None:  # Release 0.2 accepted mixed currencies and costs with a negative sum.
                vars(source)["table"] = replace(source.table, unit_error="")
                option_sets += _list_date_options(source.table.preview)
                option_sets += [{"level_restart": "always"}] if source.table.file_boundary_dates else []
            returns = source.read_returns()
        except InputError as error:
            option_sets += _list_date_options(error.preview)
            if isinstance(error, AmbiguousInputError):
                choices = [dict(choice.options) for choice in error.answers]
        explicit_values = source.options.explicit_values
        option_sets = [*choices, *(options for options in option_sets if not options.keys() & explicit_values)]
        yield source, returns
        for options in option_sets:
            if (variant := source.with_read_options(**options)).options not in seen_options:
                seen_options.append(variant.options)
                queue.append(variant)


def _extract_numbers(summary: str) -> list[int]:
    """Return the numbers in a `Returns.summary`, without separators. The first is the row count."""
    return [int(re.sub(r"\D", "", number)) for number in re.findall(r"\d(?:[.,]?\d)*", summary)]


def _extract_option_values(description: str) -> list[str]:
    """Return the read options' values in an entry's description. Their titles change between releases."""
    return [clause.partition(": ")[2] for clause in description.split("; ")[1:]]


def _has_recorded_design(returns: Returns, entry: AuditLogEntry) -> bool:
    """Return whether `returns` gives the entry's design key, which also covers the benchmark and risk-free rate."""
    with suppress(InputError):
        return compute_design_key(Analysis(returns, Settings.from_dict(entry.design))) == entry.design_key
    return False


def _recover_matrix(
    source: DataSource, manifest: Format1ManifestSchema, audit_log: AuditLog
) -> tuple[DataSource, Returns] | None:
    """Return the reading of `source` that release 0.2 showed, or None if there is none."""
    expected_numbers = _extract_numbers(manifest.summary)
    similar_entries = [
        entry for entry in audit_log.entries if entry.data_description.split("; ")[0] == manifest.summary
    ]
    options, fallback = source.merged_options, None
    for variant, returns in islice(_iterate_readings(source), _MAX_READINGS):
        if returns is None:
            continue
        option_values = _extract_option_values(describe_data(returns, options))
        own_entries = [
            entry
            for entry in similar_entries
            if entry.round_number == manifest.identity.round
            and _extract_option_values(entry.data_description) == option_values
        ]
        # The reader may now find rows that release 0.2 missed at either end. Only a fingerprint can confirm that.
        row_count = min(expected_numbers[0], returns.row_count)
        for rows in (slice(row_count), slice(-row_count, None)) if row_count < returns.row_count else (None,):
            candidate = returns if rows is None else returns.slice_rows(rows)
            entries = [entry for entry in own_entries or similar_entries if entry.matrix_sha256 == candidate.sha256]
            if any(_has_recorded_design(candidate, entry) for entry in entries):
                return variant, candidate
            if entries and not (fallback and fallback[2] == _UNCONFIRMED_DESIGN_NOTE):
                fallback = variant, candidate, _UNCONFIRMED_DESIGN_NOTE
        if not (fallback or own_entries) and _extract_numbers(returns.summary) == expected_numbers:
            fallback = variant, returns, _UNCONFIRMED_MATRIX_NOTE
    return fallback and (fallback[0], replace(fallback[1], notes=(*fallback[1].notes, fallback[2])))


def _is_default_reading(source: DataSource, returns: Returns) -> bool:
    """Return whether uploading the files of `source` again would give the matrix and references of `returns`."""
    with suppress(InputError):
        return has_same_data(replace(source).read_returns(), returns)  # The copy has no table with a cleared error.
    return False


def read_workspace(
    directory: Path, manifest: Format1ManifestSchema, audit_log: AuditLog
) -> tuple[Workspace, StoredFiles]:
    """Return the workspace in a directory of format 1. Raise `InputError` if its matrix cannot be reproduced."""
    stored_files = StoredFiles()

    def read_upload(name: str, path: str) -> Upload:
        upload = Upload(name, resolve_member_path(directory, path).read_bytes())
        stored_files.uploads[upload] = OriginalFileSchema(name=name, path=path, sha256=upload.sha256)
        return upload

    uploads = {role: tuple(read_upload(*file) for file in files) for role, files in manifest.files.items()}
    editor_values = {key: text for key, text in manifest.editor.items() if text is not None}
    attachment = Attachment(editor_values, uploads.pop("prices"))
    strategy = parse_strategy(manifest.strategy)[0] if manifest.strategy else None
    source = DataSource.from_uploads(uploads, ReadOptions.from_dict(manifest.reading), strategy)
    if is_study_file(first_file := uploads["data"][0]):
        source = replace(source, stored_study=load_unmodified_study(first_file))
    if (reading := _recover_matrix(source, manifest, audit_log)) is None:
        raise InputError(
            f"The original files in {directory} no longer give the matrix that release 0.2 recorded "
            f"({manifest.summary}), so one of them is probably damaged. Nothing was changed. Restore the files, or "
            "convert the study with release 0.2: pbo run DIRECTORY --save NAME.study"
        )
    is_reading_outdated = not _is_default_reading(source, reading[1])
    source, returns = reading
    metadata, default_name = manifest.identity.to_domain(), source.create_metadata(returns).name
    if metadata.name == f"{len(uploads['data']):,} files":
        metadata = metadata.with_name(default_name)
    if is_reading_outdated:
        audit_log.add_revision(
            f"'{truncate_middle(metadata.name)}' keeps the data as release 0.2 read it, which this release would read "
            "differently or refuse. Upload its files again to see why."
        )
    spec = Spec(read_options=source.merged_options).with_changes(**manifest.spec)
    study = source.create_study(returns, spec, audit_log, replace(metadata, default_name=default_name))
    return Workspace(source, study, attachment), stored_files
