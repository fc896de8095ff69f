"""The repositories of the account and of browsers that have not logged in, and the limit on their combined memory."""

import hashlib
import time
from dataclasses import dataclass, field
from pathlib import Path
from threading import RLock

from pbo_core.storage.locations import ACCOUNT_DIRECTORY_NAME
from pbo_core.storage.repository import StudyRepository


def _hash_cookie(cookie: str) -> str:
    """Return the name of a browser's directory, which must not reveal its cookie."""
    return hashlib.sha256(cookie.encode()).hexdigest()[:16]


@dataclass
class RepositoryPool:
    directory: Path | None
    """The parent of each repository's directory, or None if nothing is saved."""
    max_studies: int = 32
    max_bytes: int = 4 * 2**30
    min_idle_seconds: float = 60
    _repositories: dict[str, StudyRepository] = field(default_factory=dict, init=False)
    _lock: RLock = field(default_factory=RLock, init=False)

    @property
    def account_repository(self) -> StudyRepository:
        return self._get_repository(ACCOUNT_DIRECTORY_NAME)

    def get_repository(self, cookie: str) -> StudyRepository:
        """Return the repository of the browser with `cookie`."""
        return self._get_repository(_hash_cookie(cookie))

    def _get_repository(self, owner_id: str) -> StudyRepository:
        with self._lock:
            if owner_id not in self._repositories:
                self._repositories[owner_id] = StudyRepository(self.directory and self.directory / owner_id)
                self._repositories[owner_id].remove_stale_temp_directories()
            return self._repositories[owner_id]

    def move_to_account(self, cookie: str) -> int:
        """Move the studies of the browser with `cookie` to the account, drop its repository, and return their count."""
        with self._lock:  # The browser's other tabs must not see their repository while it is partly moved.
            study_count = self.account_repository.move_studies_from(self.get_repository(cookie))
            self._repositories.pop(_hash_cookie(cookie), None)
        return study_count

    def evict_idle_studies(self, reserved_bytes: int = 0) -> None:
        """Evict saved studies, least recently used first, until within limits. `reserved_bytes` count as in use."""
        repositories = list(self._repositories.values())
        entries = [(*usage, repository) for repository in repositories for usage in repository.list_cache_usage()]
        total_bytes, study_count = reserved_bytes + sum(size for _, size, *_ in entries), len(entries)
        for last_used_at, size, study_id, repository in sorted(entries, key=lambda entry: entry[0]):
            is_full = total_bytes > self.max_bytes or study_count > self.max_studies
            if is_full and time.time() - last_used_at > self.min_idle_seconds and repository.evict_workspace(study_id):
                total_bytes, study_count = total_bytes - size, study_count - 1
