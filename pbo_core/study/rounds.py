"""A new round of a search: the read options it inherits, and how trials accumulate across rounds."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from pbo_core.config.settings import BUY_AND_HOLD, LOAD_OPTIONS, NO_COLUMN
from pbo_core.errors import InputError
from pbo_core.io import ParsedTable, Source, Upload
from pbo_core.io.factors import RISK_FREE_HEADING, RISK_FREE_NOTE_CODE, has_rate_column, is_rate_heading
from pbo_core.returns import Returns
from pbo_core.study.audit_log import AuditLog, StudyMetadata
from pbo_core.study.data_source import COLUMN_LIST_OPTIONS, SERIES_ROLES, DataSource, has_matching_name
from pbo_core.study.spec import Spec, parse_spec
from pbo_core.study.study import Study
from pbo_core.utils.arrays import FloatArray, IntArray
from pbo_core.utils.parallel import make_chunks, parallel_map
from pbo_core.utils.text import format_count, format_list

_FINGERPRINT_HEX_DIGITS = 16
_PANEL_CELLS = 100_000
"""The number of cells to copy at a time, which fit in the processor's cache."""


def _hash_columns(values: FloatArray, rows: IntArray | slice) -> list[bytes]:
    """Return the SHA-256 of each column's `rows`, or b"" if all are zero or missing, which identifies nothing."""

    def hash_panel(first_column: int) -> list[bytes]:
        # Adding zero turns -0.0 into 0.0.
        panel = np.add(values[rows, first_column : first_column + panel_width].T, 0.0, order="C")
        has_results = (np.abs(panel) > 0).any(axis=1)
        return [
            hashlib.sha256(column.data).digest() if has_result else b""
            for column, has_result in zip(panel, has_results, strict=True)
        ]

    panel_width = 1 + _PANEL_CELLS // max(len(values), 1)
    return list(chain.from_iterable(parallel_map(hash_panel, range(0, values.shape[1], panel_width), "Comparing")))


def _compute_column_checksums(values: FloatArray, rows: IntArray) -> IntArray:
    """Return a checksum of each column's `rows`, which is equal for equal hashes, and quicker to compute."""
    checksums = np.zeros(values.shape[1], np.int64)
    for chunk in make_chunks(len(rows), values.shape[1], _PANEL_CELLS):
        checksums += np.add(values[rows[chunk]], 0.0, dtype=np.float64).view(np.int64).sum(axis=0)
    return checksums


def _find_common_rows(old: Returns | ParsedTable, new: Returns | ParsedTable) -> tuple[IntArray, IntArray]:
    """Return the positions in `old` and in `new` of the rows that have the same label."""
    old_rows = old.index.get_indexer(new.index) if old.index.dtype.kind == new.index.dtype.kind else np.zeros(0, int)
    new_rows = np.flatnonzero(old_rows >= 0)
    return old_rows[new_rows], new_rows


def _has_large_overlap(old: Sequence[object], new: Sequence[object]) -> bool:
    """Return whether at least 2 items and a quarter are common. A single common column is usually an index or cash."""
    old_items, new_items = set(filter(None, old)), set(filter(None, new))
    return len(old_items & new_items) >= max(2, min(len(old_items), len(new_items)) / 4)


def is_similar_source(source: DataSource, study: Study, new_source: DataSource) -> bool:
    """Return whether `new_source` may be another round of `study`, which was read from `source`."""
    if new_source.file_names == source.file_names or (new_source.strategy and study.returns.sweep):
        return True
    try:
        new = new_source.table if new_source.strategy is None else new_source.read_returns()
    except InputError:
        return False
    old = source.cached_table or study.returns
    if _has_large_overlap(old.names, new.names):
        return True
    if old.parameters is not None and new.parameters is not None and set(old.parameters) == set(new.parameters):
        return True
    old_rows, new_rows = _find_common_rows(old, new)
    old_checksums = _compute_column_checksums(old.values, old_rows)
    if not np.isin(_compute_column_checksums(new.values, new_rows), old_checksums).any():
        return False
    return _has_large_overlap(_hash_columns(old.values, old_rows), _hash_columns(new.values, new_rows))


