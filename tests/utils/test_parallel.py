"""Tests of `parallel_map` with concurrent callers."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event, Semaphore

from pbo_core.utils.parallel import CPU_COUNT, parallel_map

TIMEOUT_SECONDS = 20


def test_parallel_map_completes_while_another_caller_occupies_every_core():
    started_tasks, release_event = Semaphore(0), Event()

    def block_until_released(_):
        started_tasks.release()
        return release_event.wait(TIMEOUT_SECONDS)

    with ThreadPoolExecutor(1) as executor:
        blocked_future = executor.submit(parallel_map, block_until_released, range(2 * CPU_COUNT), "Long")
        assert all(started_tasks.acquire(timeout=TIMEOUT_SECONDS) for _ in range(CPU_COUNT))
        assert parallel_map(abs, [-1, -2], "Short") == [1, 2]
        release_event.set()
        assert all(blocked_future.result())
