"""Progress reporting and cancellation, through a callback stored in a context variable."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from threading import Event
lazy from concurrent.futures import CancelledError, ThreadPoolExecutor
lazy from queue import Empty, SimpleQueue

ProgressCallback = Callable[[str, float], None]
REPORT_INTERVAL_SECONDS = 0.25

_active_callback: ContextVar[ProgressCallback | None] = ContextVar("progress_callback", default=None)


@contextmanager
def progress(callback: ProgressCallback | None) -> Iterator[None]:
    """Call `callback(description, fraction_done)` on the calling thread during long computations in this context.

    An exception raised by `callback` cancels the computation.
    """
    with _active_callback.set(callback):
        yield


def get_progress_callback() -> ProgressCallback | None:
    return _active_callback.get()


def iterate_with_progress[T](items: Sequence[T], description: str) -> Iterator[T]:
    """Yield each item, rescaling any progress reported while it is processed to a fraction of all `items`."""
    callback = get_progress_callback()
    for index, item in enumerate(items):

        def report_item_progress(_: str, item_fraction: float, completed_count: int = index) -> None:
            if callback:
                callback(description, (completed_count + item_fraction) / len(items))

        report_item_progress(description, 0)
        with progress(callback and report_item_progress):
            yield item


def run_with_progress[R](task: Callable[[], R], description: str, get_fraction: Callable[[], float] | None = None) -> R:
    """Return `task()`, reporting progress periodically even while `task` blocks in a long call.

    With an active callback, `task` runs on a worker thread so that the calling thread stays free to report. The
    fraction reported is `get_fraction()` if that is given, and otherwise the latest one that `task` reported.
    """
    callback = get_progress_callback()
    if callback is None:
        return task()
    fraction_queue: SimpleQueue[float | None] = SimpleQueue()
    cancel_event = Event()

    def enqueue_progress(_: str, task_fraction: float) -> None:
        if cancel_event.is_set():
            raise CancelledError
        fraction_queue.put(task_fraction)

    executor = ThreadPoolExecutor(1, "pbo")
    with progress(enqueue_progress):
        future = executor.submit(copy_context().run, task)
    future.add_done_callback(lambda _: fraction_queue.put(None))
    fraction: float | None = 0.0
    try:
        while fraction is not None:
            callback(description, get_fraction() if get_fraction else fraction)
            with suppress(Empty):
                fraction = fraction_queue.get(timeout=REPORT_INTERVAL_SECONDS)
    finally:
        cancel_event.set()
        executor.shutdown(wait=False)
    return future.result()
