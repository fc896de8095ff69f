"""Widget callbacks that run to completion, one script run at a time.

Streamlit records a run's widget values and then calls their callbacks. If a newer run starts meanwhile, the older one
is stopped at its next access to the session state. The newer run sees no change in those values, so the edit is lost.
Streamlit has no option for this.
"""

from threading import Lock, RLock
from typing import Any
from weakref import WeakValueDictionary

from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.runtime.state import SafeSessionState

_apply_widget_states = SafeSessionState.on_script_will_rerun
_SESSION_LOCKS: WeakValueDictionary[int, RLock] = WeakValueDictionary()
"""A lock for each `SessionState` whose callbacks are running, by `id`. Each run has its own `SafeSessionState`."""
_REGISTRY_LOCK = Lock()


def is_polling() -> bool:
    """Return whether the timer of `rerun_when`, the only fragment, requested this script run."""
    return bool((context := get_script_run_ctx()) and context.fragment_ids_this_run)


def _apply_widget_states_atomically(self: SafeSessionState, *args: Any, **kwargs: Any) -> None:
    if is_polling():  # Its values may be outdated, or repeat a click. Each edit also requests a run of its own.
        return
    with _REGISTRY_LOCK:
        session_lock = _SESSION_LOCKS.setdefault(id(self._state), RLock())
    with session_lock:
        stop_if_superseded = self._yield_callback
        stop_if_superseded()
        vars(self)["_yield_callback"] = lambda: None  # Assigning the attribute would write to the session state.
        try:
            _apply_widget_states(self, *args, **kwargs)
        finally:
            vars(self)["_yield_callback"] = stop_if_superseded


def make_callbacks_atomic() -> None:
    """Patch Streamlit for every session of this process."""
    SafeSessionState.on_script_will_rerun = _apply_widget_states_atomically  # type: ignore[method-assign]