def _remove_strategy_values(spec: Spec, old: Returns, new: Returns) -> Spec:
    """Return `spec` without the gates and title from the strategy of `old`, if another strategy produced `new`."""
    if old.sweep is None or new.sweep is None:
        return spec
    old_spec, new_spec = parse_spec(old.sweep.text), parse_spec(new.sweep.text)
    if old_spec.strategy and new_spec.strategy and old_spec.strategy.name == new_spec.strategy.name:
        return spec
    require = {name: limit for name, limit in spec.require.items() if old_spec.require.get(name) != limit}
    spec = replace(spec, require=require)
    return spec.with_changes(title=None) if spec.declarations.title == old_spec.declarations.title else spec


def inherit_spec(previous: Study, returns: Returns) -> Spec:
    """Return the spec of the round after `previous`, without the settings that described only its trials.

    Trials that follow an adaptive search build on its scores, even if they fill a grid, so they are adaptive too.
    """
    spec = _remove_strategy_values(previous.spec, previous.returns, returns)
    return spec.with_changes(n_trials=None, search="adaptive" if previous.search.kind == "adaptive" else None)


def inherit_read_options(
    new_source: DataSource, previous: Study, previous_source: DataSource | None = None
) -> DataSource:
    """Return `new_source` with the read options and reference series of `previous`, except where it sets its own."""
    previous_benchmark = previous_source.benchmark if previous_source else None
    old_options, explicit_options = previous.spec.read_options, new_source.options.explicit_values
    old_options = old_options.with_changes(end=old_options.end or previous.returns.provenance.end)
    explicit_roles = [
        role for role in SERIES_ROLES if role in explicit_options or getattr(new_source, role) is not None
    ]
    reset_options = dict.fromkeys(("kind", "periods_per_year", *(f"{role}_kind" for role in explicit_roles)))
    inherited_source = new_source.with_changes(options=old_options.with_changes(**reset_options | explicit_options))
    if explicit_options.get("market_parameter") == NO_COLUMN:
        inherited_source = inherited_source.with_read_options(market_parameter=None, market_weights=None)
    has_explicit_factors = "factors" in explicit_options or bool(new_source.factors)
    has_factors = bool(new_source.factors or new_source.options.factors) or (
        not has_explicit_factors and previous.returns.factors is not None
    )
    inherits_rate = "risk_free" not in explicit_roles
    if has_explicit_factors:
        factor_options = {name: explicit_options.get(name) for name in ("factors", "factors_kind")}
        inherited_source = inherited_source.with_read_options(**factor_options)
    # The inherited column mapping was made for another file, so the second attempt drops it.
    unmapped_source = inherited_source.with_read_options(**dict.fromkeys(set(LOAD_OPTIONS) - explicit_options.keys()))
    for source in (inherited_source, unmapped_source):
        with suppress(InputError):
            if (
                "market_parameter" not in explicit_options
                and source.options.market_parameter
                and not source.has_markets
            ):
                source = source.with_read_options(market_parameter=None, market_weights=None)
            names = source.reference_names
            column_lists = {
                option: tuple(name for name in getattr(old_options, option) if has_matching_name(name, names)) or None
                for option in COLUMN_LIST_OPTIONS
                if option not in explicit_options
            }
            source = source.with_read_options(**column_lists)
            has_new_rate = _has_new_rate(source, has_factors)
            if not has_explicit_factors:
                previous_files = previous_source.factors if previous_source else ()
                source = _inherit_factors(source, previous, previous_files, names, inherits_rate and not has_new_rate)
            if not explicit_options.get("benchmark") and new_source.benchmark is None:
                source = _inherit_benchmark(source, previous, previous_benchmark, names)
            if inherits_rate:
                explicit_kind = explicit_options.get("risk_free_kind")
                source = _inherit_risk_free(source, previous, names, has_new_rate, explicit_kind)
            return _inherit_kind_and_frequency(source, previous)
    # Neither attempt loads. Reading `source` will raise the error about its column mapping.
    if isinstance(previous_benchmark, Upload) and new_source.benchmark is None:
        return source.with_changes(benchmark=previous_benchmark, inherited_benchmark=previous_benchmark)
    return source


def _inherit_benchmark(source: DataSource, previous: Study, previous_file: object, names: set[str]) -> DataSource:
    name, series = previous.spec.read_options.benchmark, previous.returns.benchmark
    if series is None or has_matching_name(name, names) or (name == BUY_AND_HOLD and source.strategy):
        return source
    if isinstance(previous_file, Upload):
        return source.with_changes(benchmark=previous_file, inherited_benchmark=previous_file)
    upload = Upload("benchmark.csv", series.rename_axis("date").to_csv(index=previous.returns.is_dated).encode())
    return source.with_changes(
        benchmark=upload,
        inherited_benchmark=upload,
        options=source.options.with_changes(benchmark=upload.name, benchmark_kind=previous.returns.unit),
    )


