"""The status of the studies in a library, from stored verdicts and audit logs. No matrix is loaded."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pbo_core.errors import InputError
from pbo_core.monitoring import check as live_check
from pbo_core.monitoring.check import LiveCheckResult
from pbo_core.monitoring.live_warnings import StaleRule
from pbo_core.storage import directory
from pbo_core.storage.directory import StudyListing
from pbo_core.storage.locations import list_study_directories
from pbo_core.storage.status_summary import CheckSummary, DecisionSummary, StudyStatus, VerdictSummary
from pbo_core.study.audit_log import AuditLog
from pbo_core.utils.progress import iterate_with_progress
lazy from pbo_core.storage.repository import StudyRepository

logger = logging.getLogger(__name__)


class ListedStatus(NamedTuple):
    """A status, with the listing and the whole live check that it summarizes."""

    status: StudyStatus
    listing: StudyListing | None = None
    check: LiveCheckResult | None = None


def _read_study_status(listing: StudyListing, read_audit_log: Callable[[], AuditLog]) -> ListedStatus:
    """Return the status of one study. A failure is part of the result, so that it cannot hide another study's stop."""
    metadata = listing.metadata
    base_status = StudyStatus(listing.name, metadata.id, listing.created_at)
    try:
        audit_log, verdict = read_audit_log(), listing.verdict
        status = replace(base_status, verdict=VerdictSummary.from_verdict(verdict) if verdict else None)
        if (frozen := audit_log.get_frozen_decision(metadata.id)) is None:
            return ListedStatus(status, listing)
        status = replace(status, frozen=DecisionSummary.from_decision(frozen))
        if not (live_results := audit_log.get_live_results(metadata.id, metadata.round_number)).values:
            return ListedStatus(replace(status, stale_rule=StaleRule.from_decision(frozen, None)), listing)
        check = live_check.run_live_check(frozen, live_results)
        status = replace(
            status,
            check=CheckSummary.from_check(check),
            result_warnings=tuple(warning for warning in check.warnings if warning.code != "stale"),
            stale_rule=live_check.make_stale_rule(check, live_results),
        )
        return ListedStatus(status, listing, check)
    except InputError as error:
        reason = str(error)
    except Exception as error:
        logger.exception("Cannot read the status of study %r.", listing.name)
        reason = f"Its record raised an unexpected {type(error).__name__}."
    return ListedStatus(replace(base_status, error=reason), listing)


def _make_unreadable_status(path: Path) -> StudyStatus:
    reason = f"The study in {path} is damaged, or from a later release. Its files have not been changed."
    return StudyStatus(path.name, error=reason)


def read_directory_statuses(library_directory: Path, paths: Sequence[Path]) -> list[StudyStatus]:
    """Return the status of each study directory in `paths`, from its files alone."""
    listings = {listing.directory: listing for listing in directory.iterate_listings(library_directory)}
    return [
        _read_study_status(listings[path], partial(directory.read_merged_audit_log, path, listings.values())).status
        if path in listings
        else _make_unreadable_status(path)
        for path in iterate_with_progress(paths, "Checking studies")
    ]


def list_study_statuses(repository: StudyRepository) -> list[ListedStatus]:
    """Return every study's status, with unsaved changes, worst first. Nothing enters an audit log."""
    if repository.directory:
        list_study_directories(repository.directory)  # The repository would treat an unreadable library as empty.
    listings, stored_listings = repository.list_studies(), repository.list_stored_studies()
    items = [
        _read_study_status(listing, partial(repository.get_audit_log, listing, stored_listings))
        for listing in iterate_with_progress(listings, "Checking studies")
    ]
    items += [ListedStatus(_make_unreadable_status(path)) for path in repository.list_unreadable_directories()]
    return sorted(items, key=lambda item: item.status.sort_key)
