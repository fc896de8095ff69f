"""Opening and saving a study by reference: a study file, a study directory, or a name or id in the library."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

from pbo_core.errors import InputError
from pbo_core.io import Upload
from pbo_core.io.sources.files import TABLE_SUFFIXES, get_file_suffix
from pbo_core.returns import Returns
from pbo_core.storage import directory
from pbo_core.storage.archive import StudySource, is_study_file, load_unmodified_study, write_study_archive
from pbo_core.storage.definition_merge import Definition, get_definition, merge_definition
from pbo_core.storage.frozen_names import is_frozen, validate_frozen_name
from pbo_core.storage.locations import (
    MANIFEST_FILENAME,
    NO_SAVE_ENV_VAR,
    describe_browser_studies,
    get_account_directory,
    list_browser_directories,
)
from pbo_core.storage.outputs import validate_study_path
from pbo_core.storage.repository import StudyRepository
from pbo_core.study.data_source import DataSource
from pbo_core.study.design_recorder import has_same_data
from pbo_core.study.spec import Spec
from pbo_core.study.study import Study, get_sealed_loader
from pbo_core.study.workspace import Workspace
from pbo_core.utils.files import lock_path, resolve_path, write_file_atomically

_RENAME_REMEDY = "Rename this one, with --name or changed(name=...)."
_synchronized_definitions = WeakKeyDictionary[Returns, dict[str, Definition]]()
"""By matrix and study id, the definition that this process last opened from or saved to the library."""


def open_account_repository() -> StudyRepository:
    """Return the library that the dashboard, the command line and Python share. It is empty if saving is off."""
    return StudyRepository(get_account_directory())


def _list_frozen_matches(repository: StudyRepository, reference: str) -> list[directory.StudyListing]:
    return [match for match in repository.match_studies(reference) if is_frozen(repository, match)]


def locate_study(reference: str | os.PathLike[str], prefers_frozen: bool = False) -> Path:
    """Return the study file or study directory that `reference` names.

    A library name takes precedence over a data file, since a study is named after its data file by default. With
    `prefers_frozen`, a name that several studies share refers to the frozen one, if exactly one is frozen.
    """
    path = Path(os.path.expanduser(reference))  # noqa: PTH111
    is_stored = os.path.isfile(path / MANIFEST_FILENAME) or (is_study_file(path) and os.path.exists(path))  # noqa: PTH110, PTH113
    if is_stored or not isinstance(reference, str):
        return path
    repository = open_account_repository()
    if not (matches := repository.match_studies(reference)) and (is_study_file(path) or os.path.exists(path)):  # noqa: PTH110
        return path
    if prefers_frozen and len(matches) > 1 and len(frozen := _list_frozen_matches(repository, reference)) == 1:
        reference = frozen[0].metadata.id
    try:
        study_directory = repository.find_study(reference).directory
    except InputError as error:
        browser_count = sum(1 for path in list_browser_directories() for _ in directory.iterate_listings(path))
        raise InputError("\n".join(filter(None, [str(error), describe_browser_studies(browser_count)]))) from None
    assert study_directory
    return study_directory


def is_library_reference(reference: str) -> bool:
    """Return whether `reference` is a name or id in the library, and cannot be meant as a path.

    A name with a data file's suffix is a path, so that a missing file is never replaced by the library's older data.
    """
    is_path = os.path.exists(resolve_path(reference)) or get_file_suffix(reference) in TABLE_SUFFIXES  # noqa: PTH110
    return not is_path and bool(open_account_repository().match_studies(reference))


def open_study(source: StudySource) -> Study:
    """Load a study's matrix, spec, declarations and audit log. Changes are stored only by `save_study`.

    Parameters
    ----------
    source
        A study's name or id in the library, or the path of a study file or of a library's study directory.
    """
    if isinstance(source, Upload):
        return load_unmodified_study(source)
    if not (path := locate_study(source)).is_dir():
        return load_unmodified_study(path)
    with lock_path(path.resolve().parent, is_required=False):
        study = directory.read_study_directory(path.resolve())[0].study
    _synchronized_definitions.setdefault(study.returns, {})[study.id] = get_definition(study)
    return study


@contextmanager
def edit_study(reference: str) -> Iterator[tuple[Study, Callable[[], None]]]:
    """Yield a study and a function that saves it to where it came from. Other writers wait until the block ends.

    If the location is read-only, the study still opens, and only saving fails.
    """
    if not (path := locate_study(reference, prefers_frozen=True)).is_dir():
        with lock_path(path, is_required=False):
            study = load_unmodified_study(path)
            yield study, partial(save_study, study, path)
        return
    repository = StudyRepository(path.resolve().parent)
    with lock_path(path.resolve().parent, is_required=False):
        study = repository.open_directory(path.resolve()).study
        yield study, partial(repository.save_workspace, study.id)


def save_study(study: Study, path: str | os.PathLike[str] | None = None) -> None:
    """Save `study` to the library or, if `path` is given, to a study file. An earlier copy's audit log is merged in.

    The library's copy receives only what was changed since `study` was opened or saved; a value that was changed in
    both raises `InputError`.

    The library keeps the holdout, and a study file does not. A file is replaced only if it is a study file, and is
    neither another frozen study nor the one that `study` is a round of. Otherwise this raises `InputError`.
    """
    if path is None:
        _save_to_library(study)
        return
    study.to_dict()  # Compute the results first, so that the lock is held only briefly.
    with lock_path(path := resolve_path(path)):
        existing_log = validate_study_path(path, study)
        if existing_log and existing_log.id == study.ledger.id:
            study.ledger.merge_from(existing_log)
        write_file_atomically(path, partial(write_study_archive, study))


def _create_workspace(study: Study) -> Workspace:
    """Return a workspace whose source is `study` itself, with the holdout if it can be read."""
    holdout_loader = None
    if (load_returns := get_sealed_loader(study)) and study.monitor.has_holdout:
        with suppress(InputError):  # As for a study file, the holdout can then be checked from the data file.
            returns_with_holdout = load_returns()
            holdout_loader = lambda: returns_with_holdout  # noqa: E731
    base = Study(study.returns, Spec(study.spec.read_options), holdout_loader=holdout_loader)
    return Workspace(DataSource((), stored_study=base), study)


def _save_to_library(study: Study) -> None:
    repository = open_account_repository()
    if repository.directory is None:
        raise InputError(f"{NO_SAVE_ENV_VAR} is set, so there is no library. Unset it, or give `path`.")
    if study.frozen and study.accessed_verdict is None and study.ledger.find_entry_index(study.design_key) is not None:
        _ = study.verdict  # A study file caches no verdict, and the library lists only one that has been computed.
    definition, synchronized = get_definition(study), _synchronized_definitions.setdefault(study.returns, {})
    with repository.lock_library():
        if (workspace := repository.open_workspace(study.id)) is None:
            if study.frozen:
                validate_frozen_name(repository, study.metadata, _RENAME_REMEDY)
            repository.add_workspace(_create_workspace(study))
            repository.record_prior_results(study)
        else:
            stored = workspace.study
            if stored.frozen and study.frozen not in (None, stored.frozen):
                raise InputError(
                    f"The library's copy of {stored.name} was frozen otherwise, on {stored.frozen.date}. "
                    f"Open that one with open_study({study.id!r}), or save this one to a file."
                )
            # A study from a file has no known base, so it may add values to the library's copy but not replace any.
            if (base := synchronized.get(study.id, {})) != definition:
                if not has_same_data(stored.returns, study.returns):
                    raise InputError(
                        f"The library's copy of {stored.name} now has other data. "
                        f"Open that one with open_study({study.id!r}), or save this one to a file."
                    )
                workspace.study = merge_definition(stored, base, definition)
            if (study.frozen and not stored.frozen) or (stored.frozen and workspace.study.name != stored.name):
                validate_frozen_name(repository, workspace.study.metadata, _RENAME_REMEDY)
            if has_same_data(stored.returns, study.returns) and workspace.study.settings == study.settings:
                workspace.study.accessed_verdict = study.accessed_verdict or workspace.study.accessed_verdict
            stored.ledger.merge_from(study.ledger)
            study.ledger.merge_from(stored.ledger)
        repository.save_workspace(study.id)
    synchronized[study.id] = definition