def _inherit_factors(
    source: DataSource, previous: Study, previous_files: tuple[Source, ...], names: set[str], inherits_rate: bool
) -> DataSource:
    """Return `source` with the previous round's factors. One that is among its columns, `names`, is read from there.

    The original files are preferred to the stored series, because they may cover later rows. With `inherits_rate`, the
    stored series include the rate that came with them.
    """
    returns, options = previous.returns, source.options
    if returns.factors is None:
        return source
    previous_column_names = [name for name in returns.factors if name in options.factors]
    # A column that was a candidate or a market remains one, even if a separate factor has its name.
    eligible_names = names & {*previous_column_names} if source.strategy else names - {*returns.names}
    column_names = [name for name in returns.factors if name in eligible_names]
    if previous_files and column_names == previous_column_names:
        return source.with_changes(factors=previous_files)
    frame = returns.factors.drop(columns=column_names)
    if options.factors_kind and len(previous_column_names) == returns.factors.shape[1] and column_names:
        # `factors_kind` describes these columns, and could not beside a file. Reading names any that is missing.
        return source
    if frame.empty:
        return source.with_read_options(factors=tuple(column_names), factors_kind=None)
    capital = returns.capital if returns.unit == "pnl" else 1
    if inherits_rate and returns.get_notes_by_code(RISK_FREE_NOTE_CODE):
        frame[RISK_FREE_HEADING], options = returns.risk_free, options.with_changes(risk_free_kind="period_return")
    upload = Upload("factors.csv", (frame / (capital or 1)).rename_axis("date").to_csv(index=returns.is_dated).encode())
    options = options.with_changes(factors=(*column_names, upload.name), factors_kind="return" if capital else "pnl")
    return source.with_changes(factors=(upload,), options=options)


def _has_new_rate(source: DataSource, has_factors: bool) -> bool:
    """Return whether `source` has an RF column in its own factors or, if the round `has_factors`, among its results."""
    has_column = (
        source.strategy is None
        and source.table.source_returns is None
        and any(map(is_rate_heading, source.table.names))
    )
    return (has_column and has_factors) or _has_rate_in_factors(source)


def _has_rate_in_factors(source: DataSource) -> bool:
    return any(has_rate_column(factor_source, source.options) for factor_source in source.factors)


def _inherit_risk_free(
    source: DataSource, previous: Study, names: set[str], has_new_rate: bool, explicit_kind: object
) -> DataSource:
    """Return `source` with the previous round's rates, if they came from a file or Series.

    With `has_new_rate`, the new round's RF column replaces an inherited one, and is read with `explicit_kind`.
    """
    option, returns = previous.spec.read_options.risk_free, previous.returns
    if returns.risk_free is None or isinstance(option, float) or has_matching_name(option, names):
        return source
    if returns.unit == "pnl" and returns.capital is None:
        return source
    if has_new_rate and is_rate_heading(str(returns.risk_free.name)):
        return source.with_read_options(risk_free=None, risk_free_kind=explicit_kind)
    if returns.get_notes_by_code(RISK_FREE_NOTE_CODE) and _has_rate_in_factors(source):
        return source
    rates = returns.risk_free / (returns.capital if returns.unit == "pnl" and returns.capital else 1)
    upload = Upload("risk_free.csv", rates.rename_axis("date").to_csv(index=returns.is_dated).encode())
    options = source.options.with_changes(risk_free=upload.name, risk_free_kind="period_return")
    return source.with_changes(risk_free=upload, options=options)


def _inherit_kind_and_frequency(source: DataSource, previous: Study) -> DataSource:
    """Return `source` with the previous `kind` and `periods_per_year`, unless its own data contradicts them."""
    old_options, old, new = previous.spec.read_options, previous.returns, None
    if old_options.kind is None and old_options.periods_per_year is None:
        return source
    with suppress(InputError):
        new = source.read_returns()
    # Log returns and small percentages can be inferred as returns, but percentages are then far more volatile.
    is_kind_evident = (
        new
        and new.unit == old.unit
        and old_options.kind != "log_return"
        and np.median(new.moments[1]) < 20 * np.median(old.moments[1])
    )
    inherited_options = {
        "kind": None if is_kind_evident else old_options.kind,
        "periods_per_year": old_options.periods_per_year if new is None or new.period_name == old.period_name else None,
    }
    return source.with_read_options(**inherited_options | source.options.explicit_values)


