"""Tests of progress reporting and cancellation across threads."""

from concurrent.futures import CancelledError
from threading import Event, get_ident

import pytest

from pbo_core.utils.parallel import parallel_map
from pbo_core.utils.progress import iterate_with_progress, progress, run_with_progress

TIMEOUT_SECONDS = 20


@pytest.mark.parametrize(
    ("module_name", "run_task"),
    [
        ("parallel", lambda task: parallel_map(task, [0, 1], "Slow")),
        ("progress", lambda task: [run_with_progress(task, "Slow")]),
    ],
)
def test_blocking_task_is_reported_periodically_on_calling_thread(module_name, run_task, monkeypatch):
    monkeypatch.setattr(f"pbo_core.utils.{module_name}.REPORT_INTERVAL_SECONDS", 0.001)
    thread_ids, third_report_event = [], Event()

    def record_thread_id(description, fraction):
        thread_ids.append(get_ident())
        if len(thread_ids) == 3:
            third_report_event.set()

    with progress(record_thread_id):
        assert all(run_task(lambda *_: third_report_event.wait(TIMEOUT_SECONDS)))
    assert set(thread_ids) == {get_ident()}


def test_run_with_progress_stops_cancelled_task_at_its_next_report():
    cancelled_event, stopped_event = Event(), Event()

    def report_after_cancellation():
        with pytest.raises(CancelledError):
            list(iterate_with_progress([cancelled_event.wait(TIMEOUT_SECONDS)], "Inner"))
        stopped_event.set()

    def raise_interrupt(description, fraction):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), progress(raise_interrupt):
        run_with_progress(report_after_cancellation, "Outer")
    cancelled_event.set()
    assert stopped_event.wait(TIMEOUT_SECONDS)
