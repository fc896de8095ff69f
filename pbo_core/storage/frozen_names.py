"""Uniqueness of frozen studies' names within a library, which `pbo check NAME` depends on."""

from collections.abc import Collection
from itertools import count
from typing import TYPE_CHECKING

from pbo_core.errors import InputError
from pbo_core.storage.directory import StudyListing
from pbo_core.study.audit_log import MAX_STUDY_NAME_LENGTH, StudyMetadata
from pbo_core.study.study import format_name_with_round

if TYPE_CHECKING:
    from pbo_core.storage.repository import StudyRepository


def is_frozen(repository: StudyRepository, listing: StudyListing) -> bool:
    """Return whether a listed study is frozen. One whose audit log cannot be read may be, so it counts."""
    try:
        return repository.get_audit_log(listing).get_frozen_decision(listing.metadata.id) is not None
    except InputError:
        return True


def find_name_conflict(repository: StudyRepository, metadata: StudyMetadata) -> str | None:
    """Return the id of another frozen study with the name and round in `metadata`, or None."""
    name = format_name_with_round(metadata)
    matches = (match for match in repository.list_studies() if match.name == name and match.metadata.id != metadata.id)
    return next((match.metadata.id for match in matches if is_frozen(repository, match)), None)


def validate_frozen_name(repository: StudyRepository, metadata: StudyMetadata, remedy: str) -> None:
    """Raise `InputError`, ending with `remedy`, if another frozen study has the name in `metadata`."""
    if study_id := find_name_conflict(repository, metadata):
        raise InputError(
            f"The library already has a frozen study called '{format_name_with_round(metadata)}' (id {study_id}), and "
            f"`pbo check` could not distinguish the two. {remedy}"
        )


def append_unique_number(metadata: StudyMetadata, used_names: Collection[str]) -> StudyMetadata:
    """Return `metadata` with the first suffix, such as " (2)", that gives a name outside `used_names`."""
    suffixes = (f" ({number})" for number in count(2))
    variants = (
        metadata.with_name(metadata.name[: MAX_STUDY_NAME_LENGTH - len(suffix)] + suffix) for suffix in suffixes
    )
    return next(variant for variant in variants if format_name_with_round(variant) not in used_names)