def _compute_trial_fingerprints(returns: Returns, window: tuple[str, str]) -> list[str]:
    """Return each candidate's fingerprint over the rows of `window`, or over all rows if `returns` lacks its ends."""
    first_row, last_row = returns.index.astype(str).get_indexer(pd.Index(window))
    rows = slice(first_row, last_row + 1) if min(first_row, last_row) >= 0 else slice(None)
    return [
        (digest or hashlib.sha256(name.encode()).digest()).hex()[:_FINGERPRINT_HEX_DIGITS]
        for name, digest in zip(returns.names, _hash_columns(returns.values, rows), strict=True)
    ]


def _compute_pruned_fingerprints(returns: Returns) -> list[str]:
    """Return a fingerprint for each trial of a nested search that has no column, so that the audit log counts it."""
    return [
        hashlib.sha256(f"{returns.sha256} {index}".encode()).hexdigest()[:_FINGERPRINT_HEX_DIGITS]
        for index in range(returns.candidate_count, returns.trial_count)
    ]


def _match_candidates(old: Returns, new: Returns) -> tuple[list[bool], list[str]]:
    """Return whether each candidate of `new` is in `old` under any name, and the names whose values have changed."""
    old_rows, new_rows = _find_common_rows(old, new)
    if old.sweep and new.sweep:
        # A different warm-up changes only a rule's first trades, so the first half is ignored.
        old_rows, new_rows = old_rows[len(old_rows) // 2 :], new_rows[len(new_rows) // 2 :]
    old_digests = dict(zip(old.names, _hash_columns(old.values, old_rows), strict=True))
    new_digests = dict(zip(new.names, _hash_columns(new.values, new_rows), strict=True))
    known_digests = set(old_digests.values()) - {b""}
    repeat_flags = [
        len(new_rows) > 0 and (digest in known_digests or old_digests.get(name) == digest)
        for name, digest in new_digests.items()
    ]
    return repeat_flags, [name for name, digest in new_digests.items() if old_digests.get(name, digest) != digest]


def compute_next_round(previous: Study, source: DataSource, returns: Returns) -> tuple[StudyMetadata, AuditLog]:
    """Return the metadata of the round after `previous`, and a log of its additions to merge into the audit log.

    `returns` was read from `source`. The round is named after it, unless the user named `previous`.
    """
    audit_log, labels = previous.ledger, previous.returns.index.astype(str)
    repeat_flags, changed_names = _match_candidates(previous.returns, returns)
    window = audit_log.fingerprint_window or (str(labels[len(labels) // 2]), str(labels[-1]))
    old_trials = dict.fromkeys(
        audit_log.trial_fingerprints
        or (*_compute_trial_fingerprints(previous.returns, window), *_compute_pruned_fingerprints(previous.returns))
    )
    new_trials = dict.fromkeys(
        fingerprint
        for fingerprint, is_repeat in zip(_compute_trial_fingerprints(returns, window), repeat_flags, strict=True)
        if not is_repeat and fingerprint not in old_trials
    )
    # A new nested search counts in full. Its repeated trials would otherwise hide the earlier rounds' trials.
    is_new_search = returns.nested is not None and returns.sha256 != previous.returns.sha256
    new_count = returns.trial_count if is_new_search else len(new_trials)
    # The audit log has every round's candidates, but `previous` may also count trials that were never uploaded.
    trial_count = max(previous.analysis.n_trials, previous.analysis.known_trial_count, len(old_trials)) + new_count
    round_number = audit_log.round_count + 1
    fingerprints = tuple(dict.fromkeys((*old_trials, *new_trials, *_compute_pruned_fingerprints(returns))))
    additions = AuditLog(
        audit_log.id, round_count=round_number, trial_fingerprints=fingerprints, fingerprint_window=window
    )
    if changed_names:
        additions.add_revision(
            f"Round {round_number} changed the numbers of {format_count(len(changed_names), 'candidate')} under the "
            f"same name: {format_list(changed_names)}."
        )
    metadata = replace(
        source.create_metadata(returns), round_number=round_number, trial_count=trial_count, parent_id=previous.id
    )
    has_chosen_name = previous.metadata.name != previous.metadata.default_name
    return metadata.with_name(previous.metadata.name if has_chosen_name else None), additions
