"""A thread-pool map with progress and cancellation, and the chunking of work for it."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from threading import local
from typing import cast

from pbo_core.utils.progress import REPORT_INTERVAL_SECONDS, get_progress_callback

CPU_COUNT = os.process_cpu_count() or 1

_thread_state = local()


def _is_worker_thread() -> bool:
    return getattr(_thread_state, "is_worker", False)


def _get_thread_pool() -> ThreadPoolExecutor:
    """Return the calling thread's pool, which is created on first use and ends with that thread.

    With one shared pool, a caller's short tasks would queue behind another caller's long ones.
    """
    if getattr(_thread_state, "process_id", None) != os.getpid():  # A forked child inherits no threads.
        _thread_state.pool = ThreadPoolExecutor(
            CPU_COUNT, "pbo", initializer=lambda: setattr(_thread_state, "is_worker", True)
        )
        _thread_state.process_id = os.getpid()
    return cast(ThreadPoolExecutor, _thread_state.pool)


def parallel_map[T, R](function: Callable[[T], R], items: Sequence[T], description: str) -> list[R]:
    """Return `function(item)` for each item, in order, computed on all cores and reported as `description`.

    A nested call from a worker thread runs sequentially on that thread.
    """
    if len(items) < 2 or _is_worker_thread():
        return [function(item) for item in items]
    callback, pool = get_progress_callback(), _get_thread_pool()
    futures = [pool.submit(function, item) for item in items]
    results = []
    try:
        for index, future in enumerate(futures):
            while callback and wait([future], REPORT_INTERVAL_SECONDS).not_done:
                callback(description, index / len(items))
            results.append(future.result())
            if callback:
                callback(description, (index + 1) / len(items))
    finally:
        for future in futures:
            future.cancel()
    return results


def make_chunks(item_count: int, item_cost: float, max_chunk_cost: float = 4e7) -> list[slice]:
    """Return slices that partition `range(item_count)` into tasks for `parallel_map`. Costs are in cell operations."""
    total_cost, thread_count = item_count * item_cost, 1 if _is_worker_thread() else CPU_COUNT
    chunk_count = 1 if total_cost < 2e5 else thread_count * int(total_cost // (max_chunk_cost * thread_count) + 1)
    chunk_size = max(1, -(-item_count // chunk_count))
    return [slice(start, min(start + chunk_size, item_count)) for start in range(0, item_count, chunk_size)]
