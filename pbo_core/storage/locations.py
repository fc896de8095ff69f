"""The directories of the library. Finding them imports nothing that reads a study."""

import os
from pathlib import Path

lazy import platformdirs

lazy from pbo_core.errors import InputError
lazy from pbo_core.utils.text import format_count

LIBRARY_DIRECTORY_ENV_VAR, NO_SAVE_ENV_VAR = "PBO_LIBRARY", "PBO_NO_SAVE"
ACCOUNT_DIRECTORY_NAME = "account"
STUDY_SUFFIX = ".study"
MANIFEST_FILENAME, AUDIT_LOG_FILENAME = "study.json", "record.json"


def get_library_directory() -> Path | None:
    """Return `PBO_LIBRARY` or the platform's user data directory, or None if `PBO_NO_SAVE` is set."""
    if os.environ.get(NO_SAVE_ENV_VAR):
        return None
    return Path(
        os.environ.get(LIBRARY_DIRECTORY_ENV_VAR) or platformdirs.user_data_dir("pbo-workbench", False)
    ).expanduser()


def get_account_directory() -> Path | None:
    """Return the directory of the account's studies, which is beside those of single browsers, or None."""
    library_directory = get_library_directory()
    return library_directory and library_directory / ACCOUNT_DIRECTORY_NAME


def list_browser_directories() -> list[Path]:
    """Return the libraries of single browsers, which are beside the account's."""
    if (account_directory := get_account_directory()) is None:
        return []
    return sorted(set(account_directory.parent.glob("*/")) - {account_directory})


def list_study_directories(library_directory: Path) -> list[Path]:
    """Return the study directories in `library_directory`. Raise `InputError` if it exists but cannot be listed."""
    try:
        return sorted(path for path in library_directory.iterdir() if path.full_match(f"**/*{STUDY_SUFFIX}"))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise InputError(f"Cannot read the library {library_directory}: {error.strerror}.") from None


def describe_browser_studies(study_count: int) -> str:
    """Return how to move the `study_count` studies in the libraries of single browsers, or "" if there is none."""
    if not study_count or (account_directory := get_account_directory()) is None:
        return ""
    return (
        f"Not in your library: {format_count(study_count, 'study', 'studies')} saved by a browser that has not logged "
        "in, as all were in release 0.2. `pbo status` reports any that are frozen, but no command finds them by name. "
        "To move them in, run `pbo open` and open its link in that browser. Or stop the "
        f"dashboard, and move each .study directory from the other directories in {account_directory.parent} to "
        f"{account_directory}."
    )
