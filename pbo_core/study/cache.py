"""Results that are computed on first access and cached until one of their dependencies changes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from threading import Event
from typing import Any, Self, overload

from pbo_core.errors import NotComputableError
from pbo_core.utils.progress import get_progress_callback, progress

_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class CacheEntry:
    dependency_values: dict[str, Any]
    value: Any
    unavailable_reason: str = ""


@dataclass
class PendingComputation:
    """A result that one thread is computing, so that other threads wait for it instead of computing it again."""

    dependency_values: dict[str, Any]
    latest_progress: tuple[str, float] = ("Working", 0.0)
    cache_entry: CacheEntry | None = None
    finished_event: Event = field(default_factory=Event)

    def wait_for_entry(self) -> CacheEntry | None:
        """Block while relaying progress. Return the entry, or None if the computation was cancelled."""
        while not self.finished_event.wait(_POLL_SECONDS):
            if callback := get_progress_callback():
                callback(*self.latest_progress)
        return self.cache_entry


class ResultCache:
    """The base of a class with `CachedResult` attributes. A result that the data cannot support is None."""

    def __init__(
        self,
        dependency_values: Mapping[str, Any],
        base: ResultCache | None = None,
        on_audited_access: Callable[[Any, CachedResult[Any]], None] | None = None,
    ) -> None:
        """Start with the entries of `base`, which stay valid wherever their `dependency_values` are equal.

        `on_audited_access` receives this cache and the result, after each access to a result with `is_audited`.
        """
        self._dependency_values, self._on_audited_access = dependency_values, on_audited_access
        self._entries: dict[str, CacheEntry] = dict(base._entries) if base else {}
        self._pending: dict[str, PendingComputation] = base._pending if base else {}

    def get_entry(self, result: CachedResult[Any]) -> CacheEntry:
        """Return the entry of `result`, computing it or waiting for another thread if necessary."""
        reason = self.get_missing_alternatives_reason() if result.needs_alternatives else ""
        entry = CacheEntry({}, None, reason) if reason else self._get_or_compute_entry(result)
        if result.is_audited and self._on_audited_access:
            self._on_audited_access(self, result)
        return entry

    def get_missing_alternatives_reason(self) -> str:
        """Return why every result with `needs_alternatives` is None, or "" if they can be computed."""
        return ""

    def _get_or_compute_entry(self, result: CachedResult[Any]) -> CacheEntry:
        entry = self._find_valid_entry(result)
        while entry is None:
            pending = self._pending.get(result.name)
            is_reusable = pending and pending.dependency_values == self._get_dependency_values(result)
            entry = pending.wait_for_entry() if pending and is_reusable else self._compute_entry(result)
        self._entries[result.name] = entry
        return entry

    def get_unavailable_reason(self, result: CachedResult[Any]) -> str:
        """Return why `result` is None, or "" if it has a value."""
        return self.get_entry(result).unavailable_reason

    def require_result[T](self, result: CachedResult[T | None]) -> T:
        """Return the value of `result`. Raise `NotComputableError` with the reason if it is None."""
        entry = self.get_entry(result)
        value: T | None = entry.value
        if value is None:
            raise NotComputableError(entry.unavailable_reason)
        return value

    def is_cached(self, result: CachedResult[Any]) -> bool:
        return self._find_valid_entry(result) is not None

    def get_cached_value[T](self, result: CachedResult[T]) -> T | None:
        """Return the value of `result`, or None if it is not cached. This neither computes nor audits anything."""
        entry = self._find_valid_entry(result)
        return entry.value if entry else None

    def store_value[T](self, result: CachedResult[T], value: T) -> None:
        """Cache a `value` that was computed earlier from the same data and settings."""
        self._entries[result.name] = CacheEntry(self._get_dependency_values(result), value)

    def _get_dependency_values(self, result: CachedResult[Any]) -> dict[str, Any]:
        return {name: self._dependency_values[name] for name in result.dependencies}

    def _find_valid_entry(self, result: CachedResult[Any]) -> CacheEntry | None:
        entry = self._entries.get(result.name)
        return entry if entry and entry.dependency_values == self._get_dependency_values(result) else None

    def _compute_entry(self, result: CachedResult[Any]) -> CacheEntry:
        pending = self._pending[result.name] = PendingComputation(self._get_dependency_values(result))
        callback = get_progress_callback()

        def relay_progress(description: str, fraction: float) -> None:
            pending.latest_progress = description, fraction
            if callback:
                callback(description, fraction)

        try:
            with progress(callback and relay_progress):
                pending.cache_entry = CacheEntry(pending.dependency_values, result.compute_value(self))
        except NotComputableError as error:
            pending.cache_entry = CacheEntry(pending.dependency_values, None, str(error))
        finally:
            if pending.cache_entry:
                self._entries[result.name] = pending.cache_entry
            if self._pending.get(result.name) is pending:
                del self._pending[result.name]
            pending.finished_event.set()
        return pending.cache_entry


class CachedResult[T]:
    """A property of a `ResultCache`. Accessed on the class, it is the typed key that the cache's methods take."""

    def __init__(
        self,
        compute_value: Callable[[Any], T],
        *dependencies: str,
        is_audited: bool = False,
        needs_alternatives: bool = False,
    ) -> None:
        """Declare a result, and the settings that it depends on.

        `is_audited` marks an out-of-sample result: accessing it enters the design in the audit log.
        `needs_alternatives` marks a result that compares candidates: it is None for one backtest.
        """
        self.compute_value, self.dependencies, self.is_audited = compute_value, dependencies, is_audited
        self.needs_alternatives = needs_alternatives
        self.__doc__ = compute_value.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: ResultCache, owner: type) -> T: ...
    def __get__(self, instance: ResultCache | None, owner: type) -> Any:
        return self if instance is None else instance.get_entry(self).value
