from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from pbo_core.study.cache import CachedResult, ResultCache
from pbo_core.utils.progress import iterate_with_progress, progress

TIMEOUT_SECONDS = 20


class BlockingCache(ResultCache):
    def __init__(self):
        super().__init__({"seed": 1})
        self.run_count, self.started_event, self.release_event = 0, Event(), Event()

    def compute_answer(self):
        self.run_count += 1
        for _ in iterate_with_progress([1, 2], "Thinking"):
            self.started_event.set()
            assert self.release_event.wait(TIMEOUT_SECONDS)
        return 42

    answer = CachedResult(compute_answer, "seed")


def get_answer(cache, callback):
    with progress(callback):
        return cache.answer


def test_concurrent_access_waits_for_pending_computation_and_relays_progress():
    cache, descriptions = BlockingCache(), []
    with ThreadPoolExecutor(1) as executor:
        first_access = executor.submit(get_answer, cache, lambda *_: None)
        assert cache.started_event.wait(TIMEOUT_SECONDS)
        assert (
            get_answer(cache, lambda description, _: (descriptions.append(description), cache.release_event.set()))
            == first_access.result()
            == 42
        )
    assert (cache.run_count, descriptions[0]) == (1, "Thinking")


def test_concurrent_access_recomputes_when_first_computation_is_cancelled():
    cache = BlockingCache()

    def cancel_after_first_step(description, fraction):
        if fraction:
            raise InterruptedError

    with ThreadPoolExecutor(1) as executor:
        first_access = executor.submit(get_answer, cache, cancel_after_first_step)
        assert cache.started_event.wait(TIMEOUT_SECONDS)
        assert get_answer(cache, lambda *_: cache.release_event.set()) == 42
        with pytest.raises(InterruptedError):
            first_access.result()
    assert cache.run_count == 2


def test_cached_result_with_misspelled_dependency_raises():
    class MisdeclaredCache(ResultCache):
        answer = CachedResult(lambda _: 42, "sead")

    with pytest.raises(KeyError, match="sead"):
        _ = MisdeclaredCache({"seed": 1}).answer
