"""Verification of a study file: its stored results compared with recomputed ones."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from pbo_core.storage.archive import StudySource, read_study_archive
from pbo_core.storage.release_differences import REMOVED_RESULTS, ReleaseDifferences, ResultPath
from pbo_core.version import __version__

REFIT_VERIFICATION_CAVEAT = (
    "Verifying checks that the statistics follow from the models' stored results. It cannot rerun the models, so it "
    "does not show that they gave those results, or that their features kept clear of the future."
)
NESTED_VERIFICATION_CAVEAT = (
    "Verifying checks that the statistics follow from the searches' stored results. It cannot rerun the searches, so "
    "it does not show that they selected those trials, or that the backtest kept clear of the future."
)
_REQUIRED_SECTIONS = ("data", "cscv", "cpcv", "significance", "verdict", "gates", "settings")
_TEXT_KEYS = ("version", "notes", "audit", "reason", "left_out", "warnings")
"""Keys that are not compared, because their text may change between releases, or with the date for `warnings`."""
_CANDIDATE_MAPPING_KEYS = ("candidates", "superior", "weights")
"""Keys of mappings by candidate name. A candidate may have a name in `_TEXT_KEYS`, and is still compared."""


class VerificationResult(list[str]):
    """One message for each result that differs. Empty if the file verifies."""

    def __init__(self, errors: Iterable[str], redefined: Iterable[str] = (), caveat: str = "") -> None:
        super().__init__(errors)
        self.caveat = caveat
        """The limits of verification for this study, or an empty string."""
        self.redefined = list(redefined)
        """One message, with both values, for each result whose definition changed after the file's release."""


def _iterate_differences(stored: Any, recomputed: Any, path: ResultPath = ()) -> Iterator[tuple[ResultPath, Any, Any]]:
    """Yield the path, stored value and recomputed value of each difference between two JSON values.

    List items are numbered from 1. Keys that only `recomputed` has are ignored, because a release may add results.
    """
    if isinstance(stored, list) and isinstance(recomputed, list) and len(stored) == len(recomputed):
        stored, recomputed = dict(enumerate(stored, 1)), dict(enumerate(recomputed, 1))
    if isinstance(stored, dict) and isinstance(recomputed, dict):
        for key in stored:
            if key not in _TEXT_KEYS or (path and path[-1] in _CANDIDATE_MAPPING_KEYS):
                yield from _iterate_differences(stored[key], recomputed.get(key, "nothing"), (*path, key))
    elif stored != recomputed and not (
        isinstance(stored, float)
        and isinstance(recomputed, float)
        and math.isclose(stored, recomputed, rel_tol=1e-8, abs_tol=1e-12)
    ):
        yield path, stored, recomputed


def verify(source: StudySource) -> VerificationResult:
    """Recompute a study file and return one message for each result that differs. An empty list means it verifies.

    In a file from another release, resampled results may differ by their sampling error. Results that have been
    redefined since that release are not errors, and are listed in the return value's `redefined`.
    """
    archive = read_study_archive(source)
    stored, recomputed = archive.stored_results, archive.study.to_dict()
    errors = [f"{section}: the file does not have it" for section in _REQUIRED_SECTIONS if not stored.get(section)]
    if errors:
        return VerificationResult(errors)
    if archive.stored_fingerprints != archive.computed_fingerprints:
        errors.append("fingerprints: the file was changed after it was saved")
    allowed = ReleaseDifferences(archive, recomputed) if archive.package_version != __version__ else None
    redefined = []
    try:
        for path, stored_value, recomputed_value in _iterate_differences(
            stored | {"fingerprints": archive.stored_fingerprints},
            recomputed | {"fingerprints": archive.computed_fingerprints},
        ):
            if path in REMOVED_RESULTS:
                continue
            key = ".".join(map(str, path))
            message = f"{key}: the file has {stored_value!r}, and recomputing gives {recomputed_value!r}"
            if allowed and allowed.is_redefined(path):
                redefined.append(message)
            elif not (allowed and allowed.is_within_sampling_error(path, stored_value, recomputed_value)):
                errors.append(message)
    except LookupError, TypeError, AttributeError:
        errors.append("results: a required result is missing from the file, or has the wrong type")
    returns = archive.study.returns
    caveat = REFIT_VERIFICATION_CAVEAT if returns.provenance.is_refit else ""
    return VerificationResult(errors, redefined, NESTED_VERIFICATION_CAVEAT if returns.nested else caveat)
